//! Makes objects of records, and reads Parquet back with the parquet crate's own reader.

pub use ::parquet::file::reader::FileReader;
use ::parquet::file::reader::SerializedFileReader;
use ::parquet::record::Field;

use super::*;

/// One object of rows that share a shape, with a write for every `rows_per_write` and a block for every three writes.
pub fn object(rows: &[Stored], rows_per_write: usize) -> Bytes {
    let (mut encoder, mut out) = (rows[0].shape.encoder(), Vec::new());
    for (index, run) in rows.chunks(rows_per_write).enumerate() {
        assert!(run.iter().all(|stored| stored.shape.id() == rows[0].shape.id()));
        let raw: Vec<&[u8]> = run.iter().map(|stored| &stored.row[..]).collect();
        encoder.write(raw.concat(), run.len() as u64, &mut out).unwrap();
        if index % 3 == 2 {
            encoder.end_block(false, &mut out).unwrap();
        }
    }
    encoder.end_block(true, &mut out).unwrap();
    out.concat().into()
}

pub fn reader(object: Bytes) -> SerializedFileReader<Bytes> {
    SerializedFileReader::new(object).unwrap()
}

pub fn parquet_rows(object: Bytes) -> Vec<Value> {
    reader(object).get_row_iter(None).unwrap().map(|row| to_json(&Field::Group(row.unwrap()))).collect()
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
    let mut input = crate::decode::datum::Input(&object["Obj1".len() + 1..]);
    assert_eq!(input.bytes().unwrap(), b"avro.schema");
    serde_json::from_slice(input.bytes().unwrap()).unwrap()
}

fn to_json(field: &Field) -> Value {
    match field {
        Field::Null => Value::Null,
        Field::Bool(value) => json!(value),
        Field::Int(value) | Field::Date(value) => json!(value),
        Field::Long(value) | Field::TimestampMillis(value) | Field::TimestampMicros(value) => json!(value),
        Field::Double(value) => json!(value),
        Field::Str(text) => json!(text),
        Field::Bytes(bytes) => json!(bytes.data().escape_ascii().to_string()),
        Field::Group(row) => row.get_column_iter().map(|(name, field)| (name.clone(), to_json(field))).collect(),
        Field::ListInternal(list) => list.elements().iter().map(to_json).collect(),
        Field::MapInternal(map) => map
            .entries()
            .iter()
            .map(|(key, value)| (to_json(key).as_str().unwrap().to_owned(), to_json(value)))
            .collect(),
        other => json!(other.to_string()),
    }
}
