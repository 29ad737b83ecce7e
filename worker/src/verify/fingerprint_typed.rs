//! Digests of the rows of Avro and Parquet objects. Each takes in the object's schema.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;
use s3sink_api::spec::Compression;
use s3sink_format::{Cell, DatumReader, MAX_ROW_BYTES, each_cell};

use super::avro_shape::Shapes;
use super::fingerprint::{OnRow, digest};

/// No block that a worker writes is larger, before compression or after.
const MAX_BLOCK_BYTES: usize = 2 * MAX_ROW_BYTES;
const SYNC_MARKER_BYTES: usize = 16;

pub fn of_avro(file: File, compression: Compression, on_row: OnRow<'_>) -> io::Result<()> {
    let mut file = BufReader::new(file);
    let (mut header, mut shapes) = (digest(take(&mut file, 4)?), None);
    while let count @ 1.. = long(&mut file)? {
        for _ in 0..count {
            let (name, value) = (sized(&mut file)?, sized(&mut file)?);
            header = digest((header, &name, &value));
            if name == b"avro.schema" {
                shapes = Shapes::parse(&value);
            }
        }
    }
    let (shapes, marker) = (shapes.ok_or_else(malformed)?, take(&mut file, SYNC_MARKER_BYTES)?);
    let mut block = Vec::new();
    while !file.fill_buf()?.is_empty() {
        let count = long(&mut file)?;
        block.clear();
        decompress(&sized(&mut file)?, compression, &mut block)?;
        let mut rest = &block[..];
        for _ in 0..count {
            on_row(digest((header, shapes.split_row(&mut rest).ok_or_else(malformed)?)))?;
        }
        if count < 0 || !rest.is_empty() || take(&mut file, SYNC_MARKER_BYTES)? != marker {
            return Err(malformed());
        }
    }
    Ok(())
}

fn decompress(block: &[u8], compression: Compression, out: &mut Vec<u8>) -> io::Result<()> {
    let limit = MAX_BLOCK_BYTES as u64;
    match compression {
        Compression::None => out.extend_from_slice(block),
        Compression::Gzip | Compression::Deflate => {
            _ = flate2::read::DeflateDecoder::new(block).take(limit).read_to_end(out)?
        }
        Compression::Zstd => _ = zstd::Decoder::new(block)?.take(limit).read_to_end(out)?,
        Compression::Snappy => {
            let (body, crc) = block.split_last_chunk().ok_or_else(malformed)?;
            if snap::raw::decompress_len(body)? > MAX_BLOCK_BYTES {
                return Err(malformed());
            }
            let rows = snap::raw::Decoder::new().decompress_vec(body)?;
            out.extend(Some(rows).filter(|rows| crc32fast::hash(rows).to_be_bytes() == *crc).ok_or_else(malformed)?);
        }
    }
    Ok(())
}

fn long(file: &mut impl Read) -> io::Result<i64> {
    let mut bytes = take(file, 1)?;
    while bytes.len() < 10 && bytes[bytes.len() - 1] >= 0x80 {
        bytes.extend(take(file, 1)?);
    }
    Ok(DatumReader(&bytes).long()?)
}

fn sized(file: &mut impl Read) -> io::Result<Vec<u8>> {
    let length = usize::try_from(long(file)?).ok().filter(|&length| length <= MAX_BLOCK_BYTES);
    take(file, length.ok_or_else(malformed)?)
}

fn take(file: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.read_exact(&mut bytes).map(|()| bytes)
}

fn malformed() -> io::Error {
    io::Error::other("it is not an Avro file")
}

/// Holds one number for each row of a row group, and one column's page at a time.
pub fn of_parquet(file: File, on_row: OnRow<'_>) -> io::Result<()> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let header = digest(format!("{:?}", schema.root_schema()));
    for group in 0..reader.num_row_groups() {
        let (group, mut rows) = (reader.get_row_group(group)?, Vec::new());
        for (index, descriptor) in schema.columns().iter().enumerate() {
            let of = Column { index, descriptor };
            match group.get_column_reader(index)? {
                ColumnReader::BoolColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::Int32ColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::Int64ColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::FloatColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::DoubleColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::ByteArrayColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::FixedLenByteArrayColumnReader(column) => of.add(column, &mut rows),
                ColumnReader::Int96ColumnReader(_) => Err(io::Error::other("it has a type that no worker writes")),
            }?;
        }
        rows.into_iter().try_for_each(|row| on_row(digest((header, row))))?;
    }
    Ok(())
}

struct Column<'a> {
    index: usize,
    descriptor: &'a ColumnDescriptor,
}

impl Column<'_> {
    /// Adds its levels and values to the digests of their rows.
    fn add<T: DataType>(&self, column: ColumnReaderImpl<T>, rows: &mut Vec<u64>) -> io::Result<()> {
        let mut begun = 0_usize;
        each_cell(column, self.descriptor, |Cell { definition, repetition, value }| {
            begun += usize::from(repetition == 0);
            rows.resize(rows.len().max(begun), 0);
            let row = rows[..begun].last_mut().ok_or_else(|| io::Error::other("a column begins in mid-row"))?;
            *row = digest((*row, self.index, definition, repetition, value.as_ref().map(AsBytes::as_bytes)));
            Ok(())
        })
    }
}
