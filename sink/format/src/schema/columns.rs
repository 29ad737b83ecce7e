//! A schema as a query engine sees it: the path and the type of each column, for comparing one schema with another.

use std::collections::BTreeMap;

use super::{Kind, NodeId, Schema};

const MAX_COLUMNS: usize = 2_000;
const MAX_PATH_BYTES: usize = 200;

/// Past the limits, columns are left out.
#[derive(Default)]
pub struct ColumnTypes(BTreeMap<String, String>);

impl ColumnTypes {
    pub fn of(schema: &Schema) -> Self {
        let mut columns = Self::default();
        columns.add(schema, schema.root, "", &mut Vec::new());
        columns
    }

    /// Each column that both have with different types, and those two types.
    pub fn conflicts<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = [&'a str; 3]> {
        self.0.iter().filter_map(|(path, own)| {
            let theirs = other.0.get(path).filter(|&theirs| theirs != own)?;
            Some([if path.is_empty() { "value" } else { path.as_str() }, own.as_str(), theirs.as_str()])
        })
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.iter().map(|(path, name)| 96 + path.len() + name.len()).sum()
    }

    fn add(&mut self, schema: &Schema, node: NodeId, path: &str, enclosing: &mut Vec<NodeId>) {
        let node = schema.not_null(node);
        let is_listed = self.0.len() < MAX_COLUMNS && path.len() <= MAX_PATH_BYTES && !self.0.contains_key(path);
        if !is_listed || enclosing.contains(&node) || schema[node] == Kind::Null {
            return;
        }
        self.0.insert(path.into(), name(schema, &schema[node]));
        enclosing.push(node);
        match &schema[node] {
            &Kind::Array(inner) | &Kind::Map(inner) => self.add(schema, inner, &format!("{path}[]"), enclosing),
            Kind::Record(record) => {
                let dot = if path.is_empty() { "" } else { "." };
                for field in &record.fields {
                    self.add(schema, field.node, &format!("{path}{dot}{}", field.name), enclosing);
                }
            }
            _ => {}
        }
        enclosing.pop();
    }
}

/// As in `output.columns`, where that has the type.
fn name(schema: &Schema, kind: &Kind) -> String {
    let name = match *kind {
        Kind::Null => "null",
        Kind::Boolean => "boolean",
        Kind::Integer { bits: 8 } => "tinyint",
        Kind::Integer { bits: 16 } => "smallint",
        Kind::Integer { bits: 32 } => "int",
        Kind::Integer { .. } => "bigint",
        Kind::Float => "float",
        Kind::Double => "double",
        Kind::Bytes | Kind::Fixed { .. } => "binary",
        Kind::String | Kind::Json | Kind::Enum(_) => "string",
        Kind::Uuid { .. } => "uuid",
        Kind::Date => "date",
        Kind::Array(_) => "array",
        Kind::Map(_) => "map",
        Kind::Record(_) => "struct",
        Kind::Decimal { precision, scale, .. } => return format!("decimal({precision},{scale})"),
        Kind::Time(unit) => return format!("time({})", unit.digits()),
        Kind::Timestamp { unit, utc } => {
            return format!("{}timestamp({})", if utc { "" } else { "local " }, unit.digits());
        }
        Kind::Union(ref branches) if branches.iter().all(|&branch| schema[branch] == Kind::Null) => "null",
        Kind::Union(_) => "union",
    };
    name.into()
}
