//! How records travel between the producers, the brokers and the sink.

use std::time::Duration;

use super::{Evidence, Topic, Verdict, worst};
use crate::figures::{bytes, span};
use crate::report::{Fetches, Sample, Trial, WorkerReport};

const LEAST_SECONDS: f64 = 20.0;
const LEAST_PAYLOAD_BYTES: f64 = 131_072.0;
/// Under a gibibyte a day, no saving is worth a change to the producers.
const LEAST_BYTES_PER_SECOND: f64 = 12_288.0;
/// Batches that keep this much of their plain size count as not compressed.
const UNCOMPRESSED: f64 = 0.85;
const SMALL_BATCH_BYTES: f64 = 4_096.0;
const LONGEST_LINGER_SECONDS: f64 = 1.0;
/// How many times smaller the log must get.
const LEAST_GAIN: f64 = 1.8;
const CHATTY_FETCHES_PER_SECOND: f64 = 20.0;
const NEARLY_EMPTY_BYTES: f64 = 4_096.0;
const DAY: Duration = Duration::from_secs(24 * 3_600);

fn fetches(report: &WorkerReport) -> Option<Fetches> {
    report.fetches.filter(|fetches| fetches.seconds >= LEAST_SECONDS)
}

/// Bytes in the log for each byte of keys and values.
pub(super) fn wire_share(reports: &[&WorkerReport]) -> Option<f64> {
    let all = || reports.iter().filter_map(|report| fetches(report));
    let payload: f64 = all().map(|fetches| fetches.payload_bytes).sum();
    (payload >= LEAST_PAYLOAD_BYTES).then(|| all().map(|fetches| fetches.wire_bytes).sum::<f64>() / payload)
}

pub(super) fn poor_compression(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let measure = |report: &&WorkerReport| {
        let sample = report.sample.as_ref().filter(|sample| sample.payload_bytes > 0 && sample.batches > 0)?;
        let (name, topic) = evidence.topics.get_key_value(sample.topic.as_str())?;
        // Wire bytes are counted for a whole worker, so they speak only for a topic that makes up most of its work.
        let rate = |is_sampled: bool| -> f64 {
            let partitions = report.partitions.iter().filter(|partition| (partition.topic == *name) == is_sampled);
            partitions.map(|partition| evidence.steady_rate(partition)).sum()
        };
        let sent_bytes = wire_share(&[*report])? * sample.payload_bytes as f64;
        (rate(true) > rate(false)).then(|| (*name, finding(evidence, topic, sample, sent_bytes, slack)))
    };
    let mut measured: Vec<_> = evidence.reports.iter().filter_map(measure).collect();
    measured.sort_by_key(|(name, finding)| (*name, finding.is_none()));
    measured.dedup_by_key(|(name, _)| *name);
    (!measured.is_empty()).then(|| worst(measured.into_iter().filter_map(|(_, finding)| finding), "topic"))
}

