//! Which of a response's batches belong to aborted transactions.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::{Batch, TRANSACTIONAL};

/// To be shown every batch of one partition in one response, in order.
#[derive(Default)]
pub struct Aborted {
    /// The first offset and the producer of those that have not begun yet, the earliest last.
    coming: Vec<(i64, i64)>,
    producers: HashSet<i64>,
}

impl Aborted {
    /// The broker's list of first offsets and producers, which includes transactions that began before the response.
    pub fn new(mut coming: Vec<(i64, i64)>) -> Self {
        coming.sort_unstable_by_key(|&transaction| Reverse(transaction));
        Self { coming, producers: HashSet::new() }
    }

    pub(super) fn includes(&mut self, batch: Batch<'_>) -> bool {
        while let Some((_, producer)) = self.coming.pop_if(|(first_offset, _)| *first_offset <= batch.last_offset()) {
            self.producers.insert(producer);
        }
        batch.has(TRANSACTIONAL) && self.producers.contains(&batch.producer_id())
    }

    pub(super) fn end(&mut self, marker: Batch<'_>) {
        self.producers.remove(&marker.producer_id());
    }
}
