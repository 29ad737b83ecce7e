//! `spec.output` from the format classes of Confluent's connector.

use s3sink_api::spec::{InputFormat, OutputFormat};
use serde_json::json;

use super::converters;
use super::draft::Draft;
use super::vendors::Vendor;

const HEADER_CONVERTERS: [(&str, ()); 2] = [
    ("org.apache.kafka.connect.storage.SimpleHeaderConverter", ()),
    ("org.apache.kafka.connect.storage.StringConverter", ()),
];
const FORMATS: [(&str, OutputFormat); 4] = [
    ("io.confluent.connect.s3.format.json.JsonFormat", OutputFormat::Json),
    ("io.confluent.connect.s3.format.avro.AvroFormat", OutputFormat::Avro),
    ("io.confluent.connect.s3.format.parquet.ParquetFormat", OutputFormat::Parquet),
    ("io.confluent.connect.s3.format.bytearray.ByteArrayFormat", OutputFormat::Bytes),
];

/// What the connector stores beside values, or names its folders after.
#[derive(Clone, Copy)]
pub struct StoredParts {
    pub keys: bool,
    pub headers: bool,
}

pub fn map(draft: &mut Draft) -> StoredParts {
    let stored = StoredParts {
        keys: draft.flag("store.kafka.keys") == Some(true),
        headers: draft.flag("store.kafka.headers") == Some(true),
    };
    let value = converters::map(draft, "value");
    let key = if stored.keys { converters::map(draft, "key") } else { None };

    let format = draft.required("format.class").and_then(|_| draft.class("format.class", &FORMATS));
    if let Some(format) = format {
        draft.set("output.format", json!(format));
        map_compression(draft, format);
    }
    draft.set("output.dialect", "Connect");
    map_names(draft, format);
    let keys = if stored.keys { map_side_file(draft, "keys", &FORMATS, format) } else { None };
    if stored.headers {
        map_side_file(draft, "headers", &FORMATS[..3], format);
        converters::inherit(draft, "header.converter");
        draft.class("header.converter", &HEADER_CONVERTERS);
        draft.note("store.kafka.headers", "header values are stored as they are, where Connect would make 7 of 007");
    }
    if let Some((input, output)) = value.zip(format) {
        check_values(draft, input, output);
    }
    if key == Some(InputFormat::Json) && keys.is_some_and(OutputFormat::has_schema) {
        draft.warn(
            "keys.format.class",
            "a key with no schema is stored as its JSON text, not as Connect's Anything record",
        );
    }
    map_json_spelling(draft, [("value", value, format), ("key", key, keys)]);
    stored
}

fn map_compression(draft: &mut Draft, format: OutputFormat) {
    let (key, codecs): (_, &[(&str, Option<&str>)]) = match format {
        OutputFormat::Json | OutputFormat::Bytes => {
            ("s3.compression.type", &[("none", Some("None")), ("gzip", Some("Gzip"))])
        }
        OutputFormat::Avro => (
            "avro.codec",
            &[("null", Some("None")), ("deflate", Some("Deflate")), ("snappy", Some("Snappy")), ("bzip2", None)],
        ),
        OutputFormat::Parquet => (
            "parquet.codec",
            &[
                ("none", Some("None")),
                ("snappy", Some("Snappy")),
                ("gzip", Some("Gzip")),
                ("zstd", Some("Zstd")),
                ("lz4", None),
                ("lz4_raw", None),
                ("brotli", None),
                ("lzo", None),
            ],
        ),
    };
    let Some(codec) = draft.choice(key, codecs) else { return };
    if set_codec(draft, key, format, codec) == "Gzip"
        && key == "s3.compression.type"
        && let Some(level @ 0..) = draft.tuning_number("s3.compression.level", "output.compressionLevel")
    {
        draft.set("output.compressionLevel", level.max(1));
    }
}

