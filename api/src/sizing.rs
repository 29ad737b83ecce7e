//! How many workers a sink needs, and how much memory each of them gets.
//!
//! Connect's worst-case heap for a task is `(partitions / tasks) × flush.size × s3.part.size`, since every record may
//! open its own folder. The plan keeps that bound and tightens it where the partitioner allows. Arithmetic saturates.
//!
//! With `flush.scope: Topic` a worker has a batch for each of its topics, and not for each of its partitions.

use std::num::NonZeroU32;

use crate::S3SinkSpec;
use crate::layout::Layout;
use crate::spec::{Flush, Scope};
use crate::status::PlanStatus;
use crate::units::ByteSize;

/// What a worker needs before it holds any record.
pub const OVERHEAD: ByteSize = ByteSize::from_mib(128);
pub const LEAST_MEMORY: ByteSize = ByteSize::from_mib(128);
/// Limits move in steps, so that one more partition seldom restarts the pods.
pub const LIMIT_STEP: ByteSize = ByteSize::from_mib(64);
/// Of a sink whose partitions are not counted yet, and of one whose memory follows measurement.
pub const FIRST_LIMIT: ByteSize = ByteSize::from_mib(256);

/// What a sink reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub partitions: NonZeroU32,
    /// How many match `kafka.topicPattern`. Until that is known, each partition may be a topic of its own.
    pub matching_topics: Option<NonZeroU32>,
}

impl From<NonZeroU32> for Extent {
    fn from(partitions: NonZeroU32) -> Self {
        Self { partitions, matching_topics: None }
    }
}

/// The size of a sink, with each step that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub partitions: u64,
    pub topics: u64,
    /// The folders that one batch is expected to touch, with `kafkaPartition` as one. `None` is unbounded.
    pub folders: Option<u64>,
    /// Of one batch, counted in the same way.
    pub open_objects: u64,
    /// With `flush.scope: Topic` a partition has no objects of its own, and the next three terms have no part in the plan.
    pub spans_topic: bool,
    pub per_partition: ByteSize,
    /// The partitions that fit in one worker of `maxMemory`.
    pub fit: u64,
    /// The tasks needed at that fit, up to `maxTasks`.
    pub wanted: u64,
    pub tasks: u64,
    pub partitions_per_task: u64,
    pub batches_per_task: u64,
    pub open_objects_per_task: u64,
    pub heap_per_task: ByteSize,
    pub memory_limit: ByteSize,
    /// Connect's bound for the same number of tasks.
    pub worst_case_heap_per_task: ByteSize,
}

/// The terms of a plan that do not depend on the number of tasks.
struct Demand<'a> {
    spec: &'a S3SinkSpec,
    partitions: u64,
    topics: u64,
    records: u64,
    part_size: u64,
    folders: Option<u64>,
}

impl<'a> Demand<'a> {
    fn new(spec: &'a S3SinkSpec, extent: Extent) -> Self {
        let partitions = u64::from(extent.partitions.get());
        let topics = match spec.kafka.topics.len() {
            0 => extent.matching_topics.map_or(partitions, |topics| topics.get().into()),
            listed => listed as u64,
        };
        Self {
            spec,
            partitions,
            topics: topics.min(partitions),
            records: at_least_one(spec.flush.records),
            part_size: spec.s3.part_size.bytes().max(1),
            folders: match &spec.iceberg {
                Some(iceberg) => iceberg.partitions_per_batch(),
                None => Layout::of(spec).folders_per_batch(),
            },
        }
    }

    fn spans_topic(&self) -> bool {
        self.spec.scope() == Scope::Topic
    }

    fn room_bytes(&self) -> u64 {
        self.spec.sizing.max_memory.bytes().saturating_sub(OVERHEAD.bytes())
    }

    fn open_objects_per_batch(&self) -> u64 {
        self.folders.map_or(self.records, |folders| folders.clamp(1, self.records))
    }

    /// Of the fullest of so many tasks. Kafka may give it a partition of every topic.
    fn batches(&self, tasks: u64) -> u64 {
        let share = self.partitions.div_ceil(tasks);
        if self.spans_topic() { share.min(self.topics) } else { share }
    }

    /// Of the fullest of so many tasks.
    fn open_objects(&self, tasks: u64) -> u64 {
        let batches = self.batches(tasks);
        let trees = if self.spec.has_partition_folders() { self.partitions.div_ceil(tasks) } else { batches };
        trees.saturating_mul(self.open_objects_per_batch()).min(batches.saturating_mul(self.records))
    }

    fn per_partition_bytes(&self) -> u64 {
        self.open_objects_per_batch().saturating_mul(self.part_size)
    }

