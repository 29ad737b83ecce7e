//! Takes the live Deployment to the desired one in steps that leave no partition unread, within the namespace's quota.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::{Deployment, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use super::quota::{Pods, with_defaults};
use crate::annotations::{RETRY, TEMPLATE_HASH, template_annotation};
use crate::observe::{Refusal, Worker, condition, is_rolled_out, replicas};

/// A refusal this young is most likely a part of a rollout.
const YOUNG: SignedDuration = SignedDuration::from_mins(2);
const RETRY_SECONDS_WHILE_YOUNG: i64 = 5;
const RETRY_SECONDS: i64 = 30;

/// Keeps the live count until the old pods are gone, and returns whether it does. Given a higher count with a new
/// template, Kubernetes adds pods of the old template too, which join the group only to be stopped.
/// It also waits while the group `is_rebalancing`, or partitions would move a second time before they were read.
pub fn hold_count(desired: &mut Deployment, live: &Deployment, is_rebalancing: bool) -> bool {
    // Workers that are added have no old ones to make room for them, so their refusal must not pass for a swap.
    let is_replaced = is_observed(live) && !has_old_pods(live) && !is_swapping(live) && !is_rebalancing;
    let is_held =
        (1..replicas(desired)).contains(&replicas(live)) && !(has_same_template(desired, live) && is_replaced);
    if let Some(spec) = desired.spec.as_mut().filter(|_| is_held) {
        spec.replicas = Some(replicas(live));
    }
    is_held
}

/// Whether its status is of its present spec.
pub fn is_observed(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| status.observed_generation >= deployment.metadata.generation)
}

fn has_old_pods(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| status.replicas.unwrap_or(0) > status.updated_replicas.unwrap_or(0))
}

/// Whether it counts on the room that its old workers leave. One that has stalled holds up nobody else.
pub fn is_swapping(deployment: &Deployment) -> bool {
    let has_stalled = condition(deployment, "Progressing").is_some_and(|it| it.status == "False");
    goes_one_by_one(deployment) && !is_rolled_out(deployment) && !has_stalled
}

/// The pods that would take the room that another sink's old worker leaves, and give none back.
pub fn refused_pods(deployment: &Deployment, ranges: &[Arc<LimitRange>]) -> Option<Pods> {
    Refusal::of(deployment).filter(Refusal::is_by_quota)?;
    let missing = replicas(deployment) - deployment.status.as_ref()?.replicas.unwrap_or(0);
    let spec = with_defaults(deployment.spec.as_ref()?.template.spec.as_ref()?, ranges);
    Some(Pods { spec, count: missing.try_into().ok()? })
}

pub fn has_same_template(desired: &Deployment, live: &Deployment) -> bool {
    template_annotation(desired, TEMPLATE_HASH) == template_annotation(live, TEMPLATE_HASH)
}

/// Has each old worker stop before its successor starts. The next rollout tries to overlap again.
pub fn go_one_by_one(deployment: &mut Deployment) {
    let strategy = deployment.spec.as_mut().and_then(|spec| spec.strategy.as_mut());
    if let Some(rolling) = strategy.and_then(|strategy| strategy.rolling_update.as_mut()) {
        *rolling = one_by_one();
    }
}

pub fn goes_one_by_one(deployment: &Deployment) -> bool {
    let rolling = || deployment.spec.as_ref()?.strategy.as_ref()?.rolling_update.as_ref();
    rolling() == Some(&one_by_one())
}

fn one_by_one() -> RollingUpdateDeployment {
    RollingUpdateDeployment { max_surge: Some(IntOrString::Int(0)), max_unavailable: Some(IntOrString::Int(1)) }
}

/// Whether the refusal is only the wait for an old worker to give up its share of the quota.
pub fn is_making_room(deployment: &Deployment, workers: &[Worker], now: Timestamp) -> bool {
    Refusal::of(deployment).filter(Refusal::is_by_quota).is_some_and(|refusal| {
        goes_one_by_one(deployment) && (is_young(&refusal, now) || workers.iter().any(|worker| worker.is_leaving))
    })
}

/// Kubernetes waits up to a quarter of an hour between attempts at a refused pod, unless the Deployment changes.
pub fn prompt_retry(desired: &mut Deployment, refusal: &Refusal<'_>, workers: &[Worker], now: Timestamp) {
    let period = if is_young(refusal, now) { RETRY_SECONDS_WHILE_YOUNG } else { RETRY_SECONDS };
    // A pod that has gone is worth an attempt at once.
    let mark = format!("{} {}", now.as_second() / period * period, workers.len());
    desired.annotations_mut().insert(RETRY.to_owned(), mark);
}

pub fn is_young(refusal: &Refusal<'_>, now: Timestamp) -> bool {
    now.duration_since(refusal.since) < YOUNG
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{deployment, settings, sink};

    #[test]
    fn a_higher_count_waits_for_the_old_pods_to_go() {
        let sized = |tasks: i32, memory: &str| {
            let sizing = json!({"minTasks": tasks, "maxTasks": tasks, "maxMemory": memory});
            deployment(&sink(json!({"sizing": sizing})), 200, &settings(&[]))
        };
        let next_count = |mut desired: Deployment, live: &Deployment| {
            hold_count(&mut desired, live, false);
            replicas(&desired)
        };
        let mut live = sized(2, "256Mi");
        assert_eq!(next_count(sized(4, "256Mi"), &live), 4);
        assert_eq!(next_count(sized(1, "512Mi"), &live), 1);
        assert_eq!(next_count(sized(4, "512Mi"), &live), 2);
        assert!(hold_count(&mut sized(4, "256Mi"), &live, true));
        let mut swapping = live.clone();
        go_one_by_one(&mut swapping);
        assert_eq!(next_count(sized(4, "256Mi"), &swapping), 4);
        swapping.status.as_mut().unwrap().available_replicas = Some(1);
        assert_eq!(next_count(sized(4, "256Mi"), &swapping), 2);
        live.status.as_mut().unwrap().replicas = Some(3);
        assert_eq!(next_count(sized(4, "256Mi"), &live), 2);
        live.spec.as_mut().unwrap().replicas = Some(0);
        assert_eq!(next_count(sized(4, "512Mi"), &live), 4);
    }
}
