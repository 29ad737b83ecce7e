//! Parquet files, with a row group for each block.
//!
//! The parquet crate writes page headers and the footer. Pages are encoded here, because the crate's column writers
//! each own a compressor and keep alive the buffers that their dictionaries point into, so that a block's memory would
//! grow with its columns and its raw size.

mod column;
mod dictionary;
mod footer;
mod merge;
mod read;
mod rle;
mod shred;
mod statistics;
mod teams;
#[cfg(test)]
mod tests;
mod types;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor, TypePtr};

use self::column::{Column, Levels};
pub use self::footer::{ColumnSummary, Footer, RowGroup};
pub use self::merge::Merger;
pub use self::read::{Cell, each_cell};
use self::shred::Shredder;
pub use self::shred::{Leaf, Shred};
use self::teams::Slot;
pub use self::types::{DEPTHS, MAX_COLUMNS, decimal_width, member_name};
use crate::compression::{Codec, exact_bytes};
use crate::datum::DatumReader;
use crate::file_type::{Encoder, FileType, downcast};
use crate::parallel;
use crate::schema::{ColumnTypes, Schema};

const MAGIC: &[u8] = b"PAR1";
/// Small row groups bloat a file and slow its readers.
const BLOCK_BYTES: usize = 32 << 20;
/// What all columns of one thread may hold that is not yet compressed.
const WORKING_BYTES: usize = 8 << 20;
/// Columns are looked over after this many bytes of rows.
const STRIDE_BYTES: usize = 64 << 10;
/// In the form that Java readers parse before they trust statistics.
const CREATED_BY: &str = concat!("s3sink version ", env!("CARGO_PKG_VERSION"), " (build release)");

pub struct Parquet(Arc<FileSchema>);

struct FileSchema {
    id: String,
    schema: Arc<Schema>,
    columns: Arc<ColumnTypes>,
    shred: Shred,
    descriptor: SchemaDescPtr,
    codec: Codec,
    extension: String,
    has_nested_json: bool,
    memory_bytes: usize,
}

impl FileSchema {
    fn new(id: String, schema: Arc<Schema>, columns: ColumnTypes, mapped: types::Mapped, codec: Codec) -> Self {
        let types::Mapped { root, shred, has_nested_json } = mapped;
        let (descriptor, columns) = (Arc::new(SchemaDescriptor::new(root)), Arc::new(columns));
        let memory_bytes = schema.memory_bytes() + columns.memory_bytes() + 512 * descriptor.num_columns();
        let extension = extension(codec).into();
        Self { id, schema, columns, shred, descriptor, codec, extension, has_nested_json, memory_bytes }
    }

    /// For rows in which no value needs its schema to be read.
    fn plain(id: String, root: TypePtr, shred: Shred, codec: Codec) -> Self {
        Self::new(
            id,
            Arc::default(),
            ColumnTypes::default(),
            types::Mapped { root, shred, has_nested_json: false },
            codec,
        )
    }
}

impl Parquet {
    pub fn new(id: String, schema: Arc<Schema>, codec: Codec) -> Result<Self, String> {
        let (mapped, columns) = (types::map(&schema)?, ColumnTypes::of(&schema));
        Ok(Self(Arc::new(FileSchema::new(id, schema, columns, mapped, codec))))
    }

    /// For a table, which has types of its own.
    pub fn of_table(id: String, root: TypePtr, shred: Shred, codec: Codec, name_suffix: &str) -> Self {
        let extension = format!("{name_suffix}{}", extension(codec));
        Self(Arc::new(FileSchema { extension, ..FileSchema::plain(id, root, shred, codec) }))
    }

    /// Whether parts of a row are written as JSON text, which can be far larger than they are.
    pub fn has_nested_json(&self) -> bool {
        self.0.has_nested_json
    }
}

pub fn extension(codec: Codec) -> &'static str {
    match codec {
        Codec::None => ".parquet",
        Codec::Deflate { .. } => ".gz.parquet",
        Codec::Snappy => ".snappy.parquet",
        Codec::Zstd { .. } => ".zstd.parquet",
    }
}

impl FileType for Parquet {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn extension(&self) -> &str {
        &self.0.extension
    }

