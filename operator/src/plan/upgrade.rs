//! Moves sinks to a new operator release a few at a time.
//!
//! A sink on trial carries a mark on its Deployment until it has proved healthy. Only `--upgrade-batch` marks are given
//! out, so sinks that fail keep theirs and the upgrade halts. The marks are in the cluster and outlive the operator.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use parking_lot::Mutex;
use s3sink_api::S3Sink;
use s3sink_api::status::{Condition, ConditionStatus};

use crate::annotations::{GENERATION, ON_TRIAL, RELEASE};
use crate::observe::{Worker, is_rolled_out};
use crate::settings::Settings;

/// How long a permit counts while the watch has not yet shown its mark.
const GRANT_LIFETIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpgradeState {
    Current,
    /// Keeps its pods until it gets a permit.
    Waiting,
    OnTrial(String),
}

/// Where a sink stands. `take_permit` is asked only if the sink needs one.
pub fn state(
    sink: &S3Sink,
    ready: Option<&Condition>,
    live: &Deployment,
    workers: &[Worker],
    settings: &Settings,
    now: Timestamp,
    take_permit: impl FnOnce() -> bool,
) -> UpgradeState {
    let annotation = |key: &str| live.annotations().get(key);
    let is_current = annotation(RELEASE) == Some(&settings.release());
    if let Some(reason_before) = annotation(ON_TRIAL) {
        // A fault that the sink had before is not held against the release.
        let is_no_worse =
            ready.is_some_and(|ready| ready.status == ConditionStatus::True || ready.reason == *reason_before);
        let has_soaked = |worker: &Worker| {
            let soaked = |since| now.duration_since(since).as_millis() >= settings.upgrade_soak.millis().into();
            worker.is_leaving || worker.ready_since.is_some_and(soaked)
        };
        let has_passed = is_current && is_rolled_out(live) && is_no_worse && workers.iter().all(has_soaked);
        // With its mark it needs no permit, so a rollback reaches the sinks that failed first.
        return if has_passed { UpgradeState::Current } else { UpgradeState::OnTrial(reason_before.clone()) };
    }
    // An edit may use fields that the old release lacks, and a sink with no ready worker has nothing to lose.
    let is_edited = annotation(GENERATION) != sink.metadata.generation.map(|number| number.to_string()).as_ref();
    if is_current || is_edited || !workers.iter().any(Worker::is_ready) {
        UpgradeState::Current
    } else if take_permit() {
        UpgradeState::OnTrial(ready.map_or("Unknown".to_owned(), |ready| ready.reason.clone()))
    } else {
        UpgradeState::Waiting
    }
}

/// Gives out the permits.
#[derive(Default)]
pub struct UpgradePermits {
    /// By the Deployment's uid.
    granted: Mutex<HashMap<String, Instant>>,
}

impl UpgradePermits {
    /// `marked` lists the uids of this operator's Deployments that carry the mark.
    pub fn take(&self, uid: String, marked: impl FnOnce() -> Vec<String>, batch: usize) -> bool {
        let mut granted = self.granted.lock();
        let marked = marked();
        granted.retain(|uid, at| at.elapsed() < GRANT_LIFETIME && !marked.contains(uid));
        let is_free = granted.contains_key(&uid) || granted.len() + marked.len() < batch;
        if is_free {
            granted.insert(uid, Instant::now());
        }
        is_free
    }

    /// For a sink whose trial is over, in case nobody asked for a permit while its mark was there.
    pub fn release(&self, uid: &str) {
        self.granted.lock().remove(uid);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, deployment, settings, sink, worker};

    fn ready(reason: &str) -> Condition {
        let status = if reason == "Running" { ConditionStatus::True } else { ConditionStatus::False };
        let (kind, reason, message) = (Condition::READY.into(), reason.into(), String::new());
        Condition { kind, status, reason, message, observed_generation: 1, last_transition_time: at(0) }
    }

    #[test]
    fn only_an_unedited_running_sink_waits_for_a_permit() {
        let mut sink = sink(json!({}));
        let live = deployment(&sink, 3, &settings(&[]));
        let (workers, newer) = ([worker(&live)], settings(&["--worker-image=s3sink:2"]));
        let state = |sink: &S3Sink, workers: &[Worker], permit: bool| {
            state(sink, Some(&ready("Running")), &live, workers, &newer, at(0), || permit)
        };
        assert_eq!(state(&sink, &workers, false), UpgradeState::Waiting);
        assert_eq!(state(&sink, &workers, true), UpgradeState::OnTrial("Running".into()));
        assert_eq!(state(&sink, &[], false), UpgradeState::Current);
        sink.metadata.generation = Some(2);
        assert_eq!(state(&sink, &workers, false), UpgradeState::Current);
    }

    #[test]
    fn a_trial_ends_when_the_sink_has_soaked_and_is_no_worse() {
        let (sink, settings) = (sink(json!({})), settings(&[]));
        let mut live = deployment(&sink, 3, &settings);
        live.annotations_mut().insert(ON_TRIAL.into(), "BadRecord".into());
        let passes = |reason, now| {
            state(&sink, Some(&ready(reason)), &live, &[worker(&live)], &settings, at(now), || false)
                == UpgradeState::Current
        };
        assert!(passes("Running", 30) && passes("BadRecord", 30));
        assert!(!passes("Running", 29) && !passes("OOMKilled", 9_000));
    }

    #[test]
    fn permits_are_counted_before_and_after_the_watch_shows_them() {
        let permits = UpgradePermits::default();
        let take =
            |uid: &str, marked: &[&str]| permits.take(uid.into(), || marked.iter().map(|&uid| uid.into()).collect(), 2);
        assert!(take("a", &[]) && take("b", &[]) && take("b", &[]));
        assert!(!take("c", &[]) && !take("c", &["a"]) && !take("c", &["a", "b"]));
        assert!(take("c", &["b"]));
    }
}
