mod schemas;

use prost::Message;
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor};
use protox::file::{File, FileResolver};

use crate::testing::objects::*;
use crate::testing::*;

pub const EVENT: &str = r#"syntax = "proto3";
    package shop;
    import "google/protobuf/timestamp.proto";
    import "google/protobuf/struct.proto";
    import "google/protobuf/wrappers.proto";
    import "confluent/meta.proto";
    import "confluent/type/decimal.proto";
    import "google/type/date.proto";
    message Event {
        enum Level { LOW = 0; HIGH = 5; }
        message Part { sint64 a = 1; string b = 2; }
        uint64 big = 1;
        repeated int32 numbers = 2;
        Part part = 3;
        map<int32, Level> levels = 4;
        oneof choice { string word = 5; bool flag = 6; }
        optional double maybe = 7;
        Event parent = 100;
    }
    message Known {
        google.protobuf.Timestamp at = 1;
        google.protobuf.Struct free = 2;
        google.protobuf.Int32Value wrapped = 3;
        confluent.type.Decimal price = 4 [(confluent.field_meta) = {params: [{key: "precision", value: "6"}, {key: "scale", value: "2"}]}];
        confluent.type.Decimal loose = 5;
        google.type.Date day = 6;
    }"#;

/// The first message of the file, with every field set.
pub const AN_EVENT: &[u8] = b"\0\0\0\0\x01\0\
    \x08\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x01\x12\x02\x01\x02\x1A\x05\x08\x03\x12\x01x\
    \x22\x04\x08\x07\x10\x05\x2A\x02hi\x39\0\0\0\0\0\0\xF8\x3F\xA2\x06\x02\x30\x01";

fn to(output: &str) -> Format {
    typed(InputFormat::Protobuf, &[EVENT], json!({"output": {"format": output}}))
}

fn as_json(format: &Format, indexes: &[u8], message: &[u8]) -> Result<Value, String> {
    line(format, &record(&framed(1, &[indexes, message].concat()))).map(|line| serde_json::from_str(&line).unwrap())
}

#[test]
fn every_field_keeps_its_value_and_absent_ones_are_zero_or_null() {
    let empty = json!({"big": 0, "numbers": [], "part": null, "levels": {}, "word": null, "flag": null, "maybe": null, "parent": null});
    assert_eq!(as_json(&to("Json"), &[0], b"").unwrap(), empty);
    let mut parent = empty;
    parent["flag"] = true.into();
    let mut expected = json!({
        "big": u64::MAX, "numbers": [1, 2], "part": {"a": -2, "b": "x"}, "levels": {"7": "HIGH"}, "word": "hi",
        "flag": null, "maybe": 1.5, "parent": parent,
    });
    assert_eq!(as_json(&to("Json"), &[], &AN_EVENT[5..]).unwrap(), expected);

    let mut row = parquet_row(&to("Parquet"), &record(AN_EVENT)).unwrap();
    assert!(row["big"].take().as_str().unwrap().starts_with("18446744073709551615"));
    (expected["big"], expected["parent"]) = (Value::Null, parent.to_string().into());
    assert_eq!(row, expected);
}

#[test]
fn fields_that_come_twice_are_merged_as_protobuf_prescribes() {
    let message = b"\x10\x01\x1A\x02\x08\x02\x2A\x01a\x22\x02\x08\x07\x12\x01\x02\x1A\x03\x12\x01x\x30\x00\x22\x04\x08\x07\x10\x05";
    let value = as_json(&to("Json"), &[0], message).unwrap();
    let merged = ["numbers", "part", "word", "flag", "levels"].map(|name| value[name].clone());
    assert_eq!(merged, [json!([1, 2]), json!({"a": 1, "b": "x"}), Value::Null, json!(false), json!({"7": "HIGH"})]);
}

#[test]
fn message_indexes_choose_the_type() {
    assert_eq!(as_json(&to("Json"), &[4, 0, 0], b"\x08\x02").unwrap(), json!({"a": 1, "b": ""}));
    assert!(as_json(&to("Json"), &[2, 8], b"").unwrap_err().contains("no message at the indexes [4]"));
    let id = |indexes: &[u8]| store(&to("Avro"), &record(&framed(1, indexes))).unwrap().file_type.id().to_owned();
    assert_eq!([id(&[0]), id(&[2, 0]), id(&[4, 0, 0])], ["1.0", "1.0", "1.0.0"]);
}

