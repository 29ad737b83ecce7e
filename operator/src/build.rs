//! Builds a sink's children: the Deployment of its workers, and their disruption budget. No I/O.

mod pod;

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use s3sink_api::S3Sink;
use s3sink_api::spec::Rollout;
use s3sink_api::status::PlanStatus;
use s3sink_api::workload::{COMPONENT_LABEL, SINK_LABEL, WORKER, deployment_name};
use serde_json::json;

use crate::annotations::{GENERATION, PARTITIONS, RELEASE, TEMPLATE_HASH, fingerprint};
use crate::health::Cause;
use crate::settings::Settings;

pub fn deployment(
    sink: &S3Sink,
    plan: &PlanStatus,
    partitions: Option<NonZeroU32>,
    settings: &Settings,
) -> Result<Deployment, Cause> {
    let mut template = pod::template(sink, plan, settings)?;
    template["metadata"]["annotations"][TEMPLATE_HASH] = fingerprint(&template).into();
    let mut metadata = json!(child_metadata(sink));
    metadata["annotations"] = json!({
        GENERATION: sink.metadata.generation.unwrap_or_default().to_string(),
        PARTITIONS: partitions.map_or("unknown".to_owned(), |count| count.to_string()),
        RELEASE: settings.release(),
    });
    let strategy = match sink.spec.sizing.rollout {
        // Only this strategy waits until the old pods have gone, and not just until they are told to.
        Some(Rollout::InPlace) => json!({"type": "Recreate"}),
        _ => json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}),
    };
    let spec = json!({
        "replicas": if sink.spec.suspend { 0 } else { plan.tasks },
        "revisionHistoryLimit": 2,
        "selector": {"matchLabels": selector(sink)},
        "strategy": strategy,
        "template": template,
    });
    serde_json::from_value(json!({"metadata": metadata, "spec": spec}))
        .map_err(|error| Cause::invalid_spec(format!("spec.pod: {error}")))
}

/// `None` if the sink wants none.
pub fn disruption_budget(sink: &S3Sink) -> Option<PodDisruptionBudget> {
    let wanted = sink.spec.pod.disruption_budget.unwrap_or_default();
    let spec = PodDisruptionBudgetSpec {
        selector: Some(LabelSelector { match_labels: Some(selector(sink)), match_expressions: None }),
        max_unavailable: Some(IntOrString::Int(wanted.max_unavailable.unwrap_or(1))),
        // A sink that is failing must not keep a node from being drained.
        unhealthy_pod_eviction_policy: Some("AlwaysAllow".to_owned()),
        min_available: None,
    };
    let budget = PodDisruptionBudget { metadata: child_metadata(sink), spec: Some(spec), status: None };
    Some(budget).filter(|_| wanted.enabled != Some(false))
}

pub fn pod_labels(sink: &S3Sink) -> BTreeMap<String, String> {
    labels(sink).into_iter().chain(sink.spec.pod.labels.clone()).collect()
}

fn child_metadata(sink: &S3Sink) -> ObjectMeta {
    ObjectMeta {
        name: Some(deployment_name(&sink.name_any())),
        namespace: sink.metadata.namespace.clone(),
        labels: Some(labels(sink)),
        owner_references: Some(Vec::from_iter(sink.controller_owner_ref(&()))),
        ..ObjectMeta::default()
    }
}

fn selector(sink: &S3Sink) -> BTreeMap<String, String> {
    BTreeMap::from([(SINK_LABEL.to_owned(), sink.name_any()), (COMPONENT_LABEL.to_owned(), WORKER.to_owned())])
}

/// None of the sink's own labels is copied: Argo CD and Flux would take the children for theirs.
fn labels(sink: &S3Sink) -> BTreeMap<String, String> {
    let mut labels = selector(sink);
    labels.insert("app.kubernetes.io/name".to_owned(), "s3sink-worker".to_owned());
    labels.insert("app.kubernetes.io/managed-by".to_owned(), "s3sink-operator".to_owned());
    labels
}
