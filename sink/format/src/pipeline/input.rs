//! Reads a record's key or its value, in the format that the layout gives it.

use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::spec::InputFormat;

use super::framing::{Frame, Framing, KEY, VALUE};
use super::reading::{Datums, Encoding, Reading, StoredType};
use super::readings::Readings;
use crate::cache::{Recent, SchemaCache};
use crate::datum::{Scratch, Value};
use crate::error::DecodeError;
use crate::json::{self, PathTree, Span};
use crate::record::Headers;
use crate::registry::{SchemaId, SchemaSource};
use crate::schema::Kind;
use crate::typing::Typing;

/// What is to become of JSON that is read.
#[derive(Clone, Copy, PartialEq)]
pub enum JsonHandling {
    /// It stays text. Other formats will become JSON text too.
    Text,
    /// It is converted by its own schema, if it has one.
    Typed,
    /// It stays text for now, and `output.columns` converts it later.
    Columns,
}

pub struct InputReader {
    format: InputFormat,
    handling: JsonHandling,
    /// `None` if JSON is left unchecked.
    paths: Option<PathTree>,
    path_count: usize,
    /// The `schema` and `payload` of Connect's JSON.
    connect_members: PathTree,
    readings: Readings,
}

/// A decoder's buffers for the key, or for the value.
pub struct InputBuffers {
    readings: Recent<Reading, SchemaId>,
    embedded: Recent<Reading>,
    /// That of the last record that had a misfit.
    with_text: Option<Arc<Reading>>,
    inflated: Vec<u8>,
    datums: Datums,
    found: Vec<Span>,
}

/// What a decoder has for both the key and the value.
pub struct Shared<'a> {
    pub topic: &'a str,
    pub scratch: Scratch,
    /// The registry did not give a schema that was needed.
    pub lacked_schema: bool,
}

#[derive(Clone, Copy)]
pub struct DecodedValue<'r> {
    pub value: Value<'r>,
    /// For a typed value.
    pub stored_type: Option<&'r StoredType>,
    /// For JSON.
    pub found: &'r [Span],
}

impl DecodedValue<'_> {
    pub const NULL: Self = Self { value: Value::Null, stored_type: None, found: &[] };
}

impl InputReader {
    pub fn new(
        layout: &Layout,
        is_key: bool,
        handling: JsonHandling,
        paths: Option<&[Vec<String>]>,
        schemas: &Arc<dyn SchemaSource>,
        cache: &SchemaCache,
    ) -> Self {
        let (side, format, message_indexes) = match is_key {
            true => (&KEY, layout.key_format, layout.key_message_indexes),
            false => (&VALUE, layout.value_format, layout.value_message_indexes),
        };
        let wire_format = layout.wire_format.unwrap_or_default();
        let framing = Framing { wire_format, side, is_protobuf: format == InputFormat::Protobuf, message_indexes };
        let typing =
            Typing { types: layout.types, is_for_json: handling != JsonHandling::Typed, connect: layout.connect };
        Self {
            format,
            handling,
            paths: paths.map(PathTree::new),
            path_count: paths.map_or(0, <[_]>::len),
            connect_members: PathTree::new(&[vec!["schema".into()], vec!["payload".into()]]),
            readings: Readings::new(format, framing, typing, schemas.clone(), cache),
        }
    }

    pub fn buffers(&self) -> InputBuffers {
        InputBuffers {
            readings: Recent::default(),
            embedded: Recent::default(),
            with_text: None,
            inflated: Vec::new(),
            datums: Datums::default(),
            found: vec![Span::MISSING; self.path_count],
        }
    }

