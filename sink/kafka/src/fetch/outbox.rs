//! The chunks that wait for the engine.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use s3sink_engine::limits::MIB;
use s3sink_engine::{Input, StreamId};

/// It goes past this by one chunk for each thread that inflates.
const LIMIT_BYTES: usize = 2 * MIB;

pub struct Outbox {
    contents: Mutex<Contents>,
    has_room: Condvar,
    wake: Arc<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Contents {
    inputs: VecDeque<(StreamId, Input)>,
    bytes: usize,
    /// Of a large record that the engine has taken. It counts until the engine asks for more, so that the next is not
    /// inflated while this one is being encoded.
    taken_bytes: usize,
    is_closed: bool,
}

impl Outbox {
    pub fn new(wake: Arc<dyn Fn() + Send + Sync>) -> Self {
        Self { contents: Mutex::default(), has_room: Condvar::new(), wake }
    }

    /// Call it before making a chunk. Returns whether anybody still listens.
    pub fn wait_for_room(&self) -> bool {
        let mut contents = self.contents.lock();
        let is_full = |contents: &mut Contents| contents.bytes + contents.taken_bytes >= LIMIT_BYTES;
        self.has_room.wait_while(&mut contents, |contents| is_full(contents) && !contents.is_closed);
        !contents.is_closed
    }

    pub fn push(&self, stream: StreamId, input: Input) {
        let mut contents = self.contents.lock();
        if contents.inputs.is_empty() {
            (self.wake)();
        }
        contents.bytes += input.memory_bytes();
        contents.inputs.push_back((stream, input));
    }

    /// Returns whether to call again once the engine has room.
    pub fn take(&self, deliver: &mut impl FnMut(StreamId, Input)) -> bool {
        let mut contents = self.contents.lock();
        contents.taken_bytes = 0;
        let least_bytes = contents.bytes.saturating_sub(MIB);
        while contents.bytes > least_bytes
            && let Some((stream, input)) = contents.inputs.pop_front()
        {
            contents.bytes -= input.memory_bytes();
            if input.memory_bytes() >= LIMIT_BYTES {
                contents.taken_bytes = input.memory_bytes();
            }
            deliver(stream, input);
        }
        self.has_room.notify_all();
        !contents.inputs.is_empty() || contents.taken_bytes > 0
    }

    pub fn close(&self) {
        self.contents.lock().is_closed = true;
        self.has_room.notify_all();
    }
}
