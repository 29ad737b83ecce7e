//! The task count of a sink with `sizing.autoscale`, and in [`memory`] its limit. `docs/tuning.md` explains the rules.

mod load;
pub mod memory;
#[cfg(test)]
mod simulation;
#[cfg(test)]
pub(crate) mod tests;
mod window;

use std::time::Duration;

use jiff::Timestamp;

pub use self::load::Load;
pub(crate) use self::load::OffsetSizes;
use self::window::Window;
use crate::figures::span;
use crate::spec::Autoscale;

/// The busy share above which tasks are added, the one that they are sized for, and the one that fewer tasks must
/// stay under. The gaps keep a steady load from moving the count.
pub(crate) const TOO_BUSY: f64 = 0.85;
pub(crate) const TARGET: f64 = 0.7;
const ROOMY: f64 = 0.6;

/// How long a need must last. Without a backlog it may be no more than a large flush.
const UP_AFTER_WHEN_BEHIND: Duration = Duration::from_secs(20);
const UP_AFTER: Duration = Duration::from_secs(60);
/// A backlog that takes the workers this many seconds is being behind.
const BEHIND_SECONDS: f64 = 5.0;
/// After a change, the workers' averages still describe the old count.
const SETTLING: Duration = Duration::from_secs(30);
const MOST_GROWTH: i32 = 4;
/// The share of the expected gain that added tasks must bring, or no more are added for a while.
const LEAST_GAIN: f64 = 0.25;
const NO_GAIN_PAUSE: Duration = Duration::from_secs(30 * 60);
const FLAT_OUT: f64 = 0.9;

/// All that is carried from one decision to the next. Losing all but the count only starts the waits again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct State {
    pub tasks: i32,
    changed_at: Option<Timestamp>,
    trend: Trend,
    /// The count and the throughput before the last rise, if the workers were flat out then.
    before_rise: Option<(i32, f64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Trend {
    Steady,
    Short {
        since: Timestamp,
    },
    /// The tasks that would have been enough, since they have been fewer than run.
    Spare(Window<i32>),
}

/// A new task count, with its cause in a sentence or two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub from: i32,
    pub to: i32,
    pub why: String,
}

/// What one decision is made from.
#[derive(Clone, Copy, Debug)]
pub struct Situation<'a> {
    pub settings: Autoscale,
    pub min_tasks: i32,
    pub max_tasks: i32,
    pub partitions: Option<i32>,
    /// `None` unless every partition's owner has reported.
    pub load: Option<&'a Load>,
    pub now: Timestamp,
}

impl State {
    pub fn at(tasks: i32) -> Self {
        Self { tasks, changed_at: None, trend: Trend::Steady, before_rise: None }
    }

    fn has_changed_within(&self, period: Duration, now: Timestamp) -> bool {
        self.changed_at.is_some_and(|at| !has_lasted(at, period, now))
    }

    /// A full store, a broker quota or a crowded node slows every worker as more are added.
    fn was_rise_in_vain(&self, load: &Load, now: Timestamp) -> bool {
        self.before_rise.is_some_and(|(tasks, throughput)| {
            let expected_gain = f64::from(self.tasks) / f64::from(tasks) - 1.0;
            self.has_changed_within(NO_GAIN_PAUSE, now)
                && load.throughput < throughput * (1.0 + LEAST_GAIN * expected_gain)
        })
    }
}

pub fn decide(state: State, situation: &Situation<'_>) -> (State, Option<Change>) {
    let Situation { settings, now, .. } = *situation;
    let most = situation.max_tasks.min(situation.partitions.unwrap_or(i32::MAX)).max(1);
    let least = situation.min_tasks.clamp(1, most);
    let stay = |trend| (State { trend, ..state }, None);
    let go = |to: i32, trend, before_rise, why: String| {
        let next = State { tasks: to, changed_at: Some(now), trend, before_rise };
        (next, Some(Change { from: state.tasks, to, why }))
    };
    if !(least..=most).contains(&state.tasks) {
        let why = format!("minTasks, maxTasks and the partition count allow {least} to {most}.");
        return go(state.tasks.clamp(least, most), Trend::Steady, None, why);
    }
    let needs = if let Trend::Spare(needs) = state.trend { Some(needs) } else { None };
    let Some(load) = situation.load.filter(|_| !state.has_changed_within(SETTLING, now)) else {
        return stay(needs.map_or(Trend::Steady, Trend::Spare));
    };
    if load.is_held {
        return stay(Trend::Steady);
    }
    let catch_up = settings.catch_up.duration();
    let needed = |drain: Option<f64>, target| {
        drain.map_or(least, |drain| load.tasks(drain, target, catch_up).clamp(least, most))
    };

    if needed(load.drain, TOO_BUSY) > state.tasks {
        // Pods that are asked for and not running yet may be all that it takes.
        if !load.is_strained() || (load.workers as i32) < state.tasks || state.was_rise_in_vain(load, now) {
            return stay(Trend::Steady);
        }
        let since = if let Trend::Short { since } = state.trend { since } else { now };
        let is_behind = load.unread_bytes() > load.throughput * BEHIND_SECONDS;
        if !has_lasted(since, if is_behind { UP_AFTER_WHEN_BEHIND } else { UP_AFTER }, now) {
            return stay(Trend::Short { since });
        }
        let to = needed(load.drain, TARGET).clamp(state.tasks + 1, state.tasks.saturating_mul(MOST_GROWTH));
        let before_rise = (load.busiest >= FLAT_OUT).then_some((state.tasks, load.throughput));
        let why = format!("{load} The backlog is to be read within {}.", settings.catch_up);
        return go(to, Trend::Steady, before_rise, why);
    }

    // A worker that keeps up cannot see a limit in the network. One that has been behind has met it.
    let drain = load.drain.into_iter().chain(load.flat_out).reduce(f64::min);
    let enough = needed(drain, ROOMY);
    if enough >= state.tasks || (load.drain.is_none() && load.is_strained()) {
        return stay(Trend::Steady);
    }
    let wait = settings.scale_down_after.duration();
    let needs = Window::note(needs, enough, wait, now);
    let Some(most_needed) = needs.peak(wait).filter(|&needed| needed < state.tasks) else {
        return stay(Trend::Spare(needs));
    };
    let why = format!("{most_needed} would have been enough for the last {}. Now {load}", span(wait));
    go(most_needed.max(state.tasks / 2).max(least), Trend::Spare(needs), None, why)
}

pub(crate) fn has_lasted(since: Timestamp, period: Duration, now: Timestamp) -> bool {
    Duration::try_from(now.duration_since(since)).is_ok_and(|passed| passed >= period)
}
