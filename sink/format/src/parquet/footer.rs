//! What the footer of one of our files says of it.

use std::io;
use std::ops::Range;

use parquet::basic::{LogicalType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::MAGIC;
use super::statistics::Bounds;
use crate::scalar::decimal;

/// The footer's length and the magic.
const TRAILER_BYTES: usize = 8;

/// The description of one column of one row group, with its bounds.
pub(super) const CHUNK_BYTES: usize = size_of::<ColumnChunkMetaData>() + 512;

pub struct Footer(pub(super) ParquetMetaData);

#[derive(Clone)]
pub struct RowGroup(pub(super) RowGroupMetaData);

/// One column that has a field id, over all row groups.
pub struct ColumnSummary {
    pub id: i32,
    /// With dots between its levels.
    pub path: String,
    pub bytes: i64,
    /// Those below mean nothing for a column in a list or a map.
    pub is_repeated: bool,
    /// Nulls included.
    pub values: i64,
    pub nulls: Option<i64>,
    pub nans: Option<i64>,
    /// Whether a bound may be cut short, as text or as bytes.
    pub is_text: bool,
    pub is_binary: bool,
    /// The least and the greatest, as Iceberg writes a single value.
    pub bounds: Option<[Vec<u8>; 2]>,
}

impl Footer {
    /// How many of a file's last bytes [`Self::parse`] needs, given at least eight of them.
    pub fn length(tail: &[u8]) -> io::Result<usize> {
        match tail.strip_suffix(MAGIC).and_then(<[u8]>::last_chunk) {
            Some(&length) => Ok(u32::from_le_bytes(length) as usize + TRAILER_BYTES),
            None => Err(io::Error::other("it is not a Parquet file")),
        }
    }

    pub fn parse(tail: &[u8]) -> io::Result<Self> {
        let start = tail.len().checked_sub(Self::length(tail)?).ok_or_else(|| io::Error::other("its footer is cut"))?;
        Ok(Self(ParquetMetaDataReader::decode_metadata(&tail[start..tail.len() - TRAILER_BYTES])?))
    }

    pub fn rows(&self) -> i64 {
        self.0.file_metadata().num_rows()
    }

    pub fn row_groups(&self) -> impl Iterator<Item = RowGroup> {
        self.0.row_groups().iter().cloned().map(RowGroup)
    }

    pub fn row_group_offsets(&self) -> impl Iterator<Item = i64> {
        self.0.row_groups().iter().filter_map(RowGroupMetaData::file_offset)
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnSummary> {
        let columns = self.0.file_metadata().schema_descr().columns().iter().enumerate();
        columns.filter(|(_, column)| column.get_basic_info().has_id()).map(|(index, column)| {
            summarise(column, &Vec::from_iter(self.0.row_groups().iter().map(|group| group.column(index))))
        })
    }
}

impl RowGroup {
    /// Where it lies in its file.
    pub fn range(&self) -> Range<u64> {
        let start = self.0.file_offset().unwrap_or_default().unsigned_abs();
        start..start.saturating_add(self.0.compressed_size().unsigned_abs())
    }

    /// What this description takes, roughly.
    pub fn memory_bytes(&self) -> usize {
        self.0.num_columns() * CHUNK_BYTES
    }
}

fn summarise(column: &ColumnDescriptor, chunks: &[&ColumnChunkMetaData]) -> ColumnSummary {
    let sum = |count: fn(&Statistics) -> Option<u64>| -> Option<i64> {
        chunks.iter().map(|chunk| i64::try_from(count(chunk.statistics()?)?).ok()).sum()
    };
    let is_binary = column.physical_type() == Type::BYTE_ARRAY;
    ColumnSummary {
        id: column.get_basic_info().id(),
        path: column.path().string(),
        bytes: chunks.iter().map(|chunk| chunk.compressed_size()).sum(),
        is_repeated: column.max_rep_level() > 0,
        values: chunks.iter().map(|chunk| chunk.num_values()).sum(),
        nulls: sum(Statistics::null_count_opt),
        nans: sum(Statistics::nan_count_opt).filter(|_| matches!(column.physical_type(), Type::FLOAT | Type::DOUBLE)),
        is_text: is_binary && column.logical_type_ref().is_some(),
        is_binary,
        bounds: bounds(column, chunks),
    }
}

/// `None` unless every chunk that has a value has bounds.
fn bounds(column: &ColumnDescriptor, chunks: &[&ColumnChunkMetaData]) -> Option<[Vec<u8>; 2]> {
    let mut all = Bounds::default();
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == u64::try_from(chunk.num_values()).ok() {
            continue;
        }
        for bound in [statistics.min_bytes_opt()?, statistics.max_bytes_opt()?] {
            let length = (bound.len() as u32).to_le_bytes();
            let has_length = column.physical_type() == Type::BYTE_ARRAY;
            all.include(column, &[if has_length { &length[..] } else { &[] }, bound].concat());
        }
    }
    let mut bounds = all.least_and_greatest?;
    match column.logical_type_ref() {
        // Iceberg's Java library orders UUIDs by signed halves, and its specification by bytes.
        Some(LogicalType::Uuid) => return None,
        Some(LogicalType::Decimal(_)) => {
            for bound in &mut bounds {
                if column.physical_type() != Type::FIXED_LEN_BYTE_ARRAY {
                    bound.reverse();
                }
                *bound = decimal::shortest(bound).to_vec();
            }
        }
        _ => {}
    }
    Some(bounds)
}
