//! Shares fetching among partitions that are behind.
//!
//! A broker fills its reply from the first partitions that are asked for, and librdkafka goes back to the same first
//! partition whenever its queue has been full. So under a backlog the last partitions would wait for the first to end.
//! When that begins to happen, a round gives each partition that is behind an equal share, and then makes it wait.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::engine::PartitionId;

/// Between rounds, this many queues' worth is fetched freely. Every partition is asked for, so its end becomes known.
const FREE_QUEUES: usize = 4;
/// What a round shares out, in queues.
const ROUND_QUEUES: usize = 64;
/// Time for a reply, on top of what the broker may hold a fetch for.
const REPLY_TIME: Duration = Duration::from_millis(500);
/// A round that may have held fetching up is followed by none for this many times as long.
const REST_FACTOR: u32 = 10;

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Every partition but these waits.
    Begin(BTreeSet<PartitionId>),
    Wait(Vec<PartitionId>),
    /// No partition waits any more.
    End,
}

pub struct Turns {
    queue_bytes: usize,
    patience: Duration,
    /// What each partition has delivered since a round last began or ended.
    served: BTreeMap<PartitionId, usize>,
    served_bytes: usize,
    round: Option<Round>,
    rests_until: Option<Instant>,
}

struct Round {
    began: Instant,
    share_bytes: usize,
    /// The partitions that have yet to have their share.
    due: BTreeSet<PartitionId>,
    /// Those that have had it since the last step.
    done: Vec<PartitionId>,
    silent_since: Option<Instant>,
    /// A fetch that asks only for partitions with nothing left is held by the broker, and holds up the next.
    may_have_stalled: bool,
}

impl Turns {
    pub fn new(queue_bytes: usize, fetch_wait: Duration) -> Self {
        let patience = fetch_wait + REPLY_TIME;
        Self { queue_bytes, patience, served: BTreeMap::new(), served_bytes: 0, round: None, rests_until: None }
    }

    pub fn note_records(&mut self, partition: &PartitionId, bytes: usize) {
        self.served_bytes += bytes;
        let served = self.served.entry(partition.clone()).or_default();
        *served += bytes;
        // One that was assigned during the round is not due, and must not take more than the others either.
        if let Some(round) = self.round.as_mut().filter(|round| (*served - bytes..*served).contains(&round.share_bytes))
        {
            round.due.remove(partition);
            round.done.push(partition.clone());
        }
    }

    /// The partition has reached its end, has failed, or is no longer read.
    pub fn note_end(&mut self, partition: &PartitionId) {
        self.served.remove(partition);
        if let Some(round) = &mut self.round
            && round.due.remove(partition)
        {
            round.done.push(partition.clone());
            round.may_have_stalled = true;
        }
    }

    /// Call it after each poll. `behind` gives the partitions of which the brokers have more.
    pub fn step(
        &mut self,
        now: Instant,
        was_silent: bool,
        behind: impl FnOnce() -> BTreeSet<PartitionId>,
    ) -> Option<Step> {
        let Some(round) = &mut self.round else { return self.begin_if_uneven(now, behind) };
        round.silent_since = round.silent_since.or(Some(now)).filter(|_| was_silent);
        // A partition can be behind and give nothing: it has no leader, or a transaction is open.
        let is_stuck = round.silent_since.is_some_and(|since| now >= since + self.patience);
        if !round.due.is_empty() && !is_stuck {
            return (!round.done.is_empty()).then(|| Step::Wait(std::mem::take(&mut round.done)));
        }
        self.rests_until = (round.may_have_stalled || is_stuck).then(|| round.began + self.patience * REST_FACTOR);
        (self.round, self.served, self.served_bytes) = (None, BTreeMap::new(), 0);
        Some(Step::End)
    }

    fn begin_if_uneven(&mut self, now: Instant, behind: impl FnOnce() -> BTreeSet<PartitionId>) -> Option<Step> {
        if self.served_bytes < FREE_QUEUES * self.queue_bytes {
            return None;
        }
        self.served_bytes = 0;
        let served = std::mem::take(&mut self.served);
        if self.rests_until.is_some_and(|until| now < until) {
            return None;
        }
        let due = behind();
        // While every partition that delivers also keeps up, the replies have room for the others.
        let has_glutton = served.iter().any(|(id, &bytes)| bytes >= self.queue_bytes / 2 && due.contains(id));
        if !has_glutton || due.iter().all(|id| served.contains_key(id)) {
            return None;
        }
        self.round = Some(Round {
            began: now,
            share_bytes: ROUND_QUEUES * self.queue_bytes / due.len(),
            due: due.clone(),
            done: Vec::new(),
            silent_since: None,
            may_have_stalled: false,
        });
        Some(Step::Begin(due))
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
    }

    impl Client {
        fn new(left: Vec<usize>) -> Self {
            let (turns, fetched) = (Turns::new(QUEUE_BYTES, FETCH_WAIT), vec![0; left.len()]);
            Self { turns, now: Instant::now(), left, stuck: None, waiting: BTreeSet::new(), fetched, silent_polls: 0 }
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
            let all = 0..self.left.len();
            let behind = || all.clone().filter(|&index| self.left[index] > 0).map(id).collect();
            match self.turns.step(self.now, first.is_none(), behind) {
                Some(Step::Begin(due)) => self.waiting = all.map(id).filter(|id| !due.contains(id)).collect(),
                Some(Step::Wait(done)) => self.waiting.extend(done),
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
            (0..4_000).for_each(|_| client.poll(random.usize(100..2 * QUEUE_BYTES)));
            let even_bytes = client.fetched.iter().sum::<usize>() / partitions;
            assert!(client.fetched.iter().all(|&bytes| bytes > even_bytes * 3 / 4), "{:?}", client.fetched);
            assert_eq!(client.silent_polls, 0);
        }
    }

    #[test]
    fn a_small_backlog_does_not_wait_for_a_large_one() {
        let mut client = Client::new(vec![usize::MAX, 0, 10]);
        (0..ROUND_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        assert_eq!((client.fetched[2], client.silent_polls), (10, 0));
    }

    #[test]
    fn a_partition_that_gives_nothing_holds_the_others_up_for_a_tenth_of_the_time() {
        let mut client = Client::new(vec![usize::MAX; 3]);
        client.stuck = Some(1);
        (0..10_000).for_each(|_| client.poll(QUEUE_BYTES));
        assert!((900..=1_100).contains(&client.silent_polls), "{}", client.silent_polls);
        assert!(client.fetched[2] > 0);
    }

    #[test]
    fn an_open_transaction_begins_no_round_while_the_others_keep_up() {
        let mut client = Client::new(vec![0, usize::MAX]);
        client.stuck = Some(1);
        for _ in 0..1_000 {
            client.left[0] = QUEUE_BYTES;
            client.poll(QUEUE_BYTES);
            assert!(client.waiting.is_empty());
        }
    }
}
