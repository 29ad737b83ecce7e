//! What the operator knows of a sink, from its watches and from the workers' own reports.

mod anomalies;
mod measurements;
mod poller;
mod report;
mod worker;

use std::num::NonZeroU32;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentCondition};
use kube::Resource;
use kube::api::ObjectMeta;
use kube::runtime::reflector::ObjectRef;
use s3sink_api::S3Sink;
use s3sink_api::status::S3SinkStatus;
use s3sink_api::workload::SINK_LABEL;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

pub use self::anomalies::AnomalyLog;
pub use self::poller::ReportPoller;
#[cfg(test)]
pub use self::report::ReportSummary;
pub use self::report::{MOST_STOPS_LISTED, ReportState};
pub use self::worker::{Worker, exit_code, reports, watermarks, whole_reports};
use crate::health::Cause;

/// An `S3Sink` as the API server holds it. The spec stays raw, so that one unreadable sink fails no list of them.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = S3Sink)]
pub struct StoredSink {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Value,
    #[serde(default, deserialize_with = "status_or_default")]
    pub status: S3SinkStatus,
}

fn status_or_default<'de, D: Deserializer<'de>>(deserializer: D) -> Result<S3SinkStatus, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(deserializer)?).unwrap_or_default())
}

impl StoredSink {
    pub fn validated(&self) -> Result<S3Sink, Cause> {
        let resource = json!({"apiVersion": S3Sink::api_version(&()), "metadata": self.metadata, "spec": self.spec});
        let sink = S3Sink::from_value(resource).map_err(Cause::invalid_spec)?;
        sink.validate().map_err(|invalid| Cause::invalid_spec(invalid.to_string().replace('\n', ". ")))?;
        Ok(sink)
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }
}

/// The sink that a pod or a Deployment belongs to.
pub fn sink_of(child: &ObjectMeta) -> Option<ObjectRef<StoredSink>> {
    Some(ObjectRef::new(child.labels.as_ref()?.get(SINK_LABEL)?).within(child.namespace.as_deref()?))
}

/// The partition count of the sink's present topics, if a worker has reported one.
///
/// Workers learn of new partitions at different times, so the highest count is taken. A count of zero is no report:
/// a topic that is missing for a while should not shrink the sink.
pub fn reported_partitions(workers: &[Worker], topics_hash: &str) -> Option<NonZeroU32> {
    let current = workers.iter().filter(|worker| !worker.is_leaving && worker.topics_hash == topics_hash);
    current.filter_map(|worker| NonZeroU32::new(worker.summary()?.partitions?)).max()
}

/// The number of topics in which workers have counted just so many partitions.
pub fn reported_topics(workers: &[Worker], topics_hash: &str, partitions: NonZeroU32) -> Option<NonZeroU32> {
    let current = workers.iter().filter(|worker| !worker.is_leaving && worker.topics_hash == topics_hash);
    let agreeing = current.filter_map(Worker::summary).filter(|summary| summary.partitions == Some(partitions.get()));
    agreeing.filter_map(|summary| NonZeroU32::new(summary.topics)).max()
}

/// How many of the sink's partitions these workers own and have recovered, and how many it has.
pub fn coverage(workers: &[Worker]) -> (usize, usize) {
    let summaries = || workers.iter().filter(|worker| !worker.is_leaving).filter_map(Worker::summary);
    let partitions = summaries().filter_map(|summary| summary.partitions).max().unwrap_or(0);
    (summaries().map(|summary| summary.recovered).sum(), partitions as usize)
}

/// The API server's refusal to create a worker's pod.
pub struct Refusal<'a> {
    pub message: &'a str,
    pub since: Timestamp,
}

