//! The sink's name and `spec.kafka`.

use s3sink_api::spec::CONSUMER_PROPERTIES;
use serde_json::json;

use super::draft::{Draft, is_reference, split_list};
use super::secrets::{SecretSlot, set_secret, set_username};
use super::vendors::{CLASSES, Vendor};

const OVERRIDE: &str = "consumer.override.";
const LONGEST_NAME: usize = 63;

pub fn map(draft: &mut Draft) {
    draft.class("connector.class", &CLASSES);
    map_brokers(draft);
    let topics = map_topics(draft);
    let name = draft.raw("name").filter(|name| !is_reference(name));
    draft.manifest["metadata"]["name"] =
        object_name(name.as_ref().or(topics.first()).map_or("", String::as_str)).into();

    let is_managed = draft.vendor == Vendor::Cloud;
    let named_group = name.filter(|_| !is_managed).map(|name| format!("connect-{name}"));
    match draft.text("consumer.override.group.id").or(named_group) {
        Some(group) => draft.set("kafka.groupId", group),
        None if is_managed => draft.set_gap(
            "kafka.groupId",
            "connect-lcc-TODO",
            "put the connector's id after connect-, as `confluent connect cluster list` shows it",
        ),
        None => draft.set_gap(
            "kafka.groupId",
            "connect-TODO",
            "put the connector's name after connect-, or import with --set name=NAME",
        ),
    }
    draft.set("kafka.start.from", "Committed");
    map_consumer(draft);
    map_security(draft);
}

fn map_brokers(draft: &mut Draft) {
    let Some(servers) = connection(draft, "bootstrap.servers").filter(|servers| !is_reference(servers)) else {
        let task = "give the brokers, or import with --worker-config or --set bootstrap.servers=HOST:PORT";
        return draft.set_gap("kafka.bootstrapServers", ["kafka.invalid:9092"], task);
    };
    // Java takes a listener's protocol before the host, and ignores it.
    let address = |server: &String| server.rsplit("://").next().unwrap_or_default().to_owned();
    draft.set("kafka.bootstrapServers", split_list(&servers).iter().map(address).collect::<Vec<_>>());
}

fn map_topics(draft: &mut Draft) -> Vec<String> {
    match (draft.peek("topics").is_some(), draft.peek("topics.regex").is_some()) {
        (true, true) => draft.block("topics", "cannot go with topics.regex; remove one, as with --set topics="),
        (false, false) => draft.block("topics", "is missing; give it with --set topics=VALUE"),
        _ => {}
    }
    let topics = draft.list("topics");
    if !topics.is_empty() {
        draft.set("kafka.topics", topics.clone());
    }
    if let Some(pattern) = draft.text("topics.regex") {
        draft.set("kafka.topicPattern", pattern);
    }
    topics
}

/// A connector's name can be any text, and a sink's must do as a label.
fn object_name(name: &str) -> String {
    let lower = name.to_ascii_lowercase();
    let words: Vec<_> =
        lower.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let label = if words.is_empty() { "s3-sink".into() } else { words.join("-") };
    if name.is_ascii() && label.len() <= LONGEST_NAME {
        return label;
    }
    // Names that lose letters must still differ.
    let hash = name.bytes().fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{}-{hash:08x}", label[..label.len().min(LONGEST_NAME - 9)].trim_end_matches('-'))
}

/// A property of the connector's consumer, which may be a reference.
fn consumer(draft: &mut Draft, property: &str) -> Option<String> {
    draft.raw(&format!("{OVERRIDE}{property}")).or_else(|| of_worker(draft, &format!("consumer.{property}")))
}

/// The way to the brokers may also stand with no prefix, in either file.
fn connection(draft: &mut Draft, property: &str) -> Option<String> {
    let plain = draft.raw(property);
    consumer(draft, property).or(plain).or_else(|| of_worker(draft, property))
}

fn of_worker(draft: &Draft, key: &str) -> Option<String> {
    draft.worker.get(key).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// Reads a consumer's property under its key in the connector, whichever file gave it.
fn choice<T: Copy>(draft: &mut Draft, property: &str, value: Option<String>, choices: &[(&str, T)]) -> Option<T> {
    let key = format!("{OVERRIDE}{property}");
    let value = value?;
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&value));
    if is_reference(&value) {
        draft.block(&key, format_args!("is an unresolved reference; give its value with --set {key}=VALUE"));
    } else if found.is_none() {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        draft.block(&key, format_args!("{value:.40} is not supported; the choices are {}", names.join(", ")));
    }
    found.map(|&(_, choice)| choice)
}

