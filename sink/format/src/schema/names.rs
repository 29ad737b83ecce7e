//! Names for types and fields that have none of their own, or the same as another.

use std::collections::HashSet;

use super::{Kind, Unit};

/// What Avro calls the plain type that values of this kind are written as.
pub fn type_name(kind: &Kind) -> &'static str {
    match kind {
        Kind::Null => "null",
        Kind::Boolean => "boolean",
        Kind::Integer { bits: ..64 } | Kind::Date | Kind::Time(Unit::Millis) => "int",
        Kind::Integer { .. } | Kind::Time(_) | Kind::Timestamp { .. } => "long",
        Kind::Float => "float",
        Kind::Double => "double",
        Kind::Bytes | Kind::Decimal { size: None, .. } => "bytes",
        Kind::String | Kind::Json | Kind::Uuid { fixed: false } => "string",
        Kind::Fixed { .. } | Kind::Uuid { .. } | Kind::Decimal { .. } => "fixed",
        Kind::Enum(_) => "enum",
        Kind::Array(_) => "array",
        Kind::Map(_) => "map",
        Kind::Record(_) => "record",
        Kind::Union(_) => "union",
    }
}

/// The name, with a number after it if it is taken.
pub fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let mut candidate = name.clone();
    for number in 2.. {
        if taken.insert(candidate.clone()) {
            break;
        }
        candidate = format!("{name}_{number}");
    }
    candidate
}
