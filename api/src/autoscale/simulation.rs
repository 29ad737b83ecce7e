//! A day in the life of a sink of 1,000 partitions: a daily wave, a burst, and an outage of the store.
//!
//! Workers are a model: they start late, pause for each rebalance, vary in speed, and report noisy averages.

use std::f64::consts::TAU;

use super::tests::at;
use super::*;
use crate::report::{PartitionLoad, PartitionReport, TopicReport, WorkerLoad, WorkerReport};

const PARTITIONS: usize = 1_000;
const STEP: i64 = 10;
const HOUR: i64 = 3_600;
/// Offsets a second, of one byte each.
const DRAIN: f64 = 50e6;
const POD_START: i64 = 30;
const BURST: std::ops::Range<i64> = 9 * HOUR..9 * HOUR + 1_200;
const OUTAGE: std::ops::Range<i64> = 15 * HOUR..15 * HOUR + 1_800;
/// The weight of one step in a 15-second average.
const WEIGHT: f64 = 0.49;

#[derive(Debug, Default)]
struct Day {
    rescales: usize,
    rescales_in_outage: usize,
    pod_hours: f64,
    /// Just enough whole workers at each moment, flat out.
    ideal_pod_hours: f64,
    /// The worst backlog of any worker, in seconds of what arrives for it.
    worst_lag_calm: f64,
    worst_lag_in_burst: f64,
    seconds_to_answer_burst: Option<i64>,
    seconds_to_recover: Option<i64>,
}

/// In workers.
fn arrival(second: i64) -> f64 {
    let wave = 7.0 - 5.0 * (TAU * second as f64 / (24 * HOUR) as f64).cos();
    if BURST.contains(&second) { wave * 2.5 } else { wave }
}

fn simulate(seed: u64) -> Day {
    let mut random = fastrand::Rng::with_seed(seed);
    let weights: Vec<f64> = (0..PARTITIONS).map(|_| 0.2 + 3.0 * random.f64().powi(3)).collect();
    let total_weight: f64 = weights.iter().sum();
    let (mut backlogs, mut average_rate) = (vec![0.0; PARTITIONS], arrival(0) * DRAIN);
    let (mut state, mut changed_at, mut day) = (State::at(3), 0, Day::default());
    let mut reports = deal(3, &[]);

    for second in (0..24 * HOUR).step_by(STEP as usize) {
        let tasks = state.tasks as usize;
        let is_rebalancing = tasks < reports.len() || (tasks > reports.len() && second >= changed_at + POD_START);
        if is_rebalancing {
            reports = deal(tasks, &reports);
        }
        let is_out = OUTAGE.contains(&second);
        let rate = arrival(second) * DRAIN * (0.85 + 0.3 * random.f64());
        average_rate += WEIGHT * (rate - average_rate);
        let mut lag: f64 = 0.0;
        for report in &mut reports {
            let indexes = || report.partitions.iter().map(|partition| partition.partition as usize);
            let share = indexes().map(|index| weights[index]).sum::<f64>() / total_weight;
            indexes().for_each(|index| backlogs[index] += rate * weights[index] / total_weight * STEP as f64);
            let waiting: f64 = indexes().map(|index| backlogs[index]).sum();
            let capacity = DRAIN * STEP as f64 * (0.9 + 0.2 * random.f64());
            let read = if is_out || is_rebalancing { 0.0 } else { waiting.min(capacity) };
            lag = lag.max((waiting - read) / (share * arrival(second) * DRAIN));
            for partition in &mut report.partitions {
                let index = partition.partition as usize;
                backlogs[index] *= 1.0 - read / waiting;
                partition.log_end = Some(backlogs[index] as i64);
                partition.load.arrival = (average_rate * weights[index] / total_weight) as f32;
            }
            let load = report.load.get_or_insert_default();
            load.busy += WEIGHT * (read / capacity - load.busy);
            load.held += WEIGHT * (f64::from(u8::from(is_out)) - load.held);
            load.bytes_per_second += WEIGHT * (read / STEP as f64 - load.bytes_per_second);
            if load.busy > 0.95 {
                load.flat_out_bytes_per_second = Some(load.bytes_per_second / load.busy);
            }
        }

        let load = Load::of(&reports.iter().collect::<Vec<_>>());
        let situation = Situation {
            settings: Autoscale::default(),
            min_tasks: 1,
            max_tasks: 60,
            partitions: Some(PARTITIONS as i32),
            load: load.as_ref().filter(|_| !is_rebalancing),
            now: at(second),
        };
        let (next, change) = decide(state, &situation);
        state = next;
        if let Some(change) = change {
            changed_at = second;
            day.rescales += 1;
            day.rescales_in_outage += usize::from(is_out);
            if change.to > change.from && BURST.contains(&second) {
                day.seconds_to_answer_burst.get_or_insert(second - BURST.start);
            }
        }
        day.note(second, state.tasks, lag);
    }
    day
}

impl Day {
    fn note(&mut self, second: i64, tasks: i32, lag: f64) {
        let hours = STEP as f64 / HOUR as f64;
        self.pod_hours += f64::from(tasks) * hours;
        self.ideal_pod_hours += arrival(second).ceil() * hours;
        if (BURST.start..BURST.end + 600).contains(&second) {
            self.worst_lag_in_burst = self.worst_lag_in_burst.max(lag);
        } else if second < OUTAGE.start || self.seconds_to_recover.is_some() {
            self.worst_lag_calm = self.worst_lag_calm.max(lag);
        } else if second >= OUTAGE.end && lag < 10.0 {
            self.seconds_to_recover = Some(second - OUTAGE.end);
        }
    }
}

/// Shares out the partitions. The workers that stay keep their averages.
fn deal(tasks: usize, before: &[WorkerReport]) -> Vec<WorkerReport> {
    let partition = |index: usize| PartitionReport {
        partition: index as i32,
        read: Some(0),
        log_start: Some(0),
        load: PartitionLoad { bytes_per_offset: Some(1.0), ..PartitionLoad::default() },
        ..PartitionReport::default()
    };
    let topic = TopicReport { partitions: PARTITIONS as i32, ..TopicReport::default() };
    let report = |task: usize| WorkerReport {
        topics: Some([("events".to_owned(), topic.clone())].into()),
        partitions: (task..PARTITIONS).step_by(tasks).map(partition).collect(),
        load: before.get(task).map_or(Some(WorkerLoad::default()), |report| report.load),
        ..WorkerReport::default()
    };
    (0..tasks).map(report).collect()
}

#[test]
fn a_day_has_bounded_lag_rescales_and_cost() {
    for seed in [1, 2] {
        let day = simulate(seed);
        println!("seed {seed}: {day:?}");
        assert!(day.worst_lag_calm <= 60.0 && day.worst_lag_in_burst <= 300.0, "{day:?}");
        assert!(day.seconds_to_answer_burst.is_some_and(|seconds| seconds <= 120), "{day:?}");
        assert!(day.seconds_to_recover.is_some_and(|seconds| seconds <= 1_200), "{day:?}");
        assert!(day.rescales <= 40 && day.rescales_in_outage == 0, "{day:?}");
        assert!(day.pod_hours <= 1.8 * day.ideal_pod_hours, "{day:?}");
    }
}
