//! The worker's place in the consumer group.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use s3sink_api::report::Reason;

use super::Lookup;
use super::client::{Connection, Context};
use super::group::GroupWatch;
use crate::engine::PartitionId;
use crate::fault::Fault;
use crate::lock;
use crate::runtime::{Mailbox, Message, spawn};
use crate::status::Board;

/// How long a rebalance waits for this worker to publish what it has collected.
const REVOKE_GRACE: Duration = Duration::from_secs(15);

pub struct Member {
    pub lookup: Lookup,
    shared: Arc<Shared>,
    left: mpsc::Receiver<()>,
}

#[derive(Default)]
pub(super) struct Shared {
    /// The topics to subscribe to. None while the worker must stay out of the group.
    pub topics: Mutex<Vec<String>>,
    pub group: GroupWatch,
    pub is_leaving: AtomicBool,
    /// The last assignment came while a stranger was in the group, and was not passed on.
    is_withheld: AtomicBool,
}

impl Member {
    pub fn join(connection: Arc<Connection>, mailbox: Mailbox, board: &Arc<Board>) -> Result<Self, Fault> {
        let shared = Arc::new(Shared::default());
        let rebalancer =
            Rebalancer { connection: connection.clone(), mailbox: mailbox.clone(), shared: shared.clone() };
        let on_rebalance = move |consumer: &_, change, partitions: &_| rebalancer.serve(consumer, change, partitions);
        let lookup = Lookup::new(connection, Some(Box::new(on_rebalance)))?;
        let (has_left, left) = mpsc::channel();
        spawn("kafka-member", {
            let (lookup, shared, board) = (lookup.clone(), shared.clone(), board.clone());
            move || {
                take_part(&lookup, &shared, &mailbox, &board);
                let _ = has_left.send(());
            }
        });
        Ok(Self { lookup, shared, left })
    }

    pub(super) fn shared(&self) -> Arc<Shared> {
        self.shared.clone()
    }

    /// Says goodbye, so that the others need not wait for the session to time out.
    pub fn leave(self, patience: Duration) {
        self.shared.is_leaving.store(true, Ordering::Relaxed);
        let _ = self.left.recv_timeout(patience);
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.shared.is_leaving.store(true, Ordering::Relaxed);
    }
}

fn take_part(lookup: &Lookup, shared: &Shared, mailbox: &Mailbox, board: &Arc<Board>) {
    let consumer = &lookup.consumer;
    let mut subscribed = Vec::new();
    let mut refusal = board.trouble();
    while !shared.is_leaving.load(Ordering::Relaxed) {
        // Leaving and joining again is the way to be given those partitions anew.
        if shared.is_withheld.swap(false, Ordering::Relaxed) {
            lock(&shared.topics).clear();
        }
        let wanted = lock(&shared.topics).clone();
        if wanted != subscribed {
            if wanted.is_empty() {
                consumer.unsubscribe();
            } else if let Err(error) = consumer.subscribe(&wanted.iter().map(String::as_str).collect::<Vec<_>>()) {
                tracing::warn!(%error, "cannot subscribe");
            }
            subscribed = wanted;
        }
        match consumer.poll(Duration::from_millis(100)) {
            Some(Err(KafkaError::MessageConsumptionFatal(code))) => mailbox.send(Message::Broken(code.to_string())),
            Some(Err(KafkaError::MessageConsumption(code))) if is_refusal(code) => {
                let fix =
                    "check session.timeout.ms in kafka.config against the brokers' limits, and who else uses the group";
                refusal.raise(&Fault::new(
                    Reason::KafkaError,
                    format!("Kafka does not let the worker into its group: {code}; {fix}"),
                ));
            }
            Some(Err(KafkaError::MessageConsumption(code @ RDKafkaErrorCode::GroupAuthorizationFailed))) => {
                refusal.raise(&lookup.connection.explain("joining the group", code));
            }
            _ => refusal.clear_if_older_than(Duration::from_secs(15)),
        }
    }
    if consumer.close_queue().is_ok() {
        while !consumer.closed() {
            consumer.poll(Duration::from_millis(10));
        }
    }
}

fn is_refusal(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::*;
    matches!(code, InvalidSessionTimeout | InconsistentGroupProtocol | GroupMaxSizeReached | InvalidGroupId)
}

struct Rebalancer {
    connection: Arc<Connection>,
    mailbox: Mailbox,
    shared: Arc<Shared>,
}

impl Rebalancer {
    /// librdkafka tracks what the group gave this member by itself, so it is told to fetch nothing.
    fn serve(&self, consumer: &BaseConsumer<Context>, change: RDKafkaRespErr, list: &TopicPartitionList) {
        let id = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| PartitionId {
            topic: element.topic().into(),
            index: element.partition(),
        };
        let partitions: Vec<_> = list.elements().iter().map(id).collect();
        let nothing = TopicPartitionList::new();
        let outcome = if change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            if !partitions.is_empty() {
                self.assign(consumer, partitions);
            }
            consumer.incremental_assign(&nothing)
        } else {
            self.revoke(partitions, consumer.assignment_lost());
            consumer.incremental_unassign(&nothing)
        };
        if let Err(error) = outcome {
            tracing::warn!(%error, "cannot acknowledge a rebalance");
        }
    }

    fn assign(&self, consumer: &BaseConsumer<Context>, partitions: Vec<PartitionId>) {
        if matches!(self.shared.group.stranger(&self.connection, consumer, &[]), Ok(Some(_))) {
            self.shared.is_withheld.store(true, Ordering::Relaxed);
        } else {
            tracing::info!(partitions = partitions.len(), "assigned");
            self.mailbox.send(Message::Assigned(partitions));
        }
    }

    fn revoke(&self, partitions: Vec<PartitionId>, is_lost: bool) {
        tracing::info!(partitions = partitions.len(), is_lost, "revoked");
        let poll_interval_ms = self.connection.property("max.poll.interval.ms").map_or(u64::MAX, |ms| ms as u64);
        let grace =
            if is_lost { Duration::ZERO } else { REVOKE_GRACE.min(Duration::from_millis(poll_interval_ms / 2)) };
        let (released, wait) = mpsc::channel();
        self.mailbox.send(Message::Revoked { partitions, grace, released });
        let _ = wait.recv_timeout(grace + Duration::from_secs(1));
    }
}
