//! Topic settings and changes that can cost records, or their order.

use std::time::Duration;

use super::{Evidence, Topic, Verdict, compression, worst};
use crate::autoscale::has_lasted;
use crate::figures::{bytes, percent, span};
use crate::report::{PartitionReport, TopicSettings};

/// The share of a retention limit that unstored records may take up.
const RETENTION_USED: f64 = 0.75;
const DAY: Duration = Duration::from_secs(24 * 3_600);
/// After this, the advisor alone remembers that a topic grew.
const GROWTH_IS_NEWS: Duration = Duration::from_secs(3_600);

type Known<'a> = (&'a str, &'a Topic<'a>, &'a TopicSettings);

/// The topics whose settings the broker has given. `None` if there is none.
fn known<'a>(evidence: &'a Evidence<'a>) -> Option<Vec<Known<'a>>> {
    let topics = evidence.topics.iter().filter_map(|(name, topic)| Some((*name, topic, topic.settings?)));
    Some(topics.collect::<Vec<_>>()).filter(|topics| !topics.is_empty())
}

fn oldest_age(evidence: &Evidence<'_>, partition: &PartitionReport) -> Option<Duration> {
    let oldest = partition.load.oldest_unstored.filter(|_| partition.lag() > Some(0))?;
    evidence.now.duration_since(oldest).try_into().ok()
}

pub(super) fn retention(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let on_disk = compression::wire_share(evidence.reports).unwrap_or(1.0);
    let by_time = |partition: &PartitionReport, settings: &TopicSettings| {
        let (age, limit) = (oldest_age(evidence, partition)?, Duration::from_millis(settings.retention_ms?));
        let cause = || format!("its oldest unstored record is {} old and retention.ms is {}", span(age), span(limit));
        (age >= limit.mul_f64(RETENTION_USED * slack)).then(|| (limit.saturating_sub(age), cause(), "retention.ms"))
    };
    let by_size = |partition: &PartitionReport, settings: &TopicSettings| {
        let used = partition.lag()? as f64 * evidence.sizes.of_partition(partition) * on_disk;
        let limit = settings.retention_bytes? as f64;
        let seconds = if used >= limit { 0.0 } else { (limit - used) / (evidence.steady_rate(partition) * on_disk) };
        let cause = || format!("about {} are unstored and retention.bytes is {}", bytes(used), bytes(limit));
        let left = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        (used > limit * RETENTION_USED * slack).then(|| (left, cause(), "retention.bytes"))
    };
    let finding = |partition: &PartitionReport, settings: &TopicSettings| {
        let (left, cause, setting) =
            by_time(partition, settings).into_iter().chain(by_size(partition, settings)).min()?;
        let when = match evidence.now.checked_add(left) {
            _ if left.is_zero() => "at any moment".to_owned(),
            Ok(deadline) => format!("in {} (at {})", span(left), deadline.strftime("%F %R UTC")),
            Err(_) => "as soon as more arrive".to_owned(),
        };
        let fix = match (partition.can_advance(), partition.backlog() > partition.lag()? / 2) {
            (false, _) => "get the partition going again",
            (true, true) => "give the sink more workers",
            (true, false) => "lower flush.interval",
        };
        let message = format!(
            "Kafka may delete records of {} partition {} {when}, before they are stored: {cause}. \
             Raise the topic's {setting}, or {fix}.",
            partition.topic, partition.partition,
        );
        Some((-left.as_secs_f64(), message))
    };
    let deleting = known(evidence)?.into_iter().filter(|(_, _, settings)| settings.deletes);
    let partitions = deleting.flat_map(|(_, topic, settings)| topic.partitions.iter().map(move |it| (*it, settings)));
    Some(worst(partitions.filter_map(|(partition, settings)| finding(partition, settings)), "partition"))
}

