//! Builds the workers' pod template.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{Container, TopologySpreadConstraint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::Resource;
use s3sink_api::S3Sink;
use s3sink_api::report::WORKER_PORT;
use s3sink_api::spec::{SourceKind, SpoolVolume};
use s3sink_api::status::PlanStatus;
use s3sink_api::workload::{
    CONFIG_VARIABLE, LOADER_VARIABLES, MEMORY_VARIABLE, SECRETS_DIR, SECRETS_VOLUME, SPOOL_DIR, SPOOL_VOLUME, WORKER,
};
use serde_json::{Value, json};

use super::{pod_labels, selector};
use crate::annotations::{TOPICS_HASH, topics_hash};
use crate::health::Cause;
use crate::settings::Settings;

const SHUTDOWN_SECONDS: u32 = 50;
const GRACE_SECONDS: u32 = SHUTDOWN_SECONDS + 10;
/// Linux starts no process that has an environment variable of 128Ki or more.
const LONGEST_CONFIG_BYTES: usize = 120 << 10;
/// Cluster Autoscaler would otherwise keep a node for the sake of the spool, of which nothing need outlive the pod.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

pub(super) fn template(sink: &S3Sink, plan: &PlanStatus, settings: &Settings) -> Result<Value, Cause> {
    let pod = &sink.spec.pod;
    let mut annotations = pod.annotations.clone();
    annotations.insert(TOPICS_HASH.to_owned(), topics_hash(sink));
    annotations.entry(SAFE_TO_EVICT.to_owned()).or_insert_with(|| "true".to_owned());
    // No fixed user: the image names one, and OpenShift assigns its own.
    let security = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    let pull_secrets: BTreeSet<&String> =
        pod.image_pull_secrets.iter().map(|secret| &secret.name).chain(&settings.worker_pull_secrets).collect();

    Ok(json!({
        "metadata": {"labels": pod_labels(sink), "annotations": annotations},
        "spec": {
            "containers": [container(sink, plan, settings)?],
            "initContainers": unless_empty(pod.sidecars.iter().map(sidecar)),
            "volumes": volumes(sink),
            // Never left out: the server would restore the last account from its deprecated copy of this field.
            "serviceAccountName": pod.service_account_name.as_deref().unwrap_or("default"),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": overlaid(security, json!(pod.security_context)),
            "runtimeClassName": pod.runtime_class_name,
            "nodeSelector": (!pod.node_selector.is_empty()).then_some(&pod.node_selector),
            "tolerations": unless_empty(&pod.tolerations),
            "affinity": pod.affinity,
            "topologySpreadConstraints": unless_empty(spread_constraints(sink)),
            "priorityClassName": pod.priority_class_name,
            "imagePullSecrets": unless_empty(pull_secrets.iter().map(|name| json!({"name": name}))),
        },
    }))
}

fn container(sink: &S3Sink, plan: &PlanStatus, settings: &Settings) -> Result<Value, Cause> {
    let mut env = vec![
        json!({"name": CONFIG_VARIABLE, "value": worker_config(sink)?}),
        // Read from the pod, in case admission has changed the limit.
        json!({"name": MEMORY_VARIABLE, "valueFrom": {"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}}}),
    ];
    env.extend(sink.spec.pod.env.iter().map(|variable| json!(variable)));
    if !sink.spec.pod.volume_mounts.is_empty() {
        env.retain(|variable| LOADER_VARIABLES.iter().all(|(name, _)| variable["name"] != *name));
        // The API server drops an empty value.
        env.extend(
            LOADER_VARIABLES.map(|(name, value)| json!({"name": name, "value": (!value.is_empty()).then_some(value)})),
        );
    }
    let mut mounts = vec![json!({"name": SPOOL_VOLUME, "mountPath": SPOOL_DIR})];
    if !sink.spec.secret_refs().is_empty() {
        mounts.push(json!({"name": SECRETS_VOLUME, "mountPath": SECRETS_DIR, "readOnly": true}));
    }
    mounts.extend(sink.spec.pod.volume_mounts.iter().map(|mount| json!(mount)));
    let sizing = &sink.spec.sizing;
    let resources = |cpu| {
        let amounts = json!({"cpu": cpu, "memory": plan.memory_limit, "ephemeral-storage": sizing.ephemeral_storage});
        overlaid(json!({}), amounts)
    };
    let security = overlaid(json!({"readOnlyRootFilesystem": true}), json!(sink.spec.pod.container_security_context));
    let probe = |path: &str, period_seconds: u32, failures: u32| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period_seconds, "timeoutSeconds": 5, "failureThreshold": failures,
        })
    };

    Ok(json!({
        "name": WORKER,
        "image": sink.spec.pod.image.as_ref().unwrap_or(&settings.worker_image),
        "imagePullPolicy": settings.worker_pull_policy,
        "command": ["s3sink-worker"],
        "args": [
            format!("--listen={}", settings.worker_address()),
            format!("--memory=$({MEMORY_VARIABLE})"),
            format!("--spool-dir={SPOOL_DIR}"),
            format!("--shutdown-seconds={SHUTDOWN_SECONDS}"),
        ],
        "env": env,
        "envFrom": unless_empty(&sink.spec.pod.env_from),
        "ports": [{"name": "http", "containerPort": WORKER_PORT, "protocol": "TCP"}],
        "resources": {"requests": resources(Some(sizing.cpu)), "limits": resources(sizing.cpu_limit)},
        "readinessProbe": probe("/readyz", 3, 10),
        "livenessProbe": probe("/healthz", 10, 12),
        "securityContext": restricted(security),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }))
}

