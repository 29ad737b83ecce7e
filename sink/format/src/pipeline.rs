//! Compiles a layout into a [`Format`], whose [`Decoder`] gives each record its [`Verdict`].
//!
//! This is the only module that chooses among formats: `input` and `readings` pick the reader, `row_type` the file type for a
//! schema, and `side_files` those of keys and headers.

mod decoder;
mod framing;
mod input;
mod reading;
mod readings;
mod row_type;
mod side_files;
#[cfg(test)]
mod tests;
mod type_watch;

use std::sync::Arc;

use s3sink_api::layout::{Folder, Layout, parse_path};
use s3sink_api::report::TypeChange;
use s3sink_api::spec::{AddedField, FieldEdits, FieldSource, OutputFormat, RecordPart};
use s3sink_ledger::Fault;

pub use self::decoder::Decoder;
use self::input::{InputReader, JsonHandling};
use self::reading::StoredType;
use self::row_type::RowType;
use self::side_files::SideFiles;
pub use self::side_files::layout_of;
use self::type_watch::TypeWatch;
use crate::cache::{self, Cache, SchemaCache};
use crate::compression::Codec;
use crate::file_type::FileType;
use crate::json::PathTree;
use crate::json::columns::{self, Columns};
use crate::lines::Lines;
use crate::registry::SchemaSource;
use crate::route::{ObjectNames, Periods, Routes};
use crate::transform::{Edits, NestedEdit};
use crate::{avro, parquet};

/// A compiled [`Layout`].
pub struct Format {
    layout: Layout,
    routes: Routes,
    names: ObjectNames,
    value: InputReader,
    key: InputReader,
    reads_key: bool,
    stores_key: bool,
    /// `output.fields`, where the value is JSON or is to become JSON.
    json_edits: Option<Edits>,
    /// Connect's JSON wraps a union's value in an object, which a path does not name. So in that dialect paths are
    /// followed while the value is still typed, and these edits then add the fields.
    added_after_paths: Option<Edits>,
    nested_edits: Cache<NestedEdit>,
    /// The paths of `partitionBy`, for JSON that is edited or converted before they are looked for.
    paths_in_row: PathTree,
    /// `output.fields`, where the value is typed. After `output.columns`, only the added fields that those lack.
    datum_edits: Option<Edits>,
    pub(crate) columns: Option<(StoredType, Columns)>,
    lines: Arc<dyn FileType>,
    row_types: Cache<RowType>,
    side_files: Option<SideFiles>,
    type_watch: TypeWatch,
}

impl Format {
    pub fn new(layout: &Layout, schemas: &(impl SchemaSource + Clone)) -> Result<Self, String> {
        Self::with_cache(layout, schemas, &SchemaCache::new(cache::DEFAULT_BYTES))
    }

