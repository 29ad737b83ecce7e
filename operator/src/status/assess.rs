//! Picks the one thing that most needs saying about a sink.

use k8s_openapi::api::apps::v1::Deployment;
use s3sink_api::report::Reason;
use s3sink_api::status::StoppedPartition;

use crate::annotations::{TEMPLATE_HASH, template_annotation};
use crate::health::{Cause, Health};
use crate::observe::{MOST_STOPS_LISTED, Refusal, ReportState, Worker, condition, coverage, is_rolled_out, replicas};

pub const PODS_REFUSED: &str = "PodsRefused";
pub const RUNNING: &str = "Running";

pub fn assess(deployment: &Deployment, workers: &[Worker]) -> Health {
    let tasks = replicas(deployment);
    if tasks == 0 {
        return if is_rolled_out(deployment) && workers.is_empty() {
            Health::Ready(Cause::new("Suspended", "No worker runs. Set spec.suspend to false to go on."))
        } else {
            Health::Working(Cause::new("Suspending", "The workers are flushing and stopping."))
        };
    }

    // Older pods are left out: the rollout that replaces them may be the very fix for what they report.
    let template_hash = template_annotation(deployment, TEMPLATE_HASH);
    let current: Vec<Worker> =
        workers.iter().filter(|worker| !worker.is_leaving && worker.template_hash == template_hash).cloned().collect();
    if let Some(cause) = first_stop(&current) {
        return Health::Stalled(cause);
    }
    if let Some(cause) = fault(deployment, &current) {
        return Health::Faulty(cause);
    }

    let ready = current.iter().filter(|worker| worker.is_ready()).count();
    // Judged by the pods, since the Deployment's own status falls behind for a moment whenever it is annotated.
    let staying = workers.iter().filter(|worker| !worker.is_leaving).count();
    if ready != staying || ready != tasks.unsigned_abs() as usize {
        return Health::Working(Cause::new(
            "RollingOut",
            format!("{ready} of {tasks} workers are up to date and ready."),
        ));
    }
    if current.iter().any(|worker| worker.summary().is_none_or(|summary| summary.partitions.is_none())) {
        return Health::Working(Cause::new("CountingPartitions", "Waiting for the workers to report the partitions."));
    }
    if current.iter().all(|worker| worker.summary().is_some_and(|summary| summary.partitions == Some(0))) {
        let message = "None of the sink's topics exists. Create one, or correct spec.kafka.topics or topicPattern.";
        return Health::Faulty(Cause::new("UnknownTopic", message));
    }
    match coverage(&current) {
        (read, partitions) if read < partitions => recovering(),
        _ => running(),
    }
}

pub(super) fn running() -> Health {
    Health::Ready(Cause::new(RUNNING, "Every partition is being read."))
}

pub(super) fn recovering() -> Health {
    Health::Working(Cause::new("Recovering", "Some partitions have no worker yet, or their ledger is being read."))
}

/// The first stopped partitions in order, and how many there are in all.
pub fn stopped_partitions(workers: &[Worker]) -> (Vec<StoppedPartition>, usize) {
    let summaries = || workers.iter().filter(|worker| !worker.is_leaving).filter_map(Worker::summary);
    let mut stops: Vec<StoppedPartition> = summaries().flat_map(|summary| summary.first_stops.clone()).collect();
    let listed = stops.len();
    stops.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
    // During a rebalance two workers can report the same partition.
    stops.dedup_by(|a, b| (&a.topic, a.partition) == (&b.topic, b.partition));
    let count = summaries().map(|summary| summary.stop_count).sum::<usize>() - (listed - stops.len());
    stops.truncate(MOST_STOPS_LISTED);
    (stops, count)
}

fn first_stop(workers: &[Worker]) -> Option<Cause> {
    let (stops, count) = stopped_partitions(workers);
    let StoppedPartition { topic, partition, offset, reason, message, .. } = stops.first()?;
    let offset = offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
    let others = if count > 1 { format!(" (one of {count})") } else { String::new() };
    Some(Cause::new(reason, format!("Topic {topic}, partition {partition} is stopped{offset}{others}: {message}")))
}

