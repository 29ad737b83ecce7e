//! Polls the workers' `/status`, outside reconcile and each on its own, so that a hanging worker delays nothing else.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::Store;
use s3sink_api::report::{PartitionReport, WORKER_PORT, WorkerReport};
use s3sink_api::status::StoppedPartition;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::measured::Measured;
use super::worker::{container, is_running};
use crate::status::{Cause, MOST_STOPS_LISTED};

const TICK: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_secs(5);
/// For a worker that has not yet counted its partitions, since its sink's size waits on that.
const EAGER_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
const UNREACHABLE_AFTER: Duration = Duration::from_secs(30);
/// Enough for a worker that owns 20,000 partitions.
const LONGEST_REPORT_BYTES: usize = 8 << 20;
/// Reports above this size take turns, which bounds the operator's memory.
const SMALL_REPORT_BYTES: usize = 64 << 10;
const LARGE_REPORTS_AT_ONCE: usize = 2;
const MOST_PROBLEMS: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Contact {
    #[default]
    NotTried,
    /// It has not answered yet, and may still be starting.
    Retrying,
    Answered(Summary),
    Unreachable(String),
}

/// The slow-moving part of a report. A change in it is worth a reconcile.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub partitions: Option<u32>,
    pub problems: Vec<Cause>,
    pub first_stops: Vec<StoppedPartition>,
    pub stop_count: usize,
    pub measured: Measured,
}

impl Summary {
    fn of(mut report: WorkerReport) -> Self {
        let (partitions, measured) = (report.topics.as_ref().map(|_| report.partition_count()), Measured::of(&report));
        report.problems.sort_by(|a, b| (a.since, &a.reason).cmp(&(b.since, &b.reason)));
        let problems = report.problems.iter().take(MOST_PROBLEMS);
        let mut stops: Vec<StoppedPartition> = report.partitions.into_iter().filter_map(stop_of).collect();
        stops.sort_by(|a, b| (&a.topic, a.partition).cmp(&(&b.topic, b.partition)));
        Self {
            partitions,
            measured,
            problems: problems.map(|problem| Cause::reported(&problem.reason, &problem.message)).collect(),
            stop_count: stops.len(),
            first_stops: stops.iter().take(MOST_STOPS_LISTED).cloned().collect(),
        }
    }
}

fn stop_of(partition: PartitionReport) -> Option<StoppedPartition> {
    let stop = partition.stopped?;
    let Cause { reason, message } = Cause::reported(&stop.reason, &stop.message);
    let topic = partition.topic.chars().take(249).collect();
    Some(StoppedPartition {
        topic,
        partition: partition.partition,
        offset: stop.offset,
        reason,
        message,
        since: stop.since,
    })
}

/// A pod's uid and restart count: a restarted worker's last report says nothing of the new one.
type ProcessId = (String, i32);

fn process_id(pod: &Pod) -> Option<ProcessId> {
    Some((pod.metadata.uid.clone()?, container(pod)?.restart_count))
}

#[derive(Default)]
struct Entry {
    contact: Contact,
    failing_since: Option<Instant>,
    /// `None` while a request is under way.
    due: Option<Instant>,
}

impl Entry {
    /// Returns whether the sink should be looked at again.
    fn record(&mut self, outcome: Result<Summary, String>, now: Instant) -> bool {
        let contact = match outcome {
            Ok(summary) => {
                self.failing_since = None;
                Contact::Answered(summary)
            }
            Err(error) => {
                let is_overdue = now - *self.failing_since.get_or_insert(now) >= UNREACHABLE_AFTER;
                match &self.contact {
                    Contact::Retrying | Contact::Answered(_) if is_overdue => Contact::Unreachable(error),
                    Contact::NotTried => Contact::Retrying,
                    last => last.clone(),
                }
            }
        };
        let is_starting = match &contact {
            Contact::Answered(summary) => summary.partitions.is_none() && summary.problems.is_empty(),
            other => *other == Contact::Retrying,
        };
        self.due = Some(now + if is_starting { EAGER_INTERVAL } else { INTERVAL });
        std::mem::replace(&mut self.contact, contact) != self.contact
    }
}

pub struct Reports {
    http: reqwest::Client,
    entries: Mutex<HashMap<ProcessId, Entry>>,
    large_reports: Semaphore,
}