pub(super) fn compaction(evidence: &Evidence<'_>) -> Option<Verdict> {
    let finding = |(name, topic, settings): Known<'_>| {
        // A batch that is open when its worker dies is read again.
        let ages = topic.partitions.iter().filter_map(|partition| oldest_age(evidence, partition));
        let exposed = ages.fold(evidence.spec.flush.interval.duration(), Duration::max);
        let lag_ms = settings.min_compaction_lag_ms;
        (settings.compacts && Duration::from_millis(lag_ms) < exposed).then(|| {
            let advised = DAY * (exposed * 2).div_duration_f64(DAY).ceil() as u32;
            let message = format!(
                "Topic {name} has cleanup.policy=compact and min.compaction.lag.ms={lag_ms}, while its records may stay \
                 unstored for {}. Kafka can remove a key's earlier values before they are read. To store every value, \
                 set min.compaction.lag.ms={} ({}), or longer than any outage.",
                span(exposed),
                advised.as_millis(),
                span(advised),
            );
            (0.0, message)
        })
    };
    Some(worst(known(evidence)?.into_iter().filter_map(finding), "topic"))
}

pub(super) fn durability(evidence: &Evidence<'_>) -> Option<Verdict> {
    let finding = |(name, topic, settings): Known<'_>| {
        let unclean = settings.unclean_leader_election.then(|| {
            format!(
                "Topic {name} has unclean.leader.election.enable=true, so a replica that is behind can take over and cut \
                 the log. That loses records and stops the partition. Set it to false."
            )
        });
        let (least, replicas) = (settings.min_in_sync_replicas, topic.report.replicas);
        let short = topic.report.fewest_in_sync.filter(|&in_sync| in_sync < least).map(|in_sync| {
            let fix = if replicas < least {
                format!("Raise its replication factor to at least {least}, or lower min.insync.replicas.")
            } else {
                "Bring the missing brokers back.".to_owned()
            };
            format!(
                "A partition of {name} has {in_sync} of {replicas} replicas in sync, and min.insync.replicas is {least}, \
                 so its records have fewer copies than the topic asks for. {fix}"
            )
        });
        let parts: Vec<String> = unclean.into_iter().chain(short).collect();
        (!parts.is_empty()).then(|| (parts.len() as f64, parts.join(" ")))
    };
    Some(worst(known(evidence)?.into_iter().filter_map(finding), "topic"))
}

/// Never clear: a worker that did not see the topic grow cannot tell that it did not.
pub(super) fn keys_moved(evidence: &Evidence<'_>) -> Option<Verdict> {
    let finding = |(name, topic): (&&str, &Topic<'_>)| {
        let growth =
            topic.report.grew.filter(|it| topic.is_keyed && !has_lasted(it.at, GROWTH_IS_NEWS, evidence.now))?;
        let (from, to) = (growth.from, topic.report.partitions);
        let message = format!(
            "Topic {name} has keys and grew from {from} to {to} partitions at about {}. Kafka's murmur2 partitioner now \
             sends {} of the keys to another partition, so order per key breaks at that point. Across it, sort a key's \
             records by time and not by partition and offset.",
            growth.at.strftime("%F %R UTC"),
            percent(moved_share(from.unsigned_abs(), to.unsigned_abs())),
        );
        Some((growth.at.as_second() as f64, message))
    };
    Some(worst(evidence.topics.iter().filter_map(finding), "topic")).filter(|verdict| *verdict != Verdict::Clear)
}

/// A hash keeps its remainder if it is below `from` modulo the least common multiple of the two counts.
fn moved_share(from: u32, to: u32) -> f64 {
    let (mut divisor, mut rest) = (to, from);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    1.0 - f64::from(divisor) / f64::from(to.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_moved_share_is_what_counting_gives() {
        for (from, to) in (1..20).flat_map(|from| (from + 1..40).map(move |to| (from, to))) {
            let moved = (0..from * to).filter(|hash| hash % from != hash % to).count();
            assert!((moved_share(from, to) - moved as f64 / f64::from(from * to)).abs() < 1e-9, "{from} to {to}");
        }
    }
}
