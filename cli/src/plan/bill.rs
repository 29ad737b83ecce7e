//! The objects and requests that the flush timers make, and their price, in either scope.

use std::num::NonZeroU32;

use s3sink_api::S3SinkSpec;
use s3sink_api::layout::{PartitionTerm, PartitionTransform};
use s3sink_api::prices::{DOLLARS_PER_GET, DOLLARS_PER_PUT};
use s3sink_api::sizing::{Extent, Plan};
use s3sink_api::spec::{Scope, TimeSource};
use s3sink_api::units::Interval;
use serde_json::{Value, json};

use crate::wording::counted;

const DAY_MS: u64 = 86_400_000;
const DAYS_A_MONTH: u64 = 30;

/// What a sink writes in one scope while records keep coming.
pub struct Bill {
    scope: Scope,
    tasks: u64,
    /// The batches that are open at once, in all workers.
    batches: u64,
    flushes_per_day: u64,
    /// What has a set of folders to itself, and how many of those there are.
    writers: (String, u64),
    /// Of one writer in one flush. `None` is unbounded.
    folders: Option<u64>,
    most_records: u64,
    is_table: bool,
}

impl Bill {
    pub fn new(spec: &S3SinkSpec, extent: Extent, scope: Scope) -> Self {
        let mut spec = spec.clone();
        spec.flush.scope = Some(scope);
        let Plan { partitions, topics, tasks, folders, .. } = Plan::new(&spec, extent);
        let batches = if scope == Scope::Topic { partitions.min(tasks * topics) } else { partitions };
        let workers = counted(tasks, "worker");
        let writers = match topics {
            _ if batches == partitions || spec.has_partition_folders() => {
                (counted(partitions, "partition"), partitions)
            }
            1 => (workers, batches),
            _ => (format!("{workers} × {topics} topics"), batches),
        };
        Self {
            scope,
            tasks,
            batches,
            flushes_per_day: flushes_per_day(&spec),
            writers,
            folders: folders.map(|_| steady_folders(&spec)),
            most_records: spec.flush.records.unsigned_abs(),
            is_table: spec.iceberg.is_some(),
        }
    }

    pub fn objects_per_day(&self) -> Option<u64> {
        let per_flush =
            self.writers.1.saturating_mul(self.folders?).min(self.batches.saturating_mul(self.most_records));
        Some(per_flush.saturating_mul(self.flushes_per_day))
    }

    pub fn sentence(&self) -> String {
        let batches = format!("{} × {} batches", self.writers.0, self.flushes_per_day);
        match self.objects_per_day().zip(self.folders) {
            Some((objects, folders)) => format!(
                "About {objects} objects a day while records keep coming: {batches} × {}.",
                counted(folders, "folder")
            ),
            None if self.is_table => {
                format!("Objects a day, before compaction: {batches} × the table's partitions in a batch.")
            }
            None => format!("Objects a day: {batches} × the folders in a batch. Set expectedValues for an estimate."),
        }
    }

    /// `None` if the folders are unbounded, and for a table, whose commits and maintenance are not estimated.
    fn month(&self) -> Option<Month> {
        let objects = self.objects_per_day().filter(|_| !self.is_table)?.saturating_mul(DAYS_A_MONTH);
        let entries = self.batches.saturating_mul(self.flushes_per_day).saturating_mul(DAYS_A_MONTH);
        // A worker that shares a topic's ledger looks for its head before it writes, and reads that.
        let (lists, gets) = if self.scope == Scope::Topic && self.tasks > 1 { (entries, entries) } else { (0, 0) };
        let dear = objects.saturating_add(entries).saturating_add(lists);
        let dollars = dear as f64 * DOLLARS_PER_PUT + gets as f64 * DOLLARS_PER_GET;
        Some(Month { objects, requests: dear.saturating_add(gets), dollars: (dollars * 100.0).round() / 100.0 })
    }
}

struct Month {
    objects: u64,
    requests: u64,
    dollars: f64,
}

