//! The `S3Sink` resource, its validation and its sizing. Nothing here does I/O.

pub mod advice;
pub mod autoscale;
mod figures;
pub mod layout;
mod manifest;
pub mod report;
pub mod sizing;
pub mod spec;
pub mod status;
#[cfg(test)]
mod testing;
pub mod units;
mod validate;
pub mod workload;

pub use manifest::ManifestError;
pub use spec::{S3Sink, S3SinkSpec};
pub use validate::Invalid;