    fn fit(&self) -> u64 {
        (self.room_bytes() / self.per_partition_bytes()).max(1)
    }

    fn wanted(&self) -> u64 {
        self.partitions.div_ceil(self.fit()).min(at_least_one(self.spec.sizing.max_tasks()))
    }

    /// A task that would not lighten the fullest one is not worth running.
    fn useful_tasks(&self) -> u64 {
        if !self.spans_topic() {
            return self.partitions.div_ceil(self.partitions.div_ceil(self.wanted()));
        }
        let most = at_least_one(self.spec.sizing.max_tasks()).min(self.partitions);
        let enough = self.open_objects(most).max(self.room_bytes() / self.part_size);
        (1..most).find(|&tasks| self.open_objects(tasks) <= enough).unwrap_or(most)
    }

    fn plan(&self, tasks: u64) -> Plan {
        let sizing = &self.spec.sizing;
        let partitions_per_task = self.partitions.div_ceil(tasks);
        let heap_per_task = self.open_objects(tasks).saturating_mul(self.part_size);
        let needed = OVERHEAD.bytes().saturating_add(heap_per_task);
        let limit = if sizing.autoscale.is_some() { FIRST_LIMIT } else { round_up_to_step(needed) };
        let worst_case = partitions_per_task.saturating_mul(self.records).saturating_mul(self.part_size);
        Plan {
            partitions: self.partitions,
            topics: self.topics,
            folders: self.folders,
            open_objects: self.open_objects_per_batch(),
            spans_topic: self.spans_topic(),
            per_partition: ByteSize::from_bytes(self.per_partition_bytes()),
            fit: self.fit(),
            wanted: self.wanted(),
            tasks,
            partitions_per_task,
            batches_per_task: self.batches(tasks),
            open_objects_per_task: self.open_objects(tasks),
            heap_per_task: ByteSize::from_bytes(heap_per_task),
            memory_limit: sizing.bound_memory(limit),
            worst_case_heap_per_task: ByteSize::from_bytes(worst_case),
        }
    }
}

impl Plan {
    pub fn new(spec: &S3SinkSpec, extent: impl Into<Extent>) -> Self {
        let demand = Demand::new(spec, extent.into());
        // With autoscale the plan is only where the sink starts.
        let useful = if spec.sizing.autoscale.is_some() { 1 } else { demand.useful_tasks() };
        demand.plan(useful.max(at_least_one(spec.sizing.min_tasks)).min(demand.partitions))
    }

    /// Whether neither `expectedValues` nor a lowered `flush.records` limits the open objects.
    pub fn is_unbounded(&self) -> bool {
        self.folders.is_none() && self.open_objects >= at_least_one(Flush::default().records)
    }

    /// Whether the open objects can outgrow memory. The sink is then healthy, and uses its spool.
    pub fn spools(&self) -> bool {
        OVERHEAD.bytes().saturating_add(self.heap_per_task.bytes()) > self.memory_limit.bytes()
    }
}

impl PlanStatus {
    /// The size to run at. Until a worker has counted the partitions, that is `minTasks` small workers.
    pub fn new(spec: &S3SinkSpec, partitions: Option<NonZeroU32>) -> Self {
        Self::for_extent(spec, partitions.map(Extent::from))
    }

    pub fn for_extent(spec: &S3SinkSpec, extent: Option<Extent>) -> Self {
        let Some(extent) = extent else {
            return Self {
                tasks: spec.sizing.min_tasks,
                partitions_per_task: None,
                heap_per_task: None,
                unbounded_heap: false,
                memory_limit: spec.sizing.bound_memory(FIRST_LIMIT),
            };
        };
        Self::of(&Plan::new(spec, extent))
    }

    /// As [`Self::shared_among`], for a sink whose partitions each have their own batch.
    pub fn with_tasks(self, tasks: i32, partitions: Option<NonZeroU32>) -> Self {
        let share = partitions.map(|count| u64::from(count.get()).div_ceil(at_least_one(tasks)));
        let heap =
            || Some((self.heap_per_task?.bytes() / at_least_one(self.partitions_per_task?)).saturating_mul(share?));
        Self {
            tasks,
            partitions_per_task: share.and_then(|share| share.try_into().ok()),
            heap_per_task: heap().map(ByteSize::from_bytes),
            ..self
        }
    }

    /// The same workers, in another number.
    pub fn shared_among(self, tasks: i32, spec: &S3SinkSpec, extent: Option<Extent>) -> Self {
        let shared = extent.map_or(self, |extent| Self::of(&Demand::new(spec, extent).plan(at_least_one(tasks))));
        Self { tasks, memory_limit: self.memory_limit, ..shared }
    }

