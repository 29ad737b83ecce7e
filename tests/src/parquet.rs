//! Lets the auditor read Parquet, through the parquet crate's reader.

use std::fmt::Write;

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::{Field, Row};
use serde_json::{Value, json};

/// `spec.output` for Parquet with a column for every field of an [`crate::Events`] record.
pub fn output_for_events() -> Value {
    let columns = [
        ("n", "bigint"),
        ("tenant", "string"),
        ("id", "string"),
        ("time", "string"),
        ("kind", "string"),
        ("session", "string"),
        ("user", "struct<id:bigint,country:string,agent:string>"),
        ("page", "string"),
        ("items", "array<struct<sku:string,quantity:int,price:decimal(6,2)>>"),
        ("note", "string"),
    ];
    json!({"format": "Parquet", "columns": columns.map(|(name, column_type)| json!({"name": name, "type": column_type}))})
}

/// The rows as compact JSON lines without their nulls. For the records that tests send, that is what was sent.
pub fn to_json_lines(file: Bytes) -> Result<String> {
    let mut lines = String::new();
    for row in SerializedFileReader::new(file)?.get_row_iter(None)? {
        push_row(&row?, &mut lines);
        lines.push('\n');
    }
    Ok(lines)
}

fn push_row(row: &Row, out: &mut String) {
    out.push('{');
    for (index, (name, field)) in row.get_column_iter().filter(|(_, field)| **field != Field::Null).enumerate() {
        out.extend([if index == 0 { "\"" } else { ",\"" }, name, "\":"]);
        push_field(field, out);
    }
    out.push('}');
}

fn push_field(field: &Field, out: &mut String) {
    match field {
        Field::Group(row) => push_row(row, out),
        Field::ListInternal(list) => {
            out.push('[');
            for (index, item) in list.elements().iter().enumerate() {
                out.extend((index > 0).then_some(','));
                push_field(item, out);
            }
            out.push(']');
        }
        other => write!(out, "{other}").expect("write to a string"),
    }
}
