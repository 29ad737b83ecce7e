//! What Kafka has beyond the ledgers.

use std::collections::BTreeMap;

use s3sink_engine::LogState;
use s3sink_kafka::Lookup;
use s3sink_ledger::{Fault, Offset, PartitionId, Standing};

use super::ledgers::Ledger;
use super::tally::Tally;

/// Of the partitions that are in a ledger. `None` where either end is not known.
#[derive(Default)]
pub struct Ends(BTreeMap<PartitionId, Option<End>>);

struct End {
    stored: Offset,
    log_start: Offset,
    log_end: Offset,
}

impl Ends {
    /// What a topic's ledger says replaces what a partition's own has said.
    pub fn note(&mut self, ledger: &Ledger, logs: &BTreeMap<i32, LogState>, head: Option<&Standing>) {
        let Some(head) = head.filter(|_| !logs.is_empty()) else {
            return self.0.extend(logs.keys().map(|&index| (ledger.name.partition_id(index), None)));
        };
        for (index, position) in &head.positions {
            let end = logs.get(index).map(|log| End { stored: position.next, log_start: log.start, log_end: log.end });
            self.0.insert(ledger.name.partition_id(*index), end);
        }
    }

    pub fn judge(&self, tally: &mut Tally) {
        for (partition, end) in &self.0 {
            let Some(End { stored, log_start, log_end }) = *end else { continue };
            tally.unstored += stored.max(log_start).count_to(log_end);
            if log_start > stored {
                let last = log_start.previous();
                tally.finding(
                    partition,
                    format_args!("offsets {stored} to {last} are neither in the ledger nor in Kafka"),
                );
            }
        }
    }

    /// Partitions that have records and no ledger.
    pub fn find_unbegun(&self, lookup: &Lookup, tally: &mut Tally) -> Result<(), Fault> {
        let mut partitions = lookup.all_partitions()?.1;
        partitions.retain(|partition| !self.0.contains_key(partition));
        for (partition, log) in &lookup.existing_logs(&Vec::from_iter(partitions))? {
            if log.end > log.start {
                let offsets = format!("offsets {} to {}", log.start, log.end.previous());
                tally.finding(
                    partition,
                    format_args!("it has no ledger, so nothing of {offsets} is stored; see the sink's status"),
                );
            }
        }
        Ok(())
    }
}
