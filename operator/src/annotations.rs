//! What the operator notes on a Deployment and its pods, to read back in a later pass or after a restart.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use s3sink_api::S3Sink;
use s3sink_api::autoscale::memory::Resize;
use serde_json::{Value, json};

/// On the Deployment: the sink's generation that it was built from.
pub const GENERATION: &str = "s3sink.io/generation";
/// On the Deployment: the count that it was sized for. It is written with the size, so the two never disagree.
pub const PARTITIONS: &str = "s3sink.io/partitions";
/// On the Deployment: the number of topics that it was sized for, where only the workers can count them.
pub const TOPICS: &str = "s3sink.io/topics";
/// On the Deployment: the operator release that built it.
pub const RELEASE: &str = "s3sink.io/release";
/// On the Deployment: marks an upgrade that has yet to prove healthy. It holds the reason of `Ready` before the upgrade.
pub const ON_TRIAL: &str = "s3sink.io/upgrading-from";
/// On the Deployment: the limit that autoscaling last chose, and when.
pub const MEMORY: &str = "s3sink.io/measured-memory";
/// On the Deployment: changes while its pods are refused, which makes Kubernetes try again without its long back-off.
pub const RETRY: &str = "s3sink.io/retry";
/// On a pod: tells the pods of the current template from older ones.
pub const TEMPLATE_HASH: &str = "s3sink.io/template-hash";
/// On a pod: tells whether its partition count is of the topics that the sink now names.
pub const TOPICS_HASH: &str = "s3sink.io/topics-hash";

pub fn topics_hash(sink: &S3Sink) -> String {
    let kafka = &sink.spec.kafka;
    fingerprint(&json!([kafka.bootstrap_servers, kafka.topics, kafka.topic_pattern]))
}

pub fn of_resize(Resize { limit, at }: Resize) -> String {
    format!("{limit} {at:.0}")
}

pub fn last_resize(deployment: &Deployment) -> Option<Resize> {
    let (limit, at) = deployment.annotations().get(MEMORY)?.split_once(' ')?;
    Some(Resize { limit: limit.parse().ok()?, at: at.parse().ok()? })
}

/// FNV-1a, which unlike the standard hasher is the same in every release.
pub fn fingerprint(value: &Value) -> String {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", value.to_string().bytes().fold(0xcbf2_9ce4_8422_2325, mix))
}

/// An annotation of the Deployment's pod template; empty if it is not there.
pub fn template_annotation<'a>(deployment: &'a Deployment, key: &str) -> &'a str {
    let find = || deployment.spec.as_ref()?.template.metadata.as_ref()?.annotations.as_ref()?.get(key);
    find().map_or("", String::as_str)
}
