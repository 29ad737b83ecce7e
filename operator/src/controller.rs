//! Runs the watches and the poller, and starts a pass over a sink whenever they show a change.

use std::fmt::Debug;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use futures::channel::mpsc;
use futures::future::{self, BoxFuture};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{LimitRange, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::runtime::controller::{self, Controller};
use kube::runtime::events::{Recorder, Reporter};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::reflector::store::Writer;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use s3sink_api::workload::{COMPONENT_LABEL, WORKER};
use serde::de::DeserializeOwned;
use tracing::{info, warn};

use crate::apply::MANAGER;
use crate::context::{Caches, Context, SinkStates};
use crate::metrics::Metrics;
use crate::observe::{self, ReportPoller, StoredSink};
use crate::plan::upgrade::UpgradePermits;
use crate::reconcile;
use crate::settings::Settings;

const PASSES_AT_ONCE: u16 = 16;
/// Each page of a list is held twice over while it is parsed.
const PAGE_SIZE: u32 = 100;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Default)]
struct Writers {
    sinks: Writer<StoredSink>,
    deployments: Writer<Deployment>,
    pods: Writer<Pod>,
    budgets: Writer<PodDisruptionBudget>,
    limit_ranges: Writer<LimitRange>,
}

/// Fails at once, and with the fix, where the watches would only retry.
pub async fn check_access(client: &Client, settings: &Settings) -> Result<()> {
    let params = ListParams { label_selector: settings.sink_selector.clone(), limit: Some(1), ..ListParams::default() };
    for scope in scopes(settings) {
        api::<StoredSink>(client, scope.as_deref()).list(&params).await.with_context(|| {
            let scope = scope.as_deref().unwrap_or("all namespaces");
            format!("cannot list S3Sinks in {scope}; check that the CRD is installed, and the roles and sinkSelector")
        })?;
    }
    Ok(())
}

/// Runs until it is dropped.
pub async fn run(client: Client, settings: Settings, metrics: Arc<Metrics>) -> Result<()> {
    let scopes = scopes(&settings);
    let all_writers: Vec<Writers> = scopes.iter().map(|_| Writers::default()).collect();
    let readers = |writers: &Writers| Caches {
        sinks: writers.sinks.as_reader(),
        deployments: writers.deployments.as_reader(),
        pods: writers.pods.as_reader(),
        budgets: writers.budgets.as_reader(),
        limit_ranges: writers.limit_ranges.as_reader(),
    };
    let all_caches: Vec<Caches> = all_writers.iter().map(readers).collect();
    metrics.describe_sinks(all_caches.iter().map(|caches| caches.sinks.clone()).collect());
    let reporter = Reporter { controller: MANAGER.to_owned(), instance: settings.pod_name.clone() };
    let recorder = Recorder::new(client.clone(), reporter);
    let upgrade_permits = Arc::new(UpgradePermits::default());

    let mut tasks = Vec::new();
    for (scope, writers) in scopes.iter().zip(all_writers) {
        let context = Context {
            client: client.clone(),
            settings: settings.clone(),
            metrics: metrics.clone(),
            recorder: recorder.clone(),
            upgrade_permits: upgrade_permits.clone(),
            caches: readers(&writers),
            all_caches: all_caches.clone(),
            poller: Arc::new(ReportPoller::new()?),
            states: SinkStates::default(),
            swaps: Default::default(),
            watches_budgets: may_list(api::<PodDisruptionBudget>(&client, scope.as_deref())).await,
        };
        let watches_ranges = may_list(api::<LimitRange>(&client, scope.as_deref())).await;
        tasks.extend(manage(scope.as_deref(), writers, watches_ranges, Arc::new(context)));
    }
    info!(namespaces = ?settings.watch_namespaces, release = settings.release(), "managing sinks");
    future::select_all(tasks).await;
    bail!("a watch ended")
}