    fn block_bytes(&self) -> usize {
        BLOCK_BYTES
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(ParquetEncoder::new(self.0.clone(), 0))
    }

    fn memory_bytes(&self) -> usize {
        self.0.memory_bytes
    }

    fn columns(&self) -> Option<&Arc<ColumnTypes>> {
        Some(&self.0.columns)
    }
}

struct ParquetEncoder {
    file: Arc<FileSchema>,
    /// Empty between blocks.
    columns: Vec<Column>,
    /// The most that have worked on this block at once.
    threads: usize,
    rows: i64,
    position: i64,
    groups: Vec<RowGroupMetaData>,
}

impl ParquetEncoder {
    fn new(file: Arc<FileSchema>, position: i64) -> Self {
        Self { file, columns: Vec::new(), threads: 1, rows: 0, position, groups: Vec::new() }
    }

    fn end_row_group(&mut self, out: &mut Vec<Bytes>) -> io::Result<()> {
        let threads = std::mem::replace(&mut self.threads, 1);
        parallel::map(threads, self.columns.iter_mut(), Column::end_dictionary)
            .into_iter()
            .collect::<io::Result<()>>()?;
        let start = self.position;
        let mut chunks = Vec::with_capacity(self.columns.len());
        let mut pages = Vec::new();
        for column in std::mem::take(&mut self.columns) {
            let chunk = column.finish(self.position, &mut pages)?;
            self.position += chunk.compressed_size();
            chunks.push(chunk);
        }
        // A small file is one piece, not several for each column.
        if self.position - start <= STRIDE_BYTES as i64 {
            out.push(pages.concat().into());
        } else {
            out.extend(pages);
        }
        let group = RowGroupMetaData::builder(self.file.descriptor.clone())
            .set_num_rows(std::mem::take(&mut self.rows))
            .set_file_offset(start)
            .set_total_byte_size(chunks.iter().map(ColumnChunkMetaData::uncompressed_size).sum())
            .set_column_metadata(chunks);
        self.groups.push(group.build()?);
        Ok(())
    }

    fn footer(&mut self) -> io::Result<Bytes> {
        let rows = self.groups.iter().map(RowGroupMetaData::num_rows).sum();
        let summary = FileMetaData::new(1, rows, Some(CREATED_BY.into()), None, self.file.descriptor.clone(), None);
        let metadata = ParquetMetaData::new(summary, std::mem::take(&mut self.groups));
        exact_bytes(|footer| {
            ParquetMetaDataWriter::new(&mut *footer, &metadata).finish()?;
            use_type_order(footer, self.file.descriptor.num_columns())
        })
    }
}

/// The row group as it lies so many bytes further on in its file.
fn moved(group: RowGroupMetaData, by: i64) -> parquet::errors::Result<RowGroupMetaData> {
    let start = group.file_offset().unwrap_or_default();
    let mut group = group.into_builder().set_file_offset(start + by);
    let chunks = group.take_columns().into_iter().map(|chunk| {
        let (dictionary, data) = (chunk.dictionary_page_offset(), chunk.data_page_offset());
        let chunk = chunk.into_builder().set_dictionary_page_offset(dictionary.map(|offset| offset + by));
        chunk.set_data_page_offset(data + by).build()
    });
    group.set_column_metadata(chunks.collect::<Result<_, _>>()?).build()
}

/// The parquet crate always gives floats `IEEE_754_TOTAL_ORDER`, over which readers that do not know it refuse the
/// whole file. The columns' orders are the footer's last member, and each is three bytes.
fn use_type_order(footer: &mut [u8], columns: usize) -> io::Result<()> {
    const TYPE_ORDER: [u8; 3] = [0x1C, 0, 0];
    const IEEE_754_TOTAL_ORDER: [u8; 3] = [0x2C, 0, 0];
    // After them come the byte that ends the footer, its length and the magic.
    let end = footer.len() - (1 + 4 + MAGIC.len());
    for order in footer[end - 3 * columns..end].chunks_exact_mut(3) {
        if order != TYPE_ORDER && order != IEEE_754_TOTAL_ORDER {
            return Err(io::Error::other("the Parquet footer does not end with its columns' orders"));
        }
        order.copy_from_slice(&TYPE_ORDER);
    }
    Ok(())
}

