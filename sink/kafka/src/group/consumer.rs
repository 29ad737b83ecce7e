//! The worker's place in the consumer group.

use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::types::RDKafkaRespErr;
use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, PartitionId};

use crate::admin::{GroupWatch, Lookup};
use crate::connect::{Connection, KafkaContext};
use crate::events::{EventSender, KafkaEvent};
use crate::native;
use crate::observer::KafkaObserver;
use crate::thread::spawn;

/// How long a rebalance waits for this worker to publish what it has collected.
const REVOKE_GRACE: Duration = Duration::from_secs(15);

pub struct GroupConsumer {
    pub lookup: Lookup,
    membership: Arc<Membership>,
    left: mpsc::Receiver<()>,
}

/// What the consumer's thread shares with those that work beside it.
#[derive(Default)]
pub(crate) struct Membership {
    /// The topics to subscribe to. None while the worker must stay out of the group.
    pub topics: Mutex<Vec<String>>,
    pub group: GroupWatch,
    /// How many the group has given this member.
    partitions: AtomicIsize,
    pub is_leaving: AtomicBool,
    is_closing: AtomicBool,
    /// A rebalance was acknowledged while closing. That ends the membership, and one more might never be answered.
    is_ended: AtomicBool,
    /// A topic has more partitions than the group has shared out.
    pub has_grown: AtomicBool,
    /// The last assignment came while a foreign member was in the group, and was not passed on.
    is_withheld: AtomicBool,
}

impl Membership {
    /// Begins to leave the group, unless that has begun.
    fn close(&self, consumer: &BaseConsumer<KafkaContext>) -> KafkaResult<()> {
        if self.is_closing.load(Ordering::Relaxed) {
            return Ok(());
        }
        consumer.close_queue().inspect(|()| self.is_closing.store(true, Ordering::Relaxed))
    }
}

impl GroupConsumer {
    pub fn join(
        connection: Arc<Connection>,
        events: EventSender,
        observer: Arc<dyn KafkaObserver>,
    ) -> Result<Self, Fault> {
        let membership = Arc::new(Membership::default());
        let rebalancer =
            Rebalancer { connection: connection.clone(), events: events.clone(), membership: membership.clone() };
        let on_rebalance = move |consumer: &_, change, partitions: &_| rebalancer.serve(consumer, change, partitions);
        let lookup = Lookup::new(connection, Some(Box::new(on_rebalance)))?;
        let (has_left, left) = mpsc::channel();
        spawn("kafka-member", {
            let (lookup, membership) = (lookup.clone(), membership.clone());
            move || {
                take_part(&lookup, &membership, &events, observer);
                let _ = has_left.send(());
            }
        });
        Ok(Self { lookup, membership, left })
    }

    pub(crate) fn membership(&self) -> Arc<Membership> {
        self.membership.clone()
    }

    /// Says goodbye, so that the others need not wait for the session to time out. `held` is what keeps a rebalance
    /// waiting for this worker, and is dropped once the worker is sure not to join again.
    pub fn leave(self, held: impl Sized, patience: Duration) {
        self.membership.is_leaving.store(true, Ordering::Relaxed);
        drop(held);
        let _ = self.left.recv_timeout(patience);
    }
}

impl Drop for GroupConsumer {
    fn drop(&mut self) {
        self.membership.is_leaving.store(true, Ordering::Relaxed);
    }
}

