//! Translates a Protobuf message type into a schema, and into the tables that reading it needs.

pub mod files;

use std::collections::HashMap;

use prost_reflect::{self as reflect, EnumDescriptor, FieldDescriptor, MessageDescriptor};

use super::{Field, Kind, NodeId, RecordType, Schema, Unit};
use crate::decode::protobuf::{Message, Messages, Presence, Scalar, Slot, Target, WellKnown};
use crate::registry::Document;

/// `indexes` lead to the message type within the file. With `times_as_text`, timestamps are not limited to the years
/// that 64 bits of nanoseconds reach.
pub fn translate(document: &Document, indexes: &[usize], times_as_text: bool) -> Result<(Schema, Messages), String> {
    let file = files::compile(document)?;
    let mut message: Option<MessageDescriptor> = None;
    for &index in indexes {
        let next = match &message {
            None => file.messages().nth(index),
            Some(outer) => outer.child_messages().nth(index),
        };
        message = Some(next.ok_or_else(|| format!("it has no message at the indexes {indexes:?}"))?);
    }
    let mut translator = Translator { times_as_text, ..Translator::default() };
    translator.schema.root = translator.message(&message.ok_or("the record names no message")?).1;
    while let Some((message, index, node)) = translator.unfilled.pop() {
        translator.fill(&message, index, node)?;
    }
    translator.schema.check_limits(0)?;
    Ok((translator.schema, Messages(translator.messages)))
}

#[derive(Default)]
struct Translator {
    schema: Schema,
    messages: Vec<Message>,
    known_messages: HashMap<String, (usize, NodeId)>,
    known_enums: HashMap<String, NodeId>,
    unfilled: Vec<(MessageDescriptor, usize, NodeId)>,
    times_as_text: bool,
}

impl Translator {
    fn message(&mut self, message: &MessageDescriptor) -> (usize, NodeId) {
        *self.known_messages.entry(message.full_name().into()).or_insert_with(|| {
            let node = self.schema.add_named(message.full_name(), Kind::Record(RecordType::default()));
            self.unfilled.push((message.clone(), self.messages.len(), node));
            self.messages.push(Message::default());
            (self.messages.len() - 1, node)
        })
    }

    fn fill(&mut self, message: &MessageDescriptor, index: usize, node: NodeId) -> Result<(), String> {
        let (mut fields, mut slots) = (Vec::new(), Vec::new());
        // Columns come in the order in which the file lists them.
        for declared in &message.descriptor_proto().field {
            let field = message.get_field(declared.number() as u32).ok_or("a field has no number")?;
            if field.is_group() {
                return Err(format!("{} is a group; declare it as a message", field.full_name()));
            }
            let (presence, target, node) = self.field(&field)?;
            fields.push(Field::new(field.name(), node));
            let oneof = declared.oneof_index.filter(|_| !declared.proto3_optional());
            slots.push(Slot { name: field.name().into(), number: field.number(), presence, target, oneof });
        }
        self.schema.nodes[node].kind = Kind::Record(RecordType::new(fields)?);
        self.messages[index] = Message::new(slots);
        Ok(())
    }

    fn field(&mut self, field: &FieldDescriptor) -> Result<(Presence, Target, NodeId), String> {
        if let Some(entry) = field.kind().as_message().filter(|_| field.is_map()) {
            let key = scalar(&entry.map_entry_key_field().kind()).ok_or("a map's key is not a scalar")?;
            let (target, values) = self.target(&entry.map_entry_value_field());
            return Ok((Presence::Map { key }, target, self.schema.add(Kind::Map(values))));
        }
        let (target, node) = self.target(field);
        Ok(match (field.is_list(), field.supports_presence()) {
            (true, _) => (Presence::Repeated, target, self.schema.add(Kind::Array(node))),
            (_, true) => (Presence::Optional, target, self.schema.nullable(node)),
            _ => (Presence::Implicit, target, node),
        })
    }

    fn target(&mut self, field: &FieldDescriptor) -> (Target, NodeId) {
        match field.kind() {
            reflect::Kind::Enum(values) => self.enumeration(&values),
            reflect::Kind::Message(message) => match self.well_known(message.full_name(), field) {
                Some((known, kind)) => (Target::WellKnown(known), self.schema.add(kind)),
                None => {
                    let (index, node) = self.message(&message);
                    (Target::Message(index), node)
                }
            },
            other => {
                let scalar = scalar(&other).unwrap_or(Scalar::Bytes);
                (Target::Scalar(scalar), self.schema.add(scalar_kind(scalar)))
            }
        }
    }

