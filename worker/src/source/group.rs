//! Who else is in the consumer group.

use std::sync::Mutex;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;

use super::client::{Connection, Context};
use super::native;
use crate::fault::Fault;
use crate::lock;

const TIMEOUT: Duration = Duration::from_secs(3);

/// Finds the group's coordinator by asking the brokers in turn. librdkafka can find it too, but then aborts the
/// process when a coordinator comes back just after the request has timed out.
#[derive(Default)]
pub struct GroupWatch {
    coordinator: Mutex<Option<i32>>,
}

impl GroupWatch {
    /// The client id of a member that is not one of this sink's workers. `brokers` are tried after the last coordinator.
    pub fn stranger(
        &self,
        connection: &Connection,
        consumer: &BaseConsumer<Context>,
        brokers: &[i32],
    ) -> Result<Option<String>, Fault> {
        let last = *lock(&self.coordinator);
        let mut error = RDKafkaErrorCode::CoordinatorNotAvailable;
        for broker in last.into_iter().chain(brokers.iter().copied().filter(|&broker| Some(broker) != last)) {
            match native::group_client_ids(consumer.client(), broker, &connection.group_id, TIMEOUT) {
                Ok(members) => {
                    *lock(&self.coordinator) = Some(broker);
                    return Ok(members.into_iter().filter(|client_id| *client_id != connection.client_id).min());
                }
                Err(RDKafkaErrorCode::NotCoordinator) => {}
                Err(code) => error = code,
            }
        }
        Err(connection.explain("describing the group", error))
    }
}
