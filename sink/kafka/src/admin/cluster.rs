//! Asks for topics and offsets, each leader by itself.
//!
//! librdkafka fails such a question for all partitions when one leader is out of reach, and sends a question about topics
//! to a broker of Kafka's choosing, which may be that one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, MetadataResponse};
use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode;
use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, Offset, PartitionId};
use tokio::runtime::Runtime;

use super::ByPartition;
use crate::connect::{Connection, faults};
use crate::wire::{self, Dialer, Wire, WireError};

/// In place of a time.
pub const LOG_START: i64 = -2;
pub const LOG_END: i64 = -1;

const TIMEOUT: Duration = Duration::from_secs(5);
const BROKERS_TRIED: usize = 3;

/// The callers' threads drive it. They outlive the worker's own runtime, whose timers would then panic.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be made")
});

pub struct Cluster {
    dialer: Dialer,
    /// At most one for each broker and calling thread.
    idle: Mutex<Vec<Wire>>,
    /// Whom to ask for metadata. The first is asked for as long as it answers.
    addresses: Mutex<Vec<String>>,
}

impl Cluster {
    pub fn new(connection: Arc<Connection>) -> Self {
        let addresses = Mutex::new(connection.spec.bootstrap_servers.clone());
        Self { dialer: Dialer::new(connection), idle: Mutex::default(), addresses }
    }

    pub fn metadata(&self, topics: &[&str]) -> Result<MetadataResponse, Fault> {
        let (tries, mut refusal) = (self.addresses.lock().len().min(BROKERS_TRIED), None);
        for _ in 0..tries {
            let address = self.addresses.lock()[0].clone();
            match RUNTIME.block_on(self.ask(&address, async |wire| wire.metadata(topics).await)) {
                Ok(metadata) => {
                    self.note_brokers(&address, &metadata);
                    return Ok(metadata);
                }
                Err(WireError::Network(cause)) => tracing::debug!(address, cause, "asking for topics failed"),
                Err(error) => refusal = Some(error.fault(&format!("the broker at {address}"))),
            }
            self.put_last(&address);
        }
        // librdkafka's clients mostly meet the same failure, and its diagnosis says more.
        let diagnosed = self.dialer.connection.explain("describing topics", RDKafkaErrorCode::BrokerTransportFailure);
        Err(refusal.filter(|_| diagnosed.reason == Reason::BrokerUnreachable).unwrap_or(diagnosed))
    }

    /// A broker that is cut off from its cluster answers too, and only another one can name the newer leaders. If that one
    /// knows more than these `partitions`, it is asked from now on.
    pub fn hear_other_broker(&self, topics: &[&str], partitions: usize, turn: usize) {
        let addresses = self.addresses.lock().clone();
        if let Some(other) = addresses[1..].iter().cycle().nth(turn % addresses.len())
            && let Ok(metadata) = RUNTIME.block_on(self.ask(other, async |wire| wire.metadata(topics).await))
            && metadata.topics.iter().map(|topic| topic.partitions.len()).sum::<usize>() > partitions
        {
            self.addresses.lock().sort_by_key(|address| address != other);
        }
    }

    /// For each partition, the first offset at or after each of the times, if there is one.
    pub fn offsets<const N: usize>(
        &self,
        partitions: &[PartitionId],
        times: [i64; N],
    ) -> Result<ByPartition<[Option<Offset>; N]>, Fault> {
        let wanted = BTreeSet::from_iter(partitions);
        if wanted.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut topics = Vec::from_iter(wanted.iter().map(|id| &*id.topic));
        topics.dedup();
        let metadata = self.metadata(&topics)?;
        let addresses: BTreeMap<_, _> =
            metadata.brokers.iter().map(|it| (it.node_id.0, wire::address_of(it))).collect();
        let (mut answers, mut by_leader) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for topic in &metadata.topics {
            let name: Arc<str> = wire::name_of(topic).into();
            if topic.error_code != 0 {
                let fault = self.dialer.connection.explain_code(&format!("describing {name}"), topic.error_code);
                answers.extend(wanted.iter().filter(|id| id.topic == name).map(|&id| (id.clone(), Err(fault.clone()))));
            }
            for partition in &topic.partitions {
                let Some(&id) = wanted.get(&PartitionId { topic: name.clone(), index: partition.partition_index })
                else {
                    continue;
                };
                if addresses.contains_key(&partition.leader_id.0) {
                    by_leader.entry(partition.leader_id.0).or_default().push((id, partition.leader_epoch));
                } else {
                    answers.insert(id.clone(), Err(faults::no_leader(id)));
                }
            }
        }
        let asking = by_leader.iter().map(async |(leader, led)| {
            let address = &addresses[leader];
            self.ask(address, async |wire| self.list(wire, led, times).await).await.unwrap_or_else(|error| {
                let fault = error.fault(&format!("the broker {leader} at {address}"));
                led.iter().map(|&(id, _)| (id.clone(), Err(fault.clone()))).collect()
            })
        });
        answers.extend(RUNTIME.block_on(futures::future::join_all(asking)).into_iter().flatten());
        Ok(answers)
    }

