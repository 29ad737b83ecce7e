//! Whether a layout can work. Messages name the field of the spec.

use jiff::civil::date;
use jiff::tz::Offset;

use super::validate_rows::ensure_stays;
use super::{Folder, InputPattern, Layout, Rewriting, TimePattern, ensure, parse_path, time_zone};
use crate::spec::{Compression, FieldSource, OutputFormat, Segment, TimeSource};

/// Above this, one compressor's tables alone would take a large share of the smallest worker.
const MAX_ZSTD_LEVEL: i32 = 12;
const MAX_DURATION_MS: i64 = 3660 * 24 * 3_600_000;

impl Layout {
    pub fn validate(&self) -> Result<(), String> {
        self.validate_output()
            .and_then(|()| self.validate_names())
            .map_err(|problem| format!("spec.output.{problem}"))?;
        self.validate_transforms()?;
        self.validate_rows()?;
        if self.folders.len() > Segment::MAX_COUNT {
            return Err(format!("spec.partitionBy: at most {} segments are allowed", Segment::MAX_COUNT));
        }
        let topic_folders = self.folders.iter().filter(|folder| matches!(folder, Folder::Topic { .. })).count();
        ensure(topic_folders <= 1, "spec.partitionBy: has topic more than once; keep one")?;
        for (index, folder) in self.folders.iter().enumerate() {
            self.validate_folder(folder).map_err(|problem| format!("spec.partitionBy[{index}]{problem}"))?;
        }
        Ok(())
    }

    fn validate_output(&self) -> Result<(), String> {
        let delimiter = &self.file_delimiter;
        ensure(
            (1..=8).contains(&delimiter.len())
                && delimiter.bytes().all(|byte| matches!(byte, b' '..=b'.' | b':'..=b'~')),
            "fileDelimiter: use 1 to 8 printable ASCII characters other than digits and /",
        )?;
        if let Some(separator) = &self.separator {
            ensure(self.format == OutputFormat::Bytes, "separator: needs format: Bytes")?;
            ensure(separator.chars().count() <= 64, "separator: at most 64 characters are allowed")?;
        }
        let choices: &[Compression] = match self.format {
            OutputFormat::Json | OutputFormat::Bytes => &[Compression::None, Compression::Gzip, Compression::Zstd],
            OutputFormat::Avro => &[Compression::None, Compression::Deflate, Compression::Snappy, Compression::Zstd],
            OutputFormat::Parquet => &[Compression::None, Compression::Gzip, Compression::Snappy, Compression::Zstd],
        };
        ensure(
            choices.contains(&self.compression),
            &format!("compression: {:?} takes one of {choices:?}", self.format),
        )?;
        let Some(level) = self.compression_level else { return Ok(()) };
        let highest = match self.compression {
            Compression::None | Compression::Snappy => {
                return Err("compressionLevel: needs compression: Gzip, Deflate or Zstd".into());
            }
            Compression::Gzip | Compression::Deflate => 9,
            Compression::Zstd => MAX_ZSTD_LEVEL,
        };
        ensure(
            (1..=highest).contains(&level),
            &format!("compressionLevel: {:?} has levels 1 to {highest}", self.compression),
        )
    }

