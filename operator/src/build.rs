//! Builds a sink's one child, the Deployment of its workers. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::TopologySpreadConstraint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{Resource, ResourceExt};
use s3sink_api::S3Sink;
use s3sink_api::report::WORKER_PORT;
use s3sink_api::status::PlanStatus;
use s3sink_api::workload::{
    COMPONENT_LABEL, CONFIG_VARIABLE, MEMORY_VARIABLE, SINK_LABEL, SPOOL_DIR, WORKER, deployment_name,
};
use serde_json::{Value, json};

use crate::annotations::{GENERATION, PARTITIONS, RELEASE, TEMPLATE_HASH, TOPICS_HASH, fingerprint, topics_hash};
use crate::health::Cause;
use crate::settings::Settings;

const SECRETS_DIR: &str = "/var/run/secrets/s3sink";
const SHUTDOWN_SECONDS: u32 = 50;
const GRACE_SECONDS: u32 = SHUTDOWN_SECONDS + 10;
/// Linux starts no process that has an environment variable of 128Ki or more.
const LONGEST_CONFIG_BYTES: usize = 120 << 10;

pub fn deployment(
    sink: &S3Sink,
    plan: &PlanStatus,
    partitions: Option<NonZeroU32>,
    settings: &Settings,
) -> Result<Deployment, Cause> {
    let mut template = pod_template(sink, plan, settings)?;
    template["metadata"]["annotations"][TEMPLATE_HASH] = fingerprint(&template).into();
    let deployment = json!({
        "metadata": {
            "name": deployment_name(&sink.name_any()),
            "namespace": sink.metadata.namespace,
            "labels": labels(sink),
            "annotations": {
                GENERATION: sink.metadata.generation.unwrap_or_default().to_string(),
                PARTITIONS: partitions.map_or("unknown".to_owned(), |count| count.to_string()),
                RELEASE: settings.release(),
            },
            "ownerReferences": Vec::from_iter(sink.controller_owner_ref(&())),
        },
        "spec": {
            "replicas": if sink.spec.suspend { 0 } else { plan.tasks },
            "revisionHistoryLimit": 2,
            "selector": {"matchLabels": selector(sink)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}},
            "template": template,
        },
    });
    serde_json::from_value(deployment).map_err(|error| Cause::invalid_spec(format!("spec.pod: {error}")))
}

fn pod_template(sink: &S3Sink, plan: &PlanStatus, settings: &Settings) -> Result<Value, Cause> {
    let pod = &sink.spec.pod;
    let mut pod_labels = labels(sink);
    pod_labels.extend(pod.labels.clone());
    let mut annotations = pod.annotations.clone();
    annotations.insert(TOPICS_HASH.to_owned(), topics_hash(sink));
    let pull_secrets: BTreeSet<&String> =
        pod.image_pull_secrets.iter().map(|secret| &secret.name).chain(&settings.worker_pull_secrets).collect();

    Ok(json!({
        "metadata": {"labels": pod_labels, "annotations": annotations},
        "spec": {
            "containers": [container(sink, plan, settings)?],
            "volumes": volumes(sink),
            // Never left out: the server would restore the last account from its deprecated copy of this field.
            "serviceAccountName": pod.service_account_name.as_deref().unwrap_or("default"),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            // No fixed user: the image names one, and OpenShift assigns its own.
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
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
    let mut mounts = vec![json!({"name": "spool", "mountPath": SPOOL_DIR})];
    if !sink.spec.secret_refs().is_empty() {
        mounts.push(json!({"name": "secrets", "mountPath": SECRETS_DIR, "readOnly": true}));
    }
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
        "ports": [{"name": "http", "containerPort": WORKER_PORT, "protocol": "TCP"}],
        "resources": {
            "requests": {"cpu": sink.spec.sizing.cpu, "memory": plan.memory_limit},
            "limits": {"memory": plan.memory_limit},
        },
        "readinessProbe": probe("/readyz", 3, 10),
        "livenessProbe": probe("/healthz", 10, 12),
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }))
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
    let mut volumes = vec![json!({"name": "spool", "emptyDir": {"sizeLimit": sink.spec.sizing.spool}})];
    let mut items_by_secret: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for secret in BTreeSet::from_iter(sink.spec.secret_refs()) {
        let item = json!({"key": secret.key, "path": format!("{}/{}", secret.name, secret.key)});
        items_by_secret.entry(&secret.name).or_default().push(item);
    }
    // Optional, so that the worker starts and reports what is missing. The operator cannot see Secrets.
    let source = |(name, items)| json!({"secret": {"name": name, "items": items, "optional": true}});
    if let Some(sources) = unless_empty(items_by_secret.into_iter().map(source)) {
        volumes.push(json!({"name": "secrets", "projected": {"sources": sources}}));
    }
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
    fn a_spec_too_large_for_a_pod_is_refused() {
        let topics: Vec<String> = (0..1000).map(|number| format!("{number:0200}")).collect();
        let sink = sink(json!({"kafka": {"bootstrapServers": ["k:1"], "topics": topics}}));
        assert!(worker_config(&sink).unwrap_err().message.contains("Use topicPattern"));
    }
}
