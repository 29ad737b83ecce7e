//! Reads one side of a record, its key or its value, in the format that the layout gives it.

use std::sync::Arc;

use s3sink_api::spec::{ConnectOptions, InputFormat};

use super::cache::{Cache, Recent, Weighed};
use crate::decode::datum::{self, Datum, Input};
use crate::decode::from_json::{Converter, Style};
use crate::decode::json::{self, Span, Wanted};
use crate::decode::protobuf::Messages;
use crate::decode::{Misfit, Scratch, Value};
use crate::registry::{Document, Refusal, Schemas};
use crate::schema::dialect::Defaults;
use crate::schema::{self, Kind, NodeId, Schema};

/// A zero byte and the schema's id.
const FRAME_BYTES: usize = 5;
const MAX_MESSAGE_INDEXES: i64 = 64;

/// What is to become of JSON that is read.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It stays text. Other formats will become JSON text too.
    Text,
    /// It is converted by its own schema, if it has one.
    Typed,
    /// It stays text for now, and `output.columns` converts it later.
    Columns,
}

pub struct Side {
    format: InputFormat,
    purpose: Purpose,
    connect: Option<ConnectOptions>,
    wanted: Wanted,
    wanted_count: usize,
    /// The `schema` and `payload` of Connect's JSON.
    connect_members: Wanted,
    schemas: Schemas,
    sources: Cache<Source>,
}

/// A writer's schema, ready to read with.
pub struct Source {
    /// Names the schema in the ledger.
    pub id: String,
    pub schema: Arc<Schema>,
    pub root: NodeId,
    reader: Reader,
    defaults: Defaults,
}

enum Reader {
    /// A schema that is a union at the top stands for several kinds of record, each a source of its own.
    Avro {
        branches: Vec<Source>,
    },
    Protobuf(Messages),
    Json(Style),
    JsonText,
}

impl Source {
    pub fn of_json(id: String, schema: Schema, style: Style) -> Self {
        Self::new(id, schema, Reader::Json(style))
    }

    fn new(id: String, schema: Schema, reader: Reader) -> Self {
        Self { id, defaults: Defaults::of(&schema), root: schema.root, schema: Arc::new(schema), reader }
    }

    pub fn value<'a>(&'a self, bytes: &'a [u8]) -> Value<'a> {
        Value::Typed(Datum { schema: &self.schema, node: self.root, bytes })
    }
}

impl Weighed for Source {
    fn memory_bytes(&self) -> usize {
        self.schema.memory_bytes()
            + if let Reader::Protobuf(messages) = &self.reader { messages.memory_bytes() } else { 0 }
    }
}

/// A decoder's buffers for one side.
pub struct Buffers {
    sources: Recent<Source>,
    datum: Vec<u8>,
    found: Vec<Span>,
}

#[derive(Clone, Copy)]
pub struct Read<'r> {
    pub value: Value<'r>,
    /// For a typed value.
    pub source: Option<&'r Source>,
    /// For JSON.
    pub found: &'r [Span],
}

impl<'r> Read<'r> {
    pub const NULL: Self = Self { value: Value::Null, source: None, found: &[] };

    fn typed(source: &'r Source, bytes: &'r [u8]) -> Self {
        match source.schema[source.root] {
            Kind::Null => Self::NULL,
            _ => Self { value: source.value(bytes), source: Some(source), found: &[] },
        }
    }
}

impl<T: Into<String>> From<T> for Refusal {
    fn from(cause: T) -> Self {
        Self::Bad(cause.into())
    }
}

impl Side {
    pub fn new(
        format: InputFormat,
        purpose: Purpose,
        connect: Option<ConnectOptions>,
        paths: &[Vec<String>],
        schemas: &Schemas,
    ) -> Self {
        Self {
            format,
            purpose,
            connect,
            wanted: Wanted::new(paths),
            wanted_count: paths.len(),
            connect_members: Wanted::new(&[vec!["schema".into()], vec!["payload".into()]]),
            schemas: schemas.clone(),
            sources: Cache::default(),
        }
    }

