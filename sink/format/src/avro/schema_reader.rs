//! Reads Avro schemas.

use std::collections::HashMap;

use serde_json::{Map, Value};

use crate::registry::Document;
use crate::scalar::decimal::{MAX_PRECISION, PORTABLE_PRECISION};
use crate::schema::{Field, Kind, Logical, Meaning, NodeId, RecordType, Schema, Unit, attributes, connect};

/// What Connect's converter writes for a decimal that has no precision.
const CONNECT_DEFAULT_PRECISION: u32 = 64;

pub fn translate(document: &Document) -> Result<Schema, String> {
    let mut reader = SchemaReader::default();
    for text in document.references.iter().map(|reference| &reference.text).chain([&document.text]) {
        let definition = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        reader.schema.root = reader.parse(&definition, "", 0)?;
    }
    Ok(reader.schema)
}

#[derive(Default)]
struct SchemaReader {
    schema: Schema,
    named: HashMap<String, NodeId>,
}

impl SchemaReader {
    fn parse(&mut self, definition: &Value, namespace: &str, depth: usize) -> Result<NodeId, String> {
        self.schema.check_limits(depth)?;
        match definition {
            Value::String(name) => match primitive(name) {
                Some(kind) => Ok(self.schema.add(kind)),
                None => self.find(name, namespace),
            },
            Value::Array(branches) => {
                let branches = branches.iter().map(|branch| self.parse(branch, namespace, depth + 1));
                let branches = branches.collect::<Result<Vec<_>, _>>()?;
                if branches.iter().any(|&branch| matches!(self.schema[branch], Kind::Union(_))) {
                    return Err("a union lies directly inside another".into());
                }
                Ok(self.schema.add(Kind::Union(branches)))
            }
            Value::Object(members) => self.parse_object(members, namespace, depth + 1),
            _ => Err("a type is missing, or is not a name, a list or an object".into()),
        }
    }

    fn find(&self, name: &str, namespace: &str) -> Result<NodeId, String> {
        let found = self.named.get(&full_name(name, namespace)).or_else(|| self.named.get(name));
        found.copied().ok_or_else(|| format!("the type {name:?} is not defined"))
    }

    fn parse_object(&mut self, members: &Map<String, Value>, namespace: &str, depth: usize) -> Result<NodeId, String> {
        let member = |name: &str| members.get(name).unwrap_or(&Value::Null);
        let type_name = member("type").as_str().unwrap_or_default();
        let (node, plain) = match type_name {
            "array" => (None, Kind::Array(self.parse(member("items"), namespace, depth)?)),
            "map" => (None, Kind::Map(self.parse(member("values"), namespace, depth)?)),
            "record" | "error" | "enum" | "fixed" => {
                let name = member("name").as_str().ok_or_else(|| format!("a {type_name} has no name"))?;
                let name = full_name(name, member("namespace").as_str().unwrap_or(namespace));
                // Known before its fields are read, since they may refer to it.
                let node = self.schema.add_named(&name, Kind::Record(RecordType::default()));
                self.named.insert(name.clone(), node);
                (Some(node), self.parse_named(type_name, members, &name, depth)?)
            }
            _ => match primitive(type_name) {
                Some(kind) => (None, kind),
                None => return self.parse(member("type"), namespace, depth),
            },
        };
        let node = node.unwrap_or_else(|| self.schema.add(Kind::Null));
        let known = ["type", "name", "namespace", "fields", "symbols", "size", "items", "values"];
        let mut logical = logical(&plain, members);
        if let Some(time @ Logical { meaning: Meaning::Date | Meaning::Timestamp { .. }, .. }) = &mut logical {
            time.is_plain_to_connect = member("connect.name").as_str().is_some_and(connect::is_debeziums);
        }
        self.schema.set_logical(node, logical);
        self.schema.nodes[node].kind = plain;
        self.schema.nodes[node].attributes = attributes(members, &known);
        connect::mark_variable_decimal(&mut self.schema, node, member("name").as_str().unwrap_or_default());
        Ok(node)
    }