fn map_consumer(draft: &mut Draft) {
    let isolation = consumer(draft, "isolation.level");
    if isolation.is_none() {
        draft.note(
            "isolation.level",
            "Connect's default stores the records of aborted transactions, and the sink leaves them out; to keep them, \
             set spec.kafka.isolation: ReadUncommitted",
        );
    }
    if choice(draft, "isolation.level", isolation, &[("read_committed", false), ("read_uncommitted", true)])
        == Some(true)
    {
        draft.set("kafka.isolation", "ReadUncommitted");
    }
    for property in CONSUMER_PROPERTIES {
        match consumer(draft, property) {
            Some(value) if is_reference(&value) => {
                draft.warn(property, "is an unresolved reference, so it keeps its default")
            }
            Some(value) => draft.manifest["spec"]["kafka"]["config"][property] = value.into(),
            None => {}
        }
    }
    if consumer(draft, "interceptor.classes").is_some() {
        draft.warn(
            "interceptor.classes",
            "interceptors are not run; check that yours only monitor, and change no record",
        );
    }
    if consumer(draft, "auto.offset.reset").is_some_and(|reset| reset != "earliest") {
        draft.note(
            "auto.offset.reset",
            "a partition with no committed offset is read from its start, so that nothing is skipped",
        );
    }
}

fn map_security(draft: &mut Draft) {
    let protocols = [
        ("PLAINTEXT", (false, false)),
        ("SSL", (true, false)),
        ("SASL_PLAINTEXT", (false, true)),
        ("SASL_SSL", (true, true)),
    ];
    let protocol = connection(draft, "security.protocol");
    let (has_tls, has_sasl) = choice(draft, "security.protocol", protocol, &protocols).unwrap_or_default();
    if has_tls {
        map_tls(draft);
    }
    if has_sasl {
        map_sasl(draft);
    }
}

fn map_tls(draft: &mut Draft) {
    draft.set("kafka.tls", json!({}));
    for (pem, store, field, key, content) in [
        (
            "ssl.truststore.certificates",
            "ssl.truststore.location",
            "kafka.tls.ca",
            "ca.crt",
            "the trusted certificates in PEM",
        ),
        (
            "ssl.keystore.certificate.chain",
            "ssl.keystore.location",
            "kafka.tls.certificate",
            "tls.crt",
            "the client's certificate in PEM",
        ),
        ("ssl.keystore.key", "ssl.keystore.location", "kafka.tls.key", "tls.key", "the client's private key in PEM"),
    ] {
        if let Some(value) = connection(draft, pem).or(connection(draft, store).map(|_| String::new())) {
            set_secret(draft, &SecretSlot { field, suffix: "kafka", key, content }, &value);
        }
    }
    let key = "ssl.endpoint.identification.algorithm";
    let is_off = |value: Option<&String>| value.is_some_and(|value| value.trim().is_empty());
    if is_off(draft.worker.get(&format!("consumer.{key}")))
        || is_off(draft.verbatim(&format!("{OVERRIDE}{key}")).as_ref())
    {
        draft.warn(key, "the sink always checks that a broker's certificate has the broker's name");
    }
}

fn map_sasl(draft: &mut Draft) {
    let mechanisms = [
        ("PLAIN", "Plain"),
        ("SCRAM-SHA-256", "ScramSha256"),
        ("SCRAM-SHA-512", "ScramSha512"),
        ("AWS_MSK_IAM", "AwsMskIam"),
    ];
    let given = connection(draft, "sasl.mechanism").unwrap_or_else(|| "GSSAPI".into());
    let login = connection(draft, "sasl.jaas.config").unwrap_or_default();
    let Some(mechanism) = choice(draft, "sasl.mechanism", Some(given), &mechanisms) else { return };
    draft.set("kafka.sasl.mechanism", mechanism);
    if mechanism != "AwsMskIam" {
        set_username(draft, "kafka.sasl.username", jaas_option(&login, "username"));
        let slot = SecretSlot {
            field: "kafka.sasl.password",
            suffix: "kafka",
            key: "password",
            content: "the Kafka password",
        };
        return set_secret(draft, &slot, jaas_option(&login, "password").unwrap_or_default());
    }
    match jaas_option(&login, "awsRoleArn") {
        Some(arn) if is_reference(arn) => {
            draft.warn("sasl.jaas.config", "its role is an unresolved reference; set spec.kafka.sasl.assumeRole")
        }
        Some(arn) => draft.set("kafka.sasl.assumeRole.arn", arn),
        None => {}
    }
}

/// Reads `name="value"` from a JAAS line. It goes option by option, so that no part of a password passes for a name.
fn jaas_option<'a>(mut line: &'a str, wanted: &str) -> Option<&'a str> {
    loop {
        let (before, after) = line.split_once('=')?;
        let after = after.trim_start();
        let (value, rest) = match after.chars().next()? {
            quote @ ('"' | '\'') => {
                let mut is_escaped = false;
                after[1..].split_once(|letter| {
                    let ends = letter == quote && !is_escaped;
                    is_escaped = letter == '\\' && !is_escaped;
                    ends
                })?
            }
            _ => after.split_once([' ', '\t', '\n', ';']).unwrap_or((after, "")),
        };
        if before.split_whitespace().last() == Some(wanted) {
            return Some(value);
        }
        line = rest;
    }
}
