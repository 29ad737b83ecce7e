//! Paths in `output.fields`.

use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;

use crate::datum::{self, Datum, Scratch, Value as Decoded};
use crate::json::{self, JsonConverter};
use crate::protobuf::tests::{AN_EVENT, EVENT};
use crate::schema::Schema;
use crate::testing::objects::*;
use crate::testing::*;

pub fn edited(fields: Value, text: &str) -> Result<String, String> {
    line(&format(json!({"output": {"fields": fields}})), &record(text)).map(|line| line.trim_end().into())
}

fn rename(from: &str, to: &str) -> Value {
    json!({"rename": [{"from": from, "to": to}]})
}

fn avro(text: &str) -> Schema {
    let document = Document { format: InputFormat::Avro, text: text.into(), references: Vec::new() };
    crate::avro::translate(&document).unwrap()
}

pub fn avro_value(schema: &str, value: &Value) -> Vec<u8> {
    let (schema, scratch, mut out) = (&avro(schema), &mut Scratch::default(), Vec::new());
    JsonConverter { schema, columns: None, finding: None, scratch, out: &mut out }
        .convert(value.to_string().as_bytes())
        .unwrap();
    framed(1, &out)
}

/// The row, read by the schema in its object's header.
pub fn avro_row(format: &Format, record: &Record<'_>) -> Result<Value, String> {
    let (row, mut text) = (store(format, record)?.row, Vec::new());
    let schema = avro(&avro_schema(format, record).to_string());
    datum::check(&schema, &row, &mut Scratch::default()).unwrap();
    json::push_value(Decoded::Typed(Datum { schema: &schema, node: schema.root, bytes: &row }), &mut text).unwrap();
    Ok(serde_json::from_slice(&text).unwrap())
}

/// The rows in Json, Avro and Parquet.
fn rows(input: InputFormat, schema: &str, fields: &Value, value: &[u8]) -> [Value; 3] {
    let to = |output: &str| typed(input, &[schema], json!({"output": {"format": output, "fields": fields}}));
    let record = record(value);
    let json = serde_json::from_str(&line(&to("Json"), &record).unwrap()).unwrap();
    [json, avro_row(&to("Avro"), &record).unwrap(), parquet_row(&to("Parquet"), &record).unwrap()]
}

