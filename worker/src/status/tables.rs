//! What the status and the metrics show of tables.

use prometheus::{IntCounterVec, Opts, Result};
use s3sink_api::report::{TableReport, WorkerReport};
use s3sink_table::CommitKind;
use s3sink_table::catalog::Outcome;

use super::StatusRegistry;
use super::metrics::MetricSet;

pub struct TableCounters {
    commits: IntCounterVec,
    requests: IntCounterVec,
}

impl TableCounters {
    pub fn new() -> Self {
        let counter =
            |name, help, label| IntCounterVec::new(Opts::new(name, help), &[label]).expect("the names are valid");
        let commits =
            "Changes that a catalog confirmed. The kind is `append`, `compact`, `expire`, `schema` or `properties`.";
        let requests = "Requests to the catalog. The outcome is `ok`, `conflict` (somebody else changed the table first) or `failed`.";
        Self {
            commits: counter("s3sink_table_commits_total", commits, "kind"),
            requests: counter("s3sink_catalog_requests_total", requests, "outcome"),
        }
    }

    pub fn count_request(&self, outcome: Outcome) {
        let Self { commits, requests } = self;
        // A rate misses the first increase of a series that did not exist before.
        CommitKind::ALL.iter().for_each(|kind| drop(commits.with_label_values(&[kind.label()])));
        Outcome::ALL.iter().for_each(|outcome| drop(requests.with_label_values(&[outcome.label()])));
        requests.with_label_values(&[outcome.label()]).inc();
    }
}

impl StatusRegistry {
    pub fn set_table(&self, topic: &str, report: Option<TableReport>) {
        let tables = &mut self.state.lock().tables;
        match report {
            Some(report) => tables.insert(topic.to_owned(), report),
            None => tables.remove(topic),
        };
    }

    pub fn count_commit(&self, kind: CommitKind) {
        self.metrics.tables.commits.with_label_values(&[kind.label()]).inc();
    }

    pub fn count_catalog_request(&self, outcome: Outcome) {
        self.metrics.tables.count_request(outcome);
    }
}

impl MetricSet {
    pub(super) fn tables(&mut self, report: &WorkerReport, counters: &TableCounters) -> Result<()> {
        type Reading = fn(&TableReport) -> Option<i64>;
        let gauges: [(&str, &str, Reading); 3] = [
            (
                "s3sink_table_lag_seconds",
                "For how long the oldest batch that the topic's table lacks has been in the ledger.",
                |table| table.lag_seconds.try_into().ok(),
            ),
            (
                "s3sink_table_last_commit_timestamp_seconds",
                "When the sink last appended to the topic's table.",
                |table| Some(table.last_commit?.as_second()),
            ),
            (
                "s3sink_table_watermark_timestamp_seconds",
                "All that had reached the topic by this time is in its table. Take the greatest of all workers'.",
                |table| Some(table.watermark?.as_second()),
            ),
        ];
        for (name, help, read) in gauges {
            let gauge = self.gauge(name, help, &["topic"])?;
            for (topic, table) in &report.tables {
                read(table).inspect(|&value| gauge.with_label_values(&[topic]).set(value as f64));
            }
        }
        self.add(counters.commits.clone());
        self.add(counters.requests.clone());
        Ok(())
    }
}
