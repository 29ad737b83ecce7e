//! **A stale writer wakes up.** A worker is frozen at each phase of a batch in turn, and another takes over.

use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::{Action, KafkaProxy, Operation, Proxy, Record, Store, When, Worker};
use serde_json::json;

use super::{bulky, by_tenant, drain, every, fixture_on, of_tenants};

#[derive(Clone, Copy, PartialEq)]
enum BatchPhase {
    Collected,
    Declaring,
    Declared,
    Publishing,
    PartlyPublished,
    Completing,
    Committing,
}

/// When the request that the frozen worker had under way reaches the store.
#[derive(Clone, Copy, PartialEq)]
enum Arrives {
    BeforeTakeover,
    AfterTakeover,
}

fn freeze(store: Store, phase: BatchPhase, arrives: Arrives) {
    // The successor cuts its batches elsewhere, and its wall clock names another folder.
    let segments = json!([by_tenant()[0], {"time": {"pattern": "HH-mm-ss", "source": "Wallclock", "duration": "3s"}}]);
    let spec = json!({"s3": {"partSize": "5Mi"}});
    let (topic, sink) = fixture_on(store, "stale", 1, spec);
    let (sink, mut records): (_, Box<dyn Iterator<Item = Record>>) = match phase {
        BatchPhase::Completing => (sink, Box::new(bulky(10).take(100).chain(bulky(300_000).take(21)).chain(bulky(10)))),
        BatchPhase::Collected => (sink.with(json!({"partitionBy": by_tenant()})), Box::new(of_tenants(3))),
        _ => {
            let record = |tenant| Record::with_fields(format!(r#""tenant":"t{tenant}""#));
            (sink.with(json!({"partitionBy": segments})), Box::new((0..3).cycle().map(record)))
        }
    };
    topic.send(records.by_ref().take(100));
    drain(&sink, &topic);

    let (kafka, proxy, other_proxy) =
        (KafkaProxy::start(&topic), Proxy::start(&sink.bucket), Proxy::start(&sink.bucket));
    let batch = if phase == BatchPhase::Collected { 25 } else { 21 };
    let spec = json!({"flush": every(batch), "kafka": {"config": {"session.timeout.ms": "3000"}}});
    let stale = Worker::start(&sink.through(&proxy).through_kafka(&kafka).with(spec));
    stale.wait_owning(1);
    let held = match phase {
        BatchPhase::Collected | BatchPhase::Committing => None,
        BatchPhase::Declaring => Some(proxy.inject(When::declaring(), Action::HoldRequest)),
        BatchPhase::Declared => Some(proxy.inject(When::declaring(), Action::HoldReply)),
        BatchPhase::Publishing => Some(proxy.inject(When::publishing(), Action::HoldRequest)),
        BatchPhase::PartlyPublished => Some(proxy.inject(When::publishing().after(1), Action::HoldRequest)),
        BatchPhase::Completing => Some(proxy.inject(When::operation(Operation::CompleteUpload), Action::HoldRequest)),
    };
    let last_object = (phase == BatchPhase::Committing).then(|| proxy.inject(When::publishing(), Action::HoldReply));
    topic.send(records.by_ref().take(21));
    stale.wait_read(0, 121);
    if let Some(held) = &held {
        held.wait_hits(1);
    }
    if let Some(last_object) = last_object {
        last_object.wait_hits(1);
        let commits = kafka.requests(Api::OffsetCommit);
        kafka.hold(Api::OffsetCommit);
        last_object.lift();
        kafka.wait_requests(Api::OffsetCommit, commits + 1);
    }
    stale.freeze();

    let let_go = || {
        held.iter().for_each(|held| held.lift());
        kafka.restore();
        proxy.wait_idle();
    };
    if arrives == Arrives::BeforeTakeover {
        let_go();
    }
    topic.send(records.by_ref().take(30));
    let successor = Worker::start(&sink.through(&other_proxy));
    sink.wait_exact(&topic);
    let objects = sink.objects(&topic);
    let_go();
    stale.thaw();
    sink.group().wait_members(2);
    stale.wait_untroubled();
    assert_eq!(sink.objects(&topic), objects);

    // The woken worker must be fit to own the partition again.
    successor.terminate();
    topic.send(records.take(batch));
    assert_eq!(sink.wait_exact(&topic).records, 151 + batch);
    assert_eq!(Proxy::replaced(&[&proxy, &other_proxy]), [""; 0]);
}

macro_rules! cases {
    ($($name:ident: $store:ident, $phase:ident, $arrives:ident;)*) => {$(
        #[test]
        fn $name() {
            freeze(Store::$store(), BatchPhase::$phase, Arrives::$arrives);
        }
    )*};
}

cases! {
    with_records_collected: minio, Collected, AfterTakeover;
    with_an_entry_that_loses_the_race: minio, Declaring, AfterTakeover;
    with_an_entry_that_wins_the_race: minio, Declaring, BeforeTakeover;
    with_an_entry_declared: minio, Declared, AfterTakeover;
    with_objects_that_lose_the_race: minio, Publishing, AfterTakeover;
    with_objects_that_win_the_race: minio, Publishing, BeforeTakeover;
    with_one_object_published: minio, PartlyPublished, AfterTakeover;
    with_an_upload_that_loses_the_race: minio, Completing, AfterTakeover;
    with_an_upload_that_wins_the_race: minio, Completing, BeforeTakeover;
    with_a_commit_under_way: minio, Committing, AfterTakeover;
    with_an_entry_that_loses_the_race_on_seaweedfs: seaweedfs, Declaring, AfterTakeover;
    with_one_object_published_on_seaweedfs: seaweedfs, PartlyPublished, AfterTakeover;
    with_an_upload_that_loses_the_race_on_seaweedfs: seaweedfs, Completing, AfterTakeover;
}
