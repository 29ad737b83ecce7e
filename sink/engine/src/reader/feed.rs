//! The records of one partition that are read but not yet in a batch.

use std::collections::VecDeque;

use s3sink_format::record::Chunk;
use s3sink_ledger::{Fault, Offset};

use crate::context::Context;
use crate::limits::Limits;
use crate::message::{Command, Input, Lane, Read, StreamId};
use crate::time::Instant;

pub(crate) struct Feed {
    /// How to read; `from` is the next offset to collect.
    read: Read,
    is_reading: bool,
    /// With the time at which each arrived.
    inbox: VecDeque<(Input, Instant)>,
    inbox_bytes: usize,
    lent: Option<Loan>,
}

/// The chunks that a job has.
struct Loan {
    bytes: usize,
    arrived_at: Instant,
    leader_epoch: Option<i32>,
}

/// An [`Input`] other than records.
pub(crate) enum Notice {
    Position(Offset, Option<i32>),
    OutOfRange { cut: bool },
    Failed(Fault),
}

impl Feed {
    pub fn new(read: Read) -> Self {
        Self { read, is_reading: false, inbox: VecDeque::new(), inbox_bytes: 0, lent: None }
    }

    pub fn partition(&self) -> i32 {
        self.read.partition.index
    }

    /// Whether it only waits for Kafka.
    pub fn is_idle(&self) -> bool {
        self.is_reading && self.inbox.is_empty() && !self.is_lent()
    }

    pub fn lane(&self) -> Lane {
        self.read.lane
    }

    pub fn position(&self) -> Offset {
        self.read.from
    }

    pub fn last_epoch(&self) -> Option<i32> {
        self.read.last_epoch
    }

    pub fn advance_to(&mut self, offset: Offset, leader_epoch: Option<i32>) {
        if offset > self.read.from {
            (self.read.from, self.read.last_epoch) = (offset, leader_epoch);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.inbox_bytes + self.lent.as_ref().map_or(0, |loan| loan.bytes)
    }

    pub fn is_lent(&self) -> bool {
        self.lent.is_some()
    }

    pub fn oldest_arrival(&self) -> Option<Instant> {
        self.inbox.front().map(|&(_, arrived_at)| arrived_at)
    }

    pub fn start(&mut self, context: &mut Context) {
        if !self.is_reading && !self.is_lent() {
            self.is_reading = true;
            self.read.stream.serial = context.next_id();
            context.commands.push(Command::Read(self.read.clone()));
        }
    }

    /// Drops the inbox, but for word of a cut, which a new reading would not bring. Reading starts again from the position.
    pub fn stop(&mut self, context: &mut Context) {
        if std::mem::take(&mut self.is_reading) {
            context.commands.push(Command::StopReading(self.read.lane, self.read.partition.clone()));
        }
        self.inbox.retain(|(input, _)| is_cut(input));
        self.inbox.shrink_to_fit();
        self.inbox_bytes = self.inbox.iter().map(|(input, _)| input.memory_bytes()).sum();
    }

    /// Stops, and forgets all that it has read.
    pub fn reset(&mut self, from: Offset, context: &mut Context) {
        self.stop(context);
        *self = Self::new(Read { from, last_epoch: None, ..self.read.clone() });
    }

    /// Whether word of a cut waits behind the records.
    pub fn has_cut(&self) -> bool {
        self.inbox.iter().any(|(input, _)| is_cut(input))
    }

    pub fn is_reading(&self, stream: StreamId) -> bool {
        self.is_reading && stream == self.read.stream
    }

    pub fn accept(&mut self, input: Input, now: Instant) {
        self.inbox_bytes += input.memory_bytes();
        self.inbox.push_back((input, now));
    }

    pub fn has_records(&self) -> bool {
        self.next_chunk().is_some()
    }

    /// The next input if it is not records, and all records before it are collected.
    pub fn take_notice(&mut self) -> Option<Notice> {
        if self.is_lent() {
            return None;
        }
        let notice = match &self.inbox.front()?.0 {
            Input::Records(_) => return None,
            &Input::Position(offset, leader_epoch) => Notice::Position(offset, leader_epoch),
            &Input::OutOfRange { cut } => Notice::OutOfRange { cut },
            Input::Failed(fault) => Notice::Failed(fault.clone()),
        };
        self.pop();
        Some(notice)
    }

    /// Lends a job about so many bytes of records, or one large chunk. They have one leader epoch, which so holds wherever the job ends.
    pub fn lend(&mut self, most_bytes: usize, limits: &Limits) -> VecDeque<Chunk> {
        let arrived_at = self.oldest_arrival().unwrap_or_default();
        let (mut chunks, mut bytes) = (VecDeque::new(), 0);
        let leader_epoch = self.next_chunk().and_then(|chunk| chunk.leader_epoch);
        let may_follow =
            |chunk: &Chunk| chunk.leader_epoch == leader_epoch && chunk.memory_bytes() < limits.large_bytes;
        while bytes < most_bytes && self.next_chunk().is_some_and(|chunk| chunks.is_empty() || may_follow(chunk)) {
            if let Some(Input::Records(chunk)) = self.pop() {
                bytes += chunk.memory_bytes();
                chunks.push_back(chunk);
            }
        }
        self.lent = Some(Loan { bytes, arrived_at, leader_epoch });
        chunks
    }

    pub fn take_back(&mut self, position: Offset, rest: VecDeque<Chunk>) {
        let Some(Loan { arrived_at, leader_epoch, .. }) = self.lent.take() else { return };
        self.advance_to(position, leader_epoch);
        for input in rest.into_iter().rev().map(Input::Records).filter(|_| self.is_reading) {
            self.inbox_bytes += input.memory_bytes();
            self.inbox.push_front((input, arrived_at));
        }
    }

    pub fn next_chunk(&self) -> Option<&Chunk> {
        if let Some((Input::Records(chunk), _)) = self.inbox.front() { Some(chunk) } else { None }
    }

    fn pop(&mut self) -> Option<Input> {
        let (input, _) = self.inbox.pop_front()?;
        self.inbox_bytes -= input.memory_bytes();
        Some(input)
    }
}

fn is_cut(input: &Input) -> bool {
    matches!(input, Input::OutOfRange { cut: true })
}
