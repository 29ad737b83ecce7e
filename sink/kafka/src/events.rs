//! What the Kafka clients' threads tell the engine's thread.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Duration;

use s3sink_engine::{Event, Reply, Ticket};
use s3sink_ledger::{Fault, PartitionId};

pub enum KafkaEvent {
    /// For the engine as it is.
    Engine(Event),
    Assigned(Vec<PartitionId>),
    /// `released` is to be dropped when the engine has let go of them all.
    Revoked {
        partitions: Vec<PartitionId>,
        grace: Duration,
        released: Sender<()>,
    },
    /// A Kafka client cannot be used any more.
    Broken(String),
}

#[derive(Clone)]
pub struct EventSender(Arc<dyn Fn(KafkaEvent) + Send + Sync>);

impl EventSender {
    /// `send` must not block, and must keep the order of events.
    pub fn new(send: impl Fn(KafkaEvent) + Send + Sync + 'static) -> Self {
        Self(Arc::new(send))
    }

    pub(crate) fn send(&self, event: KafkaEvent) {
        (self.0)(event);
    }

    pub(crate) fn reply(&self, ticket: Ticket, result: Result<Reply, Fault>) {
        self.send(KafkaEvent::Engine(Event::Reply(ticket, result)));
    }
}
