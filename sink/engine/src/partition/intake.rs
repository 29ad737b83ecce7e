//! What has come in for one partition. All of it costs a few operations for each chunk, and none for a record.

use jiff::Timestamp;
use s3sink_api::report::PartitionLoad;
use s3sink_ledger::Offset;

use crate::message::Input;

/// The sizes of about this many of the latest offsets make up the mean.
const OFFSETS_REMEMBERED: f64 = 10_000.0;

/// It judges by each chunk's totals and its first record.
#[derive(Default)]
pub(super) struct Intake {
    offsets: f64,
    bytes: f64,
    keyed_offsets: f64,
    /// Where the next chunk begins if the last had no gaps.
    expected: Option<Offset>,
    is_at_end: bool,
    /// The offset and timestamp of the first record read since the stored position last moved.
    oldest: Option<(Offset, i64)>,
}

impl Intake {
    pub fn note(&mut self, input: &Input, stored: Option<Offset>) {
        self.is_at_end = matches!(input, Input::Position(..));
        let Input::Records(chunk) = input else { return };
        let Some(first) = chunk.records().next() else { return };
        let gap = self.expected.map_or(0, |expected| first.offset - expected.0).max(0) as f64;
        let offsets = chunk.pushed_records() as f64 + gap.min(OFFSETS_REMEMBERED);
        let kept = (OFFSETS_REMEMBERED / self.offsets).min(1.0);
        self.offsets = self.offsets * kept + offsets;
        self.bytes = self.bytes * kept + chunk.pushed_bytes() as f64;
        self.keyed_offsets = self.keyed_offsets * kept + if first.key.is_some() { offsets } else { 0.0 };
        self.expected = Some(Offset(first.offset + chunk.pushed_records() as i64));
        if self.oldest.is_none_or(|(offset, _)| Some(offset) < stored || Offset(first.offset) < offset) {
            self.oldest = first.timestamp_ms.map(|ms| (Offset(first.offset), ms));
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    pub fn report(&self, stored: Option<Offset>, has_unstored: bool, is_waiting: bool) -> PartitionLoad {
        let oldest = self.oldest.filter(|&(offset, _)| has_unstored || Some(offset) >= stored);
        PartitionLoad {
            bytes_per_offset: (self.offsets > 0.0).then(|| (self.bytes / self.offsets) as f32),
            keyed: self.keyed_offsets > self.offsets / 2.0,
            at_end: self.is_at_end,
            waiting: is_waiting,
            oldest_unstored: oldest.and_then(|(_, ms)| Timestamp::from_millisecond(ms).ok()),
            ..PartitionLoad::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use s3sink_format::record::{Chunk, Record};

    use super::*;

    fn record_at(offset: i64) -> Input {
        let mut chunk = Chunk::default();
        chunk.push(&Record { offset, timestamp_ms: Some(offset), key: Some(&[0; 100]), ..Record::default() });
        Input::Records(chunk)
    }

    #[test]
    fn transaction_markers_are_offsets_without_bytes() {
        let mut intake = Intake::default();
        (0..1_000).for_each(|number| intake.note(&record_at(2 * number), Some(Offset(0))));
        let load = intake.report(Some(Offset(0)), true, false);
        assert_eq!((load.bytes_per_offset.map(f32::round), load.keyed, load.at_end), (Some(50.0), true, false));
    }

    #[test]
    fn a_record_that_is_stored_is_not_the_oldest() {
        let mut intake = Intake::default();
        let oldest = |intake: &Intake, stored| intake.report(Some(Offset(stored)), false, false).oldest_unstored;
        [5, 6].into_iter().for_each(|offset| intake.note(&record_at(offset), Some(Offset(5))));
        assert_eq!((oldest(&intake, 5), oldest(&intake, 7)), (Timestamp::from_millisecond(5).ok(), None));
        intake.note(&record_at(7), Some(Offset(7)));
        assert_eq!(oldest(&intake, 7), Timestamp::from_millisecond(7).ok());
    }
}
