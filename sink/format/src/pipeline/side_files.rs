//! Connect's `.keys` and `.headers` objects, whose rows line up with those of the value object of the same stem.
//!
//! To keep them in line, all three objects of a record take their id from both of its schemas: where one is split,
//! so are the others.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use s3sink_api::layout::Layout;
use s3sink_api::spec::OutputFormat;
use s3sink_ledger::side_files::{HEADERS, KEYS, NO_VALUE};

use super::Row;
use super::input::DecodedValue;
use super::row_type::InputType;
use crate::avro::Avro;
use crate::cache::{Cache, MemorySize, Recent, SchemaCache};
use crate::compression::Codec;
use crate::datum::{NULL, PRESENT, Prefix, Value, check_utf8, push_bytes};
use crate::error::{DecodeError, ValueError};
use crate::file_type::{Encoder, FileType};
use crate::json;
use crate::lines::Lines;
use crate::parquet::Parquet;
use crate::record::Record;
use crate::schema::dialect::UNNAMED_RECORD;
use crate::schema::{ColumnTypes, Field, Kind, NodeId, Schema};
use crate::transform::push_nullable;

/// An allowance for a value's file type, which may be kept alive here after its own cache has let it go.
const VALUE_FILE_TYPE_BYTES: usize = 128 << 10;

/// How the object with this [`FileType::id`] is encoded, if it is a side file.
pub fn layout_of(layout: &Layout, id: &str) -> Option<Layout> {
    let files = layout.side_files.as_ref()?;
    let format = match id.split_once(':')?.0 {
        KEYS => files.keys?,
        HEADERS => files.headers?,
        _ => return None,
    };
    Some(layout.of_side_file(format))
}

pub struct SideFiles {
    keys: Option<Layout>,
    headers: Option<Layout>,
    file_types: Cache<FileTypes>,
}

impl SideFiles {
    pub fn new(layout: &Layout, cache: &SchemaCache) -> Option<Self> {
        let files = layout.side_files.as_ref()?;
        let [keys, headers] =
            [files.keys, files.headers].map(|format| format.map(|format| layout.of_side_file(format)));
        Some(Self { keys, headers, file_types: cache.section() })
    }

    pub fn longest_extension(&self) -> Option<String> {
        let keys = self.keys.as_ref().map(|layout| extension(KEYS, layout));
        keys.into_iter().chain(self.headers.as_ref().map(|layout| extension(HEADERS, layout))).max_by_key(String::len)
    }

    fn compile(&self, id: &str, value: Option<&Arc<dyn FileType>>, key: InputType<'_>) -> Result<FileTypes, String> {
        let value = value.filter(|file_type| file_type.id() != id);
        let value = value.map(|file_type| relabel(file_type.clone(), id.into(), file_type.extension().into()));
        let mut file_types = FileTypes { value, ..FileTypes::default() };
        if let Some(layout) = &self.keys {
            file_types.keys = Some(file_types.add(KEYS, id, layout, |schema| Ok(add_key(schema, key)))?);
        }
        if let Some(layout) = &self.headers {
            file_types.headers = Some(file_types.add(HEADERS, id, layout, add_headers)?);
        }
        Ok(file_types)
    }
}

fn extension(file: &str, layout: &Layout) -> String {
    format!(".{file}{}", super::extension(layout))
}

