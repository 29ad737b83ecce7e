//! One worker pod, reduced to what decisions need.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, ContainerStateTerminated, ContainerStatus, Pod, PodCondition};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use s3sink_api::report::{Totals, WorkerReport};
use s3sink_api::watermark::Watermark;
use s3sink_api::workload::WORKER;

use super::report::{ReportState, ReportSummary};
use crate::annotations::{TEMPLATE_HASH, TOPICS_HASH};
use crate::health::Cause;

/// How long a crash counts against a worker that is ready again, so that a crash loop does not look healthy by turns.
const CRASH_MEMORY_SECONDS: i64 = 60;

#[derive(Clone, Debug)]
pub struct Worker {
    pub name: String,
    pub container_id: Option<String>,
    pub template_hash: String,
    pub topics_hash: String,
    pub is_running: bool,
    pub is_leaving: bool,
    pub ready_since: Option<Timestamp>,
    /// What Kubernetes says is wrong with the pod.
    pub problem: Option<Cause>,
    pub report_state: ReportState,
}

impl Worker {
    /// Returns `None` for a pod that has ended for good.
    pub fn of(pod: &Pod, report_state: ReportState, now: Timestamp) -> Option<Self> {
        if matches!(phase(pod), "Succeeded" | "Failed") {
            return None;
        }
        let annotation = |key: &str| pod.annotations().get(key).cloned().unwrap_or_default();
        let ready_since = condition(pod, "Ready")
            .filter(|ready| ready.status == "True")
            .map(|ready| timestamp(ready.last_transition_time.as_ref()));
        Some(Self {
            name: pod.name_any(),
            container_id: container(pod).and_then(|container| container.container_id.clone()),
            template_hash: annotation(TEMPLATE_HASH),
            topics_hash: annotation(TOPICS_HASH),
            is_running: is_running(pod),
            is_leaving: pod.metadata.deletion_timestamp.is_some(),
            ready_since,
            problem: unschedulable(pod)
                .or_else(|| cannot_start(pod))
                .or_else(|| crash(pod, now))
                .or_else(|| sidecars(pod).find_map(|sidecar| sidecar_crash(pod, sidecar, now))),
            report_state,
        })
    }

    pub fn summary(&self) -> Option<&ReportSummary> {
        match &self.report_state {
            ReportState::Answered(summary) => Some(summary),
            _ => None,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since.is_some() && !self.is_leaving
    }

    /// Whether it should have a report that the operator does not have yet, as just after the operator's start.
    pub fn is_unheard(&self) -> bool {
        match self.report_state {
            ReportState::NotTried => self.is_running && !self.is_leaving,
            ReportState::Retrying => self.is_ready(),
            ReportState::Answered(_) | ReportState::Unreachable(_) => false,
        }
    }
}

/// Whatever reports there are, of the workers that stay.
pub fn reports(workers: &[Worker]) -> Vec<&WorkerReport> {
    let staying = workers.iter().filter(|worker| !worker.is_leaving);
    staying.filter_map(|worker| worker.summary()?.measurements.report.as_deref()).collect()
}

/// Of each topic, by the workers that stay.
pub fn watermarks(workers: &[Worker]) -> Vec<Watermark> {
    let staying = workers.iter().filter(|worker| !worker.is_leaving);
    Watermark::of_topics(staying.filter_map(|worker| Some(&*worker.summary()?.measurements.watermarks)))
}

/// The workers' reports, if together they cover every partition. In a rebalance or a rollout they do not.
pub fn whole_reports(workers: &[Worker]) -> Option<Vec<&WorkerReport>> {
    let running = || workers.iter().filter(|worker| worker.is_ready());
    let summaries: Vec<_> = running().map(Worker::summary).collect::<Option<_>>()?;
    let partitions = summaries.iter().filter_map(|summary| summary.partitions).max()?;
    let owned: usize = summaries.iter().map(|summary| summary.measurements.owned).sum();
    let first = running().next()?;
    if owned < partitions as usize || running().any(|worker| worker.template_hash != first.template_hash) {
        return None;
    }
    summaries.iter().map(|summary| summary.measurements.report.as_deref()).collect()
}

/// How the worker in a pod that was told to stop has ended.
pub fn exit_code(pod: &Pod) -> Option<i32> {
    pod.metadata.deletion_timestamp.as_ref()?;
    Some(container(pod)?.state.as_ref()?.terminated.as_ref()?.exit_code)
}

pub(super) fn is_running(pod: &Pod) -> bool {
    container(pod).and_then(|container| container.state.as_ref()).is_some_and(|state| state.running.is_some())
}

pub(super) fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|container| container.name == WORKER)
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

