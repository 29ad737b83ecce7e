//! Dropping work. A batch is dropped whole, so a partition that is in one takes the others' reading with it.

use s3sink_ledger::{Kind, Offset};

use super::Chain;
use crate::batch::{Batch, Stage};
use crate::context::Context;
use crate::ingest::Ingest;
use crate::markers::MarkerWriter;
use crate::partition::{Partition, State};
use crate::recover::Repair;
use crate::replay::Replay;
use crate::restart::Restart;
use crate::watermark::Watermark;

impl Chain {
    pub(super) fn restart(&mut self, indexes: &[i32], mut restart: Restart, context: &mut Context) {
        if indexes.is_empty() {
            return;
        }
        let (share, loses_batches) = (context.draw_share(), self.is_any_in_batch(indexes, |_| true));
        for &index in indexes {
            let Some((partition, is_in_batch)) = self.drop_work(index, context) else { continue };
            partition.restart(restart.clone(), is_in_batch, share, context);
            if let Restart::Replayed(outcome) = &mut restart {
                outcome.lost_records = 0;
            }
        }
        self.tidy(loses_batches, context);
    }

    /// For a failure of the batches. A stop is only for the partitions of the one that was being published.
    pub(super) fn restart_ingest(&mut self, restart: Restart, context: &mut Context) {
        let first = self.ingest.writer.queue.front().filter(|_| matches!(restart, Restart::Stop(_)));
        let is_struck = |index: &i32| first.is_none_or(|batch| batch.ranges.contains_key(index));
        let struck = Vec::from_iter(self.ingesting().into_iter().filter(is_struck));
        let attempt = self.ingest.writer.attempt;
        self.restart(&struck, restart, context);
        self.tidy(self.ingest.writer.attempt == attempt, context);
    }

    /// Restarts all that go by the ledger as it is known.
    pub(super) fn forget_ledger(&mut self, restart: Restart, context: &mut Context) {
        let users = self.partitions.iter().filter(|partition| partition.state.needs_ledger());
        self.restart(&Vec::from_iter(users.map(|partition| partition.id.index)), restart, context);
        self.tidy(true, context);
    }

    /// A batch that is declared is still published if it has other partitions.
    pub fn release(&mut self, indexes: &[i32], context: &mut Context) {
        if indexes.is_empty() {
            return;
        }
        let loses_batches = self.is_any_in_batch(indexes, |batch| batch.stage != Stage::Publishing);
        for &index in indexes {
            if let Some((partition, _)) = self.drop_work(index, context) {
                partition.release(context);
            }
        }
        self.partitions.remove(|state| matches!(state, State::Released));
        self.tidy(loses_batches, context);
    }

    fn is_any_in_batch(&self, indexes: &[i32], test: impl Fn(&Batch) -> bool) -> bool {
        let mut readings = indexes.iter().filter_map(|&index| self.partitions.get(index)?.state.reading());
        readings.any(|reading| self.ingest.batches_of(reading).any(&test))
    }

    fn ingesting(&self) -> Vec<i32> {
        self.partitions.readings().map(|reading| reading.reader.feed.partition()).collect()
    }

    /// Keeps what the partition must still know, and says whether it was past recovery. The caller sets its next state.
    fn drop_work(&mut self, index: i32, context: &mut Context) -> Option<(&mut Partition, bool)> {
        let partition = self.partitions.wake(index)?;
        let Some(ledger) = &self.ledger else { return Some((partition, false)) };
        let (missed, held_since) = match &mut partition.state {
            State::Ingesting(reading) => {
                reading.reader.feed.stop(context);
                let batches = || self.ingest.batches_of(reading);
                partition.may_need_replay = batches().any(Batch::is_declared);
                let has_cut = batches().any(|it| it.ranges.get(&index).is_some_and(|range| range.kind == Kind::LogCut));
                (has_cut.then_some(Offset::MAX).or(reading.reader.missed()), self.ingest.held_since(reading))
            }
            &mut State::Repairing(_, entry) => {
                let Some(repair) = self.repairs.iter().find(|repair| repair.entry == entry) else {
                    return Some((partition, false));
                };
                let cut = repair.cut.contains(&index).then_some(Offset::MAX);
                let replay = repair.replay();
                let missed = cut.or(replay.and_then(|replay| replay.readers.get(&index)?.0.missed()));
                if let Some(&start) = repair.starts.get(&index) {
                    partition.note_position(start, start, ledger);
                }
                if missed.is_none() && replay.is_none() {
                    return Some((partition, false));
                }
                // It may have seen a cut, and joined a replay that had begun without knowing.
                let known = partition.hints.missed.as_ref().filter(|(id, _)| *id == ledger.live_topic_id);
                (missed.or(known.map(|&(_, offset)| offset)), replay.and_then(Replay::held_since))
            }
            _ => return Some((partition, false)),
        };
        partition.hints.missed = missed.map(|offset| (ledger.live_topic_id.clone(), offset));
        partition.dropped_since = partition.dropped_since.or(held_since);
        Some((partition, true))
    }

    /// Drops the batches if they are lost, and whatever else no partition waits for any more.
    fn tidy(&mut self, loses_batches: bool, context: &mut Context) {
        if loses_batches {
            let share = context.draw_share();
            for index in self.ingesting() {
                if let Some((partition, _)) = self.drop_work(index, context) {
                    partition.restart(Restart::Afresh, true, share, context);
                }
            }
        }
        if self.partitions.readings().next().is_none() {
            self.drop_batches(context);
        }
        let is_unwanted = |repair: &mut Repair| !self.partitions.awake().any(|it| it.state.waits_for(repair.entry));
        for mut repair in self.repairs.extract_if(.., is_unwanted) {
            if let Some(replay) = repair.replay_mut() {
                replay.abandon(context);
            }
        }
        self.forget_ledger_if_unused(context);
    }

    /// The next recovery then finds it anew, which it must if the topic has another id by then.
    pub(super) fn forget_ledger_if_unused(&mut self, context: &mut Context) {
        if !self.partitions.iter().any(|partition| partition.state.needs_ledger()) {
            (self.ledger, self.lookup) = (None, None);
            self.watermark = Watermark::new(self.serial, context);
            self.markers = MarkerWriter::new(self.serial, context);
            self.drop_batches(context);
        }
    }

    fn drop_batches(&mut self, context: &mut Context) {
        self.ingest.batches_mut().for_each(|batch| batch.abandon(context));
        self.ingest = Ingest::new(context.new_attempt(self.serial, None));
    }
}
