//! The formats and the codecs of objects.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputFormat {
    #[default]
    Json,
    Bytes,
    Avro,
    Parquet,
}

impl OutputFormat {
    /// Whether an object has one schema for all its rows.
    pub fn has_schema(self) -> bool {
        matches!(self, Self::Avro | Self::Parquet)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputTypes {
    Portable,
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Deflate,
    Snappy,
}
