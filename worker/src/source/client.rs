//! What all Kafka clients of a worker have in common.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, ClientContext, TopicPartitionList};
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_api::spec::Kafka;

use super::faults;
use crate::fault::Fault;
use crate::lock;

/// How long a connection error explains the timeouts that follow it.
const EXPLAINS_FOR: Duration = Duration::from_secs(30);

pub struct Connection {
    pub(super) spec: Kafka,
    pub(super) group_id: String,
    /// The same for all workers of a sink and for nobody else, which is how strangers in the group are told apart.
    pub(super) client_id: String,
    config: ClientConfig,
    last_error: Mutex<Option<(Instant, Fault)>>,
}

impl Connection {
    pub fn new(sink: &S3Sink) -> Arc<Self> {
        let (spec, s3) = (sink.spec.kafka.clone(), &sink.spec.s3);
        let ledger = format!("{}/{}", s3.bucket, s3.state_prefix());
        let client_id = format!("s3sink-{:08x}", crc32fast::hash(ledger.as_bytes()));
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
            .set_log_level(RDKafkaLogLevel::Warning);
        Arc::new(Self { spec, group_id: sink.group_id(), client_id, config, last_error: Mutex::default() })
    }

    pub(super) fn config(&self) -> ClientConfig {
        self.config.clone()
    }

    /// Offsets are committed by the engine alone, and never reset by the client.
    pub(super) fn consumer_config(&self) -> ClientConfig {
        let mut config = self.config();
        config
            .set("group.id", &self.group_id)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error");
        config
    }

    /// A number from `kafka.config`.
    pub(super) fn property(&self, name: &str) -> Option<usize> {
        self.spec.config.get(name)?.trim().parse().ok()
    }

    pub(super) fn create<T: FromClientConfigAndContext<Context>>(
        self: &Arc<Self>,
        config: &ClientConfig,
        on_rebalance: Option<OnRebalance>,
    ) -> Result<T, Fault> {
        config.create_with_context(Context { connection: self.clone(), on_rebalance }).map_err(|error| {
            // The error of a refused property would repeat its value.
            let cause = match error {
                KafkaError::ClientConfig(_, _, property, _) => format!("it does not accept the value of {property}"),
                other => other.to_string(),
            };
            Fault::new(Reason::KafkaError, format!("the Kafka client cannot start: {cause}; check spec.kafka"))
        })
    }

    /// A request that could not be sent only times out, so the connection's own error is the better explanation.
    pub(super) fn explain(&self, doing: &str, code: RDKafkaErrorCode) -> Fault {
        let fault = faults::of_request(self, doing, code);
        match &*lock(&self.last_error) {
            Some((at, cause)) if fault.reason == Reason::BrokerUnreachable && at.elapsed() < EXPLAINS_FOR => {
                cause.clone()
            }
            _ => fault,
        }
    }

    pub(super) fn explain_error(&self, doing: &str, error: &KafkaError) -> Fault {
        self.explain(doing, error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail))
    }
}

pub(super) type OnRebalance = Box<dyn Fn(&BaseConsumer<Context>, RDKafkaRespErr, &TopicPartitionList) + Send + Sync>;

pub(super) struct Context {
    connection: Arc<Connection>,
    on_rebalance: Option<OnRebalance>,
}

impl ClientContext for Context {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, text: &str) {
        // Failures also arrive as errors, which are logged there.
        if facility != "FAIL" {
            tracing::warn!(facility, text, "Kafka client");
        }
    }

    fn error(&self, error: KafkaError, text: &str) {
        let code = error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Fail);
        if code != RDKafkaErrorCode::AllBrokersDown {
            tracing::warn!(%code, text, "Kafka client");
        }
        if let Some(fault) = faults::of_connection(code, text) {
            *lock(&self.connection.last_error) = Some((Instant::now(), fault));
        }
    }
}

impl ConsumerContext for Context {
    fn rebalance(&self, consumer: &BaseConsumer<Self>, change: RDKafkaRespErr, partitions: &mut TopicPartitionList) {
        if let Some(on_rebalance) = &self.on_rebalance {
            on_rebalance(consumer, change, partitions);
        }
    }
}
