//! Digests of Avro and Parquet objects that do not depend on their blocks, row groups or pages.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read};

use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::file::reader::{FileReader, SerializedFileReader};
use s3sink_api::spec::Compression;
use s3sink_format::{DatumReader, MAX_ROW_BYTES};

/// No block that a worker writes is larger, before compression or after.
const MAX_BLOCK_BYTES: usize = 2 * MAX_ROW_BYTES;
const SYNC_MARKER_BYTES: usize = 16;

pub fn of_avro(file: File, compression: Compression) -> io::Result<u64> {
    let mut file = BufReader::new(file);
    let (mut header, mut rows) = (DefaultHasher::new(), DefaultHasher::new());
    header.write(&take(&mut file, 4)?);
    while let count @ 1.. = long(&mut file)? {
        (0..count.saturating_mul(2)).try_for_each(|_| sized(&mut file).map(|text| text.hash(&mut header)))?;
    }
    let marker = take(&mut file, SYNC_MARKER_BYTES)?;
    let (mut count, mut pending) = (0_i64, Vec::new());
    while !file.fill_buf()?.is_empty() {
        count = count.wrapping_add(long(&mut file)?);
        decompress(&sized(&mut file)?, compression, &mut pending)?;
        if take(&mut file, SYNC_MARKER_BYTES)? != marker {
            return Err(malformed());
        }
        // Pieces of one size, because a hasher may depend on how its input is cut.
        let (pieces, rest) = pending.as_chunks::<4096>();
        pieces.iter().for_each(|piece| rows.write(piece));
        pending = rest.to_vec();
    }
    (header.finish(), count, pending).hash(&mut rows);
    Ok(rows.finish())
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

pub fn of_parquet(file: File) -> io::Result<u64> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let mut columns = vec![<[DefaultHasher; 3]>::default(); schema.num_columns()];
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group)?;
        for (index, hashers) in columns.iter_mut().enumerate() {
            match group.get_column_reader(index)? {
                ColumnReader::BoolColumnReader(column) => of_column(column, hashers),
                ColumnReader::Int32ColumnReader(column) => of_column(column, hashers),
                ColumnReader::Int64ColumnReader(column) => of_column(column, hashers),
                ColumnReader::FloatColumnReader(column) => of_column(column, hashers),
                ColumnReader::DoubleColumnReader(column) => of_column(column, hashers),
                ColumnReader::ByteArrayColumnReader(column) => of_column(column, hashers),
                ColumnReader::FixedLenByteArrayColumnReader(column) => of_column(column, hashers),
                ColumnReader::Int96ColumnReader(_) => Err(io::Error::other("it has a type that no worker writes")),
            }?;
        }
    }
    let mut whole = DefaultHasher::new();
    format!("{:?}", schema.root_schema()).hash(&mut whole);
    columns.iter().flatten().for_each(|hasher| whole.write_u64(hasher.finish()));
    Ok(whole.finish())
}

fn of_column<T: DataType>(mut column: ColumnReaderImpl<T>, hashers: &mut [DefaultHasher; 3]) -> io::Result<()> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    while column.read_records(1024, Some(&mut definitions), Some(&mut repetitions), &mut values)? != (0, 0, 0) {
        definitions.drain(..).for_each(|level| hashers[0].write_i16(level));
        repetitions.drain(..).for_each(|level| hashers[1].write_i16(level));
        values.drain(..).for_each(|value| value.as_bytes().hash(&mut hashers[2]));
    }
    Ok(())
}
