//! What the engine asks of others. Each request has a [`Responder`], whose type says what the reply must hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use s3sink_ledger::{Offset, PartitionId, TopicEnds, TopicId};

use super::reply::Responder;
use super::values::{
    Commit, CreateOutcome, File, Found, HighWatermarks, Listed, LogState, PutOutcome, StartAt, Target, UploadId,
};
use crate::buffer::{DeadLetters, Job, JobOutput};

pub enum Request {
    Work(Job, Responder<JobOutput>),
    Kafka(KafkaRequest),
    Store(StoreRequest),
    /// Gives the first entry of this ledger that the topic's table has not taken, as of after this request was made.
    Table(Arc<str>, TopicId, Responder<u64>),
}

pub enum KafkaRequest {
    Log(PartitionId, Responder<LogState>),
    /// The id must be read after this request was made.
    TopicId(Arc<str>, Responder<TopicId>),
    /// Gives an offset for each partition of a topic that does not begin at its first record.
    Start(Arc<str>, StartAt, Responder<BTreeMap<i32, Offset>>),
    /// Gives the ends of those of the sink's topics that exist at its first start.
    Ends(Responder<BTreeMap<String, TopicEnds>>),
    /// Gives how many members a consumer group has.
    Members(String, Responder<usize>),
    /// Gives the high watermarks of these partitions of a topic, as they are after this request was made.
    HighWatermarks(Arc<str>, Vec<i32>, Responder<HighWatermarks>),
    Commit(Commit, Responder<()>),
    /// Is done once the dead-letter topic has them all.
    Forward(DeadLetters, Responder<()>),
}

/// Every write is create-only.
pub enum StoreRequest {
    /// Gives the first file under a prefix.
    FindFirst {
        prefix: String,
        responder: Responder<Option<Listed>>,
    },
    /// Gives the next keys under a prefix, up to 1,000, and none only at the end.
    ListAfter {
        prefix: String,
        after: String,
        responder: Responder<Vec<String>>,
    },
    Read {
        key: String,
        responder: Responder<Option<File>>,
    },
    /// Gives a file's first so many bytes.
    ReadStart {
        key: String,
        bytes: usize,
        responder: Responder<Option<File>>,
    },
    Create {
        key: String,
        bytes: Bytes,
        responder: Responder<CreateOutcome>,
    },
    ReadToken {
        key: String,
        responder: Responder<Found>,
    },
    Put {
        target: Target,
        body: Vec<Bytes>,
        responder: Responder<PutOutcome>,
    },
    /// Parts are numbered from 1, and the first to arrive begins the upload.
    UploadPart {
        target: Target,
        upload: UploadId,
        number: u32,
        body: Vec<Bytes>,
        responder: Responder<()>,
    },
    /// For an upload whose parts are all done. The upload is over whatever the outcome.
    Complete {
        target: Target,
        upload: UploadId,
        responder: Responder<PutOutcome>,
    },
}
