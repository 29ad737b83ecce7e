//! Decides whether a sink may run, with how many workers, and on which release. No I/O.
//!
//! The arithmetic of sizing and autoscaling is in `s3sink-api`, so that the plugin can show it.

pub mod policy;
pub mod scaling;
pub mod upgrade;
