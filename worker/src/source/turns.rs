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
/// A round can hold fetching up, even after its end: the broker keeps a fetch that asks only for partitions with
/// nothing left. The next round then waits this many times as long, which bounds what rounds cost.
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
    /// What each partition has delivered since the last look at them all.
    served: BTreeMap<PartitionId, usize>,
    served_bytes: usize,
    round: Option<Round>,
    silent_since: Option<Instant>,
    /// From a round's beginning to the first look after its end.
    longest_silence: Option<Duration>,
    rests_until: Option<Instant>,
}

struct Round {
    members: BTreeSet<PartitionId>,
    /// The members that have yet to have their share.
    due: BTreeSet<PartitionId>,
    /// The partitions that are to wait from the next step on.
    done: Vec<PartitionId>,
}

impl Turns {
    pub fn new(queue_bytes: usize, fetch_wait: Duration) -> Self {
        Self {
            queue_bytes,
            patience: fetch_wait + REPLY_TIME,
            served: BTreeMap::new(),
            served_bytes: 0,
            round: None,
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
        let served = *self.served.entry(partition.clone()).and_modify(|served| *served += bytes).or_insert(bytes);
        let has_had_share = |round: &Round| served >= ROUND_QUEUES * self.queue_bytes / round.members.len();
        self.note(partition, self.round.as_ref().is_some_and(has_had_share));
    }

    /// The partition has reached its end, has failed, or is no longer read.
    pub fn note_end(&mut self, partition: &PartitionId) {
        self.served.remove(partition);
        self.note(partition, true);
    }

    fn note(&mut self, partition: &PartitionId, is_done: bool) {
        // What the others deliver must not keep alive a round that waits for a partition which gives nothing.
        if self.round.as_ref().is_none_or(|round| round.due.contains(partition)) {
            self.silent_since = None;
        }
        if let Some(round) = self.round.as_mut().filter(|_| is_done) {
            round.due.remove(partition);
            round.done.push(partition.clone());
        }
    }

    /// Call it after each poll. `behind` gives the partitions of which the brokers have more.
    pub fn step(
        &mut self,
        now: Instant,
        was_silent: bool,
        behind: impl FnOnce() -> BTreeSet<PartitionId>,
    ) -> Option<Step> {
        let silence = if was_silent { now - *self.silent_since.get_or_insert(now) } else { Duration::ZERO };
        let silence = silence.min(self.patience);
        self.longest_silence = self.longest_silence.map(|longest| longest.max(silence));
        let Some(round) = &mut self.round else { return self.begin_if_uneven(now, behind) };
        // A partition can be behind and give nothing: it has no leader, or a transaction is open.
        if !round.due.is_empty() && silence < self.patience {
            return (!round.done.is_empty()).then(|| Step::Wait(std::mem::take(&mut round.done)));
        }
        (self.round, self.served, self.served_bytes) = (None, BTreeMap::new(), 0);
        Some(Step::End)
    }

    fn begin_if_uneven(&mut self, now: Instant, behind: impl FnOnce() -> BTreeSet<PartitionId>) -> Option<Step> {
        if self.served_bytes < FREE_QUEUES * self.queue_bytes {
            return None;
        }
        self.served_bytes = 0;
        let served = std::mem::take(&mut self.served);
        if let Some(silence) = self.longest_silence.take() {
            self.rests_until = Some(now + silence * REST_FACTOR);
        }
        if self.rests_until.is_some_and(|until| now < until) {
            return None;
        }
        let due = behind();
        // While every partition that delivers also keeps up, the replies have room for the others.
        let has_glutton = served.iter().any(|(id, &bytes)| bytes >= self.queue_bytes / 4 && due.contains(id));
        if !has_glutton || due.iter().all(|id| served.contains_key(id)) {
            return None;
        }
        self.round = Some(Round { members: due.clone(), due: due.clone(), done: Vec::new() });
        self.longest_silence = Some(Duration::ZERO);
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
    fn partitions_that_start_during_a_round_have_their_share_of_it() {
        let mut client = Client::new(vec![usize::MAX; 2]);
        (0..FREE_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        for index in 2..ROUND_QUEUES {
            client.left.push(usize::MAX);
            client.fetched.push(0);
            client.turns.note_start(&id(index));
        }
        (0..ROUND_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        assert_eq!(client.fetched[1..], [QUEUE_BYTES; ROUND_QUEUES - 1]);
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
            assert!(client.waiting.is_empty());
        }
    }
}
