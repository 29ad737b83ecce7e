//! What the operator, the workers and the plugin must agree on: the `S3Sink` resource and all that follows from it.
//!
//! - [`spec`] and [`status`] are the resource. The CRD and `docs/api.md` are generated from them, doc comments included.
//! - [`S3Sink::from_text`] reads a manifest, [`S3Sink::validate`] checks it, and [`S3SinkSpec::warnings`] doubts it.
//! - [`layout`] is the part of a spec that decides each record's object and bytes.
//! - [`report`] is what a worker says about itself, and [`workload`] has the names by which workers are found.
//! - [`sizing`], [`autoscale`], [`advice`] and [`watermark`] draw conclusions from a spec and from reports.
//!
//! The crate does no I/O, and uses no other crate of the project. The stored formats belong to `s3sink-ledger`.

pub mod advice;
pub mod autoscale;
mod figures;
pub mod layout;
mod manifest;
mod pattern;
pub mod prices;
pub mod report;
pub mod sizing;
pub mod spec;
pub mod status;
#[cfg(test)]
mod testing;
pub mod units;
mod validate;
mod warnings;
pub mod watermark;
pub mod workload;

pub use manifest::ManifestError;
pub use spec::{S3Sink, S3SinkSpec};
pub use validate::{ValidationError, ValidationError as Invalid};