/// Nothing if the folders are unbounded.
pub fn comparison(spec: &S3SinkSpec, extent: Extent) -> Vec<String> {
    let line = |[scope, tasks, objects, requests, dollars]: [&str; 5]| {
        format!("  {scope:<13}{tasks:>10} {objects:>13} {requests:>13} {dollars:>11}")
    };
    let row = |scope: Scope| {
        let bill = Bill::new(spec, extent, scope);
        let Month { objects, requests, dollars } = bill.month()?;
        let [tasks, objects, requests] = [bill.tasks, objects, requests].map(|count| count.to_string());
        let mark = if spec.flush.scope.unwrap_or_default() == scope { "  (this sink)" } else { "" };
        Some(line([&format!("{scope:?}"), &tasks, &objects, &requests, &format!("{dollars:.2}")]) + mark)
    };
    let Some((partition, topic)) = row(Scope::Partition).zip(row(Scope::Topic)) else { return Vec::new() };
    let title = format!("In a month of {DAYS_A_MONTH} days, at S3's list prices for requests:");
    let head = line(["flush.scope", "workers", "objects", "requests", "dollars"]);
    vec![String::new(), title, String::new(), head, partition, topic]
}

pub fn comparison_as_json(spec: &S3SinkSpec, extent: Extent) -> Value {
    let [partition, topic] = [Scope::Partition, Scope::Topic].map(|scope| {
        let bill = Bill::new(spec, extent, scope);
        let item = |Month { objects, requests, dollars }| {
            json!({"tasks": bill.tasks, "objects": objects, "requests": requests, "dollars": dollars})
        };
        bill.month().map(item)
    });
    json!({"partition": partition, "topic": topic})
}

/// How often the flush timers close a batch and its successors.
fn flushes_per_day(spec: &S3SinkSpec) -> u64 {
    let milliseconds = |interval: Interval| interval.millis().unsigned_abs();
    let flush = &spec.flush;
    let timer_ms = milliseconds(flush.record_time_span.map_or(flush.interval, |span| span.min(flush.interval)));
    // The timer starts again after each scheduled close.
    let period_ms = flush.schedule.as_ref().map_or(DAY_MS, |schedule| milliseconds(schedule.every).min(DAY_MS));
    (DAY_MS / period_ms) * period_ms.div_ceil(timer_ms) + (DAY_MS % period_ms).div_ceil(timer_ms)
}

/// The sizing counts a time folder twice, for the batch that lies across a boundary. Most batches do not.
fn steady_folders(spec: &S3SinkSpec) -> u64 {
    let mut steady = spec.clone();
    steady.partition_by.retain(|segment| segment.time.as_ref().is_none_or(|time| time.source == TimeSource::Field));
    if let Some(iceberg) = &mut steady.iceberg {
        use PartitionTransform::{Day, Hour, Month, Year};
        iceberg
            .partition_by
            .retain(|text| !matches!(text.parse(), Ok(PartitionTerm { transform: Year | Month | Day | Hour, .. })));
    }
    Plan::new(&steady, NonZeroU32::MIN).open_objects
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::planned;

    #[test]
    fn a_schedule_restarts_the_flush_timer() {
        for (flush, batches) in [
            ("{}", 144),
            ("{interval: 2d}", 1),
            ("{recordTimeSpan: 5m}", 288),
            ("{interval: 25m, schedule: {every: 1h}}", 72),
            ("{interval: 1d, schedule: {every: 7h}}", 4),
        ] {
            assert_eq!(flushes_per_day(&planned(1, &format!("flush: {flush}")).0), batches, "{flush}");
        }
    }

    #[test]
    fn a_flush_of_a_topic_costs_by_the_worker_and_not_by_the_partition() {
        let month = |tasks: i32, folders: &str| {
            let sizing = format!("sizing: {{minTasks: {tasks}, maxTasks: {tasks}}}");
            let (spec, extent) = planned(200, &format!("partitionBy: [{folders}], flush: {{interval: 1d}}, {sizing}"));
            comparison_as_json(&spec, extent)
        };
        let tenants = "{field: {path: tenant, expectedValues: 1000}}";
        let expected = json!({
            "partition": {"tasks": 1, "objects": 30 * 200_000, "requests": 30 * 200_200, "dollars": 30.03},
            "topic": {"tasks": 1, "objects": 30 * 1_000, "requests": 30 * 1_001, "dollars": 0.15},
        });
        assert_eq!(month(1, tenants), expected);
        let three = json!({"tasks": 3, "objects": 30 * 3_000, "requests": 30 * 3_009, "dollars": 0.45});
        assert_eq!(month(3, tenants)["topic"], three);
        let apart = json!({"tasks": 1, "objects": 30 * 200, "requests": 30 * 201, "dollars": 0.03});
        assert_eq!(month(1, "{kafkaPartition: {}}")["topic"], apart);
    }
}
