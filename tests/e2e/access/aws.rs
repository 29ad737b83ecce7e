//! Short-lived AWS credentials, against stand-ins for STS, the Pod Identity agent and MSK's token check.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use s3sink_tests::load::under_load;
use s3sink_tests::{Action, Bucket, Launch, Proxy, Sink, Topic, When, Worker, wait};
use serde_json::{Value, json};

use super::broker::{Broker, Listener, tls};
use super::kafka::{assert_every_client_connects, wait_storing};
use super::msk::{Msk, REGION};
use super::token_service::*;
use super::{assert_keeps_secret, wait_told};

const HOUR_SECONDS: i64 = 3_600;
const SHORT_SECONDS: i64 = 20;

fn lake_role() -> Value {
    json!({"arn": LAKE_ROLE, "externalId": EXTERNAL_ID})
}

/// The roles that signed the requests to the store.
fn writers(proxy: &Proxy, tokens: &TokenService) -> BTreeSet<String> {
    let role = |headers| tokens.books().signer_of(headers).map_or("unknown".to_owned(), |grant| grant.role.clone());
    proxy.exchanges().iter().map(|exchange| role(&exchange.headers)).collect()
}

#[test]
fn short_lived_credentials_are_renewed_for_one_principal_and_never_replaced_by_another() {
    let broker = Broker::shared();
    let (tokens, other) = (TokenService::start(SHORT_SECONDS), TokenService::start(HOUR_SECONDS));
    let msk = Msk::start(&broker, &tokens);
    let (topic, bucket) = (broker.topic("msk", 2), Bucket::create("msk"));
    let proxy = Proxy::start(&bucket);
    let iam = json!({"tls": tls(), "sasl": {"mechanism": "AwsMskIam", "region": REGION}});
    let sink = broker.connect(&Sink::new(&topic, &bucket).through(&proxy), Listener::Msk, iam.clone());
    let sink = sink.with(json!({"s3": {"assumeRole": lake_role()}}));
    let launch = |sink: &Sink| tokens.with_web_identity(broker.launch(sink), &other);
    let worker = launch(&sink).start();

    under_load(&topic, 50, || {
        wait_storing(&worker);
        let token = tokens.replace_token();
        let first_expiry = tokens.books().grants.iter().map(|grant| grant.expiry).max().unwrap();
        worker.wait("the first credentials to expire", |_| jiff::Timestamp::now() > first_expiry);
        wait_storing(&worker);
        assert_eq!(tokens.books().last_token, token);
        for gap in ["KafkaAuthenticationFailed", "StoreCredentialsFailed"] {
            assert!(!worker.log().contains(gap), "there was a gap: {gap}");
        }

        tokens.books().tokens.clear();
        let words = ["MSK", POD_ROLE, "(InvalidIdentityToken)", "trusts the pod's service account"];
        wait_told(&worker, "KafkaAuthenticationFailed", &words);
        assert_keeps_secret(&worker, &token);
        tokens.replace_token();
        worker.wait_untroubled();
        wait_storing(&worker);
    });
    sink.wait_exact(&topic);
    assert!(msk.logins().iter().all(|login| matches!(login, Ok(_) | Err("expired"))), "{:?}", msk.logins());
    let principals: BTreeSet<_> = msk.logins().into_iter().flatten().collect();
    assert_eq!(principals, [format!("{POD_ROLE}/s3sink.default.{}", sink.name())].into());
    assert_eq!(writers(&proxy, &tokens), [LAKE_ROLE.to_owned()].into());
    assert!(other.books().grants.is_empty(), "another identity was used");
    for grant in tokens.books().grants.clone() {
        assert_keeps_secret(&worker, &grant.secret_key);
    }
    drop(worker);

    tokens.books().lifetime_seconds = HOUR_SECONDS;
    let elsewhere = launch(&sink.with(json!({"kafka": {"sasl": {"region": "us-west-2"}}}))).start();
    let as_lake = json!({"kafka": {"sasl": {"assumeRole": lake_role()}}});
    assert_every_client_connects(
        &broker,
        |sink| broker.connect(sink, Listener::Msk, iam.clone()).with(as_lake.clone()),
        launch,
    );
    assert!(msk.logins().iter().flatten().any(|principal| principal.starts_with(LAKE_ROLE)));
    wait_told(&elsewhere, "KafkaAuthenticationFailed", &["kafka-cluster:Connect", "spec.kafka.sasl.region"]);
}

