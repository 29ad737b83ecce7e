//! Polls the workers' `/status`, outside reconcile and each on its own, so that a hanging worker delays nothing else.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::Store;
use parking_lot::{Mutex, MutexGuard};
use s3sink_api::report::WORKER_PORT;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::report::{ReportState, ReportSummary};
use super::worker::{container, is_running};

const TICK: Duration = Duration::from_millis(500);
const INTERVAL: Duration = Duration::from_secs(5);
/// For a worker that is starting, since its sink's size and readiness wait on it.
const EAGER_INTERVAL: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(5);
const UNREACHABLE_AFTER: Duration = Duration::from_secs(30);
/// Enough for a worker that owns 20,000 partitions, or about 15,000 that each have a jump.
const LONGEST_REPORT_BYTES: usize = 8 << 20;
/// Reports above this size need a permit, which bounds the operator's memory.
const SMALL_REPORT_BYTES: usize = 64 << 10;
const LARGE_REPORTS_AT_ONCE: usize = 2;

/// A pod's uid and restart count: a restarted worker's last report says nothing of the new one.
type ProcessId = (String, i32);

fn process_id(pod: &Pod) -> Option<ProcessId> {
    Some((pod.metadata.uid.clone()?, container(pod)?.restart_count))
}

#[derive(Default)]
struct PollState {
    report_state: ReportState,
    failing_since: Option<Instant>,
    /// `None` while a request is under way.
    due: Option<Instant>,
}

impl PollState {
    /// Returns whether the sink should be looked at again.
    fn record(&mut self, outcome: Result<ReportSummary, String>, now: Instant) -> bool {
        let report_state = match outcome {
            Ok(summary) => {
                self.failing_since = None;
                ReportState::Answered(summary)
            }
            Err(error) => {
                let is_overdue = now - *self.failing_since.get_or_insert(now) >= UNREACHABLE_AFTER;
                match &self.report_state {
                    ReportState::Retrying | ReportState::Answered(_) if is_overdue => ReportState::Unreachable(error),
                    ReportState::NotTried => ReportState::Retrying,
                    // Nobody knows whether it still reads.
                    ReportState::Answered(last) => {
                        ReportState::Answered(ReportSummary { recovered: 0, ..last.clone() })
                    }
                    last => last.clone(),
                }
            }
        };
        let is_starting = match &report_state {
            ReportState::Answered(summary) => summary.is_starting(),
            other => *other == ReportState::Retrying,
        };
        self.due = Some(now + if is_starting { EAGER_INTERVAL } else { INTERVAL });
        std::mem::replace(&mut self.report_state, report_state) != self.report_state
    }
}

pub struct ReportPoller {
    http: reqwest::Client,
    polls: Mutex<HashMap<ProcessId, PollState>>,
    large_reports: Semaphore,
}

impl ReportPoller {
    pub fn new() -> Result<Self> {
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .timeout(TIMEOUT)
            .build()?;
        Ok(Self { http, polls: Mutex::default(), large_reports: Semaphore::new(LARGE_REPORTS_AT_ONCE) })
    }

    pub fn state_of(&self, pod: &Pod) -> ReportState {
        process_id(pod).and_then(|id| Some(self.polls().get(&id)?.report_state.clone())).unwrap_or_default()
    }

    /// Polls every running pod for ever, and calls `changed` with each pod whose report state has changed.
    pub async fn poll(self: Arc<Self>, pods: Store<Pod>, changed: impl Fn(&Pod)) {
        let mut requests = JoinSet::new();
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                _ = tick.tick() => {
                    for (id, address, pod) in self.take_due(&pods) {
                        let poller = self.clone();
                        requests.spawn(async move { (id, pod, poller.fetch(address).await) });
                    }
                }
                Some(Ok((id, pod, outcome))) = requests.join_next() => {
                    let outcome = outcome.map_err(|error| error.root_cause().to_string());
                    if self.polls().get_mut(&id).is_some_and(|poll| poll.record(outcome, Instant::now())) {
                        changed(&pod);
                    }
                }
            }
        }
    }

    /// Forgets the workers that are gone, and marks as under way those that are due.
    fn take_due(&self, pods: &Store<Pod>) -> Vec<(ProcessId, SocketAddr, Arc<Pod>)> {
        let now = Instant::now();
        let mut polls = self.polls();
        let mut known = std::mem::take(&mut *polls);
        let mut due = Vec::new();
        for pod in pods.state().into_iter().filter(|pod| is_running(pod)) {
            let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
            let (Some(id), Some(ip)) = (process_id(&pod), ip) else { continue };
            let mut poll = known.remove(&id).unwrap_or(PollState { due: Some(now), ..PollState::default() });
            if poll.due.is_some_and(|due| due <= now) {
                poll.due = None;
                due.push((id.clone(), SocketAddr::new(ip, WORKER_PORT), pod));
            }
            polls.insert(id, poll);
        }
        due
    }

    async fn fetch(&self, address: SocketAddr) -> Result<ReportSummary> {
        let mut response = self.http.get(format!("http://{address}/status")).send().await?.error_for_status()?;
        let mut body = Vec::new();
        let mut permit = None;
        while let Some(chunk) = response.chunk().await? {
            ensure!(body.len() + chunk.len() <= LONGEST_REPORT_BYTES, "its report is larger than 8Mi");
            body.extend_from_slice(&chunk);
            if body.len() > SMALL_REPORT_BYTES && permit.is_none() {
                permit = Some(self.large_reports.acquire().await?);
            }
        }
        Ok(ReportSummary::of(serde_json::from_slice(&body)?))
    }

    fn polls(&self) -> MutexGuard<'_, HashMap<ProcessId, PollState>> {
        self.polls.lock()
    }
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::routing::get;
    use serde_json::json;

    use super::*;

    async fn fetch_from_worker_that_says(body: String) -> Result<ReportSummary> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, Router::new().route("/status", get(body))).into_future());
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        ReportPoller { http, ..ReportPoller::new().unwrap() }.fetch(address).await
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
        let (start, mut poll) = (Instant::now(), PollState::default());
        assert!(poll.record(Ok(ReportSummary::default()), start));
        assert!(!poll.record(Ok(ReportSummary::default()), start));
        assert!(!poll.record(Err("refused".into()), start));
        assert!(poll.record(Err("refused".into()), start + UNREACHABLE_AFTER));
        assert!(!poll.record(Err("timed out".into()), start + UNREACHABLE_AFTER));
        assert_eq!(poll.report_state, ReportState::Unreachable("refused".into()));
    }
}
