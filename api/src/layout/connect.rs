//! The part of a layout that continues Kafka Connect's objects: side files, the tombstone folder and names.

use super::{Layout, ensure};
use crate::spec::{Compression, OnTombstone, OutputFormat, RecordPart, SideFiles};

/// As many as the largest offset has.
const MAX_OFFSET_DIGITS: i32 = 20;

impl SideFiles {
    pub(super) fn with_defaults(&self) -> Self {
        let default_folder = || self.keys.map(|_| "tombstone".into());
        Self { tombstone_folder: self.tombstone_folder.clone().or_else(default_folder), ..self.clone() }
    }
}

impl Layout {
    /// Where tombstones go when only their side files can hold them.
    pub fn tombstone_folder(&self) -> Option<&str> {
        let is_used = self.on_tombstone == OnTombstone::Write && !self.stores(RecordPart::Key);
        self.side_files.as_ref()?.tombstone_folder.as_deref().filter(|_| is_used)
    }

    /// How a side file of this format is encoded: like the values if it is of their kind, and else by its defaults.
    pub fn of_side_file(&self, format: OutputFormat) -> Self {
        let mut side = Self { format, ..self.clone() };
        if format != self.format {
            side.extension = None;
            side.separator = (format == OutputFormat::Bytes).then(|| "\n".into());
            if format.has_schema() || self.format.has_schema() {
                side.compression =
                    if format == OutputFormat::Parquet { Compression::Snappy } else { Compression::None };
                side.compression_level = None;
            }
        }
        side
    }

    /// Connect writes plain text and bytes to Avro as a union with null.
    pub fn writes_plain_avro(&self) -> bool {
        self.connect.is_some() && self.format == OutputFormat::Avro && !self.transformed_format().has_fields()
    }

    pub(super) fn validate_names(&self) -> Result<(), String> {
        let is_plain = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._=".contains(&byte));
        let digits_fit = self.offset_digits.is_none_or(|digits| (1..=MAX_OFFSET_DIGITS).contains(&digits));
        ensure(digits_fit, &format!("offsetDigits: must be from 1 to {MAX_OFFSET_DIGITS}"))?;
        if let Some(extension) = &self.extension {
            ensure(self.format == OutputFormat::Bytes, "extension: needs format: Bytes")?;
            // A digit would run into the offset.
            let fits = extension.len() <= 32
                && is_plain(extension)
                && !extension.starts_with(|first: char| first.is_ascii_digit());
            ensure(
                fits,
                "extension: use at most 32 letters, digits and characters among -._=, such as .csv, with no digit first",
            )?;
        }
        let Some(SideFiles { keys, headers, tombstone_folder }) = &self.side_files else { return Ok(()) };
        ensure(keys.is_some() || headers.is_some(), "sideFiles: set keys, headers or both")?;
        ensure(*headers != Some(OutputFormat::Bytes), "sideFiles: headers can be Json, Avro or Parquet")?;
        let Some(folder) = tombstone_folder else { return Ok(()) };
        ensure(keys.is_some(), "sideFiles: tombstoneFolder needs keys")?;
        ensure(
            (1..=128).contains(&folder.len()) && is_plain(folder) && !folder.starts_with('.'),
            "sideFiles.tombstoneFolder: use 1 to 128 letters, digits and characters among -._=, with no dot first",
        )
    }
}
