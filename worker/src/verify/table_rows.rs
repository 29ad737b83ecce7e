//! A digest of each row of a table's file that survives a rewrite by any engine, in any later schema.
//!
//! Columns count by their field ids, and numbers by their values. A column with no value in a row does not count.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;

use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;
use s3sink_format::avro_encoding::to_i128;
use s3sink_format::{Cell, each_cell};

use super::fingerprint::{OnRow, digest};

/// Only the columns with these ids count.
pub fn of_table_file(file: File, ids: &BTreeSet<i32>, on_row: OnRow<'_>) -> io::Result<()> {
    let reader = SerializedFileReader::new(file)?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group)?;
        let mut rows = vec![0; group.metadata().num_rows().unsigned_abs() as usize];
        for (index, column) in columns.iter().enumerate() {
            if column.get_basic_info().has_id() && ids.contains(&column.get_basic_info().id()) {
                add_column(group.get_column_reader(index)?, column, &mut rows)?;
            }
        }
        rows.into_iter().try_for_each(&mut *on_row)?;
    }
    Ok(())
}

fn add_column(reader: ColumnReader, column: &ColumnDescriptor, rows: &mut [u64]) -> io::Result<()> {
    let is_decimal = matches!(column.logical_type_ref(), Some(LogicalType::Decimal(_)))
        || column.converted_type() == ConvertedType::DECIMAL;
    let whole = |number: i128| digest(number);
    let float = |number: f64| digest((!number.is_nan()).then(|| number.to_bits()));
    let bytes = |bytes: &[u8]| to_i128(bytes).filter(|_| is_decimal).map_or_else(|| digest(bytes), whole);
    match reader {
        ColumnReader::BoolColumnReader(reader) => add(reader, column, rows, |&value| digest(value)),
        ColumnReader::Int32ColumnReader(reader) => add(reader, column, rows, |&value| whole(value.into())),
        ColumnReader::Int64ColumnReader(reader) => add(reader, column, rows, |&value| whole(value.into())),
        ColumnReader::FloatColumnReader(reader) => add(reader, column, rows, |&value| float(value.into())),
        ColumnReader::DoubleColumnReader(reader) => add(reader, column, rows, |&value| float(value)),
        ColumnReader::ByteArrayColumnReader(reader) => add(reader, column, rows, |value| bytes(value.data())),
        ColumnReader::FixedLenByteArrayColumnReader(reader) => add(reader, column, rows, |value| bytes(value.data())),
        ColumnReader::Int96ColumnReader(_) => {
            Err(io::Error::other("it has timestamps in a form that Iceberg does not write"))
        }
    }
}

fn add<T: DataType>(
    reader: ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    rows: &mut [u64],
    of_value: impl Fn(&T::T) -> u64,
) -> io::Result<()> {
    let (id, mut begun, mut place) = (column.get_basic_info().id(), 0_usize, 0);
    each_cell(reader, column, |Cell { repetition, value, .. }| {
        begun += usize::from(repetition == 0);
        place = if repetition == 0 { 0 } else { digest((place, repetition)) };
        let Some(value) = value else { return Ok(()) };
        let row = rows
            .get_mut(begun.wrapping_sub(1))
            .ok_or_else(|| io::Error::other("a column has other rows than its file"))?;
        *row = row.wrapping_add(digest((id, place, of_value(&value))));
        Ok(())
    })
}
