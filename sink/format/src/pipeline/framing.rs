//! The wire formats in which serializers say which schema a key or a value has.

use std::io::Read;

use s3sink_api::layout::WireFormat;
use s3sink_api::spec::{ApicurioId, MessageIndexes};

use crate::datum::DatumReader;
use crate::error::ValueError;
use crate::protobuf::Selector;
use crate::record::Headers;
use crate::registry::SchemaId;

const MAX_MESSAGE_INDEXES: i64 = 64;
/// As for a record that is not compressed.
const MAX_INFLATED_BYTES: u64 = 16 << 20;
const GLUE_VERSION: u8 = 3;
const GLUE_ZLIB: u8 = 5;

/// The names that go with the key, or with the value.
pub struct Side {
    pub name: &'static str,
    confluent_id: &'static str,
    apicurio_global_id: &'static str,
    apicurio_content_id: &'static str,
    apicurio_encoding: &'static str,
    apicurio_message: &'static str,
}

pub const KEY: Side = Side {
    name: "key",
    confluent_id: "__key_schema_id",
    apicurio_global_id: "apicurio.key.globalId",
    apicurio_content_id: "apicurio.key.contentId",
    apicurio_encoding: "apicurio.key.encoding",
    apicurio_message: "apicurio.protobuf.type.key",
};

pub const VALUE: Side = Side {
    name: "value",
    confluent_id: "__value_schema_id",
    apicurio_global_id: "apicurio.value.globalId",
    apicurio_content_id: "apicurio.value.contentId",
    apicurio_encoding: "apicurio.value.encoding",
    apicurio_message: "apicurio.protobuf.type",
};

pub struct Framing {
    pub wire_format: WireFormat,
    pub side: &'static Side,
    pub is_protobuf: bool,
    pub message_indexes: Option<MessageIndexes>,
}

pub struct Frame<'r> {
    pub id: SchemaId,
    /// What says which of a Protobuf schema's messages it is, for [`Framing::selector`].
    pub message: &'r [u8],
    pub body: &'r [u8],
}

