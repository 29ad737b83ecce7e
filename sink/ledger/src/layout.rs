//! The layout as an entry stores it. Unknown members are refused: a batch must not be finished by half of its rules.

mod transform;

use serde_json::value::RawValue;

use self::transform::Transform;
use crate::mirror::{Mirror, mirror};

mod api {
    pub use s3sink_api::layout::{Folder, Layout, TableLayout, WireFormat};
    pub use s3sink_api::spec::*;
}

/// The text of an entry's `layout`. The layout's version is stored beside it.
pub fn encode_layout(layout: &api::Layout) -> Result<Box<RawValue>, String> {
    serde_json::value::to_raw_value(&Layout::from_api(layout.clone())).map_err(|error| error.to_string())
}

pub(crate) fn decode_layout(text: &str, version: u32) -> Result<api::Layout, String> {
    let stored = serde_json::from_str(text).map_err(|error| error.to_string())?;
    Ok(Layout { version, ..stored }.into_api())
}

mirror! {
    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct Layout {
        prefix: String,
        file_delimiter: String,
        isolation: Isolation,
        on_bad_record: OnBadRecord,
        on_tombstone: OnTombstone,
        value_format: InputFormat,
        key_format: InputFormat,
        format: OutputFormat,
        compression: Compression,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        compression_level: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        separator: Option<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        columns: Vec<Column>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fields: Option<FieldEdits>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        envelope: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        offset_digits: Option<i32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        extension: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        connect: Option<ConnectOptions>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        side_files: Option<SideFiles>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value_message_indexes: Option<MessageIndexes>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key_message_indexes: Option<MessageIndexes>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        wire_format: Option<WireFormat>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        types: Option<OutputTypes>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        transforms: Vec<Transform>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        coerce: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        rest_column: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        dead_letters: Option<DeadLetterObjects>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        table: Option<TableLayout>,
        folders: Vec<Folder>,
        #[serde(skip)]
        version: u32,
    }

    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct TableLayout {
        uuid: String,
        location: String,
        name_suffix: String,
        schema: serde_json::Value,
        partition_spec: serde_json::Value,
    }

    #[serde(deny_unknown_fields)]
    struct Column {
        name: String,
        r#type: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unit: Option<TimeUnit>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pattern: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct FieldEdits {
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        keep: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        drop: Vec<String>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rename: Vec<Rename>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        add: Vec<AddedField>,
    }

    #[serde(deny_unknown_fields)]
    struct Rename { from: String, to: String }

    #[serde(deny_unknown_fields)]
    struct AddedField {
        name: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<RecordPart>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    struct DeadLetterObjects {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        prefix: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        payload: Option<Payload>,
    }

    #[derive(Default)]
    #[serde(default, rename_all = "camelCase", deny_unknown_fields)]
    struct ConnectOptions { numeric_decimals: bool, full_union_names: bool }

    #[serde(rename_all = "camelCase", deny_unknown_fields)]
    struct SideFiles {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        keys: Option<OutputFormat>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        headers: Option<OutputFormat>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tombstone_folder: Option<String>,
    }

    #[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
    enum Folder {
        KafkaPartition,
        Field {
            from: FieldSource,
            path: String,
            name: String,
            escape: Escape,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            expected_values: Option<i64>,
        },
        Header {
            key: String,
            name: String,
            escape: Escape,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            expected_values: Option<i64>,
        },
        KeyHash { buckets: i32 },
        Time {
            pattern: String,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            duration_ms: Option<i64>,
            time_zone: String,
            source: TimeSource,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            path: Option<String>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            unit: Option<TimeUnit>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            input_pattern: Option<String>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            expected_values: Option<i64>,
        },
        NamedPartition { name: String },
        Topic {
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pattern: Option<String>,
            #[serde(default, skip_serializing_if = "Option::is_none")]
            to: Option<String>,
        },
        #[serde(skip)]
        Ambiguous,
    }

    #[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
    enum WireFormat { Confluent, Apicurio { use_id: ApicurioId, id_bytes: i32 }, Glue }

    enum Payload { Keep, Omit }
    enum ApicurioId { ContentId, GlobalId }
    enum MessageIndexes { Java, Python }
    enum OutputTypes { Portable, Exact }
    enum Isolation { ReadCommitted, ReadUncommitted }
    enum OnBadRecord { Stop, DeadLetter, Skip }
    enum OnTombstone { Stop, Skip, Write }
    enum InputFormat { Json, Bytes, String, ConnectJson, Avro, Protobuf, JsonSchema }
    enum OutputFormat { Json, Bytes, Avro, Parquet }
    enum Compression { None, Gzip, Zstd, Deflate, Snappy }
    enum RecordPart { Topic, Partition, Offset, Timestamp, Key, Headers }
    enum FieldSource { Value, Key }
    enum Escape { Hive, None }
    enum TimeSource { Record, Wallclock, Field }
    enum TimeUnit { Seconds, Milliseconds, Microseconds, Nanoseconds }
}

#[cfg(test)]
mod tests {
    use s3sink_api::S3Sink;
    use serde_json::{Value, json};

    use super::*;
    use crate::mirror::variations;

    /// The stored name of every variant, by a place where the fixture has its type.
    const VARIANTS: [(&str, &str); 18] = [
        ("/deadLetters/payload", "Keep Omit"),
        ("/transforms/0/debezium/deletes", "Flag Drop"),
        ("/transforms/0/hash/key/kind", "Secret ConfigMap"),
        ("/wireFormat", "confluent glue"),
        ("/wireFormat/apicurio/useId", "ContentId GlobalId"),
        ("/valueMessageIndexes", "Java Python"),
        ("/types", "Portable Exact"),
        ("/isolation", "ReadCommitted ReadUncommitted"),
        ("/onBadRecord", "Stop DeadLetter Skip"),
        ("/onTombstone", "Stop Skip Write"),
        ("/valueFormat", "Json Bytes String ConnectJson Avro Protobuf JsonSchema"),
        ("/format", "Json Bytes Avro Parquet"),
        ("/compression", "None Gzip Zstd Deflate Snappy"),
        ("/fields/add/0/from", "Topic Partition Offset Timestamp Key Headers"),
        ("/folders/1/field/from", "Value Key"),
        ("/folders/1/field/escape", "Hive None"),
        ("/folders/4/time/source", "Record Wallclock Field"),
        ("/folders/4/time/unit", "Seconds Milliseconds Microseconds Nanoseconds"),
    ];

    fn every_member() -> Value {
        serde_json::from_str(include_str!("../../../tests/fixtures/layout-with-every-member.json")).unwrap()
    }

    #[test]
    fn every_member_and_variant_keeps_its_stored_name() {
        for (place, names) in VARIANTS {
            for name in names.split(' ') {
                let mut stored = every_member();
                *stored.pointer_mut(place).unwrap() = json!(name);
                let text = stored.to_string();
                assert_eq!(encode_layout(&decode_layout(&text, 1).unwrap()).unwrap().get(), text);
            }
        }
    }

    /// Holds for as long as the API renames nothing. When it does, the stored form is the one to keep.
    #[test]
    fn a_layout_is_read_refused_and_written_as_the_api_does_it() {
        let words: Vec<&str> = VARIANTS.iter().flat_map(|(_, names)| names.split(' ')).chain(["ambiguous"]).collect();
        for text in variations(&every_member(), &words).iter().map(Value::to_string) {
            let read = decode_layout(&text, 1);
            assert_eq!(read, serde_json::from_str(&text).map_err(|error| error.to_string()), "{text}");
            if let Ok(layout) = read {
                assert_eq!(encode_layout(&layout).unwrap().get(), serde_json::to_string(&layout).unwrap());
            }
        }
    }

    #[test]
    fn the_layout_of_each_example_reads_back() {
        for example in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/examples")).unwrap() {
            let sink = S3Sink::from_text(&std::fs::read_to_string(example.unwrap().path()).unwrap()).unwrap();
            let layout = api::Layout::of(&sink.spec);
            let stored = encode_layout(&layout).unwrap();
            assert_eq!(stored.get(), serde_json::to_string(&layout).unwrap());
            assert_eq!(decode_layout(stored.get(), layout.version), Ok(layout));
        }
    }
}
