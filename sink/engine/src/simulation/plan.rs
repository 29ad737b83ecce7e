//! What kind of run a seed gives. Each run has only some of the troubles, so that none always hides another.

use fastrand::Rng;
use s3sink_api::spec::StartFrom;

pub const MOST_WORKERS: usize = 5;

#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub scopes: Scopes,
    /// The step of the storm at which the spec is edited.
    pub switches_at: Option<usize>,
    pub markers: Option<Markers>,

    /// The names that the sink selects, whether or not their topics exist.
    pub topics: usize,
    /// The most that a topic is created with.
    pub partitions: usize,
    pub workers: usize,
    pub steps: usize,
    pub steps_per_fault: u32,
    pub requests_per_fault: u32,
    /// The cleaner of such a replica is behind.
    pub reads_per_lagging_replica: u32,
    pub tenants: u32,
    pub burst: usize,

    pub start: StartFrom,
    pub selects_by_pattern: bool,
    /// Values name one of several schemas in a registry.
    pub has_schemas: bool,
    pub has_side_files: bool,
    /// Each spec may have a filter, and steps that edit.
    pub has_transforms: bool,
    pub forwards: bool,
    /// The default policies, for bad records and tombstones.
    pub stops_at_records: bool,
    pub continues_after_loss: bool,
    pub rival: Option<Rival>,
    /// Someone applies the documented fix to each stop.
    pub has_user: bool,

    pub changes_topics: bool,
    /// The first topics have no id until the cluster is upgraded.
    pub lacks_ids: bool,
    pub retention_overtakes: bool,
    pub cuts_logs: bool,
    /// No record is taken away in such a run: counts and hashes cannot tell what both at once have done.
    pub reroutes: bool,
    pub meddles_with_offsets: bool,
    pub plants_objects: bool,
    pub has_outages: bool,
    /// In an outage the store says nothing, and answers it all afterwards.
    pub store_hangs: bool,
    pub has_faulty_disks: bool,
    pub removes_schema: bool,
    /// The registry never gives one schema, even in the calm.
    pub withholds_schema: bool,
}

/// The `flush.scope` of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scopes {
    Partition,
    Topic,
    /// From the one to the other.
    Switch,
}

/// With markers, all of a run's specs have the same time folders.
#[derive(Clone, Copy, Debug)]
pub struct Markers {
    pub period_ms: i64,
    pub grace_ms: i64,
    pub goes_by_wall_clock: bool,
    pub is_time_first: bool,
}

/// A second sink with the same topics and prefix.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rival {
    Intruder,
    /// It adopts the first, which is deleted.
    Heir,
}

impl Plan {
    pub fn draw(scopes: Scopes, random: &mut Rng) -> Self {
        use StartFrom::*;
        let (is_large, has_schemas, reroutes) = (one_in(random, 25), one_in(random, 4), one_in(random, 8));
        let plan = Self {
            scopes,
            switches_at: None,
            markers: None,
            has_transforms: false,
            topics: pick(random, &[1, 1, 2, 3]),
            partitions: if is_large { 16 } else { random.usize(1..=4) },
            workers: pick(random, &[1, 1, 2, 2, 2, 3, 3, 4, MOST_WORKERS]),
            steps: random.usize(200..900),
            steps_per_fault: pick(random, &[6, 20, 80]),
            requests_per_fault: pick(random, &[8, 30, 200]),
            reads_per_lagging_replica: 6,
            tenants: pick(random, &[2, 8, 30]),
            burst: pick(random, &[3, 10, 10, 60]),
            start: pick(random, &[Earliest, Earliest, Earliest, Earliest, Latest, Latest, Timestamp, Committed]),
            selects_by_pattern: random.bool(),
            has_schemas,
            has_side_files: one_in(random, 8),
            forwards: one_in(random, 3),
            stops_at_records: one_in(random, 5),
            continues_after_loss: one_in(random, 3),
            rival: one_in(random, 6).then(|| pick(random, &[Rival::Intruder, Rival::Heir])),
            has_user: random.bool(),
            changes_topics: one_in(random, 3),
            lacks_ids: one_in(random, 6),
            retention_overtakes: !reroutes && one_in(random, 3),
            cuts_logs: !reroutes && one_in(random, 4),
            reroutes,
            meddles_with_offsets: one_in(random, 3),
            plants_objects: one_in(random, 8),
            has_outages: one_in(random, 8),
            store_hangs: random.bool(),
            has_faulty_disks: one_in(random, 3),
            removes_schema: has_schemas && !reroutes && !one_in(random, 4),
            withholds_schema: has_schemas && one_in(random, 6),
        };
        let has_transforms = one_in(random, 3);
        // These come last, so that a seed has the same troubles in every scope.
        Self {
            switches_at: (scopes == Scopes::Switch).then(|| random.usize(..plan.steps * 3 / 4)),
            markers: (scopes != Scopes::Partition && one_in(random, 3)).then(|| Markers::draw(random)),
            has_transforms,
            ..plan
        }
    }
}

impl Scopes {
    pub const ALL: [Self; 3] = [Self::Partition, Self::Topic, Self::Switch];
}

impl Markers {
    /// A leap of the clock by an hour makes a marker for each period in it, so most runs have the longer ones.
    fn draw(random: &mut Rng) -> Self {
        Self {
            period_ms: pick(random, &[1, 5, 5]) * 60_000,
            grace_ms: pick(random, &[1, 30, 400]) * 1_000,
            goes_by_wall_clock: random.bool(),
            is_time_first: random.bool(),
        }
    }

    /// The beginning of the period that has this time.
    pub fn period_of(self, time_ms: i64) -> i64 {
        time_ms - time_ms % self.period_ms
    }

    pub fn due_ms(self, period: i64) -> i64 {
        period + self.period_ms + self.grace_ms
    }
}

pub fn one_in(random: &mut Rng, chances: u32) -> bool {
    random.u32(..chances) == 0
}

pub fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}