/// `sent_bytes` is what the sample takes in the log now.
fn finding(
    evidence: &Evidence<'_>,
    topic: &Topic<'_>,
    sample: &Sample,
    sent_bytes: f64,
    slack: f64,
) -> Option<(f64, String)> {
    let (rate, plain_bytes) = (evidence.topic_rate(topic), sample.plain_bytes as f64);
    let batch_bytes = plain_bytes / sample.batches as f64;
    let is_uncompressed = sent_bytes >= plain_bytes * UNCOMPRESSED;
    // Records without a key fill one partition's batch at a time.
    let fill_rate = if topic.is_keyed { rate / topic.partitions.len().max(1) as f64 } else { rate };
    let is_in_reach = |size: &u64| (batch_bytes..=fill_rate * LONGEST_LINGER_SECONDS).contains(&(*size as f64));
    let larger = sample.trials.iter().filter_map(|trial| trial.batch_bytes).filter(is_in_reach).max();
    let larger = larger.filter(|_| batch_bytes * slack < SMALL_BATCH_BYTES);
    let trials: Vec<&Trial> = sample.trials.iter().filter(|trial| trial.batch_bytes == larger).collect();
    // gzip is never advised: it is no smaller than zstd to speak of, and several times slower.
    let best = trials.iter().filter(|trial| trial.codec != "gzip").min_by_key(|trial| trial.bytes)?;
    let is_worth_it = rate >= LEAST_BYTES_PER_SECOND * slack && sent_bytes >= best.bytes as f64 * LEAST_GAIN * slack;
    if !is_worth_it || !(is_uncompressed || larger.is_some()) {
        return None;
    }

    let now = if is_uncompressed {
        "uncompressed".to_owned()
    } else {
        format!("compressed {:.1}×", plain_bytes / sent_bytes)
    };
    let row = |trial: &&Trial| {
        let cpu_ms = trial.seconds * 1e3 * 1_048_576.0 / sample.payload_bytes as f64;
        format!("{} {:.1}× at {cpu_ms:.1} ms", trial.codec, plain_bytes / trial.bytes as f64)
    };
    let saved_rate = rate * (sent_bytes - best.bytes as f64) / sample.payload_bytes as f64;
    let mut change = format!("Set compression.type={} in the producers", best.codec);
    if let Some(size) = larger {
        let linger_ms = (size as f64 / fill_rate * 100.0).ceil() * 10.0;
        change += &format!(
            ", and linger.ms={linger_ms} times the number of producers. Raise linger.ms before batch.size, which does \
             nothing until batches fill"
        );
    } else {
        change += ". For more, raise linger.ms before batch.size";
    }
    if topic.settings.is_some_and(|settings| settings.decompresses) {
        change += ". Set the topic's compression.type to producer, or the broker undoes it";
    }
    let message = format!(
        "Topic {} arrives {now}, in batches of about {}. {} of its records, in {}, gave these ratios and CPU times a MiB: \
         {}. {change}. That saves about {}.",
        sample.topic,
        bytes(batch_bytes),
        sample.records,
        larger.map_or("such batches".to_owned(), |size| format!("batches of {}", bytes(size as f64))),
        trials.iter().map(row).collect::<Vec<_>>().join(", "),
        disk_saved(topic, saved_rate, 1.0 - best.bytes as f64 / sent_bytes),
    );
    Some((saved_rate, message))
}

/// `rate` is the bytes a second saved on one replica, which are `share` of what it takes now.
fn disk_saved(topic: &Topic<'_>, rate: f64, share: f64) -> String {
    let replicas = f64::from(topic.report.replicas.max(1));
    let settings = topic.settings.filter(|settings| settings.deletes);
    let Some(retention) = settings.and_then(|settings| settings.retention_ms).map(Duration::from_millis) else {
        return format!("{} of broker disk a day", bytes(rate * DAY.as_secs_f64() * replicas));
    };
    let limit = settings.and_then(|settings| settings.retention_bytes).map_or(f64::MAX, |limit| limit as f64);
    let saved = (rate * retention.as_secs_f64()).min(limit * f64::from(topic.report.partitions) * share);
    format!("{} of broker disk over the retention of {}", bytes(saved * replicas), span(retention))
}

pub(super) fn chatty_fetches(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let all: Vec<Fetches> = evidence.reports.iter().filter_map(|report| fetches(report)).collect();
    let setting =
        |name: &str, default: &'static str| evidence.spec.kafka.config.get(name).map_or(default, String::as_str);
    let finding = |fetches: &Fetches| {
        let (rate, size) = (fetches.requests / fetches.seconds, fetches.wire_bytes / fetches.requests);
        let is_chatty = rate >= CHATTY_FETCHES_PER_SECOND * slack * f64::from(fetches.brokers.max(1));
        (is_chatty && size * slack < NEARLY_EMPTY_BYTES).then(|| {
            let message = format!(
                "A worker makes {rate:.0} fetches a second that bring {} each, with fetch.min.bytes={} and \
                 fetch.max.wait.ms={}. In kafka.config, set fetch.min.bytes=65536 and fetch.max.wait.ms=500. That spares \
                 the brokers most of them, and delays a record by half a second at most.",
                bytes(size),
                setting("fetch.min.bytes", "1"),
                setting("fetch.max.wait.ms", "500"),
            );
            (rate, message)
        })
    };
    (!all.is_empty()).then(|| worst(all.iter().filter_map(finding), "worker"))
}
