//! Writes rows, and turns blocks of them into the bytes of objects.

pub mod compress;
mod isal;
pub mod json_text;
pub mod lines;
