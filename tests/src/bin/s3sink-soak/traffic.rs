//! What the store was asked by the workers, and what it answered.

use std::collections::{HashMap, HashSet};

use s3sink_tests::proxy::Exchange;

#[derive(Default)]
pub struct Traffic {
    pub requests: usize,
    entries: HashMap<String, EntryAttempts>,
}

/// The attempts on one key of the ledger that reached the store.
#[derive(Default)]
struct EntryAttempts {
    checksums: HashSet<Vec<u8>>,
    was_refused: bool,
}

impl Traffic {
    pub fn note(&mut self, exchange: &Exchange) {
        self.requests += 1;
        if exchange.request.declares() && matches!(exchange.status, Some(200 | 412)) {
            let entry = self.entries.entry(exchange.request.key.clone()).or_default();
            entry.checksums.extend(exchange.headers.get("x-amz-checksum-crc32").map(|sum| sum.as_bytes().to_vec()));
            entry.was_refused |= exchange.status == Some(412);
        }
    }

    pub fn entries(&self) -> usize {
        self.entries.len()
    }

    /// Entries that were declared with different bytes, and refused with 412. A retry that meets itself is no race.
    pub fn races(&self) -> usize {
        self.entries.values().filter(|entry| entry.was_refused && entry.checksums.len() > 1).count()
    }
}
