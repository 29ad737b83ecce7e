//! Living with a sink: a stopped partition, a jump, `status`, `suspend` and `verify`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use s3sink_tests::cluster::Pod;
use s3sink_tests::env::binary;
use s3sink_tests::record::Record;
use s3sink_tests::{Bucket, Namespace, Topic, wait};
use serde_json::json;

use super::support::{condition, plugin, wait_reason};
use crate::argo_cd::assert_health;

#[test]
fn a_stopped_partition_is_shown_and_its_fix_rolls_out() {
    let (topic, bucket) = (Topic::create("stop", 3), Bucket::create("stop"));
    let namespace = Namespace::create("stop");
    let sink = namespace.sink(&topic, &bucket);
    let records = [Record::numbered(), Record::raw("{oops").dead_letter(), Record::numbered(), Record::numbered()];
    topic.send(records.map(|record| record.partition(1)));
    namespace.apply(&sink.manifest);

    let stored = wait_reason(&namespace, &sink, "Stalled", "BadRecord");
    assert_health(&stored, "stopped-partition", "Degraded");
    let stop = &stored["status"]["stoppedPartitions"][0];
    assert_eq!([&stop["topic"], &stop["partition"], &stop["offset"]], [&json!(topic.name), &json!(1), &json!(1)]);
    // The operator may hear of the stop before the kubelet's first probe.
    namespace.wait_pods("the pod to be ready in spite of the stop", |pods| matches!(pods, [pod] if pod.is_ready()));
    wait::until_ok("the stop and its lag in `status`", || {
        let (code, table) = plugin(&namespace, &["status", sink.name()]);
        let row = [topic.name.as_str(), "1", "BadRecord", "1", "4", "3"];
        let has_row = table.lines().any(|line| line.split_whitespace().take(row.len()).eq(row));
        if code == 0 && has_row && table.contains("partition 1 is stopped at offset 1") { Ok(()) } else { Err(table) }
    });

    let fixed = sink.with(json!({"errors": {"skip": [{"topic": topic.name, "partition": 1, "offset": 1}]}}));
    namespace.apply(&fixed.manifest);
    fixed.wait_exact(&topic);
    let stored = wait_reason(&namespace, &sink, "Ready", "Running");
    assert_health(&stored, "running", "Healthy");
    assert!(stored["status"]["stoppedPartitions"].is_null());
}

#[test]
fn a_jump_is_in_the_status_an_event_and_the_plugin_and_outlasts_its_worker() {
    let (topic, bucket) = (Topic::create("jump", 1), Bucket::create("jump"));
    let namespace = Namespace::create("jump");
    let sink = namespace.sink(&topic, &bucket);
    topic.send_numbered(10);
    topic.expect_left_out(0..4);
    sink.group().reset(&topic, 0, 4);
    namespace.apply(&sink.manifest);
    sink.wait_exact(&topic);

    let jumps = namespace.wait_status(&sink, "a jump", |status| status["jumps"].is_array())["jumps"].take();
    let shown = ["reason", "topic", "partitions", "offsets"].map(|field| &jumps[0][field]);
    assert_eq!(json!(shown), json!(["GroupOffset", topic.name, 1, 4]));
    let message = jumps[0]["message"].as_str().unwrap();
    assert!(message.contains("offsets 0 to 3 were passed over"), "{message}");

    namespace.apply(&sink.with(json!({"suspend": true})).manifest);
    assert_eq!(wait_reason(&namespace, &sink, "Ready", "Suspended")["status"]["jumps"], jumps);
    let (code, output) = plugin(&namespace, &["status", sink.name()]);
    assert!(code == 0 && output.contains(&format!("GroupOffset: {message}")), "{code}: {output}");

    namespace.apply(&sink.manifest);
    topic.send_numbered(5);
    sink.wait_exact(&topic);
    assert_eq!(wait_reason(&namespace, &sink, "Ready", "Running")["status"]["jumps"], jumps);
    // A repeat would be a second Event, or a series on the first.
    let fields = "--output=jsonpath={range .items[*]}{.type}{.series} {.message}{end}";
    let events = namespace.kubectl(&["get", "events", "--field-selector=reason=GroupOffset", fields]);
    assert_eq!(events.trim(), format!("Normal {message}"));
}

