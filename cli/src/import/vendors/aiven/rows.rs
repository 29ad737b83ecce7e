//! The format of the objects, and the envelope in which a row has the value beside the key, the offset and the time.

use s3sink_api::spec::{InputFormat, OutputFormat};
use serde_json::{Value, json};

use crate::import::converters;
use crate::import::draft::Draft;
use crate::import::formats::{self, StoredParts};

const TYPE: &str = "format.output.type";
const COMPRESSION: &str = "file.compression.type";
const ISO_MILLISECONDS: &str = "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'";

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Key,
    Value,
    Offset,
    Timestamp,
    Headers,
}

const FIELDS: [(&str, Field); 5] = [
    ("key", Field::Key),
    ("value", Field::Value),
    ("offset", Field::Offset),
    ("timestamp", Field::Timestamp),
    ("headers", Field::Headers),
];

#[derive(Clone, Copy)]
struct Codec {
    /// None if the sink cannot write lines in it.
    name: Option<&'static str>,
    extension: &'static str,
}

const NONE: Codec = Codec { name: Some("None"), extension: "" };
const GZIP: Codec = Codec { name: Some("Gzip"), extension: ".gz" };
const CODECS: [(&str, Codec); 4] = [
    ("none", NONE),
    ("gzip", GZIP),
    ("zstd", Codec { name: Some("Zstd"), extension: ".zst" }),
    ("snappy", Codec { name: None, extension: ".snappy" }),
];

pub struct Rows {
    format: OutputFormat,
    /// None is the default, which is gzip for all but Parquet.
    codec: Option<Codec>,
    codec_key: &'static str,
    fields: Vec<(&'static str, Field)>,
    fields_key: &'static str,
    has_envelope: bool,
}

impl Rows {
    pub fn read(draft: &mut Draft) -> Option<Self> {
        let fields_key = draft.spelling(&["format.output.fields", "output_fields"]);
        let mut fields = Vec::new();
        for name in draft.list(fields_key) {
            match FIELDS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(&name)) {
                Some(field) => fields.extend((!fields.contains(&field)).then_some(field)),
                None => {
                    draft.block(fields_key, format_args!("{name:?} is not key, value, offset, timestamp or headers"))
                }
            }
        }
        if fields.is_empty() {
            fields.push(("value", Field::Value));
        }
        let codec_key = draft.spelling(&[COMPRESSION, "output_compression"]);
        let codec = draft.choice(codec_key, &CODECS);
        let has_envelope = draft.flag("format.output.envelope") != Some(false);
        let format = read_format(draft, fields == [("value", Field::Value)])?;
        Some(Self { format, codec, codec_key, fields, fields_key, has_envelope })
    }

    fn has(&self, wanted: Field) -> bool {
        self.fields.iter().any(|&(_, field)| field == wanted)
    }

    /// How names end if no template says so.
    pub fn default_extension(&self) -> String {
        let format = if self.format == OutputFormat::Avro { ".avro" } else { "" };
        format!("{format}{}", self.codec.unwrap_or(GZIP).extension)
    }

    pub fn map_formats(&self, draft: &mut Draft, has_key_folder: bool) -> StoredParts {
        let stored = StoredParts { keys: self.has(Field::Key) || has_key_folder, headers: self.has(Field::Headers) };
        let value = converters::map(draft, "value");
        let key = if stored.keys { converters::map(draft, "key") } else { None };
        draft.set("output.format", json!(self.format));
        self.map_compression(draft);
        draft.set("output.dialect", "Connect");
        match self.format {
            OutputFormat::Json => {
                formats::map_union_names(draft, "value", value);
                formats::map_union_names(draft, "key", key);
            }
            OutputFormat::Bytes if value.is_some_and(|value| value != InputFormat::Bytes) => {
                draft.block(TYPE, "csv works only with ByteArrayConverter; use --set value.converter=ByteArrayConverter");
            }
            OutputFormat::Bytes => {}
            _ if value == Some(InputFormat::Json) || (self.has(Field::Key) && key == Some(InputFormat::Json)) => draft.block(
                TYPE,
                format_args!("the connector cannot write this from JSON with no schema; check the converters, or import with --set {TYPE}=jsonl, then set spec.output.format and declare spec.output.columns"),
            ),
            _ => {}
        }
        self.check_fields(draft);
        stored
    }

    fn map_compression(&self, draft: &mut Draft) {
        let codec = match self.format {
            OutputFormat::Json | OutputFormat::Bytes => self.codec.unwrap_or(GZIP).name,
            // Parquet's writer reads only the newer key.
            OutputFormat::Parquet => {
                self.codec.filter(|_| self.codec_key == COMPRESSION).unwrap_or(NONE).name.or(Some("Snappy"))
            }
            OutputFormat::Avro => return self.map_avro_codec(draft),
        };
        formats::set_codec(draft, self.codec_key, self.format, codec);
    }

    fn map_avro_codec(&self, draft: &mut Draft) {
        if self.codec.unwrap_or(GZIP).name != NONE.name {
            draft.block(self.codec_key, format_args!("the connector compresses each Avro file as a whole, by default with gzip, and s3sink only its blocks; to move to plain Avro files, use --set {COMPRESSION}=none --set avro.codec=deflate"));
        }
        let codecs = [
            ("null", Some("None")),
            ("deflate", Some("Deflate")),
            ("snappy", Some("Snappy")),
            ("zstandard", Some("Zstd")),
            ("bzip2", None),
            ("xz", None),
        ];
        if let Some(codec) = draft.choice("avro.codec", &codecs) {
            formats::set_codec(draft, "avro.codec", OutputFormat::Avro, codec);
        }
    }

