//! Compiles a layout into a [`Format`], whose [`Decoder`] gives each record its [`Verdict`].
//!
//! This is the only module that chooses among formats: `input` and `readings` pick the reader, `row_type` the file type for a
//! schema, and `side_files` those of keys and headers.

mod decoder;
mod editor;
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

use s3sink_api::layout::{Folder, Layout, Subject, parse_path};
use s3sink_api::report::{TypeChange, UnmatchedPaths};
use s3sink_api::spec::{AddedField, FieldSource, OutputFormat, RecordPart, Transform};
use s3sink_ledger::Fault;

pub use self::decoder::Decoder;
use self::editor::Editor;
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
use crate::table::{self, Table};
use crate::transform::HashKeys;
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
    /// `transforms` and `output.fields`.
    editor: Option<Editor>,
    /// Whether a filter or a `when` tests the key.
    tests_key: bool,
    /// Whether a step may drop a tombstone.
    has_transforms: bool,
    hides_fields: bool,
    after_columns: Option<Editor>,
    /// The paths of `partitionBy`, for JSON that is converted to columns.
    paths_in_row: PathTree,
    pub(crate) columns: Option<(StoredType, Columns)>,
    lines: Arc<dyn FileType>,
    row_types: Cache<RowType>,
    side_files: Option<SideFiles>,
    type_watch: TypeWatch,
    table: Option<Table>,
}

impl Format {
    pub fn new(layout: &Layout, schemas: &(impl SchemaSource + Clone)) -> Result<Self, String> {
        Self::with_cache(layout, schemas, &HashKeys::default(), &SchemaCache::new(cache::DEFAULT_BYTES))
    }

    pub fn with_cache(
        layout: &Layout,
        schemas: &(impl SchemaSource + Clone),
        keys: &HashKeys,
        cache: &SchemaCache,
    ) -> Result<Self, String> {
        let schemas: &Arc<dyn SchemaSource> = &(Arc::new(schemas.clone()) as _);
        layout.validate()?;
        let routes = Routes::new(&layout.folders)?;
        let has_columns = !layout.columns.is_empty();
        let handling = if layout.format.has_schema() { JsonHandling::Typed } else { JsonHandling::Text };
        let value_handling = if has_columns { JsonHandling::Columns } else { handling };

        let paths = if has_columns { &[] } else { routes.value_paths() };
        let editor = Editor::of_values(layout, value_handling == JsonHandling::Typed, paths, keys, cache)?;
        let lacks_column =
            |added: &&AddedField| has_columns && !layout.columns.iter().any(|column| column.name == added.name);
        let add: Vec<_> = layout.fields.iter().flat_map(|edits| &edits.add).filter(lacks_column).cloned().collect();

        let in_folders = layout.folders.iter().filter_map(|folder| match folder {
            Folder::Field { from: FieldSource::Value, path, .. } => <[_; 1]>::try_from(parse_path(path).ok()?).ok(),
            _ => None,
        });
        let stored_elsewhere = add.iter().map(|added| added.name.clone()).chain(in_folders.flatten()).collect();
        let columns = has_columns.then(|| columns::translate(layout, stored_elsewhere)).transpose()?;
        let columns = columns.map(|(schema, columns)| {
            (
                StoredType {
                    has_misfit: false,
                    id: String::new(),
                    cache_key: String::new(),
                    root: schema.root,
                    schema: schema.into(),
                },
                columns,
            )
        });

        let is_rewritten = editor.as_ref().is_some_and(|editor| editor.changes_value);
        // Steps, and converting to columns, check the syntax and find the paths anyway.
        let paths_as_read = (!is_rewritten && !has_columns).then(|| routes.value_paths());
        let tests_key = layout.transforms.iter().any(|it| it.tests(&|subject| subject.is_in(FieldSource::Key)));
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
            key: InputReader::new(layout, true, key_handling, Some(routes.key_paths()), schemas, cache),
            reads_key: stores_key || tests_key || key_file.is_some() || !routes.key_paths().is_empty(),
            stores_key,
            editor,
            tests_key,
            has_transforms: !layout.transforms.is_empty(),
            hides_fields: layout.transforms.iter().any(Transform::hides),
            after_columns: Editor::after_columns(layout, &add, cache),
            paths_in_row: PathTree::new(routes.value_paths()),
            columns,
            routes,
            lines: Arc::new(Lines::of(layout)),
            row_types: cache.section(),
            side_files,
            type_watch: TypeWatch::default(),
            table: layout.table.as_ref().map(|table| Table::new(table, Codec::of(layout))).transpose()?,
        })
    }

    /// A row that its table lacks columns for is then bad, and waits for nothing.
    pub fn for_replay(mut self) -> Self {
        self.table.iter_mut().for_each(|table| table.may_evolve = false);
        self
    }

    /// Those of a row that waits for its table to have them.
    pub fn lacking_columns(&self) -> Option<table::Columns> {
        self.table.as_ref()?.lacking.lock().clone()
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

    pub fn periods<'a>(&'a self, topic: &'a str) -> Periods<'a> {
        Periods { routes: &self.routes, names: &self.names, topic }
    }

    pub fn reads_headers(&self) -> bool {
        let has_header_files = self.layout.side_files.as_ref().is_some_and(|files| files.headers.is_some());
        let names_schemas =
            self.layout.value_format.needs_registry() || (self.reads_key && self.layout.key_format.needs_registry());
        let tests_header =
            self.layout.transforms.iter().any(|it| it.tests(&|subject| matches!(subject, Subject::Header(_))));
        has_header_files
            || names_schemas
            || tests_header
            || self.routes.reads_headers()
            || self.layout.stores(RecordPart::Headers)
    }

    /// To be told of each object that is opened, for [`Self::type_changes`].
    pub fn note_object(&self, topic: &str, folder: &str, file_type: &dyn FileType, clock_ms: i64) {
        self.type_watch.note(topic, folder, file_type, clock_ms);
    }

    /// For some topics, the column that was last seen to have two types in one folder.
    pub fn type_changes(&self) -> Vec<TypeChange> {
        self.type_watch.changes()
    }

    /// `None` until a record has gone through some step.
    pub fn unmatched_paths(&self) -> Option<UnmatchedPaths> {
        self.editor.as_ref()?.steps.watch.report()
    }
}

fn extension(layout: &Layout) -> String {
    match layout.format {
        OutputFormat::Json | OutputFormat::Bytes => Lines::of(layout).extension().into(),
        OutputFormat::Avro => avro::EXTENSION.into(),
        OutputFormat::Parquet => {
            let suffix = layout.table.as_ref().map_or("", |table| &table.name_suffix);
            format!("{suffix}{}", parquet::extension(Codec::of(layout)))
        }
    }
}

/// What becomes of one record.
pub enum Verdict<'a> {
    Store {
        folder: &'a str,
        /// The time that a time segment read from a field, or else the record's timestamp.
        time_ms: Option<i64>,
        /// The first is the value's row; the others are for side files. A record that a step drops has none.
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