impl<'a> Refusal<'a> {
    pub fn of(deployment: &'a Deployment) -> Option<Self> {
        let failure = condition(deployment, "ReplicaFailure").filter(|failure| failure.status == "True")?;
        // The text before `forbidden` holds a random pod name, which would change the status at every attempt.
        let message = failure.message.as_deref().unwrap_or_default();
        let message = message.split_once("is forbidden: ").map_or(message, |(_, cause)| cause);
        Some(Self { message, since: worker::timestamp(failure.last_transition_time.as_ref()) })
    }

    /// Without the quota's figures, which are those of the first refusal.
    pub fn lasting_part(&self) -> &str {
        self.message.split_once(", used: ").map_or(self.message, |(start, _)| start)
    }

    pub fn is_for_memory(&self) -> bool {
        self.is_by_quota() && self.lasting_part().contains("memory=")
    }

    pub fn is_by_quota(&self) -> bool {
        self.message.starts_with("exceeded quota")
    }
}

pub fn condition<'a>(deployment: &'a Deployment, kind: &str) -> Option<&'a DeploymentCondition> {
    deployment.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == kind)
}

pub fn replicas(deployment: &Deployment) -> i32 {
    deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or_default()
}

/// Whether exactly the wanted pods are there, all of the current template and all available.
pub fn is_rolled_out(deployment: &Deployment) -> bool {
    deployment.status.as_ref().is_some_and(|status| {
        let counts = [status.replicas, status.updated_replicas, status.available_replicas];
        status.observed_generation >= deployment.metadata.generation
            && counts.iter().all(|count| count.unwrap_or_default() == replicas(deployment))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{deployment, reporting, settings, sink, worker};

    #[test]
    fn only_workers_of_the_present_topics_count() {
        let healthy = worker(&deployment(&sink(json!({})), 3, &settings(&[])));
        let reporting = |partitions| Worker {
            report_state: ReportState::Answered(ReportSummary { partitions, ..ReportSummary::default() }),
            ..healthy.clone()
        };
        let count = |workers: &[Worker]| reported_partitions(workers, &healthy.topics_hash).map(NonZeroU32::get);
        assert_eq!(count(&[reporting(Some(3)), reporting(Some(48)), reporting(None)]), Some(48));
        assert_eq!(count(&[reporting(Some(0))]), None);
        assert_eq!(count(&[Worker { topics_hash: "older".into(), ..reporting(Some(9)) }]), None);
    }

    #[test]
    fn the_topics_are_counted_by_the_workers_whose_partition_count_is_used() {
        let (one, two) = (json!({"a": {"partitions": 3}}), json!({"a": {"partitions": 3}, "b": {"partitions": 2}}));
        let workers = [one, two].map(|topics| reporting(json!({"topics": topics})));
        let count = |hash: &str, partitions| {
            reported_topics(&workers, hash, NonZeroU32::new(partitions).unwrap()).map(NonZeroU32::get)
        };
        assert_eq!([3, 5, 9].map(|partitions| count(&workers[0].topics_hash, partitions)), [Some(1), Some(2), None]);
        assert_eq!(count("newer", 5), None);
    }

    #[test]
    fn a_status_of_a_newer_release_is_read() {
        let time = "2026-01-01T00:00:00Z";
        let jump = json!({"reason": "New", "topic": "a", "partitions": 1, "offsets": 2, "time": time, "message": "", "new": 1});
        let resource = json!({"metadata": {"name": "a"}, "status": {"partitions": 3, "jumps": [jump], "new": []}});
        let status = serde_json::from_value::<StoredSink>(resource).unwrap().status;
        assert_eq!((status.partitions, status.jumps.len()), (Some(3), 1));
    }

    #[test]
    fn an_unreadable_sink_is_explained() {
        let resource = json!({"metadata": {"name": "a"}, "spec": {"kafka": 1}, "status": {"conditions": 2}});
        let cause = serde_json::from_value::<StoredSink>(resource).unwrap().validated().unwrap_err();
        assert_eq!(cause.reason, "InvalidSpec");
        assert!(cause.message.starts_with("spec.kafka: invalid type"), "{}", cause.message);
    }
}
