//! Connect's `.keys` and `.headers` objects, whose rows line up with those of the value object of the same stem.
//!
//! To keep them in line, all three objects of a record take their id from both of its schemas: where one is split,
//! so are the others.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use s3sink_api::layout::Layout;
use s3sink_api::spec::OutputFormat;

use super::cache::{Cache, Recent, Weighed};
use super::input::Read;
use super::parts::push_nullable;
use super::plan::Typing;
use super::{Encoder, Row, Shape};
use crate::decode::datum::check_utf8;
use crate::decode::{Misfit, Value};
use crate::encode::avro::{self, Avro};
use crate::encode::compress::Codec;
use crate::encode::datum::{NULL, PRESENT, Prefix, push_bytes};
use crate::encode::json_text;
use crate::encode::lines::Lines;
use crate::encode::parquet::{self, Parquet};
use crate::record::Record;
use crate::schema::dialect::UNNAMED_RECORD;
use crate::schema::{Field, Kind, NodeId, Schema};

const KEYS: &str = "keys";
const HEADERS: &str = "headers";
/// Stands in an id for the value that a tombstone lacks.
const NO_VALUE: &str = "none";
/// An allowance for a value's shape, which may be kept alive here after its own cache has let it go.
const VALUE_SHAPE_BYTES: usize = 128 << 10;

/// How the object with this [`Shape::id`] is encoded, if it is a side file.
pub fn layout_of(layout: &Layout, id: &str) -> Option<Layout> {
    let files = layout.side_files.as_ref()?;
    let format = match id.split_once(':')?.0 {
        KEYS => files.keys?,
        HEADERS => files.headers?,
        _ => return None,
    };
    Some(layout.of_side_file(format))
}

/// Whether the rows of the object with this id are records that another object has too.
pub fn repeats_records(id: &str) -> bool {
    id.split_once(':').is_some_and(|(file, rest)| file == HEADERS || (file == KEYS && !rest.starts_with(NO_VALUE)))
}

pub struct SideFiles {
    keys: Option<Layout>,
    headers: Option<Layout>,
    shapes: Cache<Shapes>,
}

impl SideFiles {
    pub fn new(layout: &Layout) -> Option<Self> {
        let files = layout.side_files.as_ref()?;
        let [keys, headers] =
            [files.keys, files.headers].map(|format| format.map(|format| layout.of_side_file(format)));
        Some(Self { keys, headers, shapes: Cache::default() })
    }

    pub fn longest_extension(&self) -> Option<String> {
        let keys = self.keys.as_ref().map(|layout| extension(KEYS, layout));
        keys.into_iter().chain(self.headers.as_ref().map(|layout| extension(HEADERS, layout))).max_by_key(String::len)
    }

    fn compile(&self, id: &str, value: Option<&Arc<dyn Shape>>, key: Typing<'_>) -> Result<Shapes, String> {
        let value = value.filter(|shape| shape.id() != id);
        let value = value.map(|shape| relabel(shape.clone(), id.into(), shape.extension().into()));
        let mut shapes = Shapes { value, ..Shapes::default() };
        if let Some(layout) = &self.keys {
            shapes.keys = Some(shapes.add(KEYS, id, layout, |schema| Ok(add_key(schema, key)))?);
        }
        if let Some(layout) = &self.headers {
            shapes.headers = Some(shapes.add(HEADERS, id, layout, add_headers)?);
        }
        Ok(shapes)
    }
}

fn extension(file: &str, layout: &Layout) -> String {
    match layout.format {
        OutputFormat::Json | OutputFormat::Bytes => format!(".{file}{}", Lines::of(layout).extension()),
        OutputFormat::Avro => format!(".{file}{}", avro::EXTENSION),
        OutputFormat::Parquet => format!(".{file}{}", parquet::extension(Codec::of(layout))),
    }
}

