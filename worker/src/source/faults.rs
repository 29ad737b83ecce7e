//! Kafka's error codes, in words that say what to do.

use rdkafka::error::RDKafkaErrorCode as Code;
use s3sink_api::report::Reason;

use super::Connection;
use crate::fault::Fault;

/// `doing` continues "while …".
pub fn of_request(connection: &Connection, doing: &str, code: Code) -> Fault {
    let (reason, message) = match code {
        Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition | Code::UnknownTopicId => (
            Reason::UnknownTopic,
            format!("Kafka has no such topic or partition, while {doing}; create it, or correct spec.kafka.topics"),
        ),
        Code::TopicAuthorizationFailed => (
            Reason::KafkaAuthorizationFailed,
            format!("Kafka denied access while {doing}; grant this user Read and Describe on the topic"),
        ),
        Code::GroupAuthorizationFailed => (
            Reason::KafkaAuthorizationFailed,
            format!("Kafka denied access to the group {:?}; grant this user Read on it", connection.group_id),
        ),
        Code::OperationTimedOut
        | Code::TimedOutQueue
        | Code::BrokerTransportFailure
        | Code::AllBrokersDown
        | Code::Resolve
        | Code::WaitingForCoordinator
        | Code::RequestTimedOut => (
            Reason::BrokerUnreachable,
            format!(
                "Kafka does not answer at {}; check spec.kafka.bootstrapServers, that the brokers are up, and the network between",
                connection.spec.bootstrap_servers.join(",")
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

/// A connection error that says more than "unreachable".
pub fn of_connection(code: Code, text: &str) -> Option<Fault> {
    match code {
        Code::Authentication | Code::SaslAuthenticationFailed => Some(Fault::new(
            Reason::KafkaAuthenticationFailed,
            "Kafka refused the login; check the user name and password",
        )),
        Code::SSL => Some(Fault::new(Reason::KafkaTlsFailed, format!("TLS to Kafka failed: {text}"))),
        _ => None,
    }
}

/// Whether the same request may well succeed a moment later.
pub fn is_passing(fault: &Fault) -> bool {
    matches!(fault.reason, Reason::BrokerUnreachable | Reason::KafkaError)
}
