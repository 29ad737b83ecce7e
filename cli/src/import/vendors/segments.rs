//! `spec.partitionBy` for connectors that say themselves where the topic's folder goes, if they have one at all.

use serde_json::{Value, json};

use crate::import::draft::Draft;

pub fn set(draft: &mut Draft, mut segments: Vec<Value>) {
    if segments.first() == Some(&json!({"topic": {}})) {
        segments.remove(0);
    } else if !segments.iter().any(|segment| segment.get("topic").is_some()) {
        segments.insert(0, json!({"topic": {"to": ""}}));
    }
    if segments != [partition("partition")] {
        draft.set("partitionBy", segments);
    }
}

/// In `to`, `$0` is the topic.
pub fn topic(to: &str) -> Value {
    if to == "$0" { json!({"topic": {}}) } else { json!({"topic": {"to": to}}) }
}

pub fn partition(name: &str) -> Value {
    if name == "partition" { json!({"kafkaPartition": {}}) } else { json!({"kafkaPartition": {"name": name}}) }
}

/// Text as it stands in a time pattern.
pub fn quote(text: &str) -> String {
    let mut quoted = String::new();
    let mut is_open = false;
    for next in text.chars() {
        // An apostrophe is doubled, inside quotes or outside.
        if next != '\'' && is_open != next.is_ascii_alphabetic() {
            quoted.push('\'');
            is_open = !is_open;
        }
        quoted.extend(std::iter::repeat_n(next, if next == '\'' { 2 } else { 1 }));
    }
    quoted + if is_open { "'" } else { "" }
}
