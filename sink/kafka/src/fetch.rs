//! Fetches partitions from given offsets, within a limit on memory, and turns their records into chunks.
//!
//! ```text
//! `leaders` finds each partition's broker, and notes it in `streams`
//! `broker`, a task for each, fetches ──batches──▶ `decode`, in threads, inflates ──chunks──▶ `outbox` ──▶ `Reader::poll`
//! ```
//!
//! Each stage waits while the next is full, so a worker that takes no records soon asks for none.

mod broker;
mod decode;
mod leaders;
mod outbox;
mod room;
mod session;
mod streams;

use std::sync::Arc;

use parking_lot::Mutex;
use s3sink_engine::limits::Limits;
use s3sink_engine::{Input, Lane, Read, StreamId};
use s3sink_ledger::{Fault, PartitionId};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

use self::decode::Decoder;
use self::outbox::Outbox;
use self::room::Room;
use self::streams::Streams;
use crate::connect::Connection;
use crate::log::MemoryLimit;
use crate::wire::Dialer;

pub struct Reader {
    shared: Arc<Shared>,
    outbox: Arc<Outbox>,
    /// It owns the brokers' tasks.
    leaders: AbortHandle,
}

struct Shared {
    dialer: Dialer,
    streams: Mutex<Streams>,
    room: Arc<Room>,
    memory_bytes: usize,
    /// Makes `leaders` ask Kafka now.
    wants_leaders: Notify,
}

impl Reader {
    /// `wake` is called when there is something new to poll. Requests will run on the current Tokio runtime.
    pub fn new(connection: Arc<Connection>, lane: Lane, limits: &Limits, wake: Arc<dyn Fn() + Send + Sync>) -> Self {
        let (share_bytes, threads) = match lane {
            Lane::Main => (limits.kafka_bytes, limits.inflating_threads),
            Lane::Replay => (limits.kafka_bytes / 2, 1),
        };
        let (outbox, room) = (Arc::new(Outbox::new(wake)), Arc::new(Room::new(share_bytes)));
        let decoder = Decoder::start(&connection, &room, &outbox, MemoryLimit(limits.memory_bytes), threads);
        let shared = Arc::new(Shared {
            streams: Mutex::new(Streams::new(connection.clone(), decoder)),
            dialer: Dialer::new(connection),
            room,
            memory_bytes: limits.memory_bytes,
            wants_leaders: Notify::new(),
        });
        let task = tokio::spawn(leaders::follow(shared.clone()));
        let leaders = task.abort_handle();
        // Without it the worker would read nothing and look healthy.
        tokio::spawn(async {
            if task.await.is_err_and(|error| error.is_panic()) {
                std::process::exit(101);
            }
        });
        Self { shared, outbox, leaders }
    }

    pub fn read(&mut self, read: Read) {
        if !self.shared.streams.lock().start(read) {
            self.shared.wants_leaders.notify_one();
        }
    }

    /// Discards what was fetched for the partition.
    pub fn stop(&mut self, partition: &PartitionId) {
        self.shared.streams.lock().stop(partition);
    }

    /// Why some brokers or partitions have not been read for a while. The others go on.
    pub fn faults(&self) -> Vec<Fault> {
        self.shared.streams.lock().faults()
    }

    /// Delivers about a chunk's worth. Returns whether to call again once the engine has room.
    pub fn poll(&mut self, deliver: &mut impl FnMut(StreamId, Input)) -> bool {
        self.outbox.take(deliver)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.leaders.abort();
        self.outbox.close();
    }
}
