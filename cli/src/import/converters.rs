//! `spec.input` from the converters.

use s3sink_api::spec::InputFormat::{self, Avro, JsonSchema, Protobuf};
use s3sink_api::spec::RegistryKind::{self, Apicurio, Confluent, Glue};
use serde_json::json;

use super::draft::Draft;
use super::registries;

const CONVERTERS: [(&str, (InputFormat, Option<RegistryKind>)); 11] = [
    ("org.apache.kafka.connect.json.JsonConverter", (InputFormat::ConnectJson, None)),
    ("org.apache.kafka.connect.storage.StringConverter", (InputFormat::String, None)),
    ("org.apache.kafka.connect.converters.ByteArrayConverter", (InputFormat::Bytes, None)),
    // These come before the other registries' classes, so that a short name is Confluent's.
    ("io.confluent.connect.avro.AvroConverter", (Avro, Some(Confluent))),
    ("io.confluent.connect.protobuf.ProtobufConverter", (Protobuf, Some(Confluent))),
    ("io.confluent.connect.json.JsonSchemaConverter", (JsonSchema, Some(Confluent))),
    ("io.apicurio.registry.utils.converter.AvroConverter", (Avro, Some(Apicurio))),
    ("io.apicurio.registry.utils.converter.ProtobufConverter", (Protobuf, Some(Apicurio))),
    ("com.amazonaws.services.schemaregistry.kafkaconnect.AWSKafkaAvroConverter", (Avro, Some(Glue))),
    ("com.amazonaws.services.schemaregistry.kafkaconnect.protobuf.ProtobufSchemaConverter", (Protobuf, Some(Glue))),
    ("com.amazonaws.services.schemaregistry.kafkaconnect.jsonschema.JsonSchemaConverter", (JsonSchema, Some(Glue))),
];
const EXT_JSON: &str = "io.apicurio.registry.utils.converter.ExtJsonConverter";

/// A converter and its settings come from the connector or from the worker, never from both.
pub fn inherit(draft: &mut Draft, key: &str) {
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

/// `side` is `key` or `value`.
pub fn map(draft: &mut Draft, side: &str) -> Option<InputFormat> {
    let key = format!("{side}.converter");
    inherit(draft, &key);
    let Some((mut format, registry)) = read_class(draft, &key) else {
        draft.dismiss(&key);
        return None;
    };
    if format == InputFormat::ConnectJson && draft.flag(&format!("{key}.schemas.enable")) == Some(false) {
        format = InputFormat::Json;
    }
    draft.set(&format!("input.{side}.format"), json!(format));
    match format {
        InputFormat::String => _ = draft.choice(&format!("{key}.encoding"), &[("UTF-8", ()), ("UTF8", ())]),
        Protobuf | JsonSchema => draft.warn(
            &key,
            format_args!("{format:?} types are mapped in s3sink's own way, which can differ for oneof, times and missing fields; compare `preview` with a stored object"),
        ),
        _ => {}
    }
    if let Some(kind) = registry {
        registries::map(draft, &key, kind);
    }
    Some(format)
}

fn read_class(draft: &mut Draft, key: &str) -> Option<(InputFormat, Option<RegistryKind>)> {
    match draft.peek(key) {
        None => draft.block(key, format_args!("is unresolved, since the connector leaves it to its worker; give --worker-config FILE, or --set {key}=CLASS")),
        Some(EXT_JSON) => draft.block(key, "ExtJsonConverter's records name a Connect schema by a schemaId inside their JSON, which s3sink does not look up; of Apicurio's converters, those for Avro and Protobuf are supported"),
        Some(_) => return draft.class(key, &CONVERTERS),
    }
    None
}
