//! Reads the schemas that Kafka Connect's JSON converter puts in each record.

use s3sink_api::spec::ConnectOptions;
use serde_json::Value;

use crate::schema::connect::{DECIMAL, decimal, logical, mark_variable_decimal, primitive};
use crate::schema::{Field, Kind, NodeId, RecordType, Schema, dialect};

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
        "bytes" if name == Some(DECIMAL) => {
            return Ok(schema.add_logical(Kind::Bytes, Some(decimal(&definition["parameters"])?)));
        }
        "array" => Kind::Array(add(schema, &definition["items"], depth)?),
        "map" if definition["keys"]["type"] == "string" => Kind::Map(add(schema, &definition["values"], depth)?),
        "map" => {
            let key = Field::new("key", add(schema, &definition["keys"], depth)?);
            let value = Field::new("value", add(schema, &definition["values"], depth)?);
            let mut entry = RecordType::new(vec![key, value])?;
            entry.positional = true;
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
            let name = name.unwrap_or(if is_connect { dialect::UNNAMED_RECORD } else { "Struct" });
            let node = schema.add_record(name, fields)?;
            mark_variable_decimal(schema, node, name);
            return Ok(node);
        }
        other => {
            let plain = primitive(other).ok_or_else(|| format!("{other:?} is not one of Connect's types"))?;
            let logical = name.and_then(|name| logical(name, &plain));
            return Ok(schema.add_logical(plain, logical));
        }
    };
    Ok(schema.add(kind))
}
