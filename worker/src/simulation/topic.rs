//! The model of one Kafka topic and its consumer group's offsets.

use fastrand::Rng;

use crate::engine::ledger::TopicId;
use crate::engine::{Input, LogState, PartitionId};
use crate::record::{Chunk, Record};

pub const NAME: &str = "t";

pub struct Topic {
    /// Counts re-creations.
    pub life: usize,
    pub logs: Vec<Log>,
}

#[derive(Clone, Default)]
pub struct Log {
    pub start: i64,
    /// By offset, also those that are gone.
    pub slots: Vec<Slot>,
    pub committed: Option<(i64, String)>,
}

#[derive(Clone)]
pub struct Slot {
    pub kind: Kind,
    pub value: String,
    pub timestamp_ms: i64,
    pub is_compacted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Good,
    Bad,
    Tombstone,
    Aborted,
    Marker,
}

/// What one reading of a log sees.
#[derive(Clone, Copy)]
pub struct View {
    pub sees_aborted: bool,
    /// As on a replica whose cleaner is behind.
    pub sees_compacted: bool,
}

impl Topic {
    pub fn new(life: usize, partitions: usize) -> Self {
        Self { life, logs: vec![Log::default(); partitions] }
    }

    pub fn id(&self) -> TopicId {
        TopicId(format!("life{}", self.life).into())
    }

    pub fn partition(index: usize) -> PartitionId {
        PartitionId { topic: NAME.into(), index: index as i32 }
    }

    pub fn state(&self, partition: usize) -> LogState {
        let log = &self.logs[partition];
        LogState { topic_id: self.id(), start: log.start, end: log.end(), committed: log.committed.clone() }
    }

    /// Every value begins with its own address, so that the auditor needs no ledger.
    pub fn produce(&mut self, partition: usize, tenants: u32, now_ms: i64, random: &mut Rng) {
        let log = &mut self.logs[partition];
        let kind = match random.u8(..40) {
            0 => Kind::Bad,
            1 => Kind::Tombstone,
            2 => Kind::Aborted,
            3 | 4 => Kind::Marker,
            _ => Kind::Good,
        };
        let longest = if random.u8(..30) == 0 { 400 } else { 40 };
        let pad: String = (0..random.usize(..longest)).map(|_| random.alphanumeric()).collect();
        let (life, offset, tenant) = (self.life, log.end(), random.u32(..tenants));
        let mut value = format!(r#"{{"id":"{life}/{partition}/{offset}","tenant":{tenant},"pad":"{pad}"}}"#);
        if kind == Kind::Bad {
            value.pop();
        }
        log.slots.push(Slot { kind, value, timestamp_ms: now_ms - random.i64(0..5_000_000), is_compacted: false });
    }
}

impl Log {
    pub fn end(&self) -> i64 {
        self.slots.len() as i64
    }

    /// Moves `from` on by up to `most` offsets.
    pub fn fetch(&self, from: &mut i64, most: i64, view: View) -> Input {
        if !(self.start..=self.end()).contains(from) {
            return Input::OutOfRange { cut: false };
        }
        let mut chunk = Chunk::default();
        let until = self.end().min(*from + most);
        for offset in std::mem::replace(from, until)..until {
            let slot = &self.slots[offset as usize];
            let is_hidden = slot.kind == Kind::Marker || (slot.kind == Kind::Aborted && !view.sees_aborted);
            if !is_hidden && (view.sees_compacted || !slot.is_compacted) {
                let value = (slot.kind != Kind::Tombstone).then_some(slot.value.as_bytes());
                chunk.push(&Record { offset, timestamp_ms: Some(slot.timestamp_ms), value, ..Record::default() });
            }
        }
        match chunk.is_empty() {
            false => Input::Records(chunk),
            true if until == self.end() => Input::Position(until),
            true => self.fetch(from, most, view),
        }
    }
}
