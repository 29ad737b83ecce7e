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

use crate::engine::PartitionId;

/// Between rounds, this many queues' worth is fetched freely, to see whether every partition gets some.
const FREE_QUEUES: usize = 4;
/// A share begins as this part of a queue, so that every partition soon advances.
const FIRST_SHARE_DIVISOR: usize = 8;
/// It grows by this factor with each round, up to so many queues, so that little is fetched twice.
const SHARE_GROWTH: usize = 4;
const FULL_SHARE_QUEUES: usize = 16;
/// Time for a reply, on top of what the broker may hold a fetch for.
const REPLY_TIME: Duration = Duration::from_millis(500);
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
    silent_since: Option<Instant>,
    /// From a round's beginning to the first look after its end.
    longest_silence: Option<Duration>,
    rests_until: Option<Instant>,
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
            silent_since: None,
            longest_silence: None,
            rests_until: None,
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
        self.note_delivery(partition);
        if let Some(round) = &mut self.round {
            round.delivering.push(partition.clone());
        }
    }

    /// The partition has reached its end, has failed, or is no longer read.
    pub fn note_end(&mut self, partition: &PartitionId) {
        self.served.remove(partition);
        self.note_delivery(partition);
        if let Some(round) = &mut self.round {
            round.due.remove(partition);
        }
    }

    /// What the others deliver must not keep alive a round that waits for a partition which gives nothing.
    fn note_delivery(&mut self, partition: &PartitionId) {
        if self.round.as_ref().is_none_or(|round| round.due.contains(partition)) {
            self.silent_since = None;
        }
    }

    /// Call it after each poll. `behind` gives the partitions of which the brokers have more.
    pub fn step(
        &mut self,
        now: Instant,
        has_more: bool,
        behind: impl FnOnce() -> BTreeSet<PartitionId>,
    ) -> Option<Step> {
        let silence = if has_more { Duration::ZERO } else { now - *self.silent_since.get_or_insert(now) };
        self.longest_silence = self.longest_silence.map(|longest| longest.max(silence.min(self.patience)));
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
        done.iter().for_each(|id| _ = round.due.remove(id));
        round.delivering.extend(in_hand);

        // A partition can be behind and give nothing: it has no leader, or a transaction is open.
        if !round.due.is_empty() && silence < self.patience {
            return (!done.is_empty()).then_some(Step::Wait(done));
        }
        tracing::debug!(share_bytes, unserved = round.due.len(), "a round of turns at fetching has ended");
        self.share_bytes = (SHARE_GROWTH * share_bytes).min(FULL_SHARE_QUEUES * self.queue_bytes);
        (self.round, self.served, self.served_bytes) = (None, BTreeMap::new(), 0);
        Some(Step::End)
    }

    fn begin_if_uneven(&mut self, now: Instant, behind: impl FnOnce() -> BTreeSet<PartitionId>) {
        if self.served_bytes < FREE_QUEUES * self.queue_bytes {
            return;
        }
        self.served_bytes = 0;
        let served = std::mem::take(&mut self.served);
        if let Some(silence) = self.longest_silence.take() {
            self.rests_until = Some(now + silence * REST_FACTOR);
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
            self.longest_silence = Some(Duration::ZERO);
        } else if due.len() <= 1 {
            self.share_bytes = self.queue_bytes / FIRST_SHARE_DIVISOR;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUEUE_BYTES: usize = 1_000;
    const FETCH_WAIT: Duration = Duration::from_millis(500);

    fn id(index: usize) -> PartitionId {
        PartitionId { topic: "orders".into(), index: index as i32 }
    }

    /// A client that always fetches the first partition that has records and does not wait.
    struct Client {
        turns: Turns,
        now: Instant,
        left: Vec<usize>,
        /// Behind, yet it gives nothing.
        stuck: Option<usize>,
        waiting: BTreeSet<PartitionId>,
        fetched: Vec<usize>,
        silent_polls: usize,
        waits: usize,
    }

    impl Client {
        fn new(left: Vec<usize>) -> Self {
            let (turns, fetched) = (Turns::new(QUEUE_BYTES, FETCH_WAIT), vec![0; left.len()]);
            Self {
                turns,
                now: Instant::now(),
                left,
                stuck: None,
                waiting: BTreeSet::new(),
                fetched,
                silent_polls: 0,
                waits: 0,
            }
        }

        fn poll(&mut self, fetch_bytes: usize) {
            self.now += Duration::from_millis(10);
            let can_give = |&index: &usize| {
                self.left[index] > 0 && self.stuck != Some(index) && !self.waiting.contains(&id(index))
            };
            let first = (0..self.left.len()).find(can_give);
            self.silent_polls += usize::from(first.is_none());
            if let Some(index) = first {
                let bytes = fetch_bytes.min(self.left[index]);
                self.left[index] -= bytes;
                self.fetched[index] += bytes;
                self.turns.note_records(&id(index), bytes);
                if self.left[index] == 0 {
                    self.turns.note_end(&id(index));
                }
            }
            let behind = || (0..self.left.len()).filter(|&index| self.left[index] > 0).map(id).collect();
            match self.turns.step(self.now, false, behind) {
                Some(Step::Wait(done)) => {
                    self.waits += done.len();
                    self.waiting.extend(done);
                }
                Some(Step::End) => self.waiting.clear(),
                None => {}
            }
        }
    }

    #[test]
    fn partitions_that_stay_behind_get_about_equal_shares_and_fetching_never_idles() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..30 {
            let partitions = random.usize(2..60);
            let mut client = Client::new(vec![usize::MAX; partitions]);
            (0..10_000).for_each(|_| client.poll(random.usize(100..2 * QUEUE_BYTES)));
            let even_bytes = client.fetched.iter().sum::<usize>() / partitions;
            assert!(client.fetched.iter().all(|&bytes| bytes > even_bytes * 3 / 4), "{:?}", client.fetched);
            assert_eq!(client.silent_polls, 0);
            // Each wait has about a queue fetched again.
            assert!(client.waits * QUEUE_BYTES < even_bytes * partitions / 10, "{} waits", client.waits);
        }
    }

    #[test]
    fn a_small_backlog_does_not_wait_for_a_large_one() {
        let mut client = Client::new(vec![usize::MAX, 0, 10]);
        (0..2 * FREE_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        assert_eq!((client.fetched[2], client.silent_polls), (10, 0));
    }

    #[test]
    fn partitions_that_start_during_a_round_have_their_share_of_it() {
        let mut client = Client::new(vec![usize::MAX; 2]);
        (0..FREE_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        for index in 2..64 {
            client.left.push(usize::MAX);
            client.fetched.push(0);
            client.turns.note_start(&id(index));
        }
        (0..64).for_each(|_| client.poll(QUEUE_BYTES));
        assert_eq!(client.fetched[1..], [QUEUE_BYTES; 64 - 1]);
    }

    #[test]
    fn a_partition_finishes_what_was_fetched_with_its_share_before_it_waits() {
        let mut client = Client::new(vec![usize::MAX; 2 * FREE_QUEUES]);
        (0..FREE_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        let mut deliver = |index, bytes| {
            client.turns.note_records(&id(index), bytes);
            client.turns.step(client.now, true, BTreeSet::new)
        };
        assert_eq!(deliver(0, QUEUE_BYTES / 2), None);
        assert_eq!(deliver(1, QUEUE_BYTES), Some(Step::Wait(vec![id(0)])));
        assert_eq!(deliver(1, QUEUE_BYTES), Some(Step::Wait(vec![id(1)])));
    }

    #[test]
    fn a_partition_that_gives_nothing_holds_the_others_up_for_a_tenth_of_the_time() {
        let mut client = Client::new(vec![usize::MAX; 3]);
        client.stuck = Some(1);
        (0..10_000).for_each(|_| client.poll(QUEUE_BYTES));
        assert!((800..=1_000).contains(&client.silent_polls), "{}", client.silent_polls);
        assert!(client.fetched[2] > 0);
    }

    #[test]
    fn a_round_ends_however_often_a_partition_that_is_not_due_delivers() {
        let mut client = Client::new(vec![usize::MAX, usize::MAX, 0]);
        client.stuck = Some(1);
        for _ in 0..100 {
            client.turns.note_records(&id(2), 1);
            (0..10).for_each(|_| client.poll(QUEUE_BYTES));
        }
        assert!(client.fetched[0] > 800 * QUEUE_BYTES, "{:?}", client.fetched);
    }

    #[test]
    fn an_open_transaction_begins_no_round_while_the_others_keep_up() {
        let mut client = Client::new(vec![0, usize::MAX]);
        client.stuck = Some(1);
        for _ in 0..1_000 {
            client.left[0] = QUEUE_BYTES;
            client.poll(QUEUE_BYTES);
            assert!(client.turns.round.is_none());
        }
    }
}
