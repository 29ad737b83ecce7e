//! The part of a spec that decides each record's verdict, object and bytes.
//!
//! Every ledger entry stores its layout, so that a batch is finished as it was declared whatever the spec says by then.
//! This is therefore a stored format: defaults are written out, unknown fields are refused, and a field that is added
//! later must be left out when it is unused.

mod column_type;
mod connect;
mod folder;
mod path;
mod time_pattern;
mod validate;
mod validate_rows;

use serde::{Deserialize, Serialize};

pub use self::column_type::ColumnType;
pub use self::folder::Folder;
pub use self::path::parse_path;
pub use self::time_pattern::{TimePattern, time_zone};
use crate::S3SinkSpec;
use crate::spec::{
    Column, Compression, ConnectOptions, Dialect, FieldEdits, InputFormat, Isolation, OnBadRecord, OnTombstone,
    OutputFormat, RecordPart, SideFiles,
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
    pub folders: Vec<Folder>,
}

impl Layout {
    pub fn of(spec: &S3SinkSpec) -> Self {
        let output = &spec.output;
        let is_parquet = output.format == OutputFormat::Parquet;
        let compression =
            output.compression.unwrap_or(if is_parquet { Compression::Snappy } else { Compression::None });
        let default_level = match compression {
            Compression::None | Compression::Snappy => None,
            // Gzip is chosen for Parquet to get small files, and level 1 would not give them.
            Compression::Gzip if is_parquet => Some(6),
            Compression::Gzip | Compression::Deflate | Compression::Zstd => Some(1),
        };
        Self {
            prefix: spec.s3.prefix.clone(),
            file_delimiter: output.file_delimiter.clone(),
            isolation: spec.kafka.isolation,
            on_bad_record: spec.errors.on_bad_record,
            on_tombstone: spec.errors.on_tombstone,
            value_format: spec.input.value.format,
            key_format: spec.input.key.format,
            format: output.format,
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
            folders: spec.partition_by.iter().map(Folder::of).collect(),
        }
    }

    /// Whether rows hold this part of the record.
    pub fn stores(&self, part: RecordPart) -> bool {
        self.envelope || self.fields.iter().flat_map(|edits| &edits.add).any(|added| added.from == Some(part))
    }

    /// How many folders one batch of one Kafka partition is expected to touch. `None` is unbounded.
    pub fn folders_per_batch(&self) -> Option<u64> {
        self.folders.iter().try_fold(1, |product: u64, folder| Some(product.saturating_mul(folder.values_per_batch()?)))
    }
}
