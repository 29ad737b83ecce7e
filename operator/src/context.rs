//! What the passes share: the clients, the watches' caches, and what is kept of each sink from one pass to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{LimitRange, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::runtime::events::Recorder;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use parking_lot::{Mutex, MutexGuard};
use s3sink_api::advice::Advisor;
use s3sink_api::workload::{SINK_LABEL, deployment_name};

use crate::annotations::ON_TRIAL;
use crate::apply::LastWrite;
use crate::metrics::Metrics;
use crate::observe::{self, AnomalyLog, ReportPoller, StoredSink, Worker};
use crate::plan::rollout;
use crate::plan::scaling::Scaler;
use crate::plan::turns::SwapTurns;
use crate::plan::upgrade::UpgradePermits;
use crate::settings::Settings;
use crate::status::watermarks::WatermarkWatch;
use crate::status::{Drain, Grace};

/// Shared by the passes over the sinks of one scope: a namespace, or the whole cluster.
pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub metrics: Arc<Metrics>,
    pub recorder: Recorder,
    pub upgrade_permits: Arc<UpgradePermits>,
    pub caches: Caches,
    pub all_caches: Vec<Caches>,
    pub poller: Arc<ReportPoller>,
    pub states: SinkStates,
    pub swaps: Mutex<SwapTurns>,
    /// Without the cache, the operator could not tell its own budgets from others'.
    pub watches_budgets: bool,
}

#[derive(Clone)]
pub struct Caches {
    pub sinks: Store<StoredSink>,
    pub deployments: Store<Deployment>,
    pub pods: Store<Pod>,
    pub budgets: Store<PodDisruptionBudget>,
    pub limit_ranges: Store<LimitRange>,
}

impl Caches {
    pub async fn wait_until_ready(&self) {
        let _ = tokio::join!(
            self.sinks.wait_until_ready(),
            self.deployments.wait_until_ready(),
            self.pods.wait_until_ready(),
            self.budgets.wait_until_ready(),
            self.limit_ranges.wait_until_ready(),
        );
    }
}

/// By the sink's uid.
#[derive(Default)]
pub struct SinkStates(Mutex<HashMap<String, SinkState>>);

/// What is kept of a sink between passes. Losing it costs at most one idle write, a `Drained` of Unknown, a wait
/// that begins again, or the counts of workers that have ended.
#[derive(Default)]
pub struct SinkState {
    pub last_write: Option<LastWrite>,
    pub watermarks: WatermarkWatch,
    pub drain: Drain,
    pub grace: Grace,
    pub failures: u32,
    pub scaler: Scaler,
    pub advisor: Option<Advisor>,
    pub anomalies: AnomalyLog,
}

impl Context {
    /// The sink's pods, in a fixed order, so that the same fault is reported each time.
    pub fn workers(&self, sink: &StoredSink) -> Vec<Worker> {
        let pods = self.caches.pods.state_filter(|pod| {
            pod.metadata.namespace == sink.metadata.namespace
                && pod.labels().get(SINK_LABEL) == sink.metadata.name.as_ref()
        });
        let now = Timestamp::now();
        let mut workers: Vec<Worker> =
            pods.iter().filter_map(|pod| Worker::of(pod, self.poller.state_of(pod), now)).collect();
        workers.sort_by(|a, b| a.name.cmp(&b.name));
        workers
    }

    /// In the order of their names, so that the same one is named each time.
    pub fn limit_ranges(&self, sink: &StoredSink) -> Vec<Arc<LimitRange>> {
        let mut ranges = self.caches.limit_ranges.state_filter(|it| it.metadata.namespace == sink.metadata.namespace);
        ranges.sort_by_key(|range| range.name_any());
        ranges
    }

    pub fn cached_deployment(&self, sink: &StoredSink) -> Option<Deployment> {
        let reference = ObjectRef::new(&deployment_name(&sink.name_any())).within(sink.metadata.namespace.as_deref()?);
        self.caches.deployments.get(&reference).map(Arc::unwrap_or_clone)
    }

    /// The uids of the marked Deployments in every scope, without those of other operators' sinks.
    pub fn deployments_on_trial(&self) -> Vec<String> {
        let in_scope = |caches: &Caches| -> Vec<String> {
            let marked = caches.deployments.state_filter(|deployment| deployment.annotations().contains_key(ON_TRIAL));
            let is_ours = |deployment: &&Arc<Deployment>| {
                observe::sink_of(&deployment.metadata).is_some_and(|sink| caches.sinks.get(&sink).is_some())
            };
            marked.iter().filter(is_ours).filter_map(|deployment| deployment.uid()).collect()
        };
        self.all_caches.iter().flat_map(in_scope).collect()
    }

    /// The other sinks' Deployments in its namespace.
    pub fn neighbours(&self, own: &Deployment) -> Vec<Arc<Deployment>> {
        (self.caches.deployments).state_filter(|other| {
            other.metadata.namespace == own.metadata.namespace && other.metadata.uid != own.metadata.uid
        })
    }

    /// Two sinks that counted on the same room in a quota could leave one of them with no worker.
    pub fn take_turn_to_swap(&self, own: &Deployment) -> bool {
        !self.neighbours(own).iter().any(|it| rollout::is_swapping(it))
            && self.swaps.lock().take(own.namespace().unwrap_or_default(), own.name_any(), Instant::now())
    }

    pub fn remember<T>(&self, sink: &StoredSink, access: impl FnOnce(&mut SinkState) -> T) -> T {
        access(self.states().entry(sink.uid().unwrap_or_default()).or_default())
    }

    fn states(&self) -> MutexGuard<'_, HashMap<String, SinkState>> {
        self.states.0.lock()
    }

    pub fn note_sink(&self, event: &watcher::Event<StoredSink>) {
        if let watcher::Event::Delete(sink) = event {
            self.states().remove(&sink.uid().unwrap_or_default());
        }
    }

    pub fn note_pod(&self, event: &watcher::Event<Pod>) {
        if let watcher::Event::Apply(pod) | watcher::Event::InitApply(pod) | watcher::Event::Delete(pod) = event
            && let Some(sink) = observe::sink_of(&pod.metadata).and_then(|sink| self.caches.sinks.get(&sink))
        {
            self.remember(&sink, |state| {
                state.anomalies.note_ends(pod);
                observe::exit_code(pod).into_iter().for_each(|code| state.drain.record_exit(code));
            });
        }
    }
}
