//! The paths of `transforms` and `output.fields` that have led to nothing.

use serde::{Deserialize, Serialize};

/// Each is named as `transforms[2].drop: user.phone`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UnmatchedPaths {
    /// In no record since the worker started.
    pub never_matched: Vec<String>,
    /// Each with a schema that does not have it.
    pub lacked: Vec<(String, String)>,
}

impl UnmatchedPaths {
    /// The longest that each list gets.
    pub const MOST: usize = 1_024;

    /// Of several that have each seen some of the records.
    pub fn of_all(parts: impl Iterator<Item = Self>) -> Option<Self> {
        parts.reduce(|mut all, part| {
            all.never_matched.retain(|path| part.never_matched.contains(path));
            all.lacked.extend(part.lacked);
            all.lacked.sort();
            all.lacked.dedup_by(|one, other| one.0 == other.0);
            all.lacked.truncate(Self::MOST);
            all
        })
    }

    /// Each path once, with the schema that lacks it, if that is why.
    pub fn each(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        let others = self.never_matched.iter().filter(|path| !self.lacked.iter().any(|(lacked, _)| lacked == *path));
        let lacked = self.lacked.iter().map(|(path, schema)| (path.as_str(), Some(schema.as_str())));
        lacked.chain(others.map(|path| (path.as_str(), None)))
    }
}
