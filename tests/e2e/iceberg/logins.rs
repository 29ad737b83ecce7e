//! Catalogs that want a login, or are down. The lab's has no login, so a proxy asks for it.

mod sigv4;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;
use s3sink_tests::env::{lab_var, unique};
use s3sink_tests::iceberg::{Call, Verdict};
use s3sink_tests::{CatalogProxy, Launch, Sink, Worker, wait};
use serde_json::{Value, json};

use super::{fixture, send_and_wait};
use crate::access::{assert_keeps_secret, secret};

const CLIENT_SECRET: &str = "the-client-secret";
const REGION: &str = "eu-west-1";

fn logging_in(sink: &Sink, proxy: &CatalogProxy, catalog: Value) -> Sink {
    sink.with(proxy.spec()).with(json!({"iceberg": {"catalog": catalog}}))
}

#[test]
fn a_wrong_token_is_refused_and_a_corrected_one_needs_no_restart() {
    let (topic, sink, table) = fixture("token", 2, json!({}));
    let proxy = CatalogProxy::start(&table.catalog);
    let sink = logging_in(&sink, &proxy, json!({"token": secret("catalog", "token")}));
    let tokens = ["mistyped-token", "first-token", "second-token"];
    proxy.require_token(tokens[1]);
    let worker = Launch::new(&sink).secret("catalog", "token", tokens[0]).start();
    // Once before the table is made, and once between commits.
    for token in &tokens[1..] {
        proxy.require_token(token);
        topic.send_numbered(10);
        worker.wait_problem("CatalogRefused");
        tokens.iter().for_each(|token| assert_keeps_secret(&worker, token));
        worker.set_secret("catalog", "token", &format!("{token}\n"));
        table.wait_exact(&topic);
        worker.wait_untroubled();
    }
    worker.stop();
    table.wait_exact(&topic);
    assert!(tokens.iter().all(|token| !worker.log().contains(token)), "{}", worker.log());
}

#[test]
fn an_outage_is_waited_out_and_loses_nothing() {
    let (topic, sink, table) = fixture("outage", 2, json!({}));
    let proxy = CatalogProxy::start(&table.catalog);
    proxy.decide(|_| Verdict::Fail(503));
    let worker = Worker::start(&sink.with(proxy.spec()));
    // Once before the table is made, and once between commits.
    for verdict in [Verdict::Fail(503), Verdict::Drop] {
        proxy.decide(move |_| verdict.clone());
        topic.send_numbered(10);
        worker.wait_problem("CatalogUnavailable");
        proxy.pass_all();
        table.wait_exact(&topic);
        worker.wait_untroubled();
    }
    assert!(worker.metrics().sum("s3sink_catalog_requests_total", &[("outcome", "failed")]) >= Some(2.0));
    worker.stop();
    table.wait_exact(&topic);
}

/// An OAuth server at `/token`, and a catalog that takes its tokens.
#[derive(Default)]
struct Issuer {
    tokens: Vec<String>,
    /// So many of the first are no longer taken.
    revoked: usize,
    lifetime_seconds: u64,
}

impl Issuer {
    fn decide(&mut self, call: &Call) -> Verdict {
        let login = call.header("authorization");
        if call.uri.path() != "/token" {
            let is_taken = self.tokens[self.revoked..].iter().any(|token| login == format!("Bearer {token}"));
            return if is_taken { Verdict::Pass } else { Verdict::Fail(401) };
        }
        if login != format!("Basic {}", STANDARD.encode(format!("orders:{CLIENT_SECRET}"))) {
            return Verdict::Answer(401, json!({"error": "invalid_client"}));
        }
        if call.body != "grant_type=client_credentials&scope=catalog" {
            return Verdict::Answer(400, json!({"error": "invalid_scope"}));
        }
        let token = unique("access-token");
        self.tokens.push(token.clone());
        let grant = json!({"access_token": token, "token_type": "bearer", "expires_in": self.lifetime_seconds});
        Verdict::Answer(200, grant)
    }
}

