//! The two sinks on an Iceberg table, with what they asked of its catalog.

use crate::results::{Measurement, Results, TableRun};
use crate::workload::Contender::{Iceberg, S3sink};
use crate::workload::TABLE;

const HEADINGS: [&str; 10] = [
    "To an Iceberg table",
    "MB per CPU-second",
    "MB a second",
    "Has all rows after",
    "Peak memory",
    "Appends",
    "Compactions",
    "Data files",
    "S3 requests",
    "Catalog requests",
];

/// Its lines, or none if neither has run.
pub fn table(results: &Results) -> Vec<String> {
    let entries = Vec::from_iter([S3sink, Iceberg].into_iter().filter_map(|it| results.finished(TABLE, it)));
    if entries.is_empty() {
        return Vec::new();
    }
    let mut lines = vec![format!("| {} |", HEADINGS.join(" | ")), format!("|{}", "---|".repeat(HEADINGS.len()))];
    lines.extend(entries.iter().map(|entry| row(entry)));
    if let [ours, theirs] = entries[..]
        && ours.json_bytes == theirs.json_bytes
    {
        let (by_cpu, by_wall) = (ours.speed() / theirs.speed(), theirs.wall_seconds() / ours.wall_seconds());
        let ratios = format!("{by_cpu:.1}× the Iceberg sink's speed per CPU-second, and {by_wall:.1}× by the clock");
        lines.extend([String::new(), format!("With its compaction, s3sink has {ratios}.")]);
    }
    lines.push(String::new());
    lines
}

fn row(entry: &Measurement) -> String {
    let median = |figure: fn(TableRun) -> f64| entry.median(|run| figure(run.table.unwrap_or_default()));
    let figures = [
        format!("{:.1}", entry.speed()),
        format!("{:.1}", entry.json_bytes as f64 / 1e6 / entry.wall_seconds()),
        format!("{:.1} s", median(|run| run.filled_seconds)),
        format!("{:.0} MiB", entry.peak_mebibytes()),
        format!("{:.0}", median(|run| run.appends as f64)),
        format!("{:.0}", median(|run| run.compactions as f64)),
        format!("{:.0}", entry.median(|run| run.objects as f64)),
        format!("{:.0}", entry.median(|run| run.requests as f64)),
        format!("{:.0}", median(|run| run.catalog_requests as f64)),
    ];
    format!("| {} | {} |", entry.contender, figures.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Run;
    use crate::workload::Contender;

    #[test]
    fn the_sinks_are_compared_only_on_the_same_data() {
        let entry = |contender: Contender, json_bytes, cpu_seconds, wall_seconds| {
            let figures = TableRun { filled_seconds: 4.0, appends: 3, compactions: 2, catalog_requests: 9 };
            let run =
                Run { cpu_seconds, wall_seconds, objects: 1, requests: 7, table: Some(figures), ..Run::default() };
            let (workload, contender) = (TABLE.to_owned(), contender.name().to_owned());
            Measurement { workload, contender, json_bytes, runs: vec![run], remark: String::new() }
        };
        let lines = |their_bytes| {
            let entries = vec![entry(S3sink, 100_000_000, 2.0, 5.0), entry(Iceberg, their_bytes, 8.0, 10.0)];
            table(&Results { entries, ..Results::default() })
        };
        let same = lines(100_000_000);
        assert_eq!(same[2], "| s3sink | 50.0 | 20.0 | 4.0 s | 0 MiB | 3 | 2 | 1 | 7 | 9 |");
        assert!(same[5].ends_with("4.0× the Iceberg sink's speed per CPU-second, and 2.0× by the clock."), "{same:?}");
        assert!(!lines(1_000).concat().contains('×'));
    }
}
