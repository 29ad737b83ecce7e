//! An operator of a test's own, and ways to read a sink's conditions.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use s3sink_tests::cluster::{Pod, load_image};
use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::{binary, http_get, lab_var};
use s3sink_tests::{Bucket, Namespace, Sink, Topic, wait};
use serde_json::{Value, json};

pub const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/s3sink");
/// The lab's own operator leaves sinks with this label alone.
pub const OPERATOR_LABEL: &str = "lab.s3sink.io/operator";

/// A Helm release in a namespace of its own, which manages one other namespace through Roles.
pub struct Release {
    pub home: Namespace,
    pub managed: Namespace,
    values: Value,
}

impl Release {
    pub fn install(label: &str, values: Value) -> Self {
        let (home, managed) = (Namespace::create(&format!("{label}-operator")), Namespace::create(label));
        let image = load_image();
        let (repository, tag) = image.rsplit_once(':').unwrap();
        let mut all_values = json!({
            "image": {"repository": repository, "tag": tag, "pullPolicy": "Never"},
            "crds": {"install": false},
            "rbac": {"aggregate": false},
            "watchNamespaces": [managed.name],
            "sinkSelector": OPERATOR_LABEL,
        });
        all_values.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
        let release = Self { home, managed, values: all_values };
        release.upgrade(&[]);
        release
    }

    pub fn upgrade(&self, flags: &[&str]) {
        self.helm(&[&["upgrade", "--install", "own", CHART, "--wait", "--values=-"], flags].concat());
    }

    pub fn helm(&self, arguments: &[&str]) {
        let command = [&["helm", "--namespace", &self.home.name], arguments].concat();
        try_run(&command, self.values.to_string().as_bytes()).unwrap_or_else(|error| panic!("{error}"));
    }

    /// A sink for this operator, not yet applied.
    pub fn sink(&self, topic: &Topic, bucket: &Bucket) -> Sink {
        let mut sink = self.managed.sink(topic, bucket);
        sink.manifest["metadata"]["labels"] = json!({OPERATOR_LABEL: "own"});
        sink
    }

    /// Waits until a ready pod says that it leads.
    pub fn leader(&self) -> Pod {
        let leads = |pod: &Pod| pod.is_ready() && metric(pod, "s3sink_operator_leader") == Some(1.0);
        wait::until_ok("a leader", || self.home.pods().into_iter().find(leads).ok_or("none"))
    }

    pub fn stop(&self) {
        self.home.kubectl(&["scale", "deployment/own-operator", "--replicas=0"]);
        self.home.wait_pods("the operator to stop", <[Pod]>::is_empty);
    }

    pub fn start(&self) -> Pod {
        self.home.kubectl(&["scale", "deployment/own-operator", "--replicas=1"]);
        self.leader()
    }
}

/// The sum of a metric's series, if the pod answers.
pub fn metric(pod: &Pod, name: &str) -> Option<f64> {
    let (_, text) = http_get(&format!("http://{}:8080/metrics", pod.0["status"]["podIP"].as_str()?)).ok()?;
    let series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
    series.map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

/// Null if the status has no condition of that type.
pub fn condition<'a>(status: &'a Value, kind: &str) -> &'a Value {
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

/// Waits until the condition has this reason for the sink's present generation, and gives the whole sink.
#[track_caller]
pub fn wait_reason(namespace: &Namespace, sink: &Sink, kind: &str, reason: &str) -> Value {
    wait::until_ok(&format!("{kind} to have the reason {reason}"), || {
        let mut sink = namespace.get(&format!("s3sink/{}", sink.name()));
        let found = condition(&sink["status"], kind);
        let holds = found["reason"] == reason && found["observedGeneration"] == sink["metadata"]["generation"];
        if holds { Ok(sink) } else { Err(sink["status"].take()) }
    })
}

/// The message of a condition, once the sink has it.
#[track_caller]
pub fn wait_message(namespace: &Namespace, sink: &Sink, kind: &str) -> String {
    let status = wait::within(wait::LIMIT * 2, &format!("the condition {kind}"), || {
        let status = namespace.status(sink);
        if condition(&status, kind).is_null() { Err(status) } else { Ok(status) }
    });
    condition(&status, kind)["message"].as_str().unwrap().to_owned()
}

/// Applies an object of the core API group, with these members beside its name.
pub fn apply_core(namespace: &Namespace, kind: &str, name: &str, mut members: Value) {
    (members["apiVersion"], members["kind"], members["metadata"]) = (json!("v1"), json!(kind), json!({"name": name}));
    namespace.apply(&members);
}

pub fn event_reasons(namespace: &Namespace, sink: &Sink) -> Vec<String> {
    let selector = format!("--field-selector=involvedObject.name={}", sink.name());
    let reasons = namespace.kubectl(&["get", "events", &selector, "--output=jsonpath={.items[*].reason}"]);
    reasons.split_whitespace().map(str::to_owned).collect()
}

pub fn names(pods: &[Pod]) -> Vec<String> {
    pods.iter().map(|pod| pod.name().to_owned()).collect()
}

/// Runs `kubectl s3sink`, and gives its exit code and all that it printed.
pub fn plugin(namespace: &Namespace, arguments: &[&str]) -> (i32, String) {
    let output = Command::new(binary("kubectl-s3sink")).args(arguments).args(["-n", &namespace.name]).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

/// Loads an image whose `s3sink-worker` runs one BusyBox command, and gives its name.
pub fn stand_in_image(tag: &str, command: &str) -> String {
    let root = tempfile::tempdir().unwrap();
    let (bin, name) = (root.path().join("bin"), format!("localhost/s3sink:{tag}"));
    fs::create_dir(&bin).unwrap();
    fs::copy("/bin/busybox", bin.join("busybox")).unwrap();
    fs::write(bin.join("s3sink-worker"), format!("#!/bin/busybox sh\nexec /bin/busybox {command}\n")).unwrap();
    for path in [root.path(), &bin, &bin.join("s3sink-worker")] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    }
    run(&[&lab_var("S3SINK_LAB"), "load", &name, root.path().to_str().unwrap()]);
    name
}
