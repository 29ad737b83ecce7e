//! Partition values in a manifest, and their range in its list.

use std::cmp::Ordering;

use s3sink_format::avro_encoding::{push_bytes, push_long, shortest};
use s3sink_format::table::{PartitionField, Scalar, Type, decimal_width};
use serde_json::{Value as Json, json};

use super::list::FieldSummary;
use super::value::optional;

pub fn avro_field(field: &PartitionField) -> Json {
    let fixed = |size: usize| json!({"type": "fixed", "name": format!("fixed_{}", field.id), "size": size});
    let with = |mut kind: Json, members: Json| {
        members.as_object().into_iter().flatten().for_each(|(name, value)| kind[name] = value.clone());
        kind
    };
    let kind = match field.kind {
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Time => json!({"type": "long", "logicalType": "time-micros"}),
        Type::Timestamp { utc } => json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": utc}),
        Type::Uuid => with(fixed(16), json!({"logicalType": "uuid"})),
        Type::Fixed(size) => fixed(size),
        Type::Decimal { precision, scale } => with(
            fixed(decimal_width(precision)),
            json!({"logicalType": "decimal", "precision": precision, "scale": scale}),
        ),
        Type::Binary => "bytes".into(),
        ref same_name => same_name.to_string().into(),
    };
    optional(field.id, &avro_name(&field.name), kind)
}

/// As Iceberg's Java library spells it.
fn avro_name(name: &str) -> String {
    let spell = |(index, character): (usize, char)| match character {
        '0'..='9' if index == 0 => format!("_{character}"),
        '0'..='9' | 'A'..='Z' | 'a'..='z' | '_' => character.into(),
        _ => format!("_x{:X}", u32::from(character)),
    };
    name.char_indices().map(spell).collect()
}

/// Another writer's manifest could have anything.
pub fn fits(kind: &Type, value: &Scalar<'_>) -> bool {
    match (kind, value) {
        (Type::Uuid, Scalar::Bytes(bytes)) => bytes.len() == 16,
        (&Type::Fixed(size), Scalar::Bytes(bytes)) => bytes.len() == size,
        (&Type::Decimal { precision, .. }, Scalar::Decimal(unscaled)) => {
            shortest(&unscaled.to_be_bytes()).len() <= decimal_width(precision)
        }
        (Type::Boolean, Scalar::Boolean(_))
        | (Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. }, Scalar::Long(_))
        | (Type::Float | Type::Double, Scalar::Double(_))
        | (Type::String | Type::Binary, Scalar::Bytes(_)) => true,
        _ => false,
    }
}

/// In Avro's encoding.
pub fn push(kind: &Type, value: &Scalar<'_>, out: &mut Vec<u8>) {
    match (kind, value) {
        (_, &Scalar::Long(number)) => push_long(number, out),
        (&Type::Decimal { precision, .. }, Scalar::Decimal(unscaled)) => {
            out.extend(&unscaled.to_be_bytes()[size_of::<i128>() - decimal_width(precision)..]);
        }
        (Type::String | Type::Binary, Scalar::Bytes(bytes)) => push_bytes(bytes, out),
        _ => out.extend(bound(kind, value)),
    }
}

/// In Iceberg's encoding of a single value.
pub fn bound(kind: &Type, value: &Scalar<'_>) -> Vec<u8> {
    match (kind, value) {
        (_, &Scalar::Boolean(value)) => vec![value.into()],
        (Type::Int | Type::Date, &Scalar::Long(number)) => (number as i32).to_le_bytes().into(),
        (_, Scalar::Long(number)) => number.to_le_bytes().into(),
        (Type::Float, &Scalar::Double(number)) => (number as f32).to_le_bytes().into(),
        (_, Scalar::Double(number)) => number.to_le_bytes().into(),
        (_, Scalar::Decimal(unscaled)) => shortest(&unscaled.to_be_bytes()).into(),
        (_, Scalar::Bytes(bytes)) => bytes.to_vec(),
    }
}

/// The values of one partition field in a manifest.
#[derive(Clone, Default)]
pub struct ValueRange {
    has_null: bool,
    has_nan: bool,
    ends: Option<[Scalar<'static>; 2]>,
}

impl ValueRange {
    pub fn include(&mut self, value: Option<&Scalar<'static>>) {
        match (value, &mut self.ends) {
            (None, _) => self.has_null = true,
            (Some(Scalar::Double(number)), _) if number.is_nan() => self.has_nan = true,
            (Some(value), None) => self.ends = Some([value.clone(), value.clone()]),
            (Some(value), Some([least, _])) if compare(value, least).is_lt() => *least = value.clone(),
            (Some(value), Some([_, greatest])) if compare(value, greatest).is_gt() => *greatest = value.clone(),
            _ => {}
        }
    }

    /// `None` for UUIDs, which Iceberg's Java library and its specification order differently.
    pub fn summary(&self, kind: &Type) -> Option<FieldSummary> {
        let bounds = [0, 1].map(|end| self.ends.as_ref().map(|ends| bound(kind, &ends[end])));
        (*kind != Type::Uuid).then_some(FieldSummary { has_null: self.has_null, has_nan: Some(self.has_nan), bounds })
    }
}

fn compare(one: &Scalar<'_>, other: &Scalar<'_>) -> Ordering {
    match (one, other) {
        (Scalar::Boolean(one), Scalar::Boolean(other)) => one.cmp(other),
        (Scalar::Long(one), Scalar::Long(other)) => one.cmp(other),
        (Scalar::Double(one), Scalar::Double(other)) => one.total_cmp(other),
        (Scalar::Decimal(one), Scalar::Decimal(other)) => one.cmp(other),
        (Scalar::Bytes(one), Scalar::Bytes(other)) => one.cmp(other),
        _ => unreachable!("both fit one type"),
    }
}
