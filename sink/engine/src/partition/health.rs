//! Whether a partition is running, waiting or stopped, and what ends a wait or a stop.

use s3sink_api::report;
use s3sink_ledger::{Fault, Offset, PartitionId};

use crate::incident::Incident;
use crate::stop::Stop;
use crate::time::Time;

#[derive(Default)]
pub(super) enum Health {
    #[default]
    Running,
    /// Something around the partition fails, and it tries again by itself.
    Waiting(Obstacle),
    /// Somebody must remove the cause. The check whether they have can itself meet an `obstacle`.
    Stopped { stop: Stop, since: Time, obstacle: Option<Obstacle> },
}

pub(super) struct Obstacle {
    incident: Incident,
    /// It arose after recovery, so that only storing something shows that it is over.
    is_in_batch: bool,
}

impl Health {
    /// What the partition waits for.
    pub fn incident(&self) -> Option<&Incident> {
        self.obstacle().map(|obstacle| &obstacle.incident)
    }

    /// Whether the partition waits because it could not read or store a batch.
    pub fn has_failed_in_batch(&self) -> bool {
        self.obstacle().is_some_and(|obstacle| obstacle.is_in_batch)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self, Self::Stopped { .. })
    }

    pub fn report_stop(&self) -> Option<report::Stop> {
        let Self::Stopped { stop: Stop { offset, fault }, since, .. } = self else { return None };
        Some(report::Stop {
            offset: offset.map(|offset| offset.0),
            reason: fault.reason.to_string(),
            message: fault.message.clone(),
            since: since.timestamp(),
        })
    }

    pub fn wait(&mut self, fault: &Fault, is_in_batch: bool, now: Time) {
        let incident = Incident::new(fault, self.incident(), now);
        self.set_obstacle(Some(Obstacle { incident, is_in_batch: is_in_batch || self.has_failed_in_batch() }));
    }

    /// A stop that is found again keeps the time at which it began, and is logged once.
    pub fn stop(&mut self, partition: &PartitionId, stop: Stop, now: Time) {
        let since = match self {
            Self::Stopped { stop: earlier, since, .. }
                if earlier.offset == stop.offset && earlier.fault.reason == stop.fault.reason =>
            {
                *since
            }
            _ => {
                tracing::error!(
                    topic = &*partition.topic,
                    partition = partition.index,
                    offset = stop.offset.map(|offset| offset.0),
                    reason = stop.fault.reason.to_string(),
                    cause = stop.fault.message,
                    "the partition is stopped"
                );
                now
            }
        };
        *self = Self::Stopped { stop, since, obstacle: None };
    }

    pub fn on_published(&mut self) {
        self.set_obstacle(None);
    }

    /// The partition takes records at `position`.
    pub fn on_flowing(&mut self, partition: &PartitionId, position: Offset, has_caught_up: bool) {
        if has_caught_up || !self.has_failed_in_batch() {
            self.set_obstacle(None);
        }
        let Self::Stopped { stop, .. } = self else { return };
        let may_meet_it_again = stop.is_at_record() && stop.offset >= Some(position) && !has_caught_up;
        if !may_meet_it_again {
            self.lift_stop();
            tracing::info!(%partition, "the partition goes on");
        }
    }

    pub fn lift_stop(&mut self) {
        if let Self::Stopped { obstacle, .. } = self {
            *self = obstacle.take().map_or(Self::Running, Self::Waiting);
        }
    }

    fn obstacle(&self) -> Option<&Obstacle> {
        match self {
            Self::Running => None,
            Self::Waiting(obstacle) => Some(obstacle),
            Self::Stopped { obstacle, .. } => obstacle.as_ref(),
        }
    }

    fn set_obstacle(&mut self, new: Option<Obstacle>) {
        match self {
            Self::Stopped { obstacle, .. } => *obstacle = new,
            Self::Running | Self::Waiting(_) => *self = new.map_or(Self::Running, Self::Waiting),
        }
    }
}
