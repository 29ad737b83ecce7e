//! Sharing one job's work with the idle threads of its pool.

use parking_lot::Mutex;

/// Less is decoded or compressed sooner than a thread wakes.
const LEAST_BYTES_FOR_A_THREAD: usize = 64 << 10;

/// How many threads are worth waking for so many bytes.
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
    let results = Mutex::new(Vec::new());
    let take_part = || {
        // One that comes too late makes no worker.
        let mut work = None;
        let next = std::iter::from_fn(|| items.lock().next());
        let own = Vec::from_iter(next.map(|(place, item)| (place, work.get_or_insert_with(&new_worker)(item))));
        results.lock().extend(own);
    };
    rayon_core::in_place_scope(|scope| {
        (1..threads).for_each(|_| scope.spawn(|_| take_part()));
        take_part();
    });
    let mut results = results.into_inner();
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
            let wait = |item| {
                all_at_once.wait();
                item
            };
            let pool = rayon_core::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
            let results = pool.install(|| map(threads, 0..5 * threads, wait));
            assert_eq!(results, Vec::from_iter(0..5 * threads));
        }
    }
}
