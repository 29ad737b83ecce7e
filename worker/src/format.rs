//! The way of a record from bytes to encoded blocks, as the engine sees it. Nothing here does I/O.

mod cache;
mod decoder;
mod edits;
#[cfg(test)]
pub(crate) mod fuzz;
mod input;
mod parts;
mod plan;
pub(crate) mod side_files;
#[cfg(test)]
pub(crate) mod tests;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::layout::Layout;
use s3sink_api::spec::{AddedField, FieldEdits, OutputFormat, RecordPart};

use self::cache::Cache;
pub use self::decoder::Decoder;
use self::input::{Purpose, Side, Source};
use self::plan::Plan;
use self::side_files::SideFiles;
use crate::decode::from_json::Style;
use crate::decode::json::Wanted;
use crate::encode::compress::Codec;
use crate::encode::lines::Lines;
use crate::encode::{avro, parquet};
use crate::fault::Fault;
pub use crate::registry::Schemas;
use crate::route::{ObjectNames, Routes};
use crate::schema::columns;

/// A compiled [`Layout`].
pub struct Format {
    layout: Layout,
    routes: Routes,
    names: ObjectNames,
    value: Side,
    key: Side,
    reads_key: bool,
    stores_key: bool,
    /// `output.fields`, where the value is JSON or is to become JSON.
    json_edits: Option<FieldEdits>,
    /// The paths of `partitionBy`, for JSON that is edited or converted before they are looked for.
    wanted_in_row: Wanted,
    /// `output.fields`, where the value is typed. After `output.columns`, only the added fields that those lack.
    datum_edits: Option<FieldEdits>,
    columns: Option<Source>,
    added_after_columns: Vec<String>,
    lines: Arc<dyn Shape>,
    plans: Cache<Plan>,
    side_files: Option<SideFiles>,
}

impl Format {
    pub fn new(layout: &Layout, schemas: &Schemas) -> Result<Self, String> {
        layout.validate()?;
        let (routes, codec) = (Routes::new(&layout.folders)?, Codec::of(layout));
        let lines = Lines::of(layout);
        let extension = match layout.format {
            OutputFormat::Json | OutputFormat::Bytes => lines.extension(),
            OutputFormat::Avro => avro::EXTENSION,
            OutputFormat::Parquet => parquet::extension(codec),
        };
        let columns = (!layout.columns.is_empty()).then(|| columns::translate(&layout.columns)).transpose()?;
        let purpose = if layout.format.has_schema() { Purpose::Typed } else { Purpose::Text };
        let value_purpose = if columns.is_some() { Purpose::Columns } else { purpose };

        let mut edits = layout.fields.clone();
        let json_edits = edits.take_if(|_| value_purpose != Purpose::Typed || !layout.value_format.has_schema());
        let lacks_column =
            |added: &&AddedField| columns.is_some() && !layout.columns.iter().any(|column| column.name == added.name);
        let add: Vec<_> = json_edits.iter().flat_map(|edits| &edits.add).filter(lacks_column).cloned().collect();
        let paths_as_read = if json_edits.is_some() { &[] } else { routes.value_paths() };
        let stores_key = layout.stores(RecordPart::Key);
        let key_file = layout.side_files.as_ref().and_then(|files| files.keys);
        let key_purpose = match key_file {
            Some(file) if file.has_schema() => Purpose::Typed,
            Some(_) if !stores_key => Purpose::Text,
            _ => purpose,
        };
        let side_files = SideFiles::new(layout);
        let side_extension = side_files.as_ref().and_then(SideFiles::longest_extension).unwrap_or_default();
        let extension = std::cmp::max_by_key(extension, &side_extension, |extension| extension.len());
        Ok(Self {
            layout: layout.clone(),
            names: ObjectNames::new(layout, extension),
            value: Side::new(layout.value_format, value_purpose, layout.connect, paths_as_read, schemas),
            key: Side::new(layout.key_format, key_purpose, layout.connect, routes.key_paths(), schemas),
            reads_key: stores_key || key_file.is_some() || !routes.key_paths().is_empty(),
            stores_key,
            json_edits,
            wanted_in_row: Wanted::new(routes.value_paths()),
            added_after_columns: add.iter().map(|added| added.name.clone()).collect(),
            datum_edits: if add.is_empty() { edits } else { Some(FieldEdits { add, ..FieldEdits::default() }) },
            columns: columns.map(|schema| Source::of_json(String::new(), schema, Style::Columns)),
            routes,
            lines: Arc::new(lines),
            plans: Cache::default(),
            side_files,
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
        let has_header_files = self.layout.side_files.as_ref().is_some_and(|files| files.headers.is_some());
        has_header_files || self.routes.reads_headers() || self.layout.stores(RecordPart::Headers)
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
    /// What it keeps of its schema.
    fn memory_bytes(&self) -> usize {
        0
    }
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
