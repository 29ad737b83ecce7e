//! The paragraphs of advice in `status`.

use jiff::Timestamp;
use s3sink_api::S3SinkSpec;
use s3sink_api::advice::{Advice, Evidence, Verdict};
use s3sink_api::report::WorkerReport;
use s3sink_api::status::S3SinkStatus;
use serde_json::Value;

const WIDTH: usize = 100;

/// The operator decides what is in force. Its wording may be an hour old, so live figures are used where there are any.
pub fn paragraphs(sink: &Value, status: &S3SinkStatus, reports: &[&WorkerReport], now: Timestamp) -> Vec<String> {
    let spec: Option<S3SinkSpec> = serde_json::from_value(sink["spec"].clone()).ok();
    let owned: usize = reports.iter().map(|report| report.partitions.len()).sum();
    let is_whole = status.partitions == owned.try_into().ok();
    let evidence = spec.as_ref().map(|spec| Evidence::new(spec, reports, is_whole, now));
    let paragraph = |advice: Advice| {
        let condition = status.condition(&advice.to_string())?;
        // Only the operator knows the anomalies of workers that have ended.
        let message =
            match evidence.as_ref().filter(|_| !advice.is_anomaly()).map(|evidence| advice.judge(evidence, true)) {
                Some(Verdict::Holds(message)) => message,
                Some(Verdict::Clear) => {
                    format!("{} (Not so at this moment; it is withdrawn if that lasts.)", condition.message)
                }
                Some(Verdict::Unknown) | None => condition.message.clone(),
            };
        Some([vec![format!("Advice: {advice}, since {}", condition.last_transition_time)], wrapped(&message)].concat())
    };
    Advice::ALL.into_iter().filter_map(paragraph).collect::<Vec<_>>().join(&String::new())
}

fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("  {word}")),
        }
    }
    lines
}
