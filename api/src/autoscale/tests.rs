use super::*;
use crate::report::{PartitionLoad, PartitionReport, Stop, TopicReport, WorkerLoad, WorkerReport};

/// What a worker drains, in offsets of one byte.
const DRAIN: f64 = 1e6;

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + seconds).unwrap()
}

/// The reports of `tasks` workers that share partitions with these arrival rates (in workers) and backlogs.
pub fn reports(tasks: usize, partitions: &[(f64, i64)]) -> Vec<WorkerReport> {
    let report = |task: usize| {
        let owned = || partitions.iter().enumerate().skip(task).step_by(tasks);
        let is_behind = owned().any(|(_, (_, unread))| *unread > 0);
        let busy = if is_behind { 1.0 } else { owned().map(|(_, (arrival, _))| arrival).sum::<f64>().min(1.0) };
        let partition = |(index, &(arrival, unread)): (usize, &(f64, i64))| PartitionReport {
            topic: "orders".to_owned(),
            partition: index as i32,
            stored: Some(0),
            read: Some(0),
            log_start: Some(0),
            log_end: Some(unread),
            load: PartitionLoad {
                arrival: (arrival * DRAIN) as f32,
                steady_arrival: Some((arrival * DRAIN) as f32),
                bytes_per_offset: Some(1.0),
                ..PartitionLoad::default()
            },
            ..PartitionReport::default()
        };
        let topic = TopicReport { partitions: partitions.len() as i32, ..TopicReport::default() };
        WorkerReport {
            topics: Some([("orders".to_owned(), topic)].into()),
            partitions: owned().map(partition).collect(),
            load: Some(WorkerLoad { busy, bytes_per_second: busy * DRAIN, ..WorkerLoad::default() }),
            ..WorkerReport::default()
        }
    };
    (0..tasks).map(report).collect()
}

/// Each change in an hour, as its time and new count, where `world` gives the reports for a count.
fn changes(tasks: i32, world: impl Fn(usize) -> Vec<WorkerReport>) -> Vec<(i64, i32)> {
    let (mut state, mut found) = (State::at(tasks), Vec::new());
    for second in (0..3_600).step_by(5) {
        let reports = world(state.tasks as usize);
        let load = Load::of(&reports.iter().collect::<Vec<_>>());
        let situation = Situation {
            settings: Autoscale::default(),
            min_tasks: 1,
            max_tasks: 50,
            partitions: Some(reports[0].partition_count() as i32),
            load: load.as_ref(),
            now: at(second),
        };
        let (next, change) = decide(state, &situation);
        state = next;
        found.extend(change.map(|change| (second, change.to)));
    }
    found
}

fn edited(mut reports: Vec<WorkerReport>, edit: impl Fn(&mut WorkerReport)) -> Vec<WorkerReport> {
    reports.iter_mut().for_each(edit);
    reports
}

#[test]
fn it_goes_up_at_once_and_down_by_halves() {
    assert_eq!(changes(1, |tasks| reports(tasks, &[(0.2, 1_000_000); 12])), [(20, 4)]);
    assert_eq!(changes(1, |tasks| reports(tasks, &[(0.075, 0); 12])), [(60, 2)]);
    assert_eq!(changes(8, |tasks| reports(tasks, &[(0.01, 0); 12])), [(600, 4), (630, 2), (660, 1)]);
}

#[test]
fn a_step_down_does_not_start_the_wait_again() {
    let looks = std::cell::Cell::new(0);
    // The workers' averages take some seconds to follow a load that has ended.
    let fading = |tasks| {
        let arrival = if looks.replace(looks.get() + 1) < 3 { 0.14 } else { 0.08 };
        reports(tasks, &[(arrival, 0); 12])
    };
    assert_eq!(changes(4, fading), [(600, 3), (630, 2)]);
}

#[test]
fn there_are_never_more_tasks_than_partitions() {
    assert_eq!(changes(1, |tasks| reports(tasks, &[(9.0, 1 << 40); 3])), [(20, 3)]);
    assert_eq!(changes(5, |tasks| reports(tasks, &[(9.0, 1 << 40); 3])), [(0, 3)]);
}

#[test]
fn lag_that_is_not_work_adds_nothing() {
    let behind = |tasks| reports(tasks, &[(0.2, 1 << 40); 12]);
    let each_partition = |edit: fn(&mut PartitionReport)| {
        changes(1, |tasks| edited(behind(tasks), |report| report.partitions.iter_mut().for_each(edit)))
    };
    assert_eq!(each_partition(|it| (it.log_start, it.load.arrival) = (it.log_end, 0.0)), [], "an empty log");
    assert_eq!(each_partition(|it| (it.read, it.load.arrival) = (it.log_end, 0.0)), [], "waiting for a flush");
    assert_eq!(each_partition(|it| (it.load.at_end, it.load.arrival) = (true, 0.0)), [], "an open transaction");
    assert_eq!(each_partition(|it| it.stopped = Some(Stop::default())), []);
    assert_eq!(each_partition(|it| it.load.waiting = true), []);
    assert_eq!(changes(1, |tasks| reports(tasks, &[(0.0, 0); 300])), []);

    let mut one_hot = [(0.01, 0); 12];
    one_hot[5] = (3.0, 1 << 40);
    assert_eq!(changes(1, |tasks| reports(tasks, &one_hot)), []);

    let hold = |report: &mut WorkerReport| report.load.as_mut().unwrap().held = 0.5;
    assert_eq!(changes(2, |tasks| edited(behind(tasks), hold)), [], "a store outage");
    assert_eq!(changes(2, |_| behind(1)), [], "a pod that cannot start");
}

#[test]
fn a_rise_that_brings_nothing_is_not_repeated_for_half_an_hour() {
    let shared_limit = |tasks| {
        let slow = |report: &mut WorkerReport| report.load.as_mut().unwrap().bytes_per_second = DRAIN / tasks as f64;
        edited(reports(tasks, &[(0.1, 1 << 30); 100]), slow)
    };
    assert_eq!(changes(1, shared_limit), [(20, 4), (1_840, 16)]);
}

#[test]
fn a_limit_that_shows_only_when_behind_is_remembered() {
    let looks_idle = |report: &mut WorkerReport| {
        let load = report.load.as_mut().unwrap();
        (load.busy, load.flat_out_bytes_per_second) = (0.01, Some(DRAIN));
    };
    assert_eq!(changes(4, |tasks| edited(reports(tasks, &[(0.2, 0); 12]), looks_idle)), []);
}

#[test]
fn no_steady_load_turns_the_count_round() {
    let mut random = fastrand::Rng::with_seed(6);
    for _ in 0..60 {
        let scale = random.f64().powi(3);
        let partitions: Vec<_> = (0..random.usize(1..40)).map(|_| (random.f64() * scale, 0)).collect();
        let first = random.i32(1..=partitions.len() as i32);
        let found = changes(first, |tasks| reports(tasks, &partitions));
        let counts: Vec<i32> = [first].into_iter().chain(found.iter().map(|&(_, tasks)| tasks)).collect();
        assert!(counts.is_sorted() || counts.iter().rev().is_sorted(), "{counts:?} for {partitions:?}");
    }
}
