//! What goes into the engine and what comes out. No type here belongs to a Kafka or S3 client.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::spec::Isolation;

use super::ledger::TopicId;
use crate::buffer::{DeadLetters, Job, JobOutput};
use crate::fault::Fault;
use crate::record::Chunk;

#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// Never goes back; for durations.
    pub steady_ms: u64,
    /// Since the Unix epoch; for folders, schedules and reports.
    pub wall_ms: i64,
}

impl Time {
    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.wall_ms).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Arc<str>,
    pub index: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}

/// Pairs a reply with its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UploadId(pub(super) u64);

/// One reading of a partition from one offset. Input from an earlier reading is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct StreamId {
    pub(super) owner: u64,
    pub(super) serial: u64,
}

/// A replay has a reader to itself, so that it can use its entry's isolation and never queues behind other records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Main,
    Replay,
}

pub enum Event {
    Assigned(Vec<PartitionId>),
    /// Publish what can be within `grace_ms`, and drop the rest.
    Revoked {
        partitions: Vec<PartitionId>,
        grace_ms: u64,
    },
    Input(StreamId, Input),
    Reply(Ticket, Result<Reply, Fault>),
    /// The id that a topic has now.
    TopicSeen(Arc<str>, TopicId),
    /// The memory that the process really occupies.
    Resident(usize),
}

/// What a stream delivers, in order.
#[derive(Debug)]
pub enum Input {
    Records(Chunk),
    /// The log ends at this offset for now, and everything before it has been delivered.
    Position(i64),
    /// The next offset is not in the log. `cut`: the client saw the log diverge.
    OutOfRange {
        cut: bool,
    },
    /// The partition cannot be read.
    Failed(Fault),
}

pub enum Command {
    /// Must be answered with exactly one [`Event::Reply`].
    Request(Ticket, Request),
    Read(Read),
    StopReading(Lane, PartitionId),
    Abort(UploadId),
    /// Abort uploads to this key that a dead worker left. The object exists, so they can never complete.
    Sweep(String),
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
    pub from: i64,
    pub isolation: Isolation,
    pub with_headers: bool,
}

pub enum Request {
    /// Gives [`Reply::Worked`].
    Work(Job),
    Kafka(KafkaRequest),
    Store(StoreRequest),
}

pub enum KafkaRequest {
    /// Gives [`Reply::Log`].
    Log(PartitionId),
    /// Gives [`Reply::TopicId`], read after this request was made.
    TopicId(Arc<str>),
    /// Gives [`Reply::Start`]: `kafka.start` for each partition of a topic.
    Start(Arc<str>),
    /// Gives [`Reply::Done`].
    Commit(Commit),
    /// Gives [`Reply::Done`] once the dead-letter topic has them all.
    Forward(DeadLetters),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub partition: PartitionId,
    pub offset: i64,
    pub metadata: String,
}

pub enum StoreRequest {
    /// Gives [`Reply::File`]: the first file under a prefix.
    ReadFirst { prefix: String },
    /// Gives [`Reply::File`].
    Read { key: String },
    /// Create-only. Gives [`Reply::Done`], or [`Reply::File`] with what is there already.
    Create { key: String, bytes: Bytes },
    /// Gives [`Reply::Object`].
    ReadToken { key: String },
    /// Create-only. Gives [`Reply::Done`], or [`Reply::Object`] with what is there instead.
    Put { target: Target, body: Vec<Bytes> },
    /// Gives [`Reply::Done`]. Parts are numbered from 1, and the first to arrive begins the upload.
    UploadPart { target: Target, upload: UploadId, number: u32, body: Vec<Bytes> },
    /// Like `Put`, for an upload whose parts are all done. The upload is over whatever the answer.
    Complete { target: Target, upload: UploadId },
}

#[derive(Clone, Debug)]
pub struct Target {
    pub key: String,
    pub token: Arc<str>,
}

pub enum Reply {
    Done,
    Worked(JobOutput),
    Log(LogState),
    TopicId(TopicId),
    Start(BTreeMap<i32, i64>),
    File(Option<File>),
    Object(Found),
}

#[derive(Clone, Debug)]
pub struct LogState {
    pub topic_id: TopicId,
    pub start: i64,
    pub end: i64,
    /// The group's offset and its metadata.
    pub committed: Option<(i64, String)>,
}

#[derive(Clone, Debug)]
pub struct File {
    pub key: String,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Nothing,
    /// An object, with its token if it has one.
    Object(Option<String>),
}

impl Input {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Records(chunk) = self { chunk.memory_bytes() } else { 0 }
    }
}
