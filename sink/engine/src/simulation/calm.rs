//! After the storm every partition finishes, or says why it cannot, and what it says is so.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use s3sink_api::report::{PartitionReport, Reason, Stop};
use s3sink_api::spec::Scope;

use super::audit::Violation;
use super::plan::{Rival, Scopes};
use super::registry::{Answer, RARE};
use super::stream::Stream;
use super::worker::Worker;
use super::world::World;

/// Several times the longest `flush.interval`.
const LONGEST_MS: u64 = 3_600_000;
const MOST_STEPS: usize = 100_000;
/// A stall of the storm may be reported until the partition has tried again.
const STALL_GRACE_MS: u64 = 90_000;
const MOST_FIXES: usize = 12;

/// A stop whose cause is there.
pub struct Stopped {
    pub sink: usize,
    pub log: usize,
    pub reason: Reason,
    pub stop: Stop,
}

enum Standing {
    /// With the index of its last entry.
    Finished(usize),
    Stopped(Stopped),
    WaitingForSchema,
    AtWork,
}

impl World {
    pub fn calm(&mut self) -> Result<(), Violation> {
        tracing::info!(ms = self.now_ms, "the calm begins");
        self.is_stormy = false;
        self.disks.are_faulty.store(false, Relaxed);
        if self.plan.rival == Some(Rival::Heir) && self.sinks.len() > 1 {
            self.advance_rivalry();
        }
        self.end_rollout();
        let soon_ms = self.now_ms + 30_000;
        self.flights.iter_mut().for_each(|flight| flight.due_ms = flight.due_ms.min(soon_ms));
        self.rebalance();
        self.evict_zombies();
        for index in 0..self.workers.len() {
            self.answer_for_registry(index);
            self.workers[index].is_frozen = false;
            self.workers[index].streams.iter_mut().for_each(Stream::calm_down);
        }
        let mut stops = self.settle()?;
        if self.plan.cuts_logs {
            self.kafka.live_logs().collect::<Vec<_>>().into_iter().for_each(|log| self.regrow(log));
            stops = self.settle()?;
        }
        for round in 0.. {
            if stops.is_empty() || !self.plan.has_user {
                break;
            } else if round == MOST_FIXES {
                return Err(format!("the documented fixes do not end the stop {:?}", stops[0].stop));
            }
            self.fix(stops, round);
            stops = self.settle()?;
        }
        Ok(())
    }

    /// Until the log is longer than it ever was.
    pub fn regrow(&mut self, log: usize) {
        while !self.kafka.logs[log].cuts.is_empty() && self.kafka.logs[log].end() <= self.kafka.logs[log].reused_below {
            self.produce(log);
        }
    }

    fn settle(&mut self) -> Result<Vec<Stopped>, Violation> {
        let since_ms = self.now_ms;
        self.calm_wall_ms = self.now.wall_ms;
        for step in 0..MOST_STEPS {
            if step % 64 == 0 {
                self.workers.iter_mut().for_each(|worker| worker.wants_discovery = true);
            }
            let (is_busy, passed_ms) = (self.step()?, self.now_ms - since_ms);
            if step % 16 == 0 && passed_ms > STALL_GRACE_MS {
                self.check_no_stall()?;
            }
            if !is_busy && self.flights.iter().all(|flight| flight.is_routine) {
                self.check_stops()?;
                if let Some(stops) = self.stops_if_settled()? {
                    return Ok(stops);
                }
            }
            if passed_ms > LONGEST_MS {
                break;
            }
        }
        let unsettled = self.workers.iter().flat_map(|worker| self.standings(worker));
        let unsettled =
            unsettled.filter(|(.., standing)| matches!(standing, Standing::AtWork)).map(|(log, report, _)| {
                let log = &self.kafka.logs[log];
                let offsets: Vec<_> = self.sinks.iter().map(|sink| sink.offsets.get(&log.partition)).collect();
                format!("{report:?} for {}..{} and {offsets:?}", log.start, log.end())
            });
        let problems: Vec<_> = self.workers.iter().flat_map(|worker| worker.engine.problems()).collect();
        let (unsettled, unmarked) = (Vec::from_iter(unsettled), self.unmarked_periods(|_| true));
        Err(format!("the sink does not finish: {unsettled:?}, with {problems:?} and no markers at {unmarked:?}"))
    }

    fn check_no_stall(&self) -> Result<(), Violation> {
        let is_waiting = |worker| self.standings(worker).any(|(.., it)| matches!(it, Standing::WaitingForSchema));
        match self.workers.iter().find(|&worker| worker.reports_stall() && !is_waiting(worker)) {
            Some(worker) => Err(format!("a stall lasts into the calm: {:?}", Vec::from_iter(worker.engine.problems()))),
            None => Ok(()),
        }
    }

