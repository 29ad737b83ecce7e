use std::collections::BTreeMap;

use serde_json::Value;

use super::support::{Outcome, assert_differences, cases, record, run};
use super::values::same_json;

/// `preview` has no clock and never restarts: it reads each offset once, and ends by storing what Connect still held.
fn matches_connect(case: &Value, ours: &Outcome) -> bool {
    let theirs = case["objects"].as_array().unwrap();
    let is_ours_too = |object: &Value| {
        ours.objects.get(object["key"].as_str().unwrap()).is_some_and(|body| {
            object["text"]
                .as_str()
                .is_none_or(|text| body == text.as_bytes() || same_json(&String::from_utf8_lossy(body), text))
        })
    };
    let was_held = |key: &&String| {
        let offset = key.rsplit('+').next().and_then(|name| name.split('.').next()?.parse::<i64>().ok());
        offset >= Some(case["committed_offset"].as_i64().unwrap_or(0))
    };
    let mut only_ours = ours.objects.keys().filter(|key| !theirs.iter().any(|object| object["key"] == **key));
    theirs.iter().all(is_ours_too)
        && only_ours.all(|key| was_held(&key))
        && ours.failure.is_some() == case["error"].is_string()
        && ours.dead_letters == *case["reported_offsets"].as_array().unwrap_or(&Vec::new())
}

fn describe(case: &Value, ours: &Outcome) -> String {
    let object = |(key, body): (&String, &Vec<u8>)| {
        let path = key.splitn(3, '/').last().unwrap();
        let is_by_wall_clock = case["config"]["timestamp.extractor"] == "Wallclock";
        let path = if is_by_wall_clock { path.rsplit('/').next().unwrap() } else { path };
        let lines = key.contains(".json").then(|| String::from_utf8_lossy(body).lines().collect::<Vec<_>>().join(" "));
        format!("{} {}", path.replace("partition=0/", "").replace("+000000000", "+"), lines.unwrap_or_default())
    };
    let letters = ours.dead_letters.iter().map(|offset| format!("dead letter {offset}"));
    let parts: Vec<_> = ours.objects.iter().map(object).chain(letters).chain(ours.failure.clone()).collect();
    format!("{}: {}", case["name"].as_str().unwrap(), parts.join("; ")).trim().into()
}

#[test]
fn objects_have_connects_keys_and_records() {
    let mut differences = Vec::new();
    for mut case in cases(include_str!("../../cases/sink-cases.jsonl")) {
        let mut records = BTreeMap::new();
        for step in case["steps"].clone().as_array().unwrap().iter().filter(|step| step["offset"].is_i64()) {
            records.entry(step["offset"].as_i64()).or_insert_with(|| record(step));
            if step["routed_topic"].is_string() {
                case["config"]["transforms"] = "route".into();
                case["config"]["transforms.route.type"] = "org.apache.kafka.connect.transforms.RegexRouter".into();
                case["config"]["transforms.route.regex"] = ".*".into();
                case["config"]["transforms.route.replacement"] = step["routed_topic"].clone();
            }
        }
        let ours = run(&case["topic"], &case["config"], &Vec::from_iter(records.into_values()));
        if !matches_connect(&case, &ours) {
            differences.push(describe(&case, &ours));
        }
    }
    assert_differences(&differences, "sink-differences.txt");
}
