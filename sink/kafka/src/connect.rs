//! What all Kafka clients of a worker have in common.

pub mod bearer;
mod diagnosis;
mod epochs;
pub mod faults;
mod msk;
mod oauth;
pub mod security;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rdkafka::client::Client;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_api::spec::{Kafka, ProducerCompression, Sasl};
use s3sink_credentials::Secrets;
use s3sink_credentials::tls::{self, TlsError};
use s3sink_ledger::{Fault, LedgerId};

use self::bearer::{Bearer, TokenSource};
use self::diagnosis::{Diagnosis, Symptom};
use self::epochs::Epochs;
use self::msk::MskSigner;
use self::oauth::IssuedTokens;
use crate::stats::FetchStats;
use crate::thread::spawn;

pub struct Connection {
    pub(crate) spec: Kafka,
    pub(crate) group_id: String,
    /// The same for all workers of a sink and for nobody else, which is how foreign members of the group are told apart.
    pub(crate) client_id: String,
    pub(crate) dead_letter_codec: ProducerCompression,
    pub(crate) stats: FetchStats,
    pub(crate) epochs: Mutex<Epochs>,
    config: ClientConfig,
    pub(crate) bearer: Option<Bearer>,
    diagnosis: Mutex<Diagnosis>,
    is_inspecting: AtomicBool,
}

impl Connection {
    pub async fn new(sink: &S3Sink, secrets: &Secrets) -> Result<Arc<Self>, Fault> {
        let spec = sink.spec.kafka.clone();
        let client_id = format!("s3sink-{}", LedgerId::of(&sink.spec.s3).0);
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", spec.bootstrap_servers.join(","))
            .set("client.id", &client_id)
            .set("allow.auto.create.topics", "false")
            .set("enable.metrics.push", "false")
            .set("socket.keepalive.enable", "true")
            .set("socket.timeout.ms", "30000")
            .set("reconnect.backoff.max.ms", "3000")
            // librdkafka's way back to the bootstrap servers spins while they refuse, so `Discovery` does that.
            .set("metadata.recovery.strategy", "none")
            .set("topic.metadata.refresh.interval.ms", "5000")
            .set("metadata.max.age.ms", "900000")
            // A broker that hangs up is reported at this level only.
            .set_log_level(RDKafkaLogLevel::Info);
        security::configure(&mut config, &spec, secrets)?;
        let bearer = match &spec.sasl {
            Some(sasl) if security::uses_msk(&spec) => {
                let source = TokenSource::Msk(MskSigner::new(sink, sasl).await?);
                Some(Bearer { source, extensions: Default::default() })
            }
            Some(Sasl { oauth: Some(oauth), .. }) => {
                let tokens = IssuedTokens::new(oauth, secrets, config.get(security::AUTHORITIES)).await?;
                Some(Bearer { source: TokenSource::OAuth(tokens), extensions: oauth.extensions.clone() })
            }
            _ => None,
        };
        let (stats, epochs, diagnosis, is_inspecting) = Default::default();
        Ok(Arc::new(Self {
            spec,
            group_id: sink.group_id(),
            client_id,
            dead_letter_codec: sink.spec.errors.dead_letter_topic_compression.unwrap_or_default(),
            stats,
            epochs,
            config,
            bearer,
            diagnosis,
            is_inspecting,
        }))
    }

    pub(crate) fn config(&self) -> ClientConfig {
        self.config.clone()
    }

    /// One of librdkafka's properties, which is where the Secrets' contents are kept.
    pub(crate) fn setting(&self, property: &str) -> Option<&str> {
        self.config.get(property)
    }

    /// Offsets are committed by the engine alone, and never reset by the client.
    pub(crate) fn consumer_config(&self) -> ClientConfig {
        let mut config = self.config();
        config
            .set("group.id", &self.group_id)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error");
        config
    }

    /// How long a broker may sit on a fetch.
    pub fn fetch_wait(&self) -> Duration {
        Duration::from_millis(self.property("fetch.max.wait.ms").unwrap_or(500) as u64)
    }

    /// A number from `kafka.config`.
    pub(crate) fn property(&self, name: &str) -> Option<usize> {
        self.spec.config.get(name)?.trim().parse().ok()
    }

