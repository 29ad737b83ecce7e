//! A sink goes over from its partitions' ledgers to the topic's, and cannot go back.

use s3sink_tests::load::under_load;
use s3sink_tests::sink::ALL;
use s3sink_tests::{Action, Launch, Proxy, Sink, Topic, When, Worker, wait};
use serde_json::json;

use crate::worker::verify::{DEEP, SHALLOW, assert_verdict};
use crate::worker::{by_tenant, drain, fixture, mortal, of_tenants};

/// A topic of two partitions that has been switched, and its sink as it was before.
pub fn switched() -> (Topic, Sink) {
    let (topic, sink) = fixture("switched", 2, json!({"partitionBy": by_tenant()}));
    for sink in [&sink, &sink.in_topic_scope()] {
        topic.send(of_tenants(3).take(12));
        drain(sink, &topic);
    }
    (topic, sink)
}

/// The same for a topic that never had ledgers of partitions.
pub fn begun_in_topic_scope() -> (Topic, Sink) {
    let (topic, sink) = fixture("begun", 2, json!({"partitionBy": by_tenant()}));
    topic.send(of_tenants(3).take(12));
    drain(&sink.in_topic_scope(), &topic);
    assert_eq!(sink.ledger_keys(&topic, 0), [""; 0]);
    (topic, sink)
}

/// A worker without the scope stops every partition and changes nothing. One with it then goes on.
pub fn assert_refused(topic: &Topic, sink: &Sink, launch: fn(&Sink) -> Launch) {
    topic.send(of_tenants(3).take(12));
    let group = sink.group();
    let state = || (sink.bucket.keys(""), group.committed(topic), group.note(topic, 0));
    let before = state();
    let worker = launch(sink).start();
    worker.wait("both partitions to stop", |status| {
        status.stops().filter(|it| it.reason == "UnreadableLedger").count() == 2
    });
    worker.terminate();
    assert_eq!(state(), before);
    drain(&sink.in_topic_scope(), topic);
}

/// A rollout, in which one old worker stops and the other dies in mid-publish. Then the topic grows.
pub fn switch_under_load(launch_old: fn(&Sink) -> Launch) {
    let (topic, old) = fixture("switch", 4, json!({"partitionBy": [{"field": {"path": "kind"}}]}));
    let (new, proxy) = (old.in_topic_scope(), Proxy::start(&old.bucket));
    let wait_storing = |worker: &Worker| _ = worker.wait("a first object", |status| status.totals.objects_stored > 0);
    let _workers = under_load(&topic, 200, || {
        let (stopping, dying) = (launch_old(&old).start(), launch_old(&mortal(&old).through(&proxy)).start());
        [&stopping, &dying].into_iter().for_each(wait_storing);
        let first = Worker::start(&new);
        wait_storing(&first);
        proxy.inject(When::publishing().after(1), Action::Drop).wait_hits(1);
        dying.kill();
        stopping.terminate();
        let second = Worker::start(&new);
        wait_storing(&second);
        topic.grow_to(6);
        let group = new.group();
        wait::until("the new partitions to be stored", || group.committed(&topic).iter().all(|&at| at > Some(0)));
        [first, second]
    });
    let audit = new.wait_exact(&topic);
    assert!(audit.objects.iter().any(|object| object.partitions > 1));

    let entries = new.ledger(&topic, ALL);
    for partition in 0..6 {
        let mut ranges = entries.iter().flat_map(|entry| entry["ranges"].as_array().unwrap());
        let (closing, first) = (new.head(&topic, partition), ranges.find(|it| it["partition"] == partition).unwrap());
        assert_eq!((&closing["kind"], &closing["end"]), (&json!("closed"), &first["start"]), "{partition}");
    }
    let compared = format!("{} of them compared with Kafka: no findings\n", audit.records);
    assert_verdict(&new, DEEP, 0, &["6 partitions", &compared]);
}

#[test]
fn a_sink_switches_under_load_and_takes_up_partitions_that_are_added_later() {
    switch_under_load(Launch::new);
}

#[test]
fn a_worker_without_the_scope_refuses_a_closed_ledger_and_a_topic_that_began_with_one_ledger() {
    for (topic, sink) in [switched(), begun_in_topic_scope()] {
        assert_refused(&topic, &sink, Launch::new);
    }
}

#[test]
fn verify_finds_a_switch_that_does_not_join() {
    let (topic, old) = switched();
    let sink = old.in_topic_scope();
    assert_verdict(&sink, DEEP, 0, &["2 partitions", "24 of them compared with Kafka: no findings\n"]);
    assert_verdict(&sink, &["verify", "--since", "1h"], 0, &["24 records", "no findings\n"]);

    let closing = sink.ledger_keys(&topic, 1).pop().unwrap();
    let body = sink.bucket.get(&closing);
    sink.bucket.delete(&closing);
    assert_verdict(&sink, SHALLOW, 1, &[&format!("{}-1: it is in the topic's ledger, but its own is not", topic.name)]);
    sink.bucket.put(&closing, body);
    sink.ledger_keys(&topic, ALL).iter().for_each(|key| sink.bucket.delete(key));
    assert_verdict(&sink, SHALLOW, 1, &["the group's commit names an entry in", "/all/"]);
}
