//! What kubectl and the plugin show of a sink that runs, but not as its author thinks.

use s3sink_tests::command::run;
use s3sink_tests::env::binary;
use s3sink_tests::{Bucket, Namespace, Record, Topic, wait};
use serde_json::{Value, json};

use super::support::{condition, plugin, wait_message, wait_reason};

#[test]
fn dead_letters_undeclared_fields_and_a_doubtful_spec_show_everywhere() {
    let (topic, bucket) = (Topic::create("seen", 1), Bucket::create("seen"));
    let namespace = Namespace::create("seen");
    let sink = namespace.sink(&topic, &bucket).with(json!({
        "output": {"format": "Parquet", "columns": [{"name": "id", "type": "bigint"}]},
        "errors": {"onBadRecord": "DeadLetter"},
        "partitionBy": [{"time": {"pattern": "yyyy-mm-dd"}}],
        "sizing": {"minMemory": "256Mi"},
    }));
    topic.send([r#"{"id":"x"}"#, r#"{"id":"y"}"#, r#"{"id":1,"coupon":3}"#].map(Record::raw));
    namespace.apply(&sink.manifest);
    assert!(wait_message(&namespace, &sink, "SpecWarning").contains("the month is MM"));
    assert!(wait_message(&namespace, &sink, "DeadLetters").contains("causes: 2 × "));
    assert!(wait_message(&namespace, &sink, "UndeclaredFields").contains("\"coupon\""));
    namespace.wait_ready(&sink);

    let said = |arguments: &[&str]| {
        let program = binary("kubectl-s3sink");
        run(&[&[program.to_str().unwrap(), "-n", &namespace.name], arguments].concat())
    };
    let list = said(&["status", "-A"]);
    for (text, words) in [
        (namespace.kubectl(&["get", "s3sinks"]), "DeadLetters, UndeclaredFields, SpecWarning"),
        (namespace.kubectl(&["describe", "s3sinks"]), "coupon"),
        (said(&["status", sink.name()]), "1 stored, 1 with undeclared fields, 2 as dead letters"),
        (list.lines().filter(|line| line.starts_with(&namespace.name)).collect(), "SpecWarning,DeadLetters"),
        (said(&["logs", sink.name()]), r#""undeclared_fields":"coupon""#),
        (namespace.kubectl(&["explain", "s3sink.spec.s3.partSize"]), "25Mi."),
    ] {
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
    let as_json = |arguments: &[&str]| serde_json::from_str::<Value>(&said(arguments)).unwrap();
    assert_eq!(as_json(&["status", sink.name(), "-o", "json"])["workers"][0]["report"]["totals"]["deadLetters"], 2);
    assert_eq!(as_json(&["status", "-o", "json"])["items"][0]["name"], sink.name());

    said(&["suspend", sink.name(), "--wait"]);
    assert_eq!(condition(&namespace.status(&sink), "Drained")["reason"], "Settled");
    wait::until("the worker's pod to go", || namespace.kubectl(&["get", "pods", "--output=name"]).trim().is_empty());
    let (code, output) = plugin(&namespace, &["logs", sink.name()]);
    assert!(code != 0 && output.contains("has no workers"), "{output}");
    bucket.delete(&sink.objects(&topic)[0].key);
    assert_eq!(plugin(&namespace, &["verify", sink.name()]).0, 1);
    assert_eq!(plugin(&namespace, &["verify", sink.name(), "--since=1s"]).0, 0);
    said(&["resume", sink.name(), "--wait"]);
    assert_eq!(condition(&namespace.status(&sink), "Ready")["reason"], "Running");

    namespace.apply(&sink.with(json!({"pod": {"containerSecurityContext": {"privileged": true}}})).manifest);
    wait_reason(&namespace, &sink, "Ready", "InvalidSpec");
    let (_, output) = plugin(&namespace, &["suspend", sink.name()]);
    assert!(output.contains("only once this is resolved") && output.contains("privileged"), "{output}");
}

#[test]
fn dead_letters_of_a_workers_last_flush_show_after_it_has_gone() {
    let (topic, bucket) = (Topic::create("last", 1), Bucket::create("last"));
    let namespace = Namespace::create("last");
    let sink = namespace.sink(&topic, &bucket).with(json!({
        "output": {"format": "Parquet", "columns": [{"name": "id", "type": "bigint"}]},
        "errors": {"onBadRecord": "DeadLetter"},
        "flush": {"interval": "1h"},
        "sizing": {"minMemory": "256Mi"},
    }));
    topic.send([r#"{"id":"x"}"#, r#"{"id":"y"}"#, r#"{"id":1}"#].map(Record::raw));
    namespace.apply(&sink.manifest);
    namespace.wait_ready(&sink);
    let status = || plugin(&namespace, &["status", sink.name(), "-o", "json"]).1;
    wait::until("the records to be read", || status().contains(r#""read": 3"#));

    namespace.kubectl(&["delete", "pods", "--all"]);
    assert!(wait_message(&namespace, &sink, "DeadLetters").contains("at least 2. "));
    namespace.wait_ready(&sink);
    let (_, text) = plugin(&namespace, &["status", sink.name()]);
    assert!(text.contains("at least 2. ") && !text.contains("Not so"), "{text}");

    topic.send([Record::raw("{")]);
    wait::until("the record to be read", || status().contains(r#""read": 4"#));
    plugin(&namespace, &["suspend", sink.name(), "--wait"]);
    assert!(wait_message(&namespace, &sink, "DeadLetters").contains("at least 3. "));
}
