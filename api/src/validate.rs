//! Checks a sink as a whole: all that the CRD's rules check, and what CEL cannot tell.

pub(crate) mod access;
mod folders;
mod iceberg;
mod input;
mod pod;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::layout::{Layout, time_zone};
use crate::sizing::LEAST_MEMORY;
use crate::spec::{
    CONSUMER_PROPERTIES, Dialect, Errors, Flush, Kafka, OnBadRecord, S3, Scope, SecretRef, Sizing, StartFrom, Transform,
};
use crate::units::ByteSize;
use crate::{S3Sink, S3SinkSpec};

const PART_SIZES: RangeInclusive<ByteSize> = ByteSize::from_mib(5)..=ByteSize::from_mib(5 * 1024);
const LEAST_STATE_RETENTION: Duration = Duration::from_hours(7 * 24);
/// Anything longer is more likely a slip of the unit than a wait that somebody wants.
const LONGEST_GRACE: Duration = Duration::from_hours(7 * 24);
const TASKS: RangeInclusive<i32> = 1..=1000;
/// S3 takes 10,000 parts. The rest is room for the records that arrive before the size is noticed.
const MOST_PARTS: u64 = 9_000;

/// Everything that is wrong with a sink, each as `field: cause; fix`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValidationError(Vec<String>);

impl fmt::Display for ValidationError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join("\n"))
    }
}

impl std::error::Error for ValidationError {}

impl ValidationError {
    pub(crate) fn add(&mut self, field: &str, message: impl fmt::Display) {
        self.0.push(format!("{field}: {message}"));
    }

    pub(crate) fn require(&mut self, holds: bool, field: &str, message: impl fmt::Display) {
        if !holds {
            self.add(field, message);
        }
    }
}

impl S3Sink {
    pub fn validate(&self) -> Result<(), ValidationError> {
        let spec = &self.spec;
        let mut found = ValidationError::default();
        let name = self.metadata.name.as_deref().unwrap_or_default();
        found.require(
            name.len() <= 63 && is_dns_name(name),
            "metadata.name",
            "must be 1 to 63 lower-case letters, digits, dashes and dots, since it becomes a label",
        );
        self.metadata.labels.iter().for_each(|labels| check_labels(labels, "metadata.labels", &mut found));
        check_kafka(&spec.kafka, &mut found);
        check_consumer_properties(&spec.kafka, &mut found);
        check_s3(&spec.s3, &mut found);
        if let Some(group) = &spec.s3.adopt {
            check_adopt(group, &self.group_id(), &mut found);
        }
        access::check(&spec.kafka, &spec.s3, &mut found);
        input::check(&spec.input, &mut found);
        iceberg::check(spec, &mut found);
        check_flush(&spec.flush, spec.s3.part_size, &mut found);
        check_errors(&spec.errors, &spec.kafka, &mut found);
        check_payload(spec, &mut found);
        check_sizing(&spec.sizing, &mut found);
        pod::check(&spec.pod, &mut found);
        spec.secret_refs().into_iter().for_each(|secret| check_secret(secret, &mut found));
        let has_dialect = spec.output.connect.is_none() || spec.output.dialect == Dialect::Connect;
        found.require(has_dialect, "spec.output", "connect needs dialect: Connect");
        let check_drops = |()| spec.output.fields.iter().try_for_each(|edits| edits.check_drops());
        let layout = Layout::of(spec);
        match layout.validate().and_then(check_drops) {
            Ok(()) => {
                check_markers(spec, &layout, &mut found);
                folders::check(spec, &layout, &mut found);
            }
            Err(message) => found.0.push(message),
        }
        if found.0.is_empty() { Ok(()) } else { Err(found) }
    }
}

fn check_kafka(kafka: &Kafka, found: &mut ValidationError) {
    let field = "spec.kafka.bootstrapServers";
    found.require((1..=64).contains(&kafka.bootstrap_servers.len()), field, "must list 1 to 64 brokers");
    for server in kafka.bootstrap_servers.iter().filter(|server| !is_host_and_port(server)) {
        found.add(field, format_args!("{server:?} is not host:port; give one broker an item, such as kafka:9092"));
    }
    found.require(
        kafka.topics.is_empty() == kafka.topic_pattern.is_some(),
        "spec.kafka",
        "set exactly one of topics and topicPattern",
    );
    found.require(kafka.topics.len() <= 1000, "spec.kafka.topics", "may list at most 1000; use topicPattern for more");
    kafka.topics.iter().for_each(|topic| check_topic_name(topic, "spec.kafka.topics", found));
    if kafka.topic_pattern.as_ref().is_some_and(|pattern| !(1..=4096).contains(&pattern.len())) {
        found.add("spec.kafka.topicPattern", "must be 1 to 4096 characters");
    } else if let Err(error) = kafka.topic_matcher() {
        found.add("spec.kafka.topicPattern", error);
    }
    if let Some(group) = &kafka.group_id {
        check_group_name(group, "spec.kafka.groupId", found);
    }
    found.require(
        (kafka.start.from == StartFrom::Timestamp) == kafka.start.at.is_some(),
        "spec.kafka.start",
        "`at` goes with `from: Timestamp`; set both or neither",
    );
}

