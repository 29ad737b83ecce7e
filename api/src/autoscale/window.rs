//! The highest of a figure over a sliding window, in constant space.

use std::time::Duration;

use jiff::Timestamp;

use super::has_lasted;

/// A peak is remembered for the window's length, and for at most one of this many parts of it more.
const PARTS: usize = 20;
/// A rebalance is shorter. After a longer silence nobody knows what the peak was.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Window<T> {
    since: Timestamp,
    latest: Timestamp,
    /// The newest part first.
    peaks: [T; PARTS + 1],
}

impl<T: Copy + Default + Ord> Window<T> {
    /// `before` with one more figure.
    pub fn note(before: Option<Self>, figure: T, length: Duration, now: Timestamp) -> Self {
        let fresh = Self { since: now, latest: now, peaks: [T::default(); PARTS + 1] };
        let mut window = before.filter(|window| !has_lasted(window.latest, LONGEST_SILENCE, now)).unwrap_or(fresh);
        let part = |time: Timestamp| {
            time.duration_since(window.since).as_millis().unsigned_abs() * PARTS as u128 / length.as_millis().max(1)
        };
        let passed = part(now).saturating_sub(part(window.latest)).min(PARTS as u128 + 1) as usize;
        window.peaks.rotate_right(passed);
        window.peaks[..passed].fill(T::default());
        window.peaks[0] = window.peaks[0].max(figure);
        Self { latest: now, ..window }
    }

    /// `None` until figures have come for the window's whole length.
    pub fn peak(&self, length: Duration) -> Option<T> {
        self.peaks.into_iter().max().filter(|_| has_lasted(self.since, length, self.latest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autoscale::tests::at;

    #[test]
    fn the_peak_covers_the_window_and_little_more() {
        let (mut random, length) = (fastrand::Rng::with_seed(4), Duration::from_secs(600));
        let (mut window, mut figures, mut second) = (None, Vec::new(), 0);
        for _ in 0..2_000 {
            figures.push((second, random.u32(..1_000)));
            let next = Window::note(window, figures[figures.len() - 1].1, length, at(second));
            let highest = |span| figures.iter().filter(|(time, _)| second - time <= span).map(|it| it.1).max();
            let allowed = if second < 600 { None..=None } else { highest(600)..=highest(630) };
            assert!(allowed.contains(&next.peak(length)), "at {second} s");
            (window, second) = (Some(next), second + random.i64(1..60));
        }
        assert_eq!(Window::note(window, 1, length, at(second + 120)).peak(length), None);
    }
}
