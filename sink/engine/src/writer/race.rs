//! When a worker tries for the next entry of a ledger that others write too.
//!
//! An attempt is lost if another entry is created between its look and its request. On a busy ledger, a worker whose requests
//! are slower than the others' would so lose every time. Therefore each round of the wall clock has a time in which
//! only those try that have waited long. Clocks that differ make that time shorter, and do no other harm.

use std::ops::Range;
use std::time::Duration;

use crate::time::{Instant, Time};

/// It does not grow, or those who have waited longest would try least often.
pub(super) const PAUSE_AFTER_LOSS: Duration = Duration::from_millis(200);
const ROUND: Duration = Duration::from_secs(8);
/// Of a round. A full minute, at which most scheduled flushes begin, is its second 0 or 4.
const RESERVED_MS: Range<i64> = 5_000..7_000;
const LONG_WAIT: Duration = Duration::from_secs(4);
/// What a worker that loses no race leaves between its entries in the reserved time.
const GAP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Race {
    /// Since the last entry of this worker.
    pub losses: u32,
    /// The worker has a deadline, and gives way to nobody.
    pub is_urgent: bool,
    /// Until then, others are taken to be waiting.
    rivals_until: Instant,
    retry_at: Instant,
}

impl Race {
    pub fn on_lost(&mut self, now: Instant, retry_at: Instant) {
        self.losses = self.losses.saturating_add(1);
        (self.rivals_until, self.retry_at) = (now + ROUND, retry_at);
    }

    /// `has_others`: the ledger has partitions of other workers.
    pub fn on_won(&mut self, now: Instant, has_others: bool) {
        self.losses = 0;
        if has_others {
            self.rivals_until = self.rivals_until.max(now + GAP);
        }
    }

    pub fn may_try(&self, waiting_since: Instant, now: Time) -> bool {
        let in_round_ms = now.wall_ms.rem_euclid(ROUND.as_millis() as i64);
        // A wait counts up to the start of the reserved time, or else ever more workers would join in during it.
        let gives_way = RESERVED_MS.contains(&in_round_ms)
            && now.steady < waiting_since + LONG_WAIT + Duration::from_millis(in_round_ms.abs_diff(RESERVED_MS.start))
            && now.steady < self.rivals_until
            && !self.is_urgent;
        now.steady >= self.retry_at && !gives_way
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time { steady: Instant::START + Duration::from_secs(seconds), wall_ms: seconds as i64 * 1_000 }
    }

    /// The seconds from 10 to 22 in which a worker that waits since this one does not try.
    fn pauses(race: &Race, since: u64) -> Vec<u64> {
        (10..=22).filter(|&now| !race.may_try(at(since).steady, at(now))).collect()
    }

    #[test]
    fn the_reserved_time_is_left_to_those_who_had_waited_long_when_it_began() {
        let mut race = Race::default();
        race.on_lost(at(10).steady, at(11).steady);
        assert_eq!(pauses(&race, 10), [10, 13, 14]);
        assert_eq!(pauses(&race, 9), [10]);
        assert_eq!(pauses(&race, 20), [10, 13, 14], "a loss is forgotten after a round");
        race.is_urgent = true;
        assert_eq!(pauses(&race, 10), [10]);
    }

    #[test]
    fn a_worker_that_always_wins_leaves_gaps_unless_it_is_alone() {
        for (has_others, expected) in [(false, &[][..]), (true, &[13])] {
            let mut race = Race::default();
            race.on_won(at(13).steady, has_others);
            assert_eq!(pauses(&race, 13), expected);
        }
    }
}
