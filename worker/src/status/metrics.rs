//! The worker's Prometheus metrics. Most are read off its report at each scrape, so they cost nothing in between.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};
use s3sink_api::report::{JumpReason, PartitionReport, TopicTotals, WorkerReport};
use s3sink_engine::FlushReason;

use super::tables::TableCounters;
use crate::memory;

pub struct Metrics {
    pub store_requests: IntCounterVec,
    pub store_errors: IntCounterVec,
    pub tables: TableCounters,
}

impl Metrics {
    pub fn new() -> Self {
        let counter =
            |name, help, labels| IntCounterVec::new(Opts::new(name, help), labels).expect("the names are valid");
        Self {
            store_requests: counter(
                "s3sink_s3_requests_total",
                "Requests to the store, counting each attempt.",
                &["operation"],
            ),
            store_errors: counter(
                "s3sink_s3_errors_total",
                "Attempts at a request to the store that failed.",
                &["operation", "reason"],
            ),
            tables: TableCounters::new(),
        }
    }

    pub fn render(&self, report: &WorkerReport) -> Result<String> {
        let registry = Registry::new();
        self.all(report)?.0.into_iter().try_for_each(|metric| registry.register(metric))?;
        TextEncoder::new().encode_to_string(&registry.gather())
    }

    fn all(&self, report: &WorkerReport) -> Result<MetricSet> {
        let mut metrics = MetricSet(Vec::new());
        metrics.totals(report)?;
        metrics.topics(report)?;
        metrics.partitions(&report.partitions)?;
        metrics.watermarks(&report.partitions)?;
        metrics.tables(report, &self.tables)?;
        metrics.add(self.store_requests.clone());
        metrics.add(self.store_errors.clone());
        metrics.load(report)?;
        metrics.process(report)?;
        Ok(metrics)
    }
}

/// The worker's rows of the table in `docs/metrics.md`.
pub fn metrics_reference() -> anyhow::Result<String> {
    Ok(Metrics::new().all(&WorkerReport::default())?.0.iter().map(|metric| reference_row(&**metric)).collect())
}

fn reference_row(metric: &dyn Collector) -> String {
    let (description, kind) = (metric.desc()[0], format!("{:?}", metric.collect()[0].get_field_type()).to_lowercase());
    let labels: Vec<_> = description.variable_labels.iter().map(|label| format!("`{label}`")).collect();
    format!("| `{}` | {kind} | {} | {} |\n", description.fq_name, labels.join(", "), description.help)
}

/// Every metric is added whether or not it has a sample, so that the reference lists it. A scrape omits the empty ones.
pub(super) struct MetricSet(Vec<Box<dyn Collector>>);

