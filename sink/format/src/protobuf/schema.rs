//! Translates a Protobuf message type into a schema, and into the tables that reading it needs.

use std::collections::{HashMap, HashSet};

use super::descriptor::{self, REPEATED, TYPES};
use super::files::{Files, Type, Types};
use super::reader::{FieldType, Message, Messages, Presence, Scalar, Slot, WellKnown};
use crate::scalar::decimal::{MAX_PRECISION, PORTABLE_PRECISION};
use crate::schema::{Field, Kind, Logical, Meaning, NodeId, RecordType, Schema, Unit, connect};

/// `name` is the message's full name.
pub fn translate(files: &Files, name: &str) -> Result<(Schema, Messages), String> {
    let mut translator = MessageTranslator {
        types: files.types()?,
        schema: Schema::default(),
        messages: Vec::new(),
        known: HashMap::new(),
        unfilled: Vec::new(),
        file: 0,
    };
    let (name, Type::Message(message, file)) = translator.types.find(name, "", translator.file)? else {
        return Err(format!("{name} is not a message"));
    };
    translator.schema.root = translator.message(name, message, file).1;
    while let Some(unfilled) = translator.unfilled.pop() {
        translator.fill(&unfilled).map_err(|problem| format!("in {}, {problem}", unfilled.name))?;
    }
    Ok((translator.schema, Messages(translator.messages)))
}

struct MessageTranslator<'a> {
    types: Types<'a>,
    schema: Schema,
    messages: Vec<Message>,
    /// Messages and enums, by their full names.
    known: HashMap<String, (FieldType, NodeId)>,
    unfilled: Vec<Unfilled<'a>>,
    /// The position of the file that the message at hand is in.
    file: usize,
}

struct Unfilled<'a> {
    name: String,
    message: &'a descriptor::Message,
    file: usize,
    index: usize,
    node: NodeId,
}

impl<'a> MessageTranslator<'a> {
    fn message(&mut self, name: String, message: &'a descriptor::Message, file: usize) -> (FieldType, NodeId) {
        *self.known.entry(name.clone()).or_insert_with(|| {
            let (index, node) =
                (self.messages.len(), self.schema.add_named(&name, Kind::Record(RecordType::default())));
            self.unfilled.push(Unfilled { name, message, file, index, node });
            self.messages.push(Message::default());
            (FieldType::Message(index), node)
        })
    }

    fn fill(&mut self, unfilled: &Unfilled<'a>) -> Result<(), String> {
        let (mut fields, mut slots) = (Vec::new(), Vec::new());
        self.file = unfilled.file;
        let mut numbers = HashSet::new();
        if let Some(field) = unfilled.message.fields.iter().find(|field| !numbers.insert(field.number)) {
            return Err(format!("two fields have the number {}", field.number));
        }
        // Columns come in the order in which the file lists them.
        for field in &unfilled.message.fields {
            self.schema.check_limits(0)?;
            let (presence, field_type, node) = self.field(field, &unfilled.name)?;
            fields.push(Field::new(&field.name, node));
            let oneof = field.oneof.filter(|_| !field.proto3_optional);
            slots.push(Slot { name: field.name.clone(), number: field.number as u32, presence, field_type, oneof });
        }
        self.schema.nodes[unfilled.node].kind = Kind::Record(RecordType::new(fields)?);
        self.messages[unfilled.index] = Message::new(slots);
        connect::mark_variable_decimal(&mut self.schema, unfilled.node, &unfilled.name);
        Ok(())
    }

    fn field(&mut self, field: &descriptor::Field, scope: &str) -> Result<(Presence, FieldType, NodeId), String> {
        if field.label == REPEATED
            && let Ok((name, Type::Message(entry, _))) = self.types.find(&field.type_name, scope, self.file)
            && entry.is_map_entry()
        {
            let numbered = |number| entry.fields.iter().find(|field| field.number == number);
            let (key, value) =
                numbered(1).and_then(scalar).zip(numbered(2)).ok_or("a map lacks a scalar key or a value")?;
            let (field_type, values) = self.field_type(value, &name)?;
            return Ok((Presence::Map { key }, field_type, self.schema.add(Kind::Map(values))));
        }
        let (field_type, node) = self.field_type(field, scope)?;
        Ok(if field.label == REPEATED {
            (Presence::Repeated, field_type, self.schema.add(Kind::Array(node)))
        } else if field.has_presence(self.types.file(self.file)) || !matches!(field_type, FieldType::Scalar(_)) {
            (Presence::Optional, field_type, self.schema.nullable(node))
        } else {
            (Presence::Implicit, field_type, node)
        })
    }

    fn field_type(&mut self, field: &descriptor::Field, scope: &str) -> Result<(FieldType, NodeId), String> {
        if let Some(scalar) = scalar(field) {
            return Ok((FieldType::Scalar(scalar), self.add_scalar(scalar, field)));
        }
        Ok(match self.types.find(&field.type_name, scope, self.file)? {
            (name, Type::Enum(definition)) => self.enumeration(name, definition),
            (name, Type::Message(message, file)) => match self.well_known(&name, field)? {
                Some(known) => known,
                None => self.message(name, message, file),
            },
        })
    }

    fn add_scalar(&mut self, scalar: Scalar, field: &descriptor::Field) -> NodeId {
        let connect_type = field.parameter("connect.type").filter(|_| scalar == Scalar::Int32);
        self.schema.add_logical(scalar_kind(scalar), connect_type.and_then(connect::small_integer))
    }

