//! Blocks that the pool's spare threads encode while their batch goes on taking records, also between its jobs.
//!
//! They come back in their order, and only when the batch asks for them. So nothing but speed depends on the threads.

use std::collections::VecDeque;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use s3sink_format::Encoder;

#[derive(Default)]
pub struct PendingBlocks {
    /// Oldest first.
    blocks: VecDeque<Pending>,
    /// Absent until the first block. Helpers hold it weakly, so a batch that is dropped frees the rows in it.
    queue: Option<Arc<Mutex<Queue>>>,
}

/// What the batch knows of a block that it has handed over.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub object: usize,
    pub raw_bytes: usize,
    pub memory_bytes: usize,
}

/// A fork of the object's encoder, and what it has written.
pub type Fork = (Box<dyn Encoder>, Vec<Bytes>);

struct Pending {
    receipt: Receipt,
    is_half_done: Arc<AtomicBool>,
    /// The lock only lets threads that decode ahead share the batch.
    result: Mutex<Receiver<io::Result<Fork>>>,
}

#[derive(Default)]
struct Queue {
    unclaimed: VecDeque<Work>,
    helpers: usize,
}

struct Work {
    encoder: Box<dyn Encoder>,
    pieces: Vec<(Vec<u8>, u64)>,
    is_half_done: Arc<AtomicBool>,
    result: SyncSender<io::Result<Fork>>,
}

impl PendingBlocks {
    pub fn receipts(&self) -> impl ExactSizeIterator<Item = &Receipt> {
        self.blocks.iter().map(|block| &block.receipt)
    }

    /// The threads that are encoding them now.
    pub fn helpers(&self) -> usize {
        self.queue.as_ref().map_or(0, |queue| queue.lock().helpers)
    }

    pub fn push(&mut self, receipt: Receipt, encoder: Box<dyn Encoder>, pieces: Vec<(Vec<u8>, u64)>, helpers: usize) {
        let ((sender, result), is_half_done) = (sync_channel(1), Arc::new(AtomicBool::new(false)));
        let shared = self.queue.get_or_insert_default();
        let mut queue = shared.lock();
        queue.unclaimed.push_back(Work { encoder, pieces, is_half_done: is_half_done.clone(), result: sender });
        self.blocks.push_back(Pending { receipt, is_half_done, result: result.into() });
        // Outside a pool, as in the simulation, a block is encoded when it is asked for.
        if queue.helpers < helpers && rayon_core::current_thread_index().is_some() {
            queue.helpers += 1;
            spawn_helper(Arc::downgrade(shared));
        }
    }

    /// Waits for the oldest block. Until that is half done, the caller's thread does better to encode another.
    pub fn pop(&mut self) -> Option<(Receipt, io::Result<Fork>)> {
        let (oldest, queue) = self.blocks.pop_front().zip(self.queue.as_ref())?;
        let claim = || queue.lock().unclaimed.pop_front_if(|_| !oldest.is_half_done.load(Relaxed));
        std::iter::from_fn(claim).for_each(Work::run);
        let result =
            oldest.result.into_inner().recv().unwrap_or_else(|_| Err(io::Error::other("its encoder panicked")));
        Some((oldest.receipt, result))
    }
}

/// A task for each block, since a thread that runs one while it waits inside a job must get back to that.
fn spawn_helper(shared: Weak<Mutex<Queue>>) {
    rayon_core::spawn(move || {
        let work = shared.upgrade().and_then(|queue| {
            let mut queue = queue.lock();
            queue.helpers -= usize::from(queue.unclaimed.is_empty());
            queue.unclaimed.pop_front()
        });
        if let Some(work) = work {
            // The batch learns of a panic from the channel.
            _ = catch_unwind(AssertUnwindSafe(|| work.run()));
            spawn_helper(shared);
        }
    });
}

impl Work {
    /// On this thread alone: one that waited for others could be given the very job that waits for this block.
    fn run(self) {
        let Self { mut encoder, pieces, is_half_done, result } = self;
        let (count, mut out) = (pieces.len(), Vec::new());
        let written = pieces.into_iter().zip(1..).try_for_each(|((rows, row_count), done)| {
            let written = encoder.write(rows, row_count, &mut out);
            is_half_done.store(2 * done >= count, Relaxed);
            written
        });
        let ended = written.and_then(|()| encoder.end_block(false, &mut out));
        // The batch may be gone.
        _ = result.send(ended.map(|()| (encoder, out)));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use rayon_core::ThreadPoolBuilder;

    use super::*;

    /// Gives its rows back, after it has called the function.
    struct Echo<F>(F);

    impl<F: Fn() + Send + Sync + 'static> Encoder for Echo<F> {
        fn write(&mut self, rows: Vec<u8>, _: u64, out: &mut Vec<Bytes>) -> io::Result<()> {
            self.0();
            out.push(rows.into());
            Ok(())
        }

        fn end_block(&mut self, _: bool, _: &mut Vec<Bytes>) -> io::Result<()> {
            Ok(())
        }

        fn memory_bytes(&self) -> usize {
            0
        }
    }

    fn push(pending: &mut PendingBlocks, row: u8, helpers: usize, on_write: impl Fn() + Send + Sync + 'static) {
        let receipt = Receipt { object: 0, raw_bytes: 1, memory_bytes: 1 };
        pending.push(receipt, Box::new(Echo(on_write)), vec![(vec![row], 1)], helpers);
    }

    fn pop(pending: &mut PendingBlocks) -> Option<io::Result<u8>> {
        Some(pending.pop()?.1.map(|(_, out)| out[0][0]))
    }

    #[test]
    fn helpers_and_the_batchs_own_thread_encode_at_once_and_the_blocks_keep_their_order() {
        for threads in 1..=4 {
            let (all_at_once, mut pending) = (Arc::new(Barrier::new(threads)), PendingBlocks::default());
            ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                for row in 0..threads as u8 {
                    let all_at_once = all_at_once.clone();
                    push(&mut pending, row, threads - 1, move || _ = all_at_once.wait());
                }
                assert!(std::iter::from_fn(|| pop(&mut pending)).map(Result::unwrap).eq(0..threads as u8));
            });
        }
    }

    #[test]
    fn a_helper_goes_on_after_the_job_and_its_panic_fails_only_that_block() {
        let (mut pending, (sender, second_begun)) = (PendingBlocks::default(), sync_channel(1));
        let pool = ThreadPoolBuilder::new().num_threads(1).build().unwrap();
        pool.install(|| {
            push(&mut pending, 1, 1, || panic!("a bug that the test puts in"));
            push(&mut pending, 2, 1, move || sender.send(()).unwrap());
        });
        second_begun.recv().unwrap();
        assert!(pop(&mut pending).unwrap().unwrap_err().to_string().contains("panicked"));
        assert_eq!(pop(&mut pending).unwrap().unwrap(), 2);
    }

    #[test]
    fn the_blocks_of_a_dropped_batch_are_freed_and_not_encoded() {
        let held = Arc::new(());
        ThreadPoolBuilder::new().num_threads(1).build().unwrap().install(|| {
            let (mut pending, copy) = (PendingBlocks::default(), held.clone());
            push(&mut pending, 1, 1, move || drop(copy.clone()));
            drop(pending);
            assert_eq!(Arc::strong_count(&held), 1);
        });
    }
}