    fn check_fields(&self, draft: &mut Draft) {
        if !self.has(Field::Value) {
            draft.block(self.fields_key, "lacks value, and s3sink's rows always have it");
        } else if !self.has_envelope && self.fields.len() > 1 {
            draft.block("format.output.envelope", "false goes with one field only, as it does in the connector");
        }
        if !self.has(Field::Headers) {
            return;
        }
        converters::inherit(draft, "header.converter");
        let is_base64 = draft.raw("header.converter").is_some_and(|class| class.contains("ByteArray"));
        if self.format != OutputFormat::Json || !is_base64 {
            let rest: Vec<_> = self.fields.iter().map(|(name, _)| *name).filter(|&name| name != "headers").collect();
            draft.block(
                self.fields_key,
                format_args!("s3sink stores headers as a list with values in bytes, as the connector does only for jsonl with header.converter=ByteArrayConverter; use --set for that, or --set {}={}", self.fields_key, rest.join(",")),
            );
        }
    }

    /// Comes after the connector's own transforms, which see the bare value.
    pub fn wrap(&self, draft: &mut Draft) {
        let input = |side: &str| serde_json::from_value(draft.get(&format!("input.{side}.format"))?.clone()).ok();
        let (value, key): (Option<InputFormat>, Option<InputFormat>) = (input("value"), input("key"));
        // Avro and Parquet need a record, so the connector wraps any other value regardless.
        let needs_columns = self.format.has_schema() && value.is_some_and(|value| !value.has_fields());
        if self.format != OutputFormat::Bytes && (self.has_envelope || needs_columns) {
            let mut steps = draft.get("transforms").and_then(Value::as_array).cloned().unwrap_or_default();
            steps.push(json!({"hoist": {"name": "value"}}));
            self.fields.iter().for_each(|&(name, field)| steps.extend(self.steps(draft, name, field)));
            draft.set("transforms", steps);
        }
        if needs_columns {
            self.declare_columns(draft, value, key);
        }
        if draft.get("errors.onTombstone").is_some() {
            return;
        }
        if self.has(Field::Key) {
            draft.set("errors.onTombstone", "Write");
        } else {
            draft.set("errors.onTombstone", "Skip");
            draft.note(
                self.fields_key,
                "a tombstone is skipped and counted, where the connector writes a row with no value and no key",
            );
        }
    }

    fn steps(&self, draft: &mut Draft, name: &str, field: Field) -> Vec<Value> {
        let add = |from: &str| json!({"add": {"name": name, "from": from}});
        match field {
            Field::Value => Vec::new(),
            Field::Key => vec![add("Key")],
            Field::Offset => vec![add("Offset")],
            Field::Headers => vec![add("Headers")],
            Field::Timestamp if self.format == OutputFormat::Json => {
                draft.note(
                    self.fields_key,
                    "a timestamp always has its milliseconds, where the connector leaves out .000",
                );
                vec![add("Timestamp"), json!({"cast": {"path": name, "type": "string", "pattern": ISO_MILLISECONDS}})]
            }
            Field::Timestamp => vec![add("Timestamp"), json!({"cast": {"path": name, "type": "bigint"}})],
        }
    }

    /// For values that are text or bytes, and so bring no schema.
    fn declare_columns(&self, draft: &mut Draft, value: Option<InputFormat>, key: Option<InputFormat>) {
        if self.has(Field::Key) && key.is_some_and(InputFormat::has_schema) {
            draft.block(
                self.fields_key,
                "has a key with a schema beside a value with none, which s3sink cannot put in one row",
            );
        }
        let of = |format| if format == Some(InputFormat::Bytes) { "binary" } else { "string" };
        let column = |&(name, field): &(&str, Field)| {
            let kind = match field {
                Field::Key => of(key),
                Field::Value => of(value),
                _ => "bigint",
            };
            json!({"name": name, "type": kind})
        };
        draft.set("output.columns", self.fields.iter().map(column).collect::<Vec<_>>());
    }
}

fn read_format(draft: &mut Draft, has_only_value: bool) -> Option<OutputFormat> {
    let formats = [
        ("csv", Some(OutputFormat::Bytes)),
        ("json", None),
        ("jsonl", Some(OutputFormat::Json)),
        ("avro", Some(OutputFormat::Avro)),
        ("parquet", Some(OutputFormat::Parquet)),
    ];
    let format = if draft.peek(TYPE).is_some() { draft.choice(TYPE, &formats)? } else { Some(OutputFormat::Bytes) };
    let problem = match format {
        None => "json makes one array of each object's rows, and s3sink writes a row on each line",
        Some(OutputFormat::Bytes) => {
            let is_plain = draft.choice("format.output.fields.value.encoding", &[("none", true), ("base64", false)]);
            if has_only_value && is_plain == Some(true) {
                return format;
            }
            "csv, the default, is supported only for the value alone with format.output.fields.value.encoding=none, since s3sink writes no columns of base64"
        }
        Some(_) => return format,
    };
    draft.block(TYPE, format_args!("{problem}; to move to JSON lines, use --set {TYPE}=jsonl"));
    None
}
