//! `status` for many sinks: a line for each, from its status alone.

use s3sink_api::status::{Condition, S3SinkStatus};
use serde_json::{Value, json};

use super::table::{headed, or_dash};
use crate::kubectl::text;

pub fn item(sink: &Value) -> Value {
    json!({"namespace": sink["metadata"]["namespace"], "name": sink["metadata"]["name"], "status": sink["status"]})
}

pub fn render(sinks: &[Value]) -> String {
    let row = |sink: &Value| {
        let status: S3SinkStatus = serde_json::from_value(sink["status"].clone()).unwrap_or_default();
        let ready = status.condition(Condition::READY);
        let ready = ready.filter(|ready| sink["metadata"]["generation"] == ready.observed_generation);
        let kinds = status.conditions.iter().map(|condition| condition.kind.as_str());
        let others: Vec<_> = kinds.filter(|kind| ![Condition::READY, Condition::RECONCILING].contains(kind)).collect();
        [
            text(sink, "/metadata/namespace").to_owned(),
            text(sink, "/metadata/name").to_owned(),
            or_dash(ready.map(|ready| format!("{:?}", ready.status))),
            ready.map_or("NotObserved", |ready| &ready.reason).to_owned(),
            or_dash(status.partitions),
            or_dash(status.plan.map(|plan| format!("{}/{}", status.ready_tasks.unwrap_or(0), plan.tasks))),
            or_dash(status.plan.map(|plan| plan.memory_limit)),
            others.join(","),
        ]
    };
    let head = ["NAMESPACE", "NAME", "READY", "REASON", "PARTITIONS", "WORKERS", "MEMORY", "CONDITIONS"];
    let lines = headed(head, sinks.iter().map(row));
    if lines.is_empty() { "No S3Sink was found.\n".to_owned() } else { lines.join("\n") + "\n" }
}
