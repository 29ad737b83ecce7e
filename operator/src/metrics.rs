//! The operator's own metrics. Those of each sink are read from the cache at scrape time, so none outlives its sink.

use std::sync::OnceLock;

use kube::ResourceExt;
use kube::runtime::reflector::Store;
use prometheus::{
    Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry, TextEncoder,
};
use s3sink_api::advice::Advice;
use s3sink_api::status::{ConditionStatus, S3SinkStatus};

use crate::observe::StoredSink;

type Reading = fn(&S3SinkStatus) -> Option<i64>;

const SINK_GAUGES: [(&str, &str, Reading); 4] = [
    ("s3sink_sink_partitions", "Partitions in the sink's topics.", |status| status.partitions.map(i64::from)),
    ("s3sink_sink_planned_tasks", "Workers in the sink's plan.", |status| Some(status.plan?.tasks.into())),
    ("s3sink_sink_ready_tasks", "Workers that are ready.", |status| status.ready_tasks.map(i64::from)),
    ("s3sink_sink_memory_limit_bytes", "The planned memory limit of one worker.", |status| {
        status.plan?.memory_limit.bytes().try_into().ok()
    }),
];

pub struct Metrics {
    pub leader: IntGauge,
    pub reconcile_seconds: Histogram,
    pub reconcile_errors: IntCounter,
    writes: IntCounterVec,
    registry: Registry,
    sinks: OnceLock<Vec<Store<StoredSink>>>,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        let duration = HistogramOpts::new("s3sink_operator_reconcile_seconds", "Time taken by one pass over one sink.");
        let writes = Opts::new("s3sink_operator_writes_total", "Writes to the API server, other than to the Lease.");
        let metrics = Self {
            leader: IntGauge::new("s3sink_operator_leader", "1 while this replica holds the Lease.")?,
            reconcile_seconds: Histogram::with_opts(duration)?,
            reconcile_errors: IntCounter::new("s3sink_operator_reconcile_errors_total", "Passes that failed.")?,
            writes: IntCounterVec::new(writes, &["kind"])?,
            registry: Registry::new(),
            sinks: OnceLock::new(),
        };
        for kind in ["Deployment", "S3Sink", "Event"] {
            metrics.writes.with_label_values(&[kind]);
        }
        metrics.registry.register(Box::new(metrics.leader.clone()))?;
        metrics.registry.register(Box::new(metrics.reconcile_seconds.clone()))?;
        metrics.registry.register(Box::new(metrics.reconcile_errors.clone()))?;
        metrics.registry.register(Box::new(metrics.writes.clone()))?;
        Ok(metrics)
    }

    pub fn count_write(&self, kind: &str) {
        self.writes.with_label_values(&[kind]).inc();
    }

    pub fn describe_sinks(&self, caches: Vec<Store<StoredSink>>) {
        self.sinks.get_or_init(|| caches);
    }

    pub fn render(&self) -> String {
        let mut families = self.registry.gather();
        families.extend(self.sink_registry().map(|registry| registry.gather()).unwrap_or_default());
        TextEncoder::new().encode_to_string(&families).unwrap_or_default()
    }

    fn sink_registry(&self) -> prometheus::Result<Registry> {
        let registry = Registry::new();
        let gauge = |name: &str, help: &str, labels: &[&str]| -> prometheus::Result<IntGaugeVec> {
            let gauge = IntGaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(gauge.clone()))?;
            Ok(gauge)
        };
        let sinks: Vec<_> = self.sinks.get().into_iter().flatten().flat_map(Store::state).collect();
        for (name, help, read) in SINK_GAUGES {
            let gauge = gauge(name, help, &["namespace", "sink"])?;
            for (sink, value) in sinks.iter().filter_map(|sink| Some((sink, read(&sink.status)?))) {
                gauge.with_label_values(&[sink.namespace().unwrap_or_default(), sink.name_any()]).set(value);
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
        Ok(registry)
    }
}