fn condition<'a>(pod: &'a Pod, kind: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

pub(super) fn timestamp(time: Option<&Time>) -> Timestamp {
    time.and_then(|time| Timestamp::from_second(time.0.as_second()).ok()).unwrap_or_default()
}

fn unschedulable(pod: &Pod) -> Option<Cause> {
    let scheduled = condition(pod, "PodScheduled").filter(|_| phase(pod) == "Pending")?;
    (scheduled.reason.as_deref() == Some("Unschedulable")).then(|| {
        let detail = scheduled.message.as_deref().unwrap_or_default();
        let detail = detail.split(". ").next().unwrap_or(detail).trim_end_matches('.');
        let fix = if detail.to_lowercase().contains("persistentvolumeclaim") {
            "Check the claims in spec.pod.spoolVolume and spec.pod.volumes, and their StorageClass."
        } else {
            "Add nodes, lower sizing.cpu or sizing.maxMemory, or relax the placement in spec.pod."
        };
        Cause::new("Unschedulable", format!("No node can take a worker: {detail}. {fix}"))
    })
}

fn cannot_start(pod: &Pod) -> Option<Cause> {
    sidecars(pod).chain(container(pod)).find_map(obstacle)
}

fn sidecars(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.init_container_statuses.iter().flatten())
}

fn obstacle(container: &ContainerStatus) -> Option<Cause> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    match waiting.reason.as_deref()? {
        "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => {
            let fix = "Check its name and spec.pod.imagePullSecrets.";
            Some(Cause::new("ImageUnavailable", format!("The image {} cannot be pulled. {fix}", container.image)))
        }
        "CreateContainerConfigError" | "CreateContainerError" => {
            let detail = waiting.message.as_deref().unwrap_or("no cause was given");
            let fix = "Create what is missing, or correct spec.pod.";
            Some(Cause::new("ContainerNotCreated", format!("A worker cannot be started: {detail}. {fix}")))
        }
        _ => None,
    }
}

/// An init container that has done its job is no crash, but a sidecar that keeps ending is, with whatever code.
fn sidecar_crash(pod: &Pod, sidecar: &ContainerStatus, now: Timestamp) -> Option<Cause> {
    let is_lasting = |it: &Container| it.name == sidecar.name && it.restart_policy.as_deref() == Some("Always");
    let is_sidecar = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten()).any(is_lasting);
    recent_end(sidecar, now).filter(|ended| sidecar.restart_count >= 2 && (is_sidecar || ended.exit_code != 0))?;
    let (pod, name) = (pod.name_any(), &sidecar.name);
    let message = format!("The container {name} keeps exiting. See `kubectl logs --previous {pod} -c {name}`.");
    Some(Cause::new("SidecarCrashed", message))
}

/// How the container last ended, unless it has run well since.
fn recent_end(container: &ContainerStatus, now: Timestamp) -> Option<&ContainerStateTerminated> {
    let ended =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())?;
    let is_recent = now.as_second() - timestamp(ended.finished_at.as_ref()).as_second() < CRASH_MEMORY_SECONDS;
    let is_running = container.state.as_ref().is_some_and(|state| state.running.is_some());
    (!is_running || (is_recent && ended.exit_code != 0)).then_some(ended)
}

