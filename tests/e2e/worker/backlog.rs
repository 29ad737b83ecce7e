//! Partitions that are behind, and how they share a worker.

use std::time::Duration;

use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Action, Bucket, Events, Launch, Producer, Proxy, Record, Sink, Status, Topic, When, wait};
use serde_json::json;

use super::memory::{assert_peak_under, small_worker};
use super::{MIB, bulky, every, fixture};

/// Records of 10 kB, as many in each partition as `depths` says.
fn send_backlog(topic: &Topic, depths: &[usize]) {
    let partitions = (0..).zip(depths).flat_map(|(partition, &depth)| std::iter::repeat_n(partition, depth));
    let records = partitions.zip(bulky(10_000)).map(|(partition, record)| record.partition(partition));
    Producer::new(topic, &[("batch.size", "65536")]).send_all(records);
}

/// Drains a backlog into a store that takes `store_rate` bytes a second.
fn slow_store(depths: &[usize], memory_mib: u64, store_rate: u64) {
    let total_bytes = depths.iter().sum::<usize>() as u64 * 10_000;
    let config = json!({"session.timeout.ms": "20000", "max.poll.interval.ms": "20000"});
    // A partition's share of a fetch fills a batch.
    let spec = json!({"kafka": {"config": config}, "flush": {"records": 20}, "sizing": {"spool": "0"}});
    let (topic, sink) = fixture("backlog", depths.len() as i32, spec);
    send_backlog(&topic, depths);
    let proxy = Proxy::start(&sink.bucket);
    let stalled = proxy.inject(When::publishing(), Action::Throttle(MIB));
    let launch = Launch::new(&sink.through(&proxy)).flag("--memory", &format!("{memory_mib}Mi"));
    let worker = launch.start();
    let group = sink.group();
    let members = group.wait_members(1);

    let status = worker.wait("some of it to be stored", |status| status.totals.bytes_stored > 8 * MIB);
    assert!(status.totals.bytes_read < total_bytes / 2, "it read {} bytes", status.totals.bytes_read);
    let slow = proxy.inject(When::publishing(), Action::Throttle(store_rate));
    stalled.lift();
    let starved = |status: &Status| -> Vec<_> {
        status.partitions.iter().filter(|owned| owned.stored <= Some(0)).map(|owned| owned.partition).collect()
    };
    let status = wait::within(wait::LIMIT * 6, "every partition to advance, or most of it to be stored", || {
        let is_most_stored = |status: &Status| status.totals.bytes_stored > total_bytes * 3 / 4;
        Some(worker.status()).filter(|status| starved(status).is_empty() || is_most_stored(status)).ok_or("neither")
    });
    println!("{} of {total_bytes} bytes are stored", status.totals.bytes_stored);
    assert_eq!((starved(&status), status.partitions.len()), (vec![], depths.len()));
    slow.lift();

    sink.wait_exact_within(wait::LIMIT * 6, &topic);
    assert_peak_under(&worker, memory_mib);
    assert_eq!(group.stable_members(), Some(members));
}

/// A partition's share of a fetch is at least 1 MiB. An even backlog of this size would soon be gone,
/// so a few partitions are deep, and hold three quarters of it.
#[test]
fn a_backlog_behind_a_slow_store_pauses_fetching_and_starves_no_partition() {
    slow_store(&[vec![1_620; 20], vec![60; 180]].concat(), 128, 10 * MIB);
}

/// **A backlog and a slow store.**
#[test]
#[ignore = "run by make stress"]
fn full_size_backlog_behind_a_slow_store() {
    slow_store(&[1_080; 200], 256, 5 * MIB);
}

/// Alone on its broker, the live partition has a record in every reply.
#[test]
fn a_live_partition_that_keeps_up_does_not_hold_back_the_backlog_of_the_others() {
    const LIVE: i32 = 12;
    const DEPTH: usize = 15_000;
    let kafka = Brokers::start(2, Place::Shared, &[]);
    let topic = Topic::create_placed(&kafka.bootstrap(), "live", &[vec![1; LIVE as usize], vec![2]].concat());
    let sink = Sink::new(&topic, &Bucket::create("live")).with(json!({"sizing": {"spool": "0"}}));
    let backlog = bulky(1_000).zip((0..LIVE).cycle()).map(|(record, partition)| record.partition(partition));
    topic.send(backlog.take(LIVE as usize * DEPTH));
    let proxy = Proxy::start(&sink.bucket);
    let slow = proxy.inject(When::publishing(), Action::Throttle(15 * MIB));
    let worker = small_worker(&sink.through(&proxy)).start();
    std::thread::scope(|scope| {
        let draining = scope.spawn(|| {
            worker.wait("the backlog to be stored", |status| {
                let stored = |partition| status.partition(partition).and_then(|owned| owned.stored);
                (0..LIVE).all(|partition| stored(partition) == Some(DEPTH as i64))
            })
        });
        let producer = Producer::new(&topic, &[("linger.ms", "0")]);
        while !draining.is_finished() {
            producer.send(Record::numbered().partition(LIVE));
            std::thread::sleep(Duration::from_millis(10));
        }
        producer.flush();
    });
    slow.lift();
    sink.wait_exact(&topic);
}

#[test]
fn partitions_that_move_while_they_take_turns_lose_nothing() {
    let (topic, sink) = fixture("turns", 24, json!({"flush": {"records": 100}}));
    send_backlog(&topic, &[1_000; 24]);
    let proxy = Proxy::start(&sink.bucket);
    let slow = proxy.inject(When::publishing(), Action::Throttle(4 * MIB));
    let start_and_store = |bytes| {
        let worker = small_worker(&sink.through(&proxy)).start();
        worker.wait("some of it to be stored", |status| status.totals.bytes_stored > bytes);
        worker
    };
    let _staying = start_and_store(10 * MIB);
    let leaving = start_and_store(5 * MIB);
    slow.lift();
    leaving.stop();
    sink.wait_exact(&topic);
}

#[test]
fn partitions_that_wait_for_their_turn_keep_no_prefetch() {
    let (topic, sink) = fixture("prefetch", 250, json!({"output": {"compression": "Zstd"}, "flush": every(4_000)}));
    topic.send(Events::new(3).take(250 * 4_000));
    let worker = small_worker(&sink).start();
    sink.wait_exact(&topic);
    assert_peak_under(&worker, 128);
}
