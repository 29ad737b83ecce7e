//! The ways in which a partition drops what it holds and recovers again. The process goes on.

use s3sink_api::report::Reason;
use s3sink_ledger::{Contents, Fault, Offset, PartitionId, Position, Shortfall, TopicId};

use crate::message::LogState;
use crate::stop::Stop;

#[derive(Clone)]
pub(crate) enum Restart {
    /// Nothing has failed: what the partition knew is out of date, or it is being handed over.
    Afresh,
    /// A replay is done.
    Replayed(ReplayOutcome),
    /// A replay does not fit in memory beside others. It is made again once it can lead.
    ReplayCrowdedOut,
    /// A replay of the entry with this token found other records than declared. It is made once more before that counts.
    ReplayDiffered(String),
    /// The fault is waited out.
    Wait(Fault),
    Stop(Stop),
}

impl From<Fault> for Restart {
    fn from(fault: Fault) -> Self {
        if Stop::is_caused_by(&fault) { Self::Stop(Stop { offset: None, fault }) } else { Self::Wait(fault) }
    }
}

impl From<Stop> for Restart {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl Restart {
    pub fn no_topic_id(topic: &str) -> Self {
        let message = format!(
            "Kafka gives no id for {topic}, which has had one; that passes once all brokers use protocol 2.8 or later; \
             if this is another cluster, give the sink a new s3.prefix"
        );
        Self::Wait(Fault::new(Reason::KafkaError, message))
    }

    pub fn silent_replay(partition: &PartitionId, offset: Offset) -> Self {
        let message = format!(
            "Kafka does not deliver {partition} from offset {offset}, which an unfinished batch needs; \
             check that the worker can reach that partition's leader"
        );
        Self::Wait(Fault::new(Reason::NoProgress, message))
    }
}

/// What a partition carries into its next recovery, because neither Kafka nor the ledger would tell it again.
#[derive(Clone, Default)]
pub(crate) struct RecoveryHints {
    /// With the start of the partition's range in that entry.
    pub replayed: Option<(ReplayOutcome, Offset)>,
    /// An offset that a topic's log did not have. Unless retention explains that, the log was cut.
    pub missed: Option<(TopicId, Offset)>,
    /// Its replay did not fit in memory beside others.
    pub must_lead: bool,
    /// The token of an entry of which one replay has found other records than declared.
    pub differing_token: Option<String>,
    /// Replays that Kafka gave nothing. Each doubles the patience, so that a long run of aborted records is passed in the end.
    pub silent_replays: u32,
    /// Where the partition's own ledger was closed, and for which id of the topic.
    pub closed: Option<(TopicId, Position)>,
    /// The topic's ledger is under this id, so the partition's own cannot be under none.
    pub begun_with_id: Option<TopicId>,
}

impl RecoveryHints {
    /// Whether the worker saw this log cut, though it may have grown again.
    pub fn saw_cut(&self, log: &LogState) -> bool {
        self.missed
            .as_ref()
            .is_some_and(|(id, offset)| (*id == log.topic_id || id.is_unknown()) && *offset >= log.start)
    }
}

/// What the replay of an entry could not restore.
#[derive(Clone)]
pub(crate) struct ReplayOutcome {
    /// With the number, it tells the entry from those of the topic's other lives.
    pub topic_id: TopicId,
    pub entry: u64,
    pub shortfall: Vec<Shortfall>,
    /// Only one of the partitions that waited for the entry is left with these to count.
    pub lost_records: u64,
}

impl ReplayOutcome {
    pub fn new(topic_id: TopicId, entry: u64) -> Self {
        Self { topic_id, entry, shortfall: Vec::new(), lost_records: 0 }
    }

    /// The entry's `object` has only so many `records`.
    pub fn note_short(&mut self, entry: &Contents, object: usize, records: u64) {
        let declared = &entry.objects[object];
        self.shortfall.push(Shortfall { object, records });
        if declared.holds_own_records() {
            self.lost_records = self.lost_records.saturating_add(declared.records - records);
        }
    }

    pub fn sorted(mut self) -> Self {
        self.shortfall.sort_by_key(|short| short.object);
        self
    }
}
