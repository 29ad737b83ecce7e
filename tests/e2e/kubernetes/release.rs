//! A release, used from its folder alone.

use std::fs;
use std::path::Path;

use s3sink_tests::cluster::load_image;
use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::lab_var;
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, Sink, Topic};
use serde_json::{Value, json};

use super::support::{CHECKOUT, OPERATOR_LABEL, apply_core};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_release_workflow_is_well_formed() {
    run(&["actionlint", &format!("{CHECKOUT}/.github/workflows/release.yaml")]);
}

#[test]
fn helm_and_kustomize_each_install_it_and_run_a_sink_in_a_confined_namespace() {
    let folder = tempfile::tempdir().unwrap();
    let dist = folder.path().join("dist").display().to_string();
    run(&[&format!("{CHECKOUT}/scripts/dist"), &dist, "localhost/released:1"]);
    run(&["env", "--chdir", &dist, "sha256sum", "--check", "--strict", "SHA256SUMS"]);
    check_plugin_and_bill(Path::new(&dist));
    run(&[&lab_var("S3SINK_LAB"), "load", &format!("{dist}/s3sink-image.tar")]);

    std::thread::scope(|scope| {
        scope.spawn(|| with_helm(&dist));
        with_kustomize(folder.path());
    });
}

fn check_plugin_and_bill(dist: &Path) {
    let read = |name: &str| fs::read_to_string(dist.join(name)).unwrap();
    let krew: Value = serde_saphyr::from_str(&read("s3sink.yaml")).unwrap();
    let platform = |field: &str| krew["spec"]["platforms"][0].pointer(field).unwrap().as_str().unwrap();
    let archive = platform("/uri").rsplit('/').next().unwrap();
    assert!(read("SHA256SUMS").contains(&format!("{}  {archive}\n", platform("/sha256"))));
    let bin = tempfile::tempdir().unwrap();
    run(&["tar", "-xf", dist.join(archive).to_str().unwrap(), "-C", bin.path().to_str().unwrap()]);
    assert!(run(&[bin.path().join(platform("/bin")).to_str().unwrap(), "--version"]).contains(VERSION));

    let bill = read(&format!("s3sink-linux-{}.cdx.json", platform("/selector/matchLabels/arch")));
    let bill: Value = serde_json::from_str(&bill).unwrap();
    let has = |name: &str| bill["components"].as_array().unwrap().iter().any(|component| component["name"] == name);
    assert!(has("rdkafka-sys") && has("kube") && has("libc6") && !has("s3sink-tests"), "{bill}");
}

fn with_helm(dist: &str) {
    let (home, team) = (Namespace::create("helm-operator"), confined("helm"));
    let values = json!({
        "crds": {"install": false}, "rbac": {"aggregate": false}, "watchNamespaces": [team.name],
        "sinkSelector": OPERATOR_LABEL, "workers": {"defaults": {"cpuLimit": 1}},
    });
    let chart = format!("{dist}/s3sink-{VERSION}.tgz");
    let install = ["helm", "install", "own", &chart, "--namespace", &home.name, "--wait", "--values=-"];
    try_run(&install, values.to_string().as_bytes()).unwrap();
    main_job(&team, "localhost/released:1", |sink| team.apply(&sink.manifest));
}

fn with_kustomize(folder: &Path) {
    let (home, team, image) = (Namespace::create("base-operator"), confined("base"), load_image());
    let (repository, tag) = image.rsplit_once(':').unwrap();
    let build = |name: &str, kustomization: Value| {
        fs::write(folder.join(name).join("kustomization.yaml"), kustomization.to_string()).unwrap();
        run(&["kubectl", "kustomize", folder.join(name).to_str().unwrap()])
    };
    ["operator", "sinks"].iter().for_each(|name| fs::create_dir(folder.join(name)).unwrap());
    let flags = [format!("--watch-namespace={}", team.name), format!("--sink-selector={OPERATOR_LABEL}")];
    let add_flags =
        flags.map(|flag| json!({"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": flag}));
    let operator = build(
        "operator",
        json!({
            "resources": ["../dist/kustomize/operator"], "namespace": home.name, "nameSuffix": format!("-{}", home.name),
            "images": [{"name": "localhost/released", "newName": repository, "newTag": tag}],
            "patches": [{"target": {"kind": "Deployment"}, "patch": json!(add_flags).to_string()}],
        }),
    );
    // The lab has the CRD, and the namespace is the test's.
    let (shared, own): (Vec<Value>, Vec<Value>) =
        (serde_saphyr::from_multiple::<Value>(&operator).unwrap().into_iter())
            .partition(|object| matches!(object["kind"].as_str(), Some("CustomResourceDefinition" | "Namespace")));
    assert_eq!(shared.len(), 2);
    let own = json!({"apiVersion": "v1", "kind": "List", "items": own});
    home.apply(&own);

    main_job(&team, &image, |sink| {
        let key = |key: &str| json!({"name": "keys", "key": key});
        let credentials = json!({"accessKeyId": key("id"), "secretAccessKey": key("secret")});
        let sink = sink.with(json!({"s3": {"credentials": credentials}, "sizing": {"cpuLimit": 1}}));
        fs::write(folder.join("sinks/sink.yaml"), sink.to_yaml()).unwrap();
        let literals =
            [format!("id={}", lab_var("AWS_ACCESS_KEY_ID")), format!("secret={}", lab_var("AWS_SECRET_ACCESS_KEY"))];
        let objects = build(
            "sinks",
            json!({
                "resources": ["sink.yaml"], "components": ["../dist/kustomize/sinks"], "namespace": team.name,
                "secretGenerator": [{"name": "keys", "literals": literals}],
            }),
        );
        assert_eq!(objects.matches("name: keys-").count(), 3, "{objects}");
        team.try_kubectl(&["apply", "--filename=-"], &objects).unwrap();
    });
    home.try_kubectl(&["delete", "--filename=-"], &own.to_string()).unwrap();
}

/// Beside the restricted Pod Security level that every test's namespace has.
fn confined(label: &str) -> Namespace {
    let namespace = Namespace::create(label);
    let hard = json!({"limits.cpu": "4", "limits.memory": "1Gi", "requests.memory": "1Gi"});
    apply_core(&namespace, "ResourceQuota", "team", json!({"spec": {"hard": hard}}));
    let limits = json!([{"type": "Container", "max": {"memory": "512Mi"}}]);
    apply_core(&namespace, "LimitRange", "team", json!({"spec": {"limits": limits}}));
    namespace
}

fn main_job(namespace: &Namespace, image: &str, apply: impl FnOnce(&Sink)) {
    let (topic, bucket) = (Topic::create("released", 3), Bucket::create("released"));
    let mut sink = namespace.sink(&topic, &bucket).with(json!({"flush": {"interval": "3s"}}));
    sink.manifest["metadata"]["labels"] = json!({OPERATOR_LABEL: "own"});
    apply(&sink);
    namespace.wait_ready(&sink);
    under_load(&topic, 100, || {
        topic.grow_to(24);
        let pods = namespace.wait_sized_for(&sink, 24);
        assert!(pods.len() == 2 && pods.iter().all(|pod| pod.0["spec"]["containers"][0]["image"] == image));
    });
    sink.wait_exact(&topic);
    namespace.wait_ready(&sink);
}
