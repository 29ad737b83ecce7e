//! The worker as a plain process. A test that carries a title in bold is that case of `tests/cases/field-cases.md`.

mod backlog;
mod bad_records;
mod broker_outage;
mod crashes;
mod flush;
mod folders;
mod formats;
mod group;
mod lifecycle;
mod logs;
mod memory;
mod monitoring;
mod positions;
mod stale_writer;
mod store;
mod stranded;
mod strangers;
mod topics;
mod verify;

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
fn mortal(sink: &Sink) -> Sink {
    sink.with(json!({"kafka": {"config": {"session.timeout.ms": "5000"}}}))
}

/// Flush settings under which only the count closes a batch.
fn every(records: usize) -> Value {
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
fn drain(sink: &Sink, topic: &Topic) -> s3sink_tests::Audit {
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

#[track_caller]
fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from: {text}");
    }
}
