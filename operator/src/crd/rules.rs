//! The CEL rules by which the API server refuses a sink at apply. `S3Sink::validate` checks the same, and more.

use s3sink_api::spec::CONSUMER_PROPERTIES;
use s3sink_api::workload::{CONFIG_VARIABLE, MEMORY_VARIABLE};

const VOLUME_SOURCES: [&str; 8] =
    ["configMap", "secret", "emptyDir", "projected", "downwardAPI", "csi", "ephemeral", "persistentVolumeClaim"];

pub struct Rule {
    /// The dotted path of the field that `self` stands for.
    pub field: &'static str,
    pub expression: String,
    pub message: String,
}

pub fn rule(field: &'static str, expression: impl Into<String>, message: impl Into<String>) -> Rule {
    Rule { field, expression: expression.into(), message: message.into() }
}

pub fn all() -> Vec<Rule> {
    let name =
        rule("", "self.metadata.name.size() <= 63", "the name may have at most 63 characters, as it becomes a label");
    [vec![name], kafka(), s3(), privacy(), iceberg(), access(), limits(), pod()].into_iter().flatten().collect()
}

fn kafka() -> Vec<Rule> {
    let properties = CONSUMER_PROPERTIES.map(|name| format!("'{name}'")).join(", ");
    vec![
        rule(
            "spec.kafka",
            "(has(self.topics) && self.topics.size() > 0) != has(self.topicPattern)",
            "set exactly one of topics and topicPattern",
        ),
        immutable("spec.kafka", "groupId"),
        rule(
            "spec.kafka.bootstrapServers[]",
            "self.matches('^([-._a-zA-Z0-9]+|[[][.:0-9a-fA-F]+[]]):[0-9]{1,5}$')",
            "must be host:port; give one broker an item, such as kafka:9092",
        ),
        rule(
            "spec.kafka.start",
            "(has(self.from) && self.from == 'Timestamp') == has(self.at)",
            "`at` goes with `from: Timestamp`; set both or neither",
        ),
        rule(
            "spec.kafka.config",
            format!("self.all(name, name in [{properties}])"),
            format!("may set only {}", CONSUMER_PROPERTIES.join(", ")),
        ),
        rule(
            "spec.kafka.config",
            "self.all(name, name == 'client.rack' || self[name].matches('^[0-9]{1,10}$'))",
            "each value but client.rack must be a whole number, in quotes",
        ),
        rule(
            "spec",
            "!has(self.errors.deadLetterTopic) || !has(self.kafka.topics) || !(self.errors.deadLetterTopic in self.kafka.topics)",
            "errors.deadLetterTopic is also read by this sink; choose a topic that it does not read",
        ),
    ]
}

fn s3() -> Vec<Rule> {
    let is_folder = "!self.matches('(^|/)[.]{0,2}(/|$)')";
    let folder_rule = "must be folder names joined by single slashes, with no slash at either end and no `.` or `..`";
    vec![
        immutable("spec.s3", "bucket"),
        immutable("spec.s3", "prefix"),
        immutable("spec.s3", "statePrefix"),
        rule(
            "spec.s3.bucket",
            "self.matches('^[-._a-zA-Z0-9]+$')",
            "must be a bucket's name; leave out s3://, and put any path in prefix",
        ),
        rule("spec.s3.prefix", format!("self == '' || {is_folder}"), folder_rule),
        rule("spec.s3.statePrefix", is_folder, folder_rule),
        rule("spec.errors.deadLetters.prefix", is_folder, folder_rule),
        rule(
            "spec.s3",
            "!has(self.statePrefix) || self.statePrefix != self.prefix",
            "statePrefix must differ from prefix",
        ),
        // A rule cannot see the namespace, so the default group is left to the operator.
        rule(
            "spec",
            "!has(self.s3.adopt) || !has(self.kafka.groupId) || self.s3.adopt != self.kafka.groupId",
            "s3.adopt is this sink's own group; name the group whose ledger it is to go on with, or leave it out",
        ),
        rule(
            "spec.s3.endpoint",
            "self.matches('^https?://[^/:@?# ][^@?# ]*$')",
            "must be an http:// or https:// URL with no user name or query, such as http://minio:9000",
        ),
        rule(
            "spec.s3.partSize",
            format!("{} && {}", compare_size(">=", 5 << 20), compare_size("<=", 5 << 30)),
            "must be from 5Mi to 5Gi, as S3 requires",
        ),
    ]
}

fn privacy() -> Vec<Rule> {
    vec![rule(
        "spec",
        "!has(self.transforms) || self.?errors.?deadLetters.?payload.hasValue() || \
         (self.?errors.?onBadRecord.orValue('Stop') != 'DeadLetter' && (!self.?errors.?skip.hasValue() || self.errors.skip.size() == 0)) || \
         !self.transforms.exists(step, has(step.drop) || has(step.keep) || has(step.mask) || has(step.hash))",
        "errors.deadLetters.payload is required, since a dead letter would hold what drop, keep, mask and hash hide; set it to Omit or Keep",
    )]
}

