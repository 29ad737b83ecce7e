//! Steps and the envelope, on whole records.

mod agreement;
mod debezium;
mod filters;
mod path_model;
mod paths;
mod privacy;
mod sparse;
mod steps;
mod whole_record;

use self::paths::{avro_row, avro_value};
use crate::testing::objects::parquet_row;
use crate::testing::*;

/// The line that these steps make of a JSON text.
fn after(steps: &Value, text: &str) -> Result<String, String> {
    line(&format(json!({"transforms": steps})), &record(text)).map(|line| line.trim_end().into())
}

/// The row that they make of an Avro value, which must be the same in Json and in Avro, and be stored in Parquet.
#[track_caller]
fn typed_after(steps: &Value, schema: &Value, value: &Value) -> Result<Value, String> {
    let schema = schema.to_string();
    let to =
        |output: &str| typed(InputFormat::Avro, &[&schema], json!({"transforms": steps, "output": {"format": output}}));
    let bytes = avro_value(&schema, value);
    let row: Value = serde_json::from_str(&line(&to("Json"), &record(&bytes))?).unwrap();
    assert_eq!(avro_row(&to("Avro"), &record(&bytes)).as_ref(), Ok(&row), "{steps}");
    parquet_row(&to("Parquet"), &record(&bytes)).unwrap();
    Ok(row)
}

fn avro_record(name: &str, fields: Value) -> Value {
    let fields = fields.as_object().unwrap().iter().map(|(name, of)| json!({"name": name, "type": of}));
    json!({"type": "record", "name": name, "fields": Value::from_iter(fields)})
}
