//! Makes objects of records, and reads Parquet back with the parquet crate's own reader.

pub use ::parquet::file::reader::FileReader;
use bytes::Bytes;
pub use s3sink_testkit::parquet::{parquet_rows, reader};

use super::*;

/// One object of rows that share a file type, with a write for every `rows_per_write` and a block for every three writes.
pub fn object(rows: &[Stored], rows_per_write: usize) -> Bytes {
    let (mut encoder, mut out) = (rows[0].file_type.encoder(), Vec::new());
    for (index, run) in rows.chunks(rows_per_write).enumerate() {
        assert!(run.iter().all(|stored| stored.file_type.id() == rows[0].file_type.id()));
        let raw: Vec<&[u8]> = run.iter().map(|stored| &stored.row[..]).collect();
        encoder.write(raw.concat(), run.len() as u64, &mut out).unwrap();
        if index % 3 == 2 {
            encoder.end_block(false, &mut out).unwrap();
        }
    }
    encoder.end_block(true, &mut out).unwrap();
    out.concat().into()
}

pub fn parquet_row(format: &Format, record: &Record<'_>) -> Result<Value, String> {
    Ok(parquet_rows(object(&[store(format, record)?], 1)).remove(0))
}

/// On one line.
pub fn parquet_schema(format: &Format, record: &Record<'_>) -> String {
    let mut text = Vec::new();
    let reader = reader(object(&[store(format, record).unwrap()], 1));
    ::parquet::schema::printer::print_schema(&mut text, reader.metadata().file_metadata().schema());
    String::from_utf8(text).unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn avro_schema(format: &Format, record: &Record<'_>) -> Value {
    let object = object(&[store(format, record).unwrap()], 1);
    let mut input = crate::datum::DatumReader(&object["Obj1".len() + 1..]);
    assert_eq!(input.bytes().unwrap(), b"avro.schema");
    serde_json::from_slice(input.bytes().unwrap()).unwrap()
}
