//! Logging in to the real broker's OAUTHBEARER, with tokens from a local issuer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use s3sink_tests::env::{block_on, runtime};
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Launch, Sink, wait};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::broker::{Broker, Listener};
use super::kafka::{assert_every_client_connects, wait_storing};
use super::{assert_keeps_secret, secret, wait_told};

const CLIENT_SECRET: &str = "the-client-secret";
const LIFETIME_SECONDS: i64 = 16;

#[derive(Default)]
struct Issuer {
    tokens: Mutex<Vec<String>>,
    is_down: AtomicBool,
}

async fn issue(State(issuer): State<Arc<Issuer>>, headers: HeaderMap, form: String) -> (StatusCode, String) {
    if issuer.is_down.load(Ordering::Relaxed) {
        return (StatusCode::SERVICE_UNAVAILABLE, String::new());
    }
    if headers["authorization"] != format!("Basic {}", STANDARD.encode(format!("orders:{CLIENT_SECRET}"))) {
        return (StatusCode::UNAUTHORIZED, json!({"error": "invalid_client"}).to_string());
    }
    let (scope, now) = (form.strip_prefix("grant_type=client_credentials&scope="), jiff::Timestamp::now().as_second());
    let claims = json!({"sub": "orders", "scope": scope, "iat": now, "exp": now + LIFETIME_SECONDS + 1});
    let [header, claims] = [json!({"alg": "none"}), claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
    let token = format!("{header}.{claims}.");
    issuer.tokens.lock().push(token.clone());
    (StatusCode::OK, json!({"access_token": token, "expires_in": LIFETIME_SECONDS}).to_string())
}

/// Passes connections on to the broker, and keeps each login that it sees, since the broker ignores extensions.
async fn relay(listener: TcpListener, broker: String, logins: Arc<Mutex<Vec<String>>>) {
    while let Ok((client, _)) = listener.accept().await {
        let Ok(broker) = TcpStream::connect(&broker).await else { return };
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) =
            (client.into_split(), broker.into_split());
        tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_client).await });
        let logins = logins.clone();
        tokio::spawn(async move {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from_client.read(&mut bytes).await {
                let text = String::from_utf8_lossy(&bytes[..length]).into_owned();
                logins.lock().extend(text.contains("auth=Bearer").then_some(text));
                _ = to_broker.write_all(&bytes[..length]).await;
            }
        });
    }
}

#[test]
fn tokens_log_in_every_client_are_renewed_and_their_lack_is_explained() {
    let (broker, issuer, logins) = (Broker::shared(), Arc::new(Issuer::default()), Arc::default());
    let [login_port, relay_port] =
        ["127.0.0.1:0", &broker.address(Listener::OAuth)].map(|address| block_on(TcpListener::bind(address)).unwrap());
    let token_url = format!("http://{}/token", login_port.local_addr().unwrap());
    runtime().spawn(
        axum::serve(login_port, Router::new().route("/token", post(issue)).with_state(issuer.clone())).into_future(),
    );
    runtime().spawn(relay(relay_port, broker.address(Listener::BehindOAuth), Arc::clone(&logins)));
    let oauth = json!({
        "tokenUrl": token_url, "clientId": "orders", "clientSecret": secret("login", "secret"), "scope": "kafka",
        "extensions": {"logicalCluster": "lkc-1"},
    });
    let connect = |sink: &Sink| {
        broker.connect(sink, Listener::OAuth, json!({"sasl": {"mechanism": "OAuthBearer", "oauth": oauth}}))
    };
    let launch = |sink: &Sink| Launch::new(sink).secret("login", "secret", CLIENT_SECRET);
    assert_every_client_connects(&broker, connect, launch);

    let topic = broker.topic("oauth", 2);
    let sink = connect(&Sink::new(&topic, &Bucket::create("oauth")));
    let worker = launch(&sink).start();
    under_load(&topic, 50, || {
        wait_storing(&worker);
        let issued = issuer.tokens.lock().len();
        wait::until("the first token to have expired", || issuer.tokens.lock().len() >= issued + 3);
        wait_storing(&worker);
        assert!(!worker.log().contains("KafkaAuthenticationFailed"), "there was a gap: {}", worker.log());

        issuer.is_down.store(true, Ordering::Relaxed);
        wait_told(&worker, "KafkaAuthenticationFailed", &["oauth.tokenUrl", "503"]);
        issuer.is_down.store(false, Ordering::Relaxed);
        worker.wait_untroubled();
        wait_storing(&worker);
    });
    sink.wait_exact(&topic);

    let mistyped = Launch::new(&sink).secret("login", "secret", "mistyped").start();
    let out_of_scope = launch(&sink.with(json!({"kafka": {"sasl": {"oauth": {"scope": "other"}}}}))).start();
    wait_told(&mistyped, "KafkaAuthenticationFailed", &["invalid_client", "clientSecret"]);
    wait_told(&out_of_scope, "KafkaAuthenticationFailed", &["refused the token", "oauth.scope"]);
    let tokens = issuer.tokens.lock().clone();
    for value in tokens.iter().map(String::as_str).chain([CLIENT_SECRET]) {
        [&worker, &out_of_scope].into_iter().for_each(|worker| assert_keeps_secret(worker, value));
    }
    let logins: Vec<String> = logins.lock().clone();
    assert!(
        logins.len() > 5 && logins.iter().all(|login| login.contains("\x01logicalCluster=lkc-1\x01")),
        "{logins:?}"
    );
}