#[test]
fn oauth_tokens_are_renewed_when_they_expire_and_when_they_are_revoked() {
    let (topic, sink, table) = fixture("oauth", 1, json!({}));
    let proxy = CatalogProxy::start(&table.catalog);
    let issuer = Arc::new(Mutex::new(Issuer { lifetime_seconds: 3, ..Issuer::default() }));
    let shared = Arc::clone(&issuer);
    proxy.decide(move |call| shared.lock().decide(call));
    let oauth = json!({
        "tokenUrl": format!("{}/token", proxy.url), "clientId": "orders", "clientSecret": secret("login", "secret"),
        "scope": "catalog",
    });
    let sink = logging_in(&sink, &proxy, json!({"oauth": oauth}));
    let worker = Launch::new(&sink).secret("login", "secret", "mistyped").start();
    topic.send_numbered(10);
    worker.wait_problem("CatalogRefused");
    assert_keeps_secret(&worker, "mistyped");
    worker.set_secret("login", "secret", CLIENT_SECRET);
    table.wait_exact(&topic);

    // The catalog goes on taking the old ones, so only their lifetime can make the worker ask again.
    let issued = {
        let mut issuer = issuer.lock();
        issuer.lifetime_seconds = 3600;
        issuer.tokens.len()
    };
    wait::until("a token to be renewed", || {
        send_and_wait(&topic, &table, 1);
        issuer.lock().tokens.len() > issued
    });
    let tokens = issuer.lock().tokens.clone();
    issuer.lock().revoked = tokens.len();
    send_and_wait(&topic, &table, 10);
    worker.wait_untroubled();

    let all = issuer.lock().tokens.clone();
    assert!(all.len() > tokens.len());
    for value in all.iter().map(String::as_str).chain([CLIENT_SECRET]) {
        assert_keeps_secret(&worker, value);
    }
}

#[test]
fn requests_are_signed_with_the_workers_own_identity() {
    let (topic, sink, table) = fixture("signed", 1, json!({}));
    // The two levels and the warehouse put escapes into the path and the query, which are signed in different ways.
    let (table, proxy) = (table.catalog.table(&table.bucket, "raw.orders"), CatalogProxy::start(&table.catalog));
    proxy.decide(|call| if sigv4::is_valid(call, REGION, "execute-api") { Verdict::Pass } else { Verdict::Fail(403) });
    let catalog = json!({"sigv4": {"service": "execute-api", "region": REGION}, "warehouse": "111122223333:a/b c"});
    let keys = json!({"accessKeyId": secret("store", "id"), "secretAccessKey": secret("store", "key")});
    let sink = logging_in(&sink.with(table.spec()), &proxy, catalog).with(json!({"s3": {"credentials": keys}}));
    let (id, key) = (lab_var("AWS_ACCESS_KEY_ID"), lab_var("AWS_SECRET_ACCESS_KEY"));
    let launch = || Launch::new(&sink).secret("store", "id", &id).secret("store", "key", &key);
    topic.send_numbered(10);

    let mistaken = launch().env("AWS_SECRET_ACCESS_KEY", "mistyped").start();
    mistaken.wait_problem("CatalogRefused");
    assert_keeps_secret(&mistaken, "mistyped");
    mistaken.terminate();
    assert_eq!(table.metadata(), Value::Null);

    let worker = launch().start();
    table.wait_exact(&topic);
    assert_keeps_secret(&worker, &key);
    let names_warehouse = |call: &Call| call.uri.query().is_some_and(|query| query.contains("warehouse=111122223333"));
    assert!(proxy.exchanges().iter().any(|it| names_warehouse(&it.call) && it.status == Some(200)));
}

#[test]
fn glue_is_given_a_location_under_the_sinks_prefix_and_no_staged_creation() {
    let (topic, sink, table) = fixture("glue", 1, json!({"s3": {"prefix": "lake"}}));
    let proxy = CatalogProxy::start(&table.catalog);
    proxy.decide(|call| {
        let request = call.json();
        if !sigv4::is_valid(call, REGION, "glue") {
            Verdict::Fail(403)
        } else if call.creates_table() && (request["location"].is_null() || request["stage-create"] == true) {
            Verdict::Fail(400)
        } else {
            Verdict::Pass
        }
    });
    let _worker = Worker::start(&logging_in(&sink, &proxy, json!({"sigv4": {"service": "glue", "region": REGION}})));
    send_and_wait(&topic, &table, 10);
    let location = format!("s3://{}/lake/orders", sink.bucket.name);
    assert_eq!(table.metadata()["location"], location);
    assert!(table.files().iter().all(|file| file.url.starts_with(&location)), "{:?}", table.files());
}
