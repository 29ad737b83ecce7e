//! Schemas as other people's tools register them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::*;
use crate::registry::Reference;
use crate::typing::tests::{column, sink};

fn read(schema: &str, value: &[u8]) -> Result<String, String> {
    line(&typed(InputFormat::Protobuf, &[schema], json!({})), &record(&framed(1, value))).map(|line| line.trim().into())
}

#[test]
fn connects_options_need_no_import() {
    let schema = r#"syntax = "proto3"; package shop.items; import "confluent/type/decimal.proto";
        message Value {
          int32 x = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}]}];
          confluent.type.Decimal price = 2 [(confluent.field_meta) = {params: [{value: "10", key: "precision"}, {value: "2", key: "scale"}]}];
        }"#;
    let value = b"\0\x08\x02\x12\x08\x0A\x0209\x10\x05\x18\x02";
    assert_eq!(read(schema, value).unwrap(), r#"{"x":2,"price":123.45}"#);
    let as_parquet = |types| {
        parquet_schema(
            &sink(InputFormat::Protobuf, schema, json!({"format": "Parquet"}), types),
            &record(&framed(1, value)),
        )
    };
    assert!(
        as_parquet("Portable")
            .contains("x (INTEGER(16,true)); OPTIONAL FIXED_LEN_BYTE_ARRAY (5) price (DECIMAL(10,2))")
    );
    assert!(as_parquet("First").contains("INT32 x; OPTIONAL FIXED_LEN_BYTE_ARRAY (5) price (DECIMAL(10,2))"));
}

