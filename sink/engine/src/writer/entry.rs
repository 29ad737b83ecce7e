//! The entry that declares a batch behind a ledger's head.

use bytes::Bytes;
use s3sink_api::report::Jump;
use s3sink_ledger::{Contents, FORMAT_VERSION, Kind, Position, Range, Standing, TOPIC_VERSION, encode_layout};

use super::ledger::Ledger;
use crate::batch::{Batch, BatchRange};
use crate::buffer::{Buffer, DeclaredObjects};
use crate::settings::{NewBatches, Settings};

/// What a range takes in an entry, beside its dead letters.
const RANGE_BYTES: usize = 80;

/// Where everything stands after the batch. Other partitions' positions are those of `base`, which is the head.
pub(super) fn standing(batch: &Batch, ledger: &Ledger, base: Option<&Standing>, settings: &Settings) -> Standing {
    let number = ledger.head_number().map_or(0, |head| head + 1);
    let Standing { mut positions, mut unfinished, marking, .. } = base.cloned().unwrap_or_default();
    for (&partition, range) in &batch.ranges {
        positions.insert(partition, position_after(partition, range, number, ledger));
    }
    for (partition, &through_ms) in &ledger.news.through_ms {
        if let Some(position) = positions.get_mut(partition) {
            position.through_ms = position.through_ms.max(Some(through_ms));
        }
    }
    // A partition is moved only once its last entry is finished.
    unfinished.retain(|&entry| {
        let was_moved = |partition: &i32| ledger.declared(*partition).is_some_and(|position| position.entry == entry);
        !ledger.news.finished.contains(&entry) && !batch.ranges.keys().any(was_moved)
    });
    unfinished.extend((batch.summary.objects > 0).then_some(number));
    Standing {
        version: if ledger.is_shared() { TOPIC_VERSION } else { FORMAT_VERSION },
        number,
        token: batch.token.to_string(),
        group_id: settings.group_id.clone(),
        live_topic_id: ledger.later_topic_id(),
        unfinished,
        marking,
        positions,
    }
}

fn position_after(partition: i32, range: &BatchRange, entry: u64, ledger: &Ledger) -> Position {
    let mut jumps = ledger.jumps(partition, range.jump.as_ref().map(|(jump, _)| jump));
    // Every entry of a topic's ledger repeats them for all partitions.
    if ledger.is_shared() {
        jumps.retain(Jump::is_notable);
    }
    // A cut that is in the ledger must not be found again once the user has chosen to go on.
    let leader_epoch = range.end_epoch.or(ledger.epoch_at(partition, range.end)).filter(|_| range.kind != Kind::LogCut);
    Position { next: range.end, leader_epoch, entry, kind: range.kind, through_ms: ledger.through_ms(partition), jumps }
}

pub(super) fn bytes(batch: &Batch, ledger: &Ledger, standing: &Standing, settings: &Settings) -> Bytes {
    let NewBatches { config, layout_json } = ledger.new_batches(settings);
    let buffer = batch.buffer.as_deref();
    let of_table = buffer.map(Buffer::layout).filter(|layout| layout.table.is_some());
    let layout_json =
        || of_table.map_or_else(|| layout_json.clone(), |it| encode_layout(it).expect("it is the spec's and JSON"));
    let has_records = batch.ranges.values().any(|range| range.kind.is_records());
    let range = |(&partition, &BatchRange { kind, start, end, .. }): (&i32, &BatchRange)| {
        let dead_letters = buffer.map_or(Vec::new(), |buffer| buffer.dead_letters(partition).to_vec());
        let id = ledger.name.partition_id(partition);
        let listed = config.listed(&id).filter(|offset| dead_letters.binary_search(offset).is_ok()).collect();
        Range { partition, kind, start, end, dead_letters, listed }
    };
    let contents = Contents {
        clock_ms: batch.clock_ms,
        ranges: batch.ranges.iter().map(range).collect(),
        layout: has_records.then(layout_json),
        layout_version: Some(config.layout.version).filter(|&version| has_records && version > 1),
        skipped: batch.summary.counts.skipped,
        shortfall: batch.shortfall.clone(),
        objects: DeclaredObjects(buffer),
    };
    if ledger.is_shared() {
        contents.to_topic_entry(standing, batch.summary.entry_bytes + batch.ranges.len() * RANGE_BYTES)
    } else {
        contents.into_partition_entry(standing, batch.summary.entry_bytes)
    }
}
