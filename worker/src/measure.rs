//! What a worker measures for autoscaling and advice. None of it is done for each record.

mod effort;
mod meter;
mod sample;
mod survey;

pub use self::effort::{Effort, Shift};
pub use self::meter::Meter;
pub use self::sample::Specimen;
pub use self::survey::Survey;
