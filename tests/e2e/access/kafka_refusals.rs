//! What a worker says when Kafka will not have it. The workers of a test wait side by side.

use std::time::Duration;

use s3sink_tests::env::unique;
use s3sink_tests::pki::{Authority, CURRENT, EXPIRED};
use s3sink_tests::{Bucket, Launch, Sink, Topic, Worker, wait};
use serde_json::{Value, json};

use super::broker::*;
use super::{assert_keeps_secret, wait_told};

const TLS: &str = "KafkaTlsFailed";
const LOGIN: &str = "KafkaAuthenticationFailed";
const DENIED: &str = "KafkaAuthorizationFailed";
const SECRET: &str = "SecretUnreadable";

/// Each worker comes to have this one problem, and its text and time then stay as they are.
#[track_caller]
fn assert_told(cases: &[(&Worker, &str, &[&str])]) {
    let problems =
        |worker: &Worker| serde_json::from_str::<Value>(&worker.get("/status").1).unwrap()["problems"].take();
    let mut told = Vec::new();
    for (worker, reason, words) in cases {
        wait_told(worker, reason, words);
        told.push(problems(worker));
    }
    wait::throughout(Duration::from_secs(7), "the problems are steady", || {
        for ((worker, ..), told) in cases.iter().zip(&told) {
            assert_eq!(problems(worker), json!([told[0]]));
        }
        true
    });
}

#[track_caller]
fn assert_mended(worker: &Worker, sink: &Sink, topic: &Topic) {
    topic.send_numbered(10);
    sink.wait_exact(topic);
    worker.wait_untroubled();
}

#[test]
fn each_fault_of_a_brokers_certificate_has_its_sentence() {
    let broker = Broker::shared();
    let (topic, bucket) = (broker.topic("server", 1), Bucket::create("server"));
    let sink = |listener, tls: Value| broker.connect(&Sink::new(&topic, &bucket), listener, json!({"tls": tls}));
    let mendable = sink(Listener::Tls, tls());
    // Strimzi's user Secret also has a ca.crt, which is the clients' authority.
    let wrong_ca = Launch::new(&mendable).secret(CA_SECRET, "ca.crt", &broker.clients_ca.certificate).start();
    let no_ca = Worker::start(&sink(Listener::Tls, json!({})));
    let expired = broker.launch(&sink(Listener::Expired, tls())).start();
    let misnamed = broker.launch(&sink(Listener::Misnamed, tls())).start();
    assert_told(&[
        (&wrong_ca, TLS, &[&broker.address(Listener::Tls), "not signed by a trusted authority", "spec.kafka.tls.ca"]),
        (&no_ca, TLS, &["not signed by a trusted authority", "spec.kafka.tls.ca"]),
        (&expired, TLS, &["has expired", "renew it"]),
        (&misnamed, TLS, &["is for another name", "spec.kafka.bootstrapServers"]),
    ]);
    assert_eq!(wrong_ca.get("/readyz").0, 503);
    wrong_ca.set_secret(CA_SECRET, "ca.crt", &broker.cluster_ca.certificate);
    assert_mended(&wrong_ca, &mendable, &topic);
}

#[test]
fn each_fault_of_a_client_certificate_has_its_sentence() {
    let broker = Broker::shared();
    let (topic, bucket) = (broker.topic("client", 1), Bucket::create("client"));
    let sink = |tls: Value| broker.connect(&Sink::new(&topic, &bucket), Listener::MutualTls, json!({"tls": tls}));
    let (mendable, good) = (sink(mutual_tls()), broker.clients_ca.issue_client(CURRENT));
    let start = |leaf| with_leaf(broker.launch(&mendable), &leaf).start();
    let none = broker.launch(&sink(tls())).start();
    let expired = start(broker.clients_ca.issue_client(EXPIRED));
    let foreign = start(Authority::create().issue_client(CURRENT));
    let unpaired = start(s3sink_tests::pki::Leaf { key: good.key.clone(), ..broker.clients_ca.issue_client(CURRENT) });
    assert_told(&[
        (&none, TLS, &["asks for a client certificate", "set spec.kafka.tls.certificate"]),
        (&expired, TLS, &["refused the client certificate", "has not expired"]),
        (&foreign, TLS, &["refused the client certificate", "trust the CA"]),
        (&unpaired, TLS, &["is not the key of spec.kafka.tls.certificate"]),
    ]);
    assert_keeps_secret(&unpaired, good.key.lines().nth(1).unwrap());
    unpaired.set_secret(USER_SECRET, "user.crt", &good.certificate);
    assert_mended(&unpaired, &mendable, &topic);
}

