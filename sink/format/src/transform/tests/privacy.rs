//! What `drop`, `mask` and `hash` hide stays hidden, or the sink says that it may not.

use s3sink_api::report::UnmatchedPaths;
use s3sink_api::spec::SecretRef;

use super::*;
use crate::{HashKeys, SchemaCache};

const SHA_256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

#[test]
fn escaped_repeated_and_listed_names_hide_nothing() {
    let path = "user.email";
    let moved = json!({"rename": {"from": path, "to": "e"}});
    for steps in [
        json!([{"drop": [path]}]),
        json!([{"mask": {"path": path}}]),
        json!([{"mask": {"path": path, "with": "*"}}]),
        json!([{"mask": {"path": path, "empty": true}}]),
        json!([{"hash": {"path": path}}]),
        json!([{"keep": ["user.id"]}]),
    ] {
        for text in [
            r#"{"\u0075ser":{"\u0065mail":"secret"}}"#,
            r#"{"user":{"email":"secret","email":"secret"},"user":{"email":{"work":["secret"]}}}"#,
            r#"{"user.email":"secret","user":[{"email":"secret"},[{"email":"secret"}]]}"#,
            "{ \"user\" :\n{ \"email\" : \"secret\" } }",
        ] {
            assert!(!after(&steps, text).unwrap().contains("secret"), "{steps} on {text}");
        }
        for text in [
            r#""{\"user\":{\"email\":\"secret\"}}""#,
            r#"[{"user":{"email":"secret"}}]"#,
            r#"{"user":{"email":"secret"}"#,
        ] {
            assert!(!after(&steps, text).unwrap_err().contains("secret"), "{steps} on {text}");
        }
    }
    let text = r#"{"user":{"email":"secret"},"user":{"email":"secret","email":"secret"}}"#;
    assert!(!after(&json!([moved, {"hash": {"path": "e"}}]), text).unwrap().contains("secret"));
}

