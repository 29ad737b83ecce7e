//! What the passes share: the clients, the watches' caches, and what is kept of each sink from one pass to the next.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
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
use crate::observe::{self, ReportPoller, StoredSink, Worker};
use crate::plan::scaling::Scaler;
use crate::plan::upgrade::UpgradePermits;
use crate::settings::Settings;
use crate::status::Drain;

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
}

#[derive(Clone)]
pub struct Caches {
    pub sinks: Store<StoredSink>,
    pub deployments: Store<Deployment>,
    pub pods: Store<Pod>,
}

/// By the sink's uid.
#[derive(Default)]
pub struct SinkStates(Mutex<HashMap<String, SinkState>>);

/// What is kept of a sink between passes. Losing it costs at most one idle write, a `Drained` of Unknown, or a wait
/// that begins again.
#[derive(Default)]
pub struct SinkState {
    pub last_write: Option<LastWrite>,
    pub drain: Drain,
    pub failures: u32,
    pub scaler: Scaler,
    pub advisor: Option<Advisor>,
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
            && let Some(code) = observe::exit_code(pod)
            && let Some(sink) = observe::sink_of(&pod.metadata).and_then(|sink| self.caches.sinks.get(&sink))
        {
            self.remember(&sink, |state| state.drain.record_exit(code));
        }
    }
}
