//! The Avro attributes that a type or a field carries along, such as `doc`: JSON members, each after a comma.

use serde_json::{Map, Value};

use super::{Field, Node};

/// All members but the `known` ones.
pub fn attributes(members: &Map<String, Value>, known: &[&str]) -> String {
    let others = members.iter().filter(|(name, _)| !known.contains(&name.as_str()));
    others.map(|(name, value)| format!(",{}:{value}", Value::from(name.as_str()))).collect()
}

pub fn without(text: &str, names: &[&str]) -> String {
    attributes(&members(text), names)
}

/// Iceberg's number for the field.
pub fn field_id(field: &Field) -> Option<i32> {
    members(&field.attributes).get("field-id")?.as_i64()?.try_into().ok()
}

impl Node {
    /// Null if there is none of this name.
    pub fn attribute(&self, name: &str) -> Value {
        members(&self.attributes).get(name).cloned().unwrap_or_default()
    }
}

fn members(text: &str) -> Map<String, Value> {
    serde_json::from_str(&format!("{{{}}}", text.trim_start_matches(','))).unwrap_or_default()
}
