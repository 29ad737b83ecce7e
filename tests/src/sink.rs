//! An `S3Sink` manifest, and the view of its results from outside.

use std::fmt::Display;
use std::time::Duration;

use serde_json::{Value, json};

use crate::audit::markers::{self, Marker};
use crate::bucket::Object;
use crate::env::unique;
use crate::{Audit, Bucket, Group, KafkaProxy, Proxy, Topic, wait};

/// In the place of a partition, names the ledger of the whole topic.
pub const ALL: &str = "all";

#[derive(Clone)]
pub struct Sink {
    pub manifest: Value,
    pub bucket: Bucket,
    /// The test's own way to Kafka, which no proxy disturbs.
    bootstrap: String,
}

impl Sink {
    /// A sink with a unique name and the defaults, except that it flushes every second and that the group drops a
    /// dead worker after 6 seconds.
    pub fn new(topic: &Topic, bucket: &Bucket) -> Self {
        let manifest = json!({
            "apiVersion": "s3sink.io/v1alpha1",
            "kind": "S3Sink",
            "metadata": {"name": unique("sink"), "namespace": "default"},
            "spec": {
                "kafka": {
                    "bootstrapServers": topic.bootstrap.split(',').collect::<Vec<_>>(),
                    "topics": [topic.name],
                    "config": {"session.timeout.ms": "6000"},
                },
                "s3": {"bucket": bucket.name, "endpoint": bucket.store.endpoint, "region": "us-east-1"},
                "flush": {"interval": "1s"},
            },
        });
        Self { manifest, bucket: bucket.clone(), bootstrap: topic.bootstrap.clone() }
    }

    /// A copy with `spec` merged in, as a JSON merge patch: null removes a field.
    pub fn with(&self, spec: Value) -> Self {
        self.patched(json!({"spec": spec}))
    }

    pub fn in_topic_scope(&self) -> Self {
        self.with(json!({"flush": {"scope": "Topic"}}))
    }

    pub fn named(&self, namespace: &str, name: &str) -> Self {
        self.patched(json!({"metadata": {"namespace": namespace, "name": name}}))
    }

    /// The same sink, reaching the store through `proxy`.
    pub fn through(&self, proxy: &Proxy) -> Self {
        self.with(json!({"s3": {"endpoint": proxy.endpoint}}))
    }

    /// The same sink, reaching the brokers through `proxy`.
    pub fn through_kafka(&self, proxy: &KafkaProxy) -> Self {
        self.with(json!({"kafka": {"bootstrapServers": proxy.address.split(',').collect::<Vec<_>>()}}))
    }

    fn patched(&self, patch: Value) -> Self {
        let mut sink = self.clone();
        merge(&mut sink.manifest, patch);
        sink
    }

    pub fn to_json(&self) -> String {
        self.manifest.to_string()
    }

    pub fn to_yaml(&self) -> String {
        serde_saphyr::to_string(&self.manifest).expect("write YAML")
    }

    pub(crate) fn text(&self, pointer: &str) -> Option<&str> {
        self.manifest.pointer(pointer)?.as_str()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name").expect("a name")
    }

    pub fn namespace(&self) -> &str {
        self.text("/metadata/namespace").unwrap_or("default")
    }

    pub fn prefix(&self) -> &str {
        self.text("/spec/s3/prefix").unwrap_or("topics")
    }

    pub fn state_prefix(&self) -> String {
        self.text("/spec/s3/statePrefix").map_or_else(|| format!("{}/_s3sink", self.prefix()), str::to_owned)
    }

    pub fn group_id(&self) -> String {
        let default = || format!("s3sink.{}.{}", self.namespace(), self.name());
        self.text("/spec/kafka/groupId").map_or_else(default, str::to_owned)
    }

    pub fn group(&self) -> Group {
        Group::new(&self.bootstrap, &self.group_id())
    }

    /// The topic's data objects.
    pub fn objects(&self, topic: &Topic) -> Vec<Object> {
        let mut objects = self.bucket.list(&format!("{}/{}/", self.prefix(), topic.name));
        objects.retain(|object| !object.key.ends_with(markers::NAME));
        objects
    }

