//! `flush.scope: Topic` under the operator.

use std::time::Duration;

use s3sink_tests::load::under_load;
use s3sink_tests::sink::ALL;
use s3sink_tests::{Bucket, Namespace, Producer, Record, Topic, wait};
use serde_json::{Value, json};

use super::support::{Release, condition, event_reasons, plugin, wait_reason};

#[test]
fn one_edit_switches_a_sink_under_load_and_the_way_back_is_refused() {
    let (topic, bucket) = (Topic::create("scope", 4), Bucket::create("scope"));
    let namespace = Namespace::create("scope");
    let spec = json!({"partitionBy": [{"field": {"path": "kind"}}], "sizing": {"minTasks": 2}});
    let old = namespace.sink(&topic, &bucket).with(spec);
    let patch = |spec: Value| {
        let patch = json!({"spec": spec}).to_string();
        namespace.try_kubectl(&["patch", "s3sink", old.name(), "--type=merge", "--patch", &patch], "")
    };
    namespace.apply(&old.manifest);
    under_load(&topic, 100, || {
        namespace.wait_sized_for(&old, 4);
        let group = old.group();
        wait::until("every partition to be stored", || group.committed(&topic).iter().all(|&at| at > Some(0)));
        patch(json!({"flush": {"scope": "Topic"}})).unwrap();
        wait::until("every partition to be switched", || {
            (0..4).all(|index| group.note(&topic, index).contains(".all:"))
        });
        wait_reason(&namespace, &old, "Ready", "Running");
        let switched_at = group.committed(&topic);
        wait::until("every partition to go on", || {
            group.committed(&topic).iter().zip(&switched_at).all(|(now, then)| now > then)
        });
    });
    let sink = old.in_topic_scope();
    sink.wait_exact(&topic);
    assert!((0..4).all(|partition| sink.head(&topic, partition)["kind"] == "closed"));
    assert_eq!(sink.head(&topic, ALL)["positions"].as_object().unwrap().len(), 4);
    let (code, output) = plugin(&namespace, &["verify", sink.name(), "--deep"]);
    assert!(code == 0 && output.contains("no findings"), "{code}: {output}");

    for back in [json!({"scope": "Partition"}), json!({"scope": null}), Value::Null] {
        let refusal = patch(json!({"flush": back})).unwrap_err();
        assert!(refusal.contains("cannot be changed back from Topic"), "{refusal}");
    }
}

#[test]
fn a_watermark_is_in_the_stored_status_only_while_it_is_overdue() {
    let (topic, bucket) = (Topic::create("overdue", 4), Bucket::create("overdue"));
    let release = Release::install("overdue", json!({}));
    let namespace = &release.managed;
    let sink = release.sink(&topic, &bucket).in_topic_scope().with(json!({
        "kafka": {"topics": null, "topicPattern": format!("{}.*", topic.name)},
        "partitionBy": [{"time": {"pattern": "yyyy-MM-dd/HH"}}],
        "markers": {},
    }));
    namespace.apply(&sink.manifest);
    namespace.wait_sized_for(&sink, 4);
    wait_reason(namespace, &sink, "Ready", "Running");

    // Only the workers can count a pattern's topics, and a new operator has not heard from them yet.
    let versions = || {
        let deployment = namespace.get(&format!("deployment/s3sink-{}", sink.name()));
        let stored = namespace.get(&format!("s3sink/{}", sink.name()));
        json!([deployment["metadata"]["generation"], stored["metadata"]["resourceVersion"]])
    };
    let before = versions();
    release.stop();
    release.start();
    topic.send_numbered(100);
    wait::throughout(Duration::from_secs(30), "nothing is written", || versions() == before);

    let producer = Producer::transactional(&topic);
    producer.begin();
    producer.send_all([Record::numbered().partition(1)]);
    let status = wait::within(wait::LIMIT * 3, "an overdue watermark", || {
        let status = namespace.status(&sink);
        if condition(&status, "WatermarkBehind").is_null() { Err(status) } else { Ok(status) }
    });
    let overdue = ["topic", "partition", "reason"].map(|field| &status["overdueWatermarks"][0][field]);
    assert_eq!(json!(overdue), json!([topic.name, 1, "OpenTransaction"]));
    assert_eq!(condition(&status, "Ready")["status"], "True");
    wait::until("an Event", || event_reasons(namespace, &sink).iter().any(|reason| reason == "OpenTransaction"));
    let (code, table) = plugin(namespace, &["status", sink.name()]);
    assert!(code == 0 && table.contains("partition 1: OpenTransaction"), "{code}: {table}");

    producer.commit();
    namespace.wait_status(&sink, "the watermark to catch up", |status| {
        condition(status, "WatermarkBehind").is_null() && status["overdueWatermarks"].is_null()
    });
    sink.wait_exact(&topic);
}
