//! Turns what was observed into a status that follows kstatus, and into Events. No I/O.

mod assess;
mod drain;
pub mod events;
mod grace;
pub mod jumps;
pub mod watermarks;

use jiff::{SignedDuration, Timestamp};
use s3sink_api::status::{Condition, ConditionStatus, S3SinkStatus};

pub use self::assess::{PODS_REFUSED, RUNNING, assess, stopped_partitions};
pub use self::drain::Drain;
pub use self::grace::Grace;
use crate::health::{Cause, Health};

/// A fault that has not cleared by then is unlikely to, so Helm, Flux and Argo CD are told that it failed.
const STALLED_AFTER: SignedDuration = SignedDuration::from_mins(10);

/// Builds the next list of conditions, keeping the transition time of each that has not flipped.
pub struct Conditions<'a> {
    previous: &'a S3SinkStatus,
    generation: i64,
    now: Timestamp,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a S3SinkStatus, generation: i64, health: &Health, now: Timestamp) -> Self {
        // The API server keeps whole seconds.
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let mut conditions = Self { previous, generation, now, list: Vec::new() };
        let (ready, cause, phase) = match health {
            Health::Ready(cause) => (ConditionStatus::True, cause, None),
            Health::Stalled(cause) => (ConditionStatus::False, cause, Some(Condition::STALLED)),
            Health::Faulty(cause) if conditions.has_lasted(cause) => {
                (ConditionStatus::False, cause, Some(Condition::STALLED))
            }
            Health::Faulty(cause) | Health::Working(cause) => {
                (ConditionStatus::False, cause, Some(Condition::RECONCILING))
            }
        };
        conditions.set(Condition::READY, ready, cause);
        if let Some(kind) = phase {
            conditions.set(kind, ConditionStatus::True, cause);
        }
        conditions
    }

    pub fn set(&mut self, kind: &str, status: ConditionStatus, cause: &Cause) {
        // An edit starts a new attempt, which gets its own time before it counts as stalled.
        let previous = if kind == Condition::RECONCILING { self.current(kind) } else { self.previous.condition(kind) };
        let unflipped = previous.filter(|previous| previous.status == status);
        self.list.push(Condition {
            kind: kind.to_owned(),
            status,
            reason: cause.reason.clone(),
            message: cause.message.clone(),
            observed_generation: self.generation,
            last_transition_time: unflipped.map_or(self.now, |previous| previous.last_transition_time),
        });
    }

    pub fn into_list(self) -> Vec<Condition> {
        self.list
    }

    fn has_lasted(&self, fault: &Cause) -> bool {
        let is_long = |since: Timestamp| self.now.duration_since(since) >= STALLED_AFTER;
        self.current(Condition::STALLED).is_some_and(|stalled| stalled.reason == fault.reason)
            || self.current(Condition::RECONCILING).is_some_and(|attempt| is_long(attempt.last_transition_time))
    }

    fn current(&self, kind: &str) -> Option<&'a Condition> {
        self.previous.condition(kind).filter(|condition| condition.observed_generation == self.generation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    fn next(previous: &S3SinkStatus, generation: i64, health: &Health, now: i64) -> S3SinkStatus {
        let conditions = Conditions::new(previous, generation, health, at(now)).into_list();
        S3SinkStatus { conditions, ..S3SinkStatus::default() }
    }

    fn kinds(status: &S3SinkStatus) -> Vec<&str> {
        status.conditions.iter().map(|condition| condition.kind.as_str()).collect()
    }

    #[test]
    fn a_steady_sink_keeps_its_status_to_the_byte() {
        let ready = Health::Ready(Cause::new("Running", ""));
        let first = next(&S3SinkStatus::default(), 1, &ready, 0);
        assert_eq!(kinds(&first), ["Ready"]);
        assert_eq!(next(&first, 1, &ready, 9_000), first);
    }

    #[test]
    fn a_fault_stalls_the_sink_after_ten_minutes_and_an_edit_starts_over() {
        let fault = Health::Faulty(Cause::new("BucketNotFound", ""));
        let waiting = next(&next(&S3SinkStatus::default(), 1, &fault, 0), 1, &fault, 599);
        assert_eq!(kinds(&waiting), ["Ready", "Reconciling"]);
        let stalled = next(&waiting, 1, &fault, 600);
        assert_eq!(kinds(&stalled), ["Ready", "Stalled"]);
        assert_eq!(next(&stalled, 1, &fault, 700), stalled);
        for before_the_edit in [waiting, stalled] {
            assert_eq!(kinds(&next(&next(&before_the_edit, 2, &fault, 700), 2, &fault, 800)), ["Ready", "Reconciling"]);
        }
    }
}
