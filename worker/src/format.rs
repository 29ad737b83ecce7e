//! The way of a record from bytes to encoded blocks, as the engine sees it. Nothing here does I/O.

mod decoder;
#[cfg(test)]
pub(crate) mod fuzz;
#[cfg(test)]
pub(crate) mod tests;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::layout::Layout;
use s3sink_api::spec::OutputFormat;

pub use self::decoder::Decoder;
use crate::decode::json::Wanted;
use crate::encode::compress::Codec;
use crate::encode::lines::Lines;
use crate::fault::Fault;
use crate::route::{ObjectNames, Routes};

/// A handle on the schema registry's cache. The default has no registry.
#[derive(Clone, Default)]
pub struct Schemas {}

/// A compiled [`Layout`].
pub struct Format {
    layout: Layout,
    routes: Routes,
    names: ObjectNames,
    wanted_in_value: Wanted,
    wanted_in_key: Wanted,
    lines: Arc<dyn Shape>,
}

impl Format {
    pub fn new(layout: &Layout, _schemas: &Schemas) -> Result<Self, String> {
        layout.validate()?;
        let routes = Routes::new(&layout.folders)?;
        let stem = if layout.format == OutputFormat::Bytes { ".bin" } else { ".json" };
        let lines = Lines::new(stem, Codec::of(layout));
        Ok(Self {
            layout: layout.clone(),
            names: ObjectNames::new(layout, lines.extension()),
            wanted_in_value: Wanted::new(routes.value_paths()),
            wanted_in_key: Wanted::new(routes.key_paths()),
            routes,
            lines: Arc::new(lines),
        })
    }

    /// Cheap enough to make for each run of records. `clock_ms` is the batch's one wall-clock reading.
    pub fn decoder<'a>(&'a self, topic: &'a str, partition: i32, clock_ms: i64) -> Decoder<'a> {
        Decoder::new(self, topic, partition, clock_ms)
    }

    /// The key of a data object. `id_suffix`, of at most 9 bytes, goes before the extension.
    pub fn object_key(
        &self,
        topic: &str,
        partition: i32,
        folder: &str,
        first_offset: i64,
        id_suffix: &str,
        shape: &dyn Shape,
    ) -> String {
        self.names.stem(topic, partition, folder, first_offset) + id_suffix + shape.extension()
    }

    /// With wall-clock folders, the first instant after `clock_ms` that belongs to another folder.
    pub fn next_wallclock_boundary_ms(&self, clock_ms: i64) -> Option<i64> {
        self.routes.next_wallclock_boundary_ms(clock_ms)
    }

    pub fn reads_headers(&self) -> bool {
        self.routes.reads_headers()
    }
}

/// What becomes of one record.
pub enum Verdict<'a> {
    Store {
        folder: &'a str,
        /// The time that a time segment read from a field, or else the record's timestamp.
        time_ms: Option<i64>,
        /// The first is the value's row; the others are for side files.
        rows: [Option<Row<'a>>; 3],
    },
    /// A null value that the layout does not write.
    Tombstone,
    /// The cause. It never quotes the record's values.
    Bad(String),
    /// A schema is being fetched; offer the record again later. A fault says that the registry is in trouble.
    Wait(Option<Fault>),
}

/// One row, to be appended to the raw rows of the object of this shape.
pub struct Row<'a> {
    pub shape: &'a Arc<dyn Shape>,
    pub parts: [&'a [u8]; 2],
}

/// A kind of object. A batch has one object for each folder and [`Shape::id`].
pub trait Shape: Send + Sync {
    /// Stable across processes and releases; empty when there is no schema.
    fn id(&self) -> &str;
    fn extension(&self) -> &str;
    /// How many raw bytes to gather before encoding them.
    fn block_bytes(&self) -> usize;
    fn encoder(&self) -> Box<dyn Encoder>;
}

/// Turns raw rows into the bytes of one object. Between blocks it holds only what the end of the file needs.
pub trait Encoder: Send {
    /// Takes about 1 MiB of whole rows. A block is one or more calls.
    fn write(&mut self, rows: Vec<u8>, count: u64, out: &mut Vec<Bytes>) -> io::Result<()>;
    /// Ends the block, which may be empty, and with `last` the file.
    fn end_block(&mut self, last: bool, out: &mut Vec<Bytes>) -> io::Result<()>;
    /// What is held between blocks.
    fn memory_bytes(&self) -> usize;
}

/// Uncompressed JSON lines, for dead letters.
pub fn plain_lines() -> Arc<dyn Shape> {
    Arc::new(Lines::new(".json", Codec::None))
}
