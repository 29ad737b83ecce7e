//! A head that may lack objects.

use std::sync::Arc;

use s3sink_api::spec::Isolation;
use s3sink_ledger::Entry;

use crate::budget::Permit;
use crate::restart::ReplayOutcome;

pub(crate) struct UnfinishedEntry {
    pub entry: Arc<Entry>,
    pub key: String,
    pub isolation: Isolation,
    /// Indexes of its objects.
    pub missing: Vec<usize>,
    _memory: Permit,
}

impl UnfinishedEntry {
    pub fn new(entry: Entry, key: String, memory: Permit) -> Self {
        // A layout that cannot be read is refused if it comes to a replay.
        let isolation = entry.parse_layout().map(|layout| layout.isolation).unwrap_or_default();
        Self { entry: Arc::new(entry), key, isolation, missing: Vec::new(), _memory: memory }
    }

    /// The outcome of not replaying it.
    pub fn give_up(self) -> ReplayOutcome {
        let mut outcome = ReplayOutcome::new(&self.entry);
        self.missing.iter().for_each(|&object| outcome.note_short(&self.entry, object, 0));
        outcome.sorted()
    }
}
