//! Kafka's error codes, in words that say what to do.

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use s3sink_api::report::Reason;
use s3sink_api::spec::Kafka;
use s3sink_ledger::{Fault, PartitionId};

use super::security;

/// `doing` continues "while …".
pub fn of_request(spec: &Kafka, group_id: &str, doing: &str, code: Code) -> Fault {
    let (reason, message) = match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicId => (
            Reason::UnknownTopic,
            format!("Kafka has no such topic or partition, while {doing}; create it, or correct spec.kafka.topics"),
        ),
        Code::TopicAuthorizationFailed if security::uses_msk(spec) => (
            Reason::KafkaAuthorizationFailed,
            format!("MSK denied access while {doing}; allow kafka-cluster:DescribeTopic and ReadData on the topic"),
        ),
        Code::GroupAuthorizationFailed if security::uses_msk(spec) => (
            Reason::KafkaAuthorizationFailed,
            format!(
                "MSK denied access to the group {group_id:?}; allow kafka-cluster:DescribeGroup and AlterGroup on it"
            ),
        ),
        Code::TopicAuthorizationFailed => (
            Reason::KafkaAuthorizationFailed,
            format!("Kafka denied access while {doing}; grant this user Read and Describe on the topic"),
        ),
        Code::GroupAuthorizationFailed => (
            Reason::KafkaAuthorizationFailed,
            format!("Kafka denied access to the group {group_id:?}; grant this user Read on it"),
        ),
        Code::OperationTimedOut
        | Code::TimedOutQueue
        | Code::BrokerTransportFailure
        | Code::AllBrokersDown
        | Code::Resolve
        | Code::Authentication
        | Code::SSL
        | Code::WaitingForCoordinator
        | Code::RequestTimedOut => (
            Reason::BrokerUnreachable,
            format!(
                "Kafka does not answer at {}; check spec.kafka.bootstrapServers, that the brokers are up, and the network between",
                spec.bootstrap_servers.join(",")
            ),
        ),
        _ => (
            Reason::KafkaError,
            format!(
                "Kafka gave the error {code} while {doing}; the worker keeps trying, see the brokers' logs if it lasts"
            ),
        ),
    };
    Fault::new(reason, message)
}

pub fn no_leader(partition: &PartitionId) -> Fault {
    let message = format!("{partition} has no leader; bring back a broker that has one of its in-sync replicas");
    Fault::new(Reason::BrokerUnreachable, message)
}

/// Why a client could not be made.
pub fn of_start(error: KafkaError) -> Fault {
    let cause = match error {
        KafkaError::ClientCreation(text) if text.contains("ssl.key.pem") || text.contains("Private key check") => {
            let message = "spec.kafka.tls.key is damaged, or is not the key of spec.kafka.tls.certificate; \
                           take both from the same Secret";
            return Fault::new(Reason::KafkaTlsFailed, message);
        }
        KafkaError::ClientCreation(text) if text.contains("ssl.") => {
            return Fault::new(Reason::KafkaTlsFailed, format!("{text}; replace that certificate in spec.kafka.tls"));
        }
        // The error of a refused property would repeat its value.
        KafkaError::ClientConfig(_, _, property, _) => format!("it does not accept the value of {property}"),
        other => other.to_string(),
    };
    Fault::new(Reason::KafkaError, format!("the Kafka client cannot start: {cause}; check spec.kafka"))
}

/// Whether the same request may well succeed a moment later.
pub fn is_passing(fault: &Fault) -> bool {
    matches!(fault.reason, Reason::BrokerUnreachable | Reason::KafkaError)
}
