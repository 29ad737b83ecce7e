//! Counts and logs a batch that has been published.

use s3sink_api::report::{Anomalies, Tally, Totals};
use s3sink_ledger::LedgerName;

use crate::batch::Batch;
use crate::context::Context;

const KINDS_LOGGED: usize = 5;

pub(crate) fn for_published(batch: &Batch, late_records: u64, ledger: &LedgerName, context: &mut Context) {
    // A marker has no buffer.
    let Some(anomalies) = batch.buffer.as_ref().map(|buffer| buffer.anomalies()) else { return };
    count(batch, late_records, &ledger.topic, &mut context.totals);
    context.totals.anomalies.add(anomalies, context.now.timestamp());
    log(batch, late_records, ledger, anomalies);
}

fn count(batch: &Batch, late_records: u64, topic: &str, totals: &mut Totals) {
    let (counts, objects) = (batch.summary.counts, batch.summary.objects as u64);
    totals.records_stored += counts.records;
    totals.objects_stored += objects;
    totals.bytes_stored += batch.stored_bytes;
    totals.dead_letters += counts.dead_letters;
    totals.records_skipped += counts.skipped;
    totals.tombstones_skipped += counts.tombstones;
    totals.records_filtered += counts.filtered;
    totals.records_with_undeclared_fields += counts.with_undeclared_fields;
    totals.late_records += late_records;

    if totals.topics.len() < Totals::MOST_TOPICS || totals.topics.contains_key(topic) {
        let totals = totals.topics.entry(topic.to_owned()).or_default();
        totals.records_stored += counts.records;
        totals.objects_stored += objects;
        totals.bytes_stored += batch.stored_bytes;
        totals.dead_letters += counts.dead_letters;
        totals.records_skipped += counts.skipped;
        totals.records_with_undeclared_fields += counts.with_undeclared_fields;
        totals.late_records += late_records;
    }
}

fn log(batch: &Batch, late_records: u64, ledger: &LedgerName, anomalies: &Anomalies) {
    let counts = batch.summary.counts;
    let unless_zero = |count: u64| (count > 0).then_some(count);
    let commonest = |tally: &Tally| {
        let kinds: Vec<_> = tally.commonest(KINDS_LOGGED).into_iter().map(|(kind, _)| kind).collect();
        (!kinds.is_empty()).then(|| kinds.join("; "))
    };
    let range = ledger.partition.and_then(|partition| batch.ranges.get(&partition));
    tracing::info!(
        partition = ledger.partition.map(|_| tracing::field::display(ledger)),
        start = range.map(|range| range.start.0),
        end = range.map(|range| range.end.0),
        topic = ledger.partition.is_none().then_some(&*ledger.topic),
        partitions = Some(batch.ranges.len()).filter(|&count| range.is_none() && count > 0),
        records = counts.records,
        objects = batch.summary.objects,
        bytes = batch.stored_bytes,
        late = unless_zero(late_records),
        dead_letters = unless_zero(counts.dead_letters),
        dead_letter_causes = commonest(&anomalies.dead_letters),
        skipped = unless_zero(counts.skipped),
        skipped_causes = commonest(&anomalies.skipped),
        with_undeclared_fields = unless_zero(counts.with_undeclared_fields),
        undeclared_fields = commonest(&anomalies.undeclared_fields),
        "published"
    );
}