fn add_key(schema: &mut Schema, key: InputType<'_>) -> NodeId {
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
struct FileTypes {
    /// Only where the key's schema adds to the value's id.
    value: Option<Arc<dyn FileType>>,
    keys: Option<Arc<dyn FileType>>,
    headers: Option<Arc<dyn FileType>>,
    /// Whether a key's size as JSON must be checked, since the encoder could not refuse it later.
    has_nested_json: bool,
    memory_bytes: usize,
}

impl FileTypes {
    fn add(
        &mut self,
        file: &str,
        id: &str,
        layout: &Layout,
        add_type: impl FnOnce(&mut Schema) -> Result<NodeId, String>,
    ) -> Result<Arc<dyn FileType>, String> {
        let mut schema = Schema::default().in_dialect(layout.connect);
        schema.root = add_type(&mut schema)?;
        self.memory_bytes += 2 * schema.memory_bytes();
        let file_type: Arc<dyn FileType> = match layout.format {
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
        Ok(relabel(file_type, format!("{file}:{id}"), extension(file, layout)))
    }
}

impl MemorySize for FileTypes {
    fn memory_bytes(&self) -> usize {
        self.memory_bytes + self.value.as_ref().map_or(0, |_| VALUE_FILE_TYPE_BYTES)
    }
}

struct Relabelled {
    file_type: Arc<dyn FileType>,
    id: String,
    extension: String,
}

fn relabel(file_type: Arc<dyn FileType>, id: String, extension: String) -> Arc<dyn FileType> {
    Arc::new(Relabelled { file_type, id, extension })
}

impl FileType for Relabelled {
    fn id(&self) -> &str {
        &self.id
    }

    fn extension(&self) -> &str {
        &self.extension
    }

    fn block_bytes(&self) -> usize {
        self.file_type.block_bytes()
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        self.file_type.encoder()
    }

    fn memory_bytes(&self) -> usize {
        self.file_type.memory_bytes()
    }

    fn columns(&self) -> Option<&Arc<ColumnTypes>> {
        self.file_type.columns()
    }
}

/// A decoder's buffers.
#[derive(Default)]
pub struct SideRows {
    file_types: Recent<FileTypes>,
    /// The topic, in which an id has its meaning, and then the id.
    name: String,
    key: Vec<u8>,
    headers: Vec<u8>,
    text: String,
}

impl SideRows {
    /// The rows of a record: its value's, which a tombstone lacks, its key's and its headers'.
    pub fn make<'r>(
        &'r mut self,
        files: &'r SideFiles,
        topic: &str,
        value: Option<Row<'r>>,
        key: DecodedValue<'r>,
        record: &Record<'r>,
    ) -> Result<[Option<Row<'r>>; 3], DecodeError> {
        let typed_keys = files.keys.as_ref().filter(|layout| layout.format.has_schema());
        let input_type =
            typed_keys.map_or(InputType::Absent, |layout| InputType::of(layout.key_format, key.stored_type));
        self.name.clear();
        self.name.extend([topic, " ", value.as_ref().map_or(NO_VALUE, |row| row.shape.id())]);
        if typed_keys.is_some_and(|layout| layout.key_format.has_schema()) {
            self.name.extend(["+", input_type.id()]);
        }
        let (name, id) = (self.name.as_bytes(), &self.name[topic.len() + 1..]);
        let compile = || {
            files.compile(id, value.as_ref().map(|row| row.shape), input_type).map_err(|cause| {
                DecodeError::Unusable(format!("the key has a schema that its side file cannot hold: {cause:.300}"))
            })
        };
        let file_types = self.file_types.get_or(name, || files.file_types.get_or(name, compile))?;

        let about = |part: &str, error: ValueError| format!("the {part} {}", String::from(error));
        let key = files
            .keys
            .as_ref()
            .map(|layout| key_row(layout, key.value, record, file_types.has_nested_json, &mut self.key));
        let key = key.transpose().map_err(|error| about("key", error))?;
        let headers =
            files.headers.as_ref().map(|layout| headers_row(layout.format, record, &mut self.text, &mut self.headers));
        let headers = headers.transpose().map_err(|error| about("list of headers", error))?;
        let row = |file_type: &'r Option<Arc<dyn FileType>>, parts: Option<[&'r [u8]; 2]>| {
            Some(Row { shape: file_type.as_ref()?, parts: parts? })
        };
        let value = value.map(|row| Row { shape: file_types.value.as_ref().unwrap_or(row.shape), ..row });
        Ok([value, row(&file_types.keys, key), row(&file_types.headers, headers)])
    }
}

fn key_row<'r>(
    layout: &'r Layout,
    key: Value<'_>,
    record: &Record<'r>,
    has_nested_json: bool,
    out: &'r mut Vec<u8>,
) -> Result<[&'r [u8]; 2], ValueError> {
    out.clear();
    if layout.format == OutputFormat::Json || has_nested_json {
        json::push_value(key, out)?;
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
) -> Result<[&'r [u8]; 2], ValueError> {
    out.clear();
    if format == OutputFormat::Json {
        out.extend_from_slice(br#"{"headers":["#);
        for (index, (name, value)) in record.headers.enumerate() {
            out.extend((index > 0).then_some(b','));
            out.extend_from_slice(br#"{"key":"#);
            json::push_string(as_text(name, text), out);
            out.extend_from_slice(br#","value":"#);
            json::push_value(value.map_or(Value::Null, |value| Value::Text(as_text(value, text))), out)?;
            out.push(b'}');
        }
        return Ok([out, b"]}\n"]);
    }
    let prefix = Prefix::reserve(out);
    let mut count = 0;
    for (name, value) in record.headers {
        push_bytes(as_text(name, text), out);
        out.push(if value.is_some() { PRESENT } else { NULL });
        if let Some(value) = value {
            push_bytes(as_text(value, text), out);
        }
        ValueError::check_row(out)?;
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
