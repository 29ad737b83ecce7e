//! Sinks on the lab's Kubernetes, driven through kubectl as a user drives them.

mod pod;

use std::path::PathBuf;

use serde_json::{Value, json};

pub use self::pod::{Pod, PodProcess};
use crate::command::{run, try_run};
use crate::env::{lab_var, unique};
use crate::{Bucket, Sink, Topic, wait};

/// Where `lab up` installs the chart.
pub const OPERATOR_NAMESPACE: &str = "s3sink-system";
const KEYS_SECRET: &str = "lake";

pub fn has_node() -> bool {
    lab_var("S3SINK_LAB_NODE") == "yes"
}

/// Loads an image of the binaries under test, and gives its name.
pub fn load_image() -> String {
    run(&[&lab_var("S3SINK_LAB"), "load"]).trim().to_owned()
}

/// A namespace for one sink. If a test fails, it shows its state before it is deleted with its handle.
pub struct Namespace {
    pub name: String,
    owned: bool,
}

impl Namespace {
    /// It enforces the restricted Pod Security level, and holds the store's keys in a Secret.
    pub fn create(label: &str) -> Self {
        assert!(has_node(), "this needs the lab's Kubernetes, which needs root");
        let namespace = Self { name: unique(label), owned: true };
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let keys = json!({"id": lab_var("AWS_ACCESS_KEY_ID"), "secret": lab_var("AWS_SECRET_ACCESS_KEY")});
        namespace.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace.name, "labels": labels}},
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": KEYS_SECRET}, "stringData": keys},
        ]}));
        namespace
    }

    /// A handle that neither creates nor deletes the namespace.
    pub fn existing(name: &str) -> Self {
        Self { name: name.to_owned(), owned: false }
    }

    /// [`Sink::new`] for this namespace, not yet applied. It asks for little CPU, so that many fit on the node.
    pub fn sink(&self, topic: &Topic, bucket: &Bucket) -> Sink {
        let key = |key: &str| json!({"name": KEYS_SECRET, "key": key});
        let sink = Sink::new(topic, bucket);
        sink.named(&self.name, sink.name()).with(json!({
            "s3": {"credentials": {"accessKeyId": key("id"), "secretAccessKey": key("secret")}},
            "sizing": {"cpu": "10m"},
        }))
    }

    pub fn try_kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        try_run(&[&["kubectl", "--namespace", &self.name], arguments].concat(), input.as_bytes())
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        self.try_kubectl(arguments, "").unwrap_or_else(|error| panic!("{error}"))
    }

    pub fn try_apply(&self, manifest: &Value) -> Result<String, String> {
        self.try_kubectl(&["apply", "--filename", "-"], &manifest.to_string())
    }

    pub fn apply(&self, manifest: &Value) {
        self.try_apply(manifest).unwrap_or_else(|error| panic!("{error}"));
    }

    /// An object, as `kind/name`, or the list of a kind.
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", what, "--output", "json"])).expect("kubectl prints JSON")
    }

    pub fn status(&self, sink: &Sink) -> Value {
        self.get(&format!("s3sink/{}", sink.name()))["status"].take()
    }

    /// Waits for a status of which `holds` is true.
    #[track_caller]
    pub fn wait_status(&self, sink: &Sink, what: &str, mut holds: impl FnMut(&Value) -> bool) -> Value {
        wait::until_ok(what, || {
            let status = self.status(sink);
            if holds(&status) { Ok(status) } else { Err(status) }
        })
    }

    #[track_caller]
    pub fn wait_ready(&self, sink: &Sink) {
        let timeout = format!("--timeout={}s", wait::LIMIT.as_secs());
        self.kubectl(&["wait", "--for=condition=Ready", &timeout, &format!("s3sink/{}", sink.name())]);
    }

    /// Waits until the plan is for this many partitions and its pods, all ready, are the only ones left.
    #[track_caller]
    pub fn wait_sized_for(&self, sink: &Sink, partitions: i32) -> Vec<Pod> {
        let what = format!("a plan for {partitions} partitions");
        let status = self.wait_status(sink, &what, |status| status["partitions"] == partitions);
        let plan = &status["plan"];
        self.wait_pods(&format!("the pods of {plan}"), |pods| {
            plan["tasks"] == pods.len()
                && pods.iter().all(|pod| pod.is_ready() && plan["memoryLimit"] == pod.memory_limit())
        })
    }

    /// In the order of their names, those that are ending included.
    pub fn pods(&self) -> Vec<Pod> {
        serde_json::from_value::<Vec<Value>>(self.get("pods")["items"].take())
            .expect("a list of pods")
            .into_iter()
            .map(Pod)
            .collect()
    }

    #[track_caller]
    pub fn wait_pods(&self, what: &str, mut holds: impl FnMut(&[Pod]) -> bool) -> Vec<Pod> {
        wait::until_ok(what, || Some(self.pods()).filter(|pods| holds(pods)).ok_or("see the namespace below"))
    }

    /// The pod gets SIGTERM and its grace period. Does not wait.
    pub fn delete_pod(&self, pod: &Pod) {
        self.kubectl(&["delete", "pod", pod.name(), "--wait=false", "--ignore-not-found"]);
    }

    /// The kubelet's log files of the containers here, each with its pod's name.
    pub fn log_files(&self) -> Vec<(String, PathBuf)> {
        let children = |folder: PathBuf| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|e| e.path());
        let mut files = Vec::new();
        for folder in children(PathBuf::from(lab_var("S3SINK_LAB_DIR")).join("log/pods")) {
            let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if let [namespace, pod, _uid] = name.split('_').collect::<Vec<_>>()[..]
                && namespace == self.name
            {
                files.extend(children(folder).flat_map(children).map(|file| (pod.to_owned(), file)));
            }
        }
        files
    }

    fn show_state(&self) {
        let show = |namespace: &Self, arguments: &[&str]| {
            let output = namespace.try_kubectl(arguments, "").unwrap_or_else(|error| error);
            eprintln!("---- kubectl -n {} {}\n{output}", namespace.name, arguments.join(" "));
        };
        show(self, &["get", "s3sinks", "--output", "jsonpath={.items[*].status}"]);
        show(self, &["get", "pods,events"]);
        let logs = ["logs", "--selector", "pod-template-hash", "--prefix", "--tail=25"];
        show(self, &logs);
        show(&Self::existing(OPERATOR_NAMESPACE), &logs);
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if !self.owned {
            return;
        }
        if std::thread::panicking() {
            self.show_state();
        }
        _ = self.try_kubectl(&["delete", "namespace", &self.name, "--wait=false"], "");
    }
}
