//! What the clients of Kafka and S3 post in the status.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use s3sink_api::report::{Fetches, Reason, Sample, TopicReport, TopicSettings};
use s3sink_kafka::{AdviceObserver, KafkaObserver, ProblemSlot};
use s3sink_ledger::{Fault, PartitionId};
use s3sink_s3::StoreObserver;

use super::StatusRegistry;
use crate::measure::AdviceInputs;

impl KafkaObserver for StatusRegistry {
    fn new_problem_slot(self: Arc<Self>) -> Box<dyn ProblemSlot> {
        self.problem_slot()
    }

    fn set_reached_kafka(&self) {
        self.state.lock().has_reached_kafka = true;
    }

    fn set_topics(&self, mut topics: BTreeMap<String, TopicReport>) {
        let mut state = self.state.lock();
        AdviceInputs::carry_over(&state.topics.take().unwrap_or_default(), &mut topics);
        state.topics = Some(topics);
    }

    fn set_ranges(&self, ranges: BTreeMap<PartitionId, (i64, i64)>) {
        let mut state = self.state.lock();
        state.meter.note_ranges(&ranges, Instant::now());
        state.ranges = ranges;
    }

    fn owned(&self) -> Vec<PartitionId> {
        self.state.lock().engine.owned.clone()
    }
}

impl AdviceObserver for StatusRegistry {
    fn topic_rates(&self) -> BTreeMap<String, f64> {
        let (state, mut rates) = (self.state.lock(), BTreeMap::<&str, f64>::new());
        for (id, partition) in state.engine.owned.iter().zip(&state.engine.partitions) {
            let mut load = partition.load;
            state.meter.add_arrival(id, &mut load);
            *rates.entry(&*id.topic).or_default() += f64::from(load.arrival * load.bytes_per_offset.unwrap_or(0.0));
        }
        rates.into_iter().map(|(topic, rate)| (topic.to_owned(), rate)).collect()
    }

    fn set_topic_settings(&self, topic: &str, settings: Option<TopicSettings>) {
        let known = &mut self.state.lock().advice_inputs.settings;
        match settings {
            Some(settings) => known.insert(topic.to_owned(), settings),
            None => known.remove(topic),
        };
    }

    fn retain_topic_settings(&self, is_kept: &dyn Fn(&str) -> bool) {
        self.state.lock().advice_inputs.settings.retain(|topic, _| is_kept(topic));
    }

    fn set_fetches(&self, fetches: Option<Fetches>) {
        self.state.lock().advice_inputs.fetches = fetches;
    }

    fn set_sample(&self, sample: Option<Sample>) {
        self.state.lock().advice_inputs.sample = sample;
    }
}

impl StoreObserver for StatusRegistry {
    fn count_request(&self, operation: &str) {
        self.metrics.store_requests.with_label_values(&[operation]).inc();
    }

    fn count_error(&self, operation: &str, reason: Reason) {
        self.metrics.store_errors.with_label_values(&[operation, &reason.to_string()]).inc();
    }

    fn new_problem_slot(self: Arc<Self>) -> Box<dyn FnMut(&Fault) + Send> {
        let mut slot = self.problem_slot();
        Box::new(move |fault| slot.raise(fault))
    }
}