#[test]
fn the_store_waits_for_pod_identity_credentials_that_could_not_be_renewed() {
    let (tokens, topic, bucket) = (TokenService::start(6), Topic::create("agent", 1), Bucket::create("agent"));
    let proxy = Proxy::start(&bucket);
    let sink = Sink::new(&topic, &bucket).through(&proxy);
    let worker = tokens.with_agent(Launch::new(&sink)).start();
    under_load(&topic, 50, || {
        wait_storing(&worker);
        tokens.books().tokens.clear();
        let message = wait_told(&worker, "StoreCredentialsFailed", &["400", "Pod Identity association"]);
        assert!(!message.contains("varying"), "{message}");
        tokens.books().lifetime_seconds = HOUR_SECONDS;
        tokens.replace_token();
    });
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    assert_eq!(writers(&proxy, &tokens), [AGENT_ROLE.to_owned()].into());
}

#[test]
fn an_identity_that_cannot_be_had_is_explained_and_no_other_is_tried() {
    let (tokens, other) = (TokenService::start(HOUR_SECONDS), TokenService::start(HOUR_SECONDS));
    let (topic, bucket) = (Topic::create("identity", 1), Bucket::create("identity"));
    let sink = Sink::new(&topic, &bucket);
    let launch = |sink: &Sink| tokens.with_web_identity(Launch::new(sink), &other);
    let cases: [(Launch, &[&str]); 6] = [
        (Launch::new(&sink).env("AWS_ACCESS_KEY_ID", ""), &["none is configured", "spec.s3.credentials"]),
        (launch(&sink).env("AWS_ROLE_ARN", ""), &["only one of", "set both"]),
        (launch(&sink).env("AWS_WEB_IDENTITY_TOKEN_FILE", "/nonexistent"), &["No such file", "token is mounted"]),
        (launch(&sink).env("AWS_ROLE_ARN", LAKE_ROLE), &[LAKE_ROLE, "(InvalidIdentityToken)"]),
        (
            launch(&sink.with(json!({"s3": {"assumeRole": {"arn": LAKE_ROLE}}}))),
            &[LAKE_ROLE, "(AccessDenied)", "externalId"],
        ),
        (
            tokens.with_agent(Launch::new(&sink.with(json!({"s3": {"assumeRole": {"arn": LAKE_ROLE}}})))),
            &["(AWS refused sts:TagSession)"],
        ),
    ];
    for (worker, words) in cases.map(|(launch, words)| (launch.start(), words)) {
        let message = wait_told(&worker, "StoreCredentialsFailed", words);
        assert!(!message.contains("varying"), "{message}");
    }
    assert!(other.books().grants.is_empty() && bucket.keys("").is_empty(), "another identity was used");
}

#[test]
fn a_denial_by_the_buckets_default_key_names_the_action() {
    let (topic, bucket) = (Topic::create("kms", 1), Bucket::create("kms"));
    let proxy = Proxy::start(&bucket);
    let _denial = proxy.inject(When::always(), Action::RefuseAction("kms:GenerateDataKey"));
    let worker = Worker::start(&Sink::new(&topic, &bucket).through(&proxy));
    let message =
        wait_told(&worker, "StoreAccessDenied", &["AWS refused kms:GenerateDataKey", "kms:Decrypt on the key"]);
    assert!(!message.contains("assumed-role"), "{message}");
}

/// A local HTTPS proxy sees which host is asked for, and passes nothing on.
#[test]
fn a_web_identity_asks_the_fips_or_dual_stack_endpoint_when_told_to() {
    let (topic, bucket) = (Topic::create("fips", 1), Bucket::create("fips"));
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "a-token").unwrap();
    for (variable, host) in [
        ("AWS_USE_FIPS_ENDPOINT", "sts-fips.us-east-1.amazonaws.com"),
        ("AWS_USE_DUALSTACK_ENDPOINT", "sts.us-east-1.api.aws"),
    ] {
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        proxy.set_nonblocking(true).unwrap();
        let launch =
            Launch::new(&Sink::new(&topic, &bucket)).env("AWS_ACCESS_KEY_ID", "").env("AWS_ROLE_ARN", POD_ROLE);
        let _worker = (launch.env("AWS_WEB_IDENTITY_TOKEN_FILE", &token.path().to_string_lossy()))
            .without_env("AWS_ENDPOINT_URL")
            .env("HTTPS_PROXY", &format!("http://{}", proxy.local_addr().unwrap()))
            .env(variable, "true")
            .start();
        let (request, _) = wait::until_ok("a request for STS", || proxy.accept());
        let line = BufReader::new(request).lines().next().unwrap().unwrap();
        assert!(line.starts_with(&format!("CONNECT {host}:443 ")), "{line}");
    }
}