impl Framing {
    /// `inflated` is room for a body that is compressed.
    #[inline]
    pub fn open<'r>(
        &self,
        bytes: &'r [u8],
        headers: Headers<'r>,
        inflated: &'r mut Vec<u8>,
    ) -> Result<Frame<'r>, ValueError> {
        match self.wire_format {
            WireFormat::Confluent => self.confluent(bytes, headers),
            WireFormat::Apicurio { use_id, id_bytes } => self.apicurio(bytes, headers, use_id, id_bytes as usize),
            WireFormat::Glue => self.glue(bytes, inflated),
        }
    }

    pub fn selector(&self, message: &[u8]) -> Result<Selector, ValueError> {
        let mut input = DatumReader(message);
        Ok(match self.wire_format {
            WireFormat::Confluent => {
                let mut indexes = Vec::new();
                message_indexes(&mut input, |index| indexes.push(index))?;
                Selector::Indexes(indexes, self.message_indexes)
            }
            WireFormat::Apicurio { .. } if message.is_empty() => Selector::Indexes(vec![0], None),
            WireFormat::Apicurio { .. } => Selector::Name(String::from_utf8_lossy(message).into()),
            WireFormat::Glue => Selector::Sorted(input.varint()? as usize),
        })
    }

    /// A header holds what would otherwise come before the data.
    #[inline]
    fn confluent<'r>(&self, bytes: &'r [u8], headers: Headers<'r>) -> Result<Frame<'r>, ValueError> {
        let header = headers.last_value(self.side.confluent_id);
        let (id, rest) = match header.unwrap_or(bytes) {
            &[0, a, b, c, d, ref rest @ ..] => (SchemaId::Number(u32::from_be_bytes([a, b, c, d])), rest),
            [1, rest @ ..] if let Some((guid, rest)) = rest.split_first_chunk() => (SchemaId::Uuid(*guid), rest),
            _ => {
                return Err(self.foreign(
                    "Confluent's wire format, which starts with a zero byte and a schema's id",
                    bytes,
                    headers,
                ));
            }
        };
        let mut input = DatumReader(rest);
        if self.is_protobuf {
            message_indexes(&mut input, |_| {})?;
        }
        Ok(Frame {
            id,
            message: &rest[..rest.len() - input.0.len()],
            body: if header.is_some() { bytes } else { input.0 },
        })
    }

    fn apicurio<'r>(
        &self,
        bytes: &'r [u8],
        headers: Headers<'r>,
        use_id: ApicurioId,
        id_bytes: usize,
    ) -> Result<Frame<'r>, ValueError> {
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        let in_header = |name| headers.last_value(name).filter(|value| value.len() == 8).map(number);
        let (id, body) =
            match (in_header(self.side.apicurio_global_id), in_header(self.side.apicurio_content_id), bytes) {
                (Some(id), ..) => (SchemaId::Global(id), bytes),
                (_, Some(id), _) => (SchemaId::Content(id), bytes),
                (.., [0, rest @ ..]) if let Some((id, body)) = rest.split_at_checked(id_bytes) => match use_id {
                    ApicurioId::GlobalId => (SchemaId::Global(number(id)), body),
                    ApicurioId::ContentId => (SchemaId::Content(number(id)), body),
                },
                _ => {
                    return Err(self.foreign(
                        "Apicurio's wire format, which has a schema's id in a header or after a zero byte",
                        bytes,
                        headers,
                    ));
                }
            };
        let is_avro_json = headers.last_value(self.side.apicurio_encoding) == Some(b"JSON");
        ValueError::unless(
            !is_avro_json,
            "is in Avro's JSON encoding; have the producer use BINARY, or read it as format: Json",
        )?;
        let (message, body) = match body {
            _ if !self.is_protobuf => (&[][..], body),
            // A message of its own with the type's name comes first, unless only a header has that.
            &[size, 0x0A, length, ref rest @ ..]
                if usize::from(size) == usize::from(length) + 2
                    && let Some((name @ [b'A'..=b'Z' | b'a'..=b'z' | b'_', ..], body)) =
                        rest.split_at_checked(length.into())
                    && name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') =>
            {
                (name, body)
            }
            _ => (headers.last_value(self.side.apicurio_message).unwrap_or_default(), body),
        };
        ValueError::unless(message.len() <= 1024, "names a Protobuf message by more than 1024 bytes")?;
        Ok(Frame { id, message, body })
    }

    fn glue<'r>(&self, bytes: &'r [u8], inflated: &'r mut Vec<u8>) -> Result<Frame<'r>, ValueError> {
        let (compression, id, mut body) = match bytes {
            [GLUE_VERSION, compression @ (0 | GLUE_ZLIB), rest @ ..]
                if let Some((id, body)) = rest.split_first_chunk() =>
            {
                (*compression, SchemaId::Uuid(*id), body)
            }
            _ => {
                return Err(self.foreign(
                    "Glue's wire format, which starts with the byte 3",
                    bytes,
                    Headers::default(),
                ));
            }
        };
        if compression == GLUE_ZLIB {
            inflated.clear();
            let size = flate2::bufread::ZlibDecoder::new(body).take(MAX_INFLATED_BYTES + 1).read_to_end(inflated);
            let size = size.map_err(|_| "is marked as compressed, but is not valid zlib")?;
            ValueError::unless(size as u64 <= MAX_INFLATED_BYTES, "inflates to more than 16 MiB")?;
            body = inflated;
        }
        let mut input = DatumReader(body);
        if self.is_protobuf {
            input.varint()?;
        }
        Ok(Frame { id, message: &body[..body.len() - input.0.len()], body: input.0 })
    }

    #[cold]
    fn foreign(&self, expected: &str, bytes: &[u8], headers: Headers<'_>) -> ValueError {
        let apicurio_ids = [self.side.apicurio_global_id, self.side.apicurio_content_id];
        let hint = match bytes {
            _ if apicurio_ids.into_iter().any(|name| headers.last_value(name).is_some()) => {
                "; it looks like Apicurio's, so set schemaRegistry.type to Apicurio"
            }
            [GLUE_VERSION, 0 | GLUE_ZLIB, ..] if self.wire_format != WireFormat::Glue => {
                "; it looks like Glue's, so set schemaRegistry.type to Glue"
            }
            [0, _, _, _, _, ..] if self.wire_format == WireFormat::Glue => {
                "; it looks like Confluent's or Apicurio's, so correct schemaRegistry.type"
            }
            _ if headers.last_value(self.side.confluent_id).is_some() => {
                "; its header with the schema's id must have those bytes, not their text"
            }
            _ => "",
        };
        ValueError::new(format_args!("is not in {expected}{hint}"))
    }
}

/// Reads the path to a message type within its file. An empty path is short for the first message.
fn message_indexes(input: &mut DatumReader<'_>, mut take: impl FnMut(usize)) -> Result<(), ValueError> {
    match input.long()? {
        0 => take(0),
        count @ 1..=MAX_MESSAGE_INDEXES => {
            (0..count).try_for_each(|_| input.long().map(|index| take(index as usize)))?
        }
        _ => return Err("has no valid Protobuf message indexes after its schema's id".into()),
    }
    Ok(())
}
