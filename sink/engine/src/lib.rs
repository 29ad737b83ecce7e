//! Every decision of a worker, with no network and no runtime: events and the time go in, commands come out.
//!
//! The same [`Engine`] runs in a worker, in `preview` ([`offline`]) and in the fault simulation. It may use `s3sink-api`,
//! `s3sink-ledger` and `s3sink-format`. `docs/architecture.md` has the protocol. From the top down:
//!
//! - `engine` holds a `chain` for each ledger. Each `partition` of it goes through `recover`, perhaps `replay`, and then `ingest`.
//! - In both, each partition's `reader` fills one `batch`. The ledger's `writer` declares and publishes a new one.
//! - `watermark` finds out how far in time a topic is stored, and `markers` marks the periods that are complete.
//! - `tables` has each topic's Iceberg table, for which its batches are written. Another crate commits them.
//! - `flush` says when a batch closes, `restart` and `stop` why a partition drops its work, and `budget` what it may use.
//! - [`buffer`] holds a batch's records. The work on them, and on the spool's file, runs as jobs on other threads.
//!
//! A failed request gives a `Fault`. That becomes a `Restart`, and the partition's `Health` keeps it as a `Stop` or as an
//! `Incident`, which the report shows as a `Problem`.

mod batch;
mod budget;
pub mod buffer;
mod chain;
mod commit;
mod context;
mod engine;
mod first_start;
mod flush;
mod guard;
mod incident;
mod ingest;
mod jumps;
pub mod limits;
mod markers;
mod message;
pub mod offline;
mod partition;
mod reader;
mod reading;
mod recover;
mod replay;
mod restart;
mod settings;
#[cfg(test)]
mod simulation;
mod stall;
mod stop;
mod tables;
#[cfg(test)]
mod tests;
mod time;
mod watermark;
mod writer;

pub use self::engine::Engine;
#[cfg(test)]
pub use self::engine::Gauges;
pub use self::flush::FlushReason;
pub use self::guard::Guard;
pub use self::message::{
    Command, Commit, CreateOutcome, Event, File, Found, HighWatermarks, Input, KafkaRequest, Lane, Listed, LogState,
    Pruning, PutOutcome, Read, Reply, Request, Responder, StartAt, StoreRequest, StreamId, Target, Ticket, UploadId,
};
pub use self::settings::Settings;
pub use self::tables::TableDemand;
pub use self::time::{Instant, Time};