    fn parse_named(
        &mut self,
        type_name: &str,
        members: &Map<String, Value>,
        name: &str,
        depth: usize,
    ) -> Result<Kind, String> {
        let malformed = |part: &str| format!("{name} has no valid {part}");
        let list = |part: &str| members.get(part).and_then(Value::as_array).ok_or_else(|| malformed(part));
        match type_name {
            "fixed" => {
                let size = members.get("size").and_then(Value::as_u64).filter(|&size| size <= i32::MAX as u64);
                Ok(Kind::Fixed { size: size.ok_or_else(|| malformed("size"))? as usize })
            }
            "enum" => {
                let symbols = list("symbols")?.iter().map(|symbol| symbol.as_str().map(String::from));
                Ok(Kind::Enum(symbols.collect::<Option<_>>().ok_or_else(|| malformed("symbols"))?))
            }
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let mut fields = Vec::new();
                for field in list("fields")? {
                    let (field_name, members) =
                        field["name"].as_str().zip(field.as_object()).ok_or_else(|| malformed("fields"))?;
                    let node = self.parse(&field["type"], namespace, depth)?;
                    fields.push(Field {
                        attributes: attributes(members, &["name", "type"]),
                        ..Field::new(field_name, node)
                    });
                }
                RecordType::new(fields).map(Kind::Record)
            }
        }
    }
}

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.into() } else { format!("{namespace}.{name}") }
}

fn primitive(name: &str) -> Option<Kind> {
    Some(match name {
        "null" => Kind::Null,
        "boolean" => Kind::Boolean,
        "int" => Kind::Integer { bits: 32 },
        "long" => Kind::Integer { bits: 64 },
        "float" => Kind::Float,
        "double" => Kind::Double,
        "bytes" => Kind::Bytes,
        "string" => Kind::String,
        _ => return None,
    })
}

/// As Avro prescribes, a logical type that is unknown or malformed is ignored.
fn logical(plain: &Kind, members: &Map<String, Value>) -> Option<Logical> {
    let text = |name: &str| members.get(name).and_then(Value::as_str);
    let Some(name) = text("logicalType") else {
        return match (plain, text("connect.name")) {
            (Kind::Bytes, Some(connect::DECIMAL)) => connects_decimal(members),
            (_, Some(name)) => connect::logical(name, plain),
            (Kind::Integer { bits: 32 }, None) => connect::small_integer(text("connect.type")?),
            _ => None,
        };
    };
    let uuid = |fixed| Some(Logical::known(Meaning::Uuid, Kind::Uuid { fixed }));
    match (plain, name) {
        (Kind::Bytes, "decimal") => decimal(members, None).or_else(|| connects_decimal(members)),
        (Kind::Fixed { size }, "decimal") => decimal(members, Some(*size)),
        (Kind::String, "uuid") => uuid(false),
        (Kind::Fixed { size: 16 }, "uuid") => uuid(true),
        (Kind::Integer { bits: 32 }, "date") => Some(Logical::date()),
        (Kind::Integer { bits: 32 }, "time-millis") => Some(Logical::time_of_day(Unit::Millis)),
        (Kind::Integer { bits: 64 }, "time-micros") => Some(Logical::time_of_day(Unit::Micros)),
        (Kind::Integer { bits: 64 }, _) => {
            let unit = match name.strip_prefix("local-").unwrap_or(name) {
                "timestamp-millis" => Unit::Millis,
                "timestamp-micros" => Unit::Micros,
                "timestamp-nanos" => Unit::Nanos,
                _ => return None,
            };
            Some(Logical::timestamp(unit, !name.starts_with("local-")))
        }
        _ => None,
    }
}

fn decimal(members: &Map<String, Value>, size: Option<usize>) -> Option<Logical> {
    let precision =
        members.get("precision")?.as_u64().filter(|&digits| (1..=MAX_PRECISION.into()).contains(&digits))?;
    let scale = members.get("scale").map_or(Some(0), Value::as_u64).filter(|&scale| scale <= precision)?;
    let (precision, scale) = (precision as u32, scale as i32);
    let parameters = members.get("connect.parameters").unwrap_or(&Value::Null);
    let may_be_connects = members.contains_key("connect.name") || scale < PORTABLE_PRECISION as i32;
    let is_stated =
        precision != CONNECT_DEFAULT_PRECISION || !may_be_connects || parameters.get(connect::PRECISION).is_some();
    let meaning = Meaning::Decimal { precision: is_stated.then_some(precision), scale: Some(scale) };
    Some(Logical::known(meaning, Kind::decimal(precision, scale, size)))
}

/// Connect's converter also writes the scales that Avro does not allow.
fn connects_decimal(members: &Map<String, Value>) -> Option<Logical> {
    Some(Logical::new(connect::decimal(members.get("connect.parameters")?).ok()?.meaning))
}
