//! Reads the schemas that Kafka Connect's JSON converter puts in each record.

use s3sink_api::spec::ConnectOptions;
use serde_json::Value;

use super::{Field, Kind, NodeId, RecordType, Schema, Unit, dialect};

pub const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

pub fn translate(text: &[u8], connect: Option<ConnectOptions>) -> Result<Schema, String> {
    let definition: Value = serde_json::from_slice(text).map_err(|error| error.to_string())?;
    let mut schema = Schema::default().in_dialect(connect);
    schema.root =
        if definition.is_null() { schema.add(Kind::Json) } else { add_required(&mut schema, &definition, 0)? };
    Ok(schema)
}

fn add(schema: &mut Schema, definition: &Value, depth: usize) -> Result<NodeId, String> {
    let node = add_required(schema, definition, depth + 1)?;
    Ok(if definition["optional"] == true { schema.nullable(node) } else { node })
}

fn add_required(schema: &mut Schema, definition: &Value, depth: usize) -> Result<NodeId, String> {
    schema.check_limits(depth)?;
    let is_connect = schema.connect.is_some();
    let name = definition["name"].as_str();
    let kind = match definition["type"].as_str().ok_or("a type is missing")? {
        "bytes" if name == Some(DECIMAL) => decimal(&definition["parameters"])?,
        "array" => Kind::Array(add(schema, &definition["items"], depth)?),
        "map" if definition["keys"]["type"] == "string" => Kind::Map(add(schema, &definition["values"], depth)?),
        "map" => {
            let key = Field::new("key", add(schema, &definition["keys"], depth)?);
            let value = Field::new("value", add(schema, &definition["values"], depth)?);
            let entry = RecordType { positional: true, ..RecordType::new(vec![key, value])? };
            Kind::Array(schema.add_named("MapEntry", Kind::Record(entry)))
        }
        "struct" => {
            let mut fields = Vec::new();
            for field in definition["fields"].as_array().ok_or("a struct has no fields")? {
                let field_name = field["field"].as_str().ok_or("a field has no name")?;
                // An optional field that is null stays null, whatever its default, except in Connect's dialect.
                let fallback = field
                    .get("default")
                    .filter(|default| !default.is_null() && (is_connect || field["optional"] != true));
                let node = add(schema, field, depth)?;
                fields.push(Field { fallback: fallback.map(Value::to_string), ..Field::new(field_name, node) });
            }
            return schema
                .add_record(name.unwrap_or(if is_connect { dialect::UNNAMED_RECORD } else { "Struct" }), fields);
        }
        other => {
            let plain = primitive(other).ok_or_else(|| format!("{other:?} is not one of Connect's types"))?;
            name.filter(|name| !(is_connect && dialect::is_plain_to_connect(name)))
                .and_then(|name| temporal(name, &plain))
                .unwrap_or(plain)
        }
    };
    Ok(schema.add(kind))
}

pub fn primitive(name: &str) -> Option<Kind> {
    Some(match name {
        "boolean" => Kind::Boolean,
        "int8" => Kind::Integer { bits: 8 },
        "int16" => Kind::Integer { bits: 16 },
        "int32" => Kind::Integer { bits: 32 },
        "int64" => Kind::Integer { bits: 64 },
        "float" | "float32" => Kind::Float,
        "double" | "float64" => Kind::Double,
        "string" => Kind::String,
        "bytes" => Kind::Bytes,
        _ => return None,
    })
}

/// Connect's decimals need not state a precision; 38 is the most that query engines take.
pub fn decimal(parameters: &Value) -> Result<Kind, String> {
    let number = |name: &str| parameters[name].as_str()?.parse::<u32>().ok();
    let scale = number("scale").filter(|&scale| scale <= crate::decode::decimal::MAX_PRECISION);
    let scale = scale.ok_or("a decimal has no scale, or one that is negative or huge")?;
    let precision = number("connect.decimal.precision").filter(|&digits| digits > 0).unwrap_or(38);
    Ok(Kind::Decimal { precision: precision.clamp(scale, crate::decode::decimal::MAX_PRECISION), scale, size: None })
}

/// The date or time that Connect or Debezium means by this name on an integer.
pub fn temporal(name: &str, plain: &Kind) -> Option<Kind> {
    let Kind::Integer { bits } = plain else { return None };
    Some(match (name, bits) {
        ("org.apache.kafka.connect.data.Date" | "io.debezium.time.Date", 32) => Kind::Date,
        ("org.apache.kafka.connect.data.Time", 32) => Kind::Time(Unit::Millis),
        ("org.apache.kafka.connect.data.Timestamp", 64) => Kind::Timestamp { unit: Unit::Millis, utc: true },
        ("io.debezium.time.Timestamp", 64) => Kind::Timestamp { unit: Unit::Millis, utc: false },
        ("io.debezium.time.MicroTimestamp", 64) => Kind::Timestamp { unit: Unit::Micros, utc: false },
        ("io.debezium.time.NanoTimestamp", 64) => Kind::Timestamp { unit: Unit::Nanos, utc: false },
        _ => return None,
    })
}
