//! Workers that die in the middle of a batch of several partitions.

use std::time::Duration;

use s3sink_tests::load::under_load;
use s3sink_tests::parquet::output_for_events;
use s3sink_tests::{Action, Proxy, When, Worker};
use serde_json::json;

use super::{batches, fixture};
use crate::worker::verify::{DEEP, assert_verdict};
use crate::worker::{by_tenant, crash_while_publishing, drain, every, mortal, of_tenants};

#[test]
fn two_successors_each_finish_the_whole_batch_of_a_worker_that_was_killed_in_mid_publish() {
    let (topic, sink) = fixture("heirs", 4, json!({"partitionBy": by_tenant()}));
    topic.send(of_tenants(5).take(100));
    crash_while_publishing(&sink.with(json!({"flush": every(100)})), 2);
    let (published, declared) = (sink.objects(&topic), batches(&sink, &topic).remove(0));
    assert_eq!((published.len(), declared["ranges"].as_array().unwrap().len()), (2, 4));

    // Neither may publish until both have replayed.
    let proxies = [(); 2].map(|()| Proxy::start(&sink.bucket));
    let holds = proxies.each_ref().map(|proxy| proxy.inject(When::publishing(), Action::HoldRequest));
    let successors = proxies.each_ref().map(|proxy| Worker::start(&sink.through(proxy)));
    holds.iter().for_each(|hold| hold.wait_hits(1));
    holds.iter().for_each(|hold| hold.lift());
    let audit = sink.wait_exact(&topic);
    assert!(audit.objects.iter().all(|object| (object.records, object.partitions) == (20, 4)), "{:?}", audit.objects);
    let objects = sink.objects(&topic);
    assert!(published.iter().all(|object| objects.contains(object)));
    assert!(
        declared["objects"].as_array().unwrap().iter().all(|it| objects.iter().any(|object| object.key == it["key"]))
    );

    successors.iter().for_each(|worker| _ = worker.wait_owning(2));
    topic.send(of_tenants(5).take(100));
    sink.wait_exact(&topic);
    assert_verdict(&sink, DEEP, 0, &["200 of them compared with Kafka: no findings"]);
}

#[test]
fn random_kills_beside_a_worker_that_lives_lose_and_repeat_nothing() {
    let spec = json!({
        "partitionBy": [{"field": {"path": "kind"}}],
        "output": output_for_events(),
        "flush": {"interval": "300ms"},
    });
    let (topic, sink) = fixture("kills", 6, spec);
    let mut rng = fastrand::Rng::with_seed(6);
    let survivor = Worker::start(&sink);
    under_load(&topic, 300, || {
        for _ in 0..3 {
            let worker = Worker::start(&mortal(&sink));
            worker.wait("a first object", |status| status.totals.objects_stored > 0);
            std::thread::sleep(Duration::from_millis(rng.u64(..600)));
            worker.kill();
        }
    });
    survivor.terminate();
    drain(&sink, &topic);
    assert_verdict(&sink, DEEP, 0, &["no findings"]);
}
