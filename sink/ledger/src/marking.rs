//! Which periods of a topic's time folders still lack their markers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Marking {
    /// A time in the first period of those that are marked one after another, empty ones too.
    pub next_ms: i64,
    /// The periods that end after its start and by its end get markers only if they hold objects. It ends when markers
    /// were turned on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub earlier_ms: Option<Range<i64>>,
}
