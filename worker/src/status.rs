//! What the worker shows of itself: `/status`, `/metrics` and the probes.

mod http;
mod measured;
mod metrics;
mod observers;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use s3sink_api::report::{
    Jump, MemoryReport, PartitionReport, Problem, TableReport, TopicReport, Totals, TypeChange, UnmatchedPaths,
    WorkerReport,
};
use s3sink_kafka::ProblemSlot;
use s3sink_ledger::{Fault, PartitionId};

pub use self::http::serve;
use self::metrics::Metrics;
pub use self::metrics::metrics_reference;
use crate::measure::{AdviceInputs, LoadMeter};
use crate::memory;

/// An engine that has not come round in this long is stuck, and the worker is restarted.
const STUCK_AFTER: Duration = Duration::from_secs(120);

/// Where every part of the worker posts what it knows.
pub struct StatusRegistry {
    metrics: Metrics,
    memory_limit_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    has_reached_kafka: bool,
    has_started: bool,
    topics: Option<BTreeMap<String, TopicReport>>,
    ranges: BTreeMap<PartitionId, (i64, i64)>,
    engine: EngineView,
    tables: BTreeMap<String, TableReport>,
    meter: LoadMeter,
    advice_inputs: AdviceInputs,
    problem_slots: BTreeMap<u64, Option<Problem>>,
    last_slot_id: u64,
}

#[derive(Default)]
pub struct EngineView {
    /// `None` while no engine runs.
    pub taken_at: Option<Instant>,
    pub owned: Vec<PartitionId>,
    /// One for each of `owned`.
    pub partitions: Vec<PartitionReport>,
    pub problems: Vec<Problem>,
    pub jumps: Vec<Jump>,
    pub type_changes: Vec<TypeChange>,
    pub unmatched_paths: Option<UnmatchedPaths>,
    pub has_started: bool,
    pub is_stuck: bool,
    pub totals: Totals,
    pub buffered_bytes: usize,
    pub spooled_bytes: usize,
}

impl StatusRegistry {
    pub fn new(memory_limit_bytes: usize) -> Arc<Self> {
        Arc::new(Self { metrics: Metrics::new(), memory_limit_bytes, state: Mutex::default() })
    }

    pub fn problem_slot(self: &Arc<Self>) -> Box<dyn ProblemSlot> {
        let mut state = self.state.lock();
        state.last_slot_id += 1;
        Box::new(Slot { status: self.clone(), id: state.last_slot_id, raised_at: None })
    }

    pub fn set_engine(&self, view: EngineView) {
        let mut state = self.state.lock();
        state.has_started |= view.has_started;
        state.engine = view;
    }

    pub fn totals(&self) -> Totals {
        self.state.lock().engine.totals.clone()
    }

    pub fn has_reached_kafka(&self) -> bool {
        self.state.lock().has_reached_kafka
    }

    /// For good: an outage later on is no reason to stop a rollout or to restart.
    fn is_ready(&self) -> bool {
        let state = self.state.lock();
        state.has_reached_kafka && state.has_started
    }

    fn is_alive(&self) -> bool {
        let engine = &self.state.lock().engine;
        !engine.is_stuck && engine.taken_at.is_none_or(|at| at.elapsed() < STUCK_AFTER)
    }

    fn report(&self) -> WorkerReport {
        let (resident_bytes, peak_bytes) = (memory::resident_bytes(), memory::peak_resident_bytes());
        let state = self.state.lock();
        let mut partitions = state.engine.partitions.clone();
        for (report, id) in partitions.iter_mut().zip(&state.engine.owned) {
            state.meter.add_arrival(id, &mut report.load);
            if let Some(&(start, end)) = state.ranges.get(id) {
                // The log's end is looked up now and then, and reading may be ahead of it.
                report.log_start = Some(start);
                report.log_end = Some(end).max(report.read);
            }
        }
        let mut problems: Vec<_> =
            state.problem_slots.values().flatten().chain(&state.engine.problems).cloned().collect();
        problems.sort_by(|a, b| (&a.reason, a.since).cmp(&(&b.reason, b.since)));
        problems.dedup_by(|a, b| a.reason == b.reason);
        WorkerReport {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            topics: state.topics_with_settings(),
            partitions,
            problems,
            jumps: state.engine.jumps.clone(),
            type_changes: state.engine.type_changes.clone(),
            unmatched_paths: state.engine.unmatched_paths.clone(),
            tables: state.tables.clone(),
            totals: state.engine.totals.clone(),
            load: state.meter.load(),
            fetches: state.advice_inputs.fetches,
            objects: Some(state.advice_inputs.objects.clone()),
            sample: state.advice_inputs.sample.clone(),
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

struct Slot {
    status: Arc<StatusRegistry>,
    id: u64,
    raised_at: Option<Instant>,
}

impl ProblemSlot for Slot {
    fn raise(&mut self, fault: &Fault) {
        let mut state = self.status.state.lock();
        if !state.problem_slots.values().flatten().any(|problem| problem.message == fault.message) {
            tracing::warn!(reason = %fault.reason, cause = fault.message, "waiting out a problem");
        }
        fault.record_in(state.problem_slots.entry(self.id).or_default(), Timestamp::now());
        self.raised_at = Some(Instant::now());
    }

    fn clear(&mut self) {
        if self.raised_at.take().is_some() {
            self.status.state.lock().problem_slots.remove(&self.id);
        }
    }

    fn clear_if_older_than(&mut self, age: Duration) {
        if self.raised_at.is_some_and(|at| at.elapsed() > age) {
            self.clear();
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.clear();
    }
}
