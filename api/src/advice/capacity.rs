//! Load that the sink cannot spread over more workers.

use super::{Evidence, Topic, Verdict, worst};
use crate::autoscale::{TARGET, TOO_BUSY};
use crate::figures::{bytes, percent};

/// How many times the mean of its siblings a partition must carry.
const SKEW: f64 = 5.0;
/// Below this, one batch of a sticky producer looks like skew, and no skew would matter.
const LEAST_HOT_BYTES_PER_SECOND: f64 = 16_384.0;

pub(super) fn too_few_partitions(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let load = evidence.load.as_ref().filter(|load| !load.is_held)?;
    let Some(drain) = load.drain.filter(|_| load.is_strained()) else { return Some(Verdict::Clear) };
    let finding = |(name, topic): (&&str, &Topic<'_>)| {
        let rates = topic.partitions.iter().map(|it| f64::from(it.load.arrival) * evidence.sizes.of_partition(it));
        let (arrival, count) = (rates.sum::<f64>(), topic.report.partitions);
        let excess = arrival / (drain * f64::from(count));
        (excess > slack).then(|| {
            let message = format!(
                "Topic {name} receives {}/s and a worker drains {}/s, so its partition count of {count} cannot keep up, \
                 however many tasks run. Raise it to {:.0}. Adding partitions moves keys, so order per key breaks at \
                 that point.",
                bytes(arrival),
                bytes(drain),
                (arrival / (drain * TARGET)).ceil(),
            );
            (excess, message)
        })
    };
    Some(worst(evidence.topics.iter().filter_map(finding), "topic"))
}

pub(super) fn capped(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let load = evidence.load.as_ref().filter(|load| !load.is_held)?;
    let sizing = &evidence.spec.sizing;
    let (most, catch_up) = (sizing.max_tasks(), sizing.autoscale.unwrap_or_default().catch_up);
    let tasks = |drain, target| load.tasks(drain, target, catch_up.duration());
    let is_capped =
        |drain: &f64| load.workers as i32 >= most && load.is_strained() && tasks(*drain, TOO_BUSY * slack) > most;
    let Some(drain) = load.drain.filter(is_capped) else { return Some(Verdict::Clear) };
    let needed = tasks(drain, TARGET).max(most + 1);
    let also = if sizing.autoscale.is_some() { "" } else { ", and set sizing.autoscale or raise minTasks with it" };
    Some(Verdict::Holds(format!(
        "The sink needs {needed} workers and maxTasks is {most}: {load} Raise sizing.maxTasks to {needed}{also}."
    )))
}

pub(super) fn skew(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    evidence.load.as_ref()?;
    // A partition that has just moved has no average yet, and would make its siblings look hot.
    let mut partitions = evidence.reports.iter().flat_map(|report| &report.partitions);
    if partitions.any(|partition| partition.load.arrival > 0.0 && partition.load.steady_arrival.is_none()) {
        return None;
    }
    let finding = |(name, topic): (&&str, &Topic<'_>)| {
        let rates = topic.partitions.iter().map(|partition| (partition.partition, evidence.steady_rate(partition)));
        let (index, hot) = rates.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (total, count) = (evidence.topic_rate(topic), f64::from(topic.report.partitions));
        let is_hot = count > 1.0
            && hot >= LEAST_HOT_BYTES_PER_SECOND * slack
            && hot >= SKEW * slack * (total - hot) / (count - 1.0);
        is_hot.then(|| {
            let fix = if topic.is_keyed {
                "Give the producers a key with more values, or add a suffix to the hot one."
            } else {
                "Check the producers' partitioner, and any partition that they name."
            };
            let message = format!(
                "Partition {index} of {name} carries {} of the topic ({}/s), where an even share is 1 in {count}. \
                 One worker reads a partition, so more tasks will not help. {fix}",
                percent(hot / total),
                bytes(hot),
            );
            (hot, message)
        })
    };
    Some(worst(evidence.topics.iter().filter_map(finding), "topic"))
}