fn check_consumer_properties(kafka: &Kafka, found: &mut ValidationError) {
    for (key, value) in &kafka.config {
        let field = format!("spec.kafka.config[{key}]");
        // The bounds are librdkafka's, which would otherwise refuse the value when a worker starts.
        let bounds: RangeInclusive<i64> = match key.as_str() {
            "fetch.max.bytes" => 1..=2_147_483_135,
            "fetch.max.wait.ms" => 0..=300_000,
            "fetch.min.bytes" => 1..=100_000_000,
            "max.partition.fetch.bytes" => 1..=1_000_000_000,
            "max.poll.interval.ms" => 1..=86_400_000,
            "max.poll.records" => 1..=i32::MAX.into(),
            "session.timeout.ms" => 1..=3_600_000,
            "client.rack" => {
                let is_plain = value.len() <= 255 && !value.contains(char::is_control);
                found.require(is_plain, &field, "must be at most 255 characters, none of them a control character");
                continue;
            }
            _ => {
                found.add(&field, format_args!("cannot be set; the choices are {}", CONSUMER_PROPERTIES.join(", ")));
                continue;
            }
        };
        found.require(
            value.parse().is_ok_and(|number| bounds.contains(&number)),
            &field,
            format_args!("{value:?} is not a whole number from {} to {}", bounds.start(), bounds.end()),
        );
    }
    let number = |key: &str| kafka.config.get(key).and_then(|value| value.parse::<i64>().ok());
    let session_ms = number("session.timeout.ms").unwrap_or(45_000);
    found.require(
        number("max.poll.interval.ms").unwrap_or(300_000) >= session_ms,
        "spec.kafka.config[max.poll.interval.ms]",
        format_args!("is below session.timeout.ms ({session_ms}); raise the one or lower the other"),
    );
}

const FOLDER_RULE: &str = "must be at most 512 bytes of folder names joined by single slashes, with no slash at \
                           either end and no `.` or `..`";

fn check_s3(s3: &S3, found: &mut ValidationError) {
    found.require(
        is_word(&s3.bucket, 255),
        "spec.s3.bucket",
        format_args!("{:?} is not a bucket name; leave out s3://, and put any path in prefix", s3.bucket),
    );
    found.require(s3.prefix.is_empty() || is_folder(&s3.prefix), "spec.s3.prefix", FOLDER_RULE);
    if let Some(state_prefix) = &s3.state_prefix {
        found.require(is_folder(state_prefix), "spec.s3.statePrefix", FOLDER_RULE);
        found.require(
            *state_prefix != s3.prefix,
            "spec.s3.statePrefix",
            "equals prefix, which would put the ledger among the data; choose another folder or leave it out",
        );
    }
    found.require(
        s3.state_retention.is_none_or(|retention| retention.duration() >= LEAST_STATE_RETENTION),
        "spec.s3.stateRetention",
        "must be at least 7d, so that an entry outlasts any request that was delayed",
    );
    if let Some(region) = &s3.region {
        found.require(
            is_word(region, 64),
            "spec.s3.region",
            format_args!("{region:?} is not a region such as eu-west-1"),
        );
    }
    if let Some(endpoint) = &s3.endpoint {
        // The value is not repeated: a URL that is refused may hold a password.
        let message = "must be an http:// or https:// URL with no user name or query, such as http://minio:9000";
        found.require(is_plain_url(endpoint), "spec.s3.endpoint", message);
    }
    found.require(PART_SIZES.contains(&s3.part_size), "spec.s3.partSize", "must be from 5Mi to 5Gi, as S3 requires");
}

fn check_adopt(group: &str, own_group: &str, found: &mut ValidationError) {
    check_group_name(group, "spec.s3.adopt", found);
    found.require(
        group != own_group,
        "spec.s3.adopt",
        format_args!(
            "{group:?} is this sink's own group; name the group whose ledger it is to go on with, or leave it out"
        ),
    );
}

