//! The Iceberg tables in `status`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use s3sink_api::report::{TableReport, WorkerReport};

use super::table::{headed, or_dash};

/// Those that lag most come first. Each is as the worker that commits to it sees it, if that has reported.
pub fn rows(reports: &[&WorkerReport], shown: usize) -> Vec<String> {
    let mut all = Vec::from_iter(reports.iter().flat_map(|report| &report.tables));
    all.sort_by_key(|(_, table)| (table.commits, table.last_commit));
    let mut tables = Vec::from_iter(BTreeMap::from_iter(all));
    tables.sort_by_key(|(_, table)| Reverse(table.lag_seconds));
    let time = |time: Option<Timestamp>| or_dash(time.map(|time| format!("{time:.0}")));
    let row = |(topic, table): &(&String, &TableReport)| {
        let partitions = Some(table.partition_by.join(", ")).filter(|terms| !terms.is_empty());
        let lag = format!("{}s", table.lag_seconds);
        [
            table.name.clone(),
            topic.to_string(),
            lag,
            time(table.last_commit),
            time(table.watermark),
            or_dash(partitions),
        ]
    };
    let mut lines =
        headed(["TABLE", "TOPIC", "LAG", "LAST COMMIT", "WATERMARK", "PARTITIONS"], tables.iter().take(shown).map(row));
    if tables.len() > shown {
        lines.push(format!("and {} more with no greater lag; --all lists them", tables.len() - shown));
    }
    lines
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_table_is_shown_as_its_committer_sees_it() {
        let report = |commits: bool, lag: u64| -> WorkerReport {
            let table = json!({
                "name": "shop.orders", "partitionBy": ["day(at)"], "commits": commits, "lagSeconds": lag,
                "lastCommit": "2026-01-01T00:00:09.5Z",
            });
            serde_json::from_value(json!({"tables": {"orders": table}})).unwrap()
        };
        let expected = [
            "TABLE         TOPIC    LAG   LAST COMMIT            WATERMARK   PARTITIONS",
            "shop.orders   orders   3s    2026-01-01T00:00:09Z   -           day(at)",
        ];
        assert_eq!(rows(&[&report(true, 3), &report(false, 50)], 20), expected);
        assert_eq!(rows(&[&WorkerReport::default()], 20), [""; 0]);
    }
}
