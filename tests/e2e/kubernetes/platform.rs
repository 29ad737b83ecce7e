//! What the operator's owner decides for every sink, and what a sink's author may add to a pod.

use s3sink_tests::{Bucket, Namespace, Topic, wait};
use serde_json::json;

use super::support::{Release, apply_core, names, plugin, stand_in_image, wait_message, wait_reason};

#[test]
fn the_charts_defaults_ceilings_and_locations_hold() {
    let (topic, bucket) = (Topic::create("say", 48), Bucket::create("say"));
    let env = json!([{"name": "SITE", "value": "north"}, {"name": "NOTE", "value": "$(POD_NAME) $$"}]);
    let workers = json!({
        "maxTasks": 2, "maxMemory": "192Mi", "allowedLocations": {"*": [format!("{}/{{namespace}}", bucket.name)]},
        "defaults": {"cpuLimit": 1, "pod": {"labels": {"cost": "lake"}, "env": env}},
    });
    let values = json!({
        "workers": workers, "fullnameOverride": "lake", "nameOverride": "archiver", "commonLabels": {"team": "data"},
        "serviceAccount": {"name": "keeper", "annotations": {"a": "b"}}, "extraEnv": [{"name": "SITE", "value": "north"}],
        "podSecurityContext": {"fsGroup": 7},
    });
    let release = Release::install("say", values);
    let (namespace, operator) = (&release.managed, release.leader().0);
    let labels = &operator["metadata"]["labels"];
    assert_eq!([&labels["team"], &labels["app.kubernetes.io/name"]], ["data", "archiver"]);
    assert_eq!(release.home.get("deployment/lake")["metadata"]["labels"]["team"], "data");
    assert_eq!(release.home.get("serviceaccount/keeper")["metadata"]["annotations"]["a"], "b");
    assert_eq!(operator["spec"]["securityContext"]["fsGroup"], 7);
    assert_eq!(operator["spec"]["containers"][0]["env"][2], env[0]);

    let stray = release.sink(&topic, &bucket);
    let sink = release.sink(&topic, &bucket).with(json!({"s3": {"prefix": namespace.name}, "sizing": {"minTasks": 3}}));
    [&stray, &sink].iter().for_each(|sink| namespace.apply(&sink.manifest));
    wait_reason(namespace, &stray, "Stalled", "LocationNotAllowed");
    let pods = namespace.wait_sized_for(&sink, 48);
    let (pod, worker) = (&pods[0].0, &pods[0].0["spec"]["containers"][0]);
    assert_eq!((pods.len(), &worker["resources"]["limits"]), (2, &json!({"cpu": "1", "memory": "192Mi"})));
    assert_eq!([&pod["metadata"]["labels"]["cost"], &worker["env"][3]], [&json!("lake"), &env[1]]);
    assert!(wait_message(namespace, &sink, "Limited").contains("ceiling lowers maxMemory from 1Gi to 192Mi"));
    topic.send_numbered(96);
    sink.wait_exact(&topic);
}

#[test]
fn a_pod_with_every_addition_runs_under_the_restricted_level() {
    let (topic, bucket) = (Topic::create("extras", 1), Bucket::create("extras"));
    let namespace = Namespace::create("extras");
    apply_core(&namespace, "ConfigMap", "settings", json!({"data": {"SITE": "north"}}));
    let agent = json!({"name": "agent", "image": stand_in_image("agent", "sleep 1d"), "command": ["s3sink-worker"]});
    let pod = json!({
        "envFrom": [{"configMapRef": {"name": "settings"}}],
        "volumes": [{"name": "settings", "configMap": {"name": "settings"}}],
        "volumeMounts": [{"name": "settings", "mountPath": "/mnt/settings"}],
        "spoolVolume": {"emptyDir": {"sizeLimit": "2Gi"}},
        "securityContext": {"runAsUser": 4000, "fsGroup": 4000},
        "containerSecurityContext": {"runAsUser": 4001},
        "sidecars": [agent],
        "disruptionBudget": {"enabled": false},
    });
    let sizing = json!({"ephemeralStorage": "1Gi", "minMemory": "256Mi"});
    let sink = namespace.sink(&topic, &bucket).with(json!({"pod": pod, "sizing": sizing}));
    let on_host = sink.with(json!({"pod": {"volumes": [{"name": "settings", "hostPath": {"path": "/"}}]}}));
    assert!(namespace.try_apply(&on_host.manifest).unwrap_err().contains("hostPath"));
    let leniently = ["create", "--validate=false", "--filename=-"];
    assert!(namespace.try_kubectl(&leniently, &on_host.to_json()).unwrap_err().contains("a host path is not allowed"));

    namespace.apply(&sink.manifest);
    topic.send_numbered(10);
    sink.wait_exact(&topic);
    let pod = namespace.wait_sized_for(&sink, 1).remove(0);
    let (process, worker) = (pod.process().unwrap(), &pod.0["spec"]["containers"][0]);
    assert!(process.user_id() == 4001 && process.has_file("/mnt/settings/SITE"));
    assert_eq!(worker["envFrom"][0]["configMapRef"]["name"], "settings");
    assert_eq!(worker["resources"]["requests"]["ephemeral-storage"], "1Gi");
    assert!(pod.0["status"]["initContainerStatuses"][0]["state"]["running"].is_object());
    assert!(wait_message(&namespace, &sink, "Limited").contains("lowers the spool from 10Gi to 1Gi"));
    assert_eq!(namespace.get("poddisruptionbudgets")["items"], json!([]));
    let (code, output) = plugin(&namespace, &["verify", sink.name()]);
    assert_eq!(code, 0, "{output}");
}

/// The lab's API server checks who may set an owner, as OpenShift's does.
#[test]
fn an_orphaned_deployment_is_adopted_with_its_workers() {
    let (topic, bucket) = (Topic::create("orphan", 3), Bucket::create("orphan"));
    let namespace = Namespace::create("orphan");
    let sink = namespace.sink(&topic, &bucket);
    namespace.apply(&sink.manifest);
    let pods = names(&namespace.wait_sized_for(&sink, 3));
    namespace.kubectl(&["delete", "s3sink", sink.name(), "--cascade=orphan"]);
    namespace.apply(&sink.manifest);
    let uid = wait_reason(&namespace, &sink, "Ready", "Running")["metadata"]["uid"].take();
    for kind in ["deployment", "poddisruptionbudget"] {
        let owner = || namespace.get(&format!("{kind}/s3sink-{}", sink.name()))["metadata"]["ownerReferences"].take();
        wait::until(&format!("the {kind} to be adopted"), || owner()[0]["uid"] == uid);
    }
    assert_eq!(names(&namespace.pods()), pods);
}
