//! Reads Parquet a column at a time, which is many times as fast as assembling its rows.

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::event::{Leaf, leaf_digest};
use crate::shop::time_text;

/// Each row's `n` and digest.
pub fn digests(file: Bytes) -> Result<Vec<(i64, u64)>> {
    let (file, mut all_rows) = (SerializedFileReader::new(file)?, Vec::new());
    for group in 0..file.num_row_groups() {
        let group = file.get_row_group(group)?;
        let mut rows = vec![(-1, 0); group.metadata().num_rows() as usize];
        for (index, column) in group.metadata().columns().iter().enumerate() {
            let path = column.column_path().parts();
            match group.get_column_reader(index)? {
                // A table has it as a timestamp.
                ColumnReader::Int64ColumnReader(reader) if path[0] == "time" => {
                    add(reader, path, &mut rows, |&micros, text| {
                        *text = time_text(micros / 1_000);
                        Leaf::Text(text.as_bytes())
                    })
                }
                ColumnReader::Int64ColumnReader(reader) => {
                    add(reader, path, &mut rows, |&value, _| Leaf::Integer(value))
                }
                ColumnReader::DoubleColumnReader(reader) => {
                    add(reader, path, &mut rows, |&value, _| Leaf::Double(value))
                }
                ColumnReader::ByteArrayColumnReader(reader) => {
                    add(reader, path, &mut rows, |value, _| Leaf::Text(value.data()))
                }
                _ => bail!("the column {path:?} has a type that no event has"),
            }?;
        }
        all_rows.extend(rows);
    }
    Ok(all_rows)
}

fn add<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    path: &[String],
    rows: &mut [(i64, u64)],
    leaf_of: impl for<'a> Fn(&'a T::T, &'a mut String) -> Leaf<'a>,
) -> Result<()> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let (row_count, value_count, level_count) =
        reader.read_records(rows.len(), Some(&mut definitions), Some(&mut repetitions), &mut values)?;
    ensure!(row_count == rows.len() && value_count == level_count, "the column {path:?} lacks values");
    let (field, name) = (&path[0], &path[path.len() - 1]);
    let (mut rows_begun, mut item, mut text) = (0, 0, String::new());
    for (index, value) in values.iter().enumerate() {
        let begins_row = repetitions.get(index).is_none_or(|&level| level == 0);
        (rows_begun, item) = if begins_row { (rows_begun + 1, 0) } else { (rows_begun, item + 1) };
        let ((n, digest), leaf) = (&mut rows[rows_begun - 1], leaf_of(value, &mut text));
        *digest = digest.wrapping_add(leaf_digest(field, name, item, leaf));
        if let ("n", Leaf::Integer(number)) = (field.as_str(), leaf) {
            *n = number;
        }
    }
    Ok(())
}
