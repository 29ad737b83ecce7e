//! The board's part in measuring, where the engine's view meets Kafka's.

use std::time::{Duration, Instant};

use s3sink_api::report::Reason;

use super::{Board, State};
use crate::lock;
use crate::measure::Shift;

impl Board {
    pub fn set_fetch_wait(&self, wait: Duration) {
        lock(&self.state).meter.fetch_wait = wait;
    }

    pub fn note_shift(&self, shift: Shift, is_engine_held: bool) {
        let State { meter, engine, ranges, troubles, .. } = &mut *lock(&self.state);
        // A topic that is missing does not hold up the others.
        let missing_topic = Reason::UnknownTopic.to_string();
        let is_held = is_engine_held || troubles.values().flatten().any(|problem| problem.reason != missing_topic);
        let is_behind = (engine.owned.iter().zip(&engine.partitions))
            .any(|(id, partition)| ranges.get(id).is_some_and(|&(start, _)| meter.is_behind(id, partition, start)));
        meter.note_shift(shift, is_held, is_behind, engine.totals.bytes_read, Instant::now());
    }
}
