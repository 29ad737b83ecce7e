//! What goes into the engine and what comes out. No type here belongs to a Kafka or S3 client.

mod reply;
mod request;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::layout::TableLayout;
use s3sink_api::spec::Isolation;
use s3sink_format::record::Chunk;
use s3sink_ledger::{Fault, Offset, PartitionId, TopicId};

pub(crate) use self::reply::{
    Answer, Attempt, BatchAnswer, BatchId, ChainAnswer, ChainSerial, ClaimAnswer, FirstStartAnswer, LookupAnswer,
    MarkingAnswer, RepairAnswer,
};
pub use self::reply::{Reply, Responder, Ticket};
pub use self::request::{KafkaRequest, Request, StoreRequest};
pub use self::values::{
    Commit, CreateOutcome, File, Found, HighWatermarks, Listed, LogState, Pruning, PutOutcome, StartAt, Target,
    UploadId,
};

pub enum Event {
    Assigned(Vec<PartitionId>),
    /// Publish what can be within `grace`, and drop the rest.
    Revoked {
        partitions: Vec<PartitionId>,
        grace: Duration,
    },
    Input(StreamId, Input),
    Reply(Ticket, Result<Reply, Fault>),
    /// The ids that these topics have now.
    TopicsSeen(BTreeMap<Arc<str>, TopicId>),
    /// A topic that was seen before does not exist any more.
    TopicGone(Arc<str>),
    /// Where the logs of owned partitions end now.
    LogEnds(BTreeMap<PartitionId, Offset>),
    /// What new batches of this topic are written for. With `None` it is not read.
    Table(Arc<str>, Option<TableLayout>),
    /// The memory that the process really occupies.
    Resident(usize),
}

pub enum Command {
    /// Must be answered with exactly one [`Event::Reply`].
    Request(Ticket, Request),
    Read(Read),
    StopReading(Lane, PartitionId),
    Abort(UploadId),
    /// Abort uploads to this key that a dead worker left. The object exists, so they can never complete.
    Sweep(String),
    /// Comes only after this worker has added to that ledger, so the ledger is this sink's.
    Prune(Pruning),
    /// The engine has let go of a revoked partition. `is_settled`: all that it declared is published and committed.
    Released {
        partition: PartitionId,
        is_settled: bool,
    },
}

#[derive(Clone, Debug)]
pub struct Read {
    pub stream: StreamId,
    pub lane: Lane,
    pub partition: PartitionId,
    pub topic_id: TopicId,
    pub from: Offset,
    /// The leader epoch of what was last read before `from`. If the log has diverged from that, the reading ends at once.
    pub last_epoch: Option<i32>,
    pub isolation: Isolation,
    pub with_headers: bool,
}

/// One reading of a partition from one offset. Input from an earlier reading is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct StreamId {
    pub(crate) chain: ChainSerial,
    pub(crate) partition: i32,
    pub(crate) serial: u64,
}

/// Replays have a Kafka client to themselves, so that they can use their entries' isolation and never queue behind
/// other records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Main,
    Replay,
}

/// What a stream delivers, in order.
#[derive(Debug)]
pub enum Input {
    Records(Chunk),
    /// The log ends at this offset for now, and everything before it has been delivered. With the leader epoch there.
    Position(Offset, Option<i32>),
    /// The next offset is not in the log. `cut`: the client saw the log diverge.
    OutOfRange {
        cut: bool,
    },
    /// The partition cannot be read.
    Failed(Fault),
}

impl Input {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Records(chunk) = self { chunk.memory_bytes() } else { 0 }
    }
}
