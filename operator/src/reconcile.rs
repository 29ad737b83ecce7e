//! One pass over one sink, through the layers in order: observe, plan, build, apply, status.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::runtime::controller::Action;
use kube::runtime::events::Event;
use kube::{Api, Resource, ResourceExt};
use s3sink_api::S3Sink;
use s3sink_api::advice::{Advisor, Evidence};
use s3sink_api::status::{Condition, ConditionStatus, PlanStatus, S3SinkStatus};
use s3sink_api::workload::deployment_name;
use tracing::{info, warn};

use crate::annotations::{self, ON_TRIAL};
use crate::apply::{self, LastWrite};
use crate::build;
use crate::context::Context;
use crate::health::{Cause, Health};
use crate::observe::{self, StoredSink, Worker};
use crate::plan::upgrade::{self, UpgradeState};
use crate::plan::{policy, scaling};
use crate::status::{self, Conditions, Drain, events};

/// Watches and reports bring most passes. These cover what changes with time alone, and read only the caches.
const STEADY_INTERVAL: Duration = Duration::from_secs(60);
/// For a sink whose workers report evidence for advice.
const ADVICE_INTERVAL: Duration = Duration::from_secs(15);
const UNSETTLED_INTERVAL: Duration = Duration::from_secs(10);
const UPGRADE_INTERVAL: Duration = Duration::from_secs(3);
const REQUEST_DEADLINE: Duration = Duration::from_secs(60);

/// Why a pass ended early.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    #[error(transparent)]
    Kubernetes(#[from] kube::Error),
    #[error("the API server did not answer within a minute")]
    TimedOut,
}

/// A sink whose Deployment is as it should be.
struct Applied {
    deployment: Deployment,
    plan: PlanStatus,
    partitions: Option<NonZeroU32>,
    upgrade: UpgradeState,
}

pub async fn reconcile(stored: Arc<StoredSink>, context: Arc<Context>) -> Result<Action, ReconcileError> {
    if stored.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let _timer = context.metrics.reconcile_seconds.start_timer();
    let pass = Pass { workers: context.workers(&stored), stored: &stored, context: &context, now: Timestamp::now() };
    let wait = tokio::time::timeout(REQUEST_DEADLINE, pass.run()).await.map_err(|_| ReconcileError::TimedOut)??;
    context.remember(&stored, |state| state.failures = 0);
    Ok(Action::requeue(wait))
}

pub fn retry(stored: Arc<StoredSink>, error: &ReconcileError, context: Arc<Context>) -> Action {
    // The cache was behind, and the watch is about to bring the newer sink.
    if matches!(error, ReconcileError::Kubernetes(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found())
    {
        return Action::requeue(UNSETTLED_INTERVAL);
    }
    warn!(namespace = stored.namespace(), sink = stored.name_any(), %error, "reconcile failed");
    context.metrics.reconcile_errors.inc();
    let failures = context.remember(&stored, |state| {
        state.failures = state.failures.saturating_add(1);
        state.failures
    });
    Action::requeue(Duration::from_secs(1 << failures.min(6)).mul_f64(0.5 + fastrand::f64() / 2.0))
}

struct Pass<'a> {
    stored: &'a StoredSink,
    context: &'a Context,
    workers: Vec<Worker>,
    now: Timestamp,
}

