//! Namespaces with a ResourceQuota and a LimitRange.

use std::time::Duration;

use s3sink_tests::cluster::Pod;
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, Sink, Topic, wait};
use serde_json::{Value, json};

use super::support::{apply_core, condition, event_reasons, names, wait_message, wait_reason};

fn set_quota(namespace: &Namespace, hard: Value) {
    apply_core(namespace, "ResourceQuota", "team", json!({"spec": {"hard": hard}}));
    wait::until("the quota to count", || {
        let status = namespace.get("quota/team")["status"].take();
        status["hard"] == hard && status["used"].is_object()
    });
}

#[test]
fn a_sink_rolls_within_a_quota_that_fits_only_its_plan() {
    let (topic, bucket) = (Topic::create("tight", 12), Bucket::create("tight"));
    let namespace = Namespace::create("tight");
    set_quota(&namespace, json!({"limits.memory": "512Mi"}));
    let sink = namespace.sink(&topic, &bucket);
    namespace.apply(&sink.manifest);
    under_load(&topic, 100, || {
        let first = namespace.wait_sized_for(&sink, 12);
        assert_eq!(first[0].memory_limit(), "448Mi");
        namespace.wait_ready(&sink);

        namespace.apply(&sink.with(json!({"flush": {"interval": "2s"}})).manifest);
        wait_reason(&namespace, &sink, "Ready", "Running");
        let second = names(&namespace.wait_sized_for(&sink, 12));
        assert_ne!(second, names(&first));

        namespace.kubectl(&["rollout", "restart", "deployment"]);
        namespace
            .wait_pods("a restarted worker", |pods| matches!(pods, [pod] if pod.is_ready() && pod.name() != second[0]));
    });
    sink.wait_exact(&topic);
    let reasons = event_reasons(&namespace, &sink).join(" ");
    assert!(reasons.contains("RollingInPlace") && !reasons.contains("PodsRefused"), "{reasons}");
}

#[test]
fn sinks_of_several_workers_take_turns_in_a_quota_that_they_fill() {
    let (topic, bucket) = (Topic::create("turns", 2), Bucket::create("turns"));
    let namespace = Namespace::create("turns");
    set_quota(&namespace, json!({"limits.memory": "640Mi"}));
    let sized = |sink: &Sink, memory: &str| sink.with(json!({"sizing": {"minMemory": memory, "maxMemory": memory}}));
    let sink = |prefix, tasks: i32| {
        let changes = json!({"s3": {"prefix": prefix}, "sizing": {"minTasks": tasks, "maxTasks": tasks}});
        namespace.sink(&topic, &bucket).with(changes)
    };
    let sinks = [sink("a", 2), sink("b", 1)];
    under_load(&topic, 50, || {
        for memory in ["192Mi", "208Mi"] {
            sinks.iter().for_each(|sink| namespace.apply(&sized(sink, memory).manifest));
            namespace.wait_pods(&format!("three workers of {memory}"), |pods| {
                pods.len() == 3 && pods.iter().all(|pod| pod.is_ready() && pod.memory_limit() == memory)
            });
        }
    });
    sinks.iter().for_each(|sink| _ = sink.wait_exact(&topic));
}

#[test]
fn a_worker_is_kept_while_its_successor_could_not_fit_and_a_raised_quota_is_noticed() {
    let (topic, bucket) = (Topic::create("small", 12), Bucket::create("small"));
    let namespace = Namespace::create("small");
    set_quota(&namespace, json!({"limits.memory": "300Mi"}));
    let sink = namespace.sink(&topic, &bucket);
    namespace.apply(&sink.manifest);
    wait_reason(&namespace, &sink, "Ready", "PodsRefused");
    let first = names(&namespace.pods());
    topic.send_numbered(120);
    sink.wait_exact(&topic);
    let marks = "--output=jsonpath={.items[*].metadata.annotations.s3sink\\.io/retry}";
    let retry_mark = || namespace.kubectl(&["get", "replicasets", marks]);
    let before = retry_mark();
    wait::throughout(Duration::from_secs(10), "the small worker stays", || names(&namespace.pods()) == first);
    wait::until("Kubernetes to be prompted out of its back-off", || retry_mark() != before);

    set_quota(&namespace, json!({"limits.memory": "448Mi"}));
    assert_eq!(namespace.wait_sized_for(&sink, 12)[0].memory_limit(), "448Mi");
    namespace.wait_ready(&sink);
}

