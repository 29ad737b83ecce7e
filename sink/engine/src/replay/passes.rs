//! Which of an entry's missing objects each pass of a replay rebuilds, and whether they came out as declared.

use std::collections::BTreeMap;
use std::ops;
use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::spec::OnOffsetLoss;
use s3sink_ledger::{self as ledger, Contents, Declaration, Offset, Range};

use super::unfinished::UnfinishedEntry;
use crate::batch::Batch;
use crate::buffer::{BatchConfig, Buffer, Likeness, ReplayPlan};
use crate::context::Context;
use crate::guard::Guard;
use crate::message::Attempt;
use crate::restart::{ReplayOutcome, Restart};
use crate::stop::Stop;
use crate::writer::Ledger;

pub(super) struct Passes {
    /// Its missing objects are those still to write, in the order of their first offsets.
    head: UnfinishedEntry,
    config: Arc<BatchConfig>,
    /// How many of them one pass takes on. It halves whenever a pass does not fit.
    objects_per_pass: usize,
    /// Of the partitions whose ranges are replayed.
    log_starts: BTreeMap<i32, Offset>,
    /// An object was not as declared, and only all of the entry's records can show why.
    reads_all: bool,
    /// An earlier replay of this entry found other records than declared.
    has_differed: bool,
    outcome: ReplayOutcome,
}

/// What becomes of a pass that has read its records.
pub(super) enum PassResult {
    Publish,
    ReadAgain,
}

impl Passes {
    pub fn new(
        mut head: UnfinishedEntry,
        log_starts: BTreeMap<i32, Offset>,
        ledger: &Ledger,
        has_differed: bool,
        context: &mut Context,
    ) -> Result<Self, Restart> {
        let Declaration { standing, contents } = &*head.declaration;
        head.missing.sort_by_key(|&index| (contents.objects[index].first_offset, index));
        let layout = contents.parse_layout();
        if let Some(secret) = layout.as_ref().ok().and_then(|layout| context.settings.keys.lacking(layout)) {
            return Err(Stop::lacks_hash_key(&head.key, secret).into());
        }
        let config = layout.and_then(|layout| shared_config(layout, context));
        let passes = Self {
            config: config.map_err(|cause| ledger::unreadable(&head.key, cause))?,
            objects_per_pass: head.missing.len(),
            log_starts,
            // An object's first offset says nothing of where its other partitions' records begin.
            reads_all: contents.ranges.len() > 1,
            has_differed,
            outcome: ReplayOutcome::new(ledger.live_topic_id.clone(), standing.number),
            head,
        };
        if context.settings.on_offset_loss == OnOffsetLoss::Stop {
            passes.check_retention(ledger)?;
        }
        let objects = passes.head.missing.len();
        tracing::info!(entry = passes.head.key, objects, "replaying a batch that was not wholly published");
        Ok(passes)
    }

    fn check_retention(&self, ledger: &Ledger) -> Result<(), Stop> {
        let Some((range, log_start)) = self.ranges().find(|&(range, log_start)| self.first_offset(range) < log_start)
        else {
            return Ok(());
        };
        let (first_offset, log_start) = (self.first_offset(range), log_start.min(range.end));
        Err(match self.entry().ranges.len() {
            1 => Stop::offset_loss(first_offset, log_start),
            _ => Stop::offset_loss_in_batch(&ledger.name.partition_id(range.partition), first_offset, log_start),
        })
    }

    fn entry(&self) -> &Contents {
        &self.head.declaration.contents
    }

    /// Those that are replayed, each with its log's start.
    fn ranges(&self) -> impl Iterator<Item = (&Range, Offset)> {
        self.entry().ranges.iter().filter_map(|range| Some((range, *self.log_starts.get(&range.partition)?)))
    }

    pub fn config(&self) -> &BatchConfig {
        &self.config
    }

    pub fn is_smallest(&self) -> bool {
        self.current().len() <= 1
    }

    pub fn shrink(&mut self) {
        self.objects_per_pass = self.current().len().div_ceil(2);
    }

    /// The batch of the current pass.
    pub fn open_batch(&self, ledger: &Ledger, attempt: Attempt, context: &mut Context) -> Batch {
        let (clock_ms, plan) = (self.entry().clock_ms, ReplayPlan::new(self.head.declaration.clone(), self.current()));
        let buffer = Buffer::new(self.config.clone(), ledger.name.clone(), ledger.id_suffix(), clock_ms, Some(plan));
        let mut batch = Batch::open(clock_ms, buffer, attempt, context);
        batch.token = self.head.declaration.standing.token.as_str().into();
        batch.sweeps = true;
        batch
    }

