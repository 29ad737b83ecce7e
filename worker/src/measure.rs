//! What a worker measures for autoscaling and advice. None of it is done for each record.

mod advice;
mod busy;
mod meter;

pub use self::advice::AdviceInputs;
pub use self::busy::{BusyMeter, BusySample};
pub use self::meter::LoadMeter;
