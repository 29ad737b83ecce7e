//! An HTTP proxy in front of a bucket's store that injects faults and records what passes.

mod pace;
mod race;
mod rule;

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, TRANSFER_ENCODING};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use parking_lot::{Mutex, MutexGuard};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use self::race::Races;
pub use self::rule::{Action, Operation, Outcome, Request, When};
use crate::env::{block_on, http_client, lab_var, runtime};
use crate::{Bucket, wait};

type Response = http::Response<Bytes>;

pub struct Proxy {
    pub endpoint: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

/// A request that the proxy has finished with.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub received: Instant,
    pub body_bytes: usize,
    pub headers: http::HeaderMap,
    /// The store's answer; `None` if the request was kept from it.
    pub status: Option<u16>,
}

struct Shared {
    upstream: String,
    bucket: String,
    client: aws_sdk_s3::Client,
    in_flight: AtomicUsize,
    races: Races,
    state: Mutex<State>,
}

struct State {
    rules: Vec<(When, Arc<Effect>)>,
    exchanges: Vec<Exchange>,
    throttled_until: Instant,
    delay: Duration,
    connection_bytes_per_second: Option<u64>,
}

struct Effect {
    action: Action,
    hits: AtomicUsize,
    lifted: watch::Sender<bool>,
}

/// An injected fault. It lasts until it is lifted or the proxy is dropped.
#[derive(Clone)]
pub struct Fault(Arc<Effect>);

impl Fault {
    pub fn hits(&self) -> usize {
        self.0.hits.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn wait_hits(&self, count: usize) {
        wait::until(&format!("{:?} to hit {count} requests", self.0.action), || self.hits() >= count);
    }

    /// Ends the fault, and lets go of what it holds.
    pub fn lift(&self) {
        self.0.lifted.send_replace(true);
    }
}

impl Proxy {
    /// Listens on the lab's address, which pods reach too.
    pub fn start(bucket: &Bucket) -> Self {
        let upstream = bucket.store.endpoint.trim_end_matches('/').to_owned();
        let listener = block_on(TcpListener::bind((lab_var("S3SINK_LAB_HOST"), 0))).expect("listen");
        let endpoint = format!("http://{}", listener.local_addr().expect("a local address"));
        let shared = Arc::new(Shared {
            upstream,
            bucket: bucket.name.clone(),
            client: bucket.client.clone(),
            in_flight: AtomicUsize::new(0),
            races: Races::default(),
            state: Mutex::new(State {
                rules: Vec::new(),
                exchanges: Vec::new(),
                throttled_until: Instant::now(),
                delay: Duration::ZERO,
                connection_bytes_per_second: None,
            }),
        });
        Self { endpoint, server: runtime().spawn(serve(listener, shared.clone())), shared }
    }

    /// Makes every request take this much longer, whatever fault it meets. Requests wait side by side.
    pub fn delay(&self, delay: Duration) {
        self.shared.state().delay = delay;
    }

    /// Lets each connection carry this many bytes of bodies a second, up or down. More connections carry more.
    pub fn cap_connections(&self, bytes_per_second: impl Into<Option<u64>>) {
        let bytes_per_second = bytes_per_second.into();
        assert!(bytes_per_second != Some(0), "a cap must be above 0; to stop requests, inject Action::HoldRequest");
        self.shared.state().connection_bytes_per_second = bytes_per_second;
    }

    /// Of the faults that match a request, the oldest applies.
    pub fn inject(&self, when: When, action: Action) -> Fault {
        let effect = Arc::new(Effect { action, hits: AtomicUsize::new(0), lifted: watch::Sender::new(false) });
        self.shared.state().rules.push((when, effect.clone()));
        Fault(effect)
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.shared.state().exchanges.clone()
    }

    /// [`Self::exchanges`], which the proxy then forgets. A long run must, or they fill its memory.
    pub fn take_exchanges(&self) -> Vec<Exchange> {
        std::mem::take(&mut self.shared.state().exchanges)
    }

    /// Waits until no request is held or under way.
    #[track_caller]
    pub fn wait_idle(&self) {
        wait::until("the proxy to be idle", || self.shared.in_flight.load(Ordering::SeqCst) == 0);
    }

    /// The keys that the store let be created more than once through any of these proxies.
    pub fn replaced(proxies: &[&Self]) -> Vec<String> {
        let mut counts = BTreeMap::<String, usize>::new();
        for exchange in proxies.iter().flat_map(|proxy| proxy.exchanges()) {
            if exchange.request.creates() && exchange.status == Some(200) {
                *counts.entry(exchange.request.key).or_default() += 1;
            }
        }
        counts.into_iter().filter(|(_, count)| *count > 1).map(|(key, _)| key).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
        if std::thread::panicking() {
            let state = self.shared.state();
            eprintln!("---- the last requests through {}", self.endpoint);
            for Exchange { request, status, .. } in &state.exchanges[state.exchanges.len().saturating_sub(20)..] {
                eprintln!("{:?} {} -> {status:?}", request.operation, request.key);
            }
        }
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, sender)) = listener.accept().await {
        _ = stream.set_nodelay(true);
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request| shared.clone().receive(request, sender.ip()));
        connections.spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        while connections.try_join_next().is_some() {}
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// An error closes the connection with no reply.
    async fn receive(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        sender: IpAddr,
    ) -> io::Result<http::Response<pace::Body>> {
        let (head, body) = request.into_parts();
        // A connection carries one body at a time, so a cap on each body is one on the connection.
        let (delay, cap) = {
            let state = self.state();
            (state.delay, state.connection_bytes_per_second)
        };
        let body = pace::receive(body, cap).await.map_err(io::Error::other)?;
        self.in_flight.fetch_add(1, Ordering::SeqCst);
        // A task of its own outlives the connection, as a request in a real network does.
        let task = tokio::spawn(async move {
            let mut exchange = Exchange {
                request: Request::parse(&head.method, &head.uri, sender),
                received: Instant::now(),
                body_bytes: body.len(),
                headers: head.headers.clone(),
                status: None,
            };
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            let response = self.disturb(&mut exchange, head, body).await;
            self.state().exchanges.push(exchange);
            self.in_flight.fetch_sub(1, Ordering::SeqCst);
            response
        });
        Ok(task.await??.map(|body| pace::send(body, cap)))
    }

