//! Which periods of a topic's time folders still lack their markers.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marking {
    /// A time in the first period of those that are marked one after another, empty ones too.
    pub next_ms: i64,
    /// Runs of periods before that one that hold objects, in order: a time in the first, and the end of the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<(i64, i64)>,
}
