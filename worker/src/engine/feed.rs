//! The records of one partition that are read but not yet in a batch.

use std::collections::VecDeque;

use super::context::Context;
use super::message::{Command, Input, Lane, Read, StreamId};
use crate::record::Chunk;

pub(super) struct Feed {
    /// How to read; `from` is the next offset to collect.
    read: Read,
    is_reading: bool,
    /// With the time at which each arrived.
    inbox: VecDeque<(Input, u64)>,
    inbox_bytes: usize,
    /// The memory of the chunks that a job has, and when the first of them arrived.
    lent: Option<(usize, u64)>,
}

impl Feed {
    pub fn new(read: Read) -> Self {
        Self { read, is_reading: false, inbox: VecDeque::new(), inbox_bytes: 0, lent: None }
    }

    pub fn lane(&self) -> Lane {
        self.read.lane
    }

    pub fn position(&self) -> i64 {
        self.read.from
    }

    pub fn skip_to(&mut self, offset: i64) {
        self.read.from = self.read.from.max(offset);
    }

    pub fn memory_bytes(&self) -> usize {
        self.inbox_bytes + self.lent.map_or(0, |(bytes, _)| bytes)
    }

    pub fn is_lent(&self) -> bool {
        self.lent.is_some()
    }

    pub fn oldest_arrival_ms(&self) -> Option<u64> {
        self.inbox.front().map(|&(_, arrived_ms)| arrived_ms)
    }

    pub fn start(&mut self, context: &mut Context) {
        if !self.is_reading && !self.is_lent() {
            self.is_reading = true;
            self.read.stream = StreamId { owner: context.owner.partition, serial: context.next_id() };
            context.commands.push(Command::Read(self.read.clone()));
        }
    }

    /// Drops the inbox. Reading starts again from the position.
    pub fn stop(&mut self, context: &mut Context) {
        if std::mem::take(&mut self.is_reading) {
            context.commands.push(Command::StopReading(self.read.lane, self.read.partition.clone()));
        }
        (self.inbox, self.inbox_bytes) = (VecDeque::new(), 0);
    }

    pub fn accept(&mut self, stream: StreamId, input: Input, now_ms: u64) -> bool {
        let is_current = self.is_reading && stream == self.read.stream;
        if is_current {
            self.inbox_bytes += input.memory_bytes();
            self.inbox.push_back((input, now_ms));
        }
        is_current
    }

    pub fn has_records(&self) -> bool {
        matches!(self.inbox.front(), Some((Input::Records(_), _)))
    }

    /// The next input if it is not records, and all records before it are collected.
    pub fn take_notice(&mut self) -> Option<Input> {
        if self.is_lent() || self.has_records() { None } else { self.pop() }
    }

    /// Lends about `most_bytes` of records to a job.
    pub fn lend(&mut self, most_bytes: usize) -> VecDeque<Chunk> {
        let arrived_ms = self.oldest_arrival_ms().unwrap_or_default();
        let (mut chunks, mut bytes) = (VecDeque::new(), 0);
        while bytes < most_bytes && self.has_records() {
            if let Some(Input::Records(chunk)) = self.pop() {
                bytes += chunk.memory_bytes();
                chunks.push_back(chunk);
            }
        }
        self.lent = Some((bytes, arrived_ms));
        chunks
    }

    pub fn take_back(&mut self, position: i64, rest: VecDeque<Chunk>) {
        self.read.from = position;
        let arrived_ms = self.lent.take().map_or(0, |(_, arrived_ms)| arrived_ms);
        for input in rest.into_iter().rev().map(Input::Records).filter(|_| self.is_reading) {
            self.inbox_bytes += input.memory_bytes();
            self.inbox.push_front((input, arrived_ms));
        }
    }

    fn pop(&mut self) -> Option<Input> {
        let (input, _) = self.inbox.pop_front()?;
        self.inbox_bytes -= input.memory_bytes();
        Some(input)
    }
}