    fn effect_on(&self, request: &Request) -> Option<Arc<Effect>> {
        let mut state = self.state();
        state.rules.retain(|(_, effect)| !*effect.lifted.borrow());
        state.rules.iter_mut().find_map(|(when, effect)| when.fires(request).then(|| effect.clone()))
    }

    async fn has(&self, key: &str) -> bool {
        self.client.head_object().bucket(&self.bucket).key(key).send().await.is_ok()
    }

    async fn disturb(&self, exchange: &mut Exchange, head: http::request::Parts, body: Bytes) -> io::Result<Response> {
        let request = &exchange.request;
        let mut effect = self.effect_on(request);
        let action = effect.as_ref().map(|effect| effect.action);
        // No rival would come for a key that is taken.
        if matches!(action, Some(Action::Race(_))) && self.has(&request.key).await {
            effect = None;
        }
        let is_rival = request.creates() && !matches!(action, Some(Action::Refuse));
        let _losers = if is_rival { self.races.challenge(&request.key, &body).await } else { Vec::new() };
        let Some(effect) = effect else { return self.forward(exchange, head, body).await };
        let hit = || effect.hits.fetch_add(1, Ordering::SeqCst);
        let lifted = async || _ = effect.lifted.subscribe().wait_for(|lifted| *lifted).await;
        if !matches!(effect.action, Action::LoseReply | Action::HoldReply) {
            hit();
        }
        match effect.action {
            Action::Refuse => return Ok(error_response(403, "AccessDenied")),
            Action::RefuseAction(action) => {
                let message = format!(
                    "User: arn:aws:sts::1:assumed-role/a/b is not authorized to perform: {action} on resource: c"
                );
                return Ok(error_response_saying(403, "AccessDenied", &message));
            }
            Action::Unavailable => return Ok(error_response(503, "SlowDown")),
            Action::Fail(status, code) => return Ok(error_response(status, code)),
            Action::Drop => return Err(io::Error::other("dropped")),
            Action::LoseReply => {
                let response = self.forward(exchange, head, body).await;
                hit();
                return response.and(Err(io::Error::other("reply lost")));
            }
            Action::HoldReply => {
                let response = self.forward(exchange, head, body).await;
                hit();
                lifted().await;
                return response;
            }
            Action::HoldRequest => lifted().await,
            Action::Race(outcome) => {
                let _lead = tokio::select! {
                    lead = self.races.wait_for_rival(&exchange.request.key, &body, outcome) => lead,
                    () = lifted() => None,
                };
                return self.forward(exchange, head, body).await;
            }
            Action::Throttle(bytes_per_second) => {
                let turn = self.take_turn(Duration::from_secs_f64(body.len() as f64 / bytes_per_second as f64));
                _ = tokio::time::timeout_at(turn.into(), lifted()).await;
            }
            // The header is signed, so it cannot be taken out; an empty place has the same effect.
            Action::IgnoreCondition => {
                let delete = self.client.delete_object().bucket(&self.bucket).key(&exchange.request.key);
                if exchange.request.creates() {
                    delete.send().await.map_err(io::Error::other)?;
                }
            }
        }
        self.forward(exchange, head, body).await
    }

    fn take_turn(&self, length: Duration) -> Instant {
        let mut state = self.state();
        state.throttled_until = state.throttled_until.max(Instant::now()) + length;
        state.throttled_until
    }

    /// The Host header stays as it is, because it is signed.
    async fn forward(&self, exchange: &mut Exchange, head: http::request::Parts, body: Bytes) -> io::Result<Response> {
        let request = http_client().request(head.method, format!("{}{}", self.upstream, head.uri));
        let answer = request.headers(head.headers).body(body).send().await.map_err(io::Error::other)?;
        exchange.status = Some(answer.status().as_u16());
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        headers.remove(TRANSFER_ENCODING);
        headers.remove(CONNECTION);
        let mut response = Response::new(answer.bytes().await.map_err(io::Error::other)?);
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        Ok(response)
    }
}

fn error_response(status: u16, code: &str) -> Response {
    error_response_saying(status, code, "injected by the test")
}

fn error_response_saying(status: u16, code: &str, message: &str) -> Response {
    let body = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    let response = http::Response::builder().status(status).header("content-type", "application/xml");
    response.body(Bytes::from(body)).expect("a valid response")
}
