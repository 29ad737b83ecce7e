//! Writes rows, and turns blocks of them into the bytes of objects.

pub mod avro;
pub mod compress;
pub mod connect_json;
pub mod datum;
pub mod datum_json;
mod isal;
pub mod json_text;
pub mod lines;
pub mod parquet;
pub mod time_text;
