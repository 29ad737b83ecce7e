//! The switch to `flush.scope: Topic`, as a user makes it.

use s3sink_tests::load::under_load;
use s3sink_tests::sink::ALL;
use s3sink_tests::{Bucket, Namespace, Topic, wait};
use serde_json::{Value, json};

use super::support::{plugin, wait_reason};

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
        assert!(refusal.contains("is invalid") && refusal.contains("Topic"), "{refusal}");
    }
}