#[test]
fn each_mismatch_with_the_listener_has_its_sentence() {
    let broker = Broker::shared();
    let (topic, bucket) = (broker.topic("mismatch", 1), Bucket::create("mismatch"));
    let start = |listener, kafka: Value| {
        let sink = broker.connect(&Sink::new(&topic, &bucket), listener, kafka);
        broker.launch(&sink).secret(USER_SECRET, "password", "wrong-password").start()
    };
    let plain = sasl("Plain", PLAIN_USER);
    let wrong_password = start(Listener::SaslTls, json!({"tls": tls(), "sasl": plain}));
    assert_told(&[
        (&start(Listener::Tls, json!({})), TLS, &["expects TLS", "set spec.kafka.tls"]),
        (&start(Listener::Plaintext, json!({"tls": tls()})), TLS, &["without TLS", "remove spec.kafka.tls"]),
        (&start(Listener::Sasl, json!({})), LOGIN, &["needs a login", "set spec.kafka.sasl"]),
        (&start(Listener::SaslTls, json!({"tls": tls()})), LOGIN, &["needs a login", "set spec.kafka.sasl"]),
        (&start(Listener::Plaintext, json!({"sasl": plain})), LOGIN, &["no SASL login", "remove spec.kafka.sasl"]),
        (&start(Listener::Sasl, json!({"sasl": plain})), LOGIN, &["mechanism Plain", "spec.kafka.sasl.mechanism"]),
        (&wrong_password, LOGIN, &["refused the login of \"orders\"", "password of Secret orders-user"]),
    ]);
    assert_keeps_secret(&wrong_password, "wrong-password");
}

#[test]
fn a_missing_or_denied_topic_and_a_denied_group_are_named_until_they_are_mended() {
    let (broker, label) = (Broker::shared(), unique("denied"));
    let (hidden, readable) = (format!("{label}-hidden"), format!("{label}-listed"));
    let start = |topic_label: &str, group_label: &str| {
        let (topic, bucket) = (broker.topic(topic_label, 2), Bucket::create("denied"));
        let kafka = json!({"groupId": unique(group_label), "tls": tls(), "sasl": sasl("Plain", PLAIN_USER)});
        let sink = broker.connect(&Sink::new(&topic, &bucket), Listener::SaslTls, kafka);
        if topic_label == "missing" {
            topic.delete();
        }
        (broker.launch(&sink).secret(USER_SECRET, "password", PLAIN_PASSWORD).start(), sink, topic)
    };
    // A name that has any ACL is closed to everyone else. The longer prefix lets the user see it, and no more.
    let acl = |name: &str, rule: &str| {
        let resources = format!("--resource-pattern-type prefixed --topic {name} --group {name}");
        broker.administer("kafka-acls", &format!("--add {resources} --allow-principal {rule}"));
    };
    acl(&label, "User:someone-else --operation Describe");
    acl(&readable, &format!("User:{PLAIN_USER} --operation Describe"));

    let sinks = [("missing", "open"), (&hidden, "open"), (&readable, "open"), ("open", &hidden), ("open", &readable)]
        .map(|(topic, group)| start(topic, group));
    let [missing, hidden_topic, unreadable_topic, hidden_group, unjoinable_group] = &sinks;
    assert_told(&[
        (&missing.0, "UnknownTopic", &[&missing.2.name, "create it"]),
        (&hidden_topic.0, DENIED, &[&hidden_topic.2.name, "Read and Describe on the topic"]),
        (&unreadable_topic.0, DENIED, &[&unreadable_topic.2.name, "Read and Describe on the topic"]),
        (&hidden_group.0, DENIED, &[&hidden_group.1.group_id(), "grant this user Read"]),
        (&unjoinable_group.0, DENIED, &[&unjoinable_group.1.group_id(), "grant this user Read"]),
    ]);

    missing.2.create_again();
    acl(&label, &format!("User:{PLAIN_USER} --operation Read"));
    for (worker, sink, topic) in &sinks {
        assert_mended(worker, sink, topic);
    }
}

#[test]
fn a_secret_that_cannot_be_used_is_named_with_what_is_wrong() {
    let broker = Broker::shared();
    let (topic, bucket) = (broker.topic("secret", 1), Bucket::create("secret"));
    let sink = broker.connect(&Sink::new(&topic, &bucket), Listener::MutualTls, json!({"tls": mutual_tls()}));
    let leaf = broker.clients_ca.issue_client(CURRENT);
    let encrypted = ["openssl", "pkey", "-aes128", "-passout", "pass:secret"];
    let encrypted = s3sink_tests::command::run_with_input(&encrypted, leaf.key.as_bytes());
    let start = |key: &str, value: &str| with_leaf(broker.launch(&sink), &leaf).secret(USER_SECRET, key, value).start();
    let missing = broker.launch(&sink).start();
    assert_told(&[
        (&missing, SECRET, &["Secret orders-user has no key user.crt or does not exist", "create it"]),
        (&start("user.crt", "0\u{2}\0PKCS#12"), SECRET, &["user.crt of Secret orders-user is not in PEM"]),
        (&start("user.crt", &leaf.key), SECRET, &["user.crt", "holds no certificate"]),
        (&start("user.crt", &leaf.certificate[..200]), SECRET, &["user.crt", "cut short"]),
        (&start("user.key", &leaf.certificate), SECRET, &["user.key", "holds no private key"]),
        (&start("user.key", &encrypted), SECRET, &["user.key", "encrypted", "openssl pkey"]),
    ]);
    missing.set_secret(USER_SECRET, "user.crt", &leaf.certificate);
    missing.set_secret(USER_SECRET, "user.key", &leaf.key);
    assert_mended(&missing, &sink, &topic);
}
