//! A soak is far shorter than any retention, so it makes the entries of its topic's ledger old.

use std::time::Duration;

use s3sink_tests::bucket::Object;
use s3sink_tests::env::now_ms;
use s3sink_tests::sink::ALL;
use s3sink_tests::{Namespace, Sink, Topic, wait};

pub const RETENTION: &str = "7d";
const PAST_RETENTION: Duration = Duration::from_hours(8 * 24);
/// Pruning assumes that no request is delayed for longer than the retention. No fault delays one for this long.
const LEAST_AGE: Duration = Duration::from_mins(3);

/// The workers that the next faults start will prune them. Each entry is absent for a moment, so the sink must have caught up.
pub fn age_old_entries(sink: &Sink, topic: &Topic) {
    // Backdating wipes out an entry's versions, so the audit at the end would not see this.
    let rewritten = sink.bucket.rewritten(&format!("{}/{}/", sink.state_prefix(), topic.name));
    assert!(rewritten.is_empty(), "these files of the ledger were replaced: {rewritten:?}");
    let entries = prunable(sink, topic).into_iter().filter(|entry| (LEAST_AGE..PAST_RETENTION).contains(&age(entry)));
    entries.for_each(|entry| sink.bucket.backdate(&entry.key, PAST_RETENTION));
}

/// Has the last old entries pruned, which a worker sets about soon after its start. Gives how many have gone in all.
pub fn finish(namespace: &Namespace, sink: &Sink, topic: &Topic) -> u64 {
    namespace.pods().iter().for_each(|pod| namespace.delete_pod(pod));
    wait::until("the old entries to be pruned", || {
        prunable(sink, topic).iter().all(|entry| age(entry) < PAST_RETENTION)
    });
    let numbers = sink.ledger_numbers(topic, ALL);
    numbers.last().map_or(0, |head| head + 1 - numbers.len() as u64)
}

/// Those after entry 0, oldest first.
fn prunable(sink: &Sink, topic: &Topic) -> Vec<Object> {
    let files = sink.bucket.list(&format!("{}/{}/", sink.state_prefix(), topic.name));
    files.into_iter().rev().filter(|file| file.key.rsplit('/').nth(1) == Some(ALL)).skip(1).collect()
}

fn age(entry: &Object) -> Duration {
    Duration::from_millis((now_ms() - entry.modified_ms).max(0) as u64)
}
