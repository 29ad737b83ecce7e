use serde_json::{Value, json};

use super::support::{JSON_CONVERTER, assert_differences, cases, run};

/// The folder under the topic's, or why there is none.
fn folder(case: &Value) -> Result<String, String> {
    let (given, mut config) = (&case["record"], case["config"].clone());
    config["value.converter"] = JSON_CONVERTER.into();
    config["value.converter.schemas.enable"] = given["schemaful"].clone();
    let value = if given["schemaful"] == true {
        json!({"schema": given["schema"], "payload": given["value"]})
    } else {
        given["value"].clone()
    };
    let payload = (!value.is_null()).then(|| value.to_string());
    let record = json!({"partition": given["partition"], "offset": 42, "ts": given["timestamp"], "key": "k", "payload": payload});

    let outcome = run(&given["topic"], &config, &[record]);
    outcome.failure.map_or(Ok(()), Err)?;
    let topic = given["topic"].as_str().unwrap();
    let (path, name) = outcome.objects.keys().next().unwrap().rsplit_once('/').unwrap();
    assert!(
        outcome.objects.len() == 1 && name.starts_with(&format!("{topic}+{}+0000000042.", given["partition"])),
        "{name}"
    );
    Ok(path.strip_prefix(&format!("topics/{topic}/")).unwrap().into())
}

#[test]
fn records_go_to_connects_folders() {
    let (mut differences, mut required) = (Vec::new(), 0);
    for case in cases(include_str!("../../cases/partitioner-cases.jsonl")) {
        let (name, ours) = (case["name"].as_str().unwrap(), folder(&case));
        if case["match"] == "required" {
            assert_eq!(ours.as_deref().ok(), case["directory"].as_str(), "{name}: {ours:?}");
            required += 1;
        } else if ours.as_deref().ok() != case["directory"].as_str() {
            differences.push(format!("{name} {}", ours.unwrap_or_else(|failure| failure)));
        }
    }
    assert_eq!(required, 91);
    assert_differences(&differences, "partitioner-differences.txt");
}

#[test]
fn folders_see_the_fields_that_transforms_leave() {
    let config = json!({
        "value.converter": JSON_CONVERTER,
        "partitioner.class": "io.confluent.connect.storage.partitioner.FieldPartitioner",
        "partition.field.name": "country, origin ,topic",
        "transforms": "name,tag,trim",
        "transforms.name.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
        "transforms.name.renames": "cc:country",
        "transforms.tag.type": "org.apache.kafka.connect.transforms.InsertField$Value",
        "transforms.tag.static.field": "origin!",
        "transforms.tag.static.value": "web shop",
        "transforms.tag.topic.field": "topic",
        "transforms.tag.timestamp.field": "at",
        "transforms.trim.type": "org.apache.kafka.connect.transforms.ReplaceField$Value",
        "transforms.trim.whitelist": "country,origin,topic,at",
    });
    let fields = ["cc", "password"].map(|name| json!({"type": "string", "field": name}));
    let value = json!({"schema": {"type": "struct", "fields": fields}, "payload": {"cc": "NO", "password": "x"}});
    let objects = run(&json!("t"), &config, &[json!({"ts": 5, "payload": value.to_string()})]).objects;
    let row = br#"{"country":"NO","topic":"t","at":5,"origin":"web shop"}"#;
    let expected =
        ("topics/t/country=NO/origin=web shop/topic=t/t+0+0000000000.json".into(), [row, &b"\n"[..]].concat());
    assert_eq!(objects, [expected].into());
}
