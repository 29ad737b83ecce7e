//! Helpers for the tests that put whole records through a [`Format`].

pub mod allocations;
pub mod objects;

use std::collections::HashMap;
use std::sync::Arc;

pub use s3sink_api::spec::InputFormat;
pub use s3sink_testkit::{fuzz, layout};
pub use serde_json::{Value, json};

pub use crate::record::Record;
use crate::{DecodeError, FileType, NoRegistry, SchemaId, SchemaKey, SchemaSource};
pub use crate::{Document, Format, Verdict};

pub const CLOCK_MS: i64 = 1_710_498_600_000;

/// A registry that has all its answers ready.
#[derive(Clone, Default)]
pub struct Schemas(HashMap<u32, Arc<Document>>);

impl Schemas {
    pub fn fixed(documents: impl IntoIterator<Item = (u32, Document)>) -> Self {
        Self(documents.into_iter().map(|(id, document)| (id, Arc::new(document))).collect())
    }
}

impl SchemaSource for Schemas {
    /// An id of any kind is its number.
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
        let number = match key.id {
            SchemaId::Number(number) => number,
            SchemaId::Content(number) | SchemaId::Global(number) => number as u32,
            SchemaId::Uuid(bytes) => u128::from_be_bytes(bytes) as u32,
        };
        self.0.get(&number).cloned().map_or_else(|| NoRegistry.get(key), Ok)
    }
}

pub fn format(spec: Value) -> Format {
    Format::new(&layout(spec), &Schemas::default()).unwrap()
}

/// A registry whose schemas are numbered from 1.
pub fn registry(format: InputFormat, texts: &[&str]) -> Schemas {
    Schemas::fixed((1..).zip(texts.iter().map(|text| Document {
        format,
        text: (*text).into(),
        references: Vec::new(),
    })))
}

/// A sink whose values are in this registry format.
pub fn typed(format: InputFormat, texts: &[&str], mut spec: Value) -> Format {
    spec["input"]["value"] = json!({"format": format});
    Format::new(&layout(spec), &registry(format, texts)).unwrap()
}

pub fn framed(id: u32, body: &[u8]) -> Vec<u8> {
    [&[0], &id.to_be_bytes()[..], body].concat()
}

pub fn record(value: &(impl AsRef<[u8]> + ?Sized)) -> Record<'_> {
    Record { offset: 42, timestamp_ms: Some(CLOCK_MS), value: Some(value.as_ref()), ..Record::default() }
}

pub struct Stored {
    pub folder: String,
    pub time_ms: Option<i64>,
    pub file_type: Arc<dyn FileType>,
    pub row: Vec<u8>,
}

/// What is stored for a record of partition 3 of the topic `t`, or why nothing is.
pub fn store(format: &Format, record: &Record<'_>) -> Result<Stored, String> {
    stored(format.decoder("t", 3, CLOCK_MS).decode(record))
}

pub fn stored(verdict: Verdict<'_>) -> Result<Stored, String> {
    match verdict {
        Verdict::Store { folder, time_ms, rows: [row, ..] } => {
            let row = row.ok_or("dropped")?;
            Ok(Stored { folder: folder.into(), time_ms, file_type: row.shape.clone(), row: row.parts.concat() })
        }
        Verdict::Tombstone => Err("tombstone".into()),
        Verdict::Bad(cause) => Err(cause),
        Verdict::Wait(_) => Err("wait".into()),
    }
}

pub fn line(format: &Format, record: &Record<'_>) -> Result<String, String> {
    store(format, record).map(|stored| String::from_utf8(stored.row).unwrap())
}
