//! What the real API server makes of the CRD: defaults, refusals, and fields that cannot change.

use std::fs;

use s3sink_tests::command::run;
use s3sink_tests::env::binary;
use s3sink_tests::{Bucket, Namespace, Sink, Topic};
use serde_json::{Value, json};

use super::support::{CHECKOUT, condition, wait_reason};

/// The smallest valid sink, which starts no pod.
fn smallest(namespace: &Namespace) -> Sink {
    let mut sink = namespace.sink(&Topic::create("admission", 1), &Bucket::create("admission"));
    sink.manifest["spec"] = json!({
        "suspend": true, "kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["orders"]}, "s3": {"bucket": "lake"},
    });
    sink
}

#[test]
fn an_invalid_spec_is_refused_at_apply_or_else_explained_in_the_status() {
    let namespace = Namespace::create("invalid");
    let smallest = smallest(&namespace);
    let cases: Vec<Value> = serde_saphyr::from_str(include_str!("../../cases/invalid-specs.yaml")).unwrap();
    for (number, case) in cases.iter().enumerate() {
        let sink = smallest.named(&namespace.name, &format!("case-{number}")).with(case["spec"].clone());
        let outcome = namespace.try_kubectl(&["create", "--filename=-"], &sink.to_json());
        match (case["server"].as_str(), outcome) {
            (Some(expected), Err(refusal)) => assert!(refusal.contains(expected), "{case}: {refusal}"),
            (None, Ok(_)) => {
                let stored = wait_reason(&namespace, &sink, "Stalled", "InvalidSpec");
                let message = condition(&stored["status"], "Ready")["message"].as_str().unwrap();
                assert!(message.starts_with(case["says"].as_str().unwrap()), "{case}: {message}");
            }
            (_, outcome) => panic!("{case}: {outcome:?}"),
        }
    }
    assert_eq!(namespace.get("deployments")["items"], json!([]));

    let refusal = |sink: Sink| namespace.try_apply(&sink.manifest).unwrap_err();
    assert!(refusal(smallest.with(json!({"flush": {"interval": "10"}}))).contains("such as 30s, 10m"));
    assert!(refusal(smallest.with(json!({"flush": {"size": 1}}))).contains("unknown field \"spec.flush.size\""));
    assert!(refusal(smallest.named(&namespace.name, &"n".repeat(64))).contains("at most 63 characters"));
}

#[test]
fn defaults_are_filled_in_and_the_place_of_the_ledger_cannot_change() {
    let namespace = Namespace::create("defaults");
    let sink = smallest(&namespace).named(&namespace.name, &"n".repeat(63));
    let created = namespace.try_kubectl(&["apply", "--filename=-", "--output=json"], &sink.to_json()).unwrap();
    let created: Value = serde_json::from_str(&created).unwrap();
    let spec = &created["spec"];
    assert_eq!(spec["s3"], json!({"bucket": "lake", "prefix": "topics", "partSize": "25Mi"}));
    assert_eq!(spec["flush"], json!({"records": 1_000_000, "objectSize": "128Mi", "interval": "10m"}));
    assert_eq!(spec["sizing"], json!({"minTasks": 1, "maxMemory": "1Gi", "spool": "10Gi", "cpu": "250m"}));
    assert_eq!(spec["partitionBy"], json!([{"kafkaPartition": {}}]));
    assert_eq!([&spec["kafka"]["start"]["from"], &spec["input"]["key"]["format"]], ["Earliest", "String"]);
    assert_eq!(created["status"], json!({"observedGeneration": -1}));
    crate::argo_cd::assert_health(&created, "unseen", "Progressing");
    wait_reason(&namespace, &sink, "Drained", "NeverStarted");

    for change in [
        json!({"s3": {"bucket": "other"}}),
        json!({"s3": {"prefix": "other"}}),
        json!({"s3": {"statePrefix": "other"}}),
        json!({"kafka": {"groupId": "other"}}),
    ] {
        let refusal = namespace.try_apply(&sink.with(change).manifest).unwrap_err();
        assert!(refusal.contains("cannot be changed"), "{refusal}");
    }

    let adopt = |group: Value| {
        let patch = json!({"spec": {"s3": {"adopt": group}}}).to_string();
        namespace.kubectl(&["patch", "s3sink", sink.name(), "--type=merge", "--patch", &patch]);
    };
    adopt(json!(sink.group_id()));
    wait_reason(&namespace, &sink, "Stalled", "InvalidSpec");
    for group in [json!("s3sink.old-namespace.orders"), Value::Null] {
        adopt(group);
        wait_reason(&namespace, &sink, "Ready", "Suspended");
    }
}

#[test]
fn every_example_and_the_plain_manifests_are_accepted() {
    let namespace = Namespace::create("examples");
    let examples: Vec<_> = fs::read_dir(format!("{CHECKOUT}/deploy/examples")).unwrap().flatten().collect();
    assert!(examples.len() >= 4);
    for example in examples.iter().map(|entry| entry.path().display().to_string()) {
        namespace.kubectl(&["create", "--dry-run=server", "--filename", &example]);
        run(&[binary("kubectl-s3sink").to_str().unwrap(), "plan", "--partitions=12", "--filename", &example]);
    }
    for manifests in ["crds", "deploy/operator.yaml"] {
        let file = format!("--filename={CHECKOUT}/{manifests}");
        run(&["kubectl", "apply", "--dry-run=server", "--server-side", "--force-conflicts", &file]);
    }
}