/// As an init container that keeps running, it is there for the worker's last flush, and does not keep a one-off pod alive.
fn sidecar(container: &Container) -> Value {
    let security = restricted(overlaid(json!({}), json!(container.security_context)));
    overlaid(json!(container), json!({"restartPolicy": "Always", "securityContext": security}))
}

fn restricted(mut security_context: Value) -> Value {
    security_context["allowPrivilegeEscalation"] = false.into();
    security_context["capabilities"]["drop"] = json!(["ALL"]);
    security_context
}

/// `base` with each member of `top` that is not null.
fn overlaid(mut base: Value, top: Value) -> Value {
    for (name, value) in top.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        base[name] = value.clone();
    }
    base
}

/// The sink as a worker sees it. What only the operator acts on is left out, so that changing it restarts no pod.
fn worker_config(sink: &S3Sink) -> Result<String, Cause> {
    let mut spec = json!(sink.spec);
    if let Some(fields) = spec.as_object_mut() {
        fields.retain(|name, _| name != "suspend" && name != "pod");
    }
    spec["sizing"] = json!({"spool": sink.spec.sizing.spool});
    let config = json!({
        "apiVersion": S3Sink::api_version(&()),
        "kind": S3Sink::kind(&()),
        "metadata": {"name": sink.metadata.name, "namespace": sink.metadata.namespace},
        "spec": spec,
    });
    // The kubelet would expand `$(NAME)` and `$$`. In JSON a dollar sign occurs only in strings, which can escape it.
    let config = config.to_string().replace('$', r"\u0024");
    if config.len() > LONGEST_CONFIG_BYTES {
        let fix = "Use topicPattern instead of a long list of topics, or shorten errors.skip.";
        return Err(Cause::invalid_spec(format!("spec: is larger than the 120Ki that a pod can carry. {fix}")));
    }
    Ok(config)
}

fn volumes(sink: &S3Sink) -> Vec<Value> {
    let spool = match sink.spec.pod.spool_volume.as_ref().filter(|source| **source != SpoolVolume::default()) {
        Some(source) => json!(source),
        None => json!({"emptyDir": {"sizeLimit": sink.spec.sizing.spool}}),
    };
    let mut volumes = vec![overlaid(json!({"name": SPOOL_VOLUME}), spool)];
    let mut items_by_source: BTreeMap<(&str, &str), BTreeMap<String, &str>> = BTreeMap::new();
    for secret in sink.spec.secret_refs() {
        let kind = if secret.kind == Some(SourceKind::ConfigMap) { "configMap" } else { "secret" };
        items_by_source.entry((kind, &secret.name)).or_default().insert(secret.path(), &secret.key);
    }
    // Optional, so that the worker starts and reports what is missing. The operator cannot see Secrets.
    let source = |((kind, name), items): ((&str, &str), BTreeMap<String, &str>)| {
        let items = Vec::from_iter(items.iter().map(|(path, key)| json!({"key": key, "path": path})));
        json!({kind: {"name": name, "items": items, "optional": true}})
    };
    if let Some(sources) = unless_empty(items_by_source.into_iter().map(source)) {
        volumes.push(json!({"name": SECRETS_VOLUME, "projected": {"sources": sources}}));
    }
    volumes.extend(sink.spec.pod.volumes.iter().map(|volume| json!(volume)));
    volumes
}

