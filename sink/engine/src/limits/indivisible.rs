//! What a worker has to hold whole, and so how large it may be for a memory limit.

use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, Offset, PartitionId};

use super::MIB;

/// What a worker takes while it holds next to no records.
const BASE_BYTES: usize = 48 * MIB;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Indivisible {
    /// A producer's batch as Kafka stores it, with what its codec needs to inflate it.
    ProducerBatch,
    /// A record with its key and its headers, inflated.
    Record,
    /// A record as it is written, which a conversion may make far larger.
    Row,
    /// The same for a table, which takes one more copy and has its maintenance beside it.
    TableRow,
}

impl Indivisible {
    pub fn most_bytes(self, memory_bytes: usize) -> usize {
        let (base_bytes, factor) = self.cost();
        memory_bytes.saturating_sub(base_bytes) / factor
    }

    /// For one of `bytes` at `offset`.
    pub fn refusal(self, bytes: usize, partition: &PartitionId, offset: Offset) -> Fault {
        let (base_bytes, factor) = self.cost();
        let needed_mib = (base_bytes + factor * bytes).div_ceil(MIB);
        let what = match self {
            Self::ProducerBatch => "a producer batch that takes",
            Self::Record => "a record of",
            Self::Row | Self::TableRow => "a record that is written as",
        };
        let message = format!(
            "{partition} has {what} {bytes} bytes at offset {offset}, which is too large for the worker's memory limit; \
             it needs {needed_mib}Mi, so set sizing.minMemory to at least that"
        );
        Fault::new(Reason::MemoryTooSmall, message)
    }

    /// A record is in several stages at once, or its neighbours are: fetched, queued, converted, encoded and sent.
    fn cost(self) -> (usize, usize) {
        match self {
            Self::ProducerBatch => (0, 5),
            Self::Record => (BASE_BYTES, 10),
            Self::Row => (BASE_BYTES, 6),
            Self::TableRow => (BASE_BYTES, 9),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_least_memory_that_is_enough() {
        let (mut random, partition) = (fastrand::Rng::with_seed(1), PartitionId { topic: "t".into(), index: 0 });
        for what in
            [Indivisible::ProducerBatch, Indivisible::Record, Indivisible::Row, Indivisible::TableRow].repeat(300)
        {
            let bytes = random.usize(1..1 << 30);
            let message = what.refusal(bytes, &partition, Offset(7)).message;
            let mib: usize = message.split_once("it needs ").unwrap().1.split_once("Mi").unwrap().0.parse().unwrap();
            assert!(what.most_bytes((mib - 1) * MIB) < bytes && bytes <= what.most_bytes(mib * MIB), "{message}");
        }
    }
}
