//! A sink's load, summed from its workers' reports, and the tasks that it takes.

use std::fmt;
use std::time::Duration;

use crate::figures::{bytes, percent};
use crate::report::{PartitionReport, WorkerLoad, WorkerReport};

/// Time held up beyond this share makes a worker's figures say more about the store than about the worker.
const HELD: f64 = 0.1;
/// Unless some worker is this busy, whatever keeps records from being read is not a lack of workers.
const STRAINED: f64 = 0.6;
/// Kafka deals out partitions by number, so another task takes little off the worker that has a hot one. It is added
/// only for more than this share of a worker's work.
const WORTH_A_TASK: f64 = 0.35;

/// Rates are in uncompressed bytes a second.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    pub workers: usize,
    /// What one worker reads while it is busy. `None` if nothing has been read lately.
    pub drain: Option<f64>,
    /// The mean of what workers read when they were last behind.
    pub flat_out: Option<f64>,
    /// What all workers read together.
    pub throughput: f64,
    /// The busy share of the busiest worker.
    pub busiest: f64,
    pub is_held: bool,
    partition_count: u32,
    /// The arrival rate and the unread bytes of each partition that has either, and can advance.
    work: Vec<(f64, f64)>,
}

impl Load {
    /// `None` until every one of the reports has measurements.
    pub fn of(reports: &[&WorkerReport]) -> Option<Self> {
        let loads: Vec<WorkerLoad> = reports.iter().map(|report| report.load).collect::<Option<_>>()?;
        let partition_count = reports.iter().map(|report| report.partition_count()).max()?;
        let throughput: f64 = loads.iter().map(|load| load.bytes_per_second).sum();
        let busy: f64 = loads.iter().map(|load| load.busy).sum();
        let sizes = OffsetSizes::of(reports);
        let work = |partition: &PartitionReport| {
            let size = sizes.of_partition(partition);
            (f64::from(partition.load.arrival) * size, partition.backlog() as f64 * size)
        };
        let partitions = reports.iter().flat_map(|report| &report.partitions);
        Some(Self {
            workers: loads.len(),
            drain: (throughput >= 1.0 && busy > 0.0).then(|| throughput / busy),
            flat_out: mean(loads.iter().filter_map(|load| load.flat_out_bytes_per_second)),
            throughput,
            busiest: loads.iter().map(|load| load.busy).fold(0.0, f64::max),
            is_held: loads.iter().any(|load| load.held > HELD),
            partition_count,
            work: partitions.filter(|it| it.can_advance()).map(work).filter(|work| *work != (0.0, 0.0)).collect(),
        })
    }

    pub fn arrival(&self) -> f64 {
        self.work.iter().fold(0.0, |sum, (arrival, _)| sum + arrival)
    }

    pub fn unread_bytes(&self) -> f64 {
        self.work.iter().fold(0.0, |sum, (_, unread)| sum + unread)
    }

    /// Whether workers are short of time, through no fault of the store's.
    pub fn is_strained(&self) -> bool {
        self.busiest >= STRAINED && !self.is_held
    }

    /// The workers of rate `drain` that take what arrives in `target` of their time, and the backlog in `catch_up`.
    pub fn tasks(&self, drain: f64, target: f64, catch_up: Duration) -> i32 {
        // One worker reads a partition, however much it carries.
        let shares = |target: f64| {
            let share =
                move |(arrival, unread): &(f64, f64)| (arrival / target + unread / catch_up.as_secs_f64()) / drain;
            self.work.iter().map(share).map(|share| share.min(1.0))
        };
        let allowance = if shares(1.0).any(|share| share == 1.0) { WORTH_A_TASK } else { 0.0 };
        let wanted = (shares(target).sum::<f64>() - allowance).ceil() as u32;
        // Partitions do not divide evenly, and the worker that gets one more must still keep up.
        let count = self.partition_count.max(1);
        let fit = (f64::from(count) / (shares(1.0).sum::<f64>() - allowance).max(1.0)) as u32;
        let useful = u32::try_from(self.work.len()).unwrap_or(u32::MAX).clamp(1, count);
        wanted.max(count.div_ceil(fit.max(1))).min(useful).try_into().unwrap_or(i32::MAX)
    }
}

impl fmt::Display for Load {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/s arrive and {} are unread", bytes(self.arrival()), bytes(self.unread_bytes()))?;
        match self.drain {
            _ if self.is_held => {
                write!(formatter, "; trouble with Kafka, the store, the registry or the catalog holds the workers up.")
            }
            Some(drain) => {
                let (drain, busy) = (bytes(drain), percent(self.busiest));
                write!(formatter, "; a busy worker drains {drain}/s, and the busiest is busy {busy} of the time.")
            }
            None => write!(formatter, "."),
        }
    }
}

/// Turns offsets into bytes. A partition of which nothing has been read is taken to be like the others.
pub(crate) struct OffsetSizes(f64);

impl OffsetSizes {
    pub fn of(reports: &[&WorkerReport]) -> Self {
        let partitions = reports.iter().flat_map(|report| &report.partitions);
        Self(mean(partitions.filter_map(|partition| partition.load.bytes_per_offset).map(f64::from)).unwrap_or(0.0))
    }

    pub fn of_partition(&self, partition: &PartitionReport) -> f64 {
        partition.load.bytes_per_offset.map_or(self.0, f64::from)
    }
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}