impl Pass<'_> {
    /// Returns the time until the next pass.
    async fn run(&self) -> kube::Result<Duration> {
        let outcome = match self.admit() {
            Ok(sink) => {
                self.advise(&sink);
                self.apply(&sink).await?
            }
            Err(cause) => Err(Health::Stalled(cause)),
        };
        if outcome.is_ok()
            && let Some(change) = self.context.remember(self.stored, |state| state.scaler.take_change())
        {
            self.record(&events::scaled(change)).await;
        }
        let health = match &outcome {
            Ok(applied) => status::assess(&applied.deployment, &self.workers),
            Err(health) => health.clone(),
        };
        let status = self.next_status(outcome.as_ref().ok(), &health);

        // Until every worker has been heard, an operator that just started knows less than the status says.
        let is_premature = self.stored.status.observed_generation == status.observed_generation
            && self.workers.iter().any(Worker::is_unheard);
        if status != self.stored.status && !is_premature {
            self.publish(&status, &health).await?;
        }
        Ok(match (outcome, health) {
            (Ok(Applied { upgrade: UpgradeState::Waiting | UpgradeState::OnTrial(_), .. }), _) => UPGRADE_INTERVAL,
            _ if self.context.remember(self.stored, |state| state.scaler.is_on()) => scaling::INTERVAL,
            (_, Health::Ready(_)) if observe::reports(&self.workers).is_empty() => STEADY_INTERVAL,
            (_, Health::Ready(_)) => ADVICE_INTERVAL,
            _ => UNSETTLED_INTERVAL,
        })
    }

    fn admit(&self) -> Result<S3Sink, Cause> {
        let sink = self.stored.validated()?;
        policy::check(&sink, &self.context.settings)?;
        Ok(sink)
    }

    /// The inner error is a sink that cannot be applied. Its running workers are left as they are.
    async fn apply(&self, sink: &S3Sink) -> kube::Result<Result<Applied, Health>> {
        let api = Api::namespaced(self.context.client.clone(), sink.namespace_or_default());
        let live = self.live_deployment(&api).await?;
        if let Some(Err(health)) = live.as_ref().map(|live| apply::check_owner(self.stored, live)) {
            return Ok(Err(health));
        }
        self.track_drain(sink, live.as_ref());

        let partitions = self.partitions(sink, live.as_ref());
        let plan = self.plan(sink, partitions, live.as_ref());
        let mut desired = match build::deployment(sink, &plan, partitions, &self.context.settings) {
            Ok(desired) => desired,
            Err(cause) => return Ok(Err(Health::Stalled(cause))),
        };
        let upgrade = live.as_ref().map_or(UpgradeState::Current, |live| self.upgrade_state(sink, live));
        if let UpgradeState::OnTrial(mark) = &upgrade {
            desired.annotations_mut().insert(ON_TRIAL.to_owned(), mark.clone());
        }
        match self.write(&api, &desired, live, &upgrade).await {
            Ok(deployment) => Ok(Ok(Applied { deployment, plan, partitions, upgrade })),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 422) => {
                let message =
                    format!("Kubernetes refuses the workers' Deployment; check spec.pod. {}", refusal.message);
                let cause = Cause::new("DeploymentRefused", message);
                // A quota or a policy may be lifted, but what is invalid stays so.
                Ok(Err(if refusal.is_invalid() { Health::Stalled(cause) } else { Health::Faulty(cause) }))
            }
            Err(error) => Err(error),
        }
    }

    async fn live_deployment(&self, api: &Api<Deployment>) -> kube::Result<Option<Deployment>> {
        let last_write = self.context.remember(self.stored, |state| state.last_write.clone());
        match self.context.cached_deployment(self.stored) {
            Some(cached) if !last_write.is_some_and(|last_write| last_write.is_newer_than(&cached)) => Ok(Some(cached)),
            // The cache holds only Deployments with the operator's labels.
            _ => api.get_opt(&deployment_name(&self.stored.name_any())).await,
        }
    }

    /// With no report, the last count stands.
    fn partitions(&self, sink: &S3Sink, live: Option<&Deployment>) -> Option<NonZeroU32> {
        let last = live
            .and_then(|live| live.annotations().get(annotations::PARTITIONS)?.parse().ok())
            .or_else(|| NonZeroU32::new(self.stored.status.partitions?.try_into().ok()?));
        let reported = observe::reported_partitions(&self.workers, &annotations::topics_hash(sink));
        // The worker that has yet to be heard may be the one that saw the last count.
        if self.workers.iter().any(Worker::is_unheard) { reported.max(last) } else { reported.or(last) }
    }

    fn advise(&self, sink: &S3Sink) {
        let whole = observe::whole_reports(&self.workers);
        let is_whole = whole.is_some();
        let reports = whole.unwrap_or_else(|| observe::reports(&self.workers));
        let mut advisor = self.advisor();
        advisor.consider(&Evidence::new(&sink.spec, &reports, is_whole, self.now));
        self.context.remember(self.stored, |state| state.advisor = Some(advisor));
    }

    fn advisor(&self) -> Advisor {
        let known = self.context.remember(self.stored, |state| state.advisor.clone());
        known.unwrap_or_else(|| Advisor::resume(&self.stored.status, self.now))
    }

    fn plan(&self, sink: &S3Sink, partitions: Option<NonZeroU32>, live: Option<&Deployment>) -> PlanStatus {
        let planned = self.stored.status.plan.map(|plan| plan.tasks);
        let running = live.map(observe::replicas).filter(|&replicas| replicas > 0).or(planned);
        self.context.remember(self.stored, |state| {
            state.scaler.resize(&sink.spec, partitions, running, &self.workers, self.now)
        })
    }

    fn track_drain(&self, sink: &S3Sink, live: Option<&Deployment>) {
        let is_running = !sink.spec.suspend || live.is_some_and(|live| observe::replicas(live) > 0);
        let is_new = live.is_none() && self.stored.status.plan.is_none();
        if is_running || is_new {
            let drain = if is_running { Drain::Running } else { Drain::NeverStarted };
            self.context.remember(self.stored, |state| state.drain = drain);
        }
    }

    fn upgrade_state(&self, sink: &S3Sink, live: &Deployment) -> UpgradeState {
        let Context { settings, upgrade_permits, .. } = self.context;
        let uid = live.uid().unwrap_or_default();
        if live.annotations().contains_key(ON_TRIAL) {
            upgrade_permits.release(&uid);
        }
        let take_permit =
            || upgrade_permits.take(uid, || self.context.deployments_on_trial(), settings.upgrade_batch.get());
        let ready = self.stored.status.condition(Condition::READY);
        upgrade::state(sink, ready, live, &self.workers, settings, self.now, take_permit)
    }

    async fn write(
        &self,
        api: &Api<Deployment>,
        desired: &Deployment,
        live: Option<Deployment>,
        upgrade: &UpgradeState,
    ) -> kube::Result<Deployment> {
        let last_write = self.context.remember(self.stored, |state| state.last_write.clone());
        let written = match (live, upgrade) {
            (Some(live), UpgradeState::Waiting) if apply::has_same_scale(desired, &live) => return Ok(live),
            (Some(live), _) if apply::is_in_sync(desired, &live, last_write.as_ref()) => return Ok(live),
            (_, UpgradeState::Waiting) => apply::scale(api, desired).await?,
            _ => apply::deployment(api, desired).await?,
        };
        self.context.metrics.count_write("Deployment");
        self.context.remember(self.stored, |state| state.last_write = Some(LastWrite::new(desired, &written)));
        Ok(written)
    }

    fn next_status(&self, applied: Option<&Applied>, health: &Health) -> S3SinkStatus {
        let previous = &self.stored.status;
        let mut conditions = Conditions::new(previous, self.stored.generation(), health, self.now);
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
        }
    }

    async fn publish(&self, status: &S3SinkStatus, health: &Health) -> kube::Result<()> {
        let namespace = self.stored.namespace().unwrap_or_default();
        apply::status(&Api::namespaced(self.context.client.clone(), &namespace), self.stored, status).await?;
        self.context.metrics.count_write("S3Sink");
        for event in events::between(&self.stored.status, status, health, self.now) {
            self.record(&event).await;
        }
        Ok(())
    }

    async fn record(&self, event: &Event) {
        let (namespace, sink) = (self.stored.namespace().unwrap_or_default(), self.stored.name_any());
        info!(namespace, sink, reason = event.reason, note = event.note, "status changed");
        match self.context.recorder.publish(event, &self.stored.object_ref(&())).await {
            Ok(()) => self.context.metrics.count_write("Event"),
            Err(error) => warn!(namespace, sink, %error, "an Event was not recorded"),
        }
    }
}