    async fn list<const N: usize>(
        &self,
        wire: &mut Wire,
        led: &[(&PartitionId, i32)],
        times: [i64; N],
    ) -> Result<ByPartition<[Option<Offset>; N]>, WireError> {
        let version = wire.version::<ListOffsetsRequest>(1..=6)?;
        let mut answers: ByPartition<_> = led.iter().map(|&(id, _)| (id.clone(), Ok([None; N]))).collect();
        for (position, time) in times.into_iter().enumerate() {
            let partition = |&(id, epoch): &(&PartitionId, i32)| {
                let partition = ListOffsetsPartition::default().with_partition_index(id.index).with_timestamp(time);
                partition.with_current_leader_epoch(if version >= 4 { epoch } else { -1 })
            };
            let topics = led.chunk_by(|a, b| a.0.topic == b.0.topic).map(|run| {
                let topic = ListOffsetsTopic::default().with_name(wire::topic_name(&run[0].0.topic));
                topic.with_partitions(run.iter().map(partition).collect())
            });
            // Uncommitted records count, so that a log's end is its high watermark, as lag tools show it.
            let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics.collect());
            for topic in wire.call(version, &request).await?.topics {
                let name: Arc<str> = topic.name.as_str().into();
                for found in topic.partitions {
                    let id = PartitionId { topic: name.clone(), index: found.partition_index };
                    match (answers.get_mut(&id), found.error_code) {
                        (Some(Ok(offsets)), 0) => {
                            offsets[position] = (found.offset >= 0).then_some(Offset(found.offset))
                        }
                        (Some(answer), code) if answer.is_ok() => {
                            *answer =
                                Err(self.dialer.connection.explain_code(&format!("listing offsets of {id}"), code));
                        }
                        _ => {}
                    }
                }
            }
        }
        Ok(answers)
    }

    async fn ask<T>(
        &self,
        address: &str,
        question: impl AsyncFn(&mut Wire) -> Result<T, WireError>,
    ) -> Result<T, WireError> {
        let ask_and_keep = async |mut wire| {
            let answer = question(&mut wire).await?;
            self.idle.lock().push(wire);
            Ok(answer)
        };
        let kept = {
            let mut idle = self.idle.lock();
            idle.retain(|wire| !wire.is_due_for_renewal());
            idle.iter().rposition(|wire| wire.address == address).map(|at| idle.remove(at))
        };
        wire::within(TIMEOUT, async {
            // The broker may have closed it while it was idle.
            if let Some(wire) = kept
                && let Ok(answer) = ask_and_keep(wire).await
            {
                return Ok(answer);
            }
            ask_and_keep(self.dialer.dial(address).await?).await
        })
        .await
    }

    /// The bootstrap servers stay among them, for when every broker has moved.
    fn note_brokers(&self, asked: &str, metadata: &MetadataResponse) {
        let listed = metadata.brokers.iter().map(wire::address_of);
        let current: BTreeSet<_> =
            listed.chain(self.dialer.connection.spec.bootstrap_servers.iter().cloned()).collect();
        let mut addresses = self.addresses.lock();
        addresses.retain(|address| address == asked || current.contains(address));
        let new: Vec<_> = current.iter().filter(|address| !addresses.contains(address)).cloned().collect();
        addresses.extend(new);
        self.idle.lock().retain(|wire| addresses.contains(&wire.address));
    }

    fn put_last(&self, failed: &str) {
        self.addresses.lock().sort_by_key(|address| address == failed);
    }
}
