//! Partitions change hands with no gap, and `Ready` tells the truth about it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use s3sink_tests::cluster::Pod;
use s3sink_tests::env::http_get;
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, Status, Topic, wait};
use serde_json::json;

use super::support::{condition, event_reasons, wait_reason};

/// Longer than a test waits, so that a worker that went without leaving the group would fail it.
const SESSION_MS: &str = "300000";

#[test]
fn count_and_memory_change_together_with_no_passing_worker() {
    grow_under_load();
}

#[test]
#[ignore = "run by make tuning"]
fn no_partition_is_unread_for_ten_seconds_five_times_running() {
    for _ in 0..5 {
        let gap = grow_under_load();
        assert!(gap <= Duration::from_secs(10), "{gap:?}");
    }
}

/// Grows a topic from 48 partitions to 200, and gives the longest time in which no record of some partition was read.
fn grow_under_load() -> Duration {
    let (topic, bucket) = (Topic::create("grow", 48), Bucket::create("grow"));
    let namespace = Namespace::create("grow");
    let changes = json!({"kafka": {"config": {"session.timeout.ms": SESSION_MS}}, "flush": {"interval": "20s"}});
    let sink = namespace.sink(&topic, &bucket).with(changes);
    namespace.apply(&sink.manifest);
    namespace.wait_ready(&sink);
    assert_eq!(namespace.wait_sized_for(&sink, 48).len(), 2);

    let mut longest_gap = Duration::ZERO;
    under_load(&topic, 400, || {
        topic.grow_to(200);
        let (mut progress, mut limits) = (vec![(0, Instant::now()); 200], BTreeMap::new());
        wait::until_ok("four new workers to share the partitions", || {
            let pods = namespace.pods();
            limits.extend(pods.iter().map(|pod| (pod.name().to_owned(), pod.memory_limit().to_owned())));
            let shares: Vec<_> = pods.iter().map(partitions_read_by).collect();
            longest_gap = progress.iter().map(|(_, at)| at.elapsed()).fold(longest_gap, Duration::max);
            for &(partition, read) in shares.iter().flatten() {
                if read > progress[partition].0 {
                    progress[partition] = (read, Instant::now());
                }
            }
            let is_shared = shares.iter().map(Vec::len).eq([50; 4]) && progress.iter().all(|(read, _)| *read > 0);
            match is_shared && pods.iter().all(|pod| pod.memory_limit() == "1Gi") {
                true => Ok(()),
                false => Err(format!("{:?}", shares.iter().map(Vec::len).collect::<Vec<_>>())),
            }
        });
        assert_eq!(limits.values().filter(|limit| *limit == "768Mi").count(), 2, "{limits:?}");
    });
    println!("the longest that a partition was unread: {longest_gap:.1?}");
    sink.wait_exact(&topic);
    longest_gap
}

/// Each with the offset that it is read up to. A worker that has been told to stop reads no more.
fn partitions_read_by(pod: &Pod) -> Vec<(usize, i64)> {
    let ask = || {
        let ip = pod.ip().filter(|_| pod.0["metadata"]["deletionTimestamp"].is_null())?;
        serde_json::from_str::<Status>(&http_get(&format!("http://{ip}:8080/status")).ok()?.1).ok()
    };
    let partitions = ask().into_iter().flat_map(|status| status.partitions);
    partitions.filter_map(|owned| Some((owned.partition as usize, owned.read?))).collect()
}

#[test]
fn a_sink_on_anothers_ledger_is_never_ready() {
    let (topic, bucket) = (Topic::create("theirs", 3), Bucket::create("theirs"));
    let namespace = Namespace::create("theirs");
    let [owner, intruder] = [(); 2].map(|()| namespace.sink(&topic, &bucket));
    namespace.apply(&owner.manifest);
    topic.send_numbered(30);
    owner.wait_exact(&topic);

    namespace.apply(&intruder.manifest);
    wait_reason(&namespace, &intruder, "Ready", "ForeignLedger");
    let reasons = event_reasons(&namespace, &intruder);
    assert!(reasons.contains(&"Sized".to_owned()) && !reasons.contains(&"Running".to_owned()), "{reasons:?}");
}

#[test]
fn evictions_go_one_at_a_time_and_leave_the_sink_ready() {
    let (topic, bucket) = (Topic::create("evict", 4), Bucket::create("evict"));
    let namespace = Namespace::create("evict");
    let sink = namespace.sink(&topic, &bucket).with(json!({"sizing": {"minTasks": 2, "minMemory": "256Mi"}}));
    namespace.apply(&sink.manifest);
    namespace.wait_ready(&sink);
    let pods = namespace.wait_sized_for(&sink, 4);
    assert_eq!(pods[0].0["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/safe-to-evict"], "true");
    let budget = format!("poddisruptionbudget/s3sink-{}", sink.name());
    wait::until("the budget to count", || namespace.get(&budget)["status"]["disruptionsAllowed"] == 1);
    let ready = condition(&namespace.status(&sink), "Ready").clone();

    let evict = |pod: &Pod| {
        let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", namespace.name, pod.name());
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
        namespace.try_kubectl(&["create", "--raw", &path, "--filename=-"], &eviction.to_string())
    };
    evict(&pods[0]).unwrap();
    assert!(evict(&pods[1]).unwrap_err().contains("disruption budget"));
    wait::until_ok("the second eviction", || evict(&pods[1]));
    namespace.wait_pods("two new workers", |now| {
        now.len() == 2 && now.iter().all(|pod| partitions_read_by(pod).len() == 2 && pod.name() != pods[1].name())
    });
    assert_eq!(condition(&namespace.status(&sink), "Ready"), &ready);

    // Under two budgets no worker could be evicted.
    let selector = format!("--selector=s3sink.io/sink={}", sink.name());
    namespace.kubectl(&["create", "poddisruptionbudget", "mine", &selector, "--max-unavailable=2"]);
    let budgets = || namespace.kubectl(&["get", "poddisruptionbudgets", "--output=name"]);
    wait::until("the operator's budget to give way", || {
        budgets().trim().ends_with("/mine") && budgets().lines().count() == 1
    });
}