#[test]
fn no_option_and_no_unused_import_makes_a_schema_unusable() {
    let schema = r#"/* a } comment */ syntax = "proto3"; import "validate/validate.proto"; import weak "gone.proto";
        option (my.file).deep = { a: [1, -2.5e+3, inf], [ext.name]: < b: "};\"" > }; option java_package = "x" 'y';
        extend google.protobuf.FieldOptions { optional string mine = 5000 [(z) = {}]; }
        service S { rpc Get (Row) returns (stream Row) { option (google.api.http) = { get: "/v1/{id}" }; } }
        message Row { // it's a row
            option (nobody) = true; reserved 7 to max, 5; reserved "old";
            string id = 1 [default = "x", (validate.rules).string = {min_len: 1, in: ["a", "]"]}, (list) = [1, 2]];
            string iD = 0x2 [json_name = "id"];;
            oneof pick { option (o) = 1; E e = 03; }
            enum E { option allow_alias = true; A = 0 [deprecated = true]; B = 0; C = -1; reserved 4; }
        }"#;
    assert_eq!(read(schema, b"\0\x0A\x01a\x18\x00").unwrap(), r#"{"id":"a","iD":"","e":"A"}"#);
}

#[test]
fn a_type_that_cannot_be_found_is_the_schemas_fault_and_names_the_import() {
    let format =
        typed(InputFormat::Protobuf, &["import 'money.proto'; message A { optional Money m = 1; }"], json!({}));
    let mut decoder = format.decoder("t", 0, 0);
    let cause = stored(decoder.decode(&record(&framed(1, &[0])))).err().unwrap();
    assert!(
        cause.contains(r#"in A, the type "Money" is not defined; "money.proto" is imported"#)
            && decoder.blames_schema(),
        "{cause}"
    );
    assert!(stored(decoder.decode(&record("{}"))).is_err() && !decoder.blames_schema());
}

#[test]
fn every_file_that_the_registry_has_built_in_is_known() {
    let google_types = "calendar_period.CalendarPeriod color.Color date.Date datetime.DateTime dayofweek.DayOfWeek \
        decimal.Decimal expr.Expr fraction.Fraction interval.Interval latlng.LatLng money.Money month.Month \
        phone_number.PhoneNumber postal_address.PostalAddress quaternion.Quaternion timeofday.TimeOfDay";
    let protobufs = "any.Any api.Api descriptor.FileDescriptorSet duration.Duration empty.Empty field_mask.FieldMask \
        source_context.SourceContext struct.Struct timestamp.Timestamp type.Type wrappers.BoolValue";
    for (folder, names) in [
        ("google/type", google_types),
        ("google/protobuf", protobufs),
        ("confluent/type", "decimal.Decimal variant.Variant"),
    ] {
        for (file, name) in names.split(' ').filter_map(|pair| pair.split_once('.')) {
            let package = folder.replace('/', ".");
            let schema = format!(
                "import '{folder}/{file}.proto'; message Row {{ optional string id = 1; optional {package}.{name} extra = 2; }}"
            );
            assert_eq!(read(&schema, b"\0\x0A\x01a").unwrap(), r#"{"id":"a","extra":null}"#, "{file}");
        }
    }
}

#[test]
fn a_schema_that_is_only_a_public_import_stands_for_it() {
    let reference = |name: &str, text: &str| Reference { name: name.into(), text: text.into() };
    let references = vec![
        reference("base.proto", "syntax = 'proto3'; package b; message Id { int32 n = 1; }"),
        reference("all.proto", "syntax = 'proto3'; import public 'base.proto';"),
        reference(
            "row.proto",
            "syntax = 'proto3'; package a; import 'all.proto'; message Other {} message Row { b.Id id = 1; }",
        ),
    ];
    let document = Document {
        format: InputFormat::Protobuf,
        text: "syntax = 'proto3'; import public 'row.proto';".into(),
        references,
    };
    let format =
        Format::new(&layout(json!({"input": {"value": {"format": "Protobuf"}}})), &Schemas::fixed([(1, document)]))
            .unwrap();
    assert_eq!(line(&format, &record(&framed(1, b"\x02\x02\x0A\x02\x08\x07"))).unwrap(), "{\"id\":{\"n\":7}}\n");
}

#[test]
fn a_name_means_the_type_that_its_own_file_sees_in_its_latest_version() {
    let file = |name: &str, text: &str| Reference { name: name.into(), text: format!("syntax = 'proto3'; {text}") };
    let references = vec![
        file("money.proto", "package co; message Money { string currency = 1; }"),
        file(
            "line.proto",
            "package co.orders; import 'money.proto'; message Line { repeated.co.Money old = 2; Money price = 1; }",
        ),
        file("money.proto", "package co; message Money { string currency = 1; int64 units = 2; }"),
    ];
    let text = file(
        "",
        "package co.orders; import 'line.proto'; message Order { Line line = 1; } message Money { string note = 1; }",
    )
    .text;
    let schemas = Schemas::fixed([(1, Document { format: InputFormat::Protobuf, text, references })]);
    let format = Format::new(&layout(json!({"input": {"value": {"format": "Protobuf"}}})), &schemas).unwrap();
    let stored = line(&format, &record(&framed(1, b"\0\x0A\x07\x0A\x05\x0A\x01E\x10\x05"))).unwrap();
    assert_eq!(stored.trim(), r#"{"line":{"old":[],"price":{"currency":"E","units":5}}}"#);
}

#[test]
fn a_schema_with_two_fields_of_one_number_or_endless_names_is_refused() {
    assert!(
        read("message A { optional int32 a = 1; optional int32 b = 1; }", b"\0")
            .unwrap_err()
            .contains("two fields have the number 1")
    );
    let enums: String = (0..10_000).map(|n| format!("enum e{n} {{}}")).collect();
    assert!(read(&format!("package {}; {enums}", "p".repeat(1000)), b"\0").unwrap_err().contains("more than 4 MiB"));
}

#[test]
fn editions_and_groups_are_read() {
    let edition = |option: &str| {
        format!(
            r#"edition = "2024"; {option} export message Row {{ reserved old; int32 a = 1;
            int32 b = 2 [features.field_presence = IMPLICIT]; int32 c = 3 [features = {{field_presence: EXPLICIT}}];
            Row d = 4 [features.message_encoding = DELIMITED]; }}"#
        )
    };
    assert_eq!(read(&edition(""), b"\0").unwrap(), r#"{"a":null,"b":0,"c":null,"d":null}"#);
    let implicit = edition("option features.field_presence = IMPLICIT;");
    let expected = r#"{"a":0,"b":9,"c":null,"d":{"a":1,"b":0,"c":null,"d":{"a":0,"b":0,"c":null,"d":null}}}"#;
    assert_eq!(read(&implicit, b"\0\x23\x08\x01\x23\x24\x24\x10\x09").unwrap(), expected);
    assert!(read(&implicit, b"\0\x23\x2C").unwrap_err().contains("is not Protobuf"));

    let proto2 = "message Row { repeated group Item = 1 { required int32 n = 2; } }";
    assert_eq!(read(proto2, b"\0\x0B\x10\x01\x0C\x0B\x10\x02\x0C").unwrap(), r#"{"item":[{"n":1},{"n":2}]}"#);
}

#[test]
fn indexes_after_a_map_mean_the_message_that_fits_or_the_one_that_the_spec_says() {
    let schema = "syntax = 'proto3'; message Events { map<string, string> tags = 1;
        message Paid { string amount = 1; int32 cents = 2; } message Refund { string reason = 1; bool whole = 3; } }";
    let by = |counting: Option<&str>, index: u8, message: &[u8]| {
        let layout = layout(json!({"input": {"value": {"format": "Protobuf", "messageIndexes": counting}}}));
        let format = Format::new(&layout, &registry(InputFormat::Protobuf, &[schema])).unwrap();
        line(&format, &record(&framed(1, &[&[4, 0, 2 * index], message].concat()))).map(|line| line.trim().to_owned())
    };
    let (paid, refund) = (r#"{"amount":"x","cents":0}"#, r#"{"reason":"x","whole":false}"#);
    assert_eq!(by(Some("Java"), 1, b"\x0A\x01x").unwrap(), refund);
    assert_eq!(by(Some("Python"), 1, b"\x0A\x01x").unwrap(), paid);
    assert_eq!([0, 2].map(|index| by(None, index, b"\x0A\x01x").unwrap()), [paid, refund]);
    assert_eq!(by(None, 1, b"\x10\x05").unwrap(), r#"{"amount":"","cents":5}"#);
    assert_eq!(by(None, 1, b"\x18\x01").unwrap(), r#"{"reason":"","whole":true}"#);
    assert!(by(None, 1, b"\x1A\x01x").is_err(), "one message lacks the field, and the other cannot read it");
    let cause = by(None, 1, b"\x0A\x01x").unwrap_err();
    assert!(cause.contains("is a Events.Refund if") && cause.contains("messageIndexes"), "{cause}");
}

#[test]
fn valid_values_that_no_typed_column_holds_are_text() {
    let field = |import: &str, name: &str| {
        format!("syntax = 'proto3'; import 'google/{import}.proto'; message Row {{ google.{name} x = 1; }}")
    };
    let (date, timestamp) = (field("type/date", "type.Date"), field("protobuf/timestamp", "protobuf.Timestamp"));
    let (time, duration) = (field("type/timeofday", "type.TimeOfDay"), field("protobuf/duration", "protobuf.Duration"));
    let year_9999 = &b"\x08\xFF\x82\xD1\xFF\xAF\x07"[..];
    for (schema, message, types, expected) in [
        (&date, &b"\x08\xEB\x0F\x10\x03"[..], "Portable", "STRING \"2027-03-00\""),
        (&date, b"\x10\x02\x18\x1D", "First", "STRING \"0000-02-29\""),
        (&date, b"\x08\xB2\x0F\x10\x01\x18\x02", "Portable", "DATE 1"),
        (&timestamp, b"\x08\x01\x10\xE9\x07", "Portable", "TIMESTAMP(MICROS,true) 1000001"),
        (&timestamp, b"\x08\x01\x10\xE9\x07", "First", "TIMESTAMP(NANOS,true) 1000001001"),
        (&timestamp, year_9999, "Portable", "TIMESTAMP(MICROS,true) 253402300799000000"),
        (&timestamp, year_9999, "Exact", "STRING \"9999-12-31T23:59:59.000000000Z\""),
        (&time, b"\x08\x18", "Exact", "STRING \"24:00:00.000000000\""),
        (&duration, year_9999, "Portable", "STRING \"253402300799.000000000s\""),
    ] {
        let format = sink(InputFormat::Protobuf, schema, json!({"format": "Parquet"}), types);
        assert_eq!(
            column(&format, &framed(1, &[&[0, 0x0A, message.len() as u8], message].concat())).unwrap(),
            expected
        );
    }
    assert!(read(&date, b"\0\x0A\x04\x10\x02\x18\x1E").unwrap_err().contains("x that is not a date"));
    let open_enum = "syntax = 'proto3'; enum E { A = 0; } message Row { repeated E x = 1; }";
    assert_eq!(read(open_enum, b"\0\x0A\x02\x00\x03").unwrap(), r#"{"x":["A","3"]}"#);
}

#[test]
fn a_fuzzed_schema_that_protox_compiles_means_the_same_as_its_descriptor() {
    let seed = "syntax = 'proto3'; package a.b; message M { enum E { Z = 0; } message N { .a.b.M m = 1; optional E e = 2; }
        map<int32, N> by_id = 4; oneof o { string s = 5; b.M.N n = 6 [deprecated = true]; } repeated sint64 l = 0x10; }";
    let columns = |text: &str| {
        let format = typed(InputFormat::Protobuf, &[text], json!({"output": {"format": "Avro"}}));
        let value = framed(1, &[0]);
        store(&format, &record(&value)).map(|_| avro_schema(&format, &record(&value)))
    };
    let mut compared = 0;
    fuzz::run(&[seed], |bytes| {
        let text = String::from_utf8_lossy(bytes);
        let ours = columns(&text);
        if let Some(file) = compiled_by_protox(&text) {
            assert_eq!(ours, columns(&STANDARD.encode(file.encode_to_vec())), "{text}");
            compared += 1;
        }
    });
    assert!(compared > fuzz::rounds() / 200, "only {compared} schemas were valid");
}