const KNOWN: &[u8] =
    b"\x0A\x04\x08\x01\x10\x02\x12\x10\x0A\x0E\x0A\x01k\x12\x09\x32\x07\x0A\x03\x1A\x01v\x0A\x00\x1A\x00\
    \x22\x05\x0A\x01\xF1\x18\x01\x2A\x05\x0A\x01\x7B\x18\x05\x32\x07\x08\xE8\x0F\x10\x03\x18\x0F";

#[test]
fn well_known_types_are_single_values() {
    let expected = r#"{"at":"1970-01-01T00:00:01.000000002Z","free":{"k":["v",null]},"wrapped":0,"price":-1.50,"loose":"0.00123","day":"2024-03-15"}"#;
    let value = framed(1, &[&[2, 2], KNOWN].concat());
    assert_eq!(line(&to("Json"), &record(&value)).unwrap().trim_end(), expected);
    let schema = parquet_schema(&to("Parquet"), &record(&value));
    for expected in
        ["at (TIMESTAMP(MICROS,true))", "free (JSON)", "OPTIONAL INT32 wrapped", "price (DECIMAL(6,2))", "day (DATE)"]
    {
        assert!(schema.contains(expected), "{schema}");
    }
}

#[test]
fn a_message_that_does_not_fit_is_a_bad_record() {
    let deep = (0..200).fold(Vec::new(), |inner: Vec<u8>, _| {
        let mut outer = b"\xA2\x06".to_vec();
        crate::datum::push_varint(inner.len() as u64, &mut outer);
        [outer, inner].concat()
    });
    for (message, expected) in [
        (&b"\x2A\x01\xFF"[..], "word that is not UTF-8"),
        (b"\x0A\x00", "not encoded as its schema says"),
        (b"\x10\x80\x80\x80\x80\x10", "does not fit in 32 bits"),
        (b"\x1A\x05\x08", "ends too early"),
        (&deep, "nested more than 100 deep"),
    ] {
        let cause = as_json(&to("Json"), &[0], message).unwrap_err();
        assert!(cause.contains(expected), "{cause}");
    }
}

/// Another compiler's view of a schema that has no imports.
fn compiled_by_protox(text: &str) -> Option<FileDescriptor> {
    struct One(String);
    impl FileResolver for One {
        fn open_file(&self, name: &str) -> Result<File, protox::Error> {
            if name == "schema" { File::from_source(name, &self.0) } else { Err(protox::Error::file_not_found(name)) }
        }
    }
    let mut compiler = protox::Compiler::with_file_resolver(One(text.into()));
    compiler.open_file("schema").ok()?;
    compiler.descriptor_pool().get_file_by_name("schema")
}

fn event_descriptor() -> MessageDescriptor {
    let event = &EVENT[EVENT.find("message Event").unwrap()..EVENT.find("message Known").unwrap()];
    compiled_by_protox(&format!("syntax = 'proto3'; {event}")).unwrap().messages().next().unwrap()
}

#[test]
fn fuzzed_messages_mean_what_they_mean_to_prost() {
    let (format, descriptor) = (to("Json"), event_descriptor());
    let mut compared = 0;
    fuzz::run(&[&AN_EVENT[6..], &AN_EVENT[6..].repeat(2)], |bytes| {
        // Prost also looks into occurrences that a later one replaces, so it refuses a little more.
        let (Ok(ours), Ok(theirs)) = (as_json(&format, &[0], bytes), DynamicMessage::decode(descriptor.clone(), bytes))
        else {
            return;
        };
        // Written again, the message has each field once and in order.
        assert_eq!(Ok(ours), as_json(&format, &[0], &theirs.encode_to_vec()));
        compared += 1;
    });
    assert!(compared > fuzz::rounds() / 50, "only {compared} messages were valid");

    let as_parquet = to("Parquet");
    fuzz::run(&[KNOWN], |bytes| {
        drop(as_json(&format, &[2, 2], bytes));
        store(&as_parquet, &record(&framed(1, &[&[2, 2], bytes].concat())))
            .into_iter()
            .for_each(|row| drop(object(&[row], 1)));
    });
}
