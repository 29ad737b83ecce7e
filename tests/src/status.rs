//! A worker's `/status` and `/metrics`, read as any client would read them.

use std::collections::BTreeMap;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    pub version: String,
    pub topics: Option<BTreeMap<String, TopicStatus>>,
    pub partitions: Vec<PartitionStatus>,
    pub problems: Vec<Problem>,
    /// The previous release has none.
    #[serde(default)]
    pub jumps: Vec<Jump>,
    #[serde(default, rename = "typeChanges")]
    pub type_changes: Vec<serde_json::Value>,
    pub totals: Totals,
    pub memory: Memory,
    /// By topic.
    #[serde(default)]
    pub tables: BTreeMap<String, TableStatus>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableStatus {
    pub name: String,
    pub partition_by: Vec<String>,
    pub commits: bool,
    pub last_commit: Option<jiff::Timestamp>,
    pub watermark: Option<jiff::Timestamp>,
    pub lag_seconds: u64,
}

#[derive(Clone, Debug, Deserialize)]
pub struct TopicStatus {
    pub partitions: i32,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PartitionStatus {
    pub topic: String,
    pub partition: i32,
    pub stored: Option<i64>,
    pub read: Option<i64>,
    pub log_start: Option<i64>,
    pub log_end: Option<i64>,
    pub unstored_since: Option<String>,
    pub stopped: Option<Problem>,
    pub through: Option<String>,
    pub held_by: Option<String>,
}

impl PartitionStatus {
    pub fn through_ms(&self) -> Option<i64> {
        Some(self.through.as_ref()?.parse::<jiff::Timestamp>().expect("a time").as_millisecond())
    }
}

/// A stop, or a problem that the worker is waiting out.
#[derive(Clone, Debug, Deserialize)]
pub struct Problem {
    pub reason: String,
    pub message: String,
    pub offset: Option<i64>,
}

/// A position that was chosen, and not reached by reading.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq)]
pub struct Jump {
    pub topic: String,
    pub partition: i32,
    pub reason: String,
    pub from: i64,
    pub to: i64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub records_read: u64,
    pub bytes_read: u64,
    pub records_stored: u64,
    pub bytes_stored: u64,
    pub objects_stored: u64,
    pub records_skipped: u64,
    pub tombstones_skipped: u64,
    pub dead_letters: u64,
    pub flushes: BTreeMap<String, u64>,
    #[serde(default)]
    pub records_lost: BTreeMap<String, u64>,
    #[serde(default)]
    pub late_records: u64,
    #[serde(default)]
    pub markers_written: u64,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    pub limit_bytes: u64,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    pub buffered_bytes: u64,
    pub spooled_bytes: u64,
}

impl Status {
    /// For a sink of one topic.
    pub fn partition(&self, partition: i32) -> Option<&PartitionStatus> {
        self.partitions.iter().find(|status| status.partition == partition)
    }

    pub fn problem(&self, reason: &str) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.reason == reason)
    }

    /// The `from` and `to` of each jump with this reason.
    pub fn jumps(&self, reason: &str) -> Vec<(i64, i64)> {
        self.jumps.iter().filter(|jump| jump.reason == reason).map(|jump| (jump.from, jump.to)).collect()
    }

    pub fn stops(&self) -> impl Iterator<Item = &Problem> {
        self.partitions.iter().filter_map(|partition| partition.stopped.as_ref())
    }

    pub fn is_untroubled(&self) -> bool {
        self.problems.is_empty() && self.stops().next().is_none()
    }

    /// How many batches were closed for this reason.
    pub fn flushes(&self, reason: &str) -> u64 {
        self.totals.flushes.get(reason).copied().unwrap_or(0)
    }
}

/// Prometheus text.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series of this name that have all these labels, or `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let value_of = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let found = series.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('{'))?;
            let matches = labels.iter().all(|(label, value)| found.contains(&format!("{label}=\"{value}\"")));
            value.parse::<f64>().ok().filter(|_| matches)
        };
        self.0.lines().filter_map(value_of).reduce(|sum, value| sum + value)
    }
}
