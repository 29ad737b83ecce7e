//! The threads that check and inflate batches, and copy their records into chunks.
//!
//! Partitions take turns of about one chunk, so that a large response does not leave the CPU pool with one partition's work.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Weak};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use s3sink_api::report::Reason;
use s3sink_engine::limits::MIB;
use s3sink_engine::{Input, Read};
use s3sink_format::record::{Chunk, Record};
use s3sink_ledger::{Fault, Offset};
use tokio::sync::OwnedSemaphorePermit;

use super::outbox::Outbox;
use super::room::Room;
use crate::connect::Connection;
use crate::log::{Aborted, Batch, Halt, MemoryLimit, Walker};
use crate::thread::spawn;

const CHUNK_BYTES: usize = MIB;
/// A turn ends with the batch that takes it past this.
const TURN_BYTES: usize = CHUNK_BYTES / 4 * 3;

/// What was fetched for one reading of a partition.
pub struct Backlog {
    pub read: Read,
    is_stopped: AtomicBool,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    pieces: VecDeque<Piece>,
    /// It waits for a thread or has one, so that no two work on it at once.
    has_turn: bool,
}

pub enum Piece {
    Batches(Batches),
    Notice(Input),
}

/// Whole batches of one response.
pub struct Batches {
    pub bytes: Bytes,
    /// The first batch may begin before it.
    pub from: i64,
    pub aborted: Aborted,
    /// The whole response stays in memory for as long as any part of it does.
    pub _room: Arc<OwnedSemaphorePermit>,
}

impl Backlog {
    pub fn new(read: Read) -> Arc<Self> {
        Arc::new(Self { read, is_stopped: AtomicBool::new(false), queue: Mutex::default() })
    }

    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        self.queue.lock().pieces.clear();
    }

    fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::Relaxed)
    }
}

/// The threads end when this is dropped.
pub struct Decoder(Arc<Sender<Arc<Backlog>>>);

impl Decoder {
    pub fn start(
        connection: &Arc<Connection>,
        room: &Arc<Room>,
        outbox: &Arc<Outbox>,
        limit: MemoryLimit,
        threads: usize,
    ) -> Self {
        let (line, waiting) = mpsc::channel();
        let (line, waiting) = (Arc::new(line), Arc::new(Mutex::new(waiting)));
        let most_records = connection.property("max.poll.records").unwrap_or(usize::MAX);
        for _ in 0..threads {
            let (connection, room, outbox) = (connection.clone(), room.clone(), outbox.clone());
            let turns = Turns { connection, room, outbox, most_records, walker: Walker::new(limit) };
            let (waiting, line) = (waiting.clone(), Arc::downgrade(&line));
            spawn("kafka-decode", move || turns.run(&waiting, &line));
        }
        Self(line)
    }

    pub fn push(&self, backlog: &Arc<Backlog>, piece: Piece) {
        let mut queue = backlog.queue.lock();
        queue.pieces.push_back(piece);
        if !std::mem::replace(&mut queue.has_turn, true) {
            _ = self.0.send(backlog.clone());
        }
    }
}

struct Turns {
    connection: Arc<Connection>,
    room: Arc<Room>,
    outbox: Arc<Outbox>,
    most_records: usize,
    walker: Walker,
}

impl Turns {
    fn run(mut self, waiting: &Mutex<Receiver<Arc<Backlog>>>, line: &Weak<Sender<Arc<Backlog>>>) {
        let next = || waiting.lock().recv().ok();
        while let Some(backlog) = next().filter(|_| self.outbox.wait_for_room()) {
            let piece = backlog.queue.lock().pieces.pop_front();
            let rest = piece.and_then(|piece| self.take_turn(&backlog, piece));
            let mut queue = backlog.queue.lock();
            if backlog.is_stopped() {
                queue.pieces.clear();
            } else if let Some(rest) = rest {
                queue.pieces.push_front(rest);
            }
            queue.has_turn = !queue.pieces.is_empty();
            if let Some(line) = line.upgrade().filter(|_| queue.has_turn) {
                _ = line.send(backlog.clone());
            }
        }
    }

