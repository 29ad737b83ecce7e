//! What a worker measures for autoscaling and advice. None of it is done for each record.

mod effort;
mod meter;

pub use self::effort::{Effort, Shift};
pub use self::meter::Meter;
