//! The fast-moving part of the workers' reports. A change in it is not worth a reconcile, so it is read on a timer.

use std::sync::Arc;

use s3sink_api::report::{PartitionReport, Stop, WorkerReport};

use super::Worker;

/// With these, what is kept of one report is at most about 10 MiB, and usually a few KiB.
const MOST_PARTITIONS: usize = 20_000;
const MOST_TOPICS: usize = 2_000;
const LONGEST_TOPIC_BYTES: usize = 249;

#[derive(Clone, Debug, Default)]
pub struct Measured {
    /// Without its texts, and without the partitions in which nothing happens.
    report: Option<Arc<WorkerReport>>,
    owned: usize,
}

/// All are alike, so that two summaries that differ only here count as unchanged.
impl PartialEq for Measured {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Measured {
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
        let kept = report.load.map(|load| WorkerReport {
            load: Some(load),
            topics: report.topics.as_ref().map(|topics| {
                let topics = topics.iter().filter(|(name, _)| name.len() <= LONGEST_TOPIC_BYTES).take(MOST_TOPICS);
                topics.map(|(name, topic)| (name.clone(), topic.clone())).collect()
            }),
            partitions: report.partitions.iter().filter(is_active).take(MOST_PARTITIONS).map(slim).collect(),
            fetches: report.fetches,
            objects: report.objects.clone(),
            sample: report.sample.clone(),
            ..WorkerReport::default()
        });
        Self { report: kept.map(Arc::new), owned: report.partitions.len() }
    }
}

/// Whatever reports there are, of the workers that stay.
pub fn reports(workers: &[Worker]) -> Vec<&WorkerReport> {
    let staying = workers.iter().filter(|worker| !worker.is_leaving);
    staying.filter_map(|worker| worker.summary()?.measured.report.as_deref()).collect()
}

/// The workers' reports, if together they cover every partition. In a rebalance or a rollout they do not.
pub fn whole_reports(workers: &[Worker]) -> Option<Vec<&WorkerReport>> {
    let running = || workers.iter().filter(|worker| worker.is_ready());
    let summaries: Vec<_> = running().map(Worker::summary).collect::<Option<_>>()?;
    let partitions = summaries.iter().filter_map(|summary| summary.partitions).max()?;
    let owned: usize = summaries.iter().map(|summary| summary.measured.owned).sum();
    let first = running().next()?;
    if owned < partitions as usize || running().any(|worker| worker.template_hash != first.template_hash) {
        return None;
    }
    summaries.iter().map(|summary| summary.measured.report.as_deref()).collect()
}
