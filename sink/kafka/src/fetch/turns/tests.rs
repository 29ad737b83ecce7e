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

    fn in_a_round(partitions: usize) -> Self {
        let mut client = Self::new(vec![usize::MAX; partitions]);
        (0..FREE_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
        assert!(client.turns.round.is_some());
        client
    }

    fn poll(&mut self, fetch_bytes: usize) {
        self.now += Duration::from_millis(10);
        let can_give =
            |&index: &usize| self.left[index] > 0 && self.stuck != Some(index) && !self.waiting.contains(&id(index));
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
    let mut client = Client::in_a_round(2);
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
    let mut client = Client::in_a_round(2 * FREE_QUEUES);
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
    (0..100_000).for_each(|_| client.poll(QUEUE_BYTES));
    assert!((8_000..=10_000).contains(&client.silent_polls), "{}", client.silent_polls);
    assert!(client.fetched[2] > 0);
}

#[test]
fn a_member_that_keeps_up_without_ever_reaching_its_end_does_not_set_the_pace() {
    let mut client = Client::new(vec![usize::MAX; 2]);
    client.stuck = Some(1);
    for poll in 0..100_000 {
        // It is starved whenever the other is fetched.
        if client.waiting.contains(&id(0)) && poll % 2 == 0 {
            client.turns.note_records(&id(1), 1);
        }
        client.poll(QUEUE_BYTES);
    }
    assert!(client.waits > 0 && client.silent_polls <= 10_000, "{} silent polls", client.silent_polls);
}

#[test]
fn waits_that_end_in_a_full_poll_count_as_idle() {
    let mut client = Client::in_a_round(2);
    let began = client.now;
    while client.turns.round.is_some() {
        client.turns.step(client.now, false, BTreeSet::new);
        client.now += Duration::from_millis(40);
        client.turns.note_records(&id(2), 1);
        client.turns.step(client.now, true, BTreeSet::new);
        assert!(client.now < began + 2 * (FETCH_WAIT + REPLY_TIME));
    }
}

#[test]
fn the_rest_after_a_round_follows_from_all_of_its_waits() {
    let mut client = Client::in_a_round(20);
    while client.turns.round.is_some() {
        for _ in 0..=20 {
            client.turns.step(client.now, false, BTreeSet::new);
            client.now += Duration::from_millis(50);
        }
        client.poll(QUEUE_BYTES);
    }
    (0..FREE_QUEUES).for_each(|_| client.poll(QUEUE_BYTES));
    assert!(client.turns.rests_until >= Some(client.now + Duration::from_secs(20) * REST_FACTOR));
}

#[test]
fn a_round_ends_however_often_a_partition_that_is_not_due_delivers() {
    let mut client = Client::new(vec![usize::MAX, usize::MAX, 0]);
    client.stuck = Some(1);
    for _ in 0..1_000 {
        client.turns.note_records(&id(2), 1);
        (0..10).for_each(|_| client.poll(QUEUE_BYTES));
    }
    assert!(client.fetched[0] > 8_000 * QUEUE_BYTES, "{:?}", client.fetched);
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

#[test]
fn a_round_outlasts_the_time_in_which_a_slow_store_keeps_the_reader_from_being_polled() {
    let mut client = Client::in_a_round(64);
    for _ in 1..64 {
        // The queue then holds only what was prefetched for a partition that waits.
        client.now += Duration::from_secs(60);
        assert_eq!(client.turns.step(client.now, false, BTreeSet::new), None);
        client.poll(QUEUE_BYTES);
    }
    assert_eq!(client.fetched[1..63], [QUEUE_BYTES; 62]);
}

#[test]
fn a_round_outlasts_the_shares_of_partitions_that_were_started_again() {
    let mut client = Client::in_a_round(400);
    for index in 0..399 {
        client.turns.note_end(&id(index));
        client.turns.note_start(&id(index));
    }
    (0..400).for_each(|_| client.poll(QUEUE_BYTES));
    assert_eq!(client.fetched[399], QUEUE_BYTES);
}

#[test]
fn a_round_that_one_late_reply_cuts_short_is_repeated_at_once() {
    let mut client = Client::in_a_round(64);
    while client.turns.round.is_some() {
        client.now += Duration::from_millis(10);
        client.turns.step(client.now, false, BTreeSet::new);
    }
    (0..FREE_QUEUES + 64).for_each(|_| client.poll(QUEUE_BYTES));
    assert_eq!(client.fetched[1..], [QUEUE_BYTES; 63]);
    assert_eq!(client.turns.share_bytes, SHARE_GROWTH * QUEUE_BYTES / FIRST_SHARE_DIVISOR);
}
