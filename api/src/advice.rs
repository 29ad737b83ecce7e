//! What is wrong around a sink that works, with the evidence and the setting to change. `docs/tuning.md` lists it all.

mod advisor;
mod anomalies;
mod capacity;
mod columns;
mod compression;
mod oversized;
mod paths;
mod small_files;
#[cfg(test)]
mod tests;
mod topics;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;

pub use self::advisor::Advisor;
pub use self::anomalies::ANOMALY_SHOWN_FOR;
use crate::S3SinkSpec;
use crate::autoscale::{Load, OffsetSizes};
use crate::report::{PartitionReport, TopicReport, TopicSettings, Totals, WorkerReport};

/// Each is also the type and the reason of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Advice {
    RetentionAtRisk,
    Compaction,
    Durability,
    UnmatchedPaths,
    SkippedRecords,
    DeadLetters,
    UndeclaredFields,
    ColumnTypeChanged,
    UnportableColumns,
    KeysMoved,
    TooFewPartitions,
    Capped,
    Skew,
    PoorCompression,
    ChattyFetches,
    SmallFiles,
    Oversized,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Holds(String),
    Clear,
    /// The evidence is not in, or the broker keeps it back.
    Unknown,
}

impl Advice {
    /// The most urgent first.
    pub const ALL: [Self; 17] = [
        Self::RetentionAtRisk,
        Self::Compaction,
        Self::Durability,
        Self::UnmatchedPaths,
        Self::SkippedRecords,
        Self::DeadLetters,
        Self::UndeclaredFields,
        Self::ColumnTypeChanged,
        Self::UnportableColumns,
        Self::KeysMoved,
        Self::TooFewPartitions,
        Self::Capped,
        Self::Skew,
        Self::PoorCompression,
        Self::ChattyFetches,
        Self::SmallFiles,
        Self::Oversized,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|advice| advice.to_string() == name)
    }

    pub fn risks_records(self) -> bool {
        matches!(self, Self::RetentionAtRisk | Self::Compaction | Self::Durability)
    }

    /// Whether it says that records are missing from the data, or parts of them.
    pub fn is_anomaly(self) -> bool {
        matches!(self, Self::SkippedRecords | Self::DeadLetters | Self::UndeclaredFields)
    }

    /// Advice that is `in_force` is judged by looser limits, so that a figure near a limit does not make it flap.
    pub fn judge(self, evidence: &Evidence<'_>, in_force: bool) -> Verdict {
        let slack = if in_force { 0.8 } else { 1.0 };
        let verdict = match self {
            Self::RetentionAtRisk => topics::retention(evidence, slack),
            Self::Compaction => topics::compaction(evidence),
            Self::Durability => topics::durability(evidence),
            Self::UnmatchedPaths => paths::unmatched(evidence),
            Self::SkippedRecords => anomalies::skipped_records(evidence),
            Self::DeadLetters => anomalies::dead_letters(evidence),
            Self::UndeclaredFields => anomalies::undeclared_fields(evidence),
            Self::ColumnTypeChanged => columns::type_changed(evidence),
            Self::UnportableColumns => columns::unportable(evidence),
            Self::KeysMoved => topics::keys_moved(evidence),
            Self::TooFewPartitions => capacity::too_few_partitions(evidence, slack),
            Self::Capped => capacity::capped(evidence, slack),
            Self::Skew => capacity::skew(evidence, slack),
            Self::PoorCompression => compression::poor_compression(evidence, slack),
            Self::ChattyFetches => compression::chatty_fetches(evidence, slack),
            Self::SmallFiles => small_files::small_files(evidence, slack),
            Self::Oversized => oversized::oversized(evidence, slack),
        };
        verdict.unwrap_or(Verdict::Unknown)
    }
}

impl fmt::Display for Advice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// The workers' reports, sorted by topic.
pub struct Evidence<'a> {
    spec: &'a S3SinkSpec,
    reports: &'a [&'a WorkerReport],
    /// Those that anomalies are counted in.
    totals: Vec<&'a Totals>,
    /// `None` unless the reports cover every partition.
    load: Option<Load>,
    topics: BTreeMap<&'a str, Topic<'a>>,
    sizes: OffsetSizes,
    now: Timestamp,
}

struct Topic<'a> {
    /// That of the worker that counts the most partitions.
    report: &'a TopicReport,
    /// Only a worker that reads a topic knows these.
    settings: Option<&'a TopicSettings>,
    is_keyed: bool,
    /// Idle ones may be missing.
    partitions: Vec<&'a PartitionReport>,
}

impl<'a> Evidence<'a> {
    /// `is_whole`: the reports cover every partition.
    pub fn new(spec: &'a S3SinkSpec, reports: &'a [&'a WorkerReport], is_whole: bool, now: Timestamp) -> Self {
        let mut topics = BTreeMap::new();
        for (name, report) in reports.iter().flat_map(|report| report.topics.iter().flatten()) {
            let new = || Topic { report, settings: None, is_keyed: false, partitions: Vec::new() };
            let topic = topics.entry(name.as_str()).or_insert_with(new);
            if (report.partitions, report.grew.is_some()) > (topic.report.partitions, topic.report.grew.is_some()) {
                topic.report = report;
            }
            topic.settings = topic.settings.or(report.settings.as_ref());
            topic.is_keyed |= report.keyed;
        }
        for partition in reports.iter().flat_map(|report| &report.partitions) {
            if let Some(topic) = topics.get_mut(partition.topic.as_str()) {
                topic.partitions.push(partition);
            }
        }
        let load = is_whole.then(|| Load::of(reports)).flatten();
        let totals = reports.iter().map(|report| &report.totals).collect();
        Self { spec, reports, totals, load, topics, sizes: OffsetSizes::of(reports), now }
    }

    /// Counts anomalies in these and not in the reports, for a caller that remembers workers that have ended.
    pub fn with_totals(self, totals: impl Iterator<Item = &'a Totals>) -> Self {
        Self { totals: totals.collect(), ..self }
    }

    /// Uncompressed bytes a second over the last minutes.
    fn steady_rate(&self, partition: &PartitionReport) -> f64 {
        f64::from(partition.load.steady_arrival.unwrap_or(partition.load.arrival)) * self.sizes.of_partition(partition)
    }

    fn topic_rate(&self, topic: &Topic<'_>) -> f64 {
        topic.partitions.iter().map(|partition| self.steady_rate(partition)).sum()
    }
}

/// The message of the finding that weighs most, and how many more there are.
fn worst(findings: impl Iterator<Item = (f64, String)>, noun: &str) -> Verdict {
    let findings: Vec<_> = findings.collect();
    let others = findings.len().saturating_sub(1);
    match findings.into_iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)) {
        None => Verdict::Clear,
        Some((_, message)) if others == 0 => Verdict::Holds(message),
        Some((_, message)) => Verdict::Holds(format!(
            "{message} The same goes for {others} more {noun}{}.",
            if others > 1 { "s" } else { "" }
        )),
    }
}