    /// In the order of their periods.
    pub fn markers(&self, topic: &Topic) -> Vec<Marker> {
        let markers = markers::list(self, topic).into_iter();
        markers.map(|marker| marker.unwrap_or_else(|key| panic!("{key} marks no period"))).collect()
    }

    /// The keys of the topic's unfinished multipart uploads.
    pub fn open_uploads(&self, topic: &Topic) -> Vec<String> {
        let folder = format!("{}/{}/", self.prefix(), topic.name);
        self.bucket.open_uploads().into_iter().filter(|key| key.starts_with(&folder)).collect()
    }

    /// The key of a JSON object in the default folder.
    pub fn key(&self, topic: &Topic, partition: i32, offset: i64) -> String {
        format!(
            "{}/{name}/partition={partition}/{name}+{partition}+{offset:010}.json",
            self.prefix(),
            name = topic.name
        )
    }

    /// The keys of the ledger entries of a partition, or of [`ALL`], oldest first.
    pub fn ledger_keys(&self, topic: &Topic, partition: impl Display) -> Vec<String> {
        let keys = self.bucket.keys(&format!("{}/{}/", self.state_prefix(), topic.name));
        keys.into_iter().rev().filter(|key| key.rsplit('/').nth(1) == Some(&partition.to_string())).collect()
    }

    /// The numbers of those entries.
    pub fn ledger_numbers(&self, topic: &Topic, partition: impl Display) -> Vec<u64> {
        let inverted = |key: &str| key.strip_suffix(".json")?.rsplit('/').next()?.parse::<u64>().ok();
        let keys = self.ledger_keys(topic, partition);
        keys.iter().map(|key| 9_999_999_999_999_999 - inverted(key).expect("an entry's name")).collect()
    }

    /// A partition's ledger entries, oldest first.
    pub fn ledger(&self, topic: &Topic, partition: impl Display) -> Vec<Value> {
        let parse = |key: &String| serde_json::from_slice(&self.bucket.get(key)).expect("a ledger entry is JSON");
        self.ledger_keys(topic, partition).iter().map(parse).collect()
    }

    /// A partition's newest ledger entry.
    pub fn head(&self, topic: &Topic, partition: impl Display) -> Value {
        self.ledger(topic, partition).pop().expect("a ledger")
    }

    pub fn edit_head(&self, topic: &Topic, partition: impl Display, edit: impl FnOnce(&mut Value)) {
        self.edit_entry(&self.ledger_keys(topic, partition).pop().expect("a ledger"), edit);
    }

    pub fn edit_entry(&self, key: &str, edit: impl FnOnce(&mut Value)) {
        let mut entry = serde_json::from_slice(&self.bucket.get(key)).expect("a ledger entry is JSON");
        edit(&mut entry);
        self.bucket.rewrite(key, entry.to_string());
    }

    /// The lines of the topic's dead-letter objects.
    pub fn dead_letters(&self, topic: &Topic) -> Vec<Value> {
        let mut letters = Vec::new();
        for key in self.bucket.keys(&format!("{}/_errors/{}/", self.prefix(), topic.name)) {
            let text = String::from_utf8(self.bucket.read(&key)).expect("dead letters are UTF-8");
            letters.extend(text.lines().map(|line| serde_json::from_str::<Value>(line).expect("a line of JSON")));
        }
        letters
    }

    pub fn audit(&self, topic: &Topic) -> Audit {
        Audit::of(self, topic)
    }

    /// Waits until the sink has committed the end of every partition. The bucket must then be exact.
    #[track_caller]
    pub fn wait_exact(&self, topic: &Topic) -> Audit {
        self.wait_exact_within(wait::LIMIT, topic)
    }

    #[track_caller]
    pub fn wait_exact_within(&self, limit: Duration, topic: &Topic) -> Audit {
        self.group().wait_committed_within(limit, topic, &topic.end_offsets());
        self.audit(topic).assert_exact()
    }
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(object)) => _ = object.shift_remove(&name),
            (value, _) => merge(&mut target[&name], value),
        }
    }
}