impl MetricSet {
    fn totals(&mut self, report: &WorkerReport) -> Result<()> {
        let totals = &report.totals;
        for (name, help, value) in [
            (
                "s3sink_records_read_total",
                "Records fetched from Kafka. A record that is read twice counts twice.",
                totals.records_read,
            ),
            (
                "s3sink_bytes_read_total",
                "Uncompressed bytes of the records fetched from Kafka, counted in the same way.",
                totals.bytes_read,
            ),
            ("s3sink_records_stored_total", "Records in published objects.", totals.records_stored),
            ("s3sink_bytes_stored_total", "Bytes of published objects.", totals.bytes_stored),
            ("s3sink_objects_stored_total", "Published objects.", totals.objects_stored),
            ("s3sink_dead_letters_total", "Records in published dead-letter objects.", totals.dead_letters),
            (
                "s3sink_records_with_undeclared_fields_total",
                "Records stored without the fields that their schema or `columns` do not declare.",
                totals.records_with_undeclared_fields,
            ),
            (
                "s3sink_records_filtered_total",
                "Records that a `filter` or `debezium` step left out.",
                totals.records_filtered,
            ),
            ("s3sink_late_records_total", "Records stored in a period that was complete already.", totals.late_records),
            ("s3sink_markers_written_total", "The `_SUCCESS` markers that this worker wrote.", totals.markers_written),
        ] {
            self.counter(name, help, &[])?.with_label_values::<&str>(&[]).inc_by(value as f64);
        }
        let help = "1 for each path of `transforms` or `output.fields` that has been in none of this worker's records, \
                    or that a schema lacks. The cause is `NeverMatched` or `NotInSchema`.";
        let unmatched = self.gauge("s3sink_unmatched_path", help, &["path", "cause"])?;
        for (path, schema) in report.unmatched_paths.iter().flat_map(|paths| paths.each()) {
            unmatched.with_label_values(&[path, schema.map_or("NeverMatched", |_| "NotInSchema")]).set(1.0);
        }
        let help = "Records left out, as `spec.errors` says. The reason is `BadRecord` or `Tombstone`.";
        let skipped = self.counter("s3sink_records_skipped_total", help, &["reason"])?;
        skipped.with_label_values(&["BadRecord"]).inc_by(totals.records_skipped as f64);
        skipped.with_label_values(&["Tombstone"]).inc_by(totals.tombstones_skipped as f64);
        let help = "Offsets that will never be stored. \
                    The reason is `OffsetLoss`, `OffsetMoved`, `Shortfall` or `TopicDeleted`.";
        let lost = self.counter("s3sink_records_lost_total", help, &["reason"])?;
        for reason in JumpReason::LOSSES.map(|reason| reason.to_string()) {
            lost.with_label_values(&[&reason])
                .inc_by(totals.records_lost.get(&reason).map_or(0.0, |&count| count as f64));
        }
        let help = "Closed batches, by what closed them: `records`, `size`, `interval`, `timeSpan`, `schedule`, \
                    `wallclock` (a wall-clock folder ended), `memory`, `limit` (one of a batch's fixed limits), \
                    `stop`, `release` or `table` (its table changed).";
        let flushes = self.counter("s3sink_flushes_total", help, &["reason"])?;
        for label in FlushReason::ALL.map(FlushReason::label) {
            flushes.with_label_values(&[label]).inc_by(totals.flushes.get(label).map_or(0.0, |&count| count as f64));
        }
        Ok(())
    }

    fn topics(&mut self, report: &WorkerReport) -> Result<()> {
        type Reading = fn(&TopicTotals) -> u64;
        let counters: [(&str, &str, Reading); 7] = [
            ("records_stored", "Records in published objects", |totals| totals.records_stored),
            ("bytes_stored", "Bytes of published objects", |totals| totals.bytes_stored),
            ("objects_stored", "Published objects", |totals| totals.objects_stored),
            ("dead_letters", "Records in published dead-letter objects", |totals| totals.dead_letters),
            ("records_skipped", "Bad records that were left out", |totals| totals.records_skipped),
            ("records_with_undeclared_fields", "Records stored without their undeclared fields", |totals| {
                totals.records_with_undeclared_fields
            }),
            ("late_records", "Records stored in a period that was complete already", |totals| totals.late_records),
        ];
        for (name, help, read) in counters {
            let counter =
                self.counter(&format!("s3sink_topic_{name}_total"), &format!("{help}, by topic."), &["topic"])?;
            for (topic, totals) in &report.totals.topics {
                counter.with_label_values(&[topic]).inc_by(read(totals) as f64);
            }
        }
        Ok(())
    }

    fn partitions(&mut self, partitions: &[PartitionReport]) -> Result<()> {
        let labels = ["topic", "partition"];
        let lag = self.gauge("s3sink_lag_records", "Offsets that Kafka has and the bucket lacks.", &labels)?;
        let help = "The part of the lag that has not been read yet, and so is not just waiting for a flush.";
        let unread = self.gauge("s3sink_unread_records", help, &labels)?;
        let age = self.gauge(
            "s3sink_oldest_unstored_seconds",
            "Time since the oldest record that is not stored was read.",
            &labels,
        )?;
        let stopped =
            self.gauge("s3sink_partition_stopped", "1 for each stopped partition.", &["topic", "partition", "reason"])?;
        let now = Timestamp::now();
        for partition in partitions {
            let (topic, index) = (partition.topic.as_str(), &*partition.partition.to_string());
            let read_as_stored = PartitionReport { stored: partition.read, stopped: None, ..partition.clone() };
            for (gauge, value) in [(&lag, partition.lag()), (&unread, read_as_stored.lag())] {
                value.inspect(|&value| gauge.with_label_values(&[topic, index]).set(value as f64));
            }
            let seconds = partition.unstored_since.map_or(0.0, |since| now.duration_since(since).as_secs_f64());
            age.with_label_values(&[topic, index]).set(seconds.max(0.0));
            if let Some(stop) = &partition.stopped {
                stopped.with_label_values(&[topic, index, &stop.reason]).set(1.0);
            }
        }
        Ok(())
    }

