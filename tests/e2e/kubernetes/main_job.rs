//! Apply a sink, and right-sized pods store the topic.

use std::collections::BTreeSet;

use s3sink_tests::cluster::{OPERATOR_NAMESPACE, Pod};
use s3sink_tests::command::run_with_input;
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, Sink, Topic, wait};
use serde_json::json;

#[test]
fn a_sink_stays_exact_through_a_deleted_pod_a_killed_worker_and_a_resize() {
    let (topic, bucket) = (Topic::create("story", 3), Bucket::create("story"));
    let namespace = Namespace::create("story");
    let sink =
        namespace.sink(&topic, &bucket).with(json!({"output": {"compression": "Zstd"}, "flush": {"interval": "3s"}}));
    namespace.apply(&sink.manifest);
    namespace.wait_ready(&sink);
    let first = only(namespace.wait_sized_for(&sink, 3));
    let plan = json!({"tasks": 1, "partitionsPerTask": 3, "heapPerTask": "75Mi", "memoryLimit": "256Mi"});
    assert_eq!(namespace.status(&sink)["plan"], plan);
    assert_eq!(first.process().expect("a running worker").enforced_memory_bytes(), 256 << 20);

    under_load(&topic, 500, || {
        wait_mid_flow(&first);
        namespace.delete_pod(&first);
        let second = only(
            namespace
                .wait_pods("another pod", |pods| matches!(pods, [pod] if pod.is_ready() && pod.name() != first.name())),
        );

        wait_mid_flow(&second);
        second.process().expect("a running worker").kill();
        let restarted = only(namespace.wait_pods(
            "the worker to start again",
            |pods| matches!(pods, [pod] if pod.is_ready() && pod.restarts() == 1),
        ));
        assert_eq!(restarted.last_exit(), Some(("Error", 137)));

        wait_mid_flow(&restarted);
        topic.grow_to(48);
        let pods = namespace.wait_sized_for(&sink, 48);
        let plan = json!({"tasks": 2, "partitionsPerTask": 24, "heapPerTask": "600Mi", "memoryLimit": "768Mi"});
        assert_eq!(namespace.status(&sink)["plan"], plan);
        for pod in &pods {
            assert_eq!(pod.process().expect("a running worker").enforced_memory_bytes(), 768 << 20);
            wait::until("an even share of the partitions", || pod.worker_status().partitions.len() == 24);
            wait_mid_flow(pod);
        }
    });

    let audit = sink.wait_exact(&topic);
    assert_eq!(audit.objects.iter().map(|object| object.partition).collect::<BTreeSet<_>>().len(), 48);
    namespace.wait_ready(&sink);
    assert!(namespace.pods().iter().all(|pod| pod.restarts() == 0));

    namespace.kubectl(&["delete", "s3sink", sink.name()]);
    namespace.wait_pods("the pods to go with their sink", <[Pod]>::is_empty);
    assert_eq!(sink.audit(&topic).assert_exact().records, audit.records);
}

#[test]
fn a_pod_stores_all_four_codecs_of_the_java_producer() {
    const RECORDS: usize = 2000;
    let (topic, bucket) = (Topic::create("codecs", 1), Bucket::create("codecs"));
    let namespace = Namespace::create("codecs");
    let sink = namespace.sink(&topic, &bucket);
    namespace.apply(&sink.manifest);

    let producer = ["kafka-console-producer", "--bootstrap-server", &topic.bootstrap, "--topic", &topic.name];
    let mut sent = String::new();
    for codec in ["gzip", "snappy", "lz4", "zstd"] {
        let lines: String =
            (0..RECORDS).map(|id| format!("{}\n", json!({"codec": codec, "id": id, "name": "Åse"}))).collect();
        run_with_input(&[&producer[..], &["--compression-codec", codec]].concat(), lines.as_bytes());
        sent += &lines;
    }
    assert_eq!(topic.codecs_on_disk(), BTreeSet::from([1, 2, 3, 4]));

    sink.group().wait_committed(&topic, &[4 * RECORDS as i64]);
    assert!(stored_bytes(&sink, &topic) == sent.as_bytes(), "the objects differ from what was sent");
}

#[test]
fn the_operator_runs_under_its_own_service_account_from_a_bare_non_root_image() {
    let namespace = Namespace::existing(OPERATOR_NAMESPACE);
    let pods = namespace.wait_pods("the operator", |pods| !pods.is_empty() && pods.iter().all(Pod::is_ready));
    let account = pods[0].0["spec"]["serviceAccountName"].as_str().expect("a service account");
    let user = format!("--as=system:serviceaccount:{OPERATOR_NAMESPACE}:{account}");
    let may = |verb, what| namespace.try_kubectl(&["auth", "can-i", verb, what, "--all-namespaces", &user], "").is_ok();
    assert!(may("watch", "s3sinks") && may("patch", "deployments"));
    assert!(!may("get", "secrets") && !may("list", "secrets") && !may("create", "pods"));

    let process = pods[0].process().expect("a running operator");
    assert_eq!(process.user_id(), 65532);
    assert!(process.has_file("/usr/local/bin/s3sink-worker") && process.has_file("/etc/ssl/certs/ca-certificates.crt"));
    assert!(!process.has_file("/bin/sh"));
}

#[test]
fn the_demo_shows_the_sink_resized_and_exact() {
    let output = crate::demo::run_demo("yes");
    for expected in ["MEMORY LIMIT", "256Mi", "The sink was resized", "768Mi"] {
        assert!(output.contains(expected), "no {expected:?} in:\n{output}");
    }
}

/// Waits until the worker has stored some records and holds others that it has not.
fn wait_mid_flow(pod: &Pod) {
    wait::until(&format!("{} to be in mid-flow", pod.name()), || {
        let status = pod.worker_status();
        status.totals.records_stored > 0 && status.partitions.iter().any(|owned| owned.read > owned.stored)
    });
}

fn only(pods: Vec<Pod>) -> Pod {
    let [pod] = pods.try_into().expect("one pod");
    pod
}

fn stored_bytes(sink: &Sink, topic: &Topic) -> Vec<u8> {
    sink.objects(topic).iter().flat_map(|object| sink.bucket.read(&object.key)).collect()
}
