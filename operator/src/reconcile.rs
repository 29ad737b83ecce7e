//! One pass over one sink, through the layers in order: observe, plan, build, apply, status.

mod budget;
mod publish;
mod workers;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use s3sink_api::S3Sink;
use s3sink_api::advice::{Advisor, Evidence};
use s3sink_api::status::Condition;
use s3sink_api::watermark::Watermark;
use tracing::warn;

use self::publish::Remark;
use self::workers::Applied;
use crate::context::Context;
use crate::health::{Cause, Health};
use crate::observe::{self, Refusal, StoredSink, Worker};
use crate::plan::upgrade::UpgradeState;
use crate::plan::{bounds, defaults, policy, rollout, scaling};
use crate::status::{RUNNING, events, watermarks};

/// Watches and reports bring most passes. These cover what changes with time alone, and read only the caches.
const STEADY_INTERVAL: Duration = Duration::from_secs(60);
/// For a sink whose workers report evidence for advice.
const ADVICE_INTERVAL: Duration = Duration::from_secs(15);
const UNSETTLED_INTERVAL: Duration = Duration::from_secs(10);
/// For an upgrade, a pod that was just refused, or a gap in reading that is still being passed over.
const EAGER_INTERVAL: Duration = Duration::from_secs(3);
const REQUEST_DEADLINE: Duration = Duration::from_secs(60);

/// Why a pass ended early.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    #[error(transparent)]
    Kubernetes(#[from] kube::Error),
    #[error("the API server did not answer within a minute")]
    TimedOut,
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
        let (mut remarks, mut overdue) = (Vec::new(), self.stored.status.overdue_watermarks.clone());
        let outcome = match self.admit(&mut remarks) {
            Ok(sink) => {
                self.advise(&sink);
                let behind = self.overdue_watermarks(&sink);
                overdue = watermarks::listed(&behind);
                remarks.extend(watermarks::cause(&behind).map(|cause| (Condition::WATERMARK_BEHIND, cause)));
                let outcome = self.apply(&sink).await?;
                if let Ok(applied) = &outcome {
                    if !applied.is_count_held {
                        self.announce_scaling().await;
                    }
                    remarks.extend(self.keep_budget(&sink).await?.map(|cause| (Condition::UNPROTECTED, cause)));
                }
                outcome
            }
            Err(cause) => {
                // The workers run on under a spec that is no longer known, so the last word on them stands.
                let behind = self.stored.status.condition(Condition::WATERMARK_BEHIND);
                remarks
                    .extend(behind.map(|it| (Condition::WATERMARK_BEHIND, Cause::new(&it.reason, it.message.clone()))));
                Err(Health::Stalled(cause))
            }
        };
        let health = match &outcome {
            Ok(applied) => self.health(applied),
            Err(health) => health.clone(),
        };
        let status = self.next_status(outcome.as_ref().ok(), &health, &remarks, overdue);

        // Until every worker has been heard, an operator that just started knows less than the status says.
        let is_premature = self.stored.status.observed_generation == status.observed_generation
            && self.workers.iter().any(Worker::is_unheard);
        if status != self.stored.status && !is_premature {
            self.publish(&status, &health).await?;
        }
        Ok(match (outcome, health) {
            (Ok(Applied { upgrade: UpgradeState::Waiting | UpgradeState::OnTrial(_), .. }), _) => EAGER_INTERVAL,
            (Ok(applied), _) if Refusal::of(&applied.deployment).is_some_and(|it| rollout::is_young(&it, self.now)) => {
                EAGER_INTERVAL
            }
            (_, Health::Ready(cause)) if cause.reason == RUNNING && self.has_gap() => EAGER_INTERVAL,
            _ if self.context.remember(self.stored, |state| state.scaler.is_on()) => scaling::INTERVAL,
            // A watermark that advances brings no pass.
            _ if !status.overdue_watermarks.is_empty() => UNSETTLED_INTERVAL,
            (_, Health::Ready(_)) if observe::reports(&self.workers).is_empty() => STEADY_INTERVAL,
            (_, Health::Ready(_)) => ADVICE_INTERVAL,
            _ => UNSETTLED_INTERVAL,
        })
    }

    fn has_gap(&self) -> bool {
        self.context.remember(self.stored, |state| state.grace.is_running_out())
    }

    /// The sink as it is to run: checked, with the operator's defaults, and within its bounds.
    fn admit(&self, remarks: &mut Vec<Remark>) -> Result<S3Sink, Cause> {
        let (mut sink, settings) = (self.stored.validated()?, &self.context.settings);
        let mut remark = |kind, sentences: Vec<String>, separator| {
            remarks.extend((!sentences.is_empty()).then(|| (kind, Cause::new(kind, sentences.join(separator)))));
        };
        remark(Condition::SPEC_WARNING, sink.spec.warnings(), " | ");
        policy::check(&sink, settings)?;
        if let Some(worker_defaults) = &settings.worker_defaults {
            defaults::fill_in(&mut sink.spec, worker_defaults)?;
        }
        let ranges = self.context.limit_ranges(self.stored);
        remark(Condition::LIMITED, bounds::narrow(&mut sink.spec, settings, &ranges), " ");
        Ok(sink)
    }

    async fn announce_scaling(&self) {
        let (change, resize) =
            self.context.remember(self.stored, |state| (state.scaler.take_change(), state.scaler.take_resize()));
        for event in [change.map(events::scaled), resize.as_deref().map(events::resized)].iter().flatten() {
            self.record(event).await;
        }
    }

    fn advise(&self, sink: &S3Sink) {
        let whole = observe::whole_reports(&self.workers);
        let is_whole = whole.is_some();
        let reports = whole.unwrap_or_else(|| observe::reports(&self.workers));
        let anomalies = self.context.remember(self.stored, |state| {
            state.anomalies.note_reports(&self.workers, self.now);
            state.anomalies.clone()
        });
        let mut advisor = self.advisor();
        advisor.consider(&Evidence::new(&sink.spec, &reports, is_whole, self.now).with_totals(anomalies.totals()));
        self.context.remember(self.stored, |state| state.advisor = Some(advisor));
    }

    fn overdue_watermarks(&self, sink: &S3Sink) -> Vec<Watermark> {
        let (spec, listed) = (&sink.spec, &self.stored.status.overdue_watermarks);
        self.context.remember(self.stored, |state| state.watermarks.overdue(spec, &self.workers, listed, self.now))
    }

    fn advisor(&self) -> Advisor {
        let known = self.context.remember(self.stored, |state| state.advisor.clone());
        known.unwrap_or_else(|| Advisor::resume(&self.stored.status, self.now))
    }
}
