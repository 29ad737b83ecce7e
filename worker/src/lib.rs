//! The sink engine.

mod decode;
mod encode;
pub mod fault;
pub mod format;
pub mod record;
mod route;
