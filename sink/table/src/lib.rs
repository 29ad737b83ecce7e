//! Follows a topic's ledger and appends its objects to an Iceberg table, exactly once.
//!
//! A table property says which entries the table has taken. One request adds a snapshot and moves that position, and
//! the catalog refuses it unless `main` is still the snapshot from which the position was read. So any number of workers
//! may commit, and a request may be lost, late or repeated.
//!
//! | Modules | Own |
//! |---|---|
//! | `simulation` | Seeded runs of several committers beside other writers, with faults |
//! | `service` | The thread that decides when each of a worker's tables is looked at, committed to and maintained |
//! | `maintenance` | Merging files and manifests, and expiring snapshots |
//! | `append`, `intake`, `ledgers` | A commit of the next entries; what those entries hold; where the ledgers end |
//! | `open`, `position` | Making, binding and evolving a table; whether it still has all that it took |
//! | `table`, `snapshot`, `stored` | One topic's [`Table`]; the request that adds a snapshot; reading and writing its files |
//! | `manifest`, `metadata`, `group` | Iceberg's files and JSON; the files that compaction makes one of |
//! | `catalog`, `files` | The REST catalog and the store, each behind a trait for the simulation |
//!
//! Apache's `iceberg` crate is not used. It holds whole manifests in memory, and needs Arrow and a second Parquet.

mod append;
pub mod catalog;
pub mod files;
mod group;
mod intake;
mod ledgers;
mod maintenance;
pub mod manifest;
pub mod metadata;
mod open;
mod position;
mod service;
#[cfg(test)]
mod simulation;
mod snapshot;
mod stored;
mod table;

pub use self::append::Appended;
pub use self::ledgers::{Head, Heads};
pub use self::open::Opened;
pub use self::service::{Service, ServiceObserver, Work};
pub use self::stored::ManifestFile;
pub use self::table::{CommitKind, Settings, Table};