#[test]
fn workers_that_do_not_fit_after_a_roll_in_place_are_refused_with_the_plans_total() {
    let (topic, bucket) = (Topic::create("half", 24), Bucket::create("half"));
    let namespace = Namespace::create("half");
    set_quota(&namespace, json!({"limits.memory": "512Mi"}));
    let sink = namespace.sink(&topic, &bucket).with(json!({"sizing": {"maxMemory": "512Mi"}}));
    namespace.apply(&sink.manifest);
    namespace.wait_pods(
        "the first worker's successor",
        |pods| matches!(pods, [pod] if pod.is_ready() && pod.memory_limit() == "448Mi"),
    );
    let deployment = format!("deployment/s3sink-{}", sink.name());
    wait::until("a second worker to be asked for", || namespace.get(&deployment)["spec"]["replicas"] == 2);
    assert_eq!(namespace.get(&deployment)["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    wait_reason(&namespace, &sink, "Ready", "PodsRefused");
    let message = wait_message(&namespace, &sink, "Ready");
    assert!(message.ends_with("The workers need 2 × 448Mi = 896Mi.") && !message.contains("used"), "{message}");
    topic.send_numbered(240);
    sink.wait_exact(&topic);
}

#[test]
fn the_plan_keeps_to_a_limit_range_and_a_cpu_limit_satisfies_a_quota() {
    let (topic, bucket) = (Topic::create("range", 3), Bucket::create("range"));
    let namespace = Namespace::create("range");
    set_quota(&namespace, json!({"limits.cpu": "4"}));
    let limits = json!([{"type": "Container", "max": {"memory": "512Mi"}}]);
    apply_core(&namespace, "LimitRange", "team", json!({"spec": {"limits": limits}}));
    let sink = namespace.sink(&topic, &bucket);
    namespace.apply(&sink.manifest);
    let refused = wait_reason(&namespace, &sink, "Ready", "PodsRefused");
    assert!(condition(&refused["status"], "Ready")["message"].as_str().unwrap().contains("Set sizing.cpuLimit"));

    namespace.apply(&sink.with(json!({"sizing": {"cpuLimit": 0.5}})).manifest);
    namespace.wait_sized_for(&sink, 3);
    topic.grow_to(24);
    let pods = namespace.wait_sized_for(&sink, 24);
    let limits = json!({"cpu": "500m", "memory": "448Mi"});
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod.0["spec"]["containers"][0]["resources"]["limits"] == limits));
    assert_eq!(wait_message(&namespace, &sink, "Limited"), "The LimitRange team lowers maxMemory from 1Gi to 512Mi.");
    topic.send_numbered(240);
    sink.wait_exact(&topic);
    namespace.wait_ready(&sink);
}

#[test]
fn in_place_there_are_never_more_pods_than_planned() {
    let (topic, bucket) = (Topic::create("in-place", 4), Bucket::create("in-place"));
    let namespace = Namespace::create("in-place");
    let sink = namespace.sink(&topic, &bucket).with(json!({"sizing": {"minTasks": 2, "maxMemory": "160Mi"}}));
    let sink = sink.with(json!({"sizing": {"maxTasks": 2}}));
    namespace.apply(&sink.manifest);
    let first = names(&namespace.wait_sized_for(&sink, 4));
    under_load(&topic, 100, || {
        namespace.apply(&sink.with(json!({"sizing": {"rollout": "InPlace"}, "flush": {"interval": "2s"}})).manifest);
        namespace.wait_pods("two new workers", |pods| {
            let is_running = |pod: &&Pod| !matches!(pod.0["status"]["phase"].as_str(), Some("Succeeded" | "Failed"));
            assert!(pods.iter().filter(is_running).count() <= 2, "{:?}", names(pods));
            pods.len() == 2 && pods.iter().all(|pod| pod.is_ready() && !first.iter().any(|name| name == pod.name()))
        });
    });
    sink.wait_exact(&topic);
}
