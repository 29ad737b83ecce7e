//! The memory for responses that are not yet inflated, and the size of a fetch that follows from it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use s3sink_engine::limits::MIB;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const LEAST_FETCH_BYTES: usize = 64 << 10;
const MOST_FETCH_BYTES: usize = 16 * MIB;
/// Room is freed a response at a time, and other partitions wait for it. So none should inflate to much more than this.
const MOST_INFLATED_BYTES: usize = 64 * MIB;
/// Until a batch has been inflated.
const ASSUMED_INFLATION: usize = 64;

pub struct Room {
    /// It serves in order, so that a large response is not starved.
    bytes: Arc<Semaphore>,
    limit_bytes: usize,
    inflation: AtomicUsize,
}

impl Room {
    /// The rest of the reader's memory is for the codec, for chunks, and for the record that is being inflated.
    pub fn new(memory_bytes: usize) -> Self {
        let limit_bytes = memory_bytes / 3;
        Self { bytes: Arc::new(Semaphore::new(limit_bytes)), limit_bytes, inflation: ASSUMED_INFLATION.into() }
    }

    /// A broker sends a batch whole, however large. A response that is over the limit takes all of the room.
    pub async fn take(&self, bytes: usize) -> OwnedSemaphorePermit {
        let bytes = bytes.min(self.limit_bytes) as u32;
        self.bytes.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed")
    }

    /// Lets each of the brokers that have records send one response while its last is being inflated.
    pub fn fetch_bytes(&self, busy_brokers: usize) -> usize {
        let share_bytes = self.limit_bytes / (2 * busy_brokers.max(1));
        let inflating_bytes = MOST_INFLATED_BYTES / self.inflation.load(Ordering::Relaxed);
        share_bytes.min(inflating_bytes).clamp(LEAST_FETCH_BYTES, MOST_FETCH_BYTES)
    }

    /// The estimate rises at once, and falls by halves.
    pub fn note_inflation(&self, stored_bytes: usize, inflated_bytes: usize) {
        let seen = inflated_bytes / stored_bytes.max(1);
        self.inflation.store(seen.max(self.inflation.load(Ordering::Relaxed) / 2).max(1), Ordering::Relaxed);
    }
}
