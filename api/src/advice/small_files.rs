//! Many objects far below `flush.objectSize`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Evidence, Verdict};
use crate::figures::{bytes, percent};
use crate::prices::DOLLARS_PER_PUT;
use crate::report::{Objects, WorkerReport};
use crate::spec::{Flush, Scope};
use crate::units::Interval;

const FAR_BELOW: f64 = 16.0;
/// No reader minds an object of this size, whatever the target.
const LARGE_ENOUGH_BYTES: f64 = 8.0 * 1_048_576.0;
/// A quiet topic makes small objects whatever is set, and fewer than this cost next to nothing.
const MANY_A_DAY: f64 = 5_000.0;
const LEAST_OBJECTS: f64 = 100.0;
const LONGEST_ADVISED_INTERVAL_SECONDS: f64 = 3_600.0;
const MANY_FOLDERS: f64 = 8.0;
/// A batch that one of these closes holds more records if it spans more partitions.
const TIMERS: [&str; 4] = ["interval", "timeSpan", "schedule", "wallclock"];

pub(super) fn small_files(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let flush = &evidence.spec.flush;
    // The interval is a table's freshness, and its files are merged afterwards, by the sink or by others.
    if evidence.spec.iceberg.is_some() {
        return Some(Verdict::Clear);
    }
    // A shorter time would show a backlog being read, and none of the batches that time closes.
    let least_seconds = (2.0 * flush.interval.duration().as_secs_f64()).clamp(30.0, 1_800.0);
    let windows = evidence.reports.iter().filter_map(|report| report.objects.as_ref());
    let windows: Vec<&Objects> = windows.filter(|objects| objects.seconds >= least_seconds).collect();
    if windows.is_empty() {
        return None;
    }
    let (sizes, flushes) = (per_day(&windows, |it| &it.sizes), per_day(&windows, |it| &it.flushes));
    let (objects, batches): (f64, f64) = (sizes.values().sum(), flushes.values().sum());
    if objects < MANY_A_DAY * slack {
        return Some(Verdict::Clear);
    }
    if windows.iter().flat_map(|window| window.sizes.values()).sum::<f64>() < LEAST_OBJECTS {
        return None;
    }
    let mut smaller = 0.0;
    let reaches_half = |(_, count): &(&&u64, &f64)| {
        smaller += **count;
        smaller >= objects / 2.0 * slack
    };
    let median = **sizes.iter().find(reaches_half)?.0 as f64;
    let target = flush.object_size.bytes() as f64;
    if median > (target / FAR_BELOW).min(LARGE_ENOUGH_BYTES) {
        return Some(Verdict::Clear);
    }
    let (trigger, closed) = flushes.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let (setting, change) = remedy(trigger, flush, target / median, objects / batches);
    let sharing = sharing(evidence).filter(|_| TIMERS.contains(&trigger.as_str())).unwrap_or_default();
    Some(Verdict::Holds(format!(
        "The median object is under {}, and flush.objectSize is {}. {} of batches are closed by {setting}. That makes \
         about {objects:.0} objects a day, whose PUTs and ledger entries cost ${:.2} a day at S3's list price. \
         {sharing}{change}",
        bytes(median),
        flush.object_size,
        percent(closed / batches),
        (objects + batches) * DOLLARS_PER_PUT,
    )))
}

/// The change after which a worker's partitions of a topic would share their objects, if they do not yet.
fn sharing(evidence: &Evidence<'_>) -> Option<String> {
    let topics = |report: &&WorkerReport| BTreeSet::from_iter(report.partitions.iter().map(|it| &it.topic)).len();
    let partitions: usize = evidence.reports.iter().map(|report| report.partitions.len()).sum();
    let gain = partitions.checked_div(evidence.reports.iter().map(topics).sum()).filter(|&gain| gain >= 2)?;
    let change = match (evidence.spec.scope(), evidence.spec.has_partition_folders()) {
        (Scope::Topic, false) => return None,
        (Scope::Topic, true) => "Take kafkaPartition out of partitionBy",
        (_, false) => "Set flush.scope to Topic, which cannot be undone",
        (_, true) => "Set flush.scope to Topic, which cannot be undone, and use a partitionBy without kafkaPartition",
    };
    Some(format!("{change}: a worker's partitions then share their objects, which makes up to {gain} times fewer. "))
}

fn per_day<'a, K: Ord>(windows: &[&'a Objects], counts: fn(&Objects) -> &BTreeMap<K, f64>) -> BTreeMap<&'a K, f64> {
    let mut sums: BTreeMap<&K, f64> = BTreeMap::new();
    for window in windows {
        for (key, count) in counts(window) {
            *sums.entry(key).or_default() += count * 86_400.0 / window.seconds;
        }
    }
    sums
}

/// What closes the batches, and the change that helps most. Objects could be `shortfall` times larger.
fn remedy(trigger: &str, flush: &Flush, shortfall: f64, folders: f64) -> (&'static str, String) {
    let fewer_folders =
        format!("A batch is split over {folders:.0} folders; use fewer or coarser segments in partitionBy.");
    let interval = flush.interval.duration().as_secs_f64();
    let longer = (interval * shortfall).min(LONGEST_ADVISED_INTERVAL_SECONDS).ceil();
    let (setting, change) = match trigger {
        "interval" => {
            let change = match Interval::from_millis(longer as u64 * 1_000).filter(|_| longer >= 2.0 * interval) {
                Some(to) if longer / interval >= folders => {
                    format!("Raise flush.interval from {} to {to}, if readers can wait that long.", flush.interval)
                }
                _ if folders >= 2.0 => fewer_folders,
                _ if flush.scope == Some(Scope::Topic) => {
                    "Each worker receives little of a topic; run fewer workers, or merge objects downstream.".to_owned()
                }
                _ => "Each partition carries little; use fewer partitions, or merge objects downstream.".to_owned(),
            };
            return ("flush.interval", change);
        }
        "size" => return ("flush.objectSize, which their largest object reaches", fewer_folders),
        "limit" => return ("the limits on one batch", fewer_folders),
        "memory" => ("lack of memory", "Raise sizing.spool or sizing.maxMemory.".to_owned()),
        "records" => {
            let records = (flush.records as f64 * shortfall).min(1e9);
            return ("flush.records", format!("Raise flush.records from {} to {records:.0}.", flush.records));
        }
        "timeSpan" => ("flush.recordTimeSpan", "Raise flush.recordTimeSpan, or remove it.".to_owned()),
        "schedule" => ("flush.schedule", "Raise flush.schedule.every, or remove the schedule.".to_owned()),
        "wallclock" => ("the wall-clock folder changing", "Give the time segment a longer duration.".to_owned()),
        _ => return ("stops and rebalances", "Find out why workers restart or partitions stop.".to_owned()),
    };
    (setting, if folders >= MANY_FOLDERS { format!("{change} {fewer_folders}") } else { change })
}
