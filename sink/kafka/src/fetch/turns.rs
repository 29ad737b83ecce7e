//! Shares fetching among partitions that are behind.
//!
//! A broker fills its reply from the first partitions that are asked for, and librdkafka goes back to the same first
//! partition whenever its queue has been full. So under a backlog the last partitions would wait for the first to end.
//! When that begins to happen, a round gives each partition that is behind an equal share, and then makes it wait.
//!
//! A partition that waits is unassigned, and up to a queue and a fetch of it are fetched again later. Setting those
//! aside would save that, but nothing would bound their memory.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use s3sink_ledger::PartitionId;

/// Between rounds, this many queues' worth is fetched freely, to see whether every partition gets some.
const FREE_QUEUES: usize = 4;
/// A share begins as this part of a queue, so that every partition soon advances.
const FIRST_SHARE_DIVISOR: usize = 8;
/// It grows by this factor with each round, up to so many queues, so that little is fetched twice.
const SHARE_GROWTH: usize = 4;
const FULL_SHARE_QUEUES: usize = 16;
/// After a poll that empties the queue and finds less than this part of one, the worker waits for the brokers.
const IDLE_POLL_DIVISOR: usize = 8;
/// Time for a reply, on top of what the broker may hold a fetch for.
const REPLY_TIME: Duration = Duration::from_secs(1);
/// After a longer gap between polls it was the worker that had no room or no CPU, and not the brokers that had nothing.
const LONGEST_POLL_GAP: Duration = Duration::from_millis(60);
/// A round can hold fetching up, even after its end: the broker keeps a fetch that asks only for partitions with
/// nothing left. The next round then waits this many times as long, which bounds what rounds cost.
const REST_FACTOR: u32 = 10;

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait(Vec<PartitionId>),
    /// No partition waits any more.
    End,
}

pub struct Turns {
    queue_bytes: usize,
    patience: Duration,
    /// What each partition has delivered since the last look at them all, or since it last reached its end.
    served: BTreeMap<PartitionId, usize>,
    served_bytes: usize,
    round: Option<Round>,
    share_bytes: usize,
    idle: Idle,
    /// The idle time of the last round, until the rest that it earns has begun.
    held_up: Option<Duration>,
    rests_until: Option<Instant>,
    /// Whether the last round ended before every member had its share.
    was_cut_short: bool,
}

/// Time in which the worker had room for records and got next to none.
#[derive(Default)]
struct Idle {
    since_turn: Duration,
    since_round_began: Duration,
    /// The time of the last poll, if that found next to nothing.
    began: Option<Instant>,
    polled_bytes: usize,
}

impl Idle {
    fn end_poll(&mut self, now: Instant, has_more: bool, queue_bytes: usize) {
        let gap = self.began.map_or(Duration::ZERO, |began| (now - began).min(LONGEST_POLL_GAP));
        self.since_turn += gap;
        self.since_round_began += gap;
        let is_little = std::mem::take(&mut self.polled_bytes) < queue_bytes / IDLE_POLL_DIVISOR;
        self.began = (is_little && !has_more).then_some(now);
    }
}

struct Round {
    members: BTreeSet<PartitionId>,
    /// The members that have yet to have their share.
    due: BTreeSet<PartitionId>,
    /// The partitions that have delivered since the last step, in that order.
    delivering: Vec<PartitionId>,
}

impl Turns {
    pub fn new(queue_bytes: usize, fetch_wait: Duration) -> Self {
        Self {
            queue_bytes,
            patience: fetch_wait + REPLY_TIME,
            served: BTreeMap::new(),
            served_bytes: 0,
            round: None,
            share_bytes: queue_bytes / FIRST_SHARE_DIVISOR,
            idle: Idle::default(),
            held_up: None,
            rests_until: None,
            was_cut_short: false,
        }
    }

    /// The partition is read from now on. It joins a round only once, so that the round comes to an end.
    pub fn note_start(&mut self, partition: &PartitionId) {
        if let Some(round) = &mut self.round
            && round.members.insert(partition.clone())
        {
            round.due.insert(partition.clone());
        }
    }

