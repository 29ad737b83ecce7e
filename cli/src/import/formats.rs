//! `spec.input` from the converters, and `spec.output` from the format classes.

use s3sink_api::spec::{InputFormat, OutputFormat};
use serde_json::json;

use super::draft::{Draft, split_list};
use super::secrets::{SecretSlot, set_secret, set_username, split_login};

const CONVERTERS: [(&str, InputFormat); 6] = [
    ("org.apache.kafka.connect.json.JsonConverter", InputFormat::ConnectJson),
    ("org.apache.kafka.connect.storage.StringConverter", InputFormat::String),
    ("org.apache.kafka.connect.converters.ByteArrayConverter", InputFormat::Bytes),
    ("io.confluent.connect.avro.AvroConverter", InputFormat::Avro),
    ("io.confluent.connect.protobuf.ProtobufConverter", InputFormat::Protobuf),
    ("io.confluent.connect.json.JsonSchemaConverter", InputFormat::JsonSchema),
];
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

/// What the connector stores beside values.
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
    let value = map_converter(draft, "value");
    let key = if stored.keys { map_converter(draft, "key") } else { None };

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
        inherit_converter(draft, "header.converter");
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

/// A converter and its settings come from the connector or from the worker, never from both.
fn inherit_converter(draft: &mut Draft, key: &str) {
    if draft.peek(key).is_some() || !draft.worker.contains_key(key) {
        return;
    }
    let prefix = format!("{key}.");
    for own in draft.unread().into_iter().filter(|own| own.starts_with(&prefix)) {
        draft.warn(
            &own,
            format_args!("Connect ignores it, since the connector does not set {key}; the worker's settings count"),
        );
        draft.inherit(&own, "");
    }
    for (name, value) in draft.worker.clone().into_iter().filter(|(name, _)| name == key || name.starts_with(&prefix)) {
        draft.inherit(&name, &value);
    }
}

fn map_converter(draft: &mut Draft, side: &str) -> Option<InputFormat> {
    let key = format!("{side}.converter");
    inherit_converter(draft, &key);
    if draft.peek(&key).is_none() {
        draft.block(&key, format_args!("is unresolved, since the connector leaves it to its worker; give --worker-config FILE, or --set {key}=CLASS"));
    }
    let Some(mut format) = draft.class(&key, &CONVERTERS) else {
        draft.dismiss(&key);
        return None;
    };
    if format == InputFormat::ConnectJson && draft.flag(&format!("{key}.schemas.enable")) == Some(false) {
        format = InputFormat::Json;
    }
    draft.set(&format!("input.{side}.format"), json!(format));
    match format {
        InputFormat::String => _ = draft.choice(&format!("{key}.encoding"), &[("UTF-8", ()), ("UTF8", ())]),
        InputFormat::Protobuf | InputFormat::JsonSchema => draft.warn(
            &key,
            format_args!("{format:?} types are mapped in s3sink's own way, which can differ for oneof, times and missing fields; compare `preview` with a stored object"),
        ),
        _ => {}
    }
    if format.needs_registry() {
        map_registry(draft, &key);
    }
    Some(format)
}