fn crash(pod: &Pod, now: Timestamp) -> Option<Cause> {
    let ended = recent_end(container(pod)?, now)?;
    let name = pod.name_any();
    if ended.reason.as_deref() == Some("OOMKilled") {
        let fix = "Raise sizing.minMemory above that limit.";
        return Some(Cause::new(
            "OOMKilled",
            format!("Worker {name} was killed for exceeding its memory limit. {fix}"),
        ));
    }
    let log = ended.message.as_deref().filter(|message| Totals::from_termination_message(message).is_none());
    let last_words = log.and_then(|log| log.lines().rfind(|line| !line.trim().is_empty()));
    let last_words = last_words.map(|line| format!(" Its last output: {line}")).unwrap_or_default();
    let message = format!("Worker {name} exited with code {}. See `kubectl logs --previous {name}`.", ended.exit_code);
    Some(Cause::new("WorkerCrashed", message + &last_words))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::at;

    fn problem(state: Value, last_state: Value, now: i64) -> Option<Cause> {
        let container = json!({"name": "worker", "image": "s3sink:9", "state": state, "lastState": last_state});
        let pod = json!({"metadata": {"name": "w1"}, "status": {"phase": "Running", "containerStatuses": [container]}});
        Worker::of(&serde_json::from_value(pod).unwrap(), ReportState::NotTried, at(now)).unwrap().problem
    }

    #[test]
    fn a_crash_counts_until_the_worker_has_run_for_a_minute() {
        let killed =
            json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": "1970-01-01T00:00:00Z"}});
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        assert_eq!(problem(backing_off, killed.clone(), 300).unwrap().reason, "OOMKilled");
        assert_eq!(problem(json!({"running": {}}), killed.clone(), 59).unwrap().reason, "OOMKilled");
        assert_eq!(problem(json!({"running": {}}), killed, 60), None);
    }

    #[test]
    fn a_sidecar_that_keeps_exiting_is_a_problem_at_every_turn() {
        let ended = |code: i32| json!({"terminated": {"exitCode": code, "finishedAt": at(0)}});
        for (policy, state, last_state, is_problem) in [
            (Some("Always"), ended(0), json!({}), true),
            (Some("Always"), json!({"waiting": {"reason": "CrashLoopBackOff"}}), ended(1), true),
            (Some("Always"), json!({"running": {}}), ended(1), true),
            (Some("Always"), json!({"running": {}}), json!({}), false),
            (None, ended(0), ended(1), false),
        ] {
            let spec = json!({"containers": [], "initContainers": [{"name": "agent", "restartPolicy": policy}]});
            let status = json!({"initContainerStatuses": [{"name": "agent", "restartCount": 2, "state": state, "lastState": last_state}]});
            let pod = serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap();
            let reason = Worker::of(&pod, ReportState::NotTried, at(5)).unwrap().problem.map(|cause| cause.reason);
            assert_eq!(reason.as_deref(), is_problem.then_some("SidecarCrashed"), "{status}");
        }
    }

    #[test]
    fn an_unbound_claim_is_not_blamed_on_the_nodes() {
        let message = "0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims. not found";
        let scheduled =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let pod = serde_json::from_value(json!({"metadata": {}, "status": {"conditions": [scheduled]}})).unwrap();
        assert!(unschedulable(&pod).unwrap().message.ends_with("and their StorageClass."));
    }

    #[test]
    fn a_crash_is_told_with_the_last_line_of_the_log() {
        let ended = json!({"terminated": {"exitCode": 2, "message": "starting\nbad flag\n"}});
        assert_eq!(
            problem(ended, json!({}), 0).unwrap().message,
            "Worker w1 exited with code 2. See `kubectl logs --previous w1`. Its last output: bad flag"
        );
    }
}
