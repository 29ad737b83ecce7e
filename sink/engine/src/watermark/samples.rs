//! The high watermarks of one partition that it has not been published up to yet.

use std::collections::VecDeque;

use s3sink_ledger::Offset;

/// Past this, the older ones are thinned out, so that `through` still advances behind any lag.
const MOST_SAMPLES: usize = 64;
/// The next flush passes one of these, unless there is a backlog.
const NEWEST_KEPT: usize = 8;

/// Each with its time, oldest first.
#[derive(Default)]
pub(crate) struct Samples(VecDeque<(i64, Offset)>);

impl Samples {
    pub fn note(&mut self, at_ms: i64, end: Offset) {
        // The log was cut since those, so it may never get that far again.
        self.0.retain(|&(_, earlier_end)| earlier_end <= end);
        self.0.push_back((at_ms, end));
        if self.0.len() > MOST_SAMPLES {
            let gap_without = |at: usize| self.0[at + 1].0.abs_diff(self.0[at - 1].0);
            if let Some(least_missed) = (1..MOST_SAMPLES - NEWEST_KEPT).min_by_key(|&at| gap_without(at)) {
                self.0.remove(least_missed);
            }
        }
    }

    /// Gives the time of the latest one that is at or below this position, and forgets all those.
    pub fn pass(&mut self, position: Offset) -> Option<i64> {
        std::iter::from_fn(|| self.0.pop_front_if(|&mut (_, end)| end <= position)).map(|(at_ms, _)| at_ms).max()
    }

    /// Whether the log was longer than this at that time.
    pub fn had_passed(&self, position: Offset, by_ms: i64) -> bool {
        self.0.iter().any(|&(at_ms, end)| at_ms <= by_ms && end > position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_that_lags_by_a_day_is_never_said_to_be_further_and_still_advances() {
        const DAY: i64 = 8_640;
        let (mut samples, mut advances) = (Samples::default(), 0);
        for time in 0..10 * DAY {
            samples.note(time, Offset(time));
            assert!(samples.0.len() <= MOST_SAMPLES);
            if let Some(through) = samples.pass(Offset(time - DAY)) {
                assert_eq!(through, time - DAY);
                advances += 1;
            }
        }
        assert!(advances >= 9 * 12, "{advances} times in nine days");
    }

    #[test]
    fn an_end_that_was_cut_off_is_not_waited_for() {
        let mut samples = Samples::default();
        [(1, 30), (2, 8)].into_iter().for_each(|(time, end)| samples.note(time, Offset(end)));
        assert_eq!(samples.pass(Offset(8)), Some(2));
    }

    #[test]
    fn a_partition_that_has_caught_up_is_through_its_latest_sample() {
        let mut samples = Samples::default();
        (0..1_000).for_each(|time| samples.note(time, Offset(time / 3)));
        assert_eq!((samples.pass(Offset(332)), samples.pass(Offset(333))), (Some(998), Some(999)));
    }
}
