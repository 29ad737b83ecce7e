//! The parts of a Kafka record that an envelope or an added field holds: their types, their JSON and their datums.

use s3sink_api::spec::{AddedField, RecordPart};

use super::condition::Subjects;
use crate::datum::{NULL, PRESENT, Prefix, Value, check_utf8, push_bytes, push_long};
use crate::error::ValueError;
use crate::json;
use crate::record::Record;
use crate::schema::{Field, Kind, NodeId, Schema, Unit};

/// The envelope's fields before `value`.
pub const ENVELOPE: [(&str, AddedPart<'_>); 6] = [
    ("kafka_topic", AddedPart::Of(RecordPart::Topic)),
    ("kafka_partition", AddedPart::Of(RecordPart::Partition)),
    ("kafka_offset", AddedPart::Of(RecordPart::Offset)),
    ("kafka_timestamp", AddedPart::Of(RecordPart::Timestamp)),
    ("key", AddedPart::Of(RecordPart::Key)),
    ("headers", AddedPart::Of(RecordPart::Headers)),
];

#[derive(Clone, Copy)]
pub enum AddedPart<'a> {
    Of(RecordPart),
    Text(&'a str),
}

impl<'a> From<&'a AddedField> for AddedPart<'a> {
    fn from(added: &'a AddedField) -> Self {
        added.from.map_or(Self::Text(added.value.as_deref().unwrap_or_default()), Self::Of)
    }
}

impl AddedPart<'_> {
    /// `key` is the key's type. A null key that would have had a schema has none, and so no field.
    pub fn add_type(self, schema: &mut Schema, key: Option<NodeId>) -> Result<Option<NodeId>, String> {
        Ok(Some(match self {
            Self::Text(_) | Self::Of(RecordPart::Topic) => schema.add(Kind::String),
            Self::Of(RecordPart::Partition) => schema.add(Kind::Integer { bits: 32 }),
            Self::Of(RecordPart::Offset) => schema.add(Kind::Integer { bits: 64 }),
            Self::Of(RecordPart::Timestamp) => schema.add_nullable(Kind::Timestamp { unit: Unit::Millis, utc: true }),
            Self::Of(RecordPart::Key) => return Ok(key.map(|key| schema.nullable(key))),
            Self::Of(RecordPart::Headers) => {
                let fields = vec![
                    Field::new("key", schema.add(Kind::String)),
                    Field::new("value", schema.add_nullable(Kind::Bytes)),
                ];
                let header = schema.add_record("KafkaHeader", fields)?;
                schema.add(Kind::Array(header))
            }
        }))
    }
}

pub struct RecordParts<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub record: &'a Record<'a>,
    pub key: Value<'a>,
    /// Whether typed rows have a field for the key.
    pub key_has_type: bool,
}

impl RecordParts<'_> {
    pub fn subjects(&self) -> Subjects<'_> {
        Subjects { topic: self.topic, headers: self.record.headers, key: self.key }
    }

    pub fn push_json(&self, part: AddedPart<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match part {
            AddedPart::Text(text) => json::push_string(text.as_bytes(), out),
            AddedPart::Of(RecordPart::Topic) => json::push_string(self.topic.as_bytes(), out),
            AddedPart::Of(RecordPart::Partition) => json::push_integer(self.partition.into(), out),
            AddedPart::Of(RecordPart::Offset) => json::push_integer(self.record.offset, out),
            AddedPart::Of(RecordPart::Timestamp) => match self.record.timestamp_ms {
                Some(ms) => json::push_integer(ms, out),
                None => out.extend_from_slice(b"null"),
            },
            AddedPart::Of(RecordPart::Key) => json::push_value(self.key, out)?,
            AddedPart::Of(RecordPart::Headers) => {
                out.push(b'[');
                for (index, (name, value)) in self.record.headers.enumerate() {
                    out.extend((index > 0).then_some(b','));
                    out.extend_from_slice(br#"{"key":"#);
                    json::push_string(header_name(name)?, out);
                    out.extend_from_slice(br#","value":"#);
                    json::push_value(value.map_or(Value::Null, Value::Bytes), out)?;
                    out.push(b'}');
                }
                out.push(b']');
            }
        }
        Ok(())
    }

    pub fn push_datum(&self, part: AddedPart<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match part {
            AddedPart::Text(text) => push_bytes(text.as_bytes(), out),
            AddedPart::Of(RecordPart::Topic) => push_bytes(self.topic.as_bytes(), out),
            AddedPart::Of(RecordPart::Partition) => push_long(self.partition.into(), out),
            AddedPart::Of(RecordPart::Offset) => push_long(self.record.offset, out),
            AddedPart::Of(RecordPart::Timestamp) => match self.record.timestamp_ms {
                Some(ms) => {
                    out.push(PRESENT);
                    push_long(ms, out);
                }
                None => out.push(NULL),
            },
            AddedPart::Of(RecordPart::Key) if self.key_has_type => push_nullable(self.key, out),
            AddedPart::Of(RecordPart::Key) => {}
            AddedPart::Of(RecordPart::Headers) => {
                let prefix = Prefix::reserve(out);
                let mut count = 0;
                for (name, value) in self.record.headers {
                    push_bytes(header_name(name)?, out);
                    push_nullable(value.map_or(Value::Null, Value::Bytes), out);
                    count += 1;
                }
                prefix.end_items(count, out);
            }
        }
        Ok(())
    }
}

fn header_name(name: &[u8]) -> Result<&[u8], ValueError> {
    check_utf8(name).map(|()| name).map_err(|_| "comes with a header whose name is not UTF-8".into())
}

/// For a whole key or value, whose bytes end where it does.
pub fn push_nullable(value: Value<'_>, out: &mut Vec<u8>) {
    out.push(if matches!(value, Value::Null) { NULL } else { PRESENT });
    match value {
        Value::Null => {}
        Value::Bytes(bytes) | Value::Text(bytes) => push_bytes(bytes, out),
        Value::Typed(datum) => out.extend_from_slice(datum.bytes),
        Value::Json(text) => {
            let prefix = Prefix::reserve(out);
            json::push_on_one_line(text, out);
            prefix.end_bytes(out);
        }
    }
}
