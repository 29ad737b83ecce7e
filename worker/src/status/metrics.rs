//! The worker's Prometheus metrics. Most are read off its report at each scrape, so they cost nothing in between.

use jiff::Timestamp;
use prometheus::{CounterVec, GaugeVec, IntCounterVec, Opts, Registry, Result, TextEncoder};
use s3sink_api::report::{PartitionReport, WorkerReport};

use crate::buffer::FlushReason;
use crate::memory;

pub struct Metrics {
    pub store_requests: IntCounterVec,
    pub store_errors: IntCounterVec,
}

impl Metrics {
    pub fn new() -> Self {
        let counter =
            |name, help, labels| IntCounterVec::new(Opts::new(name, help), labels).expect("the names are valid");
        Self {
            store_requests: counter("s3sink_s3_requests_total", "Requests to the store.", &["operation"]),
            store_errors: counter(
                "s3sink_s3_errors_total",
                "Requests to the store that failed.",
                &["operation", "reason"],
            ),
        }
    }

    pub fn render(&self, report: &WorkerReport) -> Result<String> {
        let page = Page(Registry::new());
        page.0.register(Box::new(self.store_requests.clone()))?;
        page.0.register(Box::new(self.store_errors.clone()))?;
        page.totals(report)?;
        page.partitions(&report.partitions)?;
        page.process(report)?;
        page.load(report)?;
        TextEncoder::new().encode_to_string(&page.0.gather())
    }
}

struct Page(Registry);

impl Page {
    fn totals(&self, report: &WorkerReport) -> Result<()> {
        let totals = &report.totals;
        for (name, help, value) in [
            (
                "s3sink_records_read_total",
                "Records fetched from Kafka, again if they are read again.",
                totals.records_read,
            ),
            ("s3sink_bytes_read_total", "Uncompressed bytes of those records.", totals.bytes_read),
            ("s3sink_records_stored_total", "Records in published objects.", totals.records_stored),
            ("s3sink_bytes_stored_total", "Bytes of published objects.", totals.bytes_stored),
            ("s3sink_objects_stored_total", "Published objects.", totals.objects_stored),
            ("s3sink_dead_letters_total", "Records in published dead-letter objects.", totals.dead_letters),
            (
                "s3sink_records_with_undeclared_fields_total",
                "Records stored without the fields that their schema or columns do not declare.",
                totals.records_with_undeclared_fields,
            ),
        ] {
            self.counter(name, help, &[])?.with_label_values::<&str>(&[]).inc_by(value as f64);
        }
        let skipped =
            self.counter("s3sink_records_skipped_total", "Records left out, as spec.errors says.", &["reason"])?;
        skipped.with_label_values(&["BadRecord"]).inc_by(totals.records_skipped as f64);
        skipped.with_label_values(&["Tombstone"]).inc_by(totals.tombstones_skipped as f64);
        let flushes = self.counter("s3sink_flushes_total", "Closed batches, by what closed them.", &["reason"])?;
        for label in FlushReason::ALL.map(FlushReason::label) {
            flushes.with_label_values(&[label]).inc_by(totals.flushes.get(label).map_or(0.0, |&count| count as f64));
        }
        Ok(())
    }

    fn partitions(&self, partitions: &[PartitionReport]) -> Result<()> {
        let labels = ["topic", "partition"];
        let lag = self.gauge("s3sink_lag_records", "Offsets that Kafka has and the bucket lacks.", &labels)?;
        let unread = self.gauge("s3sink_unread_records", "The part of the lag that has not been read yet.", &labels)?;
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

    fn process(&self, report: &WorkerReport) -> Result<()> {
        let memory = &report.memory;
        for (name, help, value) in [
            ("s3sink_partitions_assigned", "Partitions that this worker owns.", report.partitions.len() as u64),
            ("s3sink_memory_limit_bytes", "The memory that the worker stays inside.", memory.limit_bytes),
            ("s3sink_memory_resident_bytes", "The memory that the worker occupies.", memory.resident_bytes),
            ("s3sink_memory_peak_resident_bytes", "The most that it has occupied.", memory.peak_resident_bytes),
            ("s3sink_memory_buffered_bytes", "Records in memory on their way to the store.", memory.buffered_bytes),
            ("s3sink_spool_bytes", "Records on the spool.", memory.spooled_bytes),
        ] {
            self.gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value as f64);
        }
        let problems =
            self.gauge("s3sink_problem", "1 for each kind of problem that is being waited out.", &["reason"])?;
        report.problems.iter().for_each(|problem| problems.with_label_values(&[&problem.reason]).set(1.0));
        let build = self.gauge("s3sink_build_info", "The worker's release.", &["version"])?;
        build.with_label_values(&[&report.version]).set(1.0);
        let cpu = self.counter("process_cpu_seconds_total", "User and system time of the worker.", &[])?;
        cpu.with_label_values::<&str>(&[]).inc_by(memory::cpu_seconds().unwrap_or(0.0));
        Ok(())
    }

    fn load(&self, report: &WorkerReport) -> Result<()> {
        let Some(load) = report.load else { return Ok(()) };
        for (name, help, value) in [
            ("s3sink_busy_ratio", "The share of recent time in which the worker could take no more.", load.busy),
            ("s3sink_held_ratio", "The share in which trouble elsewhere held it up.", load.held),
        ] {
            self.gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value);
        }
        Ok(())
    }

    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<CounterVec> {
        let counter = CounterVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(counter.clone())).map(|()| counter)
    }

    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(gauge.clone())).map(|()| gauge)
    }
}
