//! `output.coerce` and `output.restColumn`.

use fastrand::Rng;

use crate::testing::objects::parquet_row;
use crate::testing::*;

fn row(columns: &Value, more: Value, text: &str) -> Result<Value, String> {
    let mut output = json!({"format": "Parquet", "columns": columns});
    output.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    parquet_row(&format(json!({"output": output})), &record(text))
}

#[test]
fn coerce_converts_only_what_says_the_same() {
    let value = |of: &str, more: Value, token: &str| {
        row(&json!([{"name": "a", "type": of}]), more, &format!(r#"{{"a":{token}}}"#)).map(|mut row| row["a"].take())
    };
    for (of, token, same) in [
        ("bigint", r#""7""#, Some("7")),
        ("bigint", r#"" -7.0 ""#, Some("-7")),
        ("bigint", "1.9", None),
        ("bigint", r#""""#, None),
        ("bigint", "true", None),
        ("tinyint", r#""128""#, None),
        ("double", r#""1e-3""#, Some("0.001")),
        ("double", r#""inf""#, None),
        ("double", r#""1e999""#, None),
        ("boolean", r#""True""#, Some("true")),
        ("boolean", "0", Some("false")),
        ("boolean", "2", None),
        ("string", "14.50", Some(r#""14.50""#)),
        ("string", r#"{"b":[1]}"#, Some(r#""{\"b\":[1]}""#)),
        ("decimal(4,2)", "1.005", Some("1.01")),
        ("decimal(4,2)", r#""-1.004""#, Some("-1.00")),
        ("decimal(4,2)", "99.995", None),
        ("timestamp(3)", r#""1710498600000""#, Some("1710498600000")),
        ("timestamp(3)", r#""2024-03-15T10:30:00.0009Z""#, Some("1710498600000")),
        ("date", r#""2024-03-15T10:30:00Z""#, None),
        ("array<struct<n:int>>", r#"[{"n":"1"}]"#, Some(r#"[{"n":1}]"#)),
    ] {
        assert!(value(of, json!({}), token).is_err(), "{token} fits {of} anyway");
        let expected = same.map(|same| value(of, json!({}), same).unwrap());
        assert_eq!(value(of, json!({"coerce": true}), token).ok(), expected, "{token} as {of}");
    }
}

#[test]
fn the_rest_has_the_records_shape_and_every_digit() {
    let whole = json!([{"name": "id", "type": "bigint"}, {"name": "u", "type": "struct<n:int>"}, {"name": "i", "type": "array<struct<q:int>>"}]);
    let by_path = json!([whole[0], {"name": "n", "type": "int", "path": "u.n"}, {"name": "q", "type": "array<int>", "path": "i[].q"}]);
    for (text, rest) in [
        (r#"{"id":1,"u":{"n":2},"i":[{"q":3}]}"#, None),
        (r#"{"u":null}"#, None),
        (r#"{"new":1.10,"id":"x","_rest":null}"#, Some(r#"{"new":1.10,"id":"x","_rest":null}"#)),
        ("{\"u\": {\"n\": 1e99,\n\"m\": [\n]}, \"id\": 1}", Some(r#"{"u":{"n":1e99,"m":[]}}"#)),
        (r#"{"i":[{"q":1},{"q":"two"},{"q":3,"z":4},5]}"#, Some(r#"{"i":[null,{"q":"two"},{"z":4},5]}"#)),
        (r#"{"i":{"q":1},"u":[7]}"#, Some(r#"{"i":{"q":1},"u":[7]}"#)),
    ] {
        for columns in [&whole, &by_path] {
            assert_eq!(
                row(columns, json!({"restColumn": "_rest"}), text).unwrap()["_rest"].as_str(),
                rest,
                "{text} in {columns}"
            );
        }
    }
    for broken in [r#"{"id":"x""#, r#"{"u":{"n":"x",}}"#, "[1]"] {
        assert!(row(&whole, json!({"restColumn": "_rest"}), broken).is_err(), "{broken}");
    }
}

#[test]
fn what_goes_to_the_rest_is_named() {
    let columns = json!([{"name": "u", "type": "struct<n:int>"}]);
    let format = format(json!({"output": {"format": "Parquet", "columns": columns, "restColumn": "r"}}));
    let mut decoder = format.decoder("t", 0, 0);
    stored(decoder.decode(&record(r#"{"u":{"n":"x"},"v":1}"#))).unwrap();
    assert_eq!((decoder.left_out_fields(), decoder.left_out_paths()), (true, &["u.n".to_owned(), "v".to_owned()][..]));
}

fn draw(random: &mut Rng, depth: u32) -> Value {
    match random.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => json!(random.i32(..)),
        1 => json!(random.alphanumeric()),
        2 => json!(random.bool()),
        3 => (0..random.u8(1..3)).map(|_| draw(random, depth - 1)).collect(),
        _ => ["a", "b", "c"][random.usize(..3)..].iter().map(|name| (*name, draw(random, depth - 1))).collect(),
    }
}

/// Lays the rest over the columns, and leaves out nulls.
fn merged(columns: &Value, rest: &Value) -> Value {
    match (columns, rest) {
        (Value::Array(items), _) => items.iter().enumerate().map(|(index, item)| merged(item, &rest[index])).collect(),
        (Value::Object(members), _) => (members.keys().chain(rest.as_object().into_iter().flat_map(|it| it.keys())))
            .map(|name| (name.clone(), merged(&columns[name], &rest[name])))
            .filter(|(_, value)| !value.is_null())
            .collect(),
        (Value::Null, rest) => rest.clone(),
        (value, _) => value.clone(),
    }
}

#[test]
fn any_object_is_stored_and_can_be_put_together_again() {
    let types =
        ["int", "string", "array<int>", "struct<a:int,b:array<struct<c:boolean>>>", "map<string,struct<c:string>>"];
    for seed in 0..fuzz::rounds() / 10 {
        let random = &mut Rng::with_seed(seed);
        let mut columns = Value::from_iter(["a", "b"].map(|name| json!({"name": name, "type": random.choice(types)})));
        if random.bool() {
            columns[0]["path"] = json!("a");
        }
        let value = json!({"b": draw(random, 3), "c": draw(random, 1), "a": draw(random, 3)});
        let mut row = row(&columns, json!({"restColumn": "_rest"}), &value.to_string()).unwrap();
        let rest: Value = serde_json::from_str(row["_rest"].take().as_str().unwrap()).unwrap();
        assert_eq!(merged(&row, &rest), value, "seed {seed}: {columns}");
    }
}
