//! `flush.scope: Topic`: a worker's partitions share their batches, and the topic has one ledger.

mod crashes;
mod formats;
mod markers;
mod preview;
mod pruning;
mod scale;
pub(super) mod switch;
mod verify;

use s3sink_tests::sink::ALL;
use s3sink_tests::{Sink, Topic, wait};
use serde_json::Value;

fn fixture(label: &str, partitions: i32, spec: Value) -> (Topic, Sink) {
    let (topic, sink) = super::fixture(label, partitions, spec);
    (topic, sink.in_topic_scope())
}

/// The entries that have objects.
fn batches(sink: &Sink, topic: &Topic) -> Vec<Value> {
    sink.ledger(topic, ALL).into_iter().filter(|entry| entry["objects"][0].is_object()).collect()
}

/// Waits until every partition has its position in the ledger.
#[track_caller]
fn wait_begun(sink: &Sink, topic: &Topic) {
    let group = sink.group();
    wait::until("every partition to be committed", || group.committed(topic).iter().all(Option::is_some));
}
