//! Reading a column without assembling rows.

use std::io;

use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::DataType;
use parquet::schema::types::ColumnDescriptor;

/// Few, since each may keep a page alive.
const ROWS_AT_ONCE: usize = 128;

/// One place in a column. A row begins where `repetition` is 0.
pub struct Cell<T> {
    pub definition: i16,
    pub repetition: i16,
    pub value: Option<T>,
}

pub fn each_cell<T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    mut visit: impl FnMut(Cell<T::T>) -> io::Result<()>,
) -> io::Result<()> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    while reader.read_records(ROWS_AT_ONCE, Some(&mut definitions), Some(&mut repetitions), &mut values)? != (0, 0, 0) {
        // A column that is required, or not repeated, has no levels of that kind.
        let count = definitions.len().max(values.len());
        let (mut definitions, mut repetitions) = (definitions.drain(..), repetitions.drain(..));
        let mut values = values.drain(..);
        for _ in 0..count {
            let (definition, repetition) = (definitions.next().unwrap_or(0), repetitions.next().unwrap_or(0));
            let value = if definition == column.max_def_level() { values.next() } else { None };
            visit(Cell { definition, repetition, value })?;
        }
    }
    Ok(())
}
