//! The steps of recovery that a chain takes for its partitions together, and following the head as others move it.

use std::time::Duration;

use super::{Chain, Lookup};
use crate::context::Context;
use crate::guard::Guard;
use crate::message::LogState;
use crate::partition::{Partition, State};
use crate::recover::{FoundHead, HeadLookup, Repair};
use crate::replay::Waiter;
use crate::restart::Restart;
use crate::time::Instant;
use crate::writer::Ledger;

/// How long partitions that have their logs wait for the others, so that one look at the ledger and one entry serve all.
const GATHER: Duration = Duration::from_secs(2);

impl Chain {
    pub(super) fn begin_lookup(&mut self, context: &mut Context) {
        if self.lookup.is_some() || self.ingest.writer.is_in_entry() {
            return;
        }
        let now = context.now.steady;
        let is_for_writer = self.ledger.as_ref().is_some_and(|ledger| self.ingest.writer.wants_head(ledger, context));
        let first = self.partitions.awake().filter_map(needs_head).min_by_key(|&(_, _, since)| since);
        let is_gathered = first.is_some_and(|(_, _, since)| {
            now >= since + GATHER || !self.partitions.awake().any(|it| matches!(it.state, State::AskingLog))
        });
        let head = match (&self.ledger, first) {
            _ if !is_for_writer && !is_gathered => return,
            (Some(ledger), _) => HeadLookup::again(ledger, context.new_attempt(self.serial, None), context),
            (None, Some((partition, log, _))) => {
                let may_predate_id =
                    self.name.partition.is_none() || partition.hints.begun_with_id.as_ref() != Some(&log.topic_id);
                let attempt = context.new_attempt(self.serial, None);
                HeadLookup::new(self.name.clone(), log.topic_id.clone(), may_predate_id, attempt)
            }
            (None, None) => return,
        };
        self.partitions.each_awake(|partition| {
            if let State::NeedsHead { log, .. } = &partition.state {
                partition.state = State::FindingHead(log.clone());
            }
        });
        self.lookup = Some(Lookup { head, is_for_writer, heard_at: now });
        self.advance_lookup(context);
    }

    pub(super) fn advance_lookup(&mut self, context: &mut Context) {
        match self.lookup.as_mut().map(|lookup| lookup.head.advance(context)) {
            None | Some(Ok(None)) => {}
            Some(Err(restart)) => self.fail_lookup(restart, context),
            Some(Ok(Some(found))) => {
                self.lookup = None;
                self.on_head(found, context);
            }
        }
    }

    /// The batches of the other partitions outlast a failure that only recovery has met.
    pub(super) fn fail_lookup(&mut self, restart: Restart, context: &mut Context) {
        let is_for_all = self.lookup.take().is_some_and(|it| it.is_for_writer) || matches!(restart, Restart::Stop(_));
        if is_for_all {
            return self.forget_ledger(restart, context);
        }
        self.restart(&self.partitions.awake_where(|it| matches!(it.state, State::FindingHead(_))), restart, context);
    }

    fn on_head(&mut self, FoundHead { ledger: found, mut entry }: FoundHead, context: &mut Context) {
        if !self.adopt(found, context) {
            tracing::warn!(ledger = %self.name, "the ledger has gone back, or is another topic's now");
            return self.forget_ledger(Restart::Afresh, context);
        }
        let Self { ledger: Some(ledger), partitions, ingest, repairs, .. } = self else { return };
        let share = context.draw_share();
        partitions.each_awake(|partition| {
            let State::FindingHead(log) = &partition.state else { return };
            if log.topic_id != ledger.live_topic_id {
                let lacks_id = log.topic_id.is_unknown();
                let restart = if lacks_id { Restart::no_topic_id(&ledger.name.topic) } else { Restart::Afresh };
                partition.restart(restart, false, share, context);
            } else if let Some(number) = partition.place(log.clone(), ledger, &mut ingest.writer, context)
                && repairs.iter().all(|repair| repair.entry != number)
            {
                repairs.push(Repair::new(
                    number,
                    entry.take(),
                    context.new_attempt(self.serial, None),
                    context.now.steady,
                ));
            }
        });
        self.forget_ledger_if_unused(context);
    }