impl Reports {
    pub fn new() -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .timeout(TIMEOUT)
            .build()?;
        Ok(Self { http, entries: Mutex::default(), large_reports: Semaphore::new(LARGE_REPORTS_AT_ONCE) })
    }

    pub fn contact(&self, pod: &Pod) -> Contact {
        process_id(pod).and_then(|id| Some(self.entries().get(&id)?.contact.clone())).unwrap_or_default()
    }

    /// Polls every running pod for ever, and calls `changed` with each pod whose contact has changed.
    pub async fn poll(self: Arc<Self>, pods: Store<Pod>, changed: impl Fn(&Pod)) {
        let mut requests = JoinSet::new();
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = tick.tick() => {
                    for (id, address, pod) in self.take_due(&pods) {
                        let reports = self.clone();
                        requests.spawn(async move { (id, pod, reports.fetch(address).await) });
                    }
                }
                Some(Ok((id, pod, outcome))) = requests.join_next() => {
                    let outcome = outcome.map_err(|error| error.root_cause().to_string());
                    if self.entries().get_mut(&id).is_some_and(|entry| entry.record(outcome, Instant::now())) {
                        changed(&pod);
                    }
                }
            }
        }
    }

    /// Forgets the workers that are gone, and marks as under way those whose turn it is.
    fn take_due(&self, pods: &Store<Pod>) -> Vec<(ProcessId, SocketAddr, Arc<Pod>)> {
        let now = Instant::now();
        let mut entries = self.entries();
        let mut known = std::mem::take(&mut *entries);
        let mut due = Vec::new();
        for pod in pods.state().into_iter().filter(|pod| is_running(pod)) {
            let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
            let (Some(id), Some(ip)) = (process_id(&pod), ip) else { continue };
            let mut entry = known.remove(&id).unwrap_or(Entry { due: Some(now), ..Entry::default() });
            if entry.due.take_if(|due| *due <= now).is_some() {
                due.push((id.clone(), SocketAddr::new(ip, WORKER_PORT), pod));
            }
            entries.insert(id, entry);
        }
        due
    }

    async fn fetch(&self, address: SocketAddr) -> Result<Summary> {
        let mut response = self.http.get(format!("http://{address}/status")).send().await?.error_for_status()?;
        let mut body = Vec::new();
        let mut turn = None;
        while let Some(chunk) = response.chunk().await? {
            ensure!(body.len() + chunk.len() <= LONGEST_REPORT_BYTES, "its report is larger than 8Mi");
            body.extend_from_slice(&chunk);
            if body.len() > SMALL_REPORT_BYTES && turn.is_none() {
                turn = Some(self.large_reports.acquire().await?);
            }
        }
        Ok(Summary::of(serde_json::from_slice(&body)?))
    }

    fn entries(&self) -> MutexGuard<'_, HashMap<ProcessId, Entry>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::routing::get;
    use serde_json::json;

    use super::*;

    async fn fetch_from_worker_that_says(body: String) -> Result<Summary> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, Router::new().route("/status", get(body))).into_future());
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        Reports { http, ..Reports::new().unwrap() }.fetch(address).await
    }

    #[tokio::test]
    async fn a_report_is_cut_down_to_what_the_status_can_hold() {
        let stop = json!({"reason": "not a reason!", "message": "é".repeat(5_000)});
        let partitions: Vec<_> =
            (0..30).rev().map(|n| json!({"topic": "a", "partition": n, "stopped": stop})).collect();
        let report =
            json!({"topics": {"a": {"partitions": 30}, "b": {"partitions": 2}}, "partitions": partitions, "new": 1});
        let summary = fetch_from_worker_that_says(report.to_string()).await.unwrap();
        assert_eq!((summary.partitions, summary.stop_count, summary.first_stops.len()), (Some(32), 30, 20));
        let first = &summary.first_stops[0];
        assert_eq!((first.partition, first.reason.as_str()), (0, "WorkerProblem"));
        assert!(first.message.len() <= 1024);
    }

    #[tokio::test]
    async fn an_oversized_report_is_refused() {
        let error = fetch_from_worker_that_says(" ".repeat(LONGEST_REPORT_BYTES + 1)).await.unwrap_err();
        assert_eq!(error.to_string(), "its report is larger than 8Mi");
    }

    #[test]
    fn the_last_report_stands_through_a_short_silence() {
        let (start, mut entry) = (Instant::now(), Entry::default());
        assert!(entry.record(Ok(Summary::default()), start));
        assert!(!entry.record(Ok(Summary::default()), start));
        assert!(!entry.record(Err("refused".into()), start));
        assert!(entry.record(Err("refused".into()), start + UNREACHABLE_AFTER));
        assert!(!entry.record(Err("timed out".into()), start + UNREACHABLE_AFTER));
        assert_eq!(entry.contact, Contact::Unreachable("refused".into()));
    }
}
