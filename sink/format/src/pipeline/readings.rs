//! Compiles the schemas of keys, or of values, and keeps them for all threads.

use std::sync::Arc;

use s3sink_api::layout::WireFormat;
use s3sink_api::spec::InputFormat;

use super::framing::Framing;
use super::reading::{Encoding, Reading};
use crate::cache::{Cache, Compiled, MemorySize, SchemaCache};
use crate::error::DecodeError;
use crate::registry::{Document, SchemaId, SchemaKey, SchemaSource};
use crate::schema::{Kind, NodeId, Schema, fingerprint};
use crate::typing::Typing;
use crate::{avro, json, protobuf};

pub struct Readings {
    format: InputFormat,
    pub framing: Framing,
    typing: Typing,
    schemas: Arc<dyn SchemaSource>,
    /// Of the schema that an id means in a topic, so that topics with one schema share what is compiled from it.
    fingerprints: Cache<u128>,
    compiled: Cache<Reading>,
    with_text: Cache<Reading>,
}

impl MemorySize for u128 {
    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
    }
}

impl Readings {
    pub fn new(
        format: InputFormat,
        framing: Framing,
        typing: Typing,
        schemas: Arc<dyn SchemaSource>,
        cache: &SchemaCache,
    ) -> Self {
        let (fingerprints, compiled, with_text) = (cache.section(), cache.section(), cache.section());
        Self { format, framing, typing, schemas, fingerprints, compiled, with_text }
    }

    /// For the schema that a record of Connect's JSON carries.
    #[cold]
    pub fn embedded(&self, definition: &[u8]) -> Compiled<Reading> {
        self.compiled.get_or(definition, || {
            let schema = json::connect_schema::translate(definition, self.typing.connect)
                .map_err(|cause| DecodeError::Unusable(format!("has a schema that cannot be used: {cause:.300}")))?;
            Ok(Reading::new(format!("{:032x}", fingerprint(definition)), 0, schema, Encoding::Json, self.typing))
        })
    }

    /// Sets `lacked_schema` if the registry does not give it.
    #[cold]
    pub fn registered(&self, topic: &str, id: SchemaId, message: &[u8], lacked_schema: &mut bool) -> Compiled<Reading> {
        let subject = matches!(id, SchemaId::Number(_)).then(|| format!("{topic}-{}", self.framing.side.name));
        let name = format!("{id} {}", subject.as_deref().unwrap_or_default());
        let key = |fingerprint: u128| [format!("{id} {fingerprint:x} ").as_bytes(), message].concat();
        if let Some(Ok(known)) = self.fingerprints.get(name.as_bytes())
            && let Some(compiled) = self.compiled.get(&key(*known))
        {
            return compiled;
        }
        let document = self.schemas.get(&SchemaKey { id, subject, format: self.format });
        let document = document.inspect_err(|_| *lacked_schema = true)?;
        let texts = document.references.iter().map(|reference| &reference.text);
        let own = texts
            .fold(fingerprint(document.text.as_bytes()), |sum, text| sum.rotate_left(1) ^ fingerprint(text.as_bytes()));
        self.fingerprints.insert(name.as_bytes(), Ok(own))?;
        self.compiled.get_or(&key(own), || self.compile(id, own, &document, message))
    }

    #[cold]
    pub fn with_text(&self, reading: &Reading, misfits: &mut Vec<NodeId>) -> Compiled<Reading> {
        reading.widen(misfits);
        let key = format!("{} {misfits:?}", reading.whole.cache_key);
        self.with_text.get_or(key.as_bytes(), || Ok(reading.with_text(misfits)))
    }

    fn compile(
        &self,
        id: SchemaId,
        fingerprint: u128,
        document: &Document,
        message: &[u8],
    ) -> Result<Reading, DecodeError> {
        if document.format != self.format {
            let (theirs, ours, side) = (document.format, self.format, self.framing.side.name);
            return Err(DecodeError::Unusable(format!(
                "names schema {id}, which is {theirs:?}, not {ours:?}; correct spec.input.{side}.format"
            )));
        }
        let unusable =
            |cause: String| DecodeError::Unusable(format!("names schema {id}, which cannot be used: {cause:.300}"));
        let reading = |id: String, schema, encoding| Reading::new(id, fingerprint, schema, encoding, self.typing);
        Ok(match self.format {
            InputFormat::Avro => {
                let schema = avro::translate(document).map_err(unusable)?;
                let is_bare = schema[schema.root] == Kind::Bytes && self.framing.wire_format == WireFormat::Confluent;
                reading(id.to_string(), schema, if is_bare { Encoding::BareBytes } else { Encoding::Avro })
            }
            InputFormat::Protobuf => {
                let files = protobuf::Files::parse(document).map_err(unusable)?;
                let selected = self.framing.selector(message)?.select(&files);
                let mut readings = Vec::new();
                for selected in selected.map_err(|lack| format!("names schema {id}, which has {lack}"))? {
                    let (schema, messages) = protobuf::translate(&files, &selected.name).map_err(unusable)?;
                    let id = selected.path.iter().fold(id.to_string(), |id, index| format!("{id}.{index}"));
                    readings.push(reading(id, schema, Encoding::Protobuf(messages.into())));
                }
                let mut first = readings.remove(0);
                first.rival = readings.pop().map(Box::new);
                first
            }
            _ if self.typing.is_for_json => {
                let mut schema = Schema::default();
                schema.root = schema.add(Kind::Json);
                reading(id.to_string(), schema, Encoding::JsonText)
            }
            _ => reading(
                id.to_string(),
                json::json_schema::translate(document, self.typing.types.is_none()).map_err(unusable)?,
                Encoding::Json,
            ),
        })
    }
}