    fn watermarks(&mut self, partitions: &[PartitionReport]) -> Result<()> {
        let help = "With `flush.scope: Topic`: all that had reached this worker's partitions of the topic by this time \
                    is stored. It is 0 while one of them has no such time. The topic's watermark is the least of all workers'.";
        let watermark = self.gauge("s3sink_watermark_timestamp_seconds", help, &["topic"])?;
        let help = "1 for each partition that keeps the watermark from advancing with the next flush. \
                    The reason is `Stopped`, `Backlog`, `OpenTransaction` or `Waiting`.";
        let held = self.gauge("s3sink_watermark_held", help, &["topic", "partition", "reason"])?;
        // Nothing else in a report tells the scopes apart.
        if partitions.iter().all(|partition| partition.through.is_none() && partition.held_by.is_none()) {
            return Ok(());
        }
        let mut least = BTreeMap::new();
        for PartitionReport { topic, partition, through, held_by, .. } in partitions {
            let known = least.entry(topic).or_insert(through);
            *known = through.min(*known);
            if let Some(holdup) = held_by {
                held.with_label_values(&[topic, &partition.to_string(), &format!("{holdup:?}")]).set(1.0);
            }
        }
        for (topic, through) in least {
            watermark.with_label_values(&[topic]).set(through.map_or(0, Timestamp::as_second) as f64);
        }
        Ok(())
    }

