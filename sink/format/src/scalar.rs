//! Decimals, numbers and times, as bytes and as text.

pub mod decimal;
pub mod number;
pub mod time_text;
pub mod timestamp;
