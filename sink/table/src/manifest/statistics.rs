//! What a manifest says of a file's columns, by the table's `write.metadata.metrics` properties.

use s3sink_format::table::{ColumnSummary, Footer, Scalar};

use super::entry::DataFile;
use crate::metadata::Metadata;

/// These two are Iceberg's defaults.
const BOUND_LENGTH: usize = 16;
const COLUMNS: usize = 100;

pub struct Statistics<'a>(pub &'a Metadata);

enum Mode {
    None,
    Counts,
    /// Of at most so many characters or bytes.
    Bounds(usize),
}

impl Statistics<'_> {
    pub fn describe(
        &self,
        path: String,
        bytes: u64,
        partition: Vec<Option<Scalar<'static>>>,
        footer: &Footer,
    ) -> DataFile {
        let mut file = DataFile {
            path,
            format: "PARQUET".into(),
            partition,
            rows: footer.rows(),
            bytes: bytes as i64,
            split_offsets: Some(footer.row_group_offsets().collect()),
            ..DataFile::default()
        };
        for (index, column) in footer.columns().enumerate() {
            let (id, mode) = (i64::from(column.id), self.mode(index, &column.path));
            let counts = match mode {
                Mode::None => continue,
                _ if column.is_repeated => [Some(column.bytes), None, None, None],
                _ => [Some(column.bytes), Some(column.values), column.nulls, column.nans],
            };
            file.counts.iter_mut().zip(counts).for_each(|(all, count)| all.extend(count.map(|count| (id, count))));
            if let (Mode::Bounds(length), false) = (mode, column.is_repeated) {
                let bounds = cut_bounds(column, length);
                file.bounds.iter_mut().zip(bounds).for_each(|(all, bound)| all.extend(bound.map(|bound| (id, bound))));
            }
        }
        file
    }

    fn mode(&self, index: usize, path: &str) -> Mode {
        let named = |name: &str| self.0.property::<String>(&format!("write.metadata.metrics.{name}"));
        let columns = self.0.property("write.metadata.metrics.max-inferred-column-defaults").unwrap_or(COLUMNS);
        match named(&format!("column.{path}")).or_else(|| named("default")).as_deref() {
            None if index >= columns => Mode::None,
            Some("none") => Mode::None,
            Some("counts") => Mode::Counts,
            Some("full") => Mode::Bounds(usize::MAX),
            mode => {
                let length = mode.and_then(|mode| mode.strip_prefix("truncate(")?.strip_suffix(')')?.parse().ok());
                Mode::Bounds(length.unwrap_or(BOUND_LENGTH))
            }
        }
    }
}

/// A lower bound stays one when it is cut. An upper one must then be raised, and there is none if it cannot be.
pub(super) fn cut_bounds(column: ColumnSummary, length: usize) -> [Option<Vec<u8>>; 2] {
    let Some([mut lower, mut upper]) = column.bounds else { return [None, None] };
    if column.is_text {
        let start = |bytes: &[u8]| -> String {
            bytes.utf8_chunks().next().map_or(String::new(), |chunk| chunk.valid().chars().take(length).collect())
        };
        let mut kept = start(&upper);
        let raised = |kept: &mut String| {
            let next = std::iter::from_fn(|| kept.pop()).find_map(|last| (last..=char::MAX).nth(1))?;
            Some(format!("{kept}{next}").into_bytes())
        };
        return [
            Some(start(&lower).into_bytes()),
            if kept.len() == upper.len() { Some(upper) } else { raised(&mut kept) },
        ];
    }
    if column.is_binary {
        lower.truncate(length);
        if upper.len() > length {
            upper.truncate(length);
            let Some(next) = std::iter::from_fn(|| upper.pop()).find_map(|last| last.checked_add(1)) else {
                return [Some(lower), None];
            };
            upper.push(next);
        }
    }
    [Some(lower), Some(upper)]
}
