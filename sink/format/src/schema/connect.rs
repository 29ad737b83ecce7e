//! The types of Kafka Connect and Debezium, which the converters name in Avro schemas, in JSON Schemas and in their own.

use serde_json::Value;

use super::{Kind, Logical, Meaning, NodeId, Schema, Unit};
use crate::scalar::decimal::{MAX_PRECISION, PORTABLE_PRECISION};

pub const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";
pub const PRECISION: &str = "connect.decimal.precision";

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

/// For the `connect.type` of a 32-bit integer in a format that has no smaller one.
pub fn small_integer(connect_type: &str) -> Option<Logical> {
    let Some(Kind::Integer { bits: bits @ ..32 }) = primitive(connect_type) else { return None };
    Some(Logical { is_plain_to_connect: true, ..Logical::new(Meaning::SmallInteger { bits }) })
}

/// The scale may be negative or above the precision, as Oracle's may, and the precision may be missing.
pub fn decimal(parameters: &Value) -> Result<Logical, String> {
    let number = |name: &str| parameters[name].as_str()?.parse::<i32>().ok();
    let scale = number("scale").filter(|scale| scale.unsigned_abs() <= MAX_PRECISION);
    let scale = scale.ok_or_else(|| format!("a decimal has no scale, or one beyond {MAX_PRECISION}"))?;
    let precision = number(PRECISION).filter(|&digits| digits > 0).map(i32::unsigned_abs);
    let digits = precision.unwrap_or(PORTABLE_PRECISION);
    let first_kind = Kind::decimal(digits, scale, None);
    Ok(Logical::known(Meaning::Decimal { precision, scale: Some(scale) }, first_kind))
}

/// What a plain value of this name stands for. The names that are not here say nothing that a column's type could.
pub fn logical(name: &str, plain: &Kind) -> Option<Logical> {
    const INT: Kind = Kind::Integer { bits: 32 };
    const LONG: Kind = Kind::Integer { bits: 64 };
    let text_of = |utc| Logical::new(Meaning::Timestamp { unit: Unit::Nanos, utc });
    let logical = match (name, plain) {
        ("org.apache.kafka.connect.data.Date" | "io.debezium.time.Date", &INT) => Logical::date(),
        ("org.apache.kafka.connect.data.Time", &INT) => Logical::time_of_day(Unit::Millis),
        ("org.apache.kafka.connect.data.Timestamp", &LONG) => Logical::timestamp(Unit::Millis, true),
        ("io.debezium.time.Timestamp", &LONG) => Logical::timestamp(Unit::Millis, false),
        ("io.debezium.time.MicroTimestamp", &LONG) => Logical::timestamp(Unit::Micros, false),
        ("io.debezium.time.NanoTimestamp", &LONG) => Logical::timestamp(Unit::Nanos, false),
        ("io.debezium.time.Time", &INT) => Logical::new(Meaning::TimeOfDay(Unit::Millis)),
        ("io.debezium.time.MicroTime", &LONG) => Logical::new(Meaning::TimeOfDay(Unit::Micros)),
        ("io.debezium.time.NanoTime", &LONG) => Logical::new(Meaning::TimeOfDay(Unit::Nanos)),
        ("io.debezium.time.ZonedTimestamp", Kind::String) => text_of(true),
        // It ends in Z, but comes from a column with no zone.
        ("io.debezium.time.IsoTimestamp", Kind::String) => text_of(false),
        ("io.debezium.time.IsoDate", Kind::String) => Logical::new(Meaning::Date),
        ("io.debezium.data.Uuid", Kind::String) => Logical::new(Meaning::Uuid),
        _ => return None,
    };
    Some(Logical { is_plain_to_connect: is_debeziums(name), ..logical })
}

pub fn is_debeziums(name: &str) -> bool {
    name.starts_with("io.debezium.")
}

/// Marks a record of this name that is Debezium's decimal with a scale for each value. The Protobuf converter keeps
/// only the last part of the name.
pub fn mark_variable_decimal(schema: &mut Schema, node: NodeId, name: &str) {
    let Kind::Record(record) = &schema[node] else { return };
    let kind_of = |name: &str| Some(&schema[schema.not_null(record.fields[record.position(name.as_bytes())?].node)]);
    if name.rsplit('.').next() == Some("VariableScaleDecimal")
        && record.fields.len() == 2
        && matches!((kind_of("scale"), kind_of("value")), (Some(Kind::Integer { .. }), Some(Kind::Bytes)))
    {
        let meaning = Meaning::Decimal { precision: None, scale: None };
        schema.set_logical(node, Some(Logical { is_plain_to_connect: true, ..Logical::new(meaning) }));
    }
}
