//! Steps that do nothing, so that what they were to hide is stored.

use super::{Evidence, Verdict};
use crate::report::UnmatchedPaths;

const PATHS_NAMED: usize = 10;

pub(super) fn unmatched(evidence: &Evidence<'_>) -> Option<Verdict> {
    let spec = evidence.spec;
    if spec.transforms.is_empty() && spec.output.fields.is_none() {
        return Some(Verdict::Clear);
    }
    let paths = UnmatchedPaths::of_all(evidence.reports.iter().filter_map(|report| report.unmatched_paths.clone()))?;
    Some(paths.advice().map_or(Verdict::Clear, Verdict::Holds))
}

impl UnmatchedPaths {
    pub fn advice(&self) -> Option<String> {
        let describe = |(path, schema): (&str, Option<&str>)| match schema {
            Some(schema) => format!("{path:?} is not in {schema}"),
            None => format!("{path:?} has been in no record"),
        };
        let named = Vec::from_iter(self.each().take(PATHS_NAMED).map(describe));
        let more = self.each().count() - named.len();
        let more = if more > 0 { format!("; and {more} more") } else { String::new() };
        (!named.is_empty()).then(|| {
            format!(
                "Some paths lead to nothing, so their steps may store what they are to hide, or leave out what they are \
                 to keep: {}{more}. Check their spelling and case, their when, and what the steps before them do. For \
                 a step that is meant for only some topics, set its when.",
                named.join("; ")
            )
        })
    }
}
