//! The results as Markdown.

pub mod chart;
mod table;
mod variant;

use crate::results::{Measurement, Results};
use crate::workload::{self, Contender, ELASTIC, FIXED, LEVEL_1, Workload};

/// One of our workloads, and that of Confluent's connector with which it is compared.
const COMPARISONS: [(&str, &str); 8] = [
    ("gzip", "gzip"),
    ("zstd", "gzip"),
    ("json", "json"),
    ("avro-parquet", "avro-parquet"),
    ("json-parquet", "avro-parquet"),
    ("bytes", "bytes"),
    ("folders", "folders"),
    ("distant-gzip", "distant-gzip"),
];

pub fn markdown(results: &Results) -> String {
    let workloads = workload::all(workload::EVENTS_UNIT);
    let mut lines = vec![results.machine.clone(), String::new()];
    let ratios: Vec<_> = COMPARISONS.iter().filter_map(|pair| ratio_row(results, &workloads, *pair)).collect();
    if !ratios.is_empty() {
        lines.push("| Workload | Times Confluent's speed | Size of the output | Against its gzip level 1 |".to_owned());
        lines.push("|---|---|---|---|".to_owned());
        lines.extend(ratios.into_iter().chain([String::new()]));
    }
    lines.extend(table::table(results));
    lines.extend(variant::table(results, &workloads));
    let figures = "MB per CPU-second | Wall time | Cores busy | Peak memory | Stored | Objects | S3 requests";
    lines.extend([format!("| Workload | Contender | {figures} |"), format!("|{}", "---|".repeat(9))]);
    let mut remarks = Vec::new();
    for workload in &workloads {
        for entry in workload.contenders.iter().filter_map(|&contender| results.get(workload.name, contender)) {
            if !entry.runs.is_empty() {
                lines.push(format!("| {} | {} | {} |", workload.title, entry.contender, figures_of(entry)));
            }
            if !entry.remark.is_empty() {
                remarks.push(format!("- {}. {}: {}.", workload.title, entry.contender, entry.remark));
            }
        }
    }
    if let Some(small) = &results.small {
        remarks.extend([
            format!("- An idle worker holds {} MiB.", small.idle_bytes >> 20),
            format!("- It has read its first record {:.1} s after its start.", small.first_record_seconds),
            format!("- A small batch takes {} S3 requests.", small.requests_per_batch),
        ]);
    }
    remarks.extend(results.probes.values().map(|finding| format!("- {finding}")));
    format!("{}\n\n{}\n", lines.join("\n"), remarks.join("\n"))
}

/// With whichever buffer was the faster.
fn confluent<'a>(results: &'a Results, workload: &str, ours: &Measurement) -> Option<&'a Measurement> {
    let entries = [FIXED, ELASTIC].into_iter().filter_map(|variant| results.beside(ours, workload, variant));
    entries.max_by(|left, right| left.speed().total_cmp(&right.speed()))
}

fn ratio_row(results: &Results, workloads: &[Workload], (our_name, their_name): (&str, &str)) -> Option<String> {
    let title = workloads.iter().find(|workload| workload.name == our_name)?.title;
    let ours = results.finished(our_name, Contender::S3sink)?;
    let compare = |theirs: &Measurement| {
        let size_percent = (ours.stored_megabytes() / theirs.stored_megabytes() - 1.0) * 100.0;
        (format!("{:.1}×", ours.speed() / theirs.speed()), format!("{size_percent:+.0}%"))
    };
    let (speed, size) = compare(confluent(results, their_name, ours)?);
    let fastest =
        results.beside(ours, their_name, LEVEL_1).map(compare).map(|(speed, size)| format!("{speed}, {size}"));
    Some(format!("| {title} | {speed} | {size} | {} |", fastest.unwrap_or_default()))
}

fn figures_of(entry: &Measurement) -> String {
    let speeds = || entry.runs.iter().map(|run| entry.speed_of(run));
    let (slowest, fastest) = (speeds().fold(f64::INFINITY, f64::min), speeds().fold(0.0, f64::max));
    let figures = [
        format!("{:.1} ({slowest:.0} to {fastest:.0})", entry.speed()),
        format!("{:.1} s", entry.wall_seconds()),
        format!("{:.2}", entry.cores_busy()),
        format!("{:.0} MiB", entry.peak_mebibytes()),
        format!("{:.0} MB", entry.stored_megabytes()),
        format!("{:.0}", entry.median(|run| run.objects as f64)),
        format!("{:.0}", entry.median(|run| run.requests as f64)),
    ];
    figures.join(" | ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::Run;

    fn entry(contender: Contender, cpu_seconds: &[f64], stored_bytes: u64) -> Measurement {
        let runs = cpu_seconds.iter().map(|&cpu_seconds| Run { cpu_seconds, stored_bytes, ..Run::default() }).collect();
        let (workload, contender) = ("gzip".to_owned(), contender.name().to_owned());
        Measurement { workload, contender, json_bytes: 1_000_000_000, runs, remark: String::new() }
    }

    #[test]
    fn a_ratio_is_of_medians_and_takes_the_peers_faster_buffer() {
        let entries = vec![
            entry(Contender::S3sink, &[1.0, 5.0, 9.0], 110),
            entry(FIXED, &[50.0], 100),
            entry(ELASTIC, &[40.0], 100),
            entry(LEVEL_1, &[20.0], 220),
        ];
        let text = markdown(&Results { entries, ..Results::default() });
        assert!(text.contains("| JSON to gzip | 8.0× | +10% | 4.0×, -50% |"), "{text}");
    }

    #[test]
    fn results_on_different_data_give_no_ratio() {
        let ours = Measurement { json_bytes: 1_000, ..entry(Contender::S3sink, &[1.0], 1) };
        let text = markdown(&Results { entries: vec![ours, entry(FIXED, &[50.0], 100)], ..Results::default() });
        assert!(text.contains("| JSON to gzip | Confluent |") && !text.contains('×'), "{text}");
    }
}
