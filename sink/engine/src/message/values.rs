//! The values that requests and replies carry.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use s3sink_ledger::{Offset, PartitionId, TopicId};

#[derive(Clone, Debug)]
pub struct LogState {
    pub topic_id: TopicId,
    pub start: Offset,
    pub end: Offset,
    /// The group's offset and its metadata.
    pub committed: Option<(Offset, String)>,
}

#[derive(Clone, Debug)]
pub struct HighWatermarks {
    pub topic_id: TopicId,
    /// Open transactions included. A partition whose leader did not answer is left out.
    pub ends: BTreeMap<i32, Offset>,
    /// How many the topic has, counted afterwards.
    pub partitions: i32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartAt {
    /// The first record at or after this time, or else the log's end.
    Time(i64),
    /// No offsets, but a fault if the group has none either.
    Committed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    pub partition: PartitionId,
    pub offset: Offset,
    pub metadata: String,
}

#[derive(Clone, Debug)]
pub struct Listed {
    pub key: String,
    pub size: usize,
    /// When it was written, by the store's clock.
    pub modified_ms: Option<i64>,
}

/// A ledger whose old entries are to be deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Pruning {
    pub folder: String,
    /// That of its prune files.
    pub marks: String,
    pub retention: Duration,
    /// The entries that are kept however old they are.
    pub unfinished: Vec<u64>,
    /// So are those from this one on.
    pub end: u64,
}

#[derive(Clone, Debug)]
pub struct File {
    pub key: String,
    pub bytes: Bytes,
}

#[derive(Clone, Debug)]
pub struct Target {
    pub key: String,
    pub token: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UploadId(pub(crate) u64);

/// What is at an object's key.
#[derive(Clone, Debug, PartialEq)]
pub enum Found {
    Nothing,
    /// An object, with its token if it has one.
    Object(Option<String>),
}

impl Found {
    pub fn has_token(&self, token: &str) -> bool {
        matches!(self, Self::Object(Some(found)) if found == token)
    }
}

/// Of creating one of the ledger's files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CreateOutcome {
    /// The key has these very bytes now.
    Created,
    /// The key has other bytes.
    Taken,
}

/// Of creating a data object.
#[derive(Clone, Debug, PartialEq)]
pub enum PutOutcome {
    Created,
    /// With what is at its key instead.
    NotCreated(Found),
}
