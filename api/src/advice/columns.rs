//! Columns that readers of the bucket will stumble over.

use std::time::Duration;

use super::{Evidence, Verdict};
use crate::autoscale::has_lasted;
use crate::layout::Layout;
use crate::report::TypeChange;

/// After this, the advisor alone remembers the change.
const CHANGE_IS_NEWS: Duration = Duration::from_secs(3_600);

/// The objects stay as they are, so no evidence can clear this.
pub(super) fn type_changed(evidence: &Evidence<'_>) -> Option<Verdict> {
    let changes = evidence.reports.iter().flat_map(|report| &report.type_changes);
    let latest = changes.max_by_key(|change| change.at)?;
    (!has_lasted(latest.at, CHANGE_IS_NEWS, evidence.now)).then(|| Verdict::Holds(latest.advice()))
}

pub(super) fn unportable(evidence: &Evidence<'_>) -> Option<Verdict> {
    Some(Layout::of(evidence.spec).unportable_columns().map_or(Verdict::Clear, Verdict::Holds))
}

impl TypeChange {
    pub fn advice(&self) -> String {
        let Self { topic, folder, column, from, to, others, .. } = self;
        let others = if others.is_empty() { String::new() } else { format!(" The columns {others:?} differ too.") };
        let (cause, fix) = match self.is_misfit {
            true => ("a value did not fit its type and was kept as text", "have the producer send it as text"),
            false => ("the schema changed", "give a field a new name when its type changes"),
        };
        format!(
            "The column {column:?} of topic {topic} is {from} in some objects of the folder {folder:?} and {to} in others, \
             because {cause}.{others} An engine that reads them together may fail or round. Read each type apart in that \
             folder, and {fix}."
        )
    }
}