    fn enumeration(&mut self, name: String, definition: &descriptor::Enum) -> (FieldType, NodeId) {
        *self.known.entry(name).or_insert_with_key(|name| {
            // Of several names for one number, the first stays.
            let mut positions: Vec<(i32, u32)> = definition.values.iter().map(|value| value.number).zip(0..).collect();
            positions.sort_unstable();
            positions.dedup_by_key(|(number, _)| *number);
            let symbols = definition.values.iter().map(|value| value.name.clone()).collect();
            let node = self.schema.add_named(name, Kind::Integer { bits: 32 });
            self.schema.set_logical(node, Some(Logical::known(Meaning::Enum(positions), Kind::Enum(symbols))));
            (FieldType::Scalar(Scalar::Int32), node)
        })
    }

    /// The messages that stand for one value.
    fn well_known(&mut self, name: &str, field: &descriptor::Field) -> Result<Option<(FieldType, NodeId)>, String> {
        use Scalar::{Bytes, Int32, Int64, Uint32};
        let seconds_and_nanos = &[("seconds", Int64), ("nanos", Int32)][..];
        let (parts, logical) = match name {
            "google.protobuf.Timestamp" => (seconds_and_nanos, Logical::timestamp(Unit::Nanos, true)),
            "google.protobuf.Duration" => {
                (seconds_and_nanos, Logical::known(Meaning::Duration, Kind::Integer { bits: 64 }))
            }
            "google.type.Date" => (&[("year", Int32), ("month", Int32), ("day", Int32)][..], Logical::date()),
            "google.type.TimeOfDay" => (
                &[("hours", Int32), ("minutes", Int32), ("seconds", Int32), ("nanos", Int32)][..],
                Logical::known(Meaning::TimeOfDay(Unit::Nanos), Kind::Time(Unit::Micros)),
            ),
            "confluent.type.Decimal" => {
                (&[("value", Bytes), ("precision", Uint32), ("scale", Int32)][..], decimal(field))
            }
            _ => {
                return Ok(WellKnown::named(name).map(|known| match known {
                    WellKnown::Wrapper(scalar) => (FieldType::WellKnown(known), self.add_scalar(scalar, field)),
                    _ => (FieldType::WellKnown(known), self.schema.add(Kind::Json)),
                }));
            }
        };
        let (mut fields, mut slots) = (Vec::new(), Vec::new());
        for (&(name, scalar), number) in parts.iter().zip(1..) {
            fields.push(Field::new(name, self.schema.add(scalar_kind(scalar))));
            let (presence, field_type) = (Presence::Implicit, FieldType::Scalar(scalar));
            slots.push(Slot { name: name.into(), number, presence, field_type, oneof: None });
        }
        self.messages.push(Message::new(slots));
        let node = self.schema.add_logical(Kind::Record(RecordType::new(fields)?), Some(logical));
        Ok(Some((FieldType::Message(self.messages.len() - 1), node)))
    }
}

/// With the precision and the scale in the field's `confluent.field_meta` option.
fn decimal(field: &descriptor::Field) -> Logical {
    let number = |name| field.parameter(name)?.parse::<i32>().ok();
    let precision = number("precision").filter(|&digits| digits > 0).map(i32::unsigned_abs);
    let scale = number("scale").filter(|scale| scale.unsigned_abs() <= MAX_PRECISION);
    let first_kind = match (precision.unwrap_or(PORTABLE_PRECISION), scale) {
        (digits @ ..=PORTABLE_PRECISION, Some(scale @ 0..)) if scale <= digits as i32 => {
            Kind::decimal(digits, scale, None)
        }
        _ => Kind::String,
    };
    Logical::known(Meaning::Decimal { precision, scale }, first_kind)
}

fn scalar(field: &descriptor::Field) -> Option<Scalar> {
    Some(match *TYPES.get((field.r#type as usize).wrapping_sub(1))? {
        "double" => Scalar::Double,
        "float" => Scalar::Float,
        "int32" => Scalar::Int32,
        "int64" => Scalar::Int64,
        "uint32" => Scalar::Uint32,
        "uint64" => Scalar::Uint64,
        "sint32" => Scalar::Sint32,
        "sint64" => Scalar::Sint64,
        "fixed32" => Scalar::Fixed32,
        "fixed64" => Scalar::Fixed64,
        "sfixed32" => Scalar::Sfixed32,
        "sfixed64" => Scalar::Sfixed64,
        "bool" => Scalar::Bool,
        "string" => Scalar::String,
        "bytes" => Scalar::Bytes,
        _ => return None,
    })
}

fn scalar_kind(scalar: Scalar) -> Kind {
    match scalar {
        Scalar::Double => Kind::Double,
        Scalar::Float => Kind::Float,
        Scalar::Int32 | Scalar::Sint32 | Scalar::Sfixed32 => Kind::Integer { bits: 32 },
        Scalar::Int64 | Scalar::Sint64 | Scalar::Sfixed64 | Scalar::Uint32 | Scalar::Fixed32 => {
            Kind::Integer { bits: 64 }
        }
        // Avro, Athena and Spark have no unsigned 64-bit integer.
        Scalar::Uint64 | Scalar::Fixed64 => Kind::Decimal { precision: 20, scale: 0, size: None },
        Scalar::Bool => Kind::Boolean,
        Scalar::String => Kind::String,
        Scalar::Bytes => Kind::Bytes,
    }
}