#[test]
fn a_hash_is_that_of_the_text_however_it_is_spelled_or_typed() {
    let steps = json!([{"hash": {"path": "a"}}]);
    assert_eq!(
        after(&steps, r#"{"a":"a\u0062c","a":null}"#).unwrap(),
        format!(r#"{{"a":"{SHA_256_OF_ABC}","a":null}}"#)
    );
    let typed = |of: &str, value: Value| {
        typed_after(&steps, &avro_record("R", json!({"a": of})), &json!({"a": value})).unwrap()
    };
    assert_eq!(
        [typed("string", json!("abc")), typed("bytes", json!("YWJj"))],
        [json!({"a": SHA_256_OF_ABC}), json!({"a": SHA_256_OF_ABC})]
    );
    assert_eq!(
        [r#"{"a":7}"#, r#"{"a":"7"}"#].map(|text| after(&steps, text).unwrap()),
        [0; 2].map(|_| typed("long", json!(7)).to_string())
    );
}

#[test]
fn a_keyed_hash_is_rfc_4231s_and_needs_its_key() {
    let layout = layout(json!({"transforms": [{"hash": {"path": "a", "key": {"name": "pii", "key": "hmac"}}}]}));
    let mut keys = HashKeys::default();
    let compile = |keys: &HashKeys| Format::with_cache(&layout, &Schemas::default(), keys, &SchemaCache::new(1 << 20));
    assert!(compile(&keys).err().unwrap().contains("the key hmac of the Secret pii"));
    keys.insert(&SecretRef { name: "pii".into(), key: "hmac".into(), kind: None }, b"Jefe");
    let row = line(&compile(&keys).unwrap(), &record(r#"{"a":"what do ya want for nothing?"}"#)).unwrap();
    assert_eq!(row, "{\"a\":\"5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843\"}\n");
}

#[test]
fn a_path_is_reported_until_it_has_matched_and_that_changes_no_row() {
    let steps = json!([{"drop": ["a.b", "typo"]}, {"keep": ["a", "a.c", "e"]}, {"hash": {"path": "e"}}]);
    let format = format(json!({"transforms": steps}));
    assert_eq!(format.unmatched_paths(), None);
    line(&format, &record("{}")).unwrap();
    assert_eq!(format.unmatched_paths().unwrap().never_matched.len(), 6);
    let rows = [0; 2].map(|_| line(&format, &record(r#"{"a":{"b":1,"c":{ "d": 2 }},"e":null}"#)));
    assert_eq!(
        (&rows[0], format.unmatched_paths().unwrap().never_matched),
        (&rows[1], vec!["transforms[0].drop: typo".into()])
    );
}

#[test]
fn a_path_that_a_later_schema_lacks_is_reported_though_it_has_matched() {
    let schemas = ["email", "email_address"].map(|name| avro_record("R", json!({name: "string"})).to_string());
    let spec = json!({"transforms": [{"mask": {"path": "email"}}]});
    let format = typed(InputFormat::Avro, &[&schemas[0], &schemas[1]], spec);
    line(&format, &record(&framed(1, &[0]))).unwrap();
    assert_eq!(format.unmatched_paths(), Some(UnmatchedPaths::default()));
    line(&format, &record(&framed(2, &[0]))).unwrap();
    let advice = format.unmatched_paths().unwrap().advice().unwrap();
    assert!(advice.contains(r#""transforms[0].mask: email" is not in the schema 2 of topic t"#), "{advice}");
}

#[test]
fn the_names_inside_a_dropped_field_are_not_reported_as_undeclared() {
    let schema = r#"{"type": "object", "properties": {"id": {"type": "integer"}, "by": {"type": "object", "properties": {"x": {"type": "integer"}}}}}"#;
    let format = typed(
        InputFormat::JsonSchema,
        &[schema],
        json!({"transforms": [{"drop": ["by"]}], "output": {"format": "Parquet"}}),
    );
    let (mut decoder, value) = (format.decoder("t", 0, 0), framed(1, br#"{"id":1,"by":{"ann@example.com":2}}"#));
    stored(decoder.decode(&record(&value))).unwrap();
    assert_eq!(decoder.left_out_paths(), ["by.*"]);
}

#[test]
fn a_field_in_a_form_that_its_step_cannot_reach_makes_a_bad_record() {
    let in_text = r#"{"user":" [{\"email\":\"secret\""}"#;
    let (hash, unwrap) = (json!({"hash": {"path": "email"}}), json!({"debezium": {}}));
    for (steps, text, cause) in [
        (json!([{"drop": ["user.email"]}]), in_text, "inside a string"),
        (
            json!([{"cast": {"path": "user", "type": "json"}}, {"mask": {"path": "user.email"}}]),
            in_text,
            "inside a string",
        ),
        (
            json!([{"rename": {"from": "user.email", "to": "email"}}, hash]),
            r#"{"user":[{"email":"secret"}]}"#,
            "a list",
        ),
        (json!([unwrap, hash]), r#"{"op":"c","after":{"email":"secret"}}"#, "lacks op or source"),
        (json!([unwrap]), r#"{"schema":{},"payload":{"after":{"email":"secret"}}}"#, "ConnectJson"),
    ] {
        let error = after(&steps, text).unwrap_err();
        assert!(error.contains(cause) && !error.contains("secret"), "{steps}: {error}");
    }
    let object = format!("{:#}", json!({"email": "secret"}));
    let twice = json!(object).to_string();
    let (of_dotnet, of_python) = (twice.replace("\\\"", "\\u0022"), "[None, {'email': 'secret'}]".into());
    for user in [twice, of_dotnet, of_python, format!("\u{feff}{object}"), format!("[null, {object}]")] {
        let error = after(&json!([{"drop": ["user.email"]}]), &json!({"user": user}).to_string()).unwrap_err();
        assert!(error.contains("inside a string"), "{user}: {error}");
    }
    for text in [r#"{"user":"[gone]"}"#, r#"{"user":"[INFO] GET /users/{id}"}"#] {
        assert_eq!(after(&json!([{"drop": ["*.email"]}]), text).unwrap(), text);
    }
}