    pub fn buffers(&self) -> Buffers {
        Buffers { sources: Recent::default(), datum: Vec::new(), found: vec![Span::MISSING; self.wanted_count] }
    }

    /// A cause is phrased to follow "the key" or "the value".
    #[inline]
    pub fn read<'r>(
        &self,
        bytes: Option<&'r [u8]>,
        buffers: &'r mut Buffers,
        scratch: &mut Scratch,
    ) -> Result<Read<'r>, Refusal> {
        let Some(bytes) = bytes else { return Ok(Read::NULL) };
        match self.format {
            InputFormat::Json => self.read_json(bytes, &mut buffers.found),
            InputFormat::Bytes => Ok(Read { value: Value::Bytes(bytes), ..Read::NULL }),
            InputFormat::String => match simdutf8::basic::from_utf8(bytes) {
                Ok(_) => Ok(Read { value: Value::Text(bytes), ..Read::NULL }),
                Err(_) => Err("is not UTF-8 text; for binary data use format: Bytes".into()),
            },
            InputFormat::ConnectJson => self.read_connect(bytes, buffers, scratch),
            InputFormat::Avro | InputFormat::Protobuf | InputFormat::JsonSchema => {
                self.read_framed(bytes, buffers, scratch)
            }
        }
    }

    #[inline]
    fn read_json<'r>(&self, bytes: &'r [u8], found: &'r mut [Span]) -> Result<Read<'r>, Refusal> {
        let text = json::checked_text(bytes)?;
        // Converting to columns checks the syntax and finds the paths anyway.
        if self.purpose != Purpose::Columns {
            json::scan(text, &self.wanted, found)?;
        }
        Ok(Read { value: Value::Json(text), source: None, found })
    }

    fn read_connect<'r>(
        &self,
        bytes: &'r [u8],
        buffers: &'r mut Buffers,
        scratch: &mut Scratch,
    ) -> Result<Read<'r>, Refusal> {
        let (text, mut members) = (json::checked_text(bytes)?, [Span::MISSING; 2]);
        json::scan(text, &self.connect_members, &mut members)?;
        let [Some(definition), Some(payload)] = members.map(|span| span.of(text)) else {
            return Err("lacks Connect's schema and payload; for plain JSON use format: Json".into());
        };
        match (definition, payload) {
            (_, b"null") => return Ok(Read::NULL),
            (b"null", _) if self.purpose == Purpose::Text => return self.read_json(payload, &mut buffers.found),
            _ => {}
        }
        let source = buffers.sources.get_or(definition, || {
            self.sources
                .get(definition)
                .unwrap_or_else(|| self.sources.insert(definition, compile_connect(definition, self.connect)))
        })?;
        convert(source, Style::Connect, payload, &mut buffers.datum, scratch)
    }

    fn read_framed<'r>(
        &self,
        bytes: &'r [u8],
        buffers: &'r mut Buffers,
        scratch: &mut Scratch,
    ) -> Result<Read<'r>, Refusal> {
        let [0, a, b, c, d, ref rest @ ..] = *bytes else {
            return Err("is not in Confluent's wire format, which starts with a zero byte and a schema's id".into());
        };
        let (id, mut body) = (u32::from_be_bytes([a, b, c, d]), Input(rest));
        if self.format == InputFormat::Protobuf {
            message_indexes(&mut body, |_| {})?;
        }
        let (frame, body) = (&bytes[..bytes.len() - body.0.len()], body.0);
        let source = buffers.sources.get_or(frame, || {
            let compiled = match self.sources.get(frame) {
                Some(compiled) => compiled,
                None => self.sources.insert(frame, self.compile(id, &*self.schemas.get(id)?, &frame[FRAME_BYTES..])),
            };
            compiled.map_err(Refusal::Bad)
        })?;
        match &source.reader {
            Reader::JsonText => self.read_json(body, &mut buffers.found),
            Reader::Json(style) => convert(source, *style, json::checked_text(body)?, &mut buffers.datum, scratch),
            Reader::Protobuf(messages) => {
                messages.convert(body, scratch, &mut buffers.datum)?;
                Ok(Read::typed(source, &buffers.datum))
            }
            Reader::Avro { branches } => {
                datum::check(&source.schema, body, scratch)?;
                let mut input = Input(body);
                if !source.defaults.is_empty() {
                    buffers.datum.clear();
                    source.defaults.fill(&source.schema, source.schema.root, &mut input, &mut buffers.datum)?;
                    input = Input(&buffers.datum);
                }
                let source = if branches.is_empty() { source } else { input.choice(branches)? };
                Ok(Read::typed(source, input.0))
            }
        }
    }

    #[cold]
    fn compile(&self, id: u32, document: &Document, indexes: &[u8]) -> Result<Source, String> {
        if document.format != self.format {
            return Err(format!(
                "names schema {id}, which is {:?}, not {:?}; correct spec.input",
                document.format, self.format
            ));
        }
        let source = match self.format {
            InputFormat::Avro => {
                schema::avro::translate(document).map(|schema| avro_source(id, schema.in_dialect(self.connect)))
            }
            InputFormat::Protobuf => {
                let mut path = Vec::new();
                message_indexes(&mut Input(indexes), |index| path.push(index))?;
                let name = path.iter().fold(id.to_string(), |name, index| format!("{name}.{index}"));
                let translated = schema::protobuf::translate(document, &path, self.purpose == Purpose::Text);
                translated.map(|(schema, messages)| {
                    Source::new(name, schema.in_dialect(self.connect), Reader::Protobuf(messages))
                })
            }
            _ if self.purpose == Purpose::Typed => schema::json_schema::translate(document)
                .map(|schema| Source::of_json(id.to_string(), schema.in_dialect(self.connect), Style::JsonSchema)),
            _ => Ok(Source::new(id.to_string(), Schema::default(), Reader::JsonText)),
        };
        source.map_err(|cause| format!("names schema {id}, which cannot be used: {cause:.300}"))
    }
}