#[test]
fn a_suspended_sink_is_drained_and_can_be_verified() {
    let (topic, bucket) = (Topic::create("drain", 3), Bucket::create("drain"));
    let namespace = Namespace::create("drain");
    let sink = namespace.sink(&topic, &bucket).with(json!({"flush": {"interval": "1h"}}));
    let suspended = sink.with(json!({"suspend": true}));
    topic.send_numbered(300);
    namespace.apply(&sink.manifest);
    let pod = namespace.wait_sized_for(&sink, 3).remove(0);
    wait::until("every record to be read", || {
        pod.worker_status().partitions.iter().map(|owned| owned.read).eq([Some(100); 3])
    });

    namespace.apply(&suspended.manifest);
    namespace.kubectl(&["wait", "--for=condition=Drained", "--timeout=120s", "s3sink", sink.name()]);
    assert_eq!(sink.group().committed(&topic), [Some(100); 3]);
    sink.audit(&topic).assert_exact();
    assert_health(&wait_reason(&namespace, &sink, "Ready", "Suspended"), "suspended", "Suspended");

    let (code, output) = plugin(&namespace, &["verify", sink.name(), "--deep"]);
    assert_eq!(code, 0, "{output}");
    let lost = sink.objects(&topic).remove(0).key;
    bucket.delete(&lost);
    let (code, output) = plugin(&namespace, &["verify", sink.name()]);
    assert!(code == 1 && output.contains(&lost), "{code}: {output}");
    assert_eq!(plugin(&namespace, &["verify", "no-such-sink"]).0, 2);
    namespace.wait_pods("the pods of verify to go", <[Pod]>::is_empty);
    assert_eq!(condition(&namespace.status(&sink), "Drained")["status"], "True");

    namespace.apply(&sink.manifest);
    assert!(condition(&wait_reason(&namespace, &sink, "Ready", "Running")["status"], "Drained").is_null());
    let process = namespace.pods()[0].process().unwrap();
    process.freeze();
    namespace.apply(&suspended.manifest);
    namespace.wait_pods("the pod to be told to stop", |pods| pods.iter().all(|pod| !pod.is_ready()));
    process.kill();
    assert_eq!(
        condition(&wait_reason(&namespace, &sink, "Drained", "UncleanStop")["status"], "Drained")["status"],
        "False"
    );
}

#[test]
fn verify_leaves_no_pod_behind_when_it_gives_up_or_is_interrupted() {
    let (topic, bucket) = (Topic::create("interrupt", 1), Bucket::create("interrupt"));
    let namespace = Namespace::create("interrupt");
    let sink =
        namespace.sink(&topic, &bucket).with(json!({"suspend": true, "pod": {"nodeSelector": {"disk": "none"}}}));
    namespace.apply(&sink.manifest);
    namespace.wait_ready(&sink);

    let (code, output) = plugin(&namespace, &["verify", sink.name(), "--pod-running-timeout=1s"]);
    assert!(code == 2 && output.contains("did not start within 1s"), "{code}: {output}");
    namespace.wait_pods("the pod to go", <[Pod]>::is_empty);

    let mut command = Command::new(binary("kubectl-s3sink"));
    let mut verify =
        command.args(["verify", sink.name(), "-n", &namespace.name]).stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = BufReader::new(verify.stderr.take().unwrap()).lines();
    assert!(progress.any(|line| line.unwrap().starts_with("Waiting: 0/1 nodes are available")));
    kill_process(Pid::from_child(&verify), Signal::INT).unwrap();
    assert_eq!(verify.wait().unwrap().code(), Some(130));
    namespace.wait_pods("the pod to go", <[Pod]>::is_empty);
}
