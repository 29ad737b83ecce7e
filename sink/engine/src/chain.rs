//! One ledger, and those of its partitions that this worker owns. A partition's own ledger is the case with one.
//!
//! The partitions share the head, the open batch and the writer. Each has its own reader, health and commits.

mod answers;
mod recovery;
mod report;
mod restarts;

use std::collections::BTreeSet;
use std::time::Duration;

use s3sink_ledger::{LedgerName, PartitionId};

use crate::batch::Batch;
use crate::context::Context;
use crate::guard::Guard;
use crate::ingest::Ingest;
use crate::markers::MarkerWriter;
use crate::message::{ChainSerial, Command};
use crate::partition::{Partition, Partitions, State};
use crate::recover::{HeadLookup, Repair};
use crate::replay::Replay;
use crate::restart::Restart;
use crate::time::Instant;
use crate::watermark::Watermark;
use crate::writer::Ledger;

/// How often the partitions that have no work are visited, for their timers.
const ROUND_EVERY: Duration = Duration::from_secs(1);
const PRUNE_EVERY: Duration = Duration::from_hours(6);

pub(crate) struct Chain {
    pub serial: ChainSerial,
    pub name: LedgerName,
    pub partitions: Partitions,
    pub ingest: Ingest,
    /// Known for as long as some partition goes by it.
    ledger: Option<Ledger>,
    lookup: Option<Lookup>,
    repairs: Vec<Repair>,
    watermark: Watermark,
    markers: MarkerWriter,
    round_at: Instant,
    prunes_at: Instant,
}

struct Lookup {
    head: HeadLookup,
    /// The writer waits for it, and not only partitions that recover.
    is_for_writer: bool,
    heard_at: Instant,
}

impl Chain {
    pub fn new(name: LedgerName, context: &mut Context) -> Self {
        let serial = ChainSerial(context.next_id());
        Self {
            serial,
            name,
            partitions: Partitions::default(),
            ingest: Ingest::new(context.new_attempt(serial, None)),
            ledger: None,
            lookup: None,
            repairs: Vec::new(),
            watermark: Watermark::new(serial, context),
            markers: MarkerWriter::new(serial, context),
            round_at: Instant::START,
            prunes_at: Instant::START,
        }
    }

    /// Those of its partitions that are among these.
    pub fn indexes_in(&self, ids: &BTreeSet<PartitionId>) -> Vec<i32> {
        self.partitions.iter().filter(|partition| ids.contains(&partition.id)).map(|it| it.id.index).collect()
    }

    pub fn replays(&self) -> impl Iterator<Item = &Replay> {
        self.repairs.iter().filter_map(Repair::replay)
    }

