//! While nothing changes, nothing is written and nothing restarts.

use std::fs;
use std::time::Duration;

use s3sink_tests::{Bucket, Topic, wait};
use serde_json::{Value, json};

use super::support::{Release, metric, names};
use crate::argo_cd::assert_health;

#[test]
fn gitops_stays_quiet() {
    let (topic, bucket) = (Topic::create("quiet", 4), Bucket::create("quiet"));
    let release = Release::install("quiet", json!({}));
    let namespace = &release.managed;
    let mut sink = release.sink(&topic, &bucket).with(json!({
        "partitionBy": [{"time": {"pattern": "yyyy"}}],
        "sizing": {"maxMemory": "192Mi", "maxTasks": 1},
    }));
    sink.manifest["metadata"]["labels"]["app.kubernetes.io/instance"] = "tracked".into();
    sink.manifest["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "tracked"});
    let (resource, child) = (format!("s3sink/{}", sink.name()), format!("deployment/s3sink-{}", sink.name()));

    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: sinks\nversion: 1.0.0\n").unwrap();
    fs::write(chart.path().join("templates/sink.yaml"), sink.to_yaml()).unwrap();
    release.helm(&["install", "sinks", chart.path().to_str().unwrap(), "--wait"]);
    let stored = namespace.get(&resource);
    assert_eq!(stored["status"]["readyTasks"], 1, "helm --wait waits for the workers");
    assert_eq!(
        stored["spec"]["partitionBy"], sink.manifest["spec"]["partitionBy"],
        "no default is written into a list"
    );
    let deployment = namespace.get(&child);
    assert_eq!(deployment["metadata"]["ownerReferences"][0]["uid"], stored["metadata"]["uid"]);
    assert!(!deployment.to_string().contains("tracked"));

    let apply = |manifest: &Value| {
        let arguments = ["apply", "--server-side", "--force-conflicts", "--filename=-"];
        namespace.try_kubectl(&arguments, &manifest.to_string()).unwrap();
    };
    let first = names(&namespace.pods());
    release.stop();
    let sink = sink.with(json!({"sizing": {"minTasks": 2, "maxTasks": 2}}));
    apply(&sink.manifest);
    assert_health(&namespace.get(&resource), "edited", "Progressing");
    release.start();
    namespace.wait_ready(&sink);
    let pods = names(&namespace.wait_sized_for(&sink, 4));
    assert!(pods.len() == 2 && pods.contains(&first[0]), "a new task count restarts no pod");

    release.stop();
    let operator = release.start();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        apply(&shuffled(&sink.manifest, &mut random));
    }
    namespace.kubectl(&["annotate", &resource, "example.com/ignored=1"]);
    namespace.kubectl(&["annotate", "secret/lake", "example.com/saved=again"]);
    topic.send_numbered(400);
    sink.wait_exact(&topic);
    wait::throughout(Duration::from_secs(6), "the operator writes nothing", || {
        metric(&operator, "s3sink_operator_writes_total") == Some(0.0)
    });
    assert!(metric(&operator, "s3sink_operator_reconcile_seconds_count") > Some(0.0));
    assert_eq!(namespace.get(&resource)["metadata"]["generation"], 2);
    assert_eq!(names(&namespace.pods()), pods);

    namespace.kubectl(&["scale", &child, "--replicas=3"]);
    wait::until("the drift to be undone", || namespace.get(&child)["spec"]["replicas"] == 2);
    namespace.kubectl(&["delete", &child]);
    namespace.wait_pods("new workers", |now| now.len() == 2 && names(now).iter().all(|name| !pods.contains(name)));
}

pub fn shuffled(value: &Value, random: &mut fastrand::Rng) -> Value {
    let Some(fields) = value.as_object() else { return value.clone() };
    let mut fields: Vec<_> = fields.iter().map(|(name, field)| (name.clone(), shuffled(field, random))).collect();
    random.shuffle(&mut fields);
    Value::Object(fields.into_iter().collect())
}
