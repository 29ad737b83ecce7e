//! Avro: its schemas, read and written, and its container files.
//!
//! No Avro library is used, because Avro's binary encoding is the form that every typed value has here. An Avro record
//! is only checked, by [`crate::datum::check`], and its bytes are the row; a block of rows is only framed and
//! compressed.

mod container;
mod defaults;
mod schema_reader;
mod schema_writer;
#[cfg(test)]
pub mod tests;

pub use self::container::{Avro, EXTENSION};
pub use self::defaults::Defaults;
pub use self::schema_reader::translate;
