//! The part of a pass that brings the workers' Deployment to what the sink needs.

use std::num::NonZeroU32;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, ResourceQuota};
use kube::api::ListParams;
use kube::runtime::reflector::ObjectRef;
use kube::{Api, ResourceExt};
use s3sink_api::S3Sink;
use s3sink_api::autoscale::memory::Resize;
use s3sink_api::sizing::{Extent, FIRST_LIMIT};
use s3sink_api::spec::Scope;
use s3sink_api::status::{Condition, PlanStatus, not_applied};
use s3sink_api::workload::deployment_name;
use tracing::warn;

use super::Pass;
use crate::annotations::{self, MEMORY, ON_TRIAL, TEMPLATE_HASH, TOPICS, template_annotation};
use crate::apply::{self, LastWrite};
use crate::build;
use crate::context::Context;
use crate::health::{Cause, Health};
use crate::observe::{self, Refusal, Worker};
use crate::plan::quota::{self, Swap};
use crate::plan::rollout;
use crate::plan::upgrade::{self, UpgradeState};
use crate::status::Drain;

/// A sink whose Deployment is as it should be for now.
pub(super) struct Applied {
    pub deployment: Deployment,
    pub plan: PlanStatus,
    pub partitions: Option<NonZeroU32>,
    pub upgrade: UpgradeState,
    /// The Deployment has yet to get the plan's count.
    pub is_count_held: bool,
}

