//! An entry that may lack objects.

use std::sync::Arc;

use s3sink_api::spec::Isolation;
use s3sink_ledger::Declaration;

use crate::budget::Permit;
use crate::restart::ReplayOutcome;
use crate::writer::Ledger;

pub(crate) struct UnfinishedEntry {
    pub declaration: Arc<Declaration>,
    pub key: String,
    pub isolation: Isolation,
    pub is_for_table: bool,
    /// Indexes of its objects.
    pub missing: Vec<usize>,
    _memory: Permit,
}

impl UnfinishedEntry {
    pub fn new(declaration: Declaration, key: String, memory: Permit) -> Self {
        // A layout that cannot be read is refused if it comes to a replay.
        let layout = declaration.contents.parse_layout();
        let (isolation, is_for_table) = layout.map(|it| (it.isolation, it.table.is_some())).unwrap_or_default();
        Self { declaration: Arc::new(declaration), key, isolation, is_for_table, missing: Vec::new(), _memory: memory }
    }

    /// The outcome of not replaying it.
    pub fn give_up(self, ledger: &Ledger) -> ReplayOutcome {
        let mut outcome = ReplayOutcome::new(ledger.live_topic_id.clone(), self.declaration.standing.number);
        self.missing.iter().for_each(|&object| outcome.note_short(&self.declaration.contents, object, 0));
        outcome.sorted()
    }
}
