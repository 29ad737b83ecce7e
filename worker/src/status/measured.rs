//! The board's part in measuring, where the engine's view meets Kafka's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use s3sink_api::report::{Reason, TopicReport};

use super::{Board, State};
use crate::lock;
use crate::measure::{Shift, Survey};

impl Board {
    pub fn set_fetch_wait(&self, wait: Duration) {
        lock(&self.state).meter.fetch_wait = wait;
    }

    pub fn note_shift(&self, shift: Shift, is_engine_held: bool) {
        let State { meter, survey, engine, topics, ranges, troubles, .. } = &mut *lock(&self.state);
        // A topic that is missing does not hold up the others.
        let missing_topic = Reason::UnknownTopic.to_string();
        let is_held = is_engine_held || troubles.values().flatten().any(|problem| problem.reason != missing_topic);
        let is_behind = (engine.owned.iter().zip(&engine.partitions))
            .any(|(id, partition)| ranges.get(id).is_some_and(|&(start, _)| meter.is_behind(id, partition, start)));
        meter.note_shift(shift, is_held, is_behind, engine.totals.bytes_read, Instant::now());
        survey.note_totals(&engine.totals, shift.length.as_secs_f64());
        for partition in engine.partitions.iter().filter(|partition| partition.load.keyed) {
            if let Some(topic) = topics.as_mut().and_then(|topics| topics.get_mut(&partition.topic)) {
                topic.keyed = true;
            }
        }
    }

    pub fn survey<T>(&self, access: impl FnOnce(&mut Survey) -> T) -> T {
        access(&mut lock(&self.state).survey)
    }

    /// The bytes a second that arrive in this worker's partitions of each topic.
    pub fn topic_rates(&self) -> BTreeMap<String, f64> {
        let (state, mut rates) = (lock(&self.state), BTreeMap::<&str, f64>::new());
        for (id, partition) in state.engine.owned.iter().zip(&state.engine.partitions) {
            let mut load = partition.load;
            state.meter.add_arrival(id, &mut load);
            *rates.entry(&*id.topic).or_default() += f64::from(load.arrival * load.bytes_per_offset.unwrap_or(0.0));
        }
        rates.into_iter().map(|(topic, rate)| (topic.to_owned(), rate)).collect()
    }
}

impl State {
    pub(super) fn topics_with_settings(&self) -> Option<BTreeMap<String, TopicReport>> {
        let mut topics = self.topics.clone()?;
        topics.iter_mut().for_each(|(name, topic)| topic.settings = self.survey.settings.get(name).cloned());
        Some(topics)
    }
}