impl Pass<'_> {
    /// The inner error is a sink that cannot be applied. Its running workers are left as they are.
    pub(super) async fn apply(&self, sink: &S3Sink) -> kube::Result<Result<Applied, Health>> {
        let api = Api::namespaced(self.context.client.clone(), sink.namespace_or_default());
        let live = self.live_deployment(&api).await?;
        if let Some(Err(health)) = live.as_ref().map(|live| apply::check_owner(self.stored, live)) {
            return Ok(Err(health));
        }
        self.track_drain(sink, live.as_ref());

        let partitions = self.partitions(sink, live.as_ref());
        let matching_topics = partitions.and_then(|partitions| self.matching_topics(sink, partitions, live.as_ref()));
        let extent = partitions.map(|partitions| Extent { partitions, matching_topics });
        let (plan, resize) = self.plan(sink, extent, live.as_ref());
        let mut desired = match build::deployment(sink, &plan, partitions, &self.context.settings) {
            Ok(desired) => desired,
            Err(cause) => return Ok(Err(Health::Stalled(cause))),
        };
        let upgrade = live.as_ref().map_or(UpgradeState::Current, |live| self.upgrade_state(sink, live));
        if let UpgradeState::OnTrial(mark) = &upgrade {
            desired.annotations_mut().insert(ON_TRIAL.to_owned(), mark.clone());
        }
        desired.annotations_mut().extend(resize.map(|resize| (MEMORY.to_owned(), annotations::of_resize(resize))));
        desired.annotations_mut().extend(matching_topics.map(|count| (TOPICS.to_owned(), count.to_string())));
        let mut is_count_held = false;
        if let Some(live) = live.as_ref().filter(|_| upgrade != UpgradeState::Waiting) {
            let is_current = |worker: &&Worker| worker.template_hash == template_annotation(live, TEMPLATE_HASH);
            let current: Vec<_> = self.workers.iter().filter(is_current).cloned().collect();
            is_count_held = rollout::hold_count(&mut desired, live, self.is_rebalancing(&current));
            self.get_past_refusal(&mut desired, live).await;
        }
        match self.write(&api, &desired, live, &upgrade).await {
            Ok(deployment) => Ok(Ok(Applied { deployment, plan, partitions, upgrade, is_count_held })),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 422) => {
                let message =
                    format!("Kubernetes refuses the workers' Deployment; check spec.pod. {}", refusal.message);
                let cause = Cause::new(not_applied::DEPLOYMENT_REFUSED, message);
                // A quota or a policy may be lifted, but what is invalid stays so.
                Ok(Err(if refusal.is_invalid() { Health::Stalled(cause) } else { Health::Faulty(cause) }))
            }
            Err(error) => Err(error),
        }
    }

    async fn get_past_refusal(&self, desired: &mut Deployment, live: &Deployment) {
        if !rollout::has_same_template(desired, live) {
            return;
        }
        let refusal = Refusal::of(live);
        let is_under_way = rollout::goes_one_by_one(live) && !observe::is_rolled_out(live);
        if is_under_way || self.should_swap(refusal.as_ref(), live).await == Some(true) {
            rollout::go_one_by_one(desired);
        }
        if let Some(refusal) = &refusal {
            rollout::prompt_retry(desired, refusal, &self.workers, self.now);
        }
    }

    /// Quotas change with every pod of the namespace, so they are read only when one is in the way.
    async fn should_swap(&self, refusal: Option<&Refusal<'_>>, live: &Deployment) -> Option<bool> {
        let refusal = refusal.filter(|refusal| refusal.is_by_quota() && rollout::is_observed(live))?;
        let (namespace, template) = (live.namespace()?, &live.spec.as_ref()?.template);
        // Not by the template's hash alone, which `kubectl rollout restart` leaves as it is.
        let marks = template.metadata.as_ref()?.annotations.as_ref()?;
        let is_old = |pod: &Arc<Pod>| marks.iter().any(|(key, mark)| pod.annotations().get(key) != Some(mark));
        let pod_of = |worker: &Worker| self.context.caches.pods.get(&ObjectRef::new(&worker.name).within(&namespace));
        let old: Vec<_> = self.workers.iter().filter(|it| !it.is_leaving).filter_map(pod_of).filter(is_old).collect();
        let (neighbours, ranges) = (self.context.neighbours(live), self.context.limit_ranges(self.stored));
        let rivals = &Vec::from_iter(neighbours.iter().filter_map(|it| rollout::refused_pods(it, &ranges)));
        let new = &quota::with_defaults(template.spec.as_ref()?, &ranges);
        let swap = Swap { old: old.first()?.spec.as_ref()?, new, count: old.len(), rivals };

        let api: Api<ResourceQuota> = Api::namespaced(self.context.client.clone(), &namespace);
        let quotas = api.list(&ListParams::default()).await;
        let quotas = quotas.inspect_err(|error| warn!(namespace, %error, "cannot read the quotas")).ok()?;
        Some(swap.is_needed_and_fits(&quotas.items, refusal.message) && self.context.take_turn_to_swap(live))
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
        // New partitions go to the running workers first. A rollout in the midst of that would make them wait twice.
        if last.is_some() && reported > last && self.is_rebalancing(&self.workers) {
            return last;
        }
        // The worker that has yet to be heard may be the one that saw the last count.
        if self.workers.iter().any(Worker::is_unheard) { reported.max(last) } else { reported.or(last) }
    }

    /// Only for a sink whose size depends on it. With no report, the last count stands.
    fn matching_topics(&self, sink: &S3Sink, partitions: NonZeroU32, live: Option<&Deployment>) -> Option<NonZeroU32> {
        if sink.spec.kafka.topic_pattern.is_none() || sink.spec.scope() != Scope::Topic {
            return None;
        }
        let reported = observe::reported_topics(&self.workers, &annotations::topics_hash(sink), partitions);
        reported.or_else(|| live?.annotations().get(TOPICS)?.parse().ok())
    }

    fn is_rebalancing(&self, workers: &[Worker]) -> bool {
        self.context.remember(self.stored, |state| state.grace.is_rebalancing(workers, self.now))
    }

    fn plan(&self, sink: &S3Sink, extent: Option<Extent>, live: Option<&Deployment>) -> (PlanStatus, Option<Resize>) {
        let planned = self.stored.status.plan.map(|plan| plan.tasks);
        let running = live.map(observe::replicas).filter(|&replicas| replicas > 0).or(planned);
        // An earlier release took the limit from the formula. A sink that has not been edited since goes on from there.
        let is_unedited = self.stored.status.observed_generation == Some(self.stored.generation());
        let first_limit = sink.spec.sizing.bound_memory(FIRST_LIMIT);
        let inherited = self.stored.status.plan.filter(|plan| is_unedited && plan.memory_limit != first_limit);
        let inherited = inherited.map(|plan| Resize { limit: plan.memory_limit, at: Timestamp::UNIX_EPOCH });
        let stored = live.and_then(annotations::last_resize).or(inherited);
        self.context.remember(self.stored, |state| {
            let mut plan = state.scaler.resize(&sink.spec, extent, running, &self.workers, self.now);
            let resize = state.scaler.set_memory(&mut plan, &sink.spec, stored, &self.workers, self.now);
            (plan, resize)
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
            _ => apply::child(api, desired).await?,
        };
        self.context.metrics.count_write("Deployment");
        self.context.remember(self.stored, |state| state.last_write = Some(LastWrite::new(desired, &written)));
        Ok(written)
    }
}
