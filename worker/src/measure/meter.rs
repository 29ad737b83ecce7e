//! Turns the engine's counts and the logs' ends into rates. It holds about 150 bytes for each partition.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use s3sink_api::report::{PartitionLoad, PartitionReport, WorkerLoad};
use s3sink_ledger::PartitionId;

use super::BusySample;

const RECENT_SECONDS: f64 = 15.0;
const STEADY_SECONDS: f64 = 300.0;
const LEAST_RECENT_SECONDS: f64 = 5.0;
const LEAST_STEADY_SECONDS: f64 = 30.0;
/// A record that has been in the log this long, beyond the broker's wait, would have been read by a worker with time.
const READ_WITHIN: Duration = Duration::from_secs(2);
const FLAT_OUT: f64 = 0.95;
const FLAT_OUT_KEPT: Duration = Duration::from_secs(6 * 3_600);

/// An amount a second, in which the past fades. It is right from the first reading on.
#[derive(Clone, Copy, Debug, Default)]
struct Rate {
    amount: f64,
    seconds: f64,
}

impl Rate {
    fn add(&mut self, amount: f64, seconds: f64, memory_seconds: f64) {
        let kept = (-seconds / memory_seconds).exp();
        *self = Self { amount: self.amount * kept + amount, seconds: self.seconds * kept + seconds };
    }

    /// Rounded, so that what has stopped reaches zero.
    fn after(self, least_seconds: f64) -> Option<f64> {
        (self.seconds >= least_seconds).then(|| (self.amount / self.seconds * 1e4).round() / 1e4)
    }
}

struct Log {
    end: (i64, Instant),
    recent: Rate,
    steady: Rate,
    /// An earlier end, which should have been read by now, and the one that takes its place when it is old enough.
    due: i64,
    next_due: (i64, Instant),
}

#[derive(Default)]
pub struct LoadMeter {
    /// How long a broker may sit on a fetch.
    pub fetch_wait: Duration,
    logs: BTreeMap<PartitionId, Log>,
    busy: Rate,
    held: Rate,
    bytes: Rate,
    bytes_read: u64,
    flat_out: Option<(f64, Instant)>,
}

impl LoadMeter {
    pub fn note_ranges(&mut self, ranges: &BTreeMap<PartitionId, (i64, i64)>, now: Instant) {
        // A log that has shrunk is another log.
        self.logs.retain(|id, log| ranges.get(id).is_some_and(|&(_, end)| end >= log.end.0));
        for (id, &(_, end)) in ranges {
            let (seen, unknown) = ((end, now), Rate::default());
            let new = || Log { end: seen, recent: unknown, steady: unknown, due: 0, next_due: seen };
            let log = self.logs.entry(id.clone()).or_insert_with(new);
            let (growth, seconds) = ((end - log.end.0) as f64, (now - log.end.1).as_secs_f64());
            log.recent.add(growth, seconds, RECENT_SECONDS);
            log.steady.add(growth, seconds, STEADY_SECONDS);
            log.end = seen;
            if now - log.next_due.1 >= READ_WITHIN + self.fetch_wait {
                log.due = std::mem::replace(&mut log.next_due, seen).0;
            }
        }
    }

    /// Whatever limits a worker that is behind, be it the network, it can take no more.
    pub fn is_behind(&self, id: &PartitionId, partition: &PartitionReport, log_start: i64) -> bool {
        let is_due = |read: i64| self.logs.get(id).is_some_and(|log| read.max(log_start) < log.due);
        partition.can_advance() && !partition.load.at_end && partition.read.is_some_and(is_due)
    }

    pub fn note_busy_sample(
        &mut self,
        sample: BusySample,
        is_held: bool,
        is_behind: bool,
        bytes_read: u64,
        now: Instant,
    ) {
        let seconds = sample.length.as_secs_f64();
        let bytes = bytes_read.saturating_sub(std::mem::replace(&mut self.bytes_read, bytes_read)) as f64;
        let (busy, held, bytes) = match (is_held, is_behind) {
            (true, _) => (0.0, seconds, 0.0),
            (false, true) => (seconds, 0.0, bytes),
            (false, false) => (sample.busy.as_secs_f64().min(seconds), 0.0, bytes),
        };
        self.busy.add(busy, seconds, RECENT_SECONDS);
        self.held.add(held, seconds, RECENT_SECONDS);
        self.bytes.add(bytes, seconds, RECENT_SECONDS);
        self.flat_out = self.flat_out.filter(|&(_, at)| now - at <= FLAT_OUT_KEPT);
        if let Some(load) = self.load().filter(|load| is_behind && load.busy >= FLAT_OUT && bytes > 0.0) {
            self.flat_out = Some((load.bytes_per_second / load.busy, now));
        }
    }

    pub fn load(&self) -> Option<WorkerLoad> {
        Some(WorkerLoad {
            busy: self.busy.after(LEAST_RECENT_SECONDS)?,
            held: self.held.after(LEAST_RECENT_SECONDS)?,
            bytes_per_second: self.bytes.after(LEAST_RECENT_SECONDS)?,
            flat_out_bytes_per_second: self.flat_out.map(|(rate, _)| rate),
        })
    }

    pub fn add_arrival(&self, id: &PartitionId, load: &mut PartitionLoad) {
        if let Some(log) = self.logs.get(id) {
            load.arrival = log.recent.after(1.0).unwrap_or(0.0) as f32;
            load.steady_arrival = log.steady.after(LEAST_STEADY_SECONDS).map(|rate| rate as f32);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A minute in which 100 offsets a second arrive and `read_rate` are read, at a tenth of the CPU.
    fn measure(read_rate: i64, is_held: bool) -> (WorkerLoad, PartitionLoad) {
        let (start, mut meter) = (Instant::now(), LoadMeter::default());
        let id = PartitionId { topic: "orders".into(), index: 0 };
        for second in 0..60 {
            let now = start + Duration::from_secs(second as u64);
            if second % 3 == 0 {
                meter.note_ranges(&[(id.clone(), (0, 100 * second))].into(), now);
            }
            let partition = PartitionReport { read: Some(read_rate * second), ..PartitionReport::default() };
            let sample = BusySample { length: Duration::from_secs(1), busy: Duration::from_millis(100) };
            let is_behind = meter.is_behind(&id, &partition, 0);
            meter.note_busy_sample(sample, is_held, is_behind, (read_rate * (second + 1)) as u64, now);
        }
        let mut partition = PartitionLoad::default();
        meter.add_arrival(&id, &mut partition);
        (meter.load().unwrap(), partition)
    }

    #[test]
    fn a_worker_that_keeps_up_is_as_busy_as_its_threads() {
        let (worker, partition) = measure(100, false);
        assert_eq!(worker, WorkerLoad { busy: 0.1, bytes_per_second: 100.0, ..WorkerLoad::default() });
        assert_eq!((partition.arrival, partition.steady_arrival), (100.0, Some(100.0)));
    }

    #[test]
    fn a_worker_that_is_behind_is_flat_out_unless_it_is_held_up() {
        let (worker, _) = measure(40, false);
        assert!(worker.flat_out_bytes_per_second.is_some_and(|rate| (40.0..42.0).contains(&rate)), "{worker:?}");
        assert_eq!(measure(40, true).0, WorkerLoad { held: 1.0, ..WorkerLoad::default() });
    }
}