fn avro_source(id: u32, schema: Schema) -> Source {
    let whole = Source::new(id.to_string(), schema, Reader::Avro { branches: Vec::new() });
    let Kind::Union(roots) = &whole.schema[whole.root] else { return whole };
    let branch = |(index, &root)| Source {
        id: format!("{id}.{index}"),
        schema: whole.schema.clone(),
        defaults: Defaults::default(),
        root,
        reader: Reader::Avro { branches: Vec::new() },
    };
    Source { reader: Reader::Avro { branches: roots.iter().enumerate().map(branch).collect() }, ..whole }
}

#[cold]
fn compile_connect(definition: &[u8], connect: Option<ConnectOptions>) -> Result<Source, String> {
    let schema = schema::connect::translate(definition, connect)
        .map_err(|cause| format!("has a schema that cannot be used: {cause:.300}"))?;
    Ok(Source::of_json(format!("{:032x}", schema::fingerprint(definition)), schema, Style::Connect))
}

fn convert<'r>(
    source: &'r Source,
    style: Style,
    text: &[u8],
    out: &'r mut Vec<u8>,
    scratch: &mut Scratch,
) -> Result<Read<'r>, Refusal> {
    Converter { schema: &source.schema, style, stored_elsewhere: &[], finding: None, scratch, out }.convert(text)?;
    Ok(Read::typed(source, out))
}

/// Reads the path to a message type within its file. An empty path is short for the first message.
fn message_indexes(input: &mut Input<'_>, mut take: impl FnMut(usize)) -> Result<(), Misfit> {
    match input.long()? {
        0 => take(0),
        count @ 1..=MAX_MESSAGE_INDEXES => {
            (0..count).try_for_each(|_| input.long().map(|index| take(index as usize)))?
        }
        _ => return Err("has no valid Protobuf message indexes after its schema's id".into()),
    }
    Ok(())
}
