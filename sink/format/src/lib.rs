//! The way of a record from Kafka's bytes to a folder, a row and the encoded blocks of an object.
//!
//! Of the product's crates it may use only `s3sink-api` and `s3sink-ledger`. It does no I/O: schemas come through
//! [`SchemaSource`]. A module uses only those in the rows below its own, and `protobuf` and `parquet` also use `json`.
//!
//! | Modules | Own |
//! |---|---|
//! | `pipeline` | [`Format`], a compiled layout, and the [`Decoder`] that gives each record its [`Verdict`] |
//! | `table` | An Iceberg table's schema and partitions, and the way of a row into them |
//! | `transform`, `route` | `transforms`, `output.fields` and the envelope; folders and object keys |
//! | `typing` | The type that each logical value is stored as |
//! | `json`, `avro`, `protobuf`, `parquet`, `lines` | Each format's reader, writer and schemas |
//! | `datum`, `compression`, `file_type` | The one form of a typed value; the codecs; what an output format implements |
//! | `schema`, `registry` | The one type system; the trait that schemas come through |
//! | `scalar`, `record`, `cache`, `parallel`, `error` | Decimals and times; Kafka's records; compiled schemas; a job's threads; errors and limits |
//!
//! `docs/architecture.md` lists the steps to add a codec, and `file_type` those to add an output format.

mod avro;
mod cache;
mod compression;
mod datum;
mod error;
mod file_type;
mod json;
mod lines;
pub mod parallel;
mod parquet;
mod pipeline;
mod protobuf;
pub mod record;
mod registry;
mod route;
mod scalar;
mod schema;
mod short;
pub mod table;
#[cfg(test)]
mod testing;
mod transform;
mod typing;

pub use self::cache::SchemaCache;
pub use self::datum::DatumReader;
pub use self::error::{DecodeError, MAX_ROW_BYTES};
pub use self::file_type::{Encoder, FileType};
pub use self::lines::plain_lines;
pub use self::parquet::{Cell, each_cell};
pub use self::pipeline::{Decoder, Format, Row, Verdict};
pub use self::registry::{Document, NoRegistry, Reference, SchemaId, SchemaKey, SchemaSource};
pub use self::route::Periods;
pub use self::transform::HashKeys;

/// Avro's schemas and its encoding, for the files that describe a table.
pub mod avro_encoding {
    pub use crate::avro::translate;
    pub use crate::datum::{push_bytes, push_long};
    pub use crate::error::ValueError;
    pub use crate::scalar::decimal::{shortest, sign_byte, to_i128};
    pub use crate::schema::{Kind, NodeId, Schema, field_id};
}

/// Connect's `.keys` and `.headers` objects.
pub mod side_files {
    pub use crate::pipeline::layout_of;
}
