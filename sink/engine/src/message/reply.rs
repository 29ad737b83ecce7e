//! How a reply finds its way back to the part of the engine that asked.

use std::collections::BTreeMap;

use s3sink_ledger::{Offset, TopicEnds, TopicId};

use super::values::{CreateOutcome, File, Found, HighWatermarks, Listed, LogState, PutOutcome};
use crate::buffer::JobOutput;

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

/// One chain of this worker, for as long as it has partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ChainSerial(pub u64);

/// Some work in a chain, until it is dropped. Answers to an attempt that is over are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Attempt {
    pub chain: ChainSerial,
    /// Set if the work is one partition's alone.
    pub partition: Option<i32>,
    pub id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BatchId(pub u64);

/// A reply's value, with who asked for it and why.
pub(crate) enum Answer {
    FirstStart(FirstStartAnswer),
    Chain(Attempt, ChainAnswer),
}

pub(crate) enum ChainAnswer {
    Log(LogState),
    Committed,
    Lookup(LookupAnswer),
    Repair(RepairAnswer),
    Batch(BatchId, BatchAnswer),
    HighWatermarks(HighWatermarks),
    Marking(MarkingAnswer),
}

pub(crate) enum MarkingAnswer {
    /// With the end of its period, unless that is from before markers were turned on.
    Marked {
        end_ms: Option<i64>,
    },
    Listed(Vec<String>),
}

impl Attempt {
    pub fn responder<T>(self, answer: impl Fn(T) -> ChainAnswer + Send + Sync + 'static) -> Responder<T> {
        Responder::new(move |value| Answer::Chain(self, answer(value)))
    }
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

pub(crate) enum LookupAnswer {
    Claim(ClaimAnswer),
    HeadListed(Option<Listed>),
    Head(Option<File>),
    Members(usize),
}

pub(crate) enum RepairAnswer {
    Entry(Option<File>),
    /// For the entry's object with this index.
    Token(usize, Found),
    Log(i32, LogState),
    /// The first entry that the table has not taken.
    Untaken(u64),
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
    Declared(CreateOutcome),
    PartSent { object: u32 },
    ObjectSent { object: u32, outcome: PutOutcome },
}
