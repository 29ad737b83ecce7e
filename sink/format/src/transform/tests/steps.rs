//! What each step makes of JSON and of typed values.

use super::*;
use crate::testing::objects::{avro_schema, parquet_schema};

#[track_caller]
fn assert_each(cases: &[(Value, &str, Result<&str, &str>)]) {
    for (step, text, expected) in cases {
        let steps = if step.is_array() { step.clone() } else { json!([step]) };
        match (after(&steps, text), expected) {
            (Err(cause), Err(part)) => assert!(cause.contains(part), "{step} on {text}: {cause}"),
            (found, expected) => assert_eq!(found.as_deref().map_err(String::as_str), *expected, "{step} on {text}"),
        }
    }
}

fn rename(from: &str, to: &str) -> Value {
    json!({"rename": {"from": from, "to": to}})
}

fn cast(to: &str) -> Value {
    json!({"cast": {"path": "a", "type": to}})
}

#[test]
fn untouched_values_keep_every_digit_and_steps_go_in_order() {
    let steps = json!([rename("user.zip", "zip"), {"drop": ["user.zip", "x"]}, {"mask": {"path": "zip", "with": 0}}]);
    let text = r#"{"x":1,"n":1.10,"big":123456789012345678901234567890,"user":{"zip":7,"e":1E+2},"s":"\u00e9\/"}"#;
    let expected = r#"{"n":1.10,"big":123456789012345678901234567890,"user":{"e":1E+2},"s":"\u00e9\/","zip":0}"#;
    assert_eq!(after(&steps, text).unwrap(), expected);
}