fn add_key(schema: &mut Schema, key: Typing<'_>) -> NodeId {
    match key.add_type(schema) {
        Some(key) => schema.nullable(key),
        // A null key brings no schema. A union of one, so that its row is not empty.
        None => {
            let null = schema.add(Kind::Null);
            schema.add(Kind::Union(vec![null]))
        }
    }
}

fn add_headers(schema: &mut Schema) -> Result<NodeId, String> {
    let fields =
        vec![Field::new("key", schema.add(Kind::String)), Field::new("value", schema.add_nullable(Kind::String))];
    let header = schema.add_record(UNNAMED_RECORD, fields)?;
    Ok(schema.add(Kind::Array(header)))
}

#[derive(Default)]
struct Shapes {
    /// Only where the key's schema adds to the value's id.
    value: Option<Arc<dyn Shape>>,
    keys: Option<Arc<dyn Shape>>,
    headers: Option<Arc<dyn Shape>>,
    /// Whether a key's size as JSON must be checked, since the encoder could not refuse it later.
    has_nested_json: bool,
    memory_bytes: usize,
}

impl Shapes {
    fn add(
        &mut self,
        file: &str,
        id: &str,
        layout: &Layout,
        add_type: impl FnOnce(&mut Schema) -> Result<NodeId, String>,
    ) -> Result<Arc<dyn Shape>, String> {
        let mut schema = Schema::default().in_dialect(layout.connect);
        schema.root = add_type(&mut schema)?;
        self.memory_bytes += 2 * schema.memory_bytes();
        let shape: Arc<dyn Shape> = match layout.format {
            OutputFormat::Json | OutputFormat::Bytes => Arc::new(Lines::of(layout)),
            OutputFormat::Avro => Arc::new(Avro::new(String::new(), &schema, Codec::of(layout))?),
            OutputFormat::Parquet => {
                let (record, column) = if file == KEYS { ("RecordKey", "key") } else { ("RecordHeaders", HEADERS) };
                schema.root = schema.add_record(record, vec![Field::new(column, schema.root)])?;
                let parquet = Parquet::new(String::new(), schema.into(), Codec::of(layout))?;
                self.has_nested_json |= parquet.has_nested_json();
                self.memory_bytes += parquet.memory_bytes();
                Arc::new(parquet)
            }
        };
        Ok(relabel(shape, format!("{file}:{id}"), extension(file, layout)))
    }
}

impl Weighed for Shapes {
    fn memory_bytes(&self) -> usize {
        self.memory_bytes + self.value.as_ref().map_or(0, |_| VALUE_SHAPE_BYTES)
    }
}

struct Relabelled {
    shape: Arc<dyn Shape>,
    id: String,
    extension: String,
}

fn relabel(shape: Arc<dyn Shape>, id: String, extension: String) -> Arc<dyn Shape> {
    Arc::new(Relabelled { shape, id, extension })
}

impl Shape for Relabelled {
    fn id(&self) -> &str {
        &self.id
    }

    fn extension(&self) -> &str {
        &self.extension
    }

    fn block_bytes(&self) -> usize {
        self.shape.block_bytes()
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        self.shape.encoder()
    }

    fn memory_bytes(&self) -> usize {
        self.shape.memory_bytes()
    }
}

/// A decoder's buffers.
#[derive(Default)]
pub struct SideRows {
    shapes: Recent<Shapes>,
    id: String,
    key: Vec<u8>,
    headers: Vec<u8>,
    text: String,
}