    fn enumeration(&mut self, descriptor: &EnumDescriptor) -> (Target, NodeId) {
        let values = &descriptor.enum_descriptor_proto().value;
        let node = *self.known_enums.entry(descriptor.full_name().into()).or_insert_with(|| {
            self.schema
                .add_named(descriptor.full_name(), Kind::Enum(values.iter().map(|value| value.name().into()).collect()))
        });
        // Of several names for one number, the first stays.
        let mut positions: Vec<(i32, u32)> = values.iter().map(|value| value.number()).zip(0..).collect();
        positions.sort_unstable();
        positions.dedup_by_key(|(number, _)| *number);
        (Target::Enum(positions), node)
    }

    fn well_known(&self, name: &str, field: &FieldDescriptor) -> Option<(WellKnown, Kind)> {
        let wrapper = |scalar| (WellKnown::Wrapper(scalar), scalar_kind(scalar));
        Some(match name {
            "google.protobuf.Timestamp" if self.times_as_text => (WellKnown::TimestampText, Kind::String),
            "google.protobuf.Timestamp" => (WellKnown::Nanoseconds, Kind::Timestamp { unit: Unit::Nanos, utc: true }),
            "google.protobuf.Duration" => (WellKnown::Nanoseconds, Kind::Integer { bits: 64 }),
            "google.protobuf.Struct" => (WellKnown::Struct, Kind::Json),
            "google.protobuf.Value" => (WellKnown::Value, Kind::Json),
            "google.protobuf.ListValue" => (WellKnown::ListValue, Kind::Json),
            "google.protobuf.DoubleValue" => wrapper(Scalar::Double),
            "google.protobuf.FloatValue" => wrapper(Scalar::Float),
            "google.protobuf.Int64Value" => wrapper(Scalar::Int64),
            "google.protobuf.UInt64Value" => wrapper(Scalar::Uint64),
            "google.protobuf.Int32Value" => wrapper(Scalar::Int32),
            "google.protobuf.UInt32Value" => wrapper(Scalar::Uint32),
            "google.protobuf.BoolValue" => wrapper(Scalar::Bool),
            "google.protobuf.StringValue" => wrapper(Scalar::String),
            "google.protobuf.BytesValue" => wrapper(Scalar::Bytes),
            "google.type.Date" => (WellKnown::Date, Kind::Date),
            "google.type.TimeOfDay" => (WellKnown::TimeOfDay, Kind::Time(Unit::Micros)),
            "confluent.type.Decimal" => match declared_decimal(field) {
                Some((precision, scale)) => {
                    (WellKnown::Decimal { precision, scale }, Kind::Decimal { precision, scale, size: None })
                }
                None => (WellKnown::DecimalText, Kind::String),
            },
            _ => return None,
        })
    }
}

/// The precision and scale in the field's `confluent.field_meta` option.
fn declared_decimal(field: &FieldDescriptor) -> Option<(u32, u32)> {
    let options = field.options();
    let meta = options.extensions().find(|(extension, _)| extension.full_name() == "confluent.field_meta")?.1;
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    let number = |name: &str| parameters.as_map()?.get(&reflect::MapKey::String(name.into()))?.as_str()?.parse().ok();
    let (precision, scale) = (number("precision").unwrap_or(38), number("scale")?);
    ((1..=38).contains(&precision) && scale <= precision).then_some((precision, scale))
}

fn scalar(kind: &reflect::Kind) -> Option<Scalar> {
    Some(match kind {
        reflect::Kind::Double => Scalar::Double,
        reflect::Kind::Float => Scalar::Float,
        reflect::Kind::Int32 => Scalar::Int32,
        reflect::Kind::Int64 => Scalar::Int64,
        reflect::Kind::Uint32 => Scalar::Uint32,
        reflect::Kind::Uint64 => Scalar::Uint64,
        reflect::Kind::Sint32 => Scalar::Sint32,
        reflect::Kind::Sint64 => Scalar::Sint64,
        reflect::Kind::Fixed32 => Scalar::Fixed32,
        reflect::Kind::Fixed64 => Scalar::Fixed64,
        reflect::Kind::Sfixed32 => Scalar::Sfixed32,
        reflect::Kind::Sfixed64 => Scalar::Sfixed64,
        reflect::Kind::Bool => Scalar::Bool,
        reflect::Kind::String => Scalar::String,
        reflect::Kind::Bytes => Scalar::Bytes,
        reflect::Kind::Message(_) | reflect::Kind::Enum(_) => return None,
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
