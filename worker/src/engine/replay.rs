//! Finishing a batch that was declared but not wholly published.

use std::sync::Arc;

use s3sink_api::spec::OnOffsetLoss;

use super::batch::Batch;
use super::context::{Context, Turn};
use super::exit::Exit;
use super::ledger::{self, Entry, Shortfall};
use super::message::{File, LogState};
use super::publish::Ledger;
use crate::buffer::{Buffer, Pinned, Rules};

pub(super) struct Replay {
    entry: Arc<Entry>,
    file: File,
    pub rules: Arc<Rules>,
    /// The objects still to write, in the order of their first offsets.
    missing: Vec<usize>,
    /// How many of them one pass takes on. It halves whenever a pass does not fit.
    pass_objects: usize,
    log_start: i64,
    shortfall: Vec<Shortfall>,
    _turn: Turn,
}

pub(super) struct Replayed {
    pub token: String,
    pub shortfall: Vec<Shortfall>,
}

impl Replay {
    pub fn new(
        entry: Arc<Entry>,
        file: File,
        mut missing: Vec<usize>,
        log: &LogState,
        turn: Turn,
        context: &Context,
    ) -> Result<Self, Exit> {
        missing.sort_by_key(|&index| (entry.objects[index].first_offset, index));
        let rules = entry.parse_layout().and_then(|layout| context.settings.replay_rules(layout));
        let rules = rules.map_err(|cause| ledger::unreadable(&file.key, cause))?;
        let first_offset = missing.first().map_or(entry.end, |&index| entry.objects[index].first_offset);
        if entry.end > log.end {
            return Err(Exit::beyond_log(entry.end, log.end));
        }
        if first_offset < log.start && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            return Err(Exit::offset_loss(first_offset, log.start.min(entry.end)));
        }
        tracing::info!(entry = file.key, objects = missing.len(), "replaying a batch that was not wholly published");
        let pass_objects = missing.len();
        Ok(Self { entry, file, rules, missing, pass_objects, log_start: log.start, shortfall: Vec::new(), _turn: turn })
    }

    pub fn start(&self) -> i64 {
        self.entry.start
    }

    pub fn end(&self) -> i64 {
        self.entry.end
    }

    fn pass(&self) -> &[usize] {
        &self.missing[..self.pass_objects.min(self.missing.len())]
    }

    pub fn can_shrink(&self) -> bool {
        self.pass().len() > 1
    }

    pub fn shrink(&mut self) {
        self.pass_objects = self.pass().len().div_ceil(2);
    }

    /// The batch of the next pass, and the offset from which it reads.
    pub fn open_pass(&self, ledger: &Ledger, context: &mut Context) -> (Batch, i64) {
        let (entry, pinned) = (&self.entry, Pinned::new(self.entry.clone(), self.pass()));
        let (partition, id_suffix) = (ledger.partition.clone(), ledger.id_suffix.clone());
        let buffer = Buffer::new(self.rules.clone(), partition, id_suffix, entry.clock_ms, Some(pinned));
        let mut batch = Batch::open(entry.start, entry.clock_ms, buffer, context);
        batch.token = entry.token.as_str().into();
        batch.sweeps = true;
        let first_offset = self.pass().first().map_or(entry.end, |&index| entry.objects[index].first_offset);
        (batch, first_offset.max(self.log_start))
    }

    /// Compares what a pass found with what was declared, before any of it is published.
    pub fn check_pass(&mut self, batch: &Batch, context: &Context) -> Result<(), Exit> {
        let mut found = vec![0; self.entry.objects.len()];
        for (index, records) in batch.buffer.iter().flat_map(|buffer| buffer.replayed_objects()) {
            found[index] = records;
        }
        let short = self.pass().iter().filter(|&&index| found[index] < self.entry.objects[index].records);
        let short: Vec<_> = short.map(|&object| Shortfall { object, records: found[object] }).collect();
        let Some(first) = short.first() else { return Ok(()) };

        // Compaction only takes records away. Records that are there but go elsewhere now would be lost silently.
        let counts = batch.summary.counts;
        let has_changed = counts.strays > 0 || counts.skipped > self.entry.skipped;
        let key = &self.entry.objects[first.object].key;
        if has_changed && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            return Err(Exit::replay_mismatch(self.entry.start, key));
        }
        tracing::warn!(
            entry = self.file.key,
            objects = short.len(),
            first = &**key,
            "Kafka no longer has every record of this batch"
        );
        self.shortfall.extend(short);
        Ok(())
    }

    /// Gives the exit when that was the last pass.
    pub fn end_pass(&mut self) -> Result<(), Exit> {
        self.missing.drain(..self.pass().len());
        if !self.missing.is_empty() {
            return Ok(());
        }
        self.shortfall.sort_by_key(|short| short.object);
        Err(Exit::Replayed(Replayed {
            token: self.entry.token.clone(),
            shortfall: std::mem::take(&mut self.shortfall),
        }))
    }
}