/// Ends the pages that are full, and then the largest until all fit in the working memory.
fn relieve<S: Slot>(columns: &mut [S]) -> io::Result<()> {
    let mut total = 0;
    for column in columns.iter_mut().filter_map(S::column) {
        column.end_full_page()?;
        total += column.working_bytes();
    }
    if total > WORKING_BYTES {
        let mut by_size: Vec<&mut Column> = columns.iter_mut().filter_map(S::column).collect();
        by_size.sort_by_key(|column| column.working_bytes());
        while let Some(largest) = by_size.pop().filter(|_| total > WORKING_BYTES / 4 * 3) {
            total -= largest.working_bytes();
            largest.release()?;
            total += largest.working_bytes();
        }
    }
    Ok(())
}

fn shred_piece(file: &FileSchema, columns: &mut [impl Slot], rows: &[u8], count: u64) -> io::Result<()> {
    let mut shredder = Shredder { schema: &file.schema, columns, scratch: Vec::new() };
    let mut input = DatumReader(rows);
    let mut left_when_relieved = rows.len();
    for _ in 0..count {
        shredder.shred(&file.shred, &mut input, Levels::default())?;
        if left_when_relieved - input.0.len() >= STRIDE_BYTES || input.0.is_empty() {
            relieve(shredder.columns)?;
            left_when_relieved = input.0.len();
        }
    }
    if input.0.is_empty() { Ok(()) } else { Err(io::Error::other("there are more rows than were counted")) }
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, rows: Vec<u8>, count: u64, out: &mut Vec<Bytes>) -> io::Result<()> {
        self.write_together(vec![(rows, count)], out)
    }

    /// Every thread reads all the rows, and encodes some of the columns.
    fn write_together(&mut self, pieces: Vec<(Vec<u8>, u64)>, _out: &mut Vec<Bytes>) -> io::Result<()> {
        let file = &*self.file;
        if self.columns.is_empty() && !pieces.is_empty() {
            self.columns =
                file.descriptor.columns().iter().map(|column| Column::new(column.clone(), file.codec)).collect();
        }
        self.rows += pieces.iter().map(|&(_, count)| count as i64).sum::<i64>();
        let threads = parallel::threads_for_pieces(&pieces).min(self.columns.len());
        if threads <= 1 {
            return pieces.into_iter().try_for_each(|(rows, count)| shred_piece(file, &mut self.columns, &rows, count));
        }
        self.threads = self.threads.max(threads);
        let encode = |mut team: Vec<Option<&mut Column>>| {
            pieces.iter().try_for_each(|(rows, count)| shred_piece(file, &mut team, rows, *count))
        };
        parallel::map(threads, teams::share_out(&mut self.columns, threads).into_iter(), encode).into_iter().collect()
    }

    fn end_block(&mut self, last: bool, out: &mut Vec<Bytes>) -> io::Result<()> {
        if self.position == 0 {
            out.push(Bytes::from_static(MAGIC));
            self.position = MAGIC.len() as i64;
        }
        if self.rows > 0 {
            self.end_row_group(out)?;
        }
        if last {
            out.push(self.footer()?);
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        let chunk_bytes = size_of::<ColumnChunkMetaData>() + 2 * statistics::MAX_BOUND_BYTES;
        size_of::<Self>() + self.groups.len() * self.file.descriptor.num_columns() * chunk_bytes
    }

    /// It writes as if its row group were the first. There is none where that could take more memory than the rows.
    fn fork(&self) -> Option<Box<dyn Encoder>> {
        let may_grow = self.file.has_nested_json || matches!(self.file.codec, Codec::None);
        (!may_grow).then(|| Box::new(Self::new(self.file.clone(), MAGIC.len() as i64)) as _)
    }

    fn join(&mut self, fork: Box<dyn Encoder>, out: &mut Vec<Bytes>) -> io::Result<()> {
        self.end_block(false, out)?;
        let (fork, by) = (downcast::<Self>(fork)?, self.position - MAGIC.len() as i64);
        for group in fork.groups {
            self.groups.push(moved(group, by)?);
        }
        self.position = fork.position + by;
        Ok(())
    }
}
