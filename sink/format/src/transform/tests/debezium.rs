//! Change events, with and without their schemas.

use super::*;

fn envelope() -> Value {
    let row = avro_record("Value", json!({"id": "long", "v": ["null", "string"]}));
    let source = avro_record("Source", json!({"table": "string", "lsn": ["null", "long"]}));
    let transaction = avro_record("Block", json!({"id": "string"}));
    avro_record(
        "Envelope",
        json!({"before": ["null", row], "after": ["null", "Value"], "source": source, "transaction": ["null", transaction], "op": "string"}),
    )
}

fn event(op: &str, before: Value, after: Value) -> Value {
    json!({"before": before, "after": after, "source": {"table": "orders", "lsn": 9}, "transaction": null, "op": op})
}

/// The same for JSON with no schema and for Avro.
#[track_caller]
fn row(step: Value, event: &Value) -> Result<Value, String> {
    let steps = json!([{"debezium": step}]);
    let row = after(&steps, &event.to_string()).map(|line| serde_json::from_str(&line).unwrap());
    assert_eq!(typed_after(&steps, &envelope(), event), row);
    row
}

#[test]
fn an_event_becomes_its_row_with_the_fields_that_are_asked_for() {
    let (old, new) = (json!({"id": 1, "v": null}), json!({"id": 1, "v": "x"}));
    let add = json!({"add": ["op", "source.lsn", "table", "transaction.id"]});
    let expected = json!({"id": 1, "v": "x", "__op": "u", "__source_lsn": 9, "__table": "orders", "__transaction_id": null, "__deleted": false});
    assert_eq!(row(add, &event("u", old.clone(), new.clone())).unwrap().to_string(), expected.to_string());
    let delete = event("d", old, Value::Null);
    assert_eq!(row(json!({}), &delete), Ok(json!({"id": 1, "v": null, "__deleted": true})));
    assert_eq!(row(json!({"deletes": "Drop"}), &delete), Err("dropped".into()));
    assert_eq!(row(json!({"deletes": "Drop"}), &event("r", Value::Null, new.clone())), Ok(new));
}

#[test]
fn what_has_no_row_is_a_bad_record_but_for_tombstones_and_other_values() {
    for (op, cause) in [("t", "truncate"), ("d", "no row in before"), ("c", "no object in after"), ("x", "none of")] {
        assert!(row(json!({}), &event(op, Value::Null, Value::Null)).unwrap_err().contains(cause), "{op}");
    }
    let format = format(json!({"transforms": [{"debezium": {}}]}));
    assert_eq!(line(&format, &Record { value: None, ..record("") }), Err("dropped".into()));
    assert_eq!(line(&format, &record(r#"{"ts_ms":1,"op":"c"}"#)).unwrap(), "{\"ts_ms\":1,\"op\":\"c\"}\n");
    assert_eq!(format.unmatched_paths().unwrap().never_matched, ["transforms[0].debezium: after"]);
}

#[test]
fn an_old_row_whose_value_does_not_fit_its_type_is_kept_with_that_as_text() {
    let time = json!({"type": "string", "name": "io.debezium.time.ZonedTimestamp", "field": "at"});
    let side = |name| json!({"type": "struct", "optional": true, "field": name, "fields": [time]});
    let fields = json!([side("before"), side("after"), {"type": "struct", "field": "source", "fields": []}, {"type": "string", "field": "op"}]);
    let spec = json!({"input": {"value": {"format": "ConnectJson"}}, "transforms": [{"debezium": {}}], "output": {"format": "Parquet"}});
    let at = |op: &str, before: &str| {
        let payload =
            json!({"before": {"at": before}, "after": {"at": "2024-03-15T10:00:00Z"}, "source": {}, "op": op});
        let text = json!({"schema": {"type": "struct", "fields": fields}, "payload": payload}).to_string();
        parquet_row(&format(spec.clone()), &record(&text)).unwrap()["at"].take()
    };
    assert!(at("u", "+10000-01-01T00:00:00Z").as_str().unwrap().starts_with("2024-03-15T10:00:00"));
    assert_eq!(at("d", "2024-03-15T10:00:00Z"), at("u", "2020-01-01T00:00:00Z"));
    assert!(at("d", "+10000-01-01T00:00:00Z").as_str().unwrap().starts_with("+10000-01-01T00:00:00"));
}
