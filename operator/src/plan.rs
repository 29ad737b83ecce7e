//! Decides whether a sink may run, with which workers, on which release, and how they replace the old. No I/O.
//!
//! The arithmetic of sizing and autoscaling is in `s3sink-api`, so that the plugin can show it.

pub mod bounds;
pub mod defaults;
pub mod policy;
pub mod quota;
pub mod rollout;
pub mod scaling;
pub mod turns;
pub mod upgrade;
