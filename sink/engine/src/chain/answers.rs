//! Takes what comes in for a chain to the part of it that is waiting for that.

use s3sink_ledger::{Fault, TopicId};

use super::Chain;
use crate::context::Context;
use crate::message::{
    Attempt, BatchAnswer, ChainAnswer, HighWatermarks, Input, Lane, LogState, RepairAnswer, StreamId,
};
use crate::partition::State;
use crate::recover::Repair;
use crate::restart::Restart;
use crate::time::Instant;
use crate::writer::Ledger;

impl Chain {
    /// Returns the lane, if the input is for a current reading.
    pub fn accept(&mut self, stream: StreamId, input: Input, now: Instant) -> Option<Lane> {
        if let Some(partition) = self.partitions.get_mut(stream.partition) {
            partition.on_input(&input, now);
        }
        let replayed =
            self.repairs.iter_mut().filter_map(|it| Some(&mut it.replay_mut()?.readers.get_mut(&stream.partition)?.0));
        let ingested = self.partitions.wake(stream.partition).and_then(|it| Some(&mut it.state.reading_mut()?.reader));
        let reader = ingested.into_iter().chain(replayed).find(|reader| reader.feed.is_reading(stream))?;
        reader.feed.accept(input, now);
        Some(reader.feed.lane())
    }

    /// `id` is what the topic's name stands for now, if anything.
    pub fn on_topic(&mut self, id: Option<&TopicId>, context: &mut Context) {
        self.check_topic(id, context);
        self.partitions.iter_mut().for_each(|partition| partition.on_topic(id, context));
    }

    pub fn on_answer(&mut self, attempt: Attempt, answer: ChainAnswer, context: &mut Context) {
        if let ChainAnswer::Batch(_, BatchAnswer::TopicChecked(id))
        | ChainAnswer::Repair(RepairAnswer::Log(_, LogState { topic_id: id, .. })) = &answer
            && (attempt == self.ingest.writer.attempt || self.repairs.iter().any(|repair| repair.attempt == attempt))
            && self.ledger.as_ref().is_some_and(|ledger| !ledger.is_for(id))
        {
            return self.on_topic(Some(id), context);
        }
        match answer {
            ChainAnswer::Log(log) => self.on_log(attempt, log, context),
            ChainAnswer::Committed => {
                let partition = attempt.partition.and_then(|index| self.partitions.get_mut(index));
                if let Some(partition) = partition.filter(|it| it.committer.attempt == attempt) {
                    partition.committer.on_committed();
                }
            }
            ChainAnswer::Lookup(answer) => {
                let Some(lookup) = self.lookup.as_mut().filter(|lookup| lookup.head.attempt == attempt) else { return };
                lookup.heard_at = context.now.steady;
                if let Err(restart) = lookup.head.on_answer(answer, context) {
                    self.fail_lookup(restart, context);
                }
            }
            ChainAnswer::Batch(id, answer) if attempt == self.ingest.writer.attempt => {
                if let Some(ledger) = &self.ledger
                    && let Err(restart) = self.ingest.on_answer(id, answer, &mut self.partitions, ledger, context)
                {
                    self.restart_ingest(restart, context);
                }
            }
            ChainAnswer::Batch(id, answer) => self.in_repair(attempt, context, |repair, _, context| {
                repair.replay_mut().map_or(Ok(()), |replay| replay.on_answer(id, answer, context))
            }),
            ChainAnswer::Repair(answer) => {
                self.in_repair(attempt, context, |repair, ledger, context| repair.on_answer(answer, ledger, context));
            }
            ChainAnswer::HighWatermarks(sample) if attempt == self.watermark.attempt => {
                self.on_sample(&sample, context.now.steady)
            }
            ChainAnswer::Marking(answer) if attempt == self.markers.attempt => {
                if let Some(ledger) = &mut self.ledger {
                    self.markers.on_answer(answer, ledger, context);
                }
            }
            ChainAnswer::HighWatermarks(_) | ChainAnswer::Marking(_) => {}
        }
    }

    pub fn on_fault(&mut self, attempt: Attempt, fault: Fault, context: &mut Context) {
        if let Some(index) = attempt.partition {
            let Some(partition) = self.partitions.get_mut(index) else { return };
            if partition.committer.attempt == attempt {
                partition.committer.on_fault(&fault, partition.deadline.is_some(), context);
            } else if partition.awaits_log(attempt.id) {
                self.restart(&[index], fault.into(), context);
            }
        } else if attempt == self.ingest.writer.attempt {
            self.restart_ingest(fault.into(), context);
        } else if self.lookup.as_ref().is_some_and(|lookup| lookup.head.attempt == attempt) {
            self.fail_lookup(fault.into(), context);
        } else if attempt == self.watermark.attempt {
            self.watermark.on_fault(&fault, context);
        } else if attempt == self.markers.attempt {
            self.markers.on_fault(&fault, context);
        } else {
            self.in_repair(attempt, context, |_, _, _| Err(fault.into()));
        }
    }

    fn check_topic(&mut self, id: Option<&TopicId>, context: &mut Context) {
        if self.ledger.as_ref().is_some_and(|ledger| id.is_none_or(|id| !ledger.is_for(id))) {
            tracing::warn!(partition = %self.name, "the topic is deleted or has another id");
            self.forget_ledger(Restart::Afresh, context);
        }
    }

    fn on_log(&mut self, attempt: Attempt, log: LogState, context: &mut Context) {
        let is_awaited = |&index: &i32| self.partitions.get(index).is_some_and(|it| it.awaits_log(attempt.id));
        let Some(index) = attempt.partition.filter(is_awaited) else { return };
        self.check_topic(Some(&log.topic_id), context);
        let Some(partition) = self.partitions.get_mut(index) else { return };
        partition.on_topic(Some(&log.topic_id), context);
        match (&partition.state, &mut self.ledger) {
            (State::AskingLog, _) => partition.on_log(log, context),
            (State::ConfirmingEnd(first), Some(ledger)) if first.topic_id == log.topic_id => {
                let log = LogState { end: log.end, ..first.clone() };
                partition.resume(&log, ledger, &mut self.ingest.writer, context);
            }
            (State::ConfirmingEnd(_), _) => self.restart(&[index], Restart::Afresh, context),
            _ => {}
        }
    }

    fn on_sample(&mut self, sample: &HighWatermarks, now: Instant) {
        let ledger = self.ledger.as_ref().filter(|ledger| ledger.live_topic_id == sample.topic_id);
        let Some((ledger, at_ms)) = ledger.zip(self.watermark.on_sampled(ledger.map(|_| sample.partitions))) else {
            return;
        };
        self.markers.on_change();
        for (&index, &end) in &sample.ends {
            // A log that ends below what is stored was cut, or has a new leader that is behind.
            let is_sound = ledger.position(index).is_some_and(|position| end >= position.next);
            if is_sound && let Some(reading) = self.partitions.wake(index).and_then(|it| it.state.reading_mut()) {
                reading.samples.note(at_ms, end);
                reading.sampled_at = now;
            }
        }
    }

    fn in_repair(
        &mut self,
        attempt: Attempt,
        context: &mut Context,
        step: impl FnOnce(&mut Repair, &Ledger, &mut Context) -> Result<(), Restart>,
    ) {
        let repair = self.repairs.iter_mut().find(|repair| repair.attempt == attempt);
        let Some((repair, ledger)) = repair.zip(self.ledger.as_ref()) else { return };
        repair.heard_at = context.now.steady;
        if let Err(restart) = step(repair, ledger, context) {
            let entry = repair.entry;
            self.end_repair(entry, restart, context);
        }
    }
}