fn take_part(lookup: &Lookup, membership: &Membership, events: &EventSender, observer: Arc<dyn KafkaObserver>) {
    let consumer = &lookup.consumer;
    let mut subscribed = Vec::new();
    let mut problem = observer.new_problem_slot();
    while !membership.is_leaving.load(Ordering::Relaxed) {
        // Leaving and joining again is the way to be given those partitions anew.
        if membership.is_withheld.swap(false, Ordering::Relaxed) {
            membership.topics.lock().clear();
        }
        let wanted = membership.topics.lock().clone();
        // Subscribing again makes librdkafka look at the partitions now, and not at its next refresh.
        if membership.has_grown.swap(false, Ordering::Relaxed) || wanted != subscribed {
            if wanted.is_empty() {
                consumer.unsubscribe();
            } else if let Err(error) = consumer.subscribe(&wanted.iter().map(String::as_str).collect::<Vec<_>>()) {
                tracing::warn!(%error, "cannot subscribe");
            }
            subscribed = wanted;
        }
        match consumer.poll(Duration::from_millis(100)) {
            Some(Err(KafkaError::MessageConsumptionFatal(code))) => events.send(KafkaEvent::Broken(code.to_string())),
            Some(Err(KafkaError::MessageConsumption(code))) if is_refusal(code) => {
                let fix =
                    "check session.timeout.ms in kafka.config against the brokers' limits, and who else uses the group";
                problem.raise(&Fault::new(
                    Reason::KafkaError,
                    format!("Kafka does not let the worker into its group: {code}; {fix}"),
                ));
            }
            Some(Err(KafkaError::MessageConsumption(code @ RDKafkaErrorCode::GroupAuthorizationFailed))) => {
                problem.raise(&lookup.connection.explain("joining the group", code));
            }
            _ => problem.clear_if_older_than(Duration::from_secs(15)),
        }
    }
    // With no partitions, librdkafka closes without a goodbye. Unsubscribing says one, once no rebalance is under way.
    let is_open = || !membership.is_closing.load(Ordering::Relaxed);
    if is_open() && membership.partitions.load(Ordering::Relaxed) == 0 {
        consumer.unsubscribe();
        while is_open() && native::has_member_id(consumer.client()) {
            consumer.poll(Duration::from_millis(10));
        }
    }
    if membership.close(consumer).is_ok() {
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
    events: EventSender,
    membership: Arc<Membership>,
}

impl Rebalancer {
    /// librdkafka tracks what the group gave this member by itself, so it is told to fetch nothing.
    fn serve(&self, consumer: &BaseConsumer<KafkaContext>, change: RDKafkaRespErr, list: &TopicPartitionList) {
        let id = |element: &rdkafka::topic_partition_list::TopicPartitionListElem<'_>| PartitionId {
            topic: element.topic().into(),
            index: element.partition(),
        };
        let partitions: Vec<_> = list.elements().iter().map(id).collect();
        let is_assigned = change == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        let count = partitions.len() as isize;
        self.membership.partitions.fetch_add(if is_assigned { count } else { -count }, Ordering::Relaxed);
        if !is_assigned {
            self.revoke(partitions, consumer.assignment_lost());
        } else if !partitions.is_empty() {
            self.assign(consumer, partitions);
        }
        // Or else it would join again, and be left a share that takes the group two more rounds to get back.
        let is_closing = self.membership.is_leaving.load(Ordering::Relaxed) && self.membership.close(consumer).is_ok();
        if is_closing && self.membership.is_ended.swap(true, Ordering::Relaxed) {
            return;
        }
        let nothing = TopicPartitionList::new();
        let outcome =
            if is_assigned { consumer.incremental_assign(&nothing) } else { consumer.incremental_unassign(&nothing) };
        if let Err(error) = outcome {
            tracing::warn!(%error, "cannot acknowledge a rebalance");
        }
    }

    fn assign(&self, consumer: &BaseConsumer<KafkaContext>, partitions: Vec<PartitionId>) {
        if matches!(self.membership.group.foreign_member(&self.connection, consumer, &[]), Ok(Some(_))) {
            self.membership.is_withheld.store(true, Ordering::Relaxed);
        } else {
            tracing::info!(partitions = partitions.len(), "assigned");
            self.events.send(KafkaEvent::Assigned(partitions));
        }
    }

    fn revoke(&self, partitions: Vec<PartitionId>, is_lost: bool) {
        tracing::info!(partitions = partitions.len(), is_lost, "revoked");
        let poll_interval_ms = self.connection.property("max.poll.interval.ms").map_or(u64::MAX, |ms| ms as u64);
        let grace =
            if is_lost { Duration::ZERO } else { REVOKE_GRACE.min(Duration::from_millis(poll_interval_ms / 2)) };
        let (released, wait) = mpsc::channel();
        self.events.send(KafkaEvent::Revoked { partitions, grace, released });
        let _ = wait.recv_timeout(grace + Duration::from_secs(1));
    }
}
