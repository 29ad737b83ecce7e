//! Several workers, and a broker that goes away.

use std::time::Duration;

use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::load::under_load;
use s3sink_tests::{KafkaProxy, Worker, wait};
use serde_json::json;

use super::{drain, fixture, mortal};

/// Waits until each of the 12 partitions has one owner and the shares are even.
#[track_caller]
fn wait_balanced(workers: &[Worker]) {
    wait::until_ok("the partitions to be shared out", || {
        let owned = |worker: &Worker| worker.status().partitions.iter().map(|owned| owned.partition).collect();
        let shares: Vec<Vec<_>> = workers.iter().map(owned).collect();
        let mut all = shares.concat();
        all.sort_unstable();
        let even = 12 / workers.len()..=12_usize.div_ceil(workers.len());
        let is_even = shares.iter().all(|share| even.contains(&share.len()));
        if is_even && all.into_iter().eq(0..12) { Ok(()) } else { Err(format!("{shares:?}")) }
    });
}

/// **Repeated rebalances.**
#[test]
fn repeated_rebalances_settle_and_data_keeps_landing() {
    // The count keeps commits in flight.
    let (topic, sink) = fixture("rebalances", 12, json!({"flush": {"records": 50, "interval": "60s"}}));
    let (kafka, group) = (KafkaProxy::start(&topic), sink.group());
    let mut workers = Vec::new();
    under_load(&topic, 400, || {
        for count in [2, 5, 3, 6, 2] {
            workers.drain(count.min(workers.len())..).for_each(|worker: Worker| _ = worker.terminate());
            workers.resize_with(count, || Worker::start(&sink.through_kafka(&kafka)));
            group.wait_members(count);
            wait_balanced(&workers);
            group.wait_members(count);

            let (joins, before) = (kafka.requests(Api::JoinGroup), group.committed(&topic));
            wait::until("every partition to advance", || {
                group.committed(&topic).iter().zip(&before).all(|(now, before)| now > before)
            });
            assert_eq!(kafka.requests(Api::JoinGroup), joins, "{count} workers rebalanced again");
        }
    });
    workers.iter().for_each(|worker| _ = worker.terminate());
    drain(&sink.with(json!({"flush": {"interval": "1s"}})), &topic);
}

#[test]
fn a_revoked_partition_is_flushed_before_it_is_handed_over() {
    let (topic, sink) = fixture("revoked", 2, json!({"flush": {"interval": "1h"}}));
    topic.send_numbered(20);
    let first = Worker::start(&sink);
    first.wait_read(0, 10);
    first.wait_read(1, 10);

    let second = Worker::start(&sink);
    let status = second.wait_owning(1);
    assert_eq!((status.partitions[0].stored, status.totals.records_read), (Some(10), 0));
    assert_eq!(first.wait_owning(1).flushes("release"), 1);
    assert_eq!(sink.audit(&topic).batches(), [(0, 10)]);
}

#[test]
fn a_worker_that_is_stopped_in_a_slow_rebalance_still_leaves_the_group() {
    // The session outlasts the test, so only a goodbye can end a membership.
    let (topic, sink) = fixture("goodbye", 12, json!({"kafka": {"config": {"session.timeout.ms": "300000"}}}));
    let (kafka, slow) = (KafkaProxy::start(&topic), Worker::start(&sink));
    slow.wait_owning(12);
    slow.freeze();
    let passing = Worker::start(&sink.through_kafka(&kafka));
    // The first request only fetches a member id.
    kafka.wait_requests(Api::JoinGroup, 2);
    std::thread::scope(|scope| {
        scope.spawn(|| passing.stop());
        std::thread::sleep(Duration::from_secs(6));
        slow.thaw();
    });
    sink.group().wait_members(1);
    slow.wait_owning(12);
}

#[test]
fn a_worker_that_is_stopped_with_no_partitions_still_leaves_the_group() {
    let (topic, sink) = fixture("spare", 1, json!({"kafka": {"config": {"session.timeout.ms": "300000"}}}));
    let owner = Worker::start(&sink);
    owner.wait_owning(1);
    let kafka = KafkaProxy::start(&topic);
    let spare = Worker::start(&sink.through_kafka(&kafka));
    kafka.wait_requests(Api::Heartbeat, 1);
    spare.stop();
    sink.group().wait_members(1);
}

#[test]
fn an_unreachable_broker_is_reported_and_waited_out() {
    let (topic, sink) = fixture("unreachable", 2, json!({}));
    let kafka = KafkaProxy::start(&topic);
    kafka.cut();
    topic.send_numbered(10);
    let worker = Worker::start(&mortal(&sink).through_kafka(&kafka));
    worker.wait_problem("BrokerUnreachable");
    assert_eq!((worker.get("/healthz").0, worker.get("/readyz").0), (200, 503));
    kafka.restore();
    sink.wait_exact(&topic);
    worker.wait_untroubled();

    // For longer than the session, so that the worker is also put out of the group.
    under_load(&topic, 100, || {
        worker.wait_read(0, 20);
        kafka.cut();
        worker.wait_problem("BrokerUnreachable");
        wait::throughout(Duration::from_secs(8), "it stays ready", || worker.get("/readyz").0 == 200);
        kafka.restore();
    });
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}
