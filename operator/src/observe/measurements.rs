//! The fast-moving part of the workers' reports. A change in it is not worth a reconcile, so it is read on a timer.

use std::sync::Arc;

use s3sink_api::report::{PartitionReport, Reason, Stop, Totals, WorkerLoad, WorkerReport};
use s3sink_api::watermark::Shares;

/// With these, what is kept of one report is at most about 10 MiB, and usually a few KiB.
const MOST_PARTITIONS: usize = 20_000;
const MOST_TOPICS: usize = 2_000;
pub(super) const LONGEST_TOPIC_BYTES: usize = 249;

#[derive(Clone, Debug, Default)]
pub struct Measurements {
    /// Without its texts, and without the partitions in which nothing happens.
    pub(super) report: Option<Arc<WorkerReport>>,
    pub(super) owned: usize,
    pub(super) watermarks: Arc<Shares>,
}

/// All are alike, so that two summaries that differ only here count as unchanged.
impl PartialEq for Measurements {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Measurements {
    pub fn of(report: &WorkerReport) -> Self {
        let is_active = |partition: &&PartitionReport| {
            let load = &partition.load;
            let is_growing = load.arrival > 0.0 || load.steady_arrival > Some(0.0);
            (is_growing || partition.lag() > Some(0)) && partition.topic.len() <= LONGEST_TOPIC_BYTES
        };
        let slim = |partition: &PartitionReport| PartitionReport {
            stopped: partition.stopped.as_ref().map(|_| Stop::default()),
            ..partition.clone()
        };
        // A stalled worker seems either slow or idle, and neither says how many workers the sink needs.
        let is_stalled = report.problems.iter().any(|problem| problem.reason == Reason::NoProgress.to_string());
        let kept = report.load.map(|load| WorkerReport {
            load: Some(if is_stalled { WorkerLoad { held: 1.0, ..load } } else { load }),
            topics: report.topics.as_ref().map(|topics| {
                let topics = topics.iter().filter(|(name, _)| name.len() <= LONGEST_TOPIC_BYTES).take(MOST_TOPICS);
                topics.map(|(name, topic)| (name.clone(), topic.clone())).collect()
            }),
            partitions: report.partitions.iter().filter(is_active).take(MOST_PARTITIONS).map(slim).collect(),
            totals: Totals { topics: Default::default(), ..report.totals.clone() },
            memory: report.memory.clone(),
            fetches: report.fetches,
            objects: report.objects.clone(),
            sample: report.sample.clone(),
            unmatched_paths: report.unmatched_paths.clone(),
            type_changes: report.type_changes.iter().max_by_key(|change| change.at).cloned().into_iter().collect(),
            ..WorkerReport::default()
        });
        let watermarks = Shares::of(report).bounded(MOST_TOPICS, |topic| topic.len() <= LONGEST_TOPIC_BYTES);
        Self { report: kept.map(Arc::new), owned: report.partitions.len(), watermarks: watermarks.into() }
    }
}
