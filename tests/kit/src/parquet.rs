//! Reads Parquet back with the parquet crate's own reader.

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use serde_json::{Value, json};

pub fn reader(object: Bytes) -> SerializedFileReader<Bytes> {
    SerializedFileReader::new(object).unwrap()
}

pub fn parquet_rows(object: Bytes) -> Vec<Value> {
    reader(object).get_row_iter(None).unwrap().map(|row| to_json(&Field::Group(row.unwrap()))).collect()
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
