//! An HTTP proxy in front of a catalog, which asks for logins, injects faults and records what passes.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, Method, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use super::Catalog;
use crate::env::{block_on, http_client, lab_var, runtime};

type Response = http::Response<Full<Bytes>>;
type Rule = Arc<dyn Fn(&Call) -> Verdict + Send + Sync>;

pub struct CatalogProxy {
    pub url: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    upstream: String,
    rule: watch::Sender<Rule>,
    exchanges: Mutex<Vec<Exchange>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A call that the proxy has finished with.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub call: Call,
    /// The catalog's answer; `None` if the call was kept from it.
    pub status: Option<u16>,
}

#[derive(Clone, Debug)]
pub enum Verdict {
    Pass,
    /// This status, with an error in the REST API's form.
    Fail(u16),
    /// This status and body, as from a server beside the catalog.
    Answer(u16, Value),
    /// Closes the connection; the catalog never sees the call.
    Drop,
    /// Closes the connection after the catalog has carried out the call.
    LoseReply,
    /// Keeps the call until the rule is replaced, and then delivers it even if its sender is gone.
    Hold,
}

impl Call {
    /// Empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// Null if the body is no JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn creates_table(&self) -> bool {
        self.method == Method::POST && self.uri.path().ends_with("/tables")
    }

    /// Whether it changes a table in any way.
    pub fn commits(&self) -> bool {
        self.json()["updates"].is_array()
    }

    /// Whether it commits a snapshot that adds rows.
    pub fn appends(&self) -> bool {
        let is_append = |update: &Value| update["snapshot"]["summary"]["operation"] == "append";
        self.json()["updates"].as_array().is_some_and(|updates| updates.iter().any(is_append))
    }
}

impl CatalogProxy {
    /// Listens on the lab's address, which pods reach too, and lets everything pass.
    pub fn start(catalog: &Catalog) -> Self {
        let listener = block_on(TcpListener::bind((lab_var("S3SINK_LAB_HOST"), 0))).expect("listen");
        let url = format!("http://{}", listener.local_addr().expect("a local address"));
        let rule: Rule = Arc::new(|_: &Call| Verdict::Pass);
        let (upstream, rule) = (catalog.url.clone(), watch::Sender::new(rule));
        let shared = Arc::new(Shared { upstream, rule, exchanges: Mutex::default() });
        Self { url, server: runtime().spawn(serve(listener, shared.clone())), shared }
    }

    /// For [`crate::Sink::with`].
    pub fn spec(&self) -> Value {
        json!({"iceberg": {"catalog": {"url": self.url}}})
    }

    /// Replaces the rule by which each call is treated.
    pub fn decide(&self, rule: impl Fn(&Call) -> Verdict + Send + Sync + 'static) {
        let rule: Rule = Arc::new(rule);
        self.shared.rule.send_replace(rule);
    }

    pub fn pass_all(&self) {
        self.decide(|_| Verdict::Pass);
    }

    /// Answers 401 to a call without this bearer token.
    pub fn require_token(&self, token: &str) {
        let login = format!("Bearer {token}");
        self.decide(move |call| if call.header("authorization") == login { Verdict::Pass } else { Verdict::Fail(401) });
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.shared.exchanges.lock().clone()
    }

    /// [`Self::exchanges`], which the proxy then forgets. A long run must, or they fill its memory.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        std::mem::take(&mut *self.shared.exchanges.lock())
    }
}

impl Drop for CatalogProxy {
    fn drop(&mut self) {
        self.server.abort();
        if std::thread::panicking() {
            let exchanges = self.shared.exchanges.lock();
            eprintln!("---- the last calls through {}", self.url);
            for Exchange { call, status } in &exchanges[exchanges.len().saturating_sub(20)..] {
                eprintln!("{} {} {:.200} -> {status:?}", call.method, call.uri, call.json()["updates"].to_string());
            }
        }
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request| shared.clone().receive(request));
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        while connections.try_join_next().is_some() {}
    }
}

impl Shared {
    /// An error closes the connection with no reply.
    async fn receive(self: Arc<Self>, request: http::Request<Incoming>) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let call = Call { method: head.method, uri: head.uri, headers: head.headers, body };
        // A task of its own outlives the connection, as a request in a real network does.
        let task = tokio::spawn(async move {
            let mut exchange = Exchange { call, status: None };
            let response = self.treat(&mut exchange).await;
            self.exchanges.lock().push(exchange);
            response
        });
        task.await?
    }

    async fn treat(&self, exchange: &mut Exchange) -> io::Result<Response> {
        let mut rules = self.rule.subscribe();
        let rule = Arc::clone(&*rules.borrow_and_update());
        let verdict = rule(&exchange.call);
        match verdict {
            Verdict::Pass => self.forward(exchange).await,
            Verdict::Fail(status) => {
                let error = json!({"message": "injected by the test", "type": "RESTException", "code": status});
                Ok(answer(status, &json!({"error": error})))
            }
            Verdict::Answer(status, body) => Ok(answer(status, &body)),
            Verdict::Drop => Err(io::Error::other("dropped")),
            Verdict::LoseReply => self.forward(exchange).await.and(Err(io::Error::other("reply lost"))),
            Verdict::Hold => {
                _ = rules.changed().await;
                self.forward(exchange).await
            }
        }
    }

    async fn forward(&self, exchange: &mut Exchange) -> io::Result<Response> {
        let Call { method, uri, headers, body } = exchange.call.clone();
        let request = http_client().request(method, format!("{}{uri}", self.upstream));
        let reply = request.headers(headers).body(body).send().await.map_err(io::Error::other)?;
        exchange.status = Some(reply.status().as_u16());
        let (status, mut headers) = (reply.status(), reply.headers().clone());
        headers.remove(TRANSFER_ENCODING);
        headers.remove(CONNECTION);
        let mut response = Response::new(Full::new(reply.bytes().await.map_err(io::Error::other)?));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

fn answer(status: u16, body: &Value) -> Response {
    let response = http::Response::builder().status(status).header(CONTENT_TYPE, "application/json");
    response.body(Full::new(Bytes::from(body.to_string()))).expect("a valid response")
}