fn iceberg() -> Vec<Rule> {
    let refuses = |fits: &str, message: &str| rule("spec", format!("!has(self.iceberg) || ({fits})"), message);
    vec![
        client_certificate("spec.iceberg.catalog.tls"),
        rule(
            "spec",
            "!has(oldSelf.iceberg) || has(self.iceberg)",
            "iceberg cannot be removed, since the table would miss the last batches; create a new sink with another prefix",
        ),
        refuses(
            "self.?output.?format.orValue('Json') in ['Json', 'Parquet']",
            "output.format cannot go with iceberg, as a table's files are Parquet; leave it out",
        ),
        refuses(
            "self.?flush.?scope.orValue('Topic') == 'Topic'",
            "flush.scope cannot go with iceberg, as a table needs Topic; leave it out",
        ),
        refuses(
            "self.partitionBy.size() <= 1 && self.partitionBy.all(s, has(s.kafkaPartition) && !has(s.kafkaPartition.name))",
            "partitionBy cannot go with iceberg, as a table has no folders; use iceberg.partitionBy",
        ),
        refuses(
            "!has(self.markers) && !self.?output.?sideFiles.hasValue() && self.?output.?dialect.orValue('Standard') == 'Standard'",
            "markers, output.sideFiles and output.dialect cannot go with iceberg; leave them out",
        ),
    ]
}

fn access() -> Vec<Rule> {
    vec![
        client_certificate("spec.kafka.tls"),
        rule(
            "spec.kafka.sasl",
            "self.mechanism in ['AwsMskIam', 'OAuthBearer'] || (has(self.username) != has(self.usernameFrom) && has(self.password))",
            "this mechanism needs username and password; usernameFrom can stand in place of username",
        ),
        rule(
            "spec.kafka.sasl",
            "!(self.mechanism in ['AwsMskIam', 'OAuthBearer']) || !(has(self.username) || has(self.usernameFrom) || has(self.password))",
            "AwsMskIam and OAuthBearer log in with tokens; leave out username and password",
        ),
        rule(
            "spec.kafka.sasl",
            "has(self.oauth) == (self.mechanism == 'OAuthBearer')",
            "oauth goes with `mechanism: OAuthBearer`; set both or neither",
        ),
        rule(
            "spec.kafka.sasl",
            "self.mechanism == 'AwsMskIam' || (!has(self.region) && !has(self.assumeRole))",
            "region and assumeRole are for AwsMskIam only; leave them out",
        ),
        rule(
            "spec.s3",
            "!has(self.tls) || !has(self.endpoint) || !self.endpoint.startsWith('http://')",
            "tls needs an https:// endpoint",
        ),
        rule(
            "spec.s3.encryption",
            "!has(self.keyId) || self.type == 'Kms'",
            "keyId goes with `type: Kms`; change the one or remove the other",
        ),
        rule(
            "spec.s3.tags",
            "self.all(key, key.size() >= 1 && key.size() <= 128 && !key.startsWith('aws:'))",
            "each key needs 1 to 128 characters, and cannot begin with aws:",
        ),
    ]
}

pub fn client_certificate(field: &'static str) -> Rule {
    rule(field, "has(self.certificate) == has(self.key)", "certificate and key go together; set both or neither")
}

fn limits() -> Vec<Rule> {
    vec![
        // On the spec, since a rule on the field or on `flush` is skipped when that is removed.
        rule(
            "spec",
            "oldSelf.?flush.?scope.orValue('Partition') != 'Topic' || self.?flush.?scope.orValue('Partition') == 'Topic' || has(self.iceberg)",
            "flush.scope cannot be changed back from Topic, since the partitions' own ledgers are closed; keep it, or \
             create a new sink with another prefix",
        ),
        rule("spec.flush.objectSize", compare_size(">=", 1), "must be above zero"),
        rule(
            "spec.sizing",
            "!has(self.minMemory) || quantity(string(self.minMemory)).compareTo(quantity(string(self.maxMemory))) <= 0",
            "minMemory exceeds maxMemory; raise that too",
        ),
        rule("spec.sizing.maxMemory", compare_size(">=", 128 << 20), "must be at least 128Mi"),
        rule(
            "spec.sizing",
            "!has(self.maxTasks) || self.maxTasks >= self.minTasks",
            "maxTasks must be at least minTasks",
        ),
    ]
}

fn pod() -> Vec<Rule> {
    let is_own = "self.all(key, !key.startsWith('s3sink.io/'))";
    vec![
        rule("spec.pod.labels", is_own, "use keys outside s3sink.io/"),
        rule("spec.pod.annotations", is_own, "use keys outside s3sink.io/"),
        // Helm and Argo CD let the server drop unknown fields, which would turn a host path into an emptyDir.
        rule(
            "spec.pod.volumes[]",
            format!(
                "[{}].exists_one(present, present)",
                VOLUME_SOURCES.map(|name| format!("has(self.{name})")).join(", ")
            ),
            format!("needs exactly one of {}; a host path is not allowed", VOLUME_SOURCES.join(", ")),
        ),
        rule(
            "spec.pod.env",
            format!("self.all(variable, !(variable.name in ['{CONFIG_VARIABLE}', '{MEMORY_VARIABLE}']))"),
            format!("{CONFIG_VARIABLE} and {MEMORY_VARIABLE} are the operator's to set"),
        ),
    ]
}

/// The rule sits on the parent, since one on the field itself is skipped when the field is added or removed.
fn immutable(parent: &'static str, name: &str) -> Rule {
    rule(
        parent,
        format!("has(self.{name}) == has(oldSelf.{name}) && (!has(self.{name}) || self.{name} == oldSelf.{name})"),
        format!("{name} cannot be changed, since the ledger depends on it; create a new sink instead"),
    )
}

fn compare_size(operator: &str, bytes: u64) -> String {
    format!(
        "(type(self) == int ? self {operator} {bytes} : quantity(self).compareTo(quantity('{bytes}')) {operator} 0)"
    )
}
