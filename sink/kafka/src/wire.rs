//! One connection to one broker, in Kafka's own protocol. It has one request in flight at a time.

mod login;
mod tls;

use std::collections::HashMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{MetadataResponseBroker, MetadataResponseTopic};
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, MetadataRequest, MetadataResponse, RequestHeader, ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};
use openssl::ssl::SslConnector;
use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, TopicId};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use uuid::Uuid;

use crate::connect::{Connection, security};

/// For connecting, with TLS and the login.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
/// A name's next address is tried after this, while the one before may still answer.
const ADDRESS_HEAD_START: Duration = Duration::from_millis(250);
/// How long a broker may be silent, beyond the time that a request allows it to wait.
const SILENCE_LIMIT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 100_000_000;
const MAX_FETCH_BYTES: usize = 1 << 30;
/// Room for all that stands before the one batch of a large response, and again for what follows it.
pub const OUTLINE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug)]
pub enum WireError {
    Network(String),
    Tls(String),
    Login(String),
    Protocol(String),
}

impl WireError {
    fn network(cause: impl Display) -> Self {
        Self::Network(cause.to_string())
    }

    fn protocol(cause: impl Display) -> Self {
        Self::Protocol(cause.to_string())
    }

    /// `broker` is such as "the broker 2 at kafka-2:9092".
    pub fn fault(&self, broker: &str) -> Fault {
        let (reason, message) = match self {
            Self::Network(cause) => (
                Reason::BrokerUnreachable,
                format!(
                    "{broker} does not answer: {cause}; check that it is up, and that the worker can reach this address"
                ),
            ),
            Self::Tls(cause) => (
                Reason::KafkaTlsFailed,
                format!("TLS with {broker} failed: {cause}; check its certificate and spec.kafka.tls"),
            ),
            Self::Login(cause) => (
                Reason::KafkaAuthenticationFailed,
                format!("logging in to {broker} failed: {cause}; check spec.kafka.sasl"),
            ),
            Self::Protocol(cause) => {
                (Reason::KafkaError, format!("{broker} cannot be read: {cause}; see the broker's log if it lasts"))
            }
        };
        Fault::new(reason, message)
    }
}

trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

/// Opens connections with a sink's settings.
pub struct Dialer {
    pub connection: Arc<Connection>,
    /// Made at the first use, by when librdkafka has explained a certificate or a key that is of no use.
    tls: OnceLock<Result<SslConnector, WireError>>,
}

impl Dialer {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection, tls: OnceLock::new() }
    }

    /// `address` is `host:port`.
    pub async fn dial(&self, address: &str) -> Result<Wire, WireError> {
        within(CONNECT_LIMIT, async {
            let socket = connect(address).await?;
            let transport: Box<dyn Transport> = if security::uses_tls(&self.connection.spec) {
                let connector = self.tls.get_or_init(|| tls::connector(&self.connection)).clone()?;
                Box::new(tls::shake_hands(&connector, address, socket).await?)
            } else {
                Box::new(socket)
            };
            let mut wire = Wire {
                address: address.into(),
                transport,
                connection: self.connection.clone(),
                versions: HashMap::new(),
                correlation_id: 0,
                renew_at: None,
            };
            let offered = wire.call(0, &ApiVersionsRequest::default()).await?.api_keys;
            wire.versions = offered.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect();
            let began = Instant::now();
            let lifetime = login::log_in(&mut wire, &self.connection).await?;
            wire.renew_at = lifetime.and_then(|lifetime| began.checked_add(lifetime.mul_f64(0.8)));
            Ok(wire)
        })
        .await
    }
}

async fn connect(address: &str) -> Result<TcpStream, WireError> {
    let places = tokio::net::lookup_host(address).await.map_err(WireError::network)?;
    let mut attempts = Vec::new();
    for (turn, place) in (0..).zip(places) {
        attempts.push(Box::pin(async move {
            tokio::time::sleep(ADDRESS_HEAD_START * turn).await;
            TcpStream::connect(place).await.and_then(|socket| socket.set_nodelay(true).map(|()| socket))
        }));
    }
    if attempts.is_empty() {
        return Err(WireError::network("its name has no address"));
    }
    Ok(futures::future::select_ok(attempts).await.map_err(WireError::network)?.0)
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T, WireError>>) -> Result<T, WireError> {
    let silent = |_| Err(WireError::network(format_args!("nothing came for {} s", limit.as_secs())));
    tokio::time::timeout(limit, work).await.unwrap_or_else(silent)
}

/// After an error it is of no more use.
pub struct Wire {
    pub address: String,
    transport: Box<dyn Transport>,
    connection: Arc<Connection>,
    versions: HashMap<i16, RangeInclusive<i16>>,
    correlation_id: i32,
    renew_at: Option<Instant>,
}

impl Wire {
    /// Whether its login is about to expire, so that a new connection should take its place.
    pub fn is_due_for_renewal(&self) -> bool {
        self.renew_at.is_some_and(|at| Instant::now() >= at)
    }

