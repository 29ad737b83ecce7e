//! How many workers a sink needs, and how much memory each of them gets.
//!
//! Connect's worst-case heap for a task is `(partitions / tasks) × flush.size × s3.part.size`, since every record may
//! open its own folder. The plan keeps that bound and tightens it where the partitioner allows. Arithmetic saturates.

use std::num::NonZeroU32;

use crate::S3SinkSpec;
use crate::layout::Layout;
use crate::spec::Flush;
use crate::status::PlanStatus;
use crate::units::ByteSize;

/// What a worker needs before it holds any record.
pub const OVERHEAD: ByteSize = ByteSize::from_mib(128);
pub const LEAST_MEMORY: ByteSize = ByteSize::from_mib(128);
/// Limits move in steps, so that one more partition seldom restarts the pods.
pub const LIMIT_STEP: ByteSize = ByteSize::from_mib(64);
/// Of a sink whose partitions are not counted yet, and of one whose memory follows measurement.
pub const FIRST_LIMIT: ByteSize = ByteSize::from_mib(256);

/// The size of a sink, with each step that led to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plan {
    pub partitions: u64,
    /// The folders that one batch is expected to touch. `None` is unbounded.
    pub folders: Option<u64>,
    pub open_objects: u64,
    pub per_partition: ByteSize,
    /// The partitions that fit in one worker of `maxMemory`.
    pub fit: u64,
    /// The tasks needed at that fit, up to `maxTasks`.
    pub wanted: u64,
    pub tasks: u64,
    pub partitions_per_task: u64,
    pub heap_per_task: ByteSize,
    pub memory_limit: ByteSize,
    /// Connect's bound for the same number of tasks.
    pub worst_case_heap_per_task: ByteSize,
}

impl Plan {
    pub fn new(spec: &S3SinkSpec, partitions: NonZeroU32) -> Self {
        let partitions = u64::from(partitions.get());
        let records = at_least_one(spec.flush.records);
        let part_size = spec.s3.part_size.bytes().max(1);
        let max_memory = spec.sizing.max_memory.bytes();

        let folders = Layout::of(spec).folders_per_batch();
        let open_objects = folders.map_or(records, |folders| folders.clamp(1, records));
        let per_partition = open_objects.saturating_mul(part_size);
        let fit = (max_memory.saturating_sub(OVERHEAD.bytes()) / per_partition).max(1);
        let wanted = partitions.div_ceil(fit).min(at_least_one(spec.sizing.max_tasks()));
        // A task that would not lighten the fullest one is not worth running.
        let useful = partitions.div_ceil(partitions.div_ceil(wanted));
        // With autoscale the plan is only where the sink starts.
        let useful = if spec.sizing.autoscale.is_some() { 1 } else { useful };
        let tasks = useful.max(at_least_one(spec.sizing.min_tasks)).min(partitions);
        let partitions_per_task = partitions.div_ceil(tasks);
        let heap_per_task = partitions_per_task.saturating_mul(per_partition);
        let needed = OVERHEAD.bytes().saturating_add(heap_per_task);
        let limit = if spec.sizing.autoscale.is_some() { FIRST_LIMIT } else { round_up_to_step(needed) };
        let worst_case = partitions_per_task.saturating_mul(records).saturating_mul(part_size);

        Self {
            partitions,
            folders,
            open_objects,
            per_partition: ByteSize::from_bytes(per_partition),
            fit,
            wanted,
            tasks,
            partitions_per_task,
            heap_per_task: ByteSize::from_bytes(heap_per_task),
            memory_limit: spec.sizing.bound_memory(limit),
            worst_case_heap_per_task: ByteSize::from_bytes(worst_case),
        }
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
        let Some(plan) = partitions.map(|partitions| Plan::new(spec, partitions)) else {
            return Self {
                tasks: spec.sizing.min_tasks,
                partitions_per_task: None,
                heap_per_task: None,
                unbounded_heap: false,
                memory_limit: spec.sizing.bound_memory(FIRST_LIMIT),
            };
        };
        let count = |number: u64| i32::try_from(number).unwrap_or(i32::MAX);
        Self {
            tasks: count(plan.tasks),
            partitions_per_task: Some(count(plan.partitions_per_task)),
            heap_per_task: Some(plan.heap_per_task).filter(|_| !plan.is_unbounded()),
            unbounded_heap: plan.is_unbounded(),
            memory_limit: plan.memory_limit,
        }
    }

    /// The same workers, in another number.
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
            let fits = |tasks| OVERHEAD.bytes() + share_of(tasks) * plan.per_partition.bytes() <= max_memory.bytes();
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