fn spread_constraints(sink: &S3Sink) -> Vec<TopologySpreadConstraint> {
    let mut constraints = sink.spec.pod.topology_spread_constraints.clone();
    for constraint in &mut constraints {
        let own_workers = || LabelSelector { match_labels: Some(selector(sink)), match_expressions: None };
        constraint.label_selector.get_or_insert_with(own_workers);
    }
    constraints
}

/// The API server drops an empty list, which would then look like drift.
fn unless_empty<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, settings, sink};

    fn built(fields: Value, partitions: u32) -> Value {
        json!(testing::deployment(&sink(fields), partitions, &settings(&[])))
    }

    #[test]
    fn a_new_task_count_alone_keeps_the_template() {
        let sized = |sizing| built(json!({"sizing": sizing}), 48)["spec"].take();
        let two = sized(json!({"maxMemory": "256Mi", "maxTasks": 2}));
        let four = sized(json!({"maxMemory": "256Mi", "minTasks": 4}));
        assert_eq!((&two["replicas"], &four["replicas"]), (&json!(2), &json!(4)));
        assert_eq!(two["template"], four["template"]);

        let (running, suspended) = (built(json!({}), 3), built(json!({"suspend": true}), 3));
        assert_eq!(suspended["spec"]["replicas"], 0);
        assert_eq!(running["spec"]["template"], suspended["spec"]["template"]);
    }

    #[test]
    fn the_worker_reads_back_its_config_whatever_the_kubelet_expands() {
        let fields = json!({"kafka": {"bootstrapServers": ["k:1"], "topicPattern": "a$$|$(HOME)"}});
        let deployment = built(fields.clone(), 3);
        let config = deployment["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"].as_str().unwrap();
        assert!(!config.contains('$'));
        let read = S3Sink::from_text(config).unwrap();
        assert_eq!((read.group_id(), read.spec), ("s3sink.shop.orders".to_owned(), sink(fields).spec));
    }

    #[test]
    fn each_secret_key_is_mounted_once() {
        let key = json!({"name": "lake", "key": "id"});
        let s3 = json!({"bucket": "b", "credentials": {"accessKeyId": key, "secretAccessKey": key}});
        let sources =
            json!([{"secret": {"name": "lake", "items": [{"key": "id", "path": "lake/id"}], "optional": true}}]);
        assert_eq!(
            built(json!({"s3": s3}), 3)["spec"]["template"]["spec"]["volumes"][1]["projected"]["sources"],
            sources
        );
    }

    #[test]
    fn pod_settings_reach_the_pod() {
        let pod = json!({
            "serviceAccountName": "writer", "priorityClassName": "high", "nodeSelector": {"disk": "ssd"},
            "tolerations": [{"key": "data"}], "affinity": {"nodeAffinity": {}}, "imagePullSecrets": [{"name": "pull"}],
            "runtimeClassName": "sandbox",
        });
        let spec = built(json!({"pod": pod}), 3)["spec"]["template"]["spec"].take();
        pod.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&spec[name], value, "{name}"));

        let spread = json!([{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]);
        let pod = json!({
            "image": "mine", "labels": {"a": "1"}, "annotations": {"b": "2"}, "env": [{"name": "C", "value": "3"}],
            "topologySpreadConstraints": spread,
        });
        let spec = built(json!({"pod": pod}), 3)["spec"].take();
        let (metadata, pod) = (&spec["template"]["metadata"], &spec["template"]["spec"]);
        assert_eq!([&metadata["labels"]["a"], &metadata["annotations"]["b"]], ["1", "2"]);
        assert_eq!([&pod["containers"][0]["image"], &pod["containers"][0]["env"][2]["value"]], ["mine", "3"]);
        assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], spec["selector"]);
    }

    #[test]
    fn the_spool_can_have_a_volume_of_its_own() {
        let spool =
            |source| built(json!({"pod": {"spoolVolume": source}}), 3)["spec"]["template"]["spec"]["volumes"][0].take();
        assert_eq!(spool(json!({})), json!({"name": "spool", "emptyDir": {"sizeLimit": "10Gi"}}));
        let claim = json!({"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}});
        assert_eq!(spool(json!({"ephemeral": claim})), json!({"name": "spool", "ephemeral": claim}));
    }

    #[test]
    fn a_spec_too_large_for_a_pod_is_refused() {
        let topics: Vec<String> = (0..1000).map(|number| format!("{number:0200}")).collect();
        let sink = sink(json!({"kafka": {"bootstrapServers": ["k:1"], "topics": topics}}));
        assert!(worker_config(&sink).unwrap_err().message.contains("Use topicPattern"));
    }
}