fn check_flush(flush: &Flush, part_size: ByteSize, found: &mut ValidationError) {
    found.require(flush.records >= 1, "spec.flush.records", "must be at least 1");
    found.require(flush.object_size.bytes() >= 1, "spec.flush.objectSize", "must be above zero");
    found.require(
        flush.object_size.bytes() <= part_size.bytes().saturating_mul(MOST_PARTS),
        "spec.flush.objectSize",
        format_args!("needs more than {MOST_PARTS} parts of {part_size}; lower it or raise s3.partSize"),
    );
    if let Some(Err(message)) = flush.schedule.as_ref().map(|schedule| time_zone(&schedule.time_zone)) {
        found.add("spec.flush.schedule.timeZone", message);
    }
}

fn check_markers(spec: &S3SinkSpec, layout: &Layout, found: &mut ValidationError) {
    let Some(markers) = spec.markers.as_ref().filter(|_| spec.iceberg.is_none()) else { return };
    found.require(
        spec.flush.scope == Some(Scope::Topic),
        "spec.markers",
        "needs flush.scope: Topic, since only a topic's ledger knows how far all partitions have come",
    );
    found.require(markers.grace.duration() <= LONGEST_GRACE, "spec.markers.grace", "must be at most 7d");
    if let Err(message) = layout.validate_periods() {
        found.add("spec.markers", message);
    }
}

fn check_errors(errors: &Errors, kafka: &Kafka, found: &mut ValidationError) {
    found.require(errors.skip.len() <= 1000, "spec.errors.skip", "may list at most 1000; use onBadRecord for more");
    for (index, record) in errors.skip.iter().enumerate() {
        let field = format!("spec.errors.skip[{index}]");
        check_topic_name(&record.topic, &field, found);
        found.require(record.partition >= 0 && record.offset >= 0, &field, "partition and offset cannot be negative");
    }
    if let Some(topic) = &errors.dead_letter_topic {
        check_topic_name(topic, "spec.errors.deadLetterTopic", found);
        found.require(
            !kafka.topic_matcher().is_ok_and(|matcher| matcher.matches(topic)),
            "spec.errors.deadLetterTopic",
            "is also read by this sink, so dead letters would go round for ever; choose a topic that it does not read",
        );
    }
}

fn check_payload(spec: &S3SinkSpec, found: &mut ValidationError) {
    let errors = &spec.errors;
    let has_dead_letters = errors.on_bad_record == OnBadRecord::DeadLetter || !errors.skip.is_empty();
    let is_said = errors.dead_letters.as_ref().is_some_and(|letters| letters.payload.is_some());
    found.require(
        is_said || !has_dead_letters || !spec.transforms.iter().any(Transform::hides),
        "spec.errors.deadLetters.payload",
        "is required, since a dead letter would hold what drop, keep, mask and hash hide; set it to Omit, or to Keep and \
         guard the dead letters' folder",
    );
}

fn check_sizing(sizing: &Sizing, found: &mut ValidationError) {
    found.require(TASKS.contains(&sizing.min_tasks), "spec.sizing.minTasks", "must be from 1 to 1000");
    if let Some(max_tasks) = sizing.max_tasks {
        let is_in_order = TASKS.contains(&max_tasks) && max_tasks >= sizing.min_tasks;
        found.require(is_in_order, "spec.sizing.maxTasks", "must be from minTasks to 1000");
    }
    found.require(sizing.max_memory >= LEAST_MEMORY, "spec.sizing.maxMemory", "must be at least 128Mi");
    found.require(
        sizing.min_memory <= Some(sizing.max_memory),
        "spec.sizing.minMemory",
        "exceeds maxMemory; raise that too",
    );
    found.require(
        sizing.cpu_limit.is_none_or(|limit| limit >= sizing.cpu),
        "spec.sizing.cpuLimit",
        format_args!("is below the request, sizing.cpu ({}); raise the one or lower the other", sizing.cpu),
    );
}

fn check_secret(secret: &SecretRef, found: &mut ValidationError) {
    // Both become parts of a path, so neither may climb out of the secrets folder.
    let is_key = is_word(&secret.key, 253) && secret.key != "." && !secret.key.starts_with("..");
    found.require(
        is_dns_name(&secret.name) && is_key,
        "spec",
        format_args!("{{name: {:?}, key: {:?}}} is not the name and key of a Secret", secret.name, secret.key),
    );
}

fn check_group_name(group: &str, field: &str, found: &mut ValidationError) {
    let is_plain = (1..=255).contains(&group.len()) && !group.contains(char::is_control);
    found.require(is_plain, field, "must be 1 to 255 characters, none of them a control character");
}

fn check_topic_name(topic: &str, field: &str, found: &mut ValidationError) {
    found.require(
        is_word(topic, 249) && topic != "." && topic != "..",
        field,
        format_args!("{topic:?} is not a topic name, which has 1 to 249 letters, digits, dots, dashes and underscores"),
    );
}

