//! Confluent Cloud's `S3_SINK`. It is Confluent's connector behind other keys and defaults, so those are translated.

use serde_json::json;

use super::{Keys, Mapping};
use crate::import::draft::Draft;
use crate::import::secrets::set_api_key;

pub const KEYS: Keys = Keys {
    owner: "Confluent Cloud",
    conditional: "
        input.data.format input.key.format output.data.format output.keys.format output.headers.format time.interval
        compression.codec schema.context.name subject.name.strategy kafka.api.key kafka.api.secret kafka.endpoint
        kafka.region csfle.enabled csfle.onFailure max.poll.interval.ms max.poll.records
    ",
    machinery: "
        kafka.auth.mode kafka.service.account.id kafka.dedicated kafka.user.id kafka.max.partition.validation.disable
        sr.service.account.id provider.integration.id regional.connectivity auto.restart.on.user.error
        cloud.environment cloud.provider valid.kafka.api.key authentication.method
    ",
};

const CONVERTERS: [(&str, &str); 6] = [
    ("AVRO", "AvroConverter"),
    ("JSON_SR", "JsonSchemaConverter"),
    ("PROTOBUF", "ProtobufConverter"),
    ("JSON", "JsonConverter"),
    ("BYTES", "ByteArrayConverter"),
    ("STRING", "StringConverter"),
];
const FORMATS: [(&str, &str); 4] =
    [("AVRO", "AvroFormat"), ("JSON", "JsonFormat"), ("PARQUET", "ParquetFormat"), ("BYTES", "ByteArrayFormat")];
const CODECS: [(&str, (&str, &str)); 8] = [
    ("AVRO - deflate", ("avro.codec", "deflate")),
    ("AVRO - snappy", ("avro.codec", "snappy")),
    ("AVRO - bzip2", ("avro.codec", "bzip2")),
    ("PARQUET - none", ("parquet.codec", "none")),
    ("PARQUET - gzip", ("parquet.codec", "gzip")),
    ("PARQUET - snappy", ("parquet.codec", "snappy")),
    ("BYTES - gzip", ("s3.compression.type", "gzip")),
    ("JSON - gzip", ("s3.compression.type", "gzip")),
];
const DEFAULTS: [(&str, &str); 12] = [
    ("input.data.format", "JSON"),
    ("input.key.format", "BYTES"),
    ("value.converter.schemas.enable", "false"),
    ("key.converter.schemas.enable", "false"),
    ("partitioner.class", "TimeBasedPartitioner"),
    ("path.format", "'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH"),
    ("timezone", "UTC"),
    ("locale", "en"),
    ("flush.size", "1000"),
    ("behavior.on.null.values", "ignore"),
    ("errors.tolerance", "all"),
    // The cluster's region, which the import asks for if the file lacks that too.
    ("s3.region", "${kafka.region}"),
];
/// The console writes these into every configuration. With these values they change nothing.
const NEUTRAL: [(&str, &str); 5] = [
    ("value.converter.replace.null.with.default", "true"),
    ("key.converter.replace.null.with.default", "true"),
    ("value.converter.ignore.default.for.nullables", "false"),
    ("value.converter.flatten.singleton.unions", "false"),
    ("value.converter.reference.subject.name.strategy", "DefaultReferenceSubjectNameStrategy"),
];

pub struct Cloud;

impl Cloud {
    pub fn translate(draft: &mut Draft) -> Self {
        for (own, usual) in [
            ("kafka.endpoint", "bootstrap.servers"),
            ("kafka.region", "s3.region"),
            ("max.poll.interval.ms", "consumer.override.max.poll.interval.ms"),
            ("max.poll.records", "consumer.override.max.poll.records"),
        ] {
            if let Some(value) = draft.raw(own) {
                set_default(draft, usual, &value);
            }
        }
        DEFAULTS.iter().for_each(|(key, value)| set_default(draft, key, value));
        for (key, value) in NEUTRAL {
            if draft.peek(key).is_some_and(|given| given.eq_ignore_ascii_case(value)) {
                draft.raw(key);
            }
        }
        translate_formats(draft);
        translate_time(draft);
        translate_dead_letter_topic(draft);
        if draft.flag("csfle.enabled") == Some(true) {
            draft.block(
                "csfle.enabled",
                "s3sink does not decrypt fields; to store them encrypted, use --set csfle.enabled=false",
            );
        }
        Self
    }
}

