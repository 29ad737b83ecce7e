//! `_SUCCESS` objects and the watermark behind them. The auditor finds any marker that comes before its records.

use std::time::Duration;

use s3sink_tests::audit::markers::{Marker, count_skipped};
use s3sink_tests::env::now_ms;
use s3sink_tests::{Bucket, KafkaProxy, Producer, Record, Sink, Status, Store, Topic, Worker, wait};
use serde_json::{Value, json};

use super::{fixture, wait_begun};
use crate::worker::{bulky, by_tenant};

const PERIOD_MS: i64 = 5_000;
const GRACE_MS: i64 = 2_000;
/// After the grace: `flush.interval`, and 30 seconds.
const PROMISED_MS: i64 = 1_000 + 30_000;
/// Longer than a worker takes to ask for the high watermarks again, and to flush.
const SAMPLE_MS: i64 = 12_000;

/// Seconds stand in for hours.
fn by_period() -> Value {
    json!({"time": {"pattern": "'at'=yyyy-MM-dd-HH-mm-ss", "duration": "5s"}})
}

fn marked(label: &str, partitions: i32, segments: Value) -> (Topic, Sink) {
    fixture(label, partitions, json!({"partitionBy": segments, "markers": {"grace": "2s"}}))
}

/// Waits for the marker of the period that this time is in.
#[track_caller]
fn wait_marker(sink: &Sink, topic: &Topic, time_ms: i64) -> Marker {
    wait::until_ok("a marker", || {
        let markers = sink.markers(topic);
        let found = markers.iter().find(|marker| (marker.start_ms..marker.end_ms).contains(&time_ms));
        found.cloned().ok_or_else(|| format!("none for {time_ms} among {markers:?}"))
    })
}

/// Partition 1 has had a record since `since_ms` that is not stored, and partition 0 is idle.
#[track_caller]
fn assert_held(sink: &Sink, topic: &Topic, worker: &Worker, since_ms: i64, holdup: &str) {
    let says_so = |status: &Status| status.partition(1).is_some_and(|it| it.held_by.as_deref() == Some(holdup));
    worker.wait(&format!("partition 1 to be held by {holdup}"), says_so);
    let left_ms = since_ms + PERIOD_MS + GRACE_MS + SAMPLE_MS - now_ms();
    wait::throughout(Duration::from_millis(left_ms.max(0) as u64), "no marker passes the record", || {
        sink.markers(topic).iter().all(|marker| marker.due_ms <= since_ms)
    });
    let status = worker.wait("the idle partition to pass it", |status| {
        says_so(status)
            && status.partition(0).is_some_and(|idle| idle.through_ms() > Some(since_ms) && idle.held_by.is_none())
    });
    assert!(status.partition(1).unwrap().through_ms() <= Some(since_ms), "{status:?}");
}

#[track_caller]
fn assert_catches_up(sink: &Sink, topic: &Topic, worker: &Worker) {
    wait_marker(sink, topic, now_ms());
    assert_eq!(count_skipped(&sink.wait_exact(topic).markers), 0);
    worker.wait("nothing to be held", |status| status.partitions.iter().all(|it| it.held_by.is_none()));
}

#[test]
fn markers_come_on_time_with_idle_partitions_and_a_late_record_is_stored_and_counted() {
    let (topic, sink) = marked("marked", 4, json!([by_period()]));
    let workers = [(); 2].map(|()| Worker::start(&sink));
    workers.iter().for_each(|worker| _ = worker.wait_owning(2));
    wait_begun(&sink, &topic);
    let sent_ms = now_ms();
    topic.send([Record::numbered().partition(0)]);
    wait_marker(&sink, &topic, sent_ms + 2 * PERIOD_MS);

    let audit = sink.wait_exact(&topic);
    let since_sent = Vec::from_iter(audit.markers.iter().filter(|marker| marker.end_ms > sent_ms));
    assert!(since_sent.len() >= 3 && count_skipped(&audit.markers) == 0, "{:?}", audit.markers);
    assert!(since_sent.iter().all(|marker| marker.written_ms <= marker.due_ms + PROMISED_MS), "{since_sent:?}");
    let totals = || workers.each_ref().map(|worker| worker.status().totals);
    wait::until("the markers to be counted", || totals().iter().map(|it| it.markers_written).sum::<u64>() >= 3);
    assert_eq!(totals().map(|it| it.late_records), [0, 0]);

    let folder = since_sent[0].key.rsplit('/').nth(1).unwrap();
    topic.send([Record::numbered().partition(3).timestamp_ms(sent_ms).in_folder(folder)]);
    sink.wait_exact(&topic);
    wait::until("the late record to be counted", || totals().iter().map(|it| it.late_records).sum::<u64>() == 1);
}

