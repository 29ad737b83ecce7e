//! What the simulation compares with the limits.

use super::Engine;
use crate::message::Lane;

#[derive(Debug)]
pub struct Gauges {
    /// Batches, and the uploads that have outgrown their own share.
    pub held_bytes: usize,
    pub allowed_bytes: usize,
    pub upload_bytes: usize,
    pub inbox_bytes: usize,
    pub replay_inbox_bytes: usize,
    pub replays: usize,
    pub is_entry_memory_taken: bool,
    pub are_publishing_permits_taken: bool,
}

impl Engine {
    pub fn gauges(&self) -> Gauges {
        let budget = &self.context.budget;
        Gauges {
            held_bytes: budget.held_bytes(),
            allowed_bytes: budget.allowed_bytes,
            upload_bytes: budget.upload_memory.used(),
            inbox_bytes: budget.inbox_bytes(Lane::Main),
            replay_inbox_bytes: budget.inbox_bytes(Lane::Replay),
            replays: budget.replays.used(),
            is_entry_memory_taken: budget.entry_memory.free() == 0,
            are_publishing_permits_taken: budget.publishing.free() == 0,
        }
    }
}