fn map_registry(draft: &mut Draft, converter: &str) {
    let key = format!("{converter}.schema.registry.url");
    let urls = split_list(&draft.required(&key).unwrap_or_default());
    if urls.is_empty() {
        return;
    }
    // A password may hold a comma, so it is cut off before the list is taken apart.
    let given = urls.join(",");
    let (scheme, rest) = given.split_once("://").unwrap_or(("http", given.as_str()));
    let (login_in_url, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
    let url = format!("{scheme}://{}", rest.split(',').next().unwrap_or_default().trim_end_matches('/'));
    if rest.contains(',') || given.matches("://").count() > 1 {
        draft.warn(&key, "only one of its addresses is used; an outage of that one is waited out");
    }

    let mut option = |name: &str| {
        draft.raw(&format!("{converter}.{name}")).or(draft.raw(&format!("{converter}.schema.registry.{name}")))
    };
    let source = option("basic.auth.credentials.source");
    let login = option("basic.auth.user.info");
    let has_token = option("bearer.auth.credentials.source").is_some();
    let trusted = option("ssl.truststore.location");
    let own = option("ssl.keystore.location");
    if let Some(known) = draft.manifest.pointer("/spec/input/schemaRegistry/url") {
        if *known != *url {
            draft.block(&key, "differs from the value's, and a sink reads from one registry");
        }
        return;
    }
    if has_token {
        draft.block(
            &format!("{converter}.bearer.auth.credentials.source"),
            "is not supported; a registry takes basic auth or a client certificate",
        );
    }
    draft.set("input.schemaRegistry.url", url);
    if login.is_some() || login_in_url.is_some() || source.is_some_and(|source| source != "URL") {
        let (name, password) = split_login(login.as_deref().or(login_in_url).unwrap_or_default());
        set_username(draft, "input.schemaRegistry.basicAuth.username", name);
        let field = "input.schemaRegistry.basicAuth.password";
        set_secret(
            draft,
            &SecretSlot { field, suffix: "registry", key: "password", content: "the registry's password" },
            password,
        );
    }
    for (store, field, key, content) in [
        (&trusted, "input.schemaRegistry.tls.ca", "ca.crt", "the trusted certificates in PEM"),
        (&own, "input.schemaRegistry.tls.certificate", "tls.crt", "the client's certificate in PEM"),
        (&own, "input.schemaRegistry.tls.key", "tls.key", "the client's private key in PEM"),
    ] {
        if store.is_some() && scheme == "https" {
            set_secret(draft, &SecretSlot { field, suffix: "registry", key, content }, "");
        }
    }
}

fn map_compression(draft: &mut Draft, format: OutputFormat) {
    let (key, default, codecs): (_, _, &[(&str, Option<&str>)]) = match format {
        OutputFormat::Json | OutputFormat::Bytes => {
            ("s3.compression.type", "None", &[("none", Some("None")), ("gzip", Some("Gzip"))])
        }
        OutputFormat::Avro => (
            "avro.codec",
            "None",
            &[("null", Some("None")), ("deflate", Some("Deflate")), ("snappy", Some("Snappy")), ("bzip2", None)],
        ),
        OutputFormat::Parquet => (
            "parquet.codec",
            "Snappy",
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
    let codec = codec.unwrap_or_else(|| {
        let stand_in = if format == OutputFormat::Avro { "Deflate" } else { "Snappy" };
        draft
            .warn(key, format_args!("s3sink does not write this codec, and uses {stand_in}, which every reader takes"));
        stand_in
    });
    if codec != default {
        draft.set("output.compression", codec);
    }
    if key == "s3.compression.type"
        && codec == "Gzip"
        && let Some(level @ 0..) = draft.tuning_number("s3.compression.level", "output.compressionLevel")
    {
        draft.set("output.compressionLevel", level.max(1));
    }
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
    let problem = match (output, input) {
        (OutputFormat::Bytes, InputFormat::Bytes) | (OutputFormat::Json, _) => None,
        (OutputFormat::Bytes, _) => {
            Some("ByteArrayFormat works only with ByteArrayConverter; use --set value.converter=ByteArrayConverter")
        }
        (OutputFormat::Avro, InputFormat::Json) => Some(
            "Connect writes JSON with no schema as its recursive Anything record, which s3sink does not; import with \
             --set format.class=JsonFormat, then set spec.output.format and declare spec.output.columns",
        ),
        (OutputFormat::Parquet, _) if !input.has_schema() => Some(
            "Connect cannot write Parquet from values with no schema; check value.converter, or import with \
             --set format.class=JsonFormat, then set spec.output.format and declare spec.output.columns",
        ),
        _ => None,
    };
    problem.into_iter().for_each(|problem| draft.block("format.class", problem));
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
        if input == Some(InputFormat::Avro)
            && draft.flag(&format!("{side}.converter.enhanced.avro.schema.support")) == Some(true)
        {
            draft.set("output.connect.fullUnionNames", true);
        }
    }
}