fn check_labels(labels: &BTreeMap<String, String>, field: &str, found: &mut ValidationError) {
    const FORM: &str = "use up to 63 letters, digits, -, _ and ., with a letter or digit at each end";
    let is_name = |text: &str| is_word(text, 63) && text.trim_matches(['-', '_', '.']) == text;
    let is_key = |key: &str| key.split_once('/').map_or(is_name(key), |(at, name)| is_dns_name(at) && is_name(name));
    for (key, value) in labels {
        found.require(is_key(key), field, format_args!("{key:?} is no label's key; after any domain and /, {FORM}"));
        found.require(value.is_empty() || is_name(value), field, format_args!("{value:?} is no label's value; {FORM}"));
    }
}

fn is_word(text: &str, longest: usize) -> bool {
    (1..=longest).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_alphanumeric() || b"-._".contains(&c))
}

fn is_dns_name(text: &str) -> bool {
    let is_label = |label: &str| {
        let has_plain_letters = label.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
        has_plain_letters && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}

fn is_host_and_port(server: &str) -> bool {
    server.rsplit_once(':').is_some_and(|(host, port)| {
        let is_ipv6 = host.starts_with('[') && host.ends_with(']');
        let is_host = is_word(host, 253) || is_ipv6 && host[1..host.len() - 1].parse::<std::net::Ipv6Addr>().is_ok();
        is_host && port.parse::<u16>().is_ok_and(|port| port > 0)
    })
}

fn is_folder(path: &str) -> bool {
    path.len() <= 512
        && !path.contains(char::is_control)
        && path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}

pub(crate) fn is_plain_url(url: &str) -> bool {
    let rest = url.strip_prefix("http://").or_else(|| url.strip_prefix("https://")).unwrap_or_default();
    let is_forbidden = |c: char| !c.is_ascii_graphic() || "@?#".contains(c);
    url.len() <= 2048 && !rest.is_empty() && !rest.starts_with(['/', ':']) && !rest.contains(is_forbidden)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::sink_with;

    #[test]
    fn each_invalid_spec_is_refused_by_its_field() {
        let cases: Vec<Value> = serde_saphyr::from_str(include_str!("../../tests/cases/invalid-specs.yaml")).unwrap();
        for case in cases {
            let refusal = sink_with(case["spec"].clone()).validate().expect_err(&case.to_string()).to_string();
            assert!(refusal.starts_with(case["says"].as_str().unwrap()), "{case}: {refusal}");
        }
    }

    #[test]
    fn the_forms_that_people_use_are_accepted() {
        for changes in [
            json!({}),
            json!({"kafka": {"bootstrapServers": ["[fd00::1]:9092", "b-1.msk_1.example.com:9098", "10.0.0.1:1"]}}),
            json!({"kafka": {"topics": null, "topicPattern": "(?!.*-dlq).*"}, "errors": {"deadLetterTopic": "a-dlq"}}),
            json!({"kafka": {"config": {"fetch.max.wait.ms": "0", "client.rack": "eu-west-1a"}}}),
            json!({"s3": {"prefix": "", "endpoint": "https://store.example.com:9000/", "partSize": 5_242_880}}),
            json!({"s3": {"prefix": "raw/données 1", "statePrefix": "state"}, "partitionBy": []}),
            json!({"s3": {"adopt": "s3sink.old-namespace.orders"}}),
            json!({"s3": {"adopt": "s3sink.default.orders"}, "kafka": {"groupId": "orders"}}),
            json!({"flush": {"scope": "Topic"}, "output": {"dialect": "Connect", "sideFiles": {"keys": "Json"}}}),
            json!({"flush": {"scope": "Topic"}, "markers": {"grace": "7d"}, "partitionBy": [{"time": {"pattern": "yyyy"}}]}),
            json!({"sizing": {"minTasks": 9, "cpu": 2, "spool": 0}}),
        ] {
            assert_eq!(sink_with(changes.clone()).validate(), Ok(()), "{changes}");
        }
    }

    #[test]
    fn every_fault_is_listed_and_no_password_is_repeated() {
        let changes = json!({"s3": {"endpoint": "http://me:hunter2@minio", "partSize": "1Mi"}});
        let refusal = sink_with(changes).validate().unwrap_err().to_string();
        assert_eq!(refusal.lines().count(), 2, "{refusal}");
        assert!(!refusal.contains("hunter2"));
    }

    #[test]
    fn a_sink_cannot_adopt_its_default_group() {
        let refusal = sink_with(json!({"s3": {"adopt": "s3sink.default.orders"}})).validate().unwrap_err().to_string();
        assert!(refusal.starts_with(r#"spec.s3.adopt: "s3sink.default.orders" is this sink's own group"#), "{refusal}");
    }
}
