//! The rows and objects that one pairing of key and value schemas makes in Avro or Parquet.

use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::spec::{InputFormat, OutputFormat, RecordPart};

use super::reading::StoredType;
use crate::avro::Avro;
use crate::cache::MemorySize;
use crate::compression::Codec;
use crate::error::DecodeError;
use crate::file_type::FileType;
use crate::parquet::Parquet;
use crate::schema::{Field, Kind, NodeId, Schema};
use crate::table::{Fit, Table};
use crate::transform::ENVELOPE;

/// What a key or a value looks like in a row.
#[derive(Clone, Copy)]
pub enum InputType<'a> {
    /// Null where its schema would have come from the record, or a key that is not stored.
    Absent,
    Plain(InputFormat),
    Schema(&'a StoredType),
}

impl<'a> InputType<'a> {
    pub fn of(format: InputFormat, stored: Option<&'a StoredType>) -> Self {
        stored.map_or(if format.has_schema() { Self::Absent } else { Self::Plain(format) }, Self::Schema)
    }

    pub fn id(self) -> &'a str {
        match self {
            Self::Absent => "null",
            Self::Plain(_) => "",
            Self::Schema(stored) => &stored.id,
        }
    }

    pub fn cache_key(self) -> &'a str {
        if let Self::Schema(stored) = self { &stored.cache_key } else { self.id() }
    }

    pub fn has_misfit(self) -> bool {
        matches!(self, Self::Schema(stored) if stored.has_misfit)
    }

    pub fn add_type(self, schema: &mut Schema) -> Option<NodeId> {
        match self {
            Self::Absent => None,
            Self::Plain(InputFormat::Json) => Some(schema.add(Kind::Json)),
            Self::Plain(InputFormat::String) => Some(schema.add(Kind::String)),
            Self::Plain(_) => Some(schema.add(Kind::Bytes)),
            Self::Schema(stored) => Some(schema.import(&stored.schema, stored.root)),
        }
    }
}

pub enum Destination {
    /// Objects of their own.
    Objects(Arc<dyn FileType>),
    Table(Fit),
}

pub struct RowType {
    pub destination: Destination,
    /// Of a whole row.
    pub schema: Arc<Schema>,
    /// Whether a row's size as JSON must be checked, since the encoder could not refuse it later.
    pub has_nested_json: bool,
    memory_bytes: usize,
}

impl RowType {
    /// Replaces `name` with that of these objects, from the names of their two types.
    pub fn write_name(layout: &Layout, value: &str, key: &str, name: &mut String) {
        name.clear();
        name.push_str(value);
        if layout.key_format.has_schema() && layout.stores(RecordPart::Key) {
            name.extend(["/", key]);
        }
    }

    pub fn new(
        layout: &Layout,
        value: InputType<'_>,
        key: InputType<'_>,
        table: Option<&Table>,
    ) -> Result<Self, DecodeError> {
        let (mut id, has_misfit) = (String::new(), value.has_misfit() || key.has_misfit());
        Self::write_name(layout, value.id(), key.id(), &mut id);
        let mut schema = Schema::default().in_dialect(layout.connect);
        let key = key.add_type(&mut schema);
        let value = value.add_type(&mut schema);
        schema.root = match value {
            Some(value) if !layout.envelope && !layout.transformed_format().has_fields() => schema.nullable(value),
            Some(value) if !layout.envelope => value,
            _ => add_envelope(&mut schema, key, value)?,
        };

        let schema = Arc::new(schema);
        if let Some(table) = table {
            return Self::in_table(table, schema, has_misfit);
        }
        let codec = Codec::of(layout);
        let unfit = |cause: String| {
            DecodeError::Unusable(format!("has a schema that {:?} cannot hold: {cause:.300}", layout.format))
        };
        let mut has_nested_json = false;
        let mut memory_bytes = 0;
        let file_type: Arc<dyn FileType> = match layout.format {
            OutputFormat::Avro => {
                // Parquet shares the schema and counts it; Avro keeps only its text.
                memory_bytes += schema.memory_bytes();
                Arc::new(Avro::new(id, &schema, codec).map_err(unfit)?)
            }
            OutputFormat::Parquet => {
                let parquet = Parquet::new(id, schema.clone(), codec).map_err(unfit)?;
                has_nested_json = parquet.has_nested_json();
                Arc::new(parquet)
            }
            OutputFormat::Json | OutputFormat::Bytes => unreachable!("lines have no row type"),
        };
        memory_bytes += file_type.memory_bytes();
        Ok(Self { memory_bytes, destination: Destination::Objects(file_type), schema, has_nested_json })
    }

    /// A misfit must not give the table a column of text, which all other rows would then conflict with.
    fn in_table(table: &Table, schema: Arc<Schema>, has_misfit: bool) -> Result<Self, DecodeError> {
        let (memory_bytes, fit) = match table.fit(schema.clone()) {
            Ok(Fit::Now(projection)) => (projection.memory_bytes(), Fit::Now(projection)),
            _ if has_misfit => return Err("has a number or a time that is outside the range of its column".into()),
            Ok(lacks) => (2 * schema.memory_bytes(), lacks),
            Err(cause) => return Err(DecodeError::Unusable(format!("has a schema that {cause:.400}"))),
        };
        Ok(Self { destination: Destination::Table(fit), schema, has_nested_json: false, memory_bytes })
    }
}

impl MemorySize for RowType {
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
