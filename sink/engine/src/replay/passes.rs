//! Which of an entry's missing objects each pass of a replay rebuilds, and whether they came out as declared.

use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::spec::OnOffsetLoss;
use s3sink_ledger::{self as ledger, Declaration, Entry, Offset};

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
    log_start: Offset,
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
        log_start: Offset,
        has_differed: bool,
        context: &mut Context,
    ) -> Result<Self, Restart> {
        let entry = head.entry.clone();
        head.missing.sort_by_key(|&index| (entry.objects[index].first_offset, index));
        let config = entry.parse_layout().and_then(|layout| shared_config(layout, context));
        let config = config.map_err(|cause| ledger::unreadable(&head.key, cause))?;
        let first_offset = head.missing.first().map_or(entry.end, |&index| entry.objects[index].first_offset);
        if first_offset < log_start && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            return Err(Stop::offset_loss(first_offset, log_start.min(entry.end)).into());
        }
        let objects = head.missing.len();
        tracing::info!(entry = head.key, objects, "replaying a batch that was not wholly published");
        let outcome = ReplayOutcome::new(&entry);
        Ok(Self { head, config, objects_per_pass: objects, log_start, reads_all: false, has_differed, outcome })
    }

    pub fn entry(&self) -> &Entry {
        &self.head.entry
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
        let entry = self.entry();
        let declaration = Declaration::of_partition(entry.clone(), ledger.partition.index);
        let plan = ReplayPlan::new(declaration.into(), self.current());
        let (partition, id_suffix) = ((&ledger.partition).into(), ledger.id_suffix.clone());
        let buffer = Buffer::new(self.config.clone(), partition, id_suffix, entry.clock_ms, Some(plan));
        let mut batch = Batch::open(entry.start, entry.clock_ms, buffer, attempt, context);
        batch.token = entry.token.as_str().into();
        batch.sweeps = true;
        batch
    }

    /// Where the current pass begins to read.
    pub fn read_from(&self) -> Offset {
        self.first_offset().max(self.log_start)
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
        if self.first_offset() > self.entry().start {
            self.reads_all = true;
            return Ok(PassResult::ReadAgain);
        }

        let (entry, counts) = (self.head.entry.clone(), batch.summary.counts);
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
            return Err(Restart::ReplayDiffered(entry.token.clone()));
        }
        let key = &entry.objects[first].key;
        if (is_rerouted || is_refused) && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            return Err(Stop::replay_mismatch(entry.start, key).into());
        }
        if is_rerouted {
            tracing::error!(entry = self.head.key, objects = differing.len(), first = &**key, "objects are left out");
            differing.iter().for_each(|&object| self.outcome.note_short(&entry, object, 0));
            differing.sort_unstable();
            self.head.missing.retain(|index| differing.binary_search(index).is_err());
            return self.end_if_done().map(|()| PassResult::ReadAgain);
        }
        differing.retain(|&index| plan.likeness(index) == Likeness::Fewer);
        differing.iter().for_each(|&object| self.outcome.note_short(&entry, object, plan.records(object)));
        Ok(PassResult::Publish)
    }

    /// Gives the restart when that was the last pass.
    pub fn end_pass(&mut self) -> Result<(), Restart> {
        self.head.missing.drain(..self.current().len());
        self.end_if_done()
    }

    fn end_if_done(&mut self) -> Result<(), Restart> {
        if self.head.missing.is_empty() {
            Err(Restart::Replayed(std::mem::take(&mut self.outcome).sorted()))
        } else {
            Ok(())
        }
    }

    /// The objects of the current pass.
    fn current(&self) -> &[usize] {
        &self.head.missing[..self.objects_per_pass.min(self.head.missing.len())]
    }

    fn first_offset(&self) -> Offset {
        let first = self.current().first().filter(|_| !self.reads_all);
        first.map_or(self.entry().start, |&index| self.entry().objects[index].first_offset)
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