#[test]
fn a_rename_moves_a_field_up_down_or_within_each_element() {
    assert_each(&[
        (rename("a", "b"), r#"{"a":1,"c":2}"#, Ok(r#"{"b":1,"c":2}"#)),
        (rename("a", "u.v.w"), r#"{"a":1,"u":{"k":2}}"#, Ok(r#"{"u":{"k":2,"v":{"w":1}}}"#)),
        (rename("a", "u.w"), r#"{"a":1,"u":null}"#, Ok(r#"{"u":{"w":1}}"#)),
        (rename("a", "a.id"), r#"{"a":1}"#, Ok(r#"{"a":{"id":1}}"#)),
        (rename("a.string", "a"), r#"{"a":{"string":"x"}}"#, Ok(r#"{"a":"x"}"#)),
        (rename("a.id", "a"), r#"{"a":{"id":1,"b":2}}"#, Err("has both")),
        (rename("i[].d.x", "i[].x"), r#"{"i":[{"d":{"x":1}},3,{}]}"#, Ok(r#"{"i":[{"d":{},"x":1},3,{}]}"#)),
        (rename("i.1.x", "second"), r#"{"i":[{"x":1},{"x":2}]}"#, Ok(r#"{"i":[{"x":1},{}],"second":2}"#)),
        (rename("/a.b", "/c~1d"), r#"{"a.b":1}"#, Ok(r#"{"c/d":1}"#)),
        (rename("a", "u.w"), r#"{"b":1}"#, Ok(r#"{"b":1}"#)),
        (
            rename("a", "b"),
            r#"{"a":1,"b":2}"#,
            Err("has both \"a\" and \"b\", so the one cannot be renamed to the other (in spec.transforms[0].rename)"),
        ),
        (rename("a", "u.w"), r#"{"a":1,"u":5}"#, Err("has a field u that is not an object")),
    ]);
}

#[test]
fn flatten_extract_and_hoist_change_the_shape() {
    let flatten = json!({"flatten": {}});
    assert_each(&[
        (
            flatten.clone(),
            r#"{"a":{"b":{"c":1},"d":[{"e":2}]},"f":null}"#,
            Ok(r#"{"a_b_c":1,"a_d":[{"e":2}],"f":null}"#),
        ),
        (json!({"flatten": {"delimiter": "."}}), r#"{"\u0061":{"b\"":1}}"#, Ok(r#"{"a.b\"":1}"#)),
        (flatten.clone(), r#"{"a":{"b":1},"a":{"b":2}}"#, Ok(r#"{"a_b":1,"a_b":2}"#)),
        (flatten.clone(), r#"{"a":{"b":1},"a_b":2}"#, Err("would both be named \"a_b\"")),
        (flatten, r#"[1]"#, Err("is not an object")),
        (json!({"extract": {"path": "a.b"}}), r#"{"a":{"b":{"c": 1.0}}}"#, Ok(r#"{"c": 1.0}"#)),
        (json!({"extract": {"path": "a"}}), r#"{"a":null}"#, Err("tombstone")),
        (json!({"extract": {"path": "a"}}), r#"{}"#, Err("tombstone")),
        (json!({"hoist": {"name": "all"}}), "[1, 2]", Ok(r#"{"all":[1,2]}"#)),
        (json!({"hoist": {"name": "all"}}), "1 2", Err("is not JSON")),
    ]);
    let columns = json!([{"name": "line", "type": "string"}]);
    let spec = json!({
        "input": {"value": {"format": "String"}},
        "transforms": [{"hoist": {"name": "line"}}],
        "output": {"format": "Parquet", "columns": columns},
    });
    assert_eq!(parquet_row(&format(spec), &record("a \"b\"")), Ok(json!({"line": "a \"b\""})));
}

#[test]
fn a_cast_converts_or_names_the_field() {
    let time = |to: &str, more: Value| {
        let mut step = cast(to);
        step["cast"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        step
    };
    let (us, seconds) = (json!({"pattern": "MM/dd/yyyy HH:mm"}), json!({"unit": "Seconds"}));
    assert_each(&[
        (cast("bigint"), r#"{"a":" 7 "}"#, Ok(r#"{"a":7}"#)),
        (cast("int"), r#"{"a":-1.9}"#, Ok(r#"{"a":-1}"#)),
        (cast("int"), r#"{"a":true,"a":null}"#, Ok(r#"{"a":1,"a":null}"#)),
        (cast("tinyint"), r#"{"a":128}"#, Err("has a field a that")),
        (cast("bigint"), r#"{"a":""}"#, Err("has a field a that is not a number")),
        (cast("string"), r#"{"a":1.50}"#, Ok(r#"{"a":"1.50"}"#)),
        (cast("string"), r#"{"a":{"b":[1]}}"#, Ok(r#"{"a":"{\"b\":[1]}"}"#)),
        (cast("boolean"), r#"{"a":"TRUE","a":0.0,"a":2}"#, Ok(r#"{"a":true,"a":false,"a":true}"#)),
        (cast("boolean"), r#"{"a":"yes"}"#, Err("is a string where a boolean belongs")),
        (cast("double"), r#"{"a":"1e3"}"#, Ok(r#"{"a":1000.0}"#)),
        (cast("decimal(4,2)"), r#"{"a":-1.005}"#, Ok(r#"{"a":-1.01}"#)),
        (cast("array<int>"), r#"{"a":"[1,\"2\"]"}"#, Ok(r#"{"a":[1,2]}"#)),
        (json!([cast("json"), {"drop": ["a.b"]}]), r#"{"a":"{\"b\":1,\"c\":2.0}"}"#, Ok(r#"{"a":{"c":2.0}}"#)),
        (
            cast("timestamp(3)"),
            r#"{"a":"2024-03-15T11:00:00.123456+01:00"}"#,
            Ok(r#"{"a":"2024-03-15T10:00:00.123Z"}"#),
        ),
        (time("timestamp(3)", us.clone()), r#"{"a":"03/15/2024 10:30"}"#, Ok(r#"{"a":"2024-03-15T10:30:00.000Z"}"#)),
        (time("date", seconds.clone()), r#"{"a":1710498600}"#, Ok(r#"{"a":"2024-03-15"}"#)),
        (time("string", us.clone()), r#"{"a":1710498600000}"#, Ok(r#"{"a":"03/15/2024 10:30"}"#)),
        (
            json!([time("timestamp", us), time("bigint", seconds)]),
            r#"{"a":"03/15/2024 10:30"}"#,
            Ok(r#"{"a":1710498600}"#),
        ),
    ]);
}

#[test]
fn a_folder_is_named_after_the_value_that_the_steps_leave() {
    let folders = json!([{"field": {"path": "u.c"}}, {"time": {"pattern": "yyyy", "source": "Field", "path": "at"}}]);
    let steps = json!([rename("c", "u.c"), {"cast": {"path": "at", "type": "timestamp", "unit": "Seconds"}}]);
    let format = format(json!({"transforms": steps, "partitionBy": folders}));
    assert_eq!(store(&format, &record(r#"{"c":"NO", "at" : 1710498600}"#)).unwrap().folder, "u.c=NO/2024");
}

fn order() -> Value {
    let user = avro_record("User", json!({"id": "long", "zip": "string"}));
    let item = avro_record("Item", json!({"sku": "string", "qty": ["int", "string"]}));
    avro_record(
        "Order",
        json!({"id": "int", "user": ["null", user], "items": {"type": "array", "items": item}, "tags": {"type": "map", "values": "int"}}),
    )
}

#[test]
fn a_typed_value_gets_the_type_that_the_steps_make_also_where_parts_are_null() {
    let full = json!({"id": 1, "user": {"id": 2, "zip": "0150"}, "items": [{"sku": "a", "qty": "7"}, {"sku": "b", "qty": 8}], "tags": {"t": 3}});
    let bare = json!({"id": 1, "user": null, "items": [], "tags": {}});
    let keep = |paths: &[&str]| json!({"keep": paths});
    for (steps, expected) in [
        (
            json!([{"flatten": {}}, {"drop": ["items", "tags"]}]),
            [json!({"id": 1, "user_id": 2, "user_zip": "0150"}), json!({"id": 1, "user_id": null, "user_zip": null})],
        ),
        (
            json!([rename("user.zip", "at.zip"), rename("tags.t", "t"), keep(&["at", "t"])]),
            [json!({"at": {"zip": "0150"}, "t": 3}), json!({"at": null, "t": null})],
        ),
        (
            json!([rename("id", "user.order"), keep(&["user"])]),
            [
                json!({"user": {"id": 2, "zip": "0150", "order": 1}}),
                json!({"user": {"id": null, "zip": null, "order": 1}}),
            ],
        ),
        (
            json!([{"cast": {"path": "items[].qty", "type": "bigint"}}, keep(&["items.qty"])]),
            [json!({"items": [{"qty": 7}, {"qty": 8}]}), json!({"items": []})],
        ),
        (
            json!([{"mask": {"path": "user.id", "with": "0"}}, {"mask": {"path": "id", "with": "x"}}, {"mask": {"path": "tags", "empty": true}}, {"mask": {"path": "items"}}]),
            [
                json!({"id": "x", "user": {"id": 0, "zip": "0150"}, "items": null, "tags": {}}),
                json!({"id": "x", "user": null, "items": null, "tags": {}}),
            ],
        ),
        (
            json!([keep(&["id"]), {"hoist": {"name": "row"}}, {"add": {"name": "at", "from": "Timestamp"}}, {"cast": {"path": "at", "type": "string", "pattern": "yyyy"}}]),
            [json!({"row": {"id": 1}, "at": "2024"}), json!({"row": {"id": 1}, "at": "2024"})],
        ),
    ] {
        assert_eq!([&full, &bare].map(|value| typed_after(&steps, &order(), value).unwrap()), expected, "{steps}");
    }
    let extract = |path: &str| json!([{"extract": {"path": path}}]);
    assert_eq!(typed_after(&extract("user"), &order(), &full), Ok(full["user"].clone()));
    assert_eq!(typed_after(&extract("user"), &order(), &bare), Err("tombstone".into()));
    assert!(typed_after(&extract("usr"), &order(), &full).unwrap_err().contains("that field is missing"));
}

#[test]
fn columns_get_their_new_types_and_a_recursive_type_cannot_be_flattened() {
    let schema = order().to_string();
    let value = avro_value(&schema, &json!({"id": 1, "user": null, "items": [], "tags": {}}));
    let steps =
        json!([{"cast": {"path": "id", "type": "decimal(5,1)"}}, {"hash": {"path": "user.id"}}, {"flatten": {}}]);
    let to = |output| typed(InputFormat::Avro, &[&schema], json!({"transforms": steps, "output": {"format": output}}));
    let columns = parquet_schema(&to("Parquet"), &record(&value));
    assert!(columns.contains("id (DECIMAL(5,1))"), "{columns}");
    assert_eq!(
        avro_schema(&to("Avro"), &record(&value))["fields"][1],
        json!({"name": "user_id", "type": ["null", "string"], "default": null})
    );

    let list = avro_record("Node", json!({"next": ["null", "Node"]}));
    let refusal = typed_after(&json!([{"flatten": {}}]), &list, &json!({"next": null})).unwrap_err();
    assert!(refusal.contains("holds itself"), "{refusal}");
}

#[test]
fn a_step_with_a_when_gives_its_records_a_type_of_their_own() {
    let schema = avro_record("R", json!({"a": "int"})).to_string();
    let steps = json!([{"cast": {"path": "a", "type": "string"}, "when": {"from": "Key", "equals": "k"}}]);
    let format = typed(InputFormat::Avro, &[&schema], json!({"transforms": steps, "output": {"format": "Parquet"}}));
    let value = avro_value(&schema, &json!({"a": 1}));
    let records = [Record { key: Some(b"k"), ..record(&value) }, record(&value)];
    assert_eq!(records.each_ref().map(|it| parquet_row(&format, it).unwrap()), [json!({"a": "1"}), json!({"a": 1})]);
    assert_eq!(records.each_ref().map(|it| store(&format, it).unwrap().file_type.id().to_owned()), ["1#0", "1"]);
}

#[test]
fn a_value_with_too_many_parts_on_a_path_is_a_bad_record_and_elsewhere_is_copied() {
    let text = format!(r#"{{"a":[{}0]}}"#, "0,".repeat(500_000));
    assert!(after(&json!([{"drop": ["a.x"]}]), &text).unwrap_err().contains("more than 500000 fields and elements"));
    assert!(after(&json!([{"drop": ["b.x"]}]), &text) == Ok(text));
}

#[test]
fn a_union_that_is_cast_to_a_struct_can_be_entered() {
    let schema = avro_record("R", json!({"u": ["null", "string", "int"]})).to_string();
    let steps = json!([{"cast": {"path": "u", "type": "struct<a:int>"}}, {"flatten": {}}]);
    let format = typed(InputFormat::Avro, &[&schema], json!({"transforms": steps}));
    assert_eq!(line(&format, &record(&framed(1, b"\x02\x0e{\"a\":7}"))).unwrap(), "{\"u_a\":7}\n");
}

#[test]
fn a_small_record_cannot_grow_into_a_large_one() {
    let members = Vec::from_iter((0..100).map(|index| format!("\"{index}\":0"))).join(",");
    let text = format!("{{\"{}\":{{{members}}}}}", "n".repeat(100_000));
    assert!(after(&json!([{"flatten": {}}]), &text).unwrap_err().contains("would grow"));
}

#[test]
fn a_written_tombstone_is_filtered_once_and_needs_a_field() {
    let (add, extract) = (json!({"add": {"name": "k", "from": "Key"}}), json!({"extract": {"path": "p"}}));
    let row = |steps: Value| {
        let output = json!({"format": "Parquet", "columns": [{"name": "k", "type": "string"}]});
        let format = format(json!({"transforms": steps, "output": output, "errors": {"onTombstone": "Write"}}));
        parquet_row(&format, &Record { key: Some(b"a"), ..record(r#"{"kind":"x","p":null}"#) })
    };
    assert_eq!(
        row(json!([{"filter": {"keep": {"path": "kind", "equals": "x"}}}, extract, add])),
        Ok(json!({"k": "a"}))
    );
    let inner = json!({"add": {"name": "o", "from": "Offset"}});
    let spec =
        json!({"transforms": [extract, inner, {"hoist": {"name": "v"}}, add], "errors": {"onTombstone": "Write"}});
    assert_eq!(line(&format(spec), &Record { key: Some(b"a"), ..record("{}") }).unwrap(), "{\"k\":\"a\"}\n");
    assert!(row(json!([add, extract])).unwrap_err().contains("no step adds a field"));
}

#[test]
fn a_cast_to_a_time_names_the_type_as_the_cause() {
    for value in ["true", "[1]", r#"{"x":1}"#] {
        let error = after(&json!([{"cast": {"path": "a", "type": "timestamp"}}]), &format!(r#"{{"a":{value}}}"#));
        assert!(error.as_ref().unwrap_err().contains("cannot be a time"), "{error:?}");
    }
}
