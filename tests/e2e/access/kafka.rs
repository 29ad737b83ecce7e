//! Each way of logging in to Kafka, and renewing its Secret under load.

use std::time::{Duration, Instant};

use s3sink_tests::env::unique;
use s3sink_tests::load::under_load;
use s3sink_tests::pki::{Authority, CURRENT};
use s3sink_tests::{Bucket, Launch, Record, Sink, Worker, wait};
use serde_json::json;

use super::broker::*;
use super::{assert_keeps_secret, wait_told};

/// Uses all of a worker's clients: the member, the reader, the dead-letter producer and those of `verify`.
pub fn assert_every_client_connects(
    broker: &Broker,
    connect: impl Fn(&Sink) -> Sink,
    launch: impl Fn(&Sink) -> Launch,
) {
    let (topic, letters, bucket) = (broker.topic("login", 2), broker.topic("letters", 1), Bucket::create("login"));
    let errors = json!({"errors": {"onBadRecord": "DeadLetter", "deadLetterTopic": letters.name}});
    let sink = connect(&Sink::new(&topic, &bucket).with(errors));
    topic.send_numbered(20);
    topic.send([Record::raw("{").dead_letter()]);
    let worker = launch(&sink).start();
    sink.wait_exact(&topic);
    assert!(!letters.read_all().is_empty());
    worker.wait_untroubled();
    worker.stop();
    let verified = launch(&sink).run(&["verify", "--deep"]);
    assert!(verified.status.success(), "{verified:?}");
}

#[track_caller]
pub fn wait_storing(worker: &Worker) {
    let before = worker.status().totals.records_stored;
    worker.wait("more records to be stored", |status| status.totals.records_stored > before);
}

#[test]
fn tls_trusts_any_authority_in_the_secret_or_else_those_of_the_system() {
    let broker = Broker::shared();
    // As a bundle may come from another system: with a byte order mark, comments and carriage returns.
    let bundle = format!("\u{feff}{}# next\n{}", Authority::create().certificate, broker.cluster_ca.certificate);
    assert_every_client_connects(
        &broker,
        |sink| broker.connect(sink, Listener::Tls, json!({"tls": tls()})),
        |sink| Launch::new(sink).secret(CA_SECRET, "ca.crt", &bundle.replace('\n', "\r\n")),
    );

    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, &broker.cluster_ca.certificate).unwrap();
    assert_every_client_connects(
        &broker,
        |sink| broker.connect(sink, Listener::Tls, json!({"tls": {}})),
        |sink| Launch::new(sink).env("SSL_CERT_FILE", &roots.path().to_string_lossy()),
    );
}

#[test]
fn mutual_tls_connects_every_client() {
    let broker = Broker::shared();
    let leaf = broker.clients_ca.issue_client(CURRENT);
    assert_every_client_connects(
        &broker,
        |sink| broker.connect(sink, Listener::MutualTls, json!({"tls": mutual_tls()})),
        |sink| with_leaf(broker.launch(sink), &leaf),
    );
}

#[test]
fn plain_connects_every_client() {
    let broker = Broker::shared();
    assert_every_client_connects(
        &broker,
        |sink| broker.connect(sink, Listener::SaslTls, json!({"tls": tls(), "sasl": sasl("Plain", PLAIN_USER)})),
        |sink| broker.launch(sink).secret(USER_SECRET, "password", &format!("{PLAIN_PASSWORD}\n")),
    );
}

#[test]
fn scram_sha_256_connects_every_client() {
    let (broker, user) = (Broker::shared(), unique("user"));
    broker.set_password(&user, "SCRAM-SHA-256", "first-password");
    assert_every_client_connects(
        &broker,
        |sink| broker.connect(sink, Listener::SaslTls, json!({"tls": tls(), "sasl": sasl("ScramSha256", &user)})),
        |sink| broker.launch(sink).secret(USER_SECRET, "password", "first-password"),
    );
}

#[test]
fn a_password_that_is_changed_on_the_broker_first_is_reported_until_the_secret_follows() {
    let (broker, user) = (Broker::shared(), unique("user"));
    broker.set_password(&user, "SCRAM-SHA-512", "first-password");
    let (topic, bucket) = (broker.topic("password", 3), Bucket::create("password"));
    let sink = broker.connect(&Sink::new(&topic, &bucket), Listener::Sasl, json!({"sasl": sasl("ScramSha512", &user)}));
    let launch = Launch::new(&sink).secret(USER_SECRET, "password", "first-password");
    let worker = launch.flag("--shutdown-seconds", "4").start();
    under_load(&topic, 100, || {
        wait_storing(&worker);
        broker.set_password(&user, "SCRAM-SHA-512", "second-password");
        wait_told(&worker, "KafkaAuthenticationFailed", &["refused the login", &user, USER_SECRET]);
        assert_keeps_secret(&worker, "first-password");
        worker.set_secret(USER_SECRET, "password", "second-password");
        wait_storing(&worker);
    });
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    assert_keeps_secret(&worker, "second-password");
}

#[test]
fn a_renewed_certificate_is_used_after_the_old_one_expires_and_the_broker_restarts() {
    const LIFETIME_SECONDS: i64 = 15;
    let (broker, mut process) = Broker::start();
    let (topic, bucket) = (broker.topic("renewal", 3), Bucket::create("renewal"));
    let sink = broker.connect(&Sink::new(&topic, &bucket), Listener::MutualTls, json!({"tls": mutual_tls()}));
    let old = broker.clients_ca.issue_client(CURRENT.start..LIFETIME_SECONDS);
    let issued = Instant::now();
    let has_expired = || issued.elapsed().as_secs() as i64 > LIFETIME_SECONDS;
    let worker = with_leaf(broker.launch(&sink), &old).start();
    let new = broker.clients_ca.issue_client(CURRENT);
    let renew = || {
        worker.set_secret(USER_SECRET, "user.key", &new.key);
        worker.set_secret(USER_SECRET, "user.crt", &new.certificate);
    };
    let reconnections = || worker.log().matches("a Secret has changed").count();

    under_load(&topic, 100, || {
        // On a slow machine the old certificate may never get its turn.
        worker.wait("the first records", |status| status.totals.records_stored > 0 || has_expired());
        renew();
        wait::until("the change to be noticed", || reconnections() == 1);
        // The first may be the old clients' last flush.
        wait_storing(&worker);
        wait_storing(&worker);

        renew();
        wait::throughout(Duration::from_secs(5), "an unchanged Secret restarts nothing", || reconnections() == 1);
        wait::until("the old certificate to expire", has_expired);
        process.servers[0].stop();
        wait_told(&worker, "BrokerUnreachable", &[&broker.address(Listener::MutualTls), "bootstrapServers"]);
        process.servers[0].start();
        process.servers[0].wait_ready();
        wait_storing(&worker);
    });
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    assert_keeps_secret(&worker, new.key.lines().nth(1).unwrap());
}