    /// Goes by this head from now on, and restarts every partition that it has moved. Returns whether it can be followed.
    fn adopt(&mut self, found: Ledger, context: &mut Context) -> bool {
        let Some(known) = &mut self.ledger else {
            self.ledger = Some(found);
            return true;
        };
        if found.topic_id != known.topic_id || found.head_number() < known.head_number() {
            return false;
        }
        let is_newer = found.head_number() > known.head_number();
        self.ingest.writer.on_head(is_newer);
        let entry_of = |ledger: &Ledger, index| ledger.declared(index).map(|position| position.entry);
        let next_batch = self.ingest.writer.queue.front();
        let is_compared = |index| {
            Guard::AdoptionComparison.holds()
                && (Guard::ComparisonBeyondBatch.holds() || next_batch.is_some_and(|it| it.ranges.contains_key(&index)))
        };
        let placed = self.partitions.iter().filter(|it| is_newer && it.state.is_placed()).map(|it| it.id.index);
        let moved = Vec::from_iter(placed.filter(|&it| entry_of(known, it) != entry_of(&found, it) && is_compared(it)));
        (known.head, known.head_seen) = (found.head, found.head_seen);
        self.markers.on_change();
        if !moved.is_empty() {
            tracing::info!(ledger = %self.name, partitions = ?moved, "another worker has moved these partitions");
            self.restart(&moved, Restart::Afresh, context);
        }
        true
    }

    pub(super) fn advance_repairs(&mut self, context: &mut Context) {
        for number in Vec::from_iter(self.repairs.iter().map(|repair| repair.entry)) {
            if let Err(restart) = self.advance_repair(number, context) {
                self.end_repair(number, restart, context);
            }
        }
    }

    fn advance_repair(&mut self, number: u64, context: &mut Context) -> Result<(), Restart> {
        let Self { ledger: Some(ledger), partitions, ingest, repairs, .. } = self else { return Ok(()) };
        let Some(repair) = repairs.iter_mut().find(|repair| repair.entry == number) else { return Ok(()) };
        let waiting = partitions.awake().filter(|partition| partition.state.waits_for(number));
        let outcome =
            repair.advance(ledger, waiting.map(|it| Waiter { partition: it.id.index, hints: &it.hints }), context);
        let has_published = repair.replay_mut().is_some_and(|replay| std::mem::take(&mut replay.has_published));
        partitions.each_awake(|partition| {
            let State::Repairing(log, entry) = &partition.state else { return };
            if *entry != number {
                return;
            }
            let index = partition.id.index;
            if matches!(outcome, Ok(true)) {
                partition.confirm_end(log.clone(), ledger, &mut ingest.writer, context);
            } else if let Some((&start, replay)) = repair.starts.get(&index).zip(repair.replay()) {
                let read = replay.readers.get(&index).map_or(start, |(reader, _)| reader.position());
                partition.note_position(start, read, ledger);
                partition.may_need_replay = true;
                if has_published {
                    partition.on_published();
                }
            }
        });
        if outcome? {
            ledger.news.finished.insert(number);
            repairs.retain(|repair| repair.entry != number);
        }
        Ok(())
    }

    /// Restarts all that wait for the entry.
    pub(super) fn end_repair(&mut self, number: u64, restart: Restart, context: &mut Context) {
        self.restart(&self.partitions.awake_where(|partition| partition.state.waits_for(number)), restart, context);
    }
}

fn needs_head(partition: &Partition) -> Option<(&Partition, &LogState, Instant)> {
    if let State::NeedsHead { log, since } = &partition.state { Some((partition, log, *since)) } else { None }
}