/// The controller and the poller of one scope.
fn manage(
    scope: Option<&str>,
    writers: Writers,
    watches_ranges: bool,
    context: Arc<Context>,
) -> [BoxFuture<'static, ()>; 2] {
    let Context { client, settings, caches, poller, .. } = &*context;
    let workers = format!("{COMPONENT_LABEL}={WORKER}");
    // Notes are taken before the cache changes, so that a pass that misses a pod already knows how it ended.
    let (for_sinks, for_pods) = (context.clone(), context.clone());
    let sinks = watch(api::<StoredSink>(client, scope), settings.sink_selector.clone())
        .inspect_ok(move |event| for_sinks.note_sink(event))
        .reflect(writers.sinks)
        .applied_objects();
    let pods = watch(api::<Pod>(client, scope), Some(workers.clone()))
        .inspect_ok(move |event| for_pods.note_pod(event))
        .reflect(writers.pods)
        .touched_objects();
    let deployments =
        watch(api::<Deployment>(client, scope), Some(workers)).reflect(writers.deployments).touched_objects();
    let budgets = watch_if(context.watches_budgets, api::<PodDisruptionBudget>(client, scope))
        .reflect(writers.budgets)
        .touched_objects();
    let limit_ranges =
        watch_if(watches_ranges, api::<LimitRange>(client, scope)).reflect(writers.limit_ranges).touched_objects();
    let all_sinks = caches.sinks.clone();
    let sinks_beside = move |range: LimitRange| {
        let beside = all_sinks.state_filter(|sink| sink.metadata.namespace == range.metadata.namespace);
        Vec::from_iter(beside.iter().map(|sink| ObjectRef::from_obj(&**sink)))
    };

    let (notify, changed_reports) = mpsc::unbounded();
    let polling = poller.clone().poll(caches.pods.clone(), move |pod| {
        observe::sink_of(&pod.metadata).into_iter().for_each(|sink| drop(notify.unbounded_send(sink)));
    });
    let reconcile_when_cached = |sink, context: Arc<Context>| async move {
        // Before the first lists are in, every sink would seem to have no workers.
        for caches in &context.all_caches {
            caches.wait_until_ready().await;
        }
        reconcile::reconcile(sink, context).await
    };
    let controller = Controller::for_stream(sinks, caches.sinks.clone())
        .with_config(controller::Config::default().concurrency(PASSES_AT_ONCE))
        .watches_stream(deployments, |deployment| observe::sink_of(&deployment.metadata))
        .watches_stream(pods, |pod| observe::sink_of(&pod.metadata))
        .watches_stream(budgets, |budget| observe::sink_of(&budget.metadata))
        .watches_stream(limit_ranges, sinks_beside)
        .reconcile_on(changed_reports)
        .run(reconcile_when_cached, reconcile::retry, context.clone())
        .for_each(|outcome| {
            if let Err(controller::Error::QueueError(error)) = outcome {
                warn!(%error, "a watch failed, and starts again");
            }
            future::ready(())
        });
    [controller.boxed(), polling.boxed()]
}

fn scopes(settings: &Settings) -> Vec<Option<String>> {
    let mut scopes: Vec<Option<String>> = settings.watch_namespaces.iter().cloned().map(Some).collect();
    scopes.sort();
    scopes.dedup();
    if scopes.is_empty() { vec![None] } else { scopes }
}

fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(client: &Client, scope: Option<&str>) -> Api<K> {
    scope.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

fn watch<K>(api: Api<K>, selector: Option<String>) -> BoxStream<'static, watcher::Result<watcher::Event<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let config = watcher::Config { label_selector: selector, ..watcher::Config::default().page_size(PAGE_SIZE) };
    let slim = |object: &mut K| {
        object.meta_mut().managed_fields = None;
        object.annotations_mut().remove(LAST_APPLIED);
    };
    watcher(api, config).default_backoff().modify(slim).boxed()
}

/// Roles that were written by hand for an earlier release lack some kinds. The sinks then run as they did.
async fn may_list<K>(api: Api<K>) -> bool
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let outcome = api.list(&ListParams::default().limit(1)).await;
    let is_refused = matches!(outcome, Err(kube::Error::Api(refusal)) if refusal.code == 403);
    if is_refused {
        warn!(kind = %K::plural(&()), "cannot list this kind; update the operator's roles, and restart it");
    }
    !is_refused
}

/// Otherwise a watch that finds nothing.
fn watch_if<K>(is_allowed: bool, api: Api<K>) -> BoxStream<'static, watcher::Result<watcher::Event<K>>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let empty = || stream::iter([Ok(watcher::Event::Init), Ok(watcher::Event::InitDone)]).chain(stream::pending());
    if is_allowed { watch(api, None) } else { empty().boxed() }
}
