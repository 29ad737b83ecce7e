//! Courses of events that are too rare for the storms, played by script and then left to the calm and the audit.

use fastrand::Rng;
use s3sink_api::report::Reason;
use s3sink_api::spec::StartFrom;

use super::kafka::Kind;
use super::plan::{Plan, Scopes};
use super::registry::{self, Answer, RARE, SCHEMAS};
use super::world::World;
use crate::Lane;

/// The seed still draws the limits, the spec and the delays.
const SEEDS: u64 = 12;
const MOST_STEPS: usize = 20_000;
const NEVER: u32 = u32::MAX;

#[test]
fn a_less_compacted_replica_hides_no_removed_schema() {
    play("a stop for a replay that differs", |world| {
        for (schema, is_compacted) in [(RARE, false), (1, true), (1, true), (1, false)] {
            world.write(schema, is_compacted);
        }
        world.crash_before_publishing();
        (world.rare_schema, world.audit.has_removed_schema) = (Answer::Unknown, true);
        world.plan.reads_per_lagging_replica = 1;
        world.step_until(|world| {
            let is_stopped = world.workers[0].engine.reports().any(|report| report.stopped.is_some());
            is_stopped || world.audit.unpublished_head(0).is_none()
        });
    });
}

#[test]
fn word_of_a_cut_is_not_lost_behind_records_that_wait_for_the_registry() {
    play("a cut below an unpublished head", |world| {
        [RARE, 1, 1].into_iter().for_each(|schema| world.write(schema, false));
        world.crash_before_publishing();
        world.rare_schema = Answer::Unavailable;
        world.step_until(|world| world.replayed_to() > Some(0));
        world.kafka.logs[0].cut(0);
        world.audit.give_cause(&world.kafka.logs[0].partition, &[Reason::LogTruncated, Reason::ReplayMismatch]);
        (0..4).for_each(|_| world.write(1, false));
        world.step_until(|world| world.replayed_to().is_none());
        world.rare_schema = Answer::Schema;
    });
}

/// In each scope, every run must pass the audit, and most must come to the event.
#[track_caller]
fn play(event: &str, script: fn(&mut World)) {
    for scopes in [Scopes::Partition, Scopes::Topic] {
        let has_event = |&seed: &u64| {
            let mut world = World::without_faults(seed, scopes);
            script(&mut world);
            let (coverage, _) = world.run().unwrap_or_else(|violation| panic!("{scopes:?}, seed {seed}: {violation}"));
            coverage.contains(event)
        };
        let count = (0..SEEDS).filter(has_event).count() as u64;
        assert!(count > SEEDS / 2, "in {scopes:?}, only {count} runs had {event}");
    }
}

impl World {
    /// One worker and one empty partition.
    fn without_faults(seed: u64, scopes: Scopes) -> Self {
        let mut random = Rng::with_seed(seed);
        let plan = Plan {
            topics: 1,
            partitions: 1,
            workers: 1,
            steps: 0,
            requests_per_fault: NEVER,
            reads_per_lagging_replica: NEVER,
            burst: 1,
            start: StartFrom::Earliest,
            has_schemas: true,
            stops_at_records: false,
            continues_after_loss: false,
            has_user: true,
            changes_topics: false,
            cuts_logs: false,
            meddles_with_offsets: false,
            plants_objects: false,
            has_faulty_disks: false,
            ..Plan::draw(scopes, &mut random)
        };
        Self::with_plan(plan, random)
    }

    /// A good record, for the same folder as the others.
    fn write(&mut self, schema: u32, is_compacted: bool) {
        let (id, now_ms) = (self.kafka.records.len(), self.now.wall_ms);
        self.kafka.produce(0, &self.plan, now_ms, now_ms, &mut self.random);
        let record = &mut self.kafka.records[id];
        (record.kind, record.schema, record.is_compacted) = (Kind::Good, Some(schema), is_compacted);
        (record.text, record.timestamp_ms) = (format!(r#"{{"id":{id},"tenant":0,"pad":""}}"#), now_ms);
    }

    fn crash_before_publishing(&mut self) {
        self.step_until(|world| world.audit.unpublished_head(0).is_some());
        self.restart_worker(0);
    }

    fn replayed_to(&self) -> Option<i64> {
        let mut reads = self.workers[0].streams.iter().map(|stream| &stream.read);
        reads.find(|read| read.lane == Lane::Replay).map(|read| read.from.0)
    }

    #[track_caller]
    fn step_until(&mut self, is_reached: fn(&Self) -> bool) {
        for _ in 0..MOST_STEPS {
            for id in SCHEMAS {
                let answer = if id == RARE { self.rare_schema } else { Answer::Schema };
                registry::answer(&self.workers[0].schemas, id, answer);
            }
            self.step().unwrap();
            if is_reached(self) {
                return;
            }
        }
        panic!("the scene does not get this far");
    }
}