    /// The highest of these versions that the broker knows.
    pub fn version<R: Request>(&self, ours: RangeInclusive<i16>) -> Result<i16, WireError> {
        let theirs = self.versions.get(&R::KEY);
        ours.rev().find(|version| theirs.is_some_and(|theirs| theirs.contains(version))).ok_or_else(|| {
            let api = ApiKey::try_from(R::KEY).map_or(String::new(), |api| format!("{api:?}"));
            WireError::protocol(format_args!("it offers no version of the request {api} that the worker knows"))
        })
    }

    /// It never names a leader that is older than one that this worker has heard of.
    pub async fn metadata(&mut self, topics: &[impl AsRef<str>]) -> Result<MetadataResponse, WireError> {
        let topic = |name: &_| MetadataRequestTopic::default().with_name(Some(topic_name(AsRef::as_ref(name))));
        let request = MetadataRequest::default().with_topics(Some(topics.iter().map(topic).collect()));
        let request = request.with_allow_auto_topic_creation(false);
        let mut metadata = self.call(self.version::<MetadataRequest>(4..=12)?, &request).await?;
        // A broker that has just started may know nothing yet.
        if metadata.brokers.is_empty() {
            return Err(WireError::protocol("it knows no brokers"));
        }
        self.connection.epochs.lock().update(&mut metadata);
        Ok(metadata)
    }

    pub async fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, WireError> {
        let length = self.send(version, request, Duration::ZERO).await?;
        self.receive::<R>(version, length).await
    }

    /// Returns the length of the response, so that the caller can find room for it. `wait` is what the request allows.
    pub async fn send<R: Request>(&mut self, version: i16, request: &R, wait: Duration) -> Result<usize, WireError> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(self.connection.client_id.clone().into()));
        let mut frame = BytesMut::zeroed(4);
        header.encode(&mut frame, R::header_version(version)).map_err(WireError::protocol)?;
        request.encode(&mut frame, version).map_err(WireError::protocol)?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());

        let exchange = async {
            self.transport.write_all(&frame).await?;
            self.transport.flush().await?;
            self.transport.read_u32().await
        };
        let length = within(wait + SILENCE_LIMIT, async { exchange.await.map_err(lost) }).await? as usize;
        let limit = if R::KEY == ApiKey::Fetch as i16 { MAX_FETCH_BYTES } else { MAX_ANSWER_BYTES };
        if length > limit {
            return Err(WireError::protocol(format_args!(
                "it sends a response of {length} bytes, and the limit is {limit}"
            )));
        }
        Ok(length)
    }

    pub async fn receive<R: Request>(&mut self, version: i16, length: usize) -> Result<R::Response, WireError> {
        let mut frame = Vec::with_capacity(length).limit(length);
        self.fill(&mut frame).await?;
        self.decode::<R>(version, frame.into_inner().into())
    }

    /// For a response of over twice [`OUTLINE_BYTES`], and too large to hold. All but its two ends comes out as zeroes,
    /// which take no memory as long as nobody writes to them.
    pub async fn receive_outline<R: Request>(&mut self, version: i16, length: usize) -> Result<R::Response, WireError> {
        let mut frame = vec![0; length];
        let (front, tail) = frame.split_at_mut(length - OUTLINE_BYTES);
        let (mut head, middle) = front.split_at_mut(OUTLINE_BYTES);
        self.fill(&mut head).await?;
        for skipped in middle.chunks(OUTLINE_BYTES) {
            self.fill(&mut &mut tail[..skipped.len()]).await?;
        }
        self.fill(&mut &mut *tail).await?;
        self.decode::<R>(version, frame.into())
    }

    async fn fill(&mut self, buffer: &mut impl BufMut) -> Result<(), WireError> {
        while buffer.has_remaining_mut() {
            let read = async { self.transport.read_buf(buffer).await.map_err(lost) };
            if within(SILENCE_LIMIT, read).await? == 0 {
                return Err(lost(std::io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Ok(())
    }

    fn decode<R: Request>(&self, version: i16, mut frame: Bytes) -> Result<R::Response, WireError> {
        let header = ResponseHeader::decode(&mut frame, R::Response::header_version(version));
        if header.map_err(WireError::protocol)?.correlation_id != self.correlation_id {
            return Err(WireError::protocol("it answers another request"));
        }
        R::Response::decode(&mut frame, version).map_err(WireError::protocol)
    }
}

pub fn topic_name(name: &str) -> TopicName {
    TopicName(StrBytes::from_string(name.into()))
}

/// A response leaves the name out only for a topic that was asked for by its id.
pub fn name_of(topic: &MetadataResponseTopic) -> &str {
    topic.name.as_ref().map_or("", |name| name.as_str())
}

/// As Kafka's tools spell it. The nil id is [`TopicId::UNKNOWN`].
pub fn topic_id(id: Uuid) -> TopicId {
    TopicId(URL_SAFE_NO_PAD.encode(id).into())
}

pub fn address_of(broker: &MetadataResponseBroker) -> String {
    let (host, port) = (broker.host.as_str(), broker.port);
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// In words that stay the same from one attempt to the next.
fn lost(_: std::io::Error) -> WireError {
    WireError::network("the connection was closed")
}
