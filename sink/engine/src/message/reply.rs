//! How a reply finds its way back to the part of the engine that asked.

use std::collections::BTreeMap;

use s3sink_ledger::{Offset, TopicEnds, TopicId};

use super::values::{CreateOutcome, File, Found, Listed, LogState, PutOutcome};
use crate::buffer::JobOutput;
use crate::time::Time;

/// Pairs a reply with its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub(crate) u64);

/// The only way to make a [`Reply`], so that no request can get one of the wrong kind.
pub struct Responder<T>(Box<dyn Fn(T) -> Answer + Send + Sync>);

impl<T> Responder<T> {
    pub(crate) fn new(answer: impl Fn(T) -> Answer + Send + Sync + 'static) -> Self {
        Self(Box::new(answer))
    }

    pub fn reply(&self, value: T) -> Reply {
        Reply((self.0)(value))
    }
}

pub struct Reply(pub(crate) Answer);

/// One assignment of a partition to this worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PartitionSerial(pub u64);

/// A partition's work from one recovery until it drops what it holds. Answers to an earlier attempt are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub partition: PartitionSerial,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchId(pub u64);

/// A reply's value, with who asked for it and why.
pub(crate) enum Answer {
    FirstStart(FirstStartAnswer),
    Committed(PartitionSerial),
    Recovery(Attempt, RecoveryAnswer),
    Batch(Attempt, BatchId, BatchAnswer),
}

pub(crate) enum FirstStartAnswer {
    SinkFile(Option<File>),
    /// That of the group in `s3.adopt`.
    AdoptedSinkFile(Option<File>),
    Ends {
        asked_at_ms: i64,
        logs: BTreeMap<String, TopicEnds>,
    },
    Created,
}

pub(crate) enum RecoveryAnswer {
    Log(LogState),
    Claim(ClaimAnswer),
    HeadListed(Option<Listed>),
    Head(Option<File>),
    Members(usize),
    /// For the head's object with this index.
    Token(usize, Found),
}

pub(crate) enum ClaimAnswer {
    TopicFile(Option<File>),
    OwnerListed(Option<Listed>),
    Owner(Option<File>),
    FirstEntry(Option<File>),
    Members(usize),
    Start(BTreeMap<i32, Offset>),
    OwnerCreated(CreateOutcome),
    TopicFileCreated(CreateOutcome),
}

pub(crate) enum BatchAnswer {
    Worked(JobOutput),
    Forwarded,
    TopicChecked(TopicId),
    /// With the time at which it was asked for.
    HeadListed(Time, Option<Listed>),
    Declared(CreateOutcome),
    PartSent {
        object: u32,
    },
    ObjectSent {
        object: u32,
        outcome: PutOutcome,
    },
}
