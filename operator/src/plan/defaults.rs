//! Fills in what the operator's owner wants for every worker, wherever the sink says nothing else.

use s3sink_api::S3SinkSpec;
use serde_json::{Value, json};

use crate::health::Cause;
use crate::settings::WorkerDefaults;

/// The fields of `spec.pod` that are merged by key. Other objects, such as an affinity, make sense only whole.
const MAPS: [&str; 5] = ["labels", "annotations", "nodeSelector", "securityContext", "containerSecurityContext"];

pub fn fill_in(spec: &mut S3SinkSpec, defaults: &WorkerDefaults) -> Result<(), Cause> {
    let sizing = &mut spec.sizing;
    sizing.cpu_limit = sizing.cpu_limit.or(defaults.cpu_limit.map(|limit| limit.max(sizing.cpu)));
    sizing.ephemeral_storage = sizing.ephemeral_storage.or(defaults.ephemeral_storage);

    let mut pod = json!(defaults.pod);
    for (field, own) in json!(spec.pod).as_object().into_iter().flatten() {
        match (&mut pod[field], own) {
            (Value::Object(merged), Value::Object(own)) if MAPS.contains(&field.as_str()) => merged.extend(own.clone()),
            (Value::Array(merged), Value::Array(own)) => {
                merged.retain(|item| own.iter().all(|own| identity(own) != identity(item)));
                merged.extend(own.clone());
            }
            (merged, own) => *merged = own.clone(),
        }
    }
    spec.pod = serde_json::from_value(pod).map_err(|error| Cause::invalid_spec(format!("spec.pod: {error}")))?;
    Ok(())
}

/// What two items of one list may not share.
fn identity(item: &Value) -> &Value {
    ["mountPath", "topologyKey", "name"].into_iter().find_map(|key| item.get(key)).unwrap_or(item)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::sink;

    #[test]
    fn maps_and_lists_are_joined_and_the_sink_has_the_last_word() {
        let variable = |name, value| json!({"name": name, "value": value});
        let pod = json!({
            "labels": {"a": "all", "b": "all"}, "env": [variable("A", "all"), variable("B", "all")],
            "priorityClassName": "low", "affinity": {"nodeAffinity": {}},
        });
        let defaults = serde_json::from_value(json!({"cpuLimit": 1, "pod": pod})).unwrap();
        let own = json!({"labels": {"b": "own"}, "env": [variable("B", "own")], "affinity": {"podAffinity": {}}});
        let mut spec = sink(json!({"pod": own, "sizing": {"cpu": 2}})).spec;
        fill_in(&mut spec, &defaults).unwrap();
        let expected = json!({
            "labels": {"a": "all", "b": "own"}, "env": [variable("A", "all"), variable("B", "own")],
            "priorityClassName": "low", "affinity": {"podAffinity": {}},
        });
        assert_eq!((json!(spec.pod), json!(spec.sizing.cpu_limit)), (expected, json!("2")));
    }
}