    pub fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.ingest.batches().chain(self.replays().map(|replay| &replay.batch))
    }

    /// Each with what `judge` makes of its replay, if it is in one.
    pub fn batches_mut<T>(&mut self, judge: fn(Option<&Replay>) -> T) -> impl Iterator<Item = (&mut Batch, T)> {
        let replayed = self.repairs.iter_mut().filter_map(Repair::replay_mut).map(move |replay| {
            let verdict = judge(Some(replay));
            (&mut replay.batch, verdict)
        });
        self.ingest.batches_mut().map(move |batch| (batch, judge(None))).chain(replayed)
    }

    /// The memory of the records that wait for a batch, by lane.
    pub fn inbox_bytes(&self) -> [usize; 2] {
        let readings = self.partitions.awake().filter_map(|partition| partition.state.reading());
        let replayed = self.replays().flat_map(Replay::readers).map(|reader| reader.feed.memory_bytes());
        [readings.map(|reading| reading.reader.feed.memory_bytes()).sum(), replayed.sum()]
    }

    /// Does all that frees memory or needs none. Gives the partitions that go to another chain.
    pub fn advance(&mut self, context: &mut Context) -> Vec<Partition> {
        if context.now.steady >= self.round_at {
            self.round_at = context.now.steady + ROUND_EVERY;
            self.partitions.wake_all();
        }
        self.partitions.each_awake(|partition| partition.recover_if_rested(context));
        self.advance_lookup(context);
        self.advance_repairs(context);
        if let Err(restart) = self.advance_ingest(context) {
            self.restart_ingest(restart, context);
        }
        self.begin_lookup(context);

        let Self { partitions, ingest, lookup, repairs, .. } = self;
        partitions.each_awake(|partition| {
            partition.committer.advance(context);
            partition.watch(report::pending_work(partition, ingest, lookup.as_ref(), repairs), context);
        });
        self.release(
            &self.partitions.awake_where(|partition| partition.is_due_for_release(context.now.steady)),
            context,
        );
        self.partitions.remove(|state| matches!(state, State::ChangingChain))
    }

    /// Takes more records.
    pub fn collect(&mut self, context: &mut Context) {
        self.repairs.iter_mut().filter_map(Repair::replay_mut).for_each(|replay| replay.collect(context));
        if let Some(ledger) = &self.ledger {
            self.ingest.collect(&mut self.partitions, ledger, context);
        }
        self.partitions.put_idle_to_sleep();
    }

    /// Closes, declares, publishes and spills.
    fn advance_ingest(&mut self, context: &mut Context) -> Result<(), Restart> {
        self.ingest.close_if_due(&mut self.partitions, context);
        self.take_published(context);
        let deadline = self.tend_partitions(context);
        let Self { ledger: Some(ledger), ingest, watermark, markers, partitions, .. } = self else { return Ok(()) };
        if ledger.is_shared() {
            let flowing = partitions.readings().filter(|reading| reading.is_flowing());
            watermark.sample_if_due(ledger, flowing.map(|reading| reading.reader.feed.partition()), context);
            markers.mark(watermark, ledger, context);
            if ingest.writer.queue.is_empty() && markers.take_need_for_entry(ledger, context) {
                ingest.writer.queue_empty_entry(context);
            }
        }
        ingest.writer.advance(ledger, self.lookup.is_some(), deadline, context)?;
        ingest.batches_mut().for_each(|batch| batch.unload(context));
        Ok(())
    }

    fn take_published(&mut self, context: &mut Context) {
        let Some(ledger) = &mut self.ledger else { return };
        let Some(batch) = self.ingest.writer.pop_published(ledger, self.partitions.len(), context) else { return };
        let has_objects = batch.summary.objects > 0;
        for (&index, range) in &batch.ranges {
            let Some(partition) = self.partitions.wake(index) else { continue };
            let Some(reading) = partition.state.reading_mut() else { continue };
            reading.last_batch.take_if(|last| *last == batch.id);
            reading.last_marker.take_if(|last| *last == batch.id);
            if let Some(commit) = ledger.commit(index) {
                partition.committer.want(commit);
            }
            if range.jump.is_some() {
                partition.note_jumps(ledger);
            }
            if has_objects {
                partition.on_published();
            }
        }
        self.markers.on_change();
        // With markers, the ledger of an idle topic grows too.
        if (has_objects || batch.ranges.is_empty()) && context.now.steady >= self.prunes_at {
            self.prunes_at = context.now.steady + PRUNE_EVERY;
            context.commands.extend(ledger.pruning(&context.settings).map(Command::Prune));
        }
    }

    /// Notes how far each is, and restarts those that have ended. Gives the time by which the closed batches must be out.
    fn tend_partitions(&mut self, context: &mut Context) -> Option<Instant> {
        let (ledger, ingest) = (self.ledger.as_mut()?, &mut self.ingest);
        let (mut deadline, mut ended) = (None, Vec::new());
        self.partitions.each_awake(|partition| {
            let (index, own_deadline) = (partition.id.index, partition.deadline);
            let Some(reading) = partition.state.reading_mut() else { return };
            let (is_flowing, has_caught_up) = (reading.is_flowing(), reading.has_caught_up());
            let (stored, read) = (ledger.position(index).map(|position| position.next), reading.reader.position());
            let published = if Guard::ThroughPublished.holds() { stored } else { Some(read) };
            if is_flowing && let Some(through_ms) = published.and_then(|offset| reading.samples.pass(offset)) {
                ledger.news.through_ms.entry(index).and_modify(|ms| *ms = through_ms.max(*ms)).or_insert(through_ms);
            }
            ended.extend(
                ingest.finish(reading, own_deadline.is_some(), ledger, context).map(|restart| (index, restart)),
            );
            deadline = deadline.into_iter().chain(own_deadline.filter(|_| reading.last_batch.is_some())).min();
            if let Some(stored) = stored {
                partition.note_position(stored, read, ledger);
            }
            if is_flowing {
                partition.on_flowing(read, has_caught_up, ledger, context.now.steady);
            }
        });
        let fresh = ended.extract_if(.., |(_, restart)| matches!(restart, Restart::Afresh)).map(|(index, _)| index);
        self.restart(&Vec::from_iter(fresh), Restart::Afresh, context);
        ended.into_iter().for_each(|(index, restart)| self.restart(&[index], restart, context));
        deadline
    }
}
