//! The defaults that Kafka Connect's Avro converter reads in place of null, for `dialect: Connect`.

use std::collections::HashMap;

use serde_json::Value;

use crate::datum::{self, DatumReader, Prefix, push_bytes, push_long};
use crate::error::ValueError;
use crate::schema::{Kind, Node, NodeId, Schema};

/// For each optional Avro type with a `connect.default`, the datum that Connect reads in place of null.
#[derive(Default)]
pub struct Defaults(HashMap<NodeId, Vec<u8>>);

impl Defaults {
    pub fn of(schema: &Schema) -> Self {
        let default = |(union, node): (NodeId, &Node)| {
            let Kind::Union(branches) = &node.kind else { return None };
            let index = match branches[..] {
                [null, _] if schema[null] == Kind::Null => 1,
                [_, null] if schema[null] == Kind::Null => 0,
                _ => return None,
            };
            let branch = schema.node(branches[index]);
            let mut bytes = Vec::new();
            push_long(index as i64, &mut bytes);
            bytes.extend(default_datum(&branch.kind, &branch.attribute("connect.default"))?);
            Some((union, bytes))
        };
        Self(schema.nodes.iter().enumerate().filter(|_| schema.connect.is_some()).filter_map(default).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Copies a checked datum, with defaults for its nulls.
    pub fn fill(
        &self,
        schema: &Schema,
        node: NodeId,
        input: &mut DatumReader<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        let before = input.0;
        let read = |input: &DatumReader<'_>| &before[..before.len() - input.0.len()];
        match &schema[node] {
            Kind::Record(record) => {
                record.fields.iter().try_for_each(|field| self.fill(schema, field.node, input, out))?
            }
            Kind::Union(branches) => {
                let branch = *input.choice(branches)?;
                let default = matches!(schema[branch], Kind::Null).then(|| self.0.get(&node)).flatten();
                out.extend_from_slice(default.map_or(read(input), Vec::as_slice));
                self.fill(schema, branch, input, out)?;
            }
            kind @ &(Kind::Array(inner) | Kind::Map(inner)) => {
                let prefix = Prefix::reserve(out);
                let count = input.items(|input, _| {
                    if matches!(kind, Kind::Map(_)) {
                        push_bytes(input.bytes()?, out);
                    }
                    self.fill(schema, inner, input, out)
                })?;
                prefix.end_items(count, out);
            }
            _ => {
                input.skip(schema, node)?;
                out.extend_from_slice(read(input));
            }
        }
        ValueError::check_row(out)
    }
}

/// Gives `None` for a default that is absent, or that is no value of its type.
fn default_datum(kind: &Kind, default: &Value) -> Option<Vec<u8>> {
    let mut datum = Vec::new();
    let out = &mut datum;
    let integer = |bits| default.as_i64().filter(|&value| datum::check_integer(value, bits).is_ok());
    // Avro spells bytes as the characters up to U+00FF.
    let bytes = || default.as_str()?.chars().map(|letter| u8::try_from(letter).ok()).collect::<Option<Vec<_>>>();
    match *kind {
        Kind::Boolean => out.push(default.as_bool()?.into()),
        Kind::Integer { bits } => push_long(integer(bits)?, out),
        Kind::Float => out.extend((default.as_f64()? as f32).to_le_bytes()),
        Kind::Double => out.extend(default.as_f64()?.to_le_bytes()),
        Kind::String => push_bytes(default.as_str()?.as_bytes(), out),
        Kind::Enum(ref symbols) => push_long(symbols.iter().position(|symbol| default == symbol)? as i64, out),
        Kind::Bytes => push_bytes(&bytes()?, out),
        _ => return None,
    }
    Some(datum)
}