/// `None` is a codec that the sink lacks. Gives the one that it writes.
pub fn set_codec(draft: &mut Draft, key: &str, format: OutputFormat, codec: Option<&'static str>) -> &'static str {
    let (default, stand_in) = match format {
        OutputFormat::Json | OutputFormat::Bytes => ("None", "Gzip"),
        OutputFormat::Avro => ("None", "Deflate"),
        OutputFormat::Parquet => ("Snappy", "Snappy"),
    };
    if codec.is_none() {
        draft
            .warn(key, format_args!("s3sink does not write this codec, and uses {stand_in}, which every reader takes"));
    }
    let codec = codec.unwrap_or(stand_in);
    if codec != default {
        draft.set("output.compression", codec);
    }
    codec
}

fn map_names(draft: &mut Draft, format: Option<OutputFormat>) {
    if let Some(delimiter) = draft.verbatim("file.delim").filter(|delimiter| delimiter.trim() != "+") {
        draft.set("output.fileDelimiter", delimiter.trim());
    }
    match draft.number("filename.offset.zero.pad.width") {
        None | Some(10) => {}
        Some(digits) => draft.set("output.offsetDigits", digits),
    }
    if format != Some(OutputFormat::Bytes) {
        return;
    }
    if let Some(extension) = draft.verbatim("format.bytearray.extension").filter(|extension| extension.trim() != ".bin")
    {
        draft.set("output.extension", extension.trim());
    }
    if let Some(separator) = draft.verbatim("format.bytearray.separator").filter(|separator| separator != "\n") {
        if separator.contains("\\n") {
            draft.warn(
                "format.bytearray.separator",
                "is a backslash and an n, not a line break; it is kept as Connect writes it",
            );
        }
        draft.set("output.separator", separator);
    }
}

fn map_side_file(
    draft: &mut Draft,
    name: &str,
    classes: &[(&str, OutputFormat)],
    values: Option<OutputFormat>,
) -> Option<OutputFormat> {
    let key = format!("{name}.format.class");
    let format = if draft.peek(&key).is_some() { draft.class(&key, classes)? } else { OutputFormat::Avro };
    draft.set(&format!("output.sideFiles.{name}"), json!(format));
    let own_settings: &[(&str, &str)] = match format {
        _ if Some(format) == values => &[],
        OutputFormat::Parquet => &[("parquet.codec", "snappy")],
        OutputFormat::Bytes => &[("format.bytearray.extension", ".bin"), ("format.bytearray.separator", "")],
        OutputFormat::Json | OutputFormat::Avro => &[],
    };
    for (key, default) in own_settings {
        if draft.text(key).is_some_and(|value| !value.eq_ignore_ascii_case(default)) {
            draft.block(
                key,
                format_args!("is not supported for side files alone; to accept the default, use --set {key}={default}"),
            );
        }
    }
    Some(format)
}

fn check_values(draft: &mut Draft, input: InputFormat, output: OutputFormat) {
    let (key, json, bytes) = match draft.vendor {
        Vendor::Cloud => ("output.data.format", "JSON", "input.data.format=BYTES"),
        _ => ("format.class", "JsonFormat", "value.converter=ByteArrayConverter"),
    };
    let declare =
        format!("import with --set {key}={json}, then set spec.output.format and declare spec.output.columns");
    match (output, input) {
        (OutputFormat::Bytes, InputFormat::Bytes) | (OutputFormat::Json, _) => {}
        (OutputFormat::Bytes, _) => {
            draft.block(key, format_args!("ByteArrayFormat works only with ByteArrayConverter; use --set {bytes}"));
        }
        (OutputFormat::Avro, InputFormat::Json) => draft.block(
            key,
            format_args!(
                "Connect writes JSON with no schema as its recursive Anything record, which s3sink does not; {declare}"
            ),
        ),
        (OutputFormat::Parquet, _) if !input.has_schema() => draft.block(
            key,
            format_args!(
                "Connect cannot write Parquet from values with no schema; check value.converter, or {declare}"
            ),
        ),
        _ => {}
    }
    if !input.has_schema() {
        return;
    }
    // Connect takes any other spelling for NONE.
    if draft.raw("schema.compatibility").is_some_and(|mode| matches!(mode.as_str(), "BACKWARD" | "FORWARD" | "FULL")) {
        draft.note(
            "schema.compatibility",
            "records are not projected between schema versions: each keeps the fields that it was written with",
        );
    }
}

fn map_json_spelling(draft: &mut Draft, sides: [(&str, Option<InputFormat>, Option<OutputFormat>); 2]) {
    for (side, input, output) in sides {
        if output != Some(OutputFormat::Json) || !input.is_some_and(InputFormat::has_schema) {
            continue;
        }
        if draft.choice("json.decimal.format", &[("BASE64", false), ("NUMERIC", true)]) == Some(true) {
            draft.set("output.connect.numericDecimals", true);
        }
        map_union_names(draft, side, input);
    }
}

/// For a side that is written as JSON.
pub fn map_union_names(draft: &mut Draft, side: &str, input: Option<InputFormat>) {
    if input == Some(InputFormat::Avro)
        && draft.flag(&format!("{side}.converter.enhanced.avro.schema.support")) == Some(true)
    {
        draft.set("output.connect.fullUnionNames", true);
    }
}
