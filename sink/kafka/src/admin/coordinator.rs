//! Who else is in the consumer group.

use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use s3sink_api::report::Reason;
use s3sink_ledger::Fault;

use crate::connect::{Connection, KafkaContext};
use crate::native;

const TIMEOUT: Duration = Duration::from_secs(3);

/// Finds the group's coordinator by asking the brokers in turn. librdkafka can find it too, but then aborts the
/// process when a coordinator comes back just after the request has timed out.
#[derive(Default)]
pub struct GroupWatch {
    coordinator: Mutex<Option<i32>>,
}

impl GroupWatch {
    /// The client id of a member that is not one of this sink's workers.
    pub fn foreign_member(
        &self,
        connection: &Connection,
        consumer: &BaseConsumer<KafkaContext>,
        brokers: &[i32],
    ) -> Result<Option<String>, Fault> {
        let members = self.members(&connection.group_id, connection, consumer, brokers)?;
        Ok(members.into_iter().filter(|client_id| *client_id != connection.client_id).min())
    }

    /// The client ids of a group's members. `brokers` are tried after the last coordinator.
    pub fn members(
        &self,
        group_id: &str,
        connection: &Connection,
        consumer: &BaseConsumer<KafkaContext>,
        brokers: &[i32],
    ) -> Result<Vec<String>, Fault> {
        let last = *self.coordinator.lock();
        let mut error = RDKafkaErrorCode::CoordinatorNotAvailable;
        for broker in last.into_iter().chain(brokers.iter().copied().filter(|&broker| Some(broker) != last)) {
            match native::group_client_ids(consumer.client(), broker, group_id, TIMEOUT) {
                Ok(members) => {
                    *self.coordinator.lock() = Some(broker);
                    return Ok(members);
                }
                Err(RDKafkaErrorCode::NotCoordinator) => {}
                Err(RDKafkaErrorCode::GroupAuthorizationFailed) if group_id != connection.group_id => {
                    let message = format!(
                        "Kafka denied access to the group {group_id:?} of s3.adopt; grant this user Describe on it"
                    );
                    return Err(Fault::new(Reason::KafkaAuthorizationFailed, message));
                }
                Err(code) => error = code,
            }
        }
        Err(connection.explain("describing the group", error))
    }
}