    fn process(&mut self, report: &WorkerReport) -> Result<()> {
        let memory = &report.memory;
        for (name, help, value) in [
            ("s3sink_partitions_assigned", "Partitions that this worker owns.", report.partitions.len() as u64),
            ("s3sink_memory_limit_bytes", "The worker's memory limit.", memory.limit_bytes),
            ("s3sink_memory_resident_bytes", "The memory that the worker occupies.", memory.resident_bytes),
            (
                "s3sink_memory_peak_resident_bytes",
                "The most memory that the worker has occupied.",
                memory.peak_resident_bytes,
            ),
            (
                "s3sink_memory_buffered_bytes",
                "Bytes of records in memory on their way to the store.",
                memory.buffered_bytes,
            ),
            ("s3sink_spool_bytes", "Bytes of records on the spool, which is on disk.", memory.spooled_bytes),
        ] {
            self.gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value as f64);
        }
        let problems =
            self.gauge("s3sink_problem", "1 for each kind of problem that is being waited out.", &["reason"])?;
        report.problems.iter().for_each(|problem| problems.with_label_values(&[&problem.reason]).set(1.0));
        let build = self.gauge("s3sink_build_info", "Always 1. The label is the worker's release.", &["version"])?;
        build.with_label_values(&[&report.version]).set(1.0);
        let cpu = self.counter("process_cpu_seconds_total", "User and system time of the worker.", &[])?;
        cpu.with_label_values::<&str>(&[]).inc_by(memory::cpu_seconds().unwrap_or(0.0));
        Ok(())
    }

    fn load(&mut self, report: &WorkerReport) -> Result<()> {
        for (name, help, value) in [
            (
                "s3sink_busy_ratio",
                "The share of the last 15 seconds in which the worker was busy, and could take no more.",
                report.load.map(|load| load.busy),
            ),
            (
                "s3sink_held_ratio",
                "The share of the last 15 seconds in which trouble elsewhere held the worker up.",
                report.load.map(|load| load.held),
            ),
        ] {
            let gauge = self.gauge(name, help, &[])?;
            if let Some(value) = value {
                gauge.with_label_values::<&str>(&[]).set(value);
            }
        }
        Ok(())
    }

    fn counter(&mut self, name: &str, help: &str, labels: &[&str]) -> Result<CounterVec> {
        Ok(self.add(CounterVec::new(Opts::new(name, help), labels)?))
    }

    pub(super) fn gauge(&mut self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        Ok(self.add(GaugeVec::new(Opts::new(name, help), labels)?))
    }

    pub(super) fn add<M: Collector + Clone + 'static>(&mut self, metric: M) -> M {
        self.0.push(Box::new(metric.clone()));
        metric
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use s3sink_api::report::{Holdup, Problem, Stop, Totals, WorkerLoad};

    use s3sink_api::report::UnmatchedPaths;

    use super::*;

    #[test]
    fn the_reference_lists_metrics_that_have_no_sample_yet() {
        let metrics = Metrics::new();
        let idle = metrics.render(&WorkerReport::default()).unwrap();
        assert!(!idle.contains("s3sink_busy_ratio") && !idle.contains("s3sink_lag_records"), "{idle}");

        metrics.store_requests.with_label_values(&["PutObject"]).inc();
        metrics.store_errors.with_label_values(&["PutObject", "StoreUnavailable"]).inc();
        metrics.tables.count_request(s3sink_table::catalog::Outcome::Ok);
        let time = Some(Timestamp::UNIX_EPOCH);
        let table = s3sink_api::report::TableReport { last_commit: time, watermark: time, ..Default::default() };
        let partition = PartitionReport {
            stored: Some(0),
            read: Some(0),
            log_start: Some(0),
            log_end: Some(1),
            stopped: Some(Stop::default()),
            held_by: Some(Holdup::Stopped),
            ..PartitionReport::default()
        };
        let report = WorkerReport {
            partitions: vec![partition],
            tables: [("orders".into(), table)].into(),
            problems: vec![Problem::default()],
            load: Some(WorkerLoad::default()),
            totals: Totals { topics: [("orders".into(), TopicTotals::default())].into(), ..Totals::default() },
            unmatched_paths: Some(UnmatchedPaths { never_matched: vec!["a".into()], lacked: Vec::new() }),
            ..WorkerReport::default()
        };
        let (scrape, reference) = (metrics.render(&report).unwrap(), metrics_reference().unwrap());
        let scraped: BTreeSet<_> =
            scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')).collect();
        let listed = reference.lines().filter_map(|row| {
            let (name, rest) = row.strip_prefix("| `")?.split_once("` | ")?;
            Some((name, rest.split_once(' ')?.0))
        });
        assert_eq!(listed.collect::<BTreeSet<_>>(), scraped);
    }

    #[test]
    fn a_workers_watermark_is_the_least_of_its_partitions() {
        let partition = |topic: &str, partition, through: Option<i64>, held_by| PartitionReport {
            topic: topic.into(),
            partition,
            through: through.map(|second| Timestamp::from_second(second).unwrap()),
            held_by,
            ..PartitionReport::default()
        };
        let samples = |partitions| {
            let scrape = Metrics::new().render(&WorkerReport { partitions, ..WorkerReport::default() }).unwrap();
            Vec::from_iter(scrape.lines().filter_map(|line| line.strip_prefix("s3sink_watermark_")).map(str::to_owned))
        };
        let partitions = vec![
            partition("a", 0, Some(90), None),
            partition("a", 1, Some(60), Some(Holdup::OpenTransaction)),
            partition("b", 0, Some(90), None),
            partition("b", 1, None, None),
        ];
        let expected = [
            r#"held{partition="1",reason="OpenTransaction",topic="a"} 1"#,
            r#"timestamp_seconds{topic="a"} 60"#,
            r#"timestamp_seconds{topic="b"} 0"#,
        ];
        assert_eq!(samples(partitions), expected);
        assert_eq!(samples(vec![partition("a", 0, None, None)]), [""; 0]);
    }

    #[test]
    fn the_reference_names_every_reason_for_a_flush_and_for_a_loss() {
        let reference = metrics_reference().unwrap();
        let flushes = FlushReason::ALL.map(|reason| reason.label().to_owned());
        for reason in flushes.into_iter().chain(JumpReason::LOSSES.map(|reason| reason.to_string())) {
            assert!(reference.contains(&format!("`{reason}`")), "{reason} is not in its metric's help");
        }
    }
}
