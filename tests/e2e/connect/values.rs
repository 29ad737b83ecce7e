use serde_json::{Value, json};

use super::support::{JSON_CONVERTER, assert_differences, cases, record, run};

/// Equal as JSON values: in any order of members, and with 1e3 as 1000.0.
pub fn same_json(ours: &str, theirs: &str) -> bool {
    let parse = |text: &str| text.lines().map(serde_json::from_str::<Value>).collect::<Result<Value, _>>();
    matches!((parse(ours), parse(theirs)), (Ok(ours), Ok(theirs)) if same(&ours, &theirs)) && ours.ends_with('\n')
}

pub fn same(ours: &Value, theirs: &Value) -> bool {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| same(a, b))
        }
        (Value::Object(ours), Value::Object(theirs)) => {
            ours.len() == theirs.len() && ours.iter().all(|(name, a)| theirs.get(name).is_some_and(|b| same(a, b)))
        }
        _ if ours.is_f64() || theirs.is_f64() => ours.as_f64() == theirs.as_f64(),
        _ => ours == theirs,
    }
}

fn object(config: &Value, given: &Value) -> Result<String, String> {
    let outcome = run(&json!("t"), config, &[record(given)]);
    outcome.failure.map_or(Ok(()), Err)?;
    Ok(String::from_utf8(outcome.objects.into_values().next().unwrap()).unwrap())
}

#[test]
fn json_objects_hold_connects_values() {
    let mut differences = Vec::new();
    for case in cases(include_str!("../../cases/json-cases.jsonl")) {
        match (object(&case["config"], &case["record"]), case["output"].as_str()) {
            (Ok(ours), Some(theirs)) if same_json(&ours, theirs) => {}
            (Err(_), None) => {}
            (Ok(ours) | Err(ours), _) => {
                differences.push(format!("{} {}", case["name"].as_str().unwrap(), ours.trim()))
            }
        }
    }
    assert_differences(&differences, "json-differences.txt");
}

#[test]
fn a_debezium_row_keeps_its_integers_base64_and_defaults() {
    let fields = json!([
        {"field": "at", "type": "int64", "name": "io.debezium.time.MicroTimestamp"},
        {"field": "day", "type": "int32", "name": "org.apache.kafka.connect.data.Date"},
        {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
        {"field": "state", "type": "string", "optional": true, "default": "new"},
        {"field": "note", "type": "string", "optional": true},
    ]);
    let payload = json!({"at": 1_710_499_062_123_007_i64, "day": 19797, "price": 123.4, "state": null});
    let value = json!({"schema": {"type": "struct", "fields": fields}, "payload": payload});
    assert_eq!(
        object(&json!({"value.converter": JSON_CONVERTER}), &json!({"value": value.to_string()})).unwrap().trim(),
        r#"{"at":1710499062123007,"day":19797,"price":"MDQ=","state":"new","note":null}"#
    );
}

#[test]
fn enhanced_avro_support_names_a_unions_records_in_full() {
    let config = json!({"value.converter": "io.confluent.connect.avro.AvroConverter", "value.converter.enhanced.avro.schema.support": true});
    let case = cases(include_str!("../../cases/json-cases.jsonl"))
        .find(|case| case["name"] == "avro-union-of-records")
        .unwrap();
    assert_eq!(object(&config, &case["record"]).unwrap().trim(), r#"{"u":{"com.acme.A":null,"com.acme.B":{"y":1}}}"#);
}

#[test]
fn bytes_in_json_are_base64() {
    let config = json!({"value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter"});
    assert_eq!(object(&config, &json!({"value_base64": "AQL/"})).unwrap(), "\"AQL/\"\n");
}
