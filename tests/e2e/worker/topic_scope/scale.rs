//! What a flush and a start cost, however many partitions and workers there are.

use std::time::{Duration, Instant};

use s3sink_tests::load::under_load;
use s3sink_tests::sink::ALL;
use s3sink_tests::{Launch, Proxy, Record, Sink, Topic, Worker, wait};
use serde_json::json;

use super::{batches, fixture, wait_begun};
use crate::worker::memory::assert_peak_under;
use crate::worker::verify::{DEEP, assert_verdict};
use crate::worker::{by_tenant, every, of_tenants};

const PARTITIONS: usize = 200;
const FOLDERS: usize = 1_000;
const RECORDS: usize = PARTITIONS * FOLDERS;

/// One record of each partition for each folder.
fn send_to_every_folder(topic: &Topic) {
    let partitions = (0..PARTITIONS as i32).flat_map(|partition| std::iter::repeat_n(partition, FOLDERS));
    topic.send(of_tenants(FOLDERS).zip(partitions).map(|(record, partition)| Record::partition(record, partition)));
}

/// Waits until the workers have equal shares of the partitions.
fn wait_balanced(sink: &Sink, topic: &Topic, workers: &[Worker]) {
    sink.group().wait_members(workers.len());
    let partitions = topic.partitions() as usize;
    wait::until("equal shares", || {
        let shares =
            workers.iter().map(|worker| worker.status().partitions.iter().filter(|it| it.stored.is_some()).count());
        let shares: Vec<_> = shares.collect();
        shares.iter().sum::<usize>() == partitions && shares.iter().all(|&share| share >= partitions / workers.len())
    });
    wait_begun(sink, topic);
}

#[test]
fn a_flush_of_200_partitions_over_1000_folders_is_1000_objects_and_one_entry() {
    let (topic, sink) =
        fixture("shared", PARTITIONS as i32, json!({"partitionBy": by_tenant(), "flush": every(RECORDS)}));
    let worker = Worker::start(&sink);
    wait_begun(&sink, &topic);
    let entries = sink.ledger_keys(&topic, ALL).len();
    send_to_every_folder(&topic);

    let audit = sink.wait_exact(&topic);
    assert_eq!((audit.objects.len(), sink.ledger_keys(&topic, ALL).len() - entries), (FOLDERS, 1));
    assert!(audit.objects.iter().all(|object| object.partitions == PARTITIONS));
    assert_peak_under(&worker, 256);
    assert_verdict(&sink, DEEP, 0, &["200 partitions", "200000 of them compared with Kafka: no findings"]);
}

#[test]
fn three_workers_make_at_most_3000_objects_of_them() {
    let (topic, sink) =
        fixture("thirds", PARTITIONS as i32, json!({"partitionBy": by_tenant(), "flush": every(RECORDS)}));
    let workers = [(); 3].map(|()| Launch::new(&sink).flag("--shutdown-seconds", "100").start());
    wait_balanced(&sink, &topic, &workers);
    send_to_every_folder(&topic);
    for worker in &workers {
        worker.wait("all to be read", |status| status.partitions.iter().all(|it| it.read == Some(FOLDERS as i64)));
    }
    // No worker has enough records to close its batch, so its end is its one flush.
    std::thread::scope(|scope| workers.iter().for_each(|worker| _ = scope.spawn(|| worker.stop())));

    let objects = sink.wait_exact(&topic).objects.len();
    assert!(objects <= 3 * FOLDERS, "{objects} objects");
    assert_eq!(batches(&sink, &topic).len(), 3);
}

#[test]
fn a_start_on_1000_partitions_takes_at_most_20_requests() {
    let (topic, sink) = fixture("thousand", 1_000, json!({"partitionBy": by_tenant()}));
    for start in ["the first start", "a start after a clean stop", "a start after a kill with nothing unfinished"] {
        let proxy = Proxy::start(&sink.bucket);
        let worker =
            Worker::start(&sink.with(json!({"kafka": {"config": {"session.timeout.ms": "10000"}}})).through(&proxy));
        worker.wait_owning(1_000);
        wait_begun(&sink, &topic);
        proxy.wait_idle();
        let requests = Vec::from_iter(proxy.exchanges().into_iter().map(|it| (it.request.operation, it.request.key)));
        println!("{start}: {} requests", requests.len());
        assert!(requests.len() <= 20, "{start} took {} requests: {requests:#?}", requests.len());

        topic.send(of_tenants(3).take(1_000));
        sink.wait_exact(&topic);
        if start == "the first start" { worker.stop() } else { worker.kill() }
    }
}

#[test]
#[ignore = "runs twenty workers, and measures"]
fn twenty_workers_on_one_ledger_behind_a_slow_store_all_advance() {
    race_twenty_workers(Duration::from_millis(50));
}

#[test]
#[ignore = "runs twenty workers, and measures"]
fn twenty_workers_all_advance_though_the_requests_of_one_take_three_times_as_long() {
    race_twenty_workers(Duration::from_millis(150));
}

/// A request to the store takes 50 ms, but for the first worker.
fn race_twenty_workers(first_delay: Duration) {
    const WORKERS: usize = 20;
    const ROUND: Duration = Duration::from_secs(20);
    let spec = json!({"partitionBy": [{"field": {"path": "kind"}}], "flush": {"interval": "1s"}});
    let (topic, sink) = fixture("twenty", 2 * WORKERS as i32, spec);
    let (proxies, group) = ([(); 2].map(|()| Proxy::start(&sink.bucket)), sink.group());
    proxies[0].delay(first_delay);
    proxies[1].delay(Duration::from_millis(50));
    let workers: [_; WORKERS] = std::array::from_fn(|index| Worker::start(&sink.through(&proxies[index.min(1)])));
    let take_exchanges = || Vec::from_iter(proxies.iter().flat_map(Proxy::take_exchanges));
    wait_balanced(&sink, &topic, &workers);

    under_load(&topic, 400, || {
        take_exchanges();
        let started = Instant::now();
        for round in 0..3 {
            let before = group.committed(&topic);
            std::thread::sleep(ROUND);
            let after = group.committed(&topic);
            assert!(
                before.iter().zip(&after).all(|(before, after)| after > before),
                "{round}: {before:?} to {after:?}"
            );
        }
        let (exchanges, seconds) = (take_exchanges(), started.elapsed().as_secs_f64());
        let rate = |status| exchanges.iter().filter(|it| it.request.declares() && it.status == Some(status)).count();
        let [created, refused] = [200, 412].map(|status| rate(status) as f64 / seconds);
        println!("{created:.1} entries a second, and {refused:.1} attempts a second that lost their number");
    });
    sink.wait_exact(&topic);
    assert_verdict(&sink, DEEP, 0, &["no findings"]);
}
