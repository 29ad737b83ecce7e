//! The memory limit of a sink with `sizing.autoscale`. Each change restarts the workers, so changes are rare and large.

use std::time::Duration;

use jiff::Timestamp;

use super::window::Window;
use super::{Load, has_lasted};
use crate::figures::{bytes, span};
use crate::report::WorkerReport;
use crate::sizing::{FIRST_LIMIT, OVERHEAD, round_up_to_step};
use crate::spec::Sizing;
use crate::units::ByteSize;

const LEAST_PAUSE: Duration = Duration::from_secs(3_600);
/// A shortage is steady once it has lasted this long, with no break longer than the next.
const UP_AFTER: Duration = Duration::from_secs(60);
const LONGEST_BREAK: Duration = Duration::from_secs(30);
const GIVE_UP_AFTER: Duration = Duration::from_secs(300);
const DOWN_AFTER: Duration = Duration::from_secs(6 * 3_600);
/// The label of batches that closed for lack of memory and spool.
const EARLY_CLOSE: &str = "memory";

/// The last change, which is all that must outlive an operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resize {
    pub limit: ByteSize,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct State {
    pub last: Option<Resize>,
    /// Since when the workers have had less than the limit.
    awaited_since: Option<Timestamp>,
    shortage: Option<Shortage>,
    /// The most that a worker's batches have held.
    held_bytes: Option<Window<u64>>,
    early_closes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Shortage {
    since: Timestamp,
    latest: Timestamp,
    most_held_bytes: u64,
}

impl State {
    pub fn after(last: Option<Resize>) -> Self {
        Self { last, ..Self::default() }
    }

    pub fn limit(&self, sizing: &Sizing) -> ByteSize {
        sizing.bound_memory(self.last.map_or(FIRST_LIMIT, |last| last.limit))
    }

    /// Takes the reports of all workers. If it changes the limit, it says why.
    pub fn consider(&mut self, sizing: &Sizing, reports: &[&WorkerReport], now: Timestamp) -> Option<String> {
        let closes = |report: &&WorkerReport| report.totals.flushes.get(EARLY_CLOSE).copied();
        let early_closes = reports.iter().filter_map(closes).fold(0, u64::saturating_add);
        let has_closed_early = self.early_closes.replace(early_closes).is_some_and(|before| early_closes > before);
        // In an outage batches pile up whatever the limit is.
        Load::of(reports).filter(|load| !load.is_held)?;
        let memories = || reports.iter().map(|report| &report.memory);
        let held_bytes = memories().map(|it| it.buffered_bytes.saturating_add(it.spooled_bytes)).max()?;
        let (from, running) = (self.limit(sizing), ByteSize::from_bytes(memories().map(|it| it.limit_bytes).max()?));
        if running < from {
            let is_overdue = has_lasted(*self.awaited_since.get_or_insert(now), GIVE_UP_AFTER, now);
            let why = "no larger worker has started, so the rise is taken back.";
            return (is_overdue && sizing.bound_memory(running) == running)
                .then(|| self.change(from, running, why, now));
        }
        self.awaited_since = None;

        self.shortage = self.shortage.filter(|shortage| !has_lasted(shortage.latest, LONGEST_BREAK, now));
        let (limit, why) = if has_closed_early || memories().any(|memory| memory.spooled_bytes > 0) {
            self.held_bytes = None;
            self.rise(sizing, held_bytes, now)?
        } else {
            self.fall(sizing, held_bytes, now)?
        };
        let has_paused = self.last.is_none_or(|last| has_lasted(last.at, LEAST_PAUSE, now));
        (limit != from && has_paused).then(|| self.change(from, limit, &why, now))
    }

    fn change(&mut self, from: ByteSize, limit: ByteSize, why: &str, now: Timestamp) -> String {
        *self = Self::after(Some(Resize { limit, at: now }));
        format!("From {from} to {limit} a worker: {why}")
    }

    fn rise(&mut self, sizing: &Sizing, held_bytes: u64, now: Timestamp) -> Option<(ByteSize, String)> {
        let doubled = round_up_to_step(self.limit(sizing).bytes().saturating_mul(2));
        let shortage = self.shortage.get_or_insert(Shortage { since: now, latest: now, most_held_bytes: 0 });
        shortage.latest = now;
        shortage.most_held_bytes = shortage.most_held_bytes.max(held_bytes);
        has_lasted(shortage.since, UP_AFTER, now).then(|| {
            let held = bytes(shortage.most_held_bytes as f64);
            let why = format!("batches keep spooling or closing early, and one worker's have held {held}.");
            (sizing.bound_memory(limit_for(shortage.most_held_bytes).max(doubled)), why)
        })
    }

    fn fall(&mut self, sizing: &Sizing, held_bytes: u64, now: Timestamp) -> Option<(ByteSize, String)> {
        let window = self.held_bytes.insert(Window::note(self.held_bytes, held_bytes, DOWN_AFTER, now));
        let most_held_bytes = window.peak(DOWN_AFTER)?;
        let halved = sizing.bound_memory(round_up_to_step(self.limit(sizing).bytes() / 2).max(FIRST_LIMIT));
        (limit_for(most_held_bytes) <= halved).then(|| {
            let (held, period) = (bytes(most_held_bytes as f64), span(DOWN_AFTER));
            (halved, format!("no worker's batches have held over {held} in the last {period}."))
        })
    }
}

/// Batches get about half of what a worker has beyond its overhead.
fn limit_for(held_bytes: u64) -> ByteSize {
    round_up_to_step(held_bytes.saturating_mul(2).saturating_add(OVERHEAD.bytes()))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::autoscale::tests::{at, reports};
    use crate::testing::sink_with;

    const MIB: u64 = 1 << 20;
    const HOUR: i64 = 3_600;

    /// Each change in a day, as its time and new limit in MiB. `world` edits the one worker's report.
    fn changes(sizing: Value, world: impl Fn(i64, &mut WorkerReport)) -> Vec<(i64, u64)> {
        let (sizing, mut state) = (sink_with(json!({"sizing": sizing})).spec.sizing, State::default());
        let change_at = |second| {
            let mut report = reports(1, &[(0.1, 0)]).remove(0);
            report.memory.limit_bytes = state.limit(&sizing).bytes();
            world(second, &mut report);
            state.consider(&sizing, &[&report], at(second)).map(|_| (second, state.limit(&sizing).bytes() / MIB))
        };
        (0..24 * HOUR).step_by(10).filter_map(change_at).collect()
    }

    #[test]
    fn it_rises_at_most_once_an_hour_and_keeps_to_its_bounds() {
        let spooling = |mib: u64| move |_, report: &mut WorkerReport| report.memory.spooled_bytes = mib * MIB;
        assert_eq!(changes(json!({}), spooling(0)), []);
        assert_eq!(changes(json!({}), spooling(1)), [(60, 512), (60 + HOUR, 1024)]);
        assert_eq!(changes(json!({"maxMemory": "900Mi"}), spooling(300)), [(60, 768), (60 + HOUR, 900)]);
        assert_eq!(changes(json!({"maxMemory": "192Mi"}), spooling(300)), []);
        let closing = |second: i64, report: &mut WorkerReport| {
            report.totals.flushes.insert(EARLY_CLOSE.into(), second as u64 / 20);
        };
        assert_eq!(changes(json!({"maxMemory": "512Mi"}), closing), [(80, 512)]);
    }

    #[test]
    fn a_rise_that_does_not_come_about_is_taken_back_and_not_built_on() {
        let confined = |_, report: &mut WorkerReport| {
            (report.memory.spooled_bytes, report.memory.limit_bytes) = (MIB, 256 * MIB);
        };
        assert_eq!(changes(json!({}), confined)[..3], [(60, 512), (370, 256), (370 + HOUR, 512)]);
    }

    #[test]
    fn a_burst_and_an_outage_change_nothing() {
        let bursts = |second, report: &mut WorkerReport| report.memory.spooled_bytes = u64::from(second % 600 < 50);
        assert_eq!(changes(json!({}), bursts), []);
        let outage = |_, report: &mut WorkerReport| {
            (report.memory.spooled_bytes, report.load.as_mut().unwrap().held) = (900 * MIB, 1.0);
        };
        assert_eq!(changes(json!({}), outage), []);
    }

    #[test]
    fn it_falls_by_halves_to_what_is_needed() {
        let then_holding = |mib: u64| {
            move |second: i64, report: &mut WorkerReport| match second {
                ..=60 => report.memory.spooled_bytes = 900 * MIB,
                _ => report.memory.buffered_bytes = mib * MIB,
            }
        };
        assert_eq!(changes(json!({}), then_holding(5)), [(60, 1024), (70 + 6 * HOUR, 512), (80 + 12 * HOUR, 256)]);
        assert_eq!(changes(json!({}), then_holding(100)), [(60, 1024), (70 + 6 * HOUR, 512)]);
        assert_eq!(changes(json!({"minMemory": "600Mi"}), then_holding(5)), [(60, 1024), (70 + 6 * HOUR, 600)]);
    }
}