#[test]
fn the_earlier_periods_of_a_backlog_are_marked_once_it_is_stored() {
    let (topic, sink) = marked("earlier", 2, json!([by_tenant()[0], by_period()]));
    let started_ms = now_ms();
    let times_ms = [started_ms - 7_200_000, started_ms - 3_600_000];
    let record = |time_ms: i64| Record::with_fields(r#""tenant":"t""#).timestamp_ms(time_ms);
    topic.send(times_ms.into_iter().flat_map(|time_ms| vec![record(time_ms); 4]));
    let worker = Worker::start(&sink);
    let earlier = times_ms.map(|time_ms| wait_marker(&sink, &topic, time_ms));

    let audit = sink.wait_exact(&topic);
    assert!(audit.markers.iter().filter(|marker| marker.end_ms <= started_ms).eq(&earlier), "{:?}", audit.markers);
    for marker in earlier {
        assert!(marker.key.starts_with(&format!("topics/_complete/{}/at=", topic.name)), "{marker:?}");
        assert!(
            audit.objects.iter().all(|object| object.written_ms <= marker.written_ms),
            "{marker:?}: {:?}",
            audit.objects
        );
    }
    assert_eq!(worker.status().totals.late_records, 0);
}

#[test]
fn periods_that_were_stored_before_a_switch_get_their_markers_on_minio() {
    mark_periods_from_before_a_switch(Store::minio());
}

#[test]
fn periods_that_were_stored_before_a_switch_get_their_markers_on_seaweedfs() {
    mark_periods_from_before_a_switch(Store::seaweedfs());
}

fn mark_periods_from_before_a_switch(store: Store) {
    let (topic, bucket) = (Topic::create("switched", 2), Bucket::create_on(store, "switched"));
    let spec = json!({"partitionBy": [by_period(), by_tenant()[0]], "markers": {"grace": "2s"}});
    let sink = Sink::new(&topic, &bucket).in_topic_scope().with(spec);
    // More objects than one page of a listing has.
    let times_ms = [3, 2, 1].map(|hours| now_ms() - hours * 3_600_000);
    let record = |time_ms: i64, tenant| Record::with_fields(format!(r#""tenant":"{tenant}""#)).timestamp_ms(time_ms);
    topic.send(times_ms.into_iter().flat_map(|time_ms| (0..400).map(move |tenant| record(time_ms, tenant))));
    let old = sink.with(json!({"markers": null, "flush": {"scope": null}}));
    let worker = Worker::start(&old);
    old.wait_exact(&topic);
    worker.stop();

    let (switched_ms, _worker) = (now_ms(), Worker::start(&sink));
    let earlier = times_ms.map(|time_ms| wait_marker(&sink, &topic, time_ms));
    wait_marker(&sink, &topic, now_ms());
    let markers = sink.wait_exact(&topic).markers;
    assert!(markers.iter().filter(|marker| marker.end_ms <= switched_ms).eq(&earlier), "{markers:?}");
}

#[test]
fn markers_that_are_turned_on_for_an_idle_topic_come_before_the_current_period_ends() {
    let by_day = json!([{"time": {"pattern": "yyyy-MM-dd"}}]);
    let ((topic, sink), time_ms) = (marked("turned-on", 2, by_day), now_ms() - 3 * 86_400_000);
    let unmarked = sink.with(json!({"markers": null}));
    let worker = Worker::start(&unmarked);
    worker.wait("a watermark", |status| status.partitions.iter().filter_map(|it| it.through_ms()).count() == 2);
    topic.send([Record::numbered().timestamp_ms(time_ms)]);
    unmarked.wait_exact(&topic);
    worker.stop();

    let _workers = [(); 2].map(|()| Worker::start(&sink));
    wait_marker(&sink, &topic, time_ms);
}

#[test]
fn a_stopped_partition_holds_the_markers_back() {
    let (topic, sink) = marked("held-stop", 2, json!([by_period()]));
    let worker = Worker::start(&sink);
    wait_begun(&sink, &topic);
    topic.send([Record::raw("{").dead_letter(), Record::numbered()].map(|record| record.partition(1)));
    assert_held(&sink, &topic, &worker, now_ms(), "Stopped");
    worker.stop();

    let worker = Worker::start(&sink.with(json!({"errors": {"onBadRecord": "DeadLetter"}})));
    assert_catches_up(&sink, &topic, &worker);
}

#[test]
fn a_backlog_holds_the_markers_back() {
    let (topic, sink) = marked("held-backlog", 2, json!([by_period()]));
    let kafka = KafkaProxy::start(&topic);
    // Each fetch brings one record.
    kafka.delay_fetches(Duration::from_millis(500));
    let worker =
        Worker::start(&sink.through_kafka(&kafka).with(json!({"kafka": {"config": {"fetch.max.bytes": "1024"}}})));
    wait_begun(&sink, &topic);
    Producer::new(&topic, &[("batch.num.messages", "1")])
        .send_all(bulky(2_000).take(500).map(|record| record.partition(1)));
    assert_held(&sink, &topic, &worker, now_ms(), "Backlog");

    kafka.delay_fetches(Duration::ZERO);
    assert_catches_up(&sink, &topic, &worker);
}

#[test]
fn an_open_transaction_holds_the_markers_back() {
    let (topic, sink) = marked("held-open", 2, json!([by_period()]));
    let (worker, producer) = (Worker::start(&sink), Producer::transactional(&topic));
    wait_begun(&sink, &topic);
    producer.begin();
    producer.send_all([Record::numbered().partition(1)]);
    assert_held(&sink, &topic, &worker, now_ms(), "OpenTransaction");

    producer.commit();
    assert_catches_up(&sink, &topic, &worker);
}
