//! A worker's report, cut down to what the operator keeps.

use std::cmp::Reverse;
use std::sync::Arc;

use s3sink_api::report::{Jump, JumpReason, PartitionReport, WorkerReport};
use s3sink_api::status::StoppedPartition;

use super::measurements::{LONGEST_TOPIC_BYTES, Measurements};
use crate::health::Cause;

pub const MOST_STOPS_LISTED: usize = 20;
const MOST_PROBLEMS: usize = 8;
const MOST_JUMPS: usize = 20_000;

/// What has come of asking a worker for its report.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum ReportState {
    #[default]
    NotTried,
    /// It has not answered yet, and may still be starting.
    Retrying,
    Answered(ReportSummary),
    Unreachable(String),
}

/// The slow-moving part of a report. A change in it is worth a reconcile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ReportSummary {
    pub partitions: Option<u32>,
    pub topics: u32,
    /// Its own partitions that are past their recovery and any replay, and those that are not.
    pub recovered: usize,
    pub recovering: usize,
    pub problems: Vec<Cause>,
    pub first_stops: Vec<StoppedPartition>,
    pub stop_count: usize,
    /// The notable ones. Shared, since every pass copies the summary.
    pub jumps: Arc<[Jump]>,
    pub measurements: Measurements,
}

impl ReportSummary {
    pub fn of(mut report: WorkerReport) -> Self {
        let (partitions, measurements) =
            (report.topics.as_ref().map(|_| report.partition_count()), Measurements::of(&report));
        report.problems.sort_by(|a, b| (a.since, &a.reason).cmp(&(b.since, &b.reason)));
        let problems = report.problems.iter().take(MOST_PROBLEMS);
        let recovered =
            report.partitions.iter().filter(|partition| partition.stored.is_some() && !partition.replaying).count();
        let recovering = report.partitions.len() - recovered;
        let mut stops: Vec<StoppedPartition> = report.partitions.into_iter().filter_map(stop_of).collect();
        stops.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        Self {
            partitions,
            topics: report.topics.map_or(0, |topics| topics.len().try_into().unwrap_or(u32::MAX)),
            recovered,
            recovering,
            measurements,
            jumps: notable(report.jumps),
            problems: problems.map(|problem| Cause::reported(&problem.reason, &problem.message)).collect(),
            stop_count: stops.len(),
            first_stops: stops.iter().take(MOST_STOPS_LISTED).cloned().collect(),
        }
    }

    /// Whether it is on its way to reading, with nothing to hold it up.
    pub fn is_starting(&self) -> bool {
        (self.recovered == 0 || self.recovering > 0) && self.problems.is_empty() && self.stop_count == 0
    }
}

fn notable(mut jumps: Vec<Jump>) -> Arc<[Jump]> {
    jumps.retain(|jump| jump.is_notable() && jump.topic.len() <= LONGEST_TOPIC_BYTES);
    jumps.sort_by_key(|jump| (!JumpReason::LOSSES.contains(&jump.reason), Reverse(jump.at)));
    jumps.truncate(MOST_JUMPS);
    jumps.into()
}

fn stop_of(partition: PartitionReport) -> Option<StoppedPartition> {
    let stop = partition.stopped?;
    let Cause { reason, message } = Cause::reported(&stop.reason, &stop.message);
    let topic = partition.topic.chars().take(LONGEST_TOPIC_BYTES).collect();
    Some(StoppedPartition {
        topic,
        partition: partition.partition,
        offset: stop.offset,
        reason,
        message,
        since: stop.since,
    })
}
