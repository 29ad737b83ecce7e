//! The sink engine.

pub mod fault;
pub mod record;
