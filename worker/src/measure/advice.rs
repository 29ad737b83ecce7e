//! What a worker remembers of its topics and its objects, for advice.

use std::collections::BTreeMap;

use jiff::Timestamp;
use s3sink_api::report::{Fetches, Growth, Objects, Sample, TopicReport, TopicSettings, Totals};

/// When the counts cover this long they are halved, so that the past fades.
const OBJECTS_SECONDS: f64 = 7_200.0;

#[derive(Default)]
pub struct AdviceInputs {
    pub settings: BTreeMap<String, TopicSettings>,
    pub fetches: Option<Fetches>,
    pub sample: Option<Sample>,
    pub objects: Objects,
    counted: Totals,
}

impl AdviceInputs {
    pub fn note_totals(&mut self, totals: &Totals, seconds: f64) {
        let objects = &mut self.objects;
        add_new(&mut objects.sizes, &totals.object_sizes, &self.counted.object_sizes);
        add_new(&mut objects.flushes, &totals.flushes, &self.counted.flushes);
        objects.seconds += seconds;
        if objects.seconds >= OBJECTS_SECONDS {
            let counts = objects.sizes.values_mut().chain(objects.flushes.values_mut());
            counts.chain([&mut objects.seconds]).for_each(|count| *count /= 2.0);
        }
        self.counted.clone_from(totals);
    }

    /// Adds to a new look at the topics what only the last one can tell.
    pub fn carry_over(before: &BTreeMap<String, TopicReport>, topics: &mut BTreeMap<String, TopicReport>) {
        for (topic, before) in topics.iter_mut().filter_map(|(name, topic)| Some((topic, before.get(name)?))) {
            topic.keyed = before.keyed;
            topic.grew = if topic.partitions > before.partitions {
                Some(Growth { from: before.partitions, at: Timestamp::now() })
            } else {
                before.grew.filter(|growth| growth.from < topic.partitions)
            };
        }
    }
}

fn add_new<K: Ord + Clone>(sums: &mut BTreeMap<K, f64>, counts: &BTreeMap<K, u64>, counted: &BTreeMap<K, u64>) {
    for (key, count) in counts {
        *sums.entry(key.clone()).or_default() += count.saturating_sub(counted.get(key).copied().unwrap_or(0)) as f64;
    }
}
