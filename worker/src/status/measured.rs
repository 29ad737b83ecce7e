//! The status registry's part in measuring, where the engine's view meets Kafka's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use s3sink_api::report::{Reason, TopicReport};

use super::{State, StatusRegistry};
use crate::measure::BusySample;

impl StatusRegistry {
    pub fn set_fetch_wait(&self, wait: Duration) {
        self.state.lock().meter.fetch_wait = wait;
    }

    pub fn note_busy_sample(&self, sample: BusySample, is_engine_held: bool) {
        let State { meter, advice_inputs, engine, topics, ranges, problem_slots, .. } = &mut *self.state.lock();
        // A topic that is missing does not hold up the others, and pruning and maintenance hold up none.
        let harmless = [Reason::UnknownTopic, Reason::PruningFailed, Reason::TableMaintenanceFailed]
            .map(|reason| reason.to_string());
        let is_held =
            is_engine_held || problem_slots.values().flatten().any(|problem| !harmless.contains(&problem.reason));
        let is_behind = (engine.owned.iter().zip(&engine.partitions))
            .any(|(id, partition)| ranges.get(id).is_some_and(|&(start, _)| meter.is_behind(id, partition, start)));
        meter.note_busy_sample(sample, is_held, is_behind, engine.totals.bytes_read, Instant::now());
        advice_inputs.note_totals(&engine.totals, sample.length.as_secs_f64());
        for partition in engine.partitions.iter().filter(|partition| partition.load.keyed) {
            if let Some(topic) = topics.as_mut().and_then(|topics| topics.get_mut(&partition.topic)) {
                topic.keyed = true;
            }
        }
    }
}

impl State {
    pub(super) fn topics_with_settings(&self) -> Option<BTreeMap<String, TopicReport>> {
        let mut topics = self.topics.clone()?;
        topics.iter_mut().for_each(|(name, topic)| topic.settings = self.advice_inputs.settings.get(name).cloned());
        Some(topics)
    }
}
