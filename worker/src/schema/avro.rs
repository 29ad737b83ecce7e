//! Reads Avro schemas.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::{Field, Kind, NodeId, RecordType, Schema, Unit, connect};
use crate::decode::decimal::MAX_PRECISION;
use crate::registry::Document;

pub fn translate(document: &Document) -> Result<Schema, String> {
    let mut parser = Parser::default();
    for text in document.references.iter().map(|reference| &reference.text).chain([&document.text]) {
        let definition = serde_json::from_str(text).map_err(|error| format!("it is not JSON: {error}"))?;
        parser.schema.root = parser.parse(&definition, "", 0)?;
    }
    Ok(parser.schema)
}

#[derive(Default)]
struct Parser {
    schema: Schema,
    named: HashMap<String, NodeId>,
}

impl Parser {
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
        let mut known = vec!["type", "name", "namespace", "fields", "symbols", "size", "items", "values"];
        let logical = logical(&plain, members);
        if logical.is_some() {
            known.extend(["logicalType", "precision", "scale"]);
        }
        self.schema.nodes[node].kind = logical.unwrap_or(plain);
        self.schema.nodes[node].attributes = attributes(members, &known);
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

fn attributes(members: &Map<String, Value>, known: &[&str]) -> String {
    let others = members.iter().filter(|(name, _)| !known.contains(&name.as_str()));
    others.map(|(name, value)| format!(",{}:{value}", Value::from(name.as_str()))).collect()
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
fn logical(plain: &Kind, members: &Map<String, Value>) -> Option<Kind> {
    let Some(name) = members.get("logicalType").and_then(Value::as_str) else {
        return connect::temporal(members.get("connect.name")?.as_str()?, plain);
    };
    let decimal = |size| {
        let precision =
            members.get("precision")?.as_u64().filter(|&digits| (1..=MAX_PRECISION.into()).contains(&digits))?;
        let scale = members.get("scale").map_or(Some(0), Value::as_u64).filter(|&scale| scale <= precision)?;
        Some(Kind::Decimal { precision: precision as u32, scale: scale as u32, size })
    };
    match (plain, name) {
        (Kind::Bytes, "decimal") => decimal(None),
        (Kind::Fixed { size }, "decimal") => decimal(Some(*size)),
        (Kind::String, "uuid") => Some(Kind::Uuid { fixed: false }),
        (Kind::Fixed { size: 16 }, "uuid") => Some(Kind::Uuid { fixed: true }),
        (Kind::Integer { bits: 32 }, "date") => Some(Kind::Date),
        (Kind::Integer { bits: 32 }, "time-millis") => Some(Kind::Time(Unit::Millis)),
        (Kind::Integer { bits: 64 }, "time-micros") => Some(Kind::Time(Unit::Micros)),
        (Kind::Integer { bits: 64 }, _) => {
            let unit = match name.strip_prefix("local-").unwrap_or(name) {
                "timestamp-millis" => Unit::Millis,
                "timestamp-micros" => Unit::Micros,
                "timestamp-nanos" => Unit::Nanos,
                _ => return None,
            };
            Some(Kind::Timestamp { unit, utc: !name.starts_with("local-") })
        }
        _ => None,
    }
}
