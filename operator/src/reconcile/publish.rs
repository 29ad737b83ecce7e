//! The part of a pass that judges the sink, and says so in its status and Events.

use kube::runtime::events::Event;
use kube::{Api, Resource, ResourceExt};
use s3sink_api::status::{Condition, ConditionStatus, OverdueWatermark, S3SinkStatus};
use s3sink_api::units::ByteSize;
use tracing::{info, warn};

use super::Pass;
use super::workers::Applied;
use crate::annotations::{TEMPLATE_HASH, template_annotation};
use crate::health::{Cause, Health};
use crate::observe::Refusal;
use crate::plan::rollout;
use crate::plan::upgrade::UpgradeState;
use crate::status::{self, Conditions, PODS_REFUSED, RUNNING, events};
use crate::{apply, observe};

/// A condition that is True while it applies, and has no bearing on `Ready`.
pub(super) type Remark = (&'static str, Cause);

impl Pass<'_> {
    pub(super) fn health(&self, applied: &Applied) -> Health {
        let Applied { deployment, plan, .. } = applied;
        let health = match status::assess(deployment, &self.workers) {
            Health::Faulty(cause)
                if cause.reason == PODS_REFUSED && rollout::is_making_room(deployment, &self.workers, self.now) =>
            {
                let message = "The quota has no room for old and new workers together, so the old stop first.";
                Health::Working(Cause::new("RollingInPlace", message))
            }
            Health::Faulty(Cause { reason, message })
                if reason == PODS_REFUSED && Refusal::of(deployment).is_some_and(|it| it.is_for_memory()) =>
            {
                let (tasks, limit) = (plan.tasks.unsigned_abs(), plan.memory_limit);
                let total = ByteSize::from_bytes(limit.bytes().saturating_mul(tasks.into()));
                Health::Faulty(Cause::new(&reason, format!("{message} The workers need {tasks} × {limit} = {total}.")))
            }
            Health::Ready(_) if applied.is_count_held => {
                Health::Working(Cause::new("RollingOut", "More workers start once the old ones are gone."))
            }
            health => health,
        };
        let before = &self.stored.status;
        let was_running = before
            .condition(Condition::READY)
            .is_some_and(|ready| ready.reason == RUNNING && ready.observed_generation == self.stored.generation());
        let template_hash = template_annotation(deployment, TEMPLATE_HASH);
        let has_same_template = self.workers.iter().all(|it| it.is_leaving || it.template_hash == template_hash);
        self.context.remember(self.stored, |state| {
            let has_same_size = before.plan.is_some_and(|before| before.tasks == plan.tasks) || state.scaler.is_on();
            state.grace.steady(health, was_running && has_same_template && has_same_size, &self.workers, self.now)
        })
    }

    /// `kubectl get` shows only the message of `Ready`, so that points to what should not be overlooked.
    fn with_pointers(&self, health: &Health, remarks: &[Remark]) -> Health {
        let advisor = self.advisor();
        let anomalies = advisor.in_force().filter(|(advice, _)| advice.is_anomaly()).map(|(it, _)| it.to_string());
        let is_warning = |kind: &&str| [Condition::SPEC_WARNING, Condition::WATERMARK_BEHIND].contains(kind);
        let warnings = remarks.iter().map(|(kind, _)| *kind).filter(is_warning).map(str::to_owned);
        let names: Vec<String> = anomalies.chain(warnings).collect();
        match health {
            Health::Ready(Cause { reason, message }) if !names.is_empty() => {
                Health::Ready(Cause::new(reason, format!("{message} See {} in `kubectl describe`.", names.join(", "))))
            }
            other => other.clone(),
        }
    }

    pub(super) fn next_status(
        &self,
        applied: Option<&Applied>,
        health: &Health,
        remarks: &[Remark],
        overdue_watermarks: Vec<OverdueWatermark>,
    ) -> S3SinkStatus {
        let previous = &self.stored.status;
        let mut conditions =
            Conditions::new(previous, self.stored.generation(), &self.with_pointers(health, remarks), self.now);
        let drained = previous.condition(Condition::DRAINED);
        let is_suspended = applied.map_or(drained.is_some(), |applied| observe::replicas(&applied.deployment) == 0);
        if is_suspended {
            let has_stopped = self.workers.is_empty() && !matches!(health, Health::Working(_));
            let drain = self.context.remember(self.stored, |state| state.drain);
            let (status, cause) = drain.condition(has_stopped, drained);
            conditions.set(Condition::DRAINED, status, &cause);
        }
        let upgrading = match applied.map(|applied| &applied.upgrade) {
            Some(UpgradeState::Waiting) => {
                Some(Cause::new("UpgradeWaiting", "It keeps its workers until its turn comes."))
            }
            Some(UpgradeState::OnTrial(_)) => {
                Some(Cause::new("UpgradeOnTrial", "Other sinks wait until this one proves healthy."))
            }
            Some(UpgradeState::Current) | None => None,
        };
        if let Some(cause) = upgrading {
            conditions.set(Condition::UPGRADING, ConditionStatus::True, &cause);
        }
        remarks.iter().for_each(|(kind, cause)| conditions.set(kind, ConditionStatus::True, cause));
        for (advice, message) in self.advisor().in_force() {
            let name = advice.to_string();
            conditions.set(&name, ConditionStatus::True, &Cause::new(&name, message));
        }

        let count = |applied: &Applied| applied.partitions.and_then(|count| count.get().try_into().ok());
        S3SinkStatus {
            observed_generation: Some(self.stored.generation()),
            conditions: conditions.into_list(),
            partitions: applied.map_or(previous.partitions, count),
            ready_tasks: self.workers.iter().filter(|worker| worker.is_ready()).count().try_into().ok(),
            plan: applied.map(|applied| applied.plan).or(previous.plan),
            stopped_partitions: status::stopped_partitions(&self.workers).0,
            jumps: status::jumps::fold(&previous.jumps, &self.workers, self.now),
            overdue_watermarks,
        }
    }

    pub(super) async fn publish(&self, status: &S3SinkStatus, health: &Health) -> kube::Result<()> {
        let namespace = self.stored.namespace().unwrap_or_default();
        apply::status(&Api::namespaced(self.context.client.clone(), &namespace), self.stored, status).await?;
        self.context.metrics.count_write("S3Sink");
        for event in events::between(&self.stored.status, status, health, self.now) {
            self.record(&event).await;
        }
        Ok(())
    }

    pub(super) async fn record(&self, event: &Event) {
        let (namespace, sink) = (self.stored.namespace().unwrap_or_default(), self.stored.name_any());
        info!(namespace, sink, reason = event.reason, note = event.note, "status changed");
        match self.context.recorder.publish(event, &self.stored.object_ref(&())).await {
            Ok(()) => self.context.metrics.count_write("Event"),
            Err(error) => warn!(namespace, sink, %error, "an Event was not recorded"),
        }
    }
}