    fn of(plan: &Plan) -> Self {
        let count = |number: u64| i32::try_from(number).unwrap_or(i32::MAX);
        Self {
            tasks: count(plan.tasks),
            partitions_per_task: Some(count(plan.partitions_per_task)),
            heap_per_task: Some(plan.heap_per_task).filter(|_| !plan.is_unbounded()),
            unbounded_heap: plan.is_unbounded(),
            memory_limit: plan.memory_limit,
        }
    }
}

pub(crate) fn round_up_to_step(bytes: u64) -> ByteSize {
    ByteSize::from_bytes(bytes.checked_next_multiple_of(LIMIT_STEP.bytes()).unwrap_or(u64::MAX))
}

fn at_least_one(number: impl Into<i64>) -> u64 {
    number.into().max(1).unsigned_abs()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::sink_with;

    fn plan(partitions: u32, changes: Value) -> Plan {
        Plan::new(&sink_with(changes).spec, NonZeroU32::new(partitions).unwrap())
    }

    #[test]
    fn the_sizing_table_holds() {
        let by_field = json!([{"field": {"path": "tenant"}}]);
        let small = json!({
            "partitionBy": by_field, "flush": {"records": 10}, "s3": {"partSize": "5Mi"}, "sizing": {"maxMemory": "256Mi"},
        });
        let table = [
            (3, json!({}), 1, "75Mi", "256Mi", false),
            (48, json!({}), 2, "600Mi", "768Mi", false),
            (48, json!({"partitionBy": [{"time": {"pattern": "yyyy/MM/dd/HH"}}]}), 3, "800Mi", "960Mi", false),
            (6, small, 3, "100Mi", "256Mi", false),
            (9, json!({"partitionBy": by_field, "flush": {"records": 1000}}), 3, "75000Mi", "1Gi", true),
            (3, json!({"sizing": {"minTasks": 5}}), 3, "25Mi", "192Mi", false),
            (3, json!({"sizing": {"minMemory": "512Mi"}}), 1, "75Mi", "512Mi", false),
        ];
        for (partitions, changes, tasks, heap, limit, spools) in table {
            let plan = plan(partitions, changes.clone());
            let found = (plan.tasks, plan.heap_per_task.to_string(), plan.memory_limit.to_string(), plan.spools());
            assert_eq!(found, (tasks, heap.to_owned(), limit.to_owned(), spools), "{partitions} partitions, {changes}");
        }
    }

    #[test]
    fn a_batch_that_spans_a_topic_counts_once_for_its_worker() {
        let hourly = json!([{"time": {"pattern": "yyyy/MM/dd/HH"}}]);
        let tenants = |count: i32| json!([{"field": {"path": "tenant", "expectedValues": count}}]);
        let table = [
            (48, json!({"partitionBy": hourly}), 1, "50Mi", "192Mi"),
            (1000, json!({"partitionBy": hourly, "sizing": {"minTasks": 3}}), 3, "50Mi", "192Mi"),
            (48, json!({"partitionBy": hourly, "kafka": {"topics": ["a", "b", "c"]}}), 1, "150Mi", "320Mi"),
            // Each further worker would have as many open objects as the first.
            (200, json!({"partitionBy": tenants(1000)}), 1, "25000Mi", "1Gi"),
            (3, json!({"partitionBy": tenants(20), "kafka": {"topics": ["a", "b", "c"]}}), 3, "500Mi", "640Mi"),
            // The default folders keep the partitions apart.
            (48, json!({}), 2, "600Mi", "768Mi"),
            (48, json!({"flush": {"records": 10}}), 1, "250Mi", "384Mi"),
        ];
        for (partitions, mut changes, tasks, heap, limit) in table {
            changes["flush"]["scope"] = "Topic".into();
            let plan = plan(partitions, changes.clone());
            let found = (plan.tasks, plan.heap_per_task.to_string(), plan.memory_limit.to_string());
            assert_eq!(found, (tasks, heap.to_owned(), limit.to_owned()), "{partitions} partitions, {changes}");
        }
    }

    #[test]
    fn the_topics_of_a_pattern_are_as_many_as_the_partitions_until_they_are_counted() {
        let changes =
            json!({"kafka": {"topics": null, "topicPattern": ".*"}, "partitionBy": [], "flush": {"scope": "Topic"}});
        let (spec, partitions) = (sink_with(changes).spec, NonZeroU32::new(30).unwrap());
        let heap =
            |topics| Plan::new(&spec, Extent { partitions, matching_topics: NonZeroU32::new(topics) }).heap_per_task;
        assert_eq!([0, 2, 99].map(heap), [750, 50, 750].map(ByteSize::from_mib));
    }

    #[test]
    fn with_tasks_agrees_with_shared_among_in_the_unset_scope() {
        let (spec, partitions) = (sink_with(json!({})).spec, NonZeroU32::new(12));
        let plan = PlanStatus::new(&spec, partitions);
        assert_eq!(plan.with_tasks(5, partitions), plan.shared_among(5, &spec, partitions.map(Extent::from)));
    }

    #[test]
    fn more_workers_share_the_heap_only_if_batches_are_of_one_partition() {
        let heap_of_four = |scope: &str| {
            let spec =
                sink_with(json!({"partitionBy": [], "flush": {"scope": scope}, "sizing": {"autoscale": {}}})).spec;
            let extent = NonZeroU32::new(12).map(Extent::from);
            let plan = PlanStatus::for_extent(&spec, extent).shared_among(4, &spec, extent);
            assert_eq!((plan.tasks, plan.partitions_per_task, plan.memory_limit), (4, Some(3), FIRST_LIMIT));
            plan.heap_per_task.unwrap()
        };
        assert_eq!(["Partition", "Topic"].map(heap_of_four), [75, 25].map(ByteSize::from_mib));
    }

    #[test]
    fn a_new_sink_starts_small() {
        let first = |changes| PlanStatus::new(&sink_with(changes).spec, None);
        assert_eq!(first(json!({"sizing": {"minTasks": 2}})).tasks, 2);
        assert_eq!(first(json!({})).memory_limit, ByteSize::from_mib(256));
        assert_eq!(first(json!({"sizing": {"maxMemory": "160Mi"}})).memory_limit, ByteSize::from_mib(160));
    }

    #[test]
    fn a_heap_that_nothing_bounds_is_shown_as_such() {
        let status = |records: i64| {
            let changes = json!({"partitionBy": [{"field": {"path": "a"}}], "flush": {"records": records}});
            let status = json!(PlanStatus::new(&sink_with(changes).spec, NonZeroU32::new(9)));
            json!([status["heapPerTask"], status["unboundedHeap"]])
        };
        assert_eq!([status(1_000_000), status(1_000)], [json!([null, true]), json!(["75000Mi", null])]);
    }

    #[test]
    fn huge_figures_saturate() {
        let changes = json!({"partitionBy": [{"field": {"path": "a"}}], "flush": {"records": i64::MAX}});
        let plan = plan(u32::MAX, changes);
        assert_eq!((plan.tasks, plan.heap_per_task.bytes()), (4, u64::MAX));
        assert_eq!(plan.memory_limit, ByteSize::from_mib(1024));
    }

    #[test]
    fn every_plan_is_within_bounds_and_wastes_no_task() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..3_000 {
            let min_tasks = random.u64(1..6);
            let max_tasks = random.u64(min_tasks..40);
            let max_memory = ByteSize::from_mib(random.u64(128..9_000));
            let magnitude = random.u32(1..12);
            let partitions = random.u32(1..1 << magnitude);
            let changes = json!({
                "partitionBy": [{"keyHash": {"buckets": random.i32(1..12)}}],
                "flush": {"records": random.i64(1..30)},
                "s3": {"partSize": ByteSize::from_mib(random.u64(5..60))},
                "sizing": {"minTasks": min_tasks, "maxTasks": max_tasks, "maxMemory": max_memory},
            });
            let plan = plan(partitions, changes.clone());
            let context = format!("{changes} gave {plan:?}");
            let share_of = |tasks: u64| plan.partitions.div_ceil(tasks);
            let per_partition = plan.per_partition;
            let fits = |tasks| OVERHEAD.bytes() + share_of(tasks) * per_partition.bytes() <= max_memory.bytes();
            let most_tasks = max_tasks.min(plan.partitions);

            assert!((min_tasks.min(plan.partitions)..=most_tasks).contains(&plan.tasks), "{context}");
            assert!((OVERHEAD..=max_memory).contains(&plan.memory_limit), "{context}");
            assert!(plan.heap_per_task <= plan.worst_case_heap_per_task, "{context}");
            assert_eq!(plan.spools(), !fits(most_tasks), "it spools only if no count fits: {context}");
            let needed = OVERHEAD.bytes() + plan.heap_per_task.bytes();
            assert!(plan.memory_limit.bytes() < needed + LIMIT_STEP.bytes(), "{context}");
            if plan.tasks > min_tasks {
                assert!(!fits(plan.tasks - 1) && share_of(plan.tasks - 1) > share_of(plan.tasks), "{context}");
            }
        }
    }
}