    /// A cause is phrased to follow "the key" or "the value".
    #[inline(always)]
    pub fn read<'r>(
        &self,
        bytes: Option<&'r [u8]>,
        headers: Headers<'r>,
        buffers: &'r mut InputBuffers,
        shared: &mut Shared<'_>,
    ) -> Result<DecodedValue<'r>, DecodeError> {
        let Some(bytes) = bytes else { return Ok(DecodedValue::NULL) };
        match self.format {
            InputFormat::Json => self.read_json(bytes, &mut buffers.found),
            InputFormat::Bytes => Ok(DecodedValue { value: Value::Bytes(bytes), ..DecodedValue::NULL }),
            InputFormat::String => match simdutf8::basic::from_utf8(bytes) {
                Ok(_) => Ok(DecodedValue { value: Value::Text(bytes), ..DecodedValue::NULL }),
                Err(_) => Err("is not UTF-8 text; for binary data use format: Bytes".into()),
            },
            InputFormat::ConnectJson => self.read_connect(bytes, buffers, shared),
            InputFormat::Avro | InputFormat::Protobuf | InputFormat::JsonSchema => {
                self.read_framed(bytes, headers, buffers, shared)
            }
        }
    }

    #[inline(always)]
    fn read_json<'r>(&self, bytes: &'r [u8], found: &'r mut [Span]) -> Result<DecodedValue<'r>, DecodeError> {
        let text = json::checked_text(bytes)?;
        if let Some(paths) = &self.paths {
            json::scan(text, paths, found)?;
        }
        Ok(DecodedValue { value: Value::Json(text), stored_type: None, found })
    }

    fn read_connect<'r>(
        &self,
        bytes: &'r [u8],
        buffers: &'r mut InputBuffers,
        shared: &mut Shared<'_>,
    ) -> Result<DecodedValue<'r>, DecodeError> {
        let text = json::checked_text(bytes)?;
        let mut members = [Span::MISSING; 2];
        json::scan(text, &self.connect_members, &mut members)?;
        let [Some(definition), Some(payload)] = members.map(|span| span.of(text)) else {
            return Err("lacks Connect's schema and payload; for plain JSON use format: Json".into());
        };
        match (definition, payload) {
            (_, b"null") => return Ok(DecodedValue::NULL),
            (b"null", _) if self.handling == JsonHandling::Text => return self.read_json(payload, &mut buffers.found),
            _ => {}
        }
        let reading = buffers.embedded.get_or(definition, || self.readings.embedded(definition))?;
        self.read_typed(reading, payload, &mut buffers.with_text, &mut buffers.datums, &mut shared.scratch)
    }

    fn read_framed<'r>(
        &self,
        bytes: &'r [u8],
        headers: Headers<'r>,
        buffers: &'r mut InputBuffers,
        shared: &mut Shared<'_>,
    ) -> Result<DecodedValue<'r>, DecodeError> {
        let Frame { id, message, body } = self.readings.framing.open(bytes, headers, &mut buffers.inflated)?;
        let find = || self.readings.registered(shared.topic, id, message, &mut shared.lacked_schema);
        let mut reading = buffers.readings.get_tagged_or(id, message, find)?;
        if matches!(reading.encoding, Encoding::JsonText) {
            return self.read_json(body, &mut buffers.found);
        }
        if let Some(rival) = &reading.rival {
            reading = the_fitting([reading, rival], body, &mut buffers.datums)?;
        }
        self.read_typed(reading, body, &mut buffers.with_text, &mut buffers.datums, &mut shared.scratch)
    }

    #[inline]
    fn read_typed<'r>(
        &self,
        mut reading: &'r Reading,
        body: &'r [u8],
        with_text: &'r mut Option<Arc<Reading>>,
        datums: &'r mut Datums,
        scratch: &mut Scratch,
    ) -> Result<DecodedValue<'r>, DecodeError> {
        reading.decode(body, datums, scratch)?;
        if !scratch.misfits.is_empty() {
            reading = with_text.insert(self.readings.with_text(reading, &mut scratch.misfits)?);
            reading.decode(body, datums, scratch)?;
        }
        let (stored, bytes) = reading.stored(body, datums)?;
        Ok(match stored.schema[stored.root] {
            Kind::Null => DecodedValue::NULL,
            _ => DecodedValue { value: stored.value(bytes), stored_type: Some(stored), found: &[] },
        })
    }
}

/// The one message that reads the body and declares all its fields.
#[cold]
fn the_fitting<'r>(readings: [&'r Reading; 2], body: &[u8], datums: &mut Datums) -> Result<&'r Reading, DecodeError> {
    let fit = |reading: &Reading| {
        let mut scratch = Scratch::default();
        reading.decode(body, datums, &mut scratch).is_ok() && !scratch.saw_undeclared
    };
    let [java, python] = readings;
    match readings.map(fit) {
        [true, false] => Ok(java),
        [false, true] => Ok(python),
        _ => Err(DecodeError::Bad(format!(
            "is a {:.200} if Confluent's Java serializer wrote it, and a {:.200} if the Python one did; \
             set messageIndexes in spec.input to the one whose message it is",
            java.name(),
            python.name()
        ))),
    }
}