fn fault(deployment: &Deployment, workers: &[Worker]) -> Option<Cause> {
    let refused = || {
        let refusal = Refusal::of(deployment)?;
        let detail = refusal.lasting_part();
        let fix = match detail.split_once("must specify").map(|(_, missing)| missing) {
            Some(missing) if missing.contains("limits.cpu") => "Set sizing.cpuLimit, and limits for any sidecar.",
            Some(missing) if missing.contains("ephemeral-storage") => "Set sizing.ephemeralStorage.",
            None if refusal.is_by_quota() => {
                "`kubectl describe quota` shows how much all pods use. Raise it, or lower sizing.maxTasks or sizing.maxMemory."
            }
            _ => "Check the namespace's quota, policies and service accounts.",
        };
        Some(Cause::new(PODS_REFUSED, format!("Kubernetes refuses to create a worker: {detail}. {fix}")))
    };
    let unreachable = |worker: &Worker| match &worker.report_state {
        ReportState::Unreachable(error) => {
            let fix = "Let the operator reach port 8080 of the workers, in any NetworkPolicy or mesh. For Istio, set \
                       traffic.sidecar.istio.io/excludeInboundPorts to \"8080\" in spec.pod.annotations.";
            Some(Cause::new("WorkerUnreachable", format!("Worker {} gives no report: {error}. {fix}", worker.name)))
        }
        _ => None,
    };
    let stuck = || {
        let is_current = deployment.status.as_ref()?.observed_generation >= deployment.metadata.generation;
        let progress = condition(deployment, "Progressing").filter(|_| is_current && !is_rolled_out(deployment))?;
        (progress.reason.as_deref() == Some("ProgressDeadlineExceeded")).then(|| {
            Cause::new("RolloutStuck", "New workers have not become ready in ten minutes. See `kubectl describe pods`.")
        })
    };
    let problem = first_problem(workers);
    let harmless = [Reason::PruningFailed, Reason::TableMaintenanceFailed].map(|reason| reason.to_string());
    (workers.iter().find_map(|worker| worker.problem.clone()))
        .or_else(|| problem.clone().filter(|problem| !harmless.contains(&problem.reason)))
        .or_else(refused)
        .or_else(|| workers.iter().find_map(unreachable))
        .or_else(stuck)
        .or(problem)
}

/// A stall comes after what may be its cause, and before a missing topic or failed upkeep, which hold up no other.
fn first_problem(workers: &[Worker]) -> Option<Cause> {
    let last = [
        Reason::TableBehind,
        Reason::NoProgress,
        Reason::UnknownTopic,
        Reason::PruningFailed,
        Reason::TableMaintenanceFailed,
    ]
    .map(|reason| reason.to_string());
    let problems = workers.iter().filter_map(Worker::summary).flat_map(|summary| &summary.problems);
    problems.min_by_key(|problem| last.iter().position(|reason| *reason == problem.reason)).cloned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::observe::ReportSummary;
    use crate::testing::{at, deployment, settings, sink, worker};

    fn stopped(worker: Worker, partitions: &[i32]) -> Worker {
        let stop = |partition: &i32| StoppedPartition {
            topic: "orders".into(),
            partition: *partition,
            offset: Some(42),
            reason: "BadRecord".into(),
            message: "Not JSON.".into(),
            since: at(0),
        };
        let first_stops = partitions.iter().map(stop).collect();
        let summary = ReportSummary {
            partitions: Some(3),
            first_stops,
            stop_count: partitions.len(),
            ..ReportSummary::default()
        };
        Worker { report_state: ReportState::Answered(summary), ..worker }
    }

    fn one_worker() -> (Deployment, Worker) {
        let deployment = deployment(&sink(json!({})), 3, &settings(&[]));
        let worker = worker(&deployment);
        (deployment, worker)
    }

    #[test]
    fn a_stopped_partition_is_named_and_counted_once() {
        let (deployment, worker) = one_worker();
        let message = "Topic orders, partition 1 is stopped at offset 42 (one of 2): Not JSON.";
        let workers = [stopped(worker.clone(), &[2]), stopped(worker, &[1, 2])];
        assert_eq!(assess(&deployment, &workers), Health::Stalled(Cause::new("BadRecord", message)));
    }

    #[test]
    fn a_fix_that_is_rolling_out_is_not_failed_by_the_old_workers() {
        let (deployment, worker) = one_worker();
        let old = Worker { template_hash: "older".into(), ..stopped(worker, &[1]) };
        assert!(matches!(assess(&deployment, &[old]), Health::Working(cause) if cause.reason == "RollingOut"));
    }

    #[test]
    fn ready_needs_a_report_from_every_worker() {
        let (deployment, worker) = one_worker();
        let with = |report_state| assess(&deployment, &[Worker { report_state, ..worker.clone() }]);
        assert!(matches!(with(worker.report_state.clone()), Health::Ready(_)));
        assert!(matches!(with(ReportState::Retrying), Health::Working(cause) if cause.reason == "CountingPartitions"));
        let unowned = with(ReportState::Answered(ReportSummary { recovered: 2, ..worker.summary().unwrap().clone() }));
        assert_eq!(unowned, recovering());
        let silent = with(ReportState::Unreachable("timed out".into()));
        assert!(
            matches!(silent, Health::Faulty(cause) if cause.reason == "WorkerUnreachable" && cause.message.contains("excludeInboundPorts"))
        );
    }

    #[test]
    fn a_suspended_sink_is_ready_once_its_workers_are_gone() {
        let deployment = deployment(&sink(json!({"suspend": true})), 3, &settings(&[]));
        let leaving = Worker { is_leaving: true, ..worker(&deployment) };
        assert!(matches!(assess(&deployment, &[leaving]), Health::Working(_)));
        assert!(matches!(assess(&deployment, &[]), Health::Ready(cause) if cause.reason == "Suspended"));
    }
}