#[test]
fn a_drop_finds_every_spelling_and_leaves_the_rest_as_it_is() {
    let cases = [
        (
            "user.email",
            r#"{"user":{"email":1,"n":[1.10, 2]},"o":{ "email":1e400 }}"#,
            r#"{"user":{"n":[1.10, 2]},"o":{ "email":1e400 }}"#,
        ),
        (
            "user.email",
            r#"{"user.email":1,"\u0075ser":{"em\u0061il":2,"email":3},"user":{"email":4}}"#,
            r#"{"\u0075ser":{},"user":{}}"#,
        ),
        ("user.email", r#"{"user":[{"email":1},7,[{"email":2,"a":3}]]}"#, r#"{"user":[{},7,[{"a":3}]]}"#),
        ("user.email", r#"{"user":"text"}"#, r#"{"user":"text"}"#),
        ("/a.b/c~1d", r#"{"a.b":{"c/d":1,"e":2}}"#, r#"{"a.b":{"e":2}}"#),
        ("/a.b", r#"{"a.b":1,"a":{"b":2}}"#, r#"{"a":{"b":2}}"#),
        ("/a[]", r#"{"a[]":1,"a":[2]}"#, r#"{"a":[2]}"#),
        ("a[].b", r#"{"a":[{"b":1,"c":2},{"b":3}],"a":{"b":4}}"#, r#"{"a":[{"c":2},{}],"a":{}}"#),
        ("/a[]/b", r#"{"a":[{"b":1}],"a[]":{"b":2}}"#, r#"{"a":[{}],"a[]":{}}"#),
        ("a[]", r#"{"a":[1,2]}"#, r#"{"a":[]}"#),
        ("a.1.b", r#"{"a":[{"b":1},{"b":2}],"a":{"1":{"b":3}}}"#, r#"{"a":[{"b":1},{}],"a":{"1":{}}}"#),
        ("a[].0", r#"{"a":[[1,2],[3,4]]}"#, r#"{"a":[[2],[4]]}"#),
        ("a..b", r#"{"a..b":1,"a":{"":{"b":2}}}"#, r#"{"a":{"":{"b":2}}}"#),
        ("$.x", r#"{"$.x":1,"x":2,"y":3}"#, r#"{"y":3}"#),
        ("$.a[*].x", r#"{"a":[{"x":1},{"x":2,"y":3}]}"#, r#"{"a":[{},{"y":3}]}"#),
        ("a.*.x", r#"{"a":{"p":{"x":1},"q":{"x":2,"y":3},"x":4}}"#, r#"{"a":{"p":{},"q":{"y":3},"x":4}}"#),
        ("*.x", r#"{"a":{"x":1},"b":[{"x":2}],"x":3}"#, r#"{"a":{},"b":[{}],"x":3}"#),
        ("*", r#"{"*":1,"a":2}"#, r#"{"a":2}"#),
        ("a[1].x", r#"{"a":[{"x":1},{"x":2,"y":3}]}"#, r#"{"a":[{"x":1},{"y":3}]}"#),
    ];
    for (path, text, expected) in cases {
        assert_eq!(edited(json!({"drop": [path]}), text).unwrap(), expected, "{path}");
    }
}

#[test]
fn keep_stores_only_what_it_names() {
    let keep = |text: &str| edited(json!({"keep": ["u.id", "all"], "drop": ["all.x"]}), text).unwrap();
    assert_eq!(keep(r#"{"u":{"id":1,"e":2},"z":3,"all":{"x":4,"y":5}}"#), r#"{"u":{"id":1},"all":{"y":5}}"#);
    assert_eq!(keep(r#"{"u":"secret","u.id":1}"#), r#"{"u.id":1}"#);
    assert_eq!(keep(r#"{"u":["secret",null,{"id":1,"e":2}]}"#), r#"{"u":[null,{"id":1}]}"#);
}

#[test]
fn a_rename_stays_in_its_object() {
    for (from, to) in [("u.zip", "postal"), ("u.zip", "u.postal"), ("/u/zip", "/u/postal"), ("u[].zip", "u[].postal")] {
        let edited = |text: &str| edited(rename(from, to), text);
        assert_eq!(edited(r#"{"u":[{"zip":1},{"postal":2}]}"#).unwrap(), r#"{"u":[{"postal":1},{"postal":2}]}"#);
        assert!(edited(r#"{"u":{"zip":1,"post\u0061l":2}}"#).unwrap_err().contains("has both"));
    }
    let two = json!({"rename": [{"from": "a.x", "to": "y"}, {"from": "b.x", "to": "y"}]});
    assert_eq!(edited(two.clone(), r#"{"a":{"x":1},"b":{"x":2}}"#).unwrap(), r#"{"a":{"y":1},"b":{"y":2}}"#);
    assert!(edited(two, r#"{"a.x":1,"b.x":2}"#).unwrap_err().contains("has both"));

    assert_eq!(edited(rename("x", "a.x"), r#"{"x":1}"#).unwrap(), r#"{"a.x":1}"#);
    assert_eq!(edited(rename("a.x", "b.x"), r#"{"a.x":1}"#).unwrap(), r#"{"b.x":1}"#);
    assert_eq!(edited(rename("a.x", "b.x"), r#"{"a":{"x":1}}"#).unwrap(), r#"{"a":{"x":1}}"#);
    let input = json!({"value": {"format": "Avro"}});
    let refusal = layout(json!({"input": input, "output": {"fields": rename("a.x", "b.x")}})).validate().unwrap_err();
    assert!(refusal.contains("a rename cannot move"), "{refusal}");
    for (from, to) in [("/a/x", "/b/x"), ("a[].x", "b.x"), ("a.x", "/x"), ("/x", "/a/x")] {
        let refusal = layout(json!({"output": {"fields": rename(from, to)}})).validate().unwrap_err();
        assert!(refusal.starts_with("spec.output.fields.rename[0].to: a rename cannot move"), "{refusal}");
    }
}

#[test]
fn a_drop_that_would_plainly_miss_its_field_is_refused() {
    let validate = |drop: Value| {
        let fields = json!({"drop": drop, "rename": [{"from": "user", "to": "customer"}]});
        let (kafka, s3) = (json!({"bootstrapServers": ["kafka:9092"], "topics": ["t"]}), json!({"bucket": "lake"}));
        let spec = json!({"kafka": kafka, "s3": s3, "output": {"fields": fields}});
        assert_eq!(layout(spec.clone()).validate(), Ok(()), "a declared batch could not be finished");
        S3Sink::new("t", serde_json::from_value(spec).unwrap()).validate().map_err(|problems| problems.to_string())
    };
    assert!(validate(json!(["customer.email"])).unwrap_err().contains("begin the path with \"user\""));
    assert!(validate(json!(["$..email"])).unwrap_err().contains("every depth"));
    assert_eq!(validate(json!(["customer", "customer.email", "/user/email"])), Ok(()));
}

#[test]
fn a_star_reaches_every_value_of_a_typed_map() {
    let user = r#"{"type":"record","name":"U","fields":[{"name":"id","type":"int"},{"name":"email","type":"string"}]}"#;
    let schema = format!(
        r#"{{"type":"record","name":"R","fields":[{{"name":"roles","type":{{"type":"map","values":{user}}}}}]}}"#
    );
    let value = avro_value(&schema, &json!({"roles": {"a": {"id": 1, "email": "x"}, "b": {"id": 2, "email": "y"}}}));
    for row in rows(InputFormat::Avro, &schema, &json!({"drop": ["$.roles[*].email"]}), &value) {
        assert_eq!(row, json!({"roles": {"a": {"id": 1}, "b": {"id": 2}}}));
    }
}

#[test]
fn folders_and_columns_see_the_edited_value() {
    let fields = json!({"keep": ["u.id", "u.zip"], "rename": [{"from": "u.zip", "to": "postal"}]});
    let columns = json!([{"name": "u", "type": "struct<postal:int,email:string>"}]);
    let spec = |path: &str| {
        let output = json!({"format": "Parquet", "columns": columns, "fields": fields, "envelope": {}});
        json!({"output": output, "partitionBy": [{"field": {"path": path}}]})
    };
    let (format, record) = (format(spec("u.postal")), record(r#"{"u":{"zip":7,"email":"a@b"}}"#));
    assert_eq!(store(&format, &record).unwrap().folder, "u.postal=7");
    assert_eq!(parquet_row(&format, &record).unwrap()["value"], json!({"u": {"postal": 7, "email": null}}));
    for path in ["u.zip", "u.email"] {
        let refusal = layout(spec(path)).validate().unwrap_err();
        assert!(refusal.contains(&format!("{path:?} is dropped or renamed")), "{refusal}");
    }
}

#[test]
fn a_stored_layout_means_top_level_names_until_it_is_given_its_version() {
    let of = |fields: Value| layout(json!({"output": {"fields": fields}}));
    assert_eq!(of(json!({"drop": ["a", "a..b", "a[b]"], "rename": [{"from": "b", "to": "c.d"}]})).version, 1);
    let new = of(json!({"drop": ["a.b"]}));
    let old: Layout = serde_json::from_value(serde_json::to_value(&new).unwrap()).unwrap();
    assert_eq!((old.version, new.version), (1, Layout::NEWEST_VERSION));
    let row = |layout| line(&Format::new(layout, &Schemas::default()).unwrap(), &record(r#"{"a.b":1,"a":{"b":2}}"#));
    assert_eq!([row(&old).unwrap(), row(&new).unwrap()], ["{\"a\":{\"b\":2}}\n", "{\"a\":{}}\n"]);
}

pub const PEOPLE: &str = r#"{"type": "record", "name": "People", "namespace": "shop", "fields": [
    {"name": "buyer", "default": {"id": 0, "email": ""}, "doc": "Who pays", "type":
        {"type": "record", "name": "User", "fields": [{"name": "id", "type": "int"}, {"name": "email", "type": "string"}]}},
    {"name": "seller", "type": ["null", "User"], "default": null},
    {"name": "list", "type": {"type": "array", "items": "User"}},
    {"name": "roles", "type": {"type": "map", "values": "User"}}]}"#;

pub fn people() -> Value {
    let user = |id: i32| json!({"id": id, "email": format!("{id}@b")});
    json!({"buyer": user(1), "seller": user(2), "list": [user(3), user(4)], "roles": {"a": user(5), "b": user(6)}})
}

#[test]
fn a_shared_type_changes_only_at_the_path() {
    let value = avro_value(PEOPLE, &people());
    let fields = json!({
        "drop": ["seller.email", "list[].id", "roles.b"],
        "rename": [{"from": "buyer.id", "to": "n"}, {"from": "roles.a", "to": "c"}],
    });
    let expected = json!({
        "buyer": {"n": 1, "email": "1@b"}, "seller": {"id": 2}, "list": [{"email": "3@b"}, {"email": "4@b"}],
        "roles": {"c": {"id": 5, "email": "5@b"}},
    });
    assert_eq!(rows(InputFormat::Avro, PEOPLE, &fields, &value), [(); 3].map(|()| expected.clone()));

    let format = typed(InputFormat::Avro, &[PEOPLE], json!({"output": {"format": "Avro", "fields": fields}}));
    let fields = &avro_schema(&format, &record(&value))["fields"];
    let types = [&fields[0]["type"], &fields[1]["type"][1], &fields[2]["type"]["items"], &fields[3]["type"]["values"]];
    assert_eq!(types.map(|named| &named["name"]), ["User", "User_2", "User_3", "User_4"]);
    assert_eq!([fields[0].get("default"), fields[1].get("default")], [None, Some(&Value::Null)]);
    assert_eq!(fields[0]["doc"], "Who pays");
}

#[test]
fn a_field_dropped_from_one_typed_item_is_null_there() {
    let value = avro_value(PEOPLE, &people());
    let fields = json!({"keep": ["list", "roles"], "drop": ["list.0.email", "roles.b.email"]});
    let expected = json!({
        "list": [{"id": 3, "email": null}, {"id": 4, "email": "4@b"}],
        "roles": {"a": {"id": 5, "email": "5@b"}, "b": {"id": 6, "email": null}},
    });
    assert_eq!(rows(InputFormat::Avro, PEOPLE, &fields, &value)[1..], [expected.clone(), expected]);
    let renamed = |from, to| {
        let output = json!({"format": "Avro", "fields": rename(from, to)});
        avro_row(&typed(InputFormat::Avro, &[PEOPLE], json!({"output": output})), &record(&value))
    };
    let roles = json!({"a": {"id": null, "email": "5@b", "n": 5}, "b": {"id": 6, "email": "6@b", "n": null}});
    assert_eq!(renamed("roles.a.id", "n").unwrap()["roles"], roles);
    assert!(renamed("roles.a", "b").unwrap_err().contains("has both"));
}

const CHAIN: &str = r#"{"type": "record", "name": "Link", "fields": [
    {"name": "n", "type": "int"}, {"name": "next", "type": ["string", "Link"]}]}"#;
/// Three links, and then the text "x".
const A_CHAIN: &[u8] = &[0, 0, 0, 0, 1, 2, 2, 4, 2, 6, 0, 2, b'x'];

#[test]
fn paths_go_through_unions_and_recursive_types() {
    let row = |fields: Value| {
        let format = typed(InputFormat::Avro, &[CHAIN], json!({"output": {"format": "Avro", "fields": fields}}));
        avro_row(&format, &record(A_CHAIN)).unwrap()
    };
    assert_eq!(row(json!({"drop": ["next.n"]})), json!({"n": 1, "next": {"next": {"n": 3, "next": "x"}}}));
    assert_eq!(row(json!({"keep": ["next.next.next.n"]})), json!({"next": {"next": {"next": null}}}));
}

#[test]
fn connects_wrapper_of_a_union_hides_nothing() {
    let fields = json!({"drop": ["next.n"], "add": [{"name": "o", "from": "Offset"}]});
    let format = typed(InputFormat::Avro, &[CHAIN], json!({"output": {"dialect": "Connect", "fields": fields}}));
    let last = json!({"n": 3, "next": {"string": "x", "Link": null}});
    let second = json!({"next": {"string": null, "Link": last}});
    let row: Value = serde_json::from_str(&line(&format, &record(A_CHAIN)).unwrap()).unwrap();
    assert_eq!(row, json!({"n": 1, "next": {"string": null, "Link": second}, "o": 42}));
}

#[test]
fn a_path_that_reaches_ever_more_types_is_given_up() {
    let schema = r#"{"type": "record", "name": "A", "fields": [{"name": "n", "type": ["null", "A",
        {"type": "record", "name": "B", "fields": [{"name": "n", "type": ["null", "A", "B"]}]}]}]}"#;
    let output = json!({"format": "Avro", "fields": {"drop": [(["n"; 100].join("."))]}});
    let format = typed(InputFormat::Avro, &[schema], json!({"output": output}));
    assert!(line(&format, &record(&framed(1, &[0]))).unwrap_err().contains("more than 500000 fields"));
}

#[test]
fn protobuf_and_json_schema_are_edited_alike() {
    let fields = json!({"keep": ["part", "levels"], "drop": ["part.b", "levels.7"]});
    for row in rows(InputFormat::Protobuf, EVENT, &fields, AN_EVENT) {
        assert_eq!(row, json!({"part": {"a": -2}, "levels": {}}));
    }
    let user = json!({"type": "object", "properties": {"id": {"type": "integer"}, "email": {"type": "string"}}});
    let schema = json!({"type": "object", "properties": {"user": user, "free": {}}}).to_string();
    let value = framed(1, br#"{"user":{"id":1,"email":"a"},"free":[{"email":"b","n":1.10}]}"#);
    let [json, avro, parquet] =
        rows(InputFormat::JsonSchema, &schema, &json!({"drop": ["user.email", "free.email"]}), &value);
    assert_eq!(json, json!({"user": {"id": 1}, "free": [{"n": 1.1}]}));
    let expected = json!({"user": {"id": 1}, "free": r#"[{"n":1.10}]"#});
    assert_eq!([avro, parquet], [expected.clone(), expected]);
}