impl SideRows {
    /// The rows of a record: its value's, which a tombstone lacks, its key's and its headers'.
    pub fn make<'r>(
        &'r mut self,
        files: &'r SideFiles,
        value: Option<Row<'r>>,
        key: Read<'r>,
        record: &Record<'r>,
    ) -> Result<[Option<Row<'r>>; 3], String> {
        let typed_keys = files.keys.as_ref().filter(|layout| layout.format.has_schema());
        let typing = typed_keys.map_or(Typing::Absent, |layout| Typing::of(layout.key_format, key.source));
        self.id.clear();
        self.id.push_str(value.as_ref().map_or(NO_VALUE, |row| row.shape.id()));
        if typed_keys.is_some_and(|layout| layout.key_format.has_schema()) {
            self.id.extend(["+", typing.id()]);
        }
        let id = self.id.as_bytes();
        let compile = || files.shapes.insert(id, files.compile(&self.id, value.as_ref().map(|row| row.shape), typing));
        let shapes = self.shapes.get_or(id, || files.shapes.get(id).unwrap_or_else(compile));
        let shapes =
            shapes.map_err(|cause| format!("the key has a schema that its side file cannot hold: {cause:.300}"))?;

        let about = |part: &str, misfit: Misfit| format!("the {part} {}", String::from(misfit));
        let key =
            files.keys.as_ref().map(|layout| key_row(layout, key.value, record, shapes.has_nested_json, &mut self.key));
        let key = key.transpose().map_err(|misfit| about("key", misfit))?;
        let headers =
            files.headers.as_ref().map(|layout| headers_row(layout.format, record, &mut self.text, &mut self.headers));
        let headers = headers.transpose().map_err(|misfit| about("list of headers", misfit))?;
        let row = |shape: &'r Option<Arc<dyn Shape>>, parts: Option<[&'r [u8]; 2]>| {
            Some(Row { shape: shape.as_ref()?, parts: parts? })
        };
        let value = value.map(|row| Row { shape: shapes.value.as_ref().unwrap_or(row.shape), ..row });
        Ok([value, row(&shapes.keys, key), row(&shapes.headers, headers)])
    }
}

fn key_row<'r>(
    layout: &'r Layout,
    key: Value<'_>,
    record: &Record<'r>,
    has_nested_json: bool,
    out: &'r mut Vec<u8>,
) -> Result<[&'r [u8]; 2], Misfit> {
    out.clear();
    if layout.format == OutputFormat::Json || has_nested_json {
        json_text::push_value(key, out)?;
    }
    Ok(match layout.format {
        OutputFormat::Json => [out, b"\n"],
        OutputFormat::Bytes => {
            [record.key.unwrap_or_default(), layout.separator.as_deref().unwrap_or_default().as_bytes()]
        }
        OutputFormat::Avro | OutputFormat::Parquet => {
            out.clear();
            push_nullable(key, out);
            [out, b""]
        }
    })
}

fn headers_row<'r>(
    format: OutputFormat,
    record: &Record<'_>,
    text: &mut String,
    out: &'r mut Vec<u8>,
) -> Result<[&'r [u8]; 2], Misfit> {
    out.clear();
    if format == OutputFormat::Json {
        out.extend_from_slice(br#"{"headers":["#);
        for (index, (name, value)) in record.headers.enumerate() {
            out.extend((index > 0).then_some(b','));
            out.extend_from_slice(br#"{"key":"#);
            json_text::push_string(as_text(name, text), out);
            out.extend_from_slice(br#","value":"#);
            json_text::push_value(value.map_or(Value::Null, |value| Value::Text(as_text(value, text))), out)?;
            out.push(b'}');
        }
        return Ok([out, b"]}\n"]);
    }
    let (prefix, mut count) = (Prefix::reserve(out), 0);
    for (name, value) in record.headers {
        push_bytes(as_text(name, text), out);
        out.push(if value.is_some() { PRESENT } else { NULL });
        value.into_iter().for_each(|value| push_bytes(as_text(value, text), out));
        Misfit::check_row(out)?;
        count += 1;
    }
    prefix.end_items(count, out);
    Ok([out, b""])
}

/// The column is text, so other bytes become base64: nothing is lost, and a binary header stops no partition.
fn as_text<'a>(bytes: &'a [u8], text: &'a mut String) -> &'a [u8] {
    if check_utf8(bytes).is_ok() {
        return bytes;
    }
    text.clear();
    STANDARD.encode_string(bytes, text);
    text.as_bytes()
}
