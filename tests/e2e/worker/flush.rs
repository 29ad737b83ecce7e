//! What closes a batch.

use std::time::{Duration, Instant};

use s3sink_tests::{Events, Producer, Record, Worker, wait};
use serde_json::json;

use super::{MIB, bulky, every, fixture};

/// The status trails the bucket by a moment.
#[track_caller]
fn wait_flushes(worker: &Worker, reason: &str, count: u64) {
    worker.wait(&format!("{count} flushes for {reason}"), |status| status.flushes(reason) == count);
}

#[test]
fn the_count_closes_a_batch_and_the_rest_waits() {
    let (topic, sink) = fixture("count", 1, json!({"flush": every(10)}));
    topic.send_numbered(25);
    let worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[20]);
    worker.wait_read(0, 25);
    wait_flushes(&worker, "records", 2);
    assert_eq!(sink.audit(&topic).batches(), [(0, 10), (10, 10)]);

    topic.send_numbered(5);
    assert_eq!(sink.wait_exact(&topic).batches(), [(0, 10), (10, 10), (20, 10)]);
}

/// **A partition goes quiet.**
#[test]
fn the_timer_runs_from_the_first_record_and_silence_writes_nothing() {
    let interval = Duration::from_secs(4);
    let (topic, sink) = fixture("quiet", 1, json!({"flush": {"records": 1000, "interval": "4s"}}));
    let worker = Worker::start(&sink);
    worker.wait_owning(1);
    let store = |count| {
        let sent = Instant::now();
        topic.send_numbered(count);
        let audit = sink.wait_exact(&topic);
        assert!(sent.elapsed() >= interval, "stored after only {:?}", sent.elapsed());
        audit
    };

    store(3);
    let keys = sink.bucket.keys("");
    wait::throughout(interval * 2, "silence writes nothing", || sink.bucket.keys("") == keys);
    assert_eq!(store(100).batches(), [(0, 3), (3, 100)]);
    wait_flushes(&worker, "interval", 2);
}

/// **A size target.**
#[test]
fn objects_come_out_near_their_target_size_as_stored() {
    let target = 4 * MIB;
    let spec = json!({"flush": {"objectSize": "4Mi", "interval": "1h"}, "output": {"compression": "Gzip"}});
    let (topic, sink) = fixture("size", 1, spec);
    let (mut events, mut medium, mut large) = (Events::new(3), bulky(5_000), bulky(150_000));
    let mixed = (0..40_000).filter_map(|index| match index {
        _ if index % 400 == 0 => large.next(),
        _ if index % 15 == 0 => medium.next(),
        _ => events.next(),
    });
    topic.send(mixed);
    let worker = Worker::start(&sink);
    worker.wait_read(0, 40_000);
    // Larger than the target on its own, so it also closes the last batch.
    topic.send(bulky(7 * MIB as usize).take(1));
    let audit = sink.wait_exact(&topic);

    let sizes: Vec<_> = audit.objects.iter().map(|object| object.size).collect();
    let (last, others) = sizes.split_last().unwrap();
    assert!(others.len() >= 5 && others.iter().all(|size| size.abs_diff(target) <= MIB), "{sizes:?}");
    assert!(*last > 5 * MIB, "{sizes:?}");
    wait_flushes(&worker, "size", sizes.len() as u64);
}

#[test]
fn a_span_of_record_time_closes_a_batch() {
    let (topic, sink) = fixture("span", 1, json!({"flush": {"recordTimeSpan": "1h", "interval": "1h"}}));
    let minutes = [0, 30, 59, 60, 10, 119, 121];
    topic.send(minutes.map(|minute: i64| Record::numbered().timestamp_ms(1_700_000_000_000 + minute * 60_000)));
    let worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[6]);
    worker.wait_read(0, 7);
    wait_flushes(&worker, "timeSpan", 2);
    worker.stop();
    assert_eq!(sink.wait_exact(&topic).batches(), [(0, 3), (3, 3), (6, 1)]);
}

#[test]
fn the_schedule_closes_a_batch() {
    let flush = json!({"schedule": {"every": "3s", "timeZone": "Asia/Kathmandu"}, "interval": "1h"});
    let (topic, sink) = fixture("schedule", 1, json!({"flush": flush}));
    let worker = Worker::start(&sink);
    for _ in 0..2 {
        topic.send_numbered(1);
        sink.wait_exact(&topic);
    }
    wait_flushes(&worker, "schedule", 2);
}

#[test]
fn the_end_of_a_wallclock_folder_closes_a_batch() {
    let segments = json!([{"time": {"pattern": "HH-mm-ss", "duration": "2s", "source": "Wallclock"}}]);
    let (topic, sink) = fixture("boundary", 1, json!({"partitionBy": segments, "flush": {"interval": "1h"}}));
    let worker = Worker::start(&sink);
    for _ in 0..2 {
        topic.send_numbered(1);
        sink.wait_exact(&topic);
    }
    let objects = sink.audit(&topic).objects;
    assert_ne!(objects[0].folder, objects[1].folder);
    wait_flushes(&worker, "wallclock", 2);
}

/// **The record on the file boundary.** The auditor checks that no object is empty or misnamed.
#[test]
fn triggers_that_fire_together_lose_no_record_at_the_boundary() {
    // A hundred records come to the size, give or take, and need about 100 ms to be sent.
    let flush = json!({"records": 100, "objectSize": "46Ki", "interval": "100ms"});
    let (topic, sink) = fixture("together", 1, json!({"flush": flush}));
    let (mut events, mut rng) = (Events::new(4), fastrand::Rng::with_seed(4));
    // However fast the machine, count and size compete in this backlog, and the timer gets the last record.
    topic.send(events.by_ref().take(3999));
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    let producer = Producer::new(&topic, &[("linger.ms", "0")]);
    for _ in 0..300 {
        events.by_ref().take(20).for_each(|event| producer.send(event));
        std::thread::sleep(Duration::from_millis(rng.u64(5..35)));
    }
    producer.flush();
    sink.wait_exact(&topic);
    topic.send(events.take(1));

    let audit = sink.wait_exact(&topic);
    assert_eq!(audit.records, 10_000);
    assert!(audit.objects.iter().all(|object| object.records <= 100));
    worker.wait("each trigger to have fired", |status| {
        ["records", "size", "interval"].iter().all(|reason| status.flushes(reason) > 0)
    });
}
