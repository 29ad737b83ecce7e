//! Which records a `filter` leaves out.

use super::*;
use crate::record::HeaderList;

#[test]
fn each_test_and_subject_decides_as_it_should() {
    let mut headers = HeaderList::default();
    headers.push(b"version", Some(b"2"));
    headers.push(b"flag", None);
    let text = r#"{"n":7.0,"s":"a\u0062","t":true,"nil":null,"items":[{"sku":"x"},{"sku":"y"}],"n":"later"}"#;
    let record = Record { key: Some(br#"{"id":5}"#), headers: headers.headers(), ..record(text) };
    let (yes, no) = (json!({"topic": {}, "equals": "t"}), json!({"topic": {}, "matches": "tt"}));
    for (condition, holds) in [
        (json!({"path": "n", "equals": 7}), true),
        (json!({"path": "n", "equals": "7"}), false),
        (json!({"path": "s", "in": ["z", "ab"]}), true),
        (json!({"path": "s", "matches": "a"}), false),
        (json!({"path": "s", "matches": "a."}), true),
        (json!({"path": "t", "equals": true}), true),
        (json!({"path": "nil", "exists": true}), false),
        (json!({"path": "nil", "equals": "null"}), false),
        (json!({"path": "missing", "exists": false}), true),
        (json!({"path": "items[].sku", "equals": "y"}), true),
        (json!({"path": "items.0.sku", "equals": "y"}), false),
        (json!({"from": "Key", "path": "id", "equals": 5}), true),
        (json!({"from": "Value", "exists": false}), false),
        (json!({"header": "version", "equals": 2}), true),
        (json!({"header": "flag", "exists": true}), true),
        (json!({"header": "other", "exists": true}), false),
        (json!({"all": [yes, no]}), false),
        (json!({"any": [no, {"not": no}]}), true),
    ] {
        for (verb, stays) in [("keep", holds), ("drop", !holds)] {
            let format =
                format(json!({"input": {"key": {"format": "Json"}}, "transforms": [{"filter": {verb: condition}}]}));
            let expected = if stays { Ok(format!("{text}\n")) } else { Err("dropped".into()) };
            assert_eq!(line(&format, &record), expected, "{verb} {condition}");
            assert_eq!(format.reads_headers(), condition.get("header").is_some());
        }
    }
}

#[test]
fn a_filter_sees_what_earlier_steps_made_and_one_on_the_topic_needs_no_readable_value() {
    let steps = json!([{"rename": {"from": "a", "to": "b"}}, {"filter": {"keep": {"path": "b", "equals": 1}}}]);
    assert_eq!(
        [r#"{"a":1}"#, r#"{"a":2}"#].map(|text| after(&steps, text)),
        [Ok(r#"{"b":1}"#.into()), Err("dropped".into())]
    );
    let schema = avro_record("R", json!({"a": "int"}));
    assert_eq!(
        [1, 2].map(|a| typed_after(&steps, &schema, &json!({"a": a}))),
        [Ok(json!({"b": 1})), Err("dropped".into())]
    );
    assert_eq!(
        after(&json!([steps[0], {"filter": {"drop": {"topic": {}, "equals": "t"}}}]), "{"),
        Err("dropped".into())
    );
}

#[test]
fn a_tombstone_has_no_fields_and_bytes_can_be_filtered() {
    let tombstone = Record { value: None, ..record("") };
    for (verb, expected) in [("keep", "dropped"), ("drop", "tombstone")] {
        let format =
            format(json!({"transforms": [{"mask": {"path": "a"}}, {"filter": {verb: {"path": "a", "equals": 1}}}]}));
        assert_eq!(line(&format, &tombstone), Err(expected.into()));
    }
    let steps = json!([{"filter": {"keep": {"from": "Value", "matches": "ERROR.*"}}}]);
    let format =
        format(json!({"input": {"value": {"format": "Bytes"}}, "transforms": steps, "output": {"format": "Bytes"}}));
    let lines = [&b"ERROR x"[..], b"\xFF"].map(|value| line(&format, &record(value)));
    assert_eq!(lines, [Ok("ERROR x\n".into()), Err("dropped".into())]);
}
