//! Where each serializer puts a schema's id.

use std::io::Write;
use std::sync::Arc;

use crate::record::HeaderList;
use crate::testing::objects::{object, parquet_rows};
use crate::testing::*;
use crate::{DecodeError, SchemaKey, SchemaSource};

const PROTO: &str =
    "syntax = 'proto3'; package p; message Z { int32 z = 1; map<int32, int32> m = 2; } message A { int32 a = 1; }";

fn read(
    registry_spec: &Value,
    input: InputFormat,
    schema: &str,
    headers: &[(&str, &[u8])],
    value: &[u8],
) -> Result<String, String> {
    let layout = layout(json!({"input": {"value": {"format": input}, "schemaRegistry": registry_spec}}));
    let format = Format::new(&layout, &registry(input, &[schema])).unwrap();
    let mut list = HeaderList::default();
    headers.iter().for_each(|(name, value)| list.push(name.as_bytes(), Some(value)));
    assert!(format.reads_headers());
    line(&format, &Record { headers: list.headers(), ..record(value) }).map(|line| line.trim().into())
}

#[test]
fn confluents_id_may_be_in_a_header_and_its_bare_bytes_have_no_length() {
    let confluent = json!({"url": "http://registry"});
    let guid = [&[1][..], &1_u128.to_be_bytes(), &[2, 2]].concat();
    let headers = [("__value_schema_id", &b"older"[..]), ("__value_schema_id", &guid), ("__key_schema_id", b"x")];
    assert_eq!(read(&confluent, InputFormat::Protobuf, PROTO, &headers, b"\x08\x07").unwrap(), r#"{"a":7}"#);
    assert_eq!(read(&confluent, InputFormat::Avro, "\"bytes\"", &[], &framed(1, b"\x08abcd")).unwrap(), "\"CGFiY2Q=\"");
    let cause = read(&confluent, InputFormat::Avro, "\"int\"", &[], &[3, 0, 0, 0, 0, 0]).unwrap_err();
    assert!(cause.ends_with("set schemaRegistry.type to Glue"), "{cause}");
}

#[test]
fn apicurios_id_has_the_size_of_its_api_version_or_is_in_a_header() {
    let [v2, v3] =
        [2, 3].map(|version| json!({"type": "Apicurio", "url": format!("http://r/apis/registry/v{version}")}));
    let one = 1_u64.to_be_bytes();
    let avro = |registry, headers: &[(&str, &[u8])], value: &[u8]| {
        read(registry, InputFormat::Avro, "\"bytes\"", headers, value)
    };
    assert_eq!(avro(&v3, &[], &framed(1, b"\x02a")).unwrap(), "\"YQ==\"");
    assert_eq!(avro(&v2, &[], &[&[0][..], &one, b"\x02a"].concat()).unwrap(), "\"YQ==\"");
    assert_eq!(avro(&v3, &[("apicurio.value.globalId", &one)], b"\0").unwrap(), "\"\"");
    let as_json = [("apicurio.value.contentId", &one[..]), ("apicurio.value.encoding", b"JSON")];
    assert!(avro(&v3, &as_json, b"\"\"").unwrap_err().contains("Avro's JSON encoding"));

    let named = [("apicurio.value.globalId", &one[..]), ("apicurio.protobuf.type", b"A")];
    assert_eq!(read(&v2, InputFormat::Protobuf, PROTO, &named, b"\x08\x07").unwrap(), r#"{"a":7}"#);
    assert_eq!(
        read(&v3, InputFormat::Protobuf, PROTO, &[], &framed(1, b"\x03\x0A\x01A\x08\x07")).unwrap(),
        r#"{"a":7}"#
    );
}

#[test]
fn glues_messages_are_counted_by_name_and_may_be_compressed_within_a_limit() {
    let glue = json!({"type": "Glue", "url": "https://glue.eu-west-1.amazonaws.com"});
    let read = |compression: u8, body: &[u8]| {
        read(&glue, InputFormat::Protobuf, PROTO, &[], &[&[3, compression][..], &1_u128.to_be_bytes(), body].concat())
    };
    let zlib = |body: &[u8]| {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(body).and_then(|()| encoder.finish()).unwrap()
    };
    assert_eq!(read(0, b"\0\x08\x07").unwrap(), r#"{"a":7}"#);
    assert_eq!(read(5, &zlib(b"\x01\x08\x07")).unwrap(), r#"{"z":7,"m":{}}"#);
    assert!(read(5, &zlib(&vec![0; 17 << 20])).unwrap_err().contains("more than 16 MiB"));
    assert!(read(5, &zlib(b"\x01\x08\x07")[..6]).unwrap_err().contains("not valid zlib"));
}

#[test]
fn one_id_may_mean_another_schema_in_each_topic() {
    /// Its schema has one field, named after the subject.
    #[derive(Clone)]
    struct Contexts;
    impl SchemaSource for Contexts {
        fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
            let text =
                json!({"type": "record", "name": "R", "fields": [{"name": key.subject, "type": "int"}]}).to_string();
            Ok(Document { format: key.format, text, references: Vec::new() }.into())
        }
    }
    let format = Format::new(
        &layout(json!({"input": {"value": {"format": "Avro"}}, "output": {"format": "Parquet"}})),
        &Contexts,
    )
    .unwrap();
    for topic in ["eu", "us", "eu"] {
        let row = stored(format.decoder(topic, 0, 0).decode(&record(&framed(1, &[2])))).unwrap();
        assert_eq!(parquet_rows(object(&[row], 1)), [json!({format!("{topic}-value"): 1})]);
    }
}