    pub(crate) fn create<T: FromClientConfigAndContext<KafkaContext> + Send + Sync + 'static>(
        self: &Arc<Self>,
        config: &ClientConfig,
        on_rebalance: Option<OnRebalance>,
        client_of: fn(&T) -> &Client<KafkaContext>,
    ) -> Result<Arc<T>, Fault> {
        let context = KafkaContext { connection: self.clone(), on_rebalance };
        let created = Arc::new(config.create_with_context(context).map_err(faults::of_start)?);
        bearer::keep_logged_in(&created, client_of);
        Ok(created)
    }

    /// A request that could not be sent only times out, so the connection's own error is the better explanation.
    pub(crate) fn explain(&self, doing: &str, code: RDKafkaErrorCode) -> Fault {
        let fault = faults::of_request(&self.spec, &self.group_id, doing, code);
        if fault.reason != Reason::BrokerUnreachable {
            return fault;
        }
        let diagnosed = || self.diagnosis.lock().fault(&self.spec, Instant::now());
        self.bearer.as_ref().and_then(|bearer| bearer.token().err()).or_else(diagnosed).unwrap_or(fault)
    }

    /// For an error code of Kafka's protocol.
    pub(crate) fn explain_code(&self, doing: &str, code: i16) -> Fault {
        self.explain(doing, RDKafkaRespErr::try_from(i32::from(code)).map_or(RDKafkaErrorCode::Unknown, Into::into))
    }

    pub(crate) fn explain_error(&self, doing: &str, error: &KafkaError) -> Fault {
        self.explain(doing, error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail))
    }

    /// Kafka has taken these settings, though perhaps with other Secrets.
    pub fn note_answer(&self) {
        self.diagnosis.lock().note_answer();
    }

    fn note_failure(self: &Arc<Self>, line: &str) {
        let Some((address, symptom)) = Symptom::read(line) else { return };
        let is_unclear = match symptom {
            // OpenSSL does not say what is wrong with a certificate.
            Symptom::Server(TlsError::BadCertificate) => true,
            // A listener that expects TLS, or a load balancer with nothing behind it.
            Symptom::HungUpOnGreeting => !security::uses_tls(&self.spec) && !self.diagnosis.lock().has_answered(),
            _ => false,
        };
        if !is_unclear {
            return self.diagnosis.lock().note(address, symptom, Instant::now());
        }
        if self.is_inspecting.swap(true, Ordering::Relaxed) {
            return;
        }
        let (connection, address) = (self.clone(), address.to_owned());
        spawn("kafka-inspect", move || {
            let found = match symptom {
                Symptom::HungUpOnGreeting => tls::is_spoken_at(&address).then_some(Symptom::TlsExpected),
                _ => TlsError::inspect(&address, connection.config.get(security::AUTHORITIES)).map(Symptom::Server),
            };
            connection.diagnosis.lock().note(&address, found.unwrap_or(symptom), Instant::now());
            connection.is_inspecting.store(false, Ordering::Relaxed);
        });
    }
}

pub(crate) type OnRebalance =
    Box<dyn Fn(&BaseConsumer<KafkaContext>, RDKafkaRespErr, &TopicPartitionList) + Send + Sync>;

pub(crate) struct KafkaContext {
    connection: Arc<Connection>,
    on_rebalance: Option<OnRebalance>,
}

impl ClientContext for KafkaContext {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, text: &str) {
        if facility == "FAIL" {
            // The grave ones also arrive as errors, which are logged there.
            tracing::debug!(text, "a connection to Kafka failed");
            self.connection.note_failure(text);
        } else if level as i32 <= RDKafkaLogLevel::Warning as i32 {
            tracing::warn!(facility, text, "Kafka client");
        }
    }

    fn error(&self, error: KafkaError, text: &str) {
        let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail);
        if code != RDKafkaErrorCode::AllBrokersDown {
            tracing::warn!(%code, text, "Kafka client");
        }
    }
}

impl ConsumerContext for KafkaContext {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, change: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        if let Some(on_rebalance) = &self.on_rebalance {
            on_rebalance(consumer, change, partitions);
        }
    }
}
