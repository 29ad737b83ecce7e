//! Notices a reader that has lost Kafka while the rest of the worker has it.
//!
//! A client forgets every broker that a reply leaves out, and the last broker to shut down can leave out itself. The
//! client then has nobody to ask, and reports nothing.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use s3sink_ledger::{Offset, PartitionId};

/// Longer than the client gives a request, so that it has tried again by itself.
const PATIENCE: Duration = Duration::from_secs(40);

pub struct Watchdog {
    patience: Duration,
    /// Each doubles the patience: a sound client is silent too while it passes over aborted records, and must get through.
    alarms_in_a_row: u32,
    /// Whether the last poll found nothing. Only then is it certain that more polls follow.
    is_quiet: bool,
    awaited: Option<Awaited>,
}

/// An end that Kafka has, and the reader has not heard of.
struct Awaited {
    partition: PartitionId,
    end: Offset,
    since: Instant,
}

impl Watchdog {
    pub fn new(fetch_wait: Duration) -> Self {
        Self { patience: PATIENCE + 2 * fetch_wait, alarms_in_a_row: 0, is_quiet: false, awaited: None }
    }

    pub fn note_poll(&mut self, messages: usize) {
        self.is_quiet = messages == 0;
        if messages > 0 {
            (self.awaited, self.alarms_in_a_row) = (None, 0);
        }
    }

    /// Whether a new client has not helped either.
    pub fn has_failed_again(&self) -> bool {
        self.alarms_in_a_row > 1
    }

    /// `ends` come from another client. `reached` gives how far the reader has followed a partition, if it reads it.
    pub fn is_lost(
        &mut self,
        now: Instant,
        ends: &BTreeMap<PartitionId, Offset>,
        reached: impl Fn(&PartitionId) -> Option<Offset>,
    ) -> bool {
        let is_short = |id: &PartitionId, end| reached(id).is_some_and(|reached| reached < end);
        // Without an end the partition has no leader, and no client could read it.
        self.awaited.take_if(|it| !ends.contains_key(&it.partition) || !is_short(&it.partition, it.end));
        if self.is_quiet && self.awaited.is_none() {
            let short = ends.iter().find(|&(id, &end)| is_short(id, end));
            self.awaited = short.map(|(id, &end)| Awaited { partition: id.clone(), end, since: now });
        }
        let patience = self.patience * 2_u32.saturating_pow(self.alarms_in_a_row);
        let is_lost = self.awaited.take_if(|awaited| now - awaited.since >= patience).is_some();
        self.alarms_in_a_row += u32::from(is_lost);
        is_lost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks once a second for six minutes, and gives the seconds at which the reader counts as lost.
    /// `second` gives the messages of a poll if there is one, Kafka's end, and what the reader has reached.
    fn lost_at(second: impl Fn(i64) -> (Option<usize>, Option<i64>, Option<i64>)) -> Vec<i64> {
        let (mut watchdog, began) = (Watchdog::new(Duration::from_secs(1)), Instant::now());
        let is_lost = |&at: &i64| {
            let (messages, end, reached) = second(at);
            messages.inspect(|&messages| watchdog.note_poll(messages));
            let ends = end.map(|end| (PartitionId { topic: "t".into(), index: 0 }, Offset(end))).into_iter().collect();
            watchdog.is_lost(began + Duration::from_secs(at as u64), &ends, |_| reached.map(Offset))
        };
        (0..360).filter(is_lost).collect()
    }

    #[test]
    fn a_reader_that_hears_nothing_of_records_that_kafka_has_is_lost_and_each_successor_gets_twice_as_long() {
        assert_eq!(lost_at(|at| (Some(0), Some(if at < 60 { 5 } else { 6 }), Some(5))), [102, 187, 356]);
    }

    #[test]
    fn a_delivery_restores_the_first_patience() {
        assert_eq!(lost_at(|at| (Some(usize::from(at % 120 == 0)), Some(6), Some(5))), [43, 163, 283]);
    }

    #[test]
    fn a_reader_with_a_reason_to_be_quiet_is_not_lost() {
        assert_eq!(lost_at(|at| ((at == 0).then_some(500), Some(9), Some(5))), [0; 0], "the worker has no room");
        assert_eq!(lost_at(|at| (Some(0), Some(at + 1), Some(at))), [0; 0], "it follows an open transaction");
        assert_eq!(lost_at(|at| (Some(0), (at % 30 == 0).then_some(9), Some(5))), [0; 0], "there is no leader");
        assert_eq!(lost_at(|_| (Some(0), Some(9), None)), [0; 0], "it does not read the partition");
        assert_eq!(lost_at(|at| (Some(usize::from(at % 30 == 0)), Some(9), Some(5))), [0; 0], "others deliver");
    }
}
