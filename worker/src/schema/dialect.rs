//! What `dialect: Connect` changes in a schema, so that its values come out as Kafka Connect's converters see them.

use std::collections::HashMap;

use s3sink_api::spec::ConnectOptions;
use serde_json::Value;

use super::{Kind, Node, NodeId, Schema};
use crate::decode::datum::{self, Input};
use crate::decode::{Misfit, decimal};
use crate::encode::datum::{Prefix, push_bytes, push_long};

/// Connect's name for a struct that has none.
pub const UNNAMED_RECORD: &str = "io.confluent.connect.avro.ConnectDefault";

/// To Connect, Debezium's times are integers like any other, and tables have them as such.
pub fn is_plain_to_connect(name: &str) -> bool {
    name.starts_with("io.debezium.")
}

impl Schema {
    pub fn in_dialect(mut self, connect: Option<ConnectOptions>) -> Self {
        self.connect = connect;
        for node in self.nodes.iter_mut().filter(|node| connect.is_some() && !node.attributes.is_empty()) {
            if attribute(node, "connect.name").as_str().is_some_and(is_plain_to_connect) {
                match node.kind {
                    Kind::Date => node.kind = Kind::Integer { bits: 32 },
                    Kind::Timestamp { .. } => node.kind = Kind::Integer { bits: 64 },
                    _ => {}
                }
            }
        }
        self
    }

    /// Connect writes Parquet's old two-level lists, unless some list of the file can hold a null.
    pub fn has_two_level_lists(&self) -> bool {
        let needs_three =
            |node: &Node| matches!(node.kind, Kind::Array(items) if matches!(self[items], Kind::Union(_) | Kind::Null));
        self.connect.is_some() && !self.nodes.iter().any(needs_three)
    }
}

fn attribute(node: &Node, name: &str) -> Value {
    let members: Value =
        serde_json::from_str(&format!("{{{}}}", node.attributes.trim_start_matches(','))).unwrap_or_default();
    members[name].clone()
}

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
            let (branch, mut bytes) = (schema.node(branches[index]), Vec::new());
            push_long(index as i64, &mut bytes);
            push_default(&branch.kind, &attribute(branch, "connect.default"), &mut bytes)?;
            Some((union, bytes))
        };
        Self(schema.nodes.iter().enumerate().filter(|_| schema.connect.is_some()).filter_map(default).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Copies a checked datum, with defaults for its nulls.
    pub fn fill(&self, schema: &Schema, node: NodeId, input: &mut Input<'_>, out: &mut Vec<u8>) -> Result<(), Misfit> {
        let before = input.0;
        let read = |input: &Input<'_>| &before[..before.len() - input.0.len()];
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
        Misfit::check_row(out)
    }
}

/// Gives `None` for a default that is absent, or that is no value of its type.
fn push_default(kind: &Kind, default: &Value, out: &mut Vec<u8>) -> Option<()> {
    let integer = |bits| default.as_i64().filter(|&value| datum::check_integer(value, bits).is_ok());
    // Avro spells bytes as the characters up to U+00FF.
    let bytes = || default.as_str()?.chars().map(|letter| u8::try_from(letter).ok()).collect::<Option<Vec<_>>>();
    match *kind {
        Kind::Boolean => out.push(default.as_bool()?.into()),
        Kind::Integer { bits } => push_long(integer(bits)?, out),
        Kind::Date => push_long(integer(32)?, out),
        Kind::Timestamp { .. } => push_long(integer(64)?, out),
        Kind::Time(unit) => push_long(integer(64).filter(|&time| datum::check_time(time, unit).is_ok())?, out),
        Kind::Float => out.extend((default.as_f64()? as f32).to_le_bytes()),
        Kind::Double => out.extend(default.as_f64()?.to_le_bytes()),
        Kind::String => push_bytes(default.as_str()?.as_bytes(), out),
        Kind::Enum(ref symbols) => push_long(symbols.iter().position(|symbol| default == symbol)? as i64, out),
        Kind::Bytes => push_bytes(&bytes()?, out),
        Kind::Decimal { precision, size: None, .. } => {
            push_bytes(&bytes().filter(|bytes| decimal::fits(bytes, precision))?, out)
        }
        _ => return None,
    }
    Some(())
}
