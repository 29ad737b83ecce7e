//! The `S3Sink` resource, its validation and its sizing. Nothing here does I/O.

pub mod report;
