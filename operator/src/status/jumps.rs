//! Folds the positions that workers chose, and did not reach by reading, into the status.
//!
//! A worker tells only of the partitions that it has now, and one of an older release tells nothing. So silence never
//! takes an item away, and a report replaces one only if it says more.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use s3sink_api::report::{Jump, JumpReason};
use s3sink_api::status::JumpStatus;

use crate::health::Cause;
use crate::observe::{self, Worker};

const MOST_LISTED: usize = 20;
/// How long an item counts as recent.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
/// The partitions of a topic jump a few seconds apart for one cause, which deserves one Event.
const SAME_OCCASION: SignedDuration = SignedDuration::from_mins(1);
/// These leave no gap in a ledger that is in use, and are shown only while they are recent.
const PASSING: [JumpReason; 2] = [JumpReason::TopicDeleted, JumpReason::ResetIgnored];

pub fn fold(previous: &[JumpStatus], workers: &[Worker], now: Timestamp) -> Vec<JumpStatus> {
    let reports = observe::whole_reports(workers);
    let is_gone = |topic: &str| {
        let mut lists = reports.iter().flatten().map(|report| report.topics.as_ref());
        reports.is_some() && lists.all(|topics| topics.is_some_and(|topics| !topics.contains_key(topic)))
    };
    let kept = previous.iter().filter(|item| is_recent(item, now) || !is_gone(&item.topic)).cloned();
    let mut items: Vec<JumpStatus> = kept.chain(reported(workers)).collect();
    items.retain(|item| is_recent(item, now) || !is_among(&PASSING, item));

    // The sort is stable, so the item that is there already wins a tie.
    items.sort_by_key(|item| Reverse((item.time, item.partitions, item.offsets)));
    items.sort_by(|a, b| key(a).cmp(&key(b)));
    items.dedup_by(|a, b| key(a) == key(b));
    items.sort_by_key(|item| {
        // Shortfalls are normal on compacted topics, and must not crowd out other warnings.
        let is_routine = is_among(&[JumpReason::Shortfall], item);
        (!is_recent(item, now), !is_warning(item), is_routine, !is_among(&JumpReason::LOSSES, item), Reverse(item.time))
    });
    items.truncate(MOST_LISTED);
    items
}

/// The items that deserve an Event. An old one does not: it is back because the list has room again.
pub fn news<'a>(before: &[JumpStatus], after: &'a [JumpStatus], now: Timestamp) -> Vec<&'a JumpStatus> {
    let is_told = |item: &JumpStatus| {
        before.iter().any(|told| key(told) == key(item) && item.time.duration_since(told.time) < SAME_OCCASION)
    };
    after.iter().filter(|item| is_recent(item, now) && !is_told(item)).collect()
}

pub fn is_warning(item: &JumpStatus) -> bool {
    is_among(&JumpReason::LOSSES, item) || is_among(&[JumpReason::UnknownLedger], item)
}

fn key(item: &JumpStatus) -> (&str, &str) {
    (&item.topic, &item.reason)
}

fn is_among(reasons: &[JumpReason], item: &JumpStatus) -> bool {
    reasons.iter().any(|reason| reason.to_string() == item.reason)
}

fn is_recent(item: &JumpStatus, now: Timestamp) -> bool {
    now.duration_since(item.time) < KEPT_FOR
}

/// Leaving workers count too, since what is in their memory goes with them.
fn reported(workers: &[Worker]) -> Vec<JumpStatus> {
    let mut groups: BTreeMap<(&str, JumpReason), BTreeMap<i32, &Jump>> = BTreeMap::new();
    for jump in workers.iter().filter_map(Worker::summary).flat_map(|summary| summary.jumps.iter()) {
        // During a rebalance two workers can report the same partition.
        let known = groups.entry((&jump.topic, jump.reason)).or_default().entry(jump.partition).or_insert(jump);
        if jump.at > known.at {
            *known = jump;
        }
    }
    groups.values().filter_map(item_of).collect()
}

fn item_of(by_partition: &BTreeMap<i32, &Jump>) -> Option<JumpStatus> {
    let latest = by_partition.values().min_by_key(|jump| Reverse(jump.at.as_second()))?;
    let Jump { topic, partition, reason, at, .. } = latest;
    let offsets = by_partition.values().map(|jump| passed_over(jump)).fold(0, i64::saturating_add);
    let others = match (by_partition.len(), offsets) {
        (1, _) => String::new(),
        (count, 0) => format!(" (one of {count})"),
        (count, _) => format!(" (one of {count}, with {offsets} offsets in all)"),
    };
    let message = format!("Topic {topic}, partition {partition}{others}: {latest}. {}", what_to_do(*reason));
    let Cause { reason, message } = Cause::new(&reason.to_string(), message.trim_end());
    Some(JumpStatus {
        reason,
        topic: topic.clone(),
        partitions: by_partition.len().try_into().unwrap_or(i32::MAX),
        offsets,
        // The API server refuses a year before 0.
        time: Timestamp::from_second(at.as_second().max(0)).unwrap_or_default(),
        message,
    })
}

fn passed_over(jump: &Jump) -> i64 {
    if jump.reason == JumpReason::ResetIgnored { 0 } else { jump.to.saturating_sub(jump.from).max(0) }
}

fn what_to_do(reason: JumpReason) -> &'static str {
    match reason {
        JumpReason::GroupOffset => "If that was not meant, create a sink with a new prefix and a new kafka.groupId.",
        JumpReason::UnknownLedger => {
            "Unless the earlier records are stored, create a sink with a new prefix and a new kafka.groupId."
        }
        JumpReason::OffsetMoved => "If that was not meant, store them with a second sink while Kafka has them.",
        JumpReason::OffsetLoss => "Raise the topic's retention, or sizing.maxTasks if the sink is behind.",
        JumpReason::Shortfall => "That is normal on a compacted topic. On another, run `kubectl s3sink verify`.",
        JumpReason::TopicDeleted => "Before you delete a topic, stop its producers and wait for a lag of 0.",
        JumpReason::TopicRecreated => "If it was re-created, whatever the sink had not stored of the old one is gone.",
        JumpReason::ResetIgnored => "To store records again, create a sink with a new prefix.",
        JumpReason::FirstRecord | JumpReason::Latest | JumpReason::Timestamp | JumpReason::Other => "",
    }
}

#[cfg(test)]
mod tests;
