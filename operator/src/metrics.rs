//! The operator's own metrics. Those of each sink are read from the cache at scrape time, so none outlives its sink.

use std::sync::OnceLock;

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};
use s3sink_api::advice::Advice;
use s3sink_api::status::{ConditionStatus, S3SinkStatus};
use s3sink_api::units::Interval;

use crate::observe::StoredSink;

type Reading = fn(&S3SinkStatus) -> Option<i64>;

const SINK_GAUGES: [(&str, &str, Reading); 4] = [
    ("s3sink_sink_partitions", "Partitions in the sink's topics, as in its status.", |status| {
        status.partitions.map(i64::from)
    }),
    ("s3sink_sink_planned_tasks", "Workers in the sink's plan, as in its status.", |status| {
        Some(status.plan?.tasks.into())
    }),
    ("s3sink_sink_ready_tasks", "Workers that are ready, as in the sink's status.", |status| {
        status.ready_tasks.map(i64::from)
    }),
    ("s3sink_sink_memory_limit_bytes", "The planned memory limit of one worker, as in the sink's status.", |status| {
        status.plan?.memory_limit.bytes().try_into().ok()
    }),
];

pub struct Metrics {
    pub leader: IntGauge,
    pub reconcile_seconds: Histogram,
    pub reconcile_errors: IntCounter,
    writes: IntCounterVec,
    sinks: OnceLock<Vec<Store<StoredSink>>>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let duration = HistogramOpts::new("s3sink_operator_reconcile_seconds", "Time taken by one pass over one sink.");
        let writes = Opts::new("s3sink_operator_writes_total", "Writes to the API server, other than to the Lease.");
        let metrics = Self {
            leader: IntGauge::new("s3sink_operator_leader", "1 while this replica holds the Lease.")?,
            reconcile_seconds: Histogram::with_opts(duration)?,
            reconcile_errors: IntCounter::new(
                "s3sink_operator_reconcile_errors_total",
                "Passes over a sink that failed.",
            )?,
            writes: IntCounterVec::new(writes, &["kind"])?,
            sinks: OnceLock::new(),
        };
        for kind in ["Deployment", "PodDisruptionBudget", "S3Sink", "Event"] {
            metrics.writes.with_label_values(&[kind]);
        }
        Ok(metrics)
    }

    pub fn count_write(&self, kind: &str) {
        self.writes.with_label_values(&[kind]).inc();
    }

    pub fn describe_sinks(&self, caches: Vec<Store<StoredSink>>) {
        self.sinks.get_or_init(|| caches);
    }

    pub fn render(&self) -> String {
        let encode = || {
            let registry = Registry::new();
            self.all()?.into_iter().try_for_each(|metric| registry.register(metric))?;
            TextEncoder::new().encode_to_string(&registry.gather())
        };
        encode().unwrap_or_default()
    }

    /// The operator's rows of the table in `docs/metrics.md`.
    pub fn reference(&self) -> prometheus::Result<String> {
        Ok(self.all()?.iter().map(|metric| reference_row(&**metric)).collect())
    }

    /// Also those that have no sample, so that the reference lists them. A scrape omits the empty ones.
    fn all(&self) -> prometheus::Result<Vec<Box<dyn Collector>>> {
        let mut all: Vec<Box<dyn Collector>> = vec![
            Box::new(self.leader.clone()),
            Box::new(self.reconcile_seconds.clone()),
            Box::new(self.reconcile_errors.clone()),
            Box::new(self.writes.clone()),
        ];
        let mut gauge = |name: &str, help: &str, labels: &[&str]| -> prometheus::Result<IntGaugeVec> {
            let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
            all.push(Box::new(gauge.clone()));
            Ok(gauge)
        };
        let sinks: Vec<_> = self.sinks.get().into_iter().flatten().flat_map(Store::state).collect();
        for (name, help, read) in SINK_GAUGES {
            let gauge = gauge(name, help, &["namespace", "sink"])?;
            for (sink, value) in sinks.iter().filter_map(|sink| Some((sink, read(&sink.status)?))) {
                gauge.with_label_values(&[sink.namespace().unwrap_or_default(), sink.name_any()]).set(value);
            }
        }
        let help = "The sink's `flush.interval`, which is how long a record may wait for its batch to close.";
        let intervals = gauge("s3sink_sink_flush_interval_seconds", help, &["namespace", "sink"])?;
        for sink in &sinks {
            if let Some(interval) =
                sink.spec["flush"]["interval"].as_str().and_then(|text| text.parse::<Interval>().ok())
            {
                let labels = [sink.namespace().unwrap_or_default(), sink.name_any()];
                intervals.with_label_values(&labels).set(interval.millis() / 1_000);
            }
        }
        let help = "Each condition in the sink's status: 1 if it is True, else 0.";
        let conditions = gauge("s3sink_sink_condition", help, &["namespace", "sink", "type", "reason"])?;
        let advice =
            gauge("s3sink_sink_advice", "1 for each piece of advice in force.", &["namespace", "sink", "advice"])?;
        for sink in &sinks {
            let (namespace, name) = (sink.namespace().unwrap_or_default(), sink.name_any());
            for condition in &sink.status.conditions {
                let labels = [&namespace, &name, &condition.kind, &condition.reason];
                conditions.with_label_values(&labels).set((condition.status == ConditionStatus::True).into());
                if Advice::named(&condition.kind).is_some() {
                    advice.with_label_values(&labels[..3]).set(1);
                }
            }
        }
        Ok(all)
    }
}

fn reference_row(metric: &dyn Collector) -> String {
    let (description, kind) = (metric.desc()[0], format!("{:?}", metric.collect()[0].get_field_type()).to_lowercase());
    let labels: Vec<_> = description.variable_labels.iter().map(|label| format!("`{label}`")).collect();
    format!("| `{}` | {kind} | {} | {} |\n", description.fq_name, labels.join(", "), description.help)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reference_lists_metrics_that_have_no_sample_yet() {
        let metrics = Metrics::new().unwrap();
        let (scrape, reference) = (metrics.render(), metrics.reference().unwrap());
        for (name, kind) in scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')) {
            assert!(reference.contains(&format!("| `{name}` | {kind} |")), "{name}");
        }
        assert!(scrape.contains("s3sink_operator_leader 0") && !scrape.contains("s3sink_sink_"), "{scrape}");
        for name in
            SINK_GAUGES.map(|(name, ..)| name).into_iter().chain(["s3sink_sink_condition", "s3sink_sink_advice"])
        {
            assert!(reference.contains(&format!("| `{name}` | gauge | `namespace`, `sink`")), "{name}");
        }
    }
}