    pub fn note_records(&mut self, partition: &PartitionId, bytes: usize) {
        self.served_bytes += bytes;
        *self.served.entry(partition.clone()).or_default() += bytes;
        self.idle.polled_bytes += bytes;
        if let Some(round) = &mut self.round {
            round.delivering.push(partition.clone());
        }
    }

    /// The partition has reached its end, has failed, or is no longer read.
    pub fn note_end(&mut self, partition: &PartitionId) {
        self.served.remove(partition);
        self.end_turn(partition);
    }

    fn end_turn(&mut self, partition: &PartitionId) {
        if self.round.as_mut().is_some_and(|round| round.due.remove(partition)) {
            self.idle.since_turn = Duration::ZERO;
        }
    }

    /// Call it after each poll. `behind` gives the partitions of which the brokers have more.
    pub fn step(
        &mut self,
        now: Instant,
        has_more: bool,
        behind: impl FnOnce() -> BTreeSet<PartitionId>,
    ) -> Option<Step> {
        self.idle.end_poll(now, has_more, self.queue_bytes);
        let Some(round) = &mut self.round else {
            self.begin_if_uneven(now, behind);
            return None;
        };
        let share_bytes = self.share_bytes;
        let served_bytes = |id: &PartitionId| self.served.get(id).copied().unwrap_or(0);
        // The partition in hand may finish what was fetched with its share, which would otherwise be fetched again.
        let mut done = std::mem::take(&mut round.delivering);
        let in_hand = done.last().filter(|id| has_more && served_bytes(id) < share_bytes + self.queue_bytes).cloned();
        done.retain(|id| Some(id) != in_hand.as_ref() && served_bytes(id) >= share_bytes);
        done.retain(|id| self.served.remove(id).is_some());
        round.delivering.extend(in_hand);
        done.iter().for_each(|id| self.end_turn(id));

        // A member can seem behind and give little or nothing: it has no leader, a transaction is open, or it keeps up
        // with a log that ends in a marker.
        let unserved = self.round.as_ref().map_or(0, |round| round.due.len());
        if unserved > 0 && self.idle.since_turn < self.patience {
            return (!done.is_empty()).then_some(Step::Wait(done));
        }
        self.end_round(unserved);
        Some(Step::End)
    }

    fn end_round(&mut self, unserved: usize) {
        tracing::debug!(share_bytes = self.share_bytes, unserved, "a round of turns at fetching has ended");
        // Once, it may have been a late reply. The round is then repeated as it was, without a rest.
        if unserved == 0 || self.was_cut_short {
            self.held_up = Some(self.idle.since_round_began);
            self.share_bytes = (SHARE_GROWTH * self.share_bytes).min(FULL_SHARE_QUEUES * self.queue_bytes);
        }
        (self.was_cut_short, self.idle.since_turn) = (unserved > 0, Duration::ZERO);
        (self.round, self.served, self.served_bytes) = (None, BTreeMap::new(), 0);
    }

    fn begin_if_uneven(&mut self, now: Instant, behind: impl FnOnce() -> BTreeSet<PartitionId>) {
        if self.served_bytes < FREE_QUEUES * self.queue_bytes {
            return;
        }
        self.served_bytes = 0;
        let served = std::mem::take(&mut self.served);
        if let Some(held_up) = self.held_up.take() {
            self.rests_until = Some(now + (held_up + self.idle.since_turn.min(self.patience)) * REST_FACTOR);
        }
        if self.rests_until.is_some_and(|until| now < until) {
            return;
        }
        let due = behind();
        // While every partition that delivers also keeps up, the replies have room for the others.
        let has_glutton = served.iter().any(|(id, &bytes)| bytes >= self.queue_bytes / 4 && due.contains(id));
        if has_glutton && due.iter().any(|id| !served.contains_key(id)) {
            tracing::debug!(partitions = due.len(), "a round of turns at fetching begins");
            self.round = Some(Round { members: due.clone(), due, delivering: Vec::new() });
            self.idle = Idle::default();
        } else if due.len() <= 1 {
            self.share_bytes = self.queue_bytes / FIRST_SHARE_DIVISOR;
        }
    }
}

#[cfg(test)]
mod tests;
