//! Sharing one job's work among threads, which end with it.

use std::panic::resume_unwind;

use parking_lot::Mutex;

/// Less is decoded or compressed sooner than a thread is started.
const LEAST_BYTES_FOR_A_THREAD: usize = 64 << 10;

/// How many threads are worth their start for so many bytes.
pub fn threads_for(bytes: usize, most: usize) -> usize {
    (bytes / LEAST_BYTES_FOR_A_THREAD).min(most).max(1)
}

pub(crate) fn threads_for_pieces(pieces: &[(Vec<u8>, u64)]) -> usize {
    pieces.iter().filter(|(rows, _)| rows.len() >= LEAST_BYTES_FOR_A_THREAD).count().max(1)
}

/// What `work` makes of each item, in their order.
pub fn map<Item, T: Send>(
    threads: usize,
    items: impl Iterator<Item = Item> + Send,
    work: impl Fn(Item) -> T + Sync,
) -> Vec<T> {
    map_with(threads, items, || &work)
}

/// Each thread makes itself a worker, and takes the next item whenever it is free. So one that gets no core holds up
/// little. The caller's thread is one of them.
pub fn map_with<Item, T: Send, Worker: FnMut(Item) -> T>(
    threads: usize,
    items: impl Iterator<Item = Item> + Send,
    new_worker: impl Fn() -> Worker + Sync,
) -> Vec<T> {
    let threads = threads.min(items.size_hint().1.unwrap_or(usize::MAX));
    if threads <= 1 {
        return items.map(new_worker()).collect();
    }
    let items = Mutex::new(items.fuse().enumerate());
    let take_part = || {
        let mut work = new_worker();
        std::iter::from_fn(|| items.lock().next()).map(|(place, item)| (place, work(item))).collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        // If the system refuses a thread, the others do its share.
        let helpers: Vec<_> =
            (1..threads).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, take_part).ok()).collect();
        let mut results = take_part();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_unstable_by_key(|&(place, _)| place);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn so_many_threads_work_at_once_and_the_results_keep_their_order() {
        for threads in 1..=4 {
            let all_at_once = Barrier::new(threads);
            let results = map(threads, 0..5 * threads, |item| {
                all_at_once.wait();
                item
            });
            assert_eq!(results, Vec::from_iter(0..5 * threads));
        }
    }
}