    fn stops_if_settled(&mut self) -> Result<Option<Vec<Stopped>>, Violation> {
        let (mut stops, mut waits, mut finished) = (Vec::new(), Vec::new(), BTreeSet::new());
        for worker in &self.workers {
            let earlier_waits = waits.len();
            for (log, _, standing) in self.standings(worker) {
                match standing {
                    Standing::Finished(index) => {
                        self.check_jumps(worker, log, index)?;
                        finished.insert(log);
                    }
                    Standing::Stopped(stopped) => stops.push(stopped),
                    Standing::WaitingForSchema => waits.push(log),
                    Standing::AtWork => return Ok(None),
                }
            }
            let is_waiting = waits.len() > earlier_waits;
            // Only the next spill shows that a disk is mended, and only publishing that Kafka and the store are.
            let mut lasting = vec![Reason::SpoolFailed];
            if is_waiting {
                lasting.extend([Reason::RegistryUnavailable, Reason::NoProgress]);
                lasting.extend([Reason::StoreUnavailable, Reason::KafkaError, Reason::UnknownTopic]);
            }
            let may_last = |reason: &str| lasting.iter().any(|it| it.to_string() == reason);
            if !worker.engine.problems().all(|it| may_last(&it.reason)) || (worker.engine.is_stuck() && !is_waiting) {
                return Ok(None);
            }
        }
        let partitions: usize = self.sinks.iter().map(|sink| sink.logs(&self.kafka).count()).sum();
        if finished.len() + stops.len() + waits.len() != partitions
            || !self.unmarked_periods(|log| finished.contains(&log)).is_empty()
        {
            return Ok(None);
        }
        let is_passed = |held: usize| {
            self.plan.scopes != Scopes::Partition && finished.iter().any(|&log| self.kafka.are_of_one_topic(log, held))
        };
        for (has_happened, name) in [
            (!waits.is_empty(), "a run that ends waiting for the registry"),
            (waits.iter().any(|&log| is_passed(log)), "a topic that goes on beside a wait for the registry"),
            (stops.iter().any(|stopped| is_passed(stopped.log)), "a topic that goes on beside a stop"),
            (!self.unmarked_periods(|_| true).is_empty(), "a marker held back"),
        ] {
            self.saw_if(has_happened, name);
        }
        Ok(Some(stops))
    }

    /// For each topic of which all logs are finished, the first period that has begun by the calm and has no marker.
    fn unmarked_periods(&self, is_finished: impl Fn(usize) -> bool) -> Vec<(&str, i64)> {
        let topics = self.kafka.topics.iter().filter(|topic| topic.logs.iter().all(|&log| is_finished(log)));
        topics.filter_map(|it| Some((&*it.name, self.unmarked_period(*it.logs.first()?, self.calm_wall_ms)?))).collect()
    }

    /// For each partition that the group has given to this worker.
    fn standings<'a>(&'a self, worker: &'a Worker) -> impl Iterator<Item = (usize, PartitionReport, Standing)> {
        worker.engine.owned().zip(worker.engine.reports()).filter_map(|(partition, report)| {
            let is_owner = self.sinks[worker.sink].owners.get(partition) == Some(&worker.life);
            let log = self.kafka.log_of(partition).filter(|_| is_owner)?;
            let standing = self.standing(worker, log, &report).unwrap_or(Standing::AtWork);
            Some((log, report, standing))
        })
    }

    fn standing(&self, worker: &Worker, index: usize, report: &PartitionReport) -> Option<Standing> {
        let (sink, log) = (worker.sink, &self.kafka.logs[index]);
        if let Some(stop) = &report.stopped
            && let Some(reason) = self.present_cause(worker, index, stop)
        {
            return Some(Standing::Stopped(Stopped { sink, log: index, reason, stop: stop.clone() }));
        }
        if self.rare_schema == Answer::Unavailable && worker.reports(Reason::RegistryUnavailable) {
            let is_rare = |log, offset| self.kafka.record_at(log, offset).is_some_and(|it| it.schema == Some(RARE));
            let needs_it = match self.audit.unpublished_ranges(index) {
                [] => is_rare(index, report.read?),
                ranges => ranges.iter().any(|(log, offsets)| offsets.clone().any(|offset| is_rare(*log, offset))),
            };
            if needs_it {
                return Some(Standing::WaitingForSchema);
            }
        }
        let committed = self.sinks[sink].offsets.get(&log.partition)?;
        let (settled_log, entry) = committed.settles?;
        let is_at_end = settled_log == index && committed.offset == log.end() && report.stored == Some(log.end());
        let is_through = report.held_by.is_none()
            && report.through.is_some_and(|through| through.as_millisecond() >= self.calm_wall_ms);
        let is_in_scope = worker.scope == Scope::Partition || (is_through && self.audit.is_shared(settled_log, entry));
        (is_at_end && is_in_scope && report.stopped.is_none()).then_some(Standing::Finished(entry))
    }
}