impl Mapping for Cloud {
    fn finish(&self, draft: &mut Draft) {
        let key = [draft.raw("kafka.api.key"), draft.raw("kafka.api.secret")];
        // The worker's file may have given a login already.
        if draft.get("kafka.sasl").is_none() {
            draft.set("kafka.tls", json!({}));
            draft.set("kafka.sasl.mechanism", "Plain");
            set_api_key(draft, "kafka.sasl", "kafka", key);
        }
    }
}

fn set_default(draft: &mut Draft, key: &str, value: &str) {
    if draft.peek(key).is_none() {
        draft.inherit(key, value);
    }
}

/// A value that is refused still gets a class, so that only its own error is shown.
fn translate(draft: &mut Draft, own: &str, usual: &str, classes: &[(&str, &str)], fallback: &str) {
    let class = draft.choice(own, classes).unwrap_or(fallback);
    derive(draft, usual, class, own);
}

fn derive(draft: &mut Draft, usual: &str, value: &str, own: &str) {
    if draft.peek(usual).is_some_and(|given| given.rsplit('.').next() != Some(value)) {
        draft.warn(usual, format_args!("is taken to be {value}, since on Confluent Cloud {own} decides it"));
    }
    draft.inherit(usual, value);
}

fn translate_formats(draft: &mut Draft) {
    const OUTPUT: &str = "output.data.format";
    translate(draft, "input.data.format", "value.converter", &CONVERTERS, "JsonConverter");
    translate(draft, "input.key.format", "key.converter", &CONVERTERS, "ByteArrayConverter");
    let input = draft.peek("input.data.format").unwrap_or_default().to_uppercase();
    if FORMATS.iter().any(|(name, _)| *name == input) {
        set_default(draft, OUTPUT, &input);
    }
    draft.required(OUTPUT);
    translate(draft, OUTPUT, "format.class", &FORMATS, "JsonFormat");
    translate(draft, "output.keys.format", "keys.format.class", &FORMATS, "AvroFormat");
    translate(draft, "output.headers.format", "headers.format.class", &FORMATS[..3], "AvroFormat");
    if let Some((key, codec)) = draft.choice("compression.codec", &CODECS) {
        derive(draft, key, codec, "compression.codec");
    }
}

fn translate_time(draft: &mut Draft) {
    const INTERVAL: &str = "time.interval";
    if draft.peek("partitioner.class").is_some_and(|class| class.ends_with("FieldPartitioner")) {
        return;
    }
    if draft.peek(INTERVAL).is_none() {
        draft.warn(INTERVAL, "is missing; HOURLY is assumed");
    }
    let ms = draft.choice(INTERVAL, &[("HOURLY", "3600000"), ("DAILY", "86400000")]).unwrap_or("3600000");
    derive(draft, "partition.duration.ms", ms, INTERVAL);
    set_default(draft, "rotate.interval.ms", ms);
    let extractor = if draft.peek("timestamp.field").is_some() { "RecordField" } else { "Record" };
    derive(draft, "timestamp.extractor", extractor, "timestamp.field");
}

/// Its name has the connector's id where it says `${connector}`.
fn translate_dead_letter_topic(draft: &mut Draft) {
    const KEY: &str = "errors.deadletterqueue.topic.name";
    const ID: &str = "${connector}";
    let name = draft.peek(KEY).unwrap_or("dlq-${connector}").to_owned();
    if !name.contains(ID) || draft.peek("errors.tolerance").is_some_and(|mode| mode.eq_ignore_ascii_case("none")) {
        return;
    }
    let id = draft.peek("consumer.override.group.id").and_then(|group| group.strip_prefix("connect-"));
    let topic = id.filter(|id| id.starts_with("lcc-")).map(|id| name.replace(ID, id));
    if topic.is_none() {
        draft.note(KEY, "is named after the connector's id, so it is left out; to go on filling it, set spec.errors.deadLetterTopic");
    }
    draft.inherit(KEY, &topic.unwrap_or_default());
}