    /// What the current pass reads of each partition.
    pub fn reads(&self) -> impl Iterator<Item = (i32, ops::Range<Offset>)> {
        self.ranges().map(|(range, log_start)| (range.partition, self.first_offset(range).max(log_start)..range.end))
    }

    /// Compares what a pass found with what was declared, before any of it is published.
    ///
    /// Compaction only takes records away, and a replica whose cleaner is behind only has more. Both at once mean that
    /// records go elsewhere now, and so could be lost or stored twice.
    pub fn check(&mut self, batch: &Batch, context: &Context) -> Result<PassResult, Restart> {
        let Some(plan) = batch.buffer.as_ref().and_then(|buffer| buffer.plan()) else {
            return Ok(PassResult::ReadAgain);
        };
        let mut differing = self.current().to_vec();
        differing.retain(|&index| plan.likeness(index) != Likeness::Same);
        let Some(&first) = differing.first() else { return Ok(PassResult::Publish) };
        if self.ranges().any(|(range, _)| self.first_offset(range) > range.start) {
            self.reads_all = true;
            return Ok(PassResult::ReadAgain);
        }

        let (declaration, counts) = (self.head.declaration.clone(), batch.summary.counts);
        let entry = &declaration.contents;
        let any = |likeness| (0..entry.objects.len()).any(|index| plan.likeness(index) == likeness);
        let has_fewer = any(Likeness::Fewer);
        let has_refusals = counts.strays > 0 || counts.skipped > entry.skipped;
        // What an object has gained can also hide what it lost with a schema, and then nobody can say how much that is.
        let has_lost = has_fewer || (has_refusals && counts.lacks_schema);
        let is_rerouted = Guard::ReplayComparison.holds()
            && (any(Likeness::Other) || (has_lost && any(Likeness::More)) || (has_fewer && plan.has_undeclared));
        let is_refused = has_fewer && has_refusals;
        // One reading proves little: the topic may have been re-created, or another replica may have taken over midway.
        if (is_rerouted || is_refused) && !self.has_differed {
            return Err(Restart::ReplayDiffered(declaration.standing.token.clone()));
        }
        let key = &entry.objects[first].key;
        if (is_rerouted || is_refused) && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            return Err(Stop::replay_mismatch(key).into());
        }
        if is_rerouted {
            tracing::error!(entry = self.head.key, objects = differing.len(), first = &**key, "objects are left out");
            differing.iter().for_each(|&object| self.outcome.note_short(entry, object, 0));
            differing.sort_unstable();
            self.head.missing.retain(|index| differing.binary_search(index).is_err());
            return self.end_if_done().map(|()| PassResult::ReadAgain);
        }
        differing.retain(|&index| plan.likeness(index) == Likeness::Fewer);
        differing.iter().for_each(|&object| self.outcome.note_short(entry, object, plan.records(object)));
        Ok(PassResult::Publish)
    }

    /// Gives the restart when that was the last pass.
    pub fn end_pass(&mut self) -> Result<(), Restart> {
        self.head.missing.drain(..self.current().len());
        self.end_if_done()
    }

    fn end_if_done(&self) -> Result<(), Restart> {
        if self.head.missing.is_empty() { Err(Restart::Replayed(self.outcome.clone().sorted())) } else { Ok(()) }
    }

    /// The objects of the current pass.
    fn current(&self) -> &[usize] {
        &self.head.missing[..self.objects_per_pass.min(self.head.missing.len())]
    }

    fn first_offset(&self, range: &Range) -> Offset {
        let first = self.current().first().filter(|_| !self.reads_all);
        first.map_or(range.start, |&index| self.entry().objects[index].first_offset)
    }
}

/// A layout has caches, so replays share them.
fn shared_config(layout: Layout, context: &mut Context) -> Result<Arc<BatchConfig>, String> {
    if let Some(config) = context.replay_config.upgrade().filter(|config| config.layout == layout) {
        return Ok(config);
    }
    let config = context.settings.replay_config(layout)?;
    context.replay_config = Arc::downgrade(&config);
    Ok(config)
}