    /// Returns what is left of the piece.
    fn take_turn(&mut self, backlog: &Backlog, piece: Piece) -> Option<Piece> {
        let (outbox, most_records) = (&*self.outbox, self.most_records);
        let mut out = ChunkWriter { backlog, outbox, most_records, leader_epoch: None, chunk: Chunk::default() };
        let mut batches = match piece {
            Piece::Batches(batches) => batches,
            Piece::Notice(notice) => {
                out.send(notice);
                return None;
            }
        };
        let Read { partition, with_headers, .. } = &backlog.read;
        let stats = &self.connection.stats;
        let (fetched_bytes, mut payload_bytes, mut inflated_bytes) = (batches.bytes.len(), 0, 0);
        let mut outcome = Ok(());
        while outcome.is_ok()
            && inflated_bytes < TURN_BYTES
            && let Ok(Some(batch)) = Batch::first_of(&batches.bytes)
        {
            if batch.leader_epoch() != out.leader_epoch {
                out.flush();
                out.leader_epoch = batch.leader_epoch();
            }
            let mut sampler = stats.sampler(partition);
            outcome = self.walker.walk(batch, &mut batches.aborted, *with_headers || sampler.is_some(), |record| {
                inflated_bytes += record.size() + Chunk::RECORD_OVERHEAD;
                payload_bytes += record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
                if record.offset < batches.from {
                    return Ok(());
                }
                batches.from = record.offset.saturating_add(1);
                if let Some(sampler) = &mut sampler {
                    sampler(record);
                }
                out.push(&if *with_headers { *record } else { Record { headers: Default::default(), ..*record } })
            });
            if outcome.is_ok() {
                batches.from = batches.from.max(batch.last_offset().saturating_add(1));
                batches.bytes.advance(batch.size());
            }
        }
        let stored_bytes = fetched_bytes - batches.bytes.len();
        stats.note_batches(stored_bytes, payload_bytes);
        self.room.note_inflation(stored_bytes.max(TURN_BYTES / 1_024), inflated_bytes);

        out.flush();
        if let Some(failure) = outcome.err().and_then(|halt| failure(&backlog.read, batches.from, halt)) {
            out.send(failure);
            // What follows the batch must never be delivered.
            backlog.stop();
        }
        (!batches.bytes.is_empty()).then_some(Piece::Batches(batches))
    }
}

/// What the engine is told when a reading cannot go past `offset`.
pub fn failure(read: &Read, offset: i64, halt: Halt) -> Option<Input> {
    let partition = &read.partition;
    let fault = match halt {
        Halt::Damaged(cause) => {
            let message = format!(
                "{partition} cannot be read at offset {offset}: a batch {cause}; \
                 if it is damaged on this broker, make another replica the leader"
            );
            Fault::new(Reason::KafkaError, message)
        }
        Halt::TooLarge(what, bytes) => what.refusal(bytes, partition, Offset(offset)),
        Halt::Stopped => return None,
    };
    Some(Input::Failed(fault))
}

struct ChunkWriter<'a> {
    backlog: &'a Backlog,
    outbox: &'a Outbox,
    most_records: usize,
    leader_epoch: Option<i32>,
    chunk: Chunk,
}

impl ChunkWriter<'_> {
    #[inline]
    fn push(&mut self, record: &Record<'_>) -> Result<(), Halt> {
        if !self.chunk.has_room_for(record) || self.chunk.pushed_records() >= self.most_records {
            self.flush();
            if !self.outbox.wait_for_room() || self.backlog.is_stopped() {
                return Err(Halt::Stopped);
            }
            self.chunk = Chunk::with_capacity(CHUNK_BYTES.max(record.size() + Chunk::RECORD_OVERHEAD));
        }
        self.chunk.push(record);
        Ok(())
    }

    fn flush(&mut self) {
        let mut chunk = std::mem::take(&mut self.chunk);
        chunk.shrink_to_fit();
        chunk.leader_epoch = self.leader_epoch;
        if !chunk.is_empty() {
            self.send(Input::Records(chunk));
        }
    }

    fn send(&self, input: Input) {
        if !self.backlog.is_stopped() {
            self.outbox.push(self.backlog.read.stream, input);
        }
    }
}
