//! The part of a spec that decides each record's verdict, object and bytes.
//!
//! Every ledger entry stores its layout, so that a batch is finished as it was declared whatever the spec says by then.
//! So a layout has its defaults written out. The stored form belongs to `s3sink-ledger`, which has types of its own for
//! it: a field or a variant that changes here, or in a spec type used here, fails to compile there.

mod column_type;
mod connect;
mod edit_tree;
mod field_name;
mod folder;
mod folder_time;
mod input_pattern;
mod move_path;
mod path;
mod periods;
mod step;
mod table;
mod time_pattern;
mod validate;
mod validate_columns;
mod validate_rows;
mod validate_transforms;
mod wire_format;

use serde::{Deserialize, Serialize};

pub use self::column_type::ColumnType;
pub use self::edit_tree::{EditTree, Fate, Member, NamesSeen, Place};
pub use self::folder::Folder;
pub use self::input_pattern::InputPattern;
pub use self::move_path::{MovePaths, parse_single_path};
pub use self::path::{array_index, parse_column_path, parse_path};
pub use self::step::{Clause, Step, Subject, Test};
pub use self::table::{PartitionTerm, PartitionTransform, TableLayout};
pub use self::time_pattern::{TimePattern, time_zone};
pub use self::wire_format::WireFormat;
use crate::S3SinkSpec;
pub use crate::pattern::{Pattern, Rewriting};
use crate::spec::{
    Column, Compression, ConnectOptions, DeadLetterObjects, Dialect, FieldEdits, InputFormat, Isolation,
    MessageIndexes, OnBadRecord, OnTombstone, OutputFormat, OutputTypes, Payload, RecordPart, SideFiles, Transform,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Layout {
    pub prefix: String,
    pub file_delimiter: String,
    pub isolation: Isolation,
    pub on_bad_record: OnBadRecord,
    pub on_tombstone: OnTombstone,
    pub value_format: InputFormat,
    pub key_format: InputFormat,
    pub format: OutputFormat,
    pub compression: Compression,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression_level: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<Column>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<FieldEdits>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub envelope: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset_digits: Option<i32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extension: Option<String>,
    /// Set for `dialect: Connect`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connect: Option<ConnectOptions>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side_files: Option<SideFiles>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_message_indexes: Option<MessageIndexes>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_message_indexes: Option<MessageIndexes>,
    /// `None` is Confluent's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wire_format: Option<WireFormat>,
    /// `None` gives the types of the first release, which had no choice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub types: Option<OutputTypes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub transforms: Vec<Transform>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub coerce: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rest_column: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<DeadLetterObjects>,
    /// The engine sets it for each batch of a sink with `iceberg`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<TableLayout>,
    pub folders: Vec<Folder>,
    /// What the rest means. In 1, `fields` names top-level fields only; in 2, its names are also paths. Workers that
    /// know only 1 refuse unknown fields here, so an entry stores it beside the layout.
    #[serde(skip, default = "first_version")]
    pub version: u32,
}

fn first_version() -> u32 {
    1
}

impl Layout {
    pub const NEWEST_VERSION: u32 = 2;

    /// Its version is the lowest that gives the spec's meaning.
    pub fn of(spec: &S3SinkSpec) -> Self {
        let output = &spec.output;
        let is_parquet = spec.output_format() == OutputFormat::Parquet;
        let compression =
            output.compression.unwrap_or(if is_parquet { Compression::Snappy } else { Compression::None });
        let default_level = match compression {
            Compression::None | Compression::Snappy => None,
            // Gzip is chosen for Parquet to get small files, and level 1 would not give them.
            Compression::Gzip if is_parquet => Some(6),
            Compression::Gzip | Compression::Deflate | Compression::Zstd => Some(1),
        };
        let input = &spec.input;
        let has_types = input.value.format.has_schema() || input.key.format.has_schema() || !output.columns.is_empty();
        // Connect's dialect is asked for to share a table with Connect, whose types are then the ones to write.
        let default_types = (has_types && output.dialect != Dialect::Connect).then_some(OutputTypes::Portable);
        Self {
            prefix: spec.s3.prefix.clone(),
            file_delimiter: output.file_delimiter.clone(),
            isolation: spec.kafka.isolation,
            on_bad_record: spec.errors.on_bad_record,
            on_tombstone: spec.errors.on_tombstone,
            value_format: spec.input.value.format,
            key_format: spec.input.key.format,
            format: spec.output_format(),
            compression,
            compression_level: output.compression_level.or(default_level),
            separator: output.separator.clone().or((output.format == OutputFormat::Bytes).then(|| "\n".into())),
            columns: output.columns.clone(),
            fields: output.fields.clone().filter(|edits| *edits != FieldEdits::default()),
            envelope: output.envelope.is_some(),
            offset_digits: output.offset_digits,
            extension: output.extension.clone(),
            connect: (output.dialect == Dialect::Connect).then(|| output.connect.unwrap_or_default()),
            side_files: output.side_files.as_ref().map(SideFiles::with_defaults),
            value_message_indexes: input.value.message_indexes,
            key_message_indexes: input.key.message_indexes,
            wire_format: input
                .schema_registry
                .as_ref()
                .map(WireFormat::of)
                .filter(|wire| *wire != WireFormat::Confluent),
            types: output.types.or(default_types),
            transforms: spec.transforms.iter().map(Transform::with_defaults).collect(),
            coerce: output.coerce == Some(true),
            rest_column: output.rest_column.clone(),
            dead_letters: spec.errors.dead_letters.clone(),
            table: None,
            folders: spec.segments().iter().map(Folder::of).collect(),
            version: if output.fields.as_ref().is_some_and(FieldEdits::has_paths) { 2 } else { 1 },
        }
    }

    /// Whether rows hold this part of the record.
    pub fn stores(&self, part: RecordPart) -> bool {
        let by_transforms = self.transforms.iter().flat_map(|transform| &transform.add);
        let mut added = self.fields.iter().flat_map(|edits| &edits.add).chain(by_transforms);
        self.envelope || added.any(|added| added.from == Some(part))
    }

    /// That of a value after the transforms. Text or bytes that are hoisted are JSON from then on.
    pub fn transformed_format(&self) -> InputFormat {
        let is_hoisted = self.transforms.iter().any(|transform| transform.hoist.is_some());
        if is_hoisted && !self.value_format.has_fields() { InputFormat::Json } else { self.value_format }
    }

    pub fn dead_letter_prefix(&self) -> String {
        DeadLetterObjects::prefix(self.dead_letters.as_ref(), &self.prefix)
    }

    /// Whether a dead letter is only a position and a cause.
    pub fn omits_payload(&self) -> bool {
        self.dead_letters.as_ref().is_some_and(|letters| letters.payload == Some(Payload::Omit))
    }

    /// How many folders one batch is expected to touch, with `kafkaPartition` as one. `None` is unbounded.
    pub fn folders_per_batch(&self) -> Option<u64> {
        self.folders.iter().try_fold(1, |product: u64, folder| Some(product.saturating_mul(folder.values_per_batch()?)))
    }
}

fn ensure(holds: bool, problem: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem.into()) }
}