    fn validate_folder(&self, folder: &Folder) -> Result<(), String> {
        match folder {
            Folder::KafkaPartition => Ok(()),
            Folder::Field { from, path, name, expected_values, .. } => {
                let whole_key = path.is_empty() && *from == FieldSource::Key;
                if !whole_key {
                    self.validate_path(*from, path).map_err(|problem| format!(".field.path: {problem}"))?;
                }
                validate_label(name, *expected_values).map_err(|problem| format!(".field.{problem}"))
            }
            Folder::Header { key, name, expected_values, .. } => {
                ensure((1..=256).contains(&key.chars().count()), ".header.key: use 1 to 256 characters")?;
                validate_label(name, *expected_values).map_err(|problem| format!(".header.{problem}"))
            }
            Folder::KeyHash { buckets } => ensure(*buckets >= 1, ".keyHash.buckets: must be at least 1"),
            Folder::Time {
                pattern,
                duration_ms,
                time_zone: zone,
                source,
                path,
                unit,
                input_pattern,
                expected_values,
            } => {
                time_zone(zone).map_err(|problem| format!(".time.timeZone: {problem}"))?;
                validate_pattern(pattern, zone).map_err(|problem| format!(".time.pattern: {problem}"))?;
                let duration_fits = duration_ms.is_none_or(|ms| (1..=MAX_DURATION_MS).contains(&ms));
                ensure(duration_fits, ".time.duration: must be between 1ms and ten years")?;
                if let Some(pattern) = input_pattern {
                    let is_used = *source == TimeSource::Field && unit.is_none();
                    ensure(is_used, ".time.inputPattern: needs source: Field, and no unit")?;
                    InputPattern::parse(pattern).map_err(|problem| format!(".time.inputPattern: {problem}"))?;
                }
                if *source != TimeSource::Field {
                    let unused = path.is_none() && unit.is_none() && expected_values.is_none();
                    return ensure(unused, ".time: path, unit and expectedValues need source: Field");
                }
                ensure(expected_values.is_none_or(|count| count >= 1), ".time.expectedValues: must be at least 1")?;
                self.validate_path(FieldSource::Value, path.as_deref().unwrap_or_default())
                    .map_err(|problem| format!(".time.path: {problem}"))
            }
            Folder::NamedPartition { name } => {
                validate_label(name, None).map_err(|problem| format!(".kafkaPartition.{problem}"))
            }
            Folder::Topic { pattern, to } => {
                validate_topic(pattern.as_deref(), to.as_deref()).map_err(|problem| format!(".topic.{problem}"))
            }
            Folder::Ambiguous => Err(": set exactly one of kafkaPartition, field, header, keyHash, time and topic, \
                as in \"- kafkaPartition: {}\"; each further folder is a list item of its own"
                .into()),
        }
    }

    fn validate_path(&self, from: FieldSource, path: &str) -> Result<(), String> {
        ensure(!path.is_empty(), "is required")?;
        ensure(path.chars().count() <= 256, "at most 256 characters are allowed")?;
        let (format, side) = match from {
            FieldSource::Value => (self.transformed_format(), "value"),
            FieldSource::Key => (self.key_format, "key"),
        };
        let no_fields =
            format!("spec.input.{side}.format is {format:?}, which has no fields; set it to the {side}'s real format");
        ensure(format.has_fields(), &no_fields)?;
        let steps = parse_path(path)?;
        if from == FieldSource::Value { ensure_stays(&self.last_edits(), &steps) } else { Ok(()) }
    }
}

fn validate_topic(pattern: Option<&str>, to: Option<&str>) -> Result<(), String> {
    ensure(pattern.is_none_or(|it| (1..=1024).contains(&it.chars().count())), "match: use 1 to 1024 characters")?;
    ensure(pattern.is_none() || to.is_some(), "match: needs to, the folder's name, as in to: $1")?;
    let is_usable = |to: &str| to.is_empty() || (to.chars().count() <= 256 && to.split('/').all(is_folder_name));
    ensure(to.is_none_or(is_usable), "to: use at most 256 characters, and no folder that is empty, . or ..")?;
    Rewriting::new(pattern, to).map(drop)
}

fn is_folder_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 255 && !name.contains(char::is_control)
}

fn validate_label(name: &str, expected_values: Option<i64>) -> Result<(), String> {
    let fits = name.len() <= 128 && !name.contains(|c: char| c == '/' || c == '=' || c.is_control());
    ensure(fits, &format!("name: {name:?} cannot label a folder; set name to at most 128 bytes without / or ="))?;
    ensure(expected_values.is_none_or(|count| count >= 1), "expectedValues: must be at least 1")
}

fn validate_pattern(pattern: &str, zone: &str) -> Result<(), String> {
    ensure(pattern.chars().count() <= 256, "at most 256 characters are allowed")?;
    // The longest names and numbers that a date has.
    let longest = date(2026, 9, 30).at(23, 59, 59, 0);
    let mut sample = String::new();
    TimePattern::parse(pattern)?.format(longest, Offset::UTC, zone, &mut sample);
    ensure(
        sample.split('/').all(is_folder_name),
        &format!(
            "gives {sample:?}; a folder's name cannot be empty, . or .., longer than 255 bytes, or hold a control character"
        ),
    )
}
