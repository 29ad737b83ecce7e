//! The worker as a plain process. A test that carries a title in bold is that case of `tests/cases/field-cases.md`.

mod backlog;
mod bad_records;
mod broker_outage;
mod budget;
mod compatibility;
mod crashes;
mod fetching;
mod first_start;
mod flush;
mod folders;
mod foreign;
mod formats;
mod group;
mod lifecycle;
mod logs;
mod losses;
mod lost_brokers;
mod memory;
mod monitoring;
mod old_commits;
mod one_broker_down;
mod owners;
mod positions;
mod pruning;
mod replays;
mod stale_writer;
mod store;
mod topic_scope;
mod topics;
mod transforms;
pub mod verify;
mod zookeeper;

use s3sink_tests::env::unique;
use s3sink_tests::events::noise;
use s3sink_tests::{Action, Bucket, Proxy, Record, Sink, Store, Topic, When, Worker};
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

/// A topic, and a sink from it into a new bucket with `spec` merged in.
fn fixture(label: &str, partitions: i32, spec: Value) -> (Topic, Sink) {
    fixture_on(Store::minio(), label, partitions, spec)
}

fn fixture_on(store: Store, label: &str, partitions: i32, spec: Value) -> (Topic, Sink) {
    let topic = Topic::create(label, partitions);
    let sink = Sink::new(&topic, &Bucket::create_on(store, &unique(label)));
    // The usual long session, so that a busy machine causes no rebalance.
    (topic, sink.with(json!({"kafka": {"config": null}})).with(spec))
}

/// The same sink, for a worker that will not say goodbye: the group soon drops it.
pub fn mortal(sink: &Sink) -> Sink {
    sink.with(json!({"kafka": {"config": {"session.timeout.ms": "5000"}}}))
}

/// Flush settings under which only the count closes a batch.
pub fn every(records: usize) -> Value {
    json!({"records": records, "interval": "1h"})
}

fn by_tenant() -> Value {
    json!([{"field": {"path": "tenant"}}])
}

/// Small records that take this many tenants in turn.
fn of_tenants(tenants: usize) -> impl Iterator<Item = Record> {
    (0..tenants)
        .cycle()
        .map(|tenant| Record::with_fields(format!(r#""tenant":"t{tenant}""#)).in_folder(format!("tenant=t{tenant}")))
}

/// Records of about this size that hardly compress.
fn bulky(bytes: usize) -> impl Iterator<Item = Record> {
    let mut rng = fastrand::Rng::with_seed(1);
    std::iter::repeat_with(move || Record::with_fields(format!(r#""noise":"{}""#, noise(&mut rng, bytes))))
}

/// Runs a worker until the bucket is exact, and stops it.
#[track_caller]
pub fn drain(sink: &Sink, topic: &Topic) -> s3sink_tests::Audit {
    let worker = Worker::start(sink);
    sink.wait_exact(topic);
    worker.stop();
    sink.audit(topic).assert_exact()
}

/// Kills a worker that has declared its first batch and published just this many objects of it.
fn crash_while_publishing(sink: &Sink, published: usize) {
    let proxy = Proxy::start(&sink.bucket);
    let dropped = proxy.inject(When::publishing().after(published), Action::Drop);
    let worker = Worker::start(&mortal(sink).through(&proxy));
    dropped.wait_hits(1);
    worker.kill();
    proxy.wait_idle();
}

/// Leaves one batch of each partition declared, with no commit and just the objects that are `kept`.
/// The sink must close exactly one batch in each.
fn leave_declared(sink: &Sink, topic: &Topic, kept: impl Fn(&str) -> bool) {
    let worker = Worker::start(&mortal(sink));
    sink.group().wait_committed(topic, &topic.end_offsets());
    worker.kill();
    for key in sink.bucket.keys("").iter().filter(|key| !key.starts_with(&sink.state_prefix()) && !kept(key)) {
        sink.bucket.delete(key);
    }
    sink.group().delete();
}

/// Leaves a batch of offsets 0 to 19 declared and unpublished, as if the log had since been cut back to 10 records.
fn cut_below_an_unpublished_head(sink: &Sink, topic: &Topic) {
    topic.send(vec![Record::numbered().left_out(); 10]);
    crash_while_publishing(&sink.with(json!({"flush": every(10)})), 0);
    sink.edit_head(topic, 0, |head| {
        head["end"] = json!(20);
        head["objects"][0]["records"] = json!(20);
        // An entry of the previous release has no hash that could give other records away.
        head["objects"][0].as_object_mut().unwrap().shift_remove("hash");
    });
}

/// Waits until the worker counts records as lost for this reason, and expects this many.
#[track_caller]
fn assert_lost(worker: &Worker, reason: &str, records: u64) {
    let status = worker.wait("a loss to be counted", |status| status.totals.records_lost.get(reason) > Some(&0));
    assert_eq!(status.totals.records_lost[reason], records);
    assert_eq!(status.totals.records_lost.values().sum::<u64>(), records, "{:?}", status.totals.records_lost);
    assert_eq!(worker.metrics().sum("s3sink_records_lost_total", &[("reason", reason)]), Some(records as f64));
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}
