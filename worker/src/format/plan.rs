//! The rows and objects that one pairing of key and value schemas makes in Avro or Parquet.

use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::spec::{FieldEdits, InputFormat, OutputFormat, RecordPart};

use super::Shape;
use super::cache::Weighed;
use super::edits::DatumEdit;
use super::input::Source;
use super::parts::ENVELOPE;
use crate::encode::avro::Avro;
use crate::encode::compress::Codec;
use crate::encode::parquet::Parquet;
use crate::schema::{Field, Kind, NodeId, Schema};

/// What a side of the record looks like in a row.
#[derive(Clone, Copy)]
pub enum Typing<'a> {
    /// Null where its schema would have come from the record, or a key that is not stored.
    Absent,
    Plain(InputFormat),
    Source(&'a Source),
}

impl<'a> Typing<'a> {
    pub fn of(format: InputFormat, source: Option<&'a Source>) -> Self {
        source.map_or(if format.has_schema() { Self::Absent } else { Self::Plain(format) }, Self::Source)
    }

    pub fn id(self) -> &'a str {
        match self {
            Self::Absent => "null",
            Self::Plain(_) => "",
            Self::Source(source) => &source.id,
        }
    }

    pub fn add_type(self, schema: &mut Schema) -> Option<NodeId> {
        match self {
            Self::Absent => None,
            Self::Plain(InputFormat::Json) => Some(schema.add(Kind::Json)),
            Self::Plain(InputFormat::String) => Some(schema.add(Kind::String)),
            Self::Plain(_) => Some(schema.add(Kind::Bytes)),
            Self::Source(source) => Some(schema.import(&source.schema, source.root)),
        }
    }
}

pub struct Plan {
    pub shape: Arc<dyn Shape>,
    /// Of a whole row.
    pub schema: Arc<Schema>,
    pub edit: Option<DatumEdit>,
    /// Whether a row's size as JSON must be checked, since the encoder could not refuse it later.
    pub has_nested_json: bool,
    memory_bytes: usize,
}

impl Plan {
    /// Replaces `id` with the name that the ledger knows these objects by.
    pub fn write_id(layout: &Layout, value: Typing<'_>, key: Typing<'_>, id: &mut String) {
        id.clear();
        id.push_str(value.id());
        if layout.key_format.has_schema() && layout.stores(RecordPart::Key) {
            id.extend(["/", key.id()]);
        }
    }

    pub fn new(
        layout: &Layout,
        edits: Option<&FieldEdits>,
        id: &str,
        value: Typing<'_>,
        key: Typing<'_>,
    ) -> Result<Self, String> {
        let mut schema = Schema::default().in_dialect(layout.connect);
        let (key, original) = (key.add_type(&mut schema), value.add_type(&mut schema));
        let edits = edits.filter(|_| original.is_some() || !layout.envelope);
        let edit = edits.map(|edits| DatumEdit::new(edits, &mut schema, original, key)).transpose()?;
        let value = edit.as_ref().map(|edit| edit.node).or(original);
        schema.root = match value {
            Some(value) if !layout.envelope && !layout.value_format.has_fields() => schema.nullable(value),
            Some(value) if !layout.envelope => value,
            _ => add_envelope(&mut schema, key, value)?,
        };

        let (schema, codec) = (Arc::new(schema), Codec::of(layout));
        let unfit = |cause: String| format!("has a schema that {:?} cannot hold: {cause:.300}", layout.format);
        let (shape, has_nested_json, own_bytes): (Arc<dyn Shape>, _, _) = if layout.format == OutputFormat::Avro {
            (Arc::new(Avro::new(id.into(), &schema, codec).map_err(unfit)?), false, schema.memory_bytes())
        } else {
            let parquet = Parquet::new(id.into(), schema.clone(), codec).map_err(unfit)?;
            // It shares the schema, and counts it.
            (Arc::new(parquet.clone()), parquet.has_nested_json(), 0)
        };
        Ok(Self { memory_bytes: own_bytes + shape.memory_bytes(), shape, schema, edit, has_nested_json })
    }
}

impl Weighed for Plan {
    fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}

fn add_envelope(schema: &mut Schema, key: Option<NodeId>, value: Option<NodeId>) -> Result<NodeId, String> {
    let mut fields = Vec::new();
    for (name, part) in ENVELOPE {
        fields.extend(part.add_type(schema, key)?.map(|node| Field::new(name, node)));
    }
    fields.extend(value.map(|value| Field::new("value", schema.nullable(value))));
    schema.add_record("KafkaRecord", fields)
}
