//! What the worker shows of itself: `/status`, `/metrics` and the probes.

mod http;
mod measured;
mod metrics;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use s3sink_api::report::{MemoryReport, PartitionReport, Problem, TopicReport, Totals, WorkerReport};

pub use self::http::serve;
use self::metrics::Metrics;
use crate::engine::PartitionId;
use crate::fault::Fault;
use crate::measure::{Meter, Survey};
use crate::{lock, memory};

/// An engine that has not come round in this long is stuck, and the worker is restarted.
const STUCK_AFTER: Duration = Duration::from_secs(120);

/// Where every part of the worker posts what it knows.
pub struct Board {
    pub metrics: Metrics,
    memory_limit_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_ready: bool,
    topics: Option<BTreeMap<String, TopicReport>>,
    ranges: BTreeMap<PartitionId, (i64, i64)>,
    engine: EngineView,
    meter: Meter,
    survey: Survey,
    troubles: BTreeMap<u64, Option<Problem>>,
    last_trouble: u64,
}

#[derive(Default)]
pub struct EngineView {
    /// `None` while no engine runs.
    pub taken_at: Option<Instant>,
    pub owned: Vec<PartitionId>,
    /// One for each of `owned`.
    pub partitions: Vec<PartitionReport>,
    pub problems: Vec<Problem>,
    pub totals: Totals,
    pub buffered_bytes: usize,
    pub spooled_bytes: usize,
}

impl Board {
    pub fn new(memory_limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { metrics: Metrics::new(), memory_limit_bytes, state: Mutex::default() })
    }

    pub fn trouble(self: &Arc<Self>) -> Trouble {
        let mut state = lock(&self.state);
        state.last_trouble += 1;
        Trouble { board: self.clone(), id: state.last_trouble, raised_at: None }
    }

    /// For good: an outage later on is no reason to stop a rollout or to restart.
    pub fn set_ready(&self) {
        lock(&self.state).is_ready = true;
    }

    pub fn set_topics(&self, mut topics: BTreeMap<String, TopicReport>) {
        let mut state = lock(&self.state);
        Survey::carry_over(&state.topics.take().unwrap_or_default(), &mut topics);
        state.topics = Some(topics);
    }

    pub fn set_ranges(&self, ranges: BTreeMap<PartitionId, (i64, i64)>) {
        let mut state = lock(&self.state);
        state.meter.note_ranges(&ranges, Instant::now());
        state.ranges = ranges;
    }

    pub fn set_engine(&self, view: EngineView) {
        lock(&self.state).engine = view;
    }

    pub fn owned(&self) -> Vec<PartitionId> {
        lock(&self.state).engine.owned.clone()
    }

    pub fn totals(&self) -> Totals {
        lock(&self.state).engine.totals.clone()
    }

    pub fn is_ready(&self) -> bool {
        lock(&self.state).is_ready
    }

    fn is_alive(&self) -> bool {
        lock(&self.state).engine.taken_at.is_none_or(|at| at.elapsed() < STUCK_AFTER)
    }

    fn report(&self) -> WorkerReport {
        let (resident_bytes, peak_bytes) = (memory::resident_bytes(), memory::peak_resident_bytes());
        let state = lock(&self.state);
        let mut partitions = state.engine.partitions.clone();
        for (report, id) in partitions.iter_mut().zip(&state.engine.owned) {
            state.meter.add_arrival(id, &mut report.load);
            if let Some(&(start, end)) = state.ranges.get(id) {
                // The log's end is looked up now and then, and reading may be ahead of it.
                (report.log_start, report.log_end) = (Some(start), Some(end).max(report.read));
            }
        }
        let mut problems: Vec<_> = state.troubles.values().flatten().chain(&state.engine.problems).cloned().collect();
        problems.sort_by(|a, b| (&a.reason, a.since).cmp(&(&b.reason, b.since)));
        problems.dedup_by(|a, b| a.reason == b.reason);
        WorkerReport {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            topics: state.topics_with_settings(),
            partitions,
            problems,
            totals: state.engine.totals.clone(),
            load: state.meter.load(),
            fetches: state.survey.fetches,
            objects: Some(state.survey.objects.clone()),
            sample: state.survey.sample.clone(),
            memory: MemoryReport {
                limit_bytes: self.memory_limit_bytes as u64,
                resident_bytes: resident_bytes.unwrap_or(0) as u64,
                peak_resident_bytes: peak_bytes.unwrap_or(0) as u64,
                buffered_bytes: state.engine.buffered_bytes as u64,
                spooled_bytes: state.engine.spooled_bytes as u64,
            },
        }
    }
}

/// One source's place among the worker's problems. Dropping it clears it.
pub struct Trouble {
    board: Arc<Board>,
    id: u64,
    raised_at: Option<Instant>,
}

impl Trouble {
    pub fn raise(&mut self, fault: &Fault) {
        let mut state = lock(&self.board.state);
        if !state.troubles.values().flatten().any(|problem| problem.message == fault.message) {
            tracing::warn!(reason = %fault.reason, cause = fault.message, "waiting out a problem");
        }
        fault.record_in(state.troubles.entry(self.id).or_default(), Timestamp::now());
        self.raised_at = Some(Instant::now());
    }

    pub fn clear(&mut self) {
        if self.raised_at.take().is_some() {
            lock(&self.board.state).troubles.remove(&self.id);
        }
    }

    /// For a source that repeats its error while it lasts, and says nothing when it is over.
    pub fn clear_if_older_than(&mut self, age: Duration) {
        if self.raised_at.is_some_and(|at| at.elapsed() > age) {
            self.clear();
        }
    }
}

impl Drop for Trouble {
    fn drop(&mut self) {
        self.clear();
    }
}
