//! Each record is in the table once, whatever becomes of the committer and its requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use s3sink_tests::iceberg::Verdict;
use s3sink_tests::load::under_load_of;
use s3sink_tests::{CatalogProxy, Record, Worker, wait};
use serde_json::json;

use super::{fixture, send_and_wait};
use crate::worker::mortal;
use crate::worker::verify::{DEEP, assert_verdict};

/// The catalog's answer to each append that reached it.
fn appends(proxy: &CatalogProxy) -> Vec<u16> {
    proxy.exchanges().iter().filter(|it| it.call.appends()).filter_map(|it| it.status).collect()
}

#[test]
fn random_kills_and_lost_replies_lose_and_repeat_nothing() {
    let spec = json!({"flush": {"interval": "300ms"}, "iceberg": {"partitionBy": ["bucket(2, n)"]}});
    let (topic, sink, table) = fixture("kills", 6, spec);
    let (proxy, commits) = (CatalogProxy::start(&table.catalog), AtomicUsize::new(0));
    proxy.decide(move |call| match call.commits().then(|| commits.fetch_add(1, Ordering::Relaxed) % 8) {
        Some(1 | 4) => Verdict::LoseReply,
        Some(6) => Verdict::Drop,
        _ => Verdict::Pass,
    });
    let start = || Worker::start(&mortal(&sink).with(proxy.spec()));
    let (mut workers, mut rng) = ([(); 3].map(|()| start()), fastrand::Rng::with_seed(19));
    let accepted = || appends(&proxy).into_iter().filter(|&status| status == 200).count();
    under_load_of(std::iter::repeat(Record::numbered()), &topic, 200, || {
        for round in 0..4 {
            let before = accepted();
            wait::until("three more appends", || accepted() >= before + 3);
            let is_committer = |worker: &Worker| worker.status().tables.values().any(|table| table.commits);
            let victim = match round % 2 {
                0 => wait::until_ok("a committer", || workers.iter().position(is_committer).ok_or("none")),
                _ => rng.usize(..workers.len()),
            };
            std::thread::sleep(Duration::from_millis(rng.u64(..600)));
            workers[victim].kill();
            workers[victim] = start();
        }
    });
    table.wait_exact(&topic);
    // As they stop, all of them may commit.
    proxy.pass_all();
    for worker in &workers {
        worker.terminate();
    }
    table.wait_exact(&topic);
    assert_verdict(&sink, DEEP, 0, &["no findings"]);
}

#[test]
fn a_dead_workers_commit_that_arrives_after_its_successors_is_refused() {
    let (topic, sink, table) = fixture("late", 1, json!({}));
    let (proxy, held) = (CatalogProxy::start(&table.catalog), Arc::new(AtomicUsize::new(0)));
    let first = Worker::start(&mortal(&sink).with(proxy.spec()));
    send_and_wait(&topic, &table, 10);
    let count = Arc::clone(&held);
    proxy.decide(move |call| {
        if !call.appends() {
            return Verdict::Pass;
        }
        count.fetch_add(1, Ordering::Relaxed);
        Verdict::Hold
    });
    topic.send_numbered(10);
    wait::until("an append to be held", || held.load(Ordering::Relaxed) > 0);
    first.kill();

    let second = Worker::start(&sink);
    table.wait_exact(&topic);
    proxy.take_exchanges();
    proxy.pass_all();
    wait::until("the held appends to arrive", || appends(&proxy).len() == held.load(Ordering::Relaxed));
    assert!(appends(&proxy).iter().all(|&status| status == 409), "{:?}", appends(&proxy));
    send_and_wait(&topic, &table, 10);
    second.wait_untroubled();
}

#[test]
fn a_foreign_writers_rows_stay_beside_the_sinks() {
    let (topic, sink, table) = fixture("beside", 1, json!({}));
    let worker = Worker::start(&sink);
    send_and_wait(&topic, &table, 10);
    table.sql("INSERT INTO {table} VALUES (1000)");
    topic.send_numbered(10);
    table.wait_numbers((0..20).chain([1000]));
    worker.wait_untroubled();
}