    pub fn with_cache(
        layout: &Layout,
        schemas: &(impl SchemaSource + Clone),
        cache: &SchemaCache,
    ) -> Result<Self, String> {
        let schemas: &Arc<dyn SchemaSource> = &(Arc::new(schemas.clone()) as _);
        layout.validate()?;
        let routes = Routes::new(&layout.folders)?;
        let has_columns = !layout.columns.is_empty();
        let handling = if layout.format.has_schema() { JsonHandling::Typed } else { JsonHandling::Text };
        let value_handling = if has_columns { JsonHandling::Columns } else { handling };

        let compile = |edits: &FieldEdits| Edits::new(edits, layout.version);
        let only = |add: Vec<AddedField>| compile(&FieldEdits { add, ..FieldEdits::default() });
        let is_edited_as_datum = value_handling == JsonHandling::Typed && layout.value_format.has_schema();
        let json_edits = layout.fields.as_ref().filter(|_| !is_edited_as_datum).map(compile);
        let lacks_column =
            |added: &&AddedField| has_columns && !layout.columns.iter().any(|column| column.name == added.name);
        let add: Vec<_> = json_edits.iter().flat_map(|edits| &edits.add).filter(lacks_column).cloned().collect();
        let datum_edits = match &layout.fields {
            Some(fields) if is_edited_as_datum => Some(compile(fields)),
            _ if !add.is_empty() => Some(only(add.clone())),
            _ => None,
        };

        let in_folders = layout.folders.iter().filter_map(|folder| match folder {
            Folder::Field { from: FieldSource::Value, path, .. } => <[_; 1]>::try_from(parse_path(path).ok()?).ok(),
            _ => None,
        });
        let stored_elsewhere = add.iter().map(|added| added.name.clone()).chain(in_folders.flatten()).collect();
        let columns = has_columns.then(|| columns::translate(layout, stored_elsewhere)).transpose()?;
        let columns = columns.map(|(schema, columns)| {
            (
                StoredType { id: String::new(), cache_key: String::new(), root: schema.root, schema: schema.into() },
                columns,
            )
        });

        let paths_as_read = if json_edits.is_some() { &[] } else { routes.value_paths() };
        let stores_key = layout.stores(RecordPart::Key);
        let key_file = layout.side_files.as_ref().and_then(|files| files.keys);
        let key_handling = match key_file {
            Some(file) if file.has_schema() => JsonHandling::Typed,
            Some(_) if !stores_key => JsonHandling::Text,
            _ => handling,
        };
        let side_files = SideFiles::new(layout, cache);
        let side_extension = side_files.as_ref().and_then(SideFiles::longest_extension).unwrap_or_default();
        let longest_extension = std::cmp::max_by_key(extension(layout), side_extension, String::len);
        Ok(Self {
            layout: layout.clone(),
            names: ObjectNames::new(layout, &longest_extension),
            value: InputReader::new(layout, false, value_handling, paths_as_read, schemas, cache),
            key: InputReader::new(layout, true, key_handling, routes.key_paths(), schemas, cache),
            reads_key: stores_key || key_file.is_some() || !routes.key_paths().is_empty(),
            stores_key,
            added_after_paths: json_edits
                .as_ref()
                .filter(|_| layout.connect.is_some() && layout.version > 1)
                .map(|edits| only(edits.add.clone())),
            nested_edits: cache.section(),
            json_edits,
            paths_in_row: PathTree::new(routes.value_paths()),
            datum_edits,
            columns,
            routes,
            lines: Arc::new(Lines::of(layout)),
            row_types: cache.section(),
            side_files,
            type_watch: TypeWatch::default(),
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
        file_type: &dyn FileType,
    ) -> String {
        self.names.stem(topic, partition, folder, first_offset) + id_suffix + file_type.extension()
    }

    /// With wall-clock folders, the first instant after `clock_ms` that belongs to another folder.
    pub fn next_wallclock_boundary_ms(&self, clock_ms: i64) -> Option<i64> {
        self.routes.next_wallclock_boundary_ms(clock_ms)
    }

    pub fn periods(&self) -> Periods<'_> {
        Periods { routes: &self.routes, names: &self.names }
    }

    pub fn reads_headers(&self) -> bool {
        let has_header_files = self.layout.side_files.as_ref().is_some_and(|files| files.headers.is_some());
        let names_schemas =
            self.layout.value_format.needs_registry() || (self.reads_key && self.layout.key_format.needs_registry());
        has_header_files || names_schemas || self.routes.reads_headers() || self.layout.stores(RecordPart::Headers)
    }

    /// To be told of each object that is opened, for [`Self::type_changes`].
    pub fn note_object(&self, topic: &str, folder: &str, file_type: &dyn FileType, clock_ms: i64) {
        self.type_watch.note(topic, folder, file_type, clock_ms);
    }

    /// For some topics, the column that was last seen to have two types in one folder.
    pub fn type_changes(&self) -> Vec<TypeChange> {
        self.type_watch.changes()
    }
}

fn extension(layout: &Layout) -> String {
    match layout.format {
        OutputFormat::Json | OutputFormat::Bytes => Lines::of(layout).extension().into(),
        OutputFormat::Avro => avro::EXTENSION.into(),
        OutputFormat::Parquet => parquet::extension(Codec::of(layout)).into(),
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

/// One row, to be appended to the raw rows of the object of this type.
pub struct Row<'a> {
    /// The row's file type, under the name that `s3sink_worker::format` exports.
    pub shape: &'a Arc<dyn FileType>,
    pub parts: [&'a [u8]; 2],
}
