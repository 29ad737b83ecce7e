//! Makes one file of several that have the same schema.
//!
//! Small row groups become one, a column at a time and with no rows assembled. Large ones are copied as they are.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{AsBytes, DataType};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;
use s3sink_api::layout::Layout;

use super::column::{Column, Levels};
use super::footer::{CHUNK_BYTES, Footer, RowGroup};
use super::read::{Cell, each_cell};
use super::{FileSchema, ParquetEncoder, STRIDE_BYTES, Shred, moved};
use crate::compression::Codec;
use crate::file_type::Encoder;

pub struct Merger(ParquetEncoder);

impl Merger {
    /// For files like this one. What is encoded anew gets the layout's codec.
    pub fn new(first: &Footer, layout: &Layout) -> Self {
        let root = first.0.file_metadata().schema_descr().root_schema_ptr();
        let file = FileSchema::plain(String::new(), root, Shred::Group(Vec::new()), Codec::of(layout));
        Self(ParquetEncoder::new(Arc::new(file), 0))
    }

    pub fn extension(&self) -> &str {
        &self.0.file.extension
    }

    /// What the descriptions of its row groups take, roughly.
    pub fn memory_bytes(&self) -> usize {
        self.0.groups.len() * self.0.file.descriptor.num_columns() * CHUNK_BYTES
    }

    pub fn takes(&self, footer: &Footer) -> bool {
        footer.0.file_metadata().schema() == self.0.file.descriptor.root_schema()
    }

    /// The row group's own bytes must follow `out`.
    pub fn copy(&mut self, group: RowGroup, out: &mut Vec<Bytes>) -> io::Result<()> {
        self.0.end_block(false, out)?;
        let range = group.range();
        self.0.groups.push(moved(group.0, self.0.position - range.start as i64)?);
        self.0.position += (range.end - range.start) as i64;
        Ok(())
    }

    /// Each comes with its bytes.
    pub fn merge(&mut self, groups: Vec<(RowGroup, Bytes)>, out: &mut Vec<Bytes>) -> io::Result<()> {
        if groups.is_empty() {
            return Ok(());
        }
        let at_start = |(group, bytes): (RowGroup, Bytes)| {
            let start = group.range().start as i64;
            Ok((moved(group.0, -start)?, Arc::new(bytes)))
        };
        let groups = groups.into_iter().map(at_start).collect::<io::Result<Vec<_>>>()?;
        let file = self.0.file.clone();
        for (index, descriptor) in file.descriptor.columns().iter().enumerate() {
            let mut column = Column::new(descriptor.clone(), file.codec);
            for (group, bytes) in &groups {
                let pages =
                    SerializedPageReader::new(bytes.clone(), group.column(index), group.num_rows() as usize, None)?;
                match get_column_reader(descriptor.clone(), Box::new(pages)) {
                    ColumnReader::BoolColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::Int32ColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::Int64ColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::FloatColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::DoubleColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::ByteArrayColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::FixedLenByteArrayColumnReader(reader) => transfer(reader, descriptor, &mut column),
                    ColumnReader::Int96ColumnReader(_) => Err(io::Error::other("it has a type that no worker writes")),
                }?;
                let nans = group.column(index).statistics().and_then(|statistics| statistics.nan_count_opt());
                column.bounds.nans += nans.unwrap_or(0);
            }
            column.end_dictionary()?;
            self.0.columns.push(column);
        }
        self.0.rows = groups.iter().map(|(group, _)| group.num_rows()).sum();
        self.0.end_block(false, out)
    }

    /// Gives what the new file's footer says.
    pub fn finish(mut self, out: &mut Vec<Bytes>) -> io::Result<Footer> {
        self.0.end_block(true, out)?;
        Footer::parse(out.last().map_or(&[], |footer| footer))
    }
}

fn transfer<T: DataType>(
    reader: ColumnReaderImpl<T>,
    descriptor: &ColumnDescriptor,
    column: &mut Column,
) -> io::Result<()> {
    let mut unrelieved_bytes = 0;
    each_cell(reader, descriptor, |Cell { definition, repetition, value }| {
        if repetition == 0 && unrelieved_bytes >= STRIDE_BYTES {
            column.end_full_page()?;
            unrelieved_bytes = 0;
        }
        let levels = Levels { repetition: repetition as u8, definition: definition as u8 };
        let bytes = value.as_ref().map(AsBytes::as_bytes);
        unrelieved_bytes += size_of::<u32>() + bytes.map_or(0, <[u8]>::len);
        match bytes {
            Some(bytes) => column.push(bytes, levels),
            None => column.push_null(levels),
        }
    })
}
