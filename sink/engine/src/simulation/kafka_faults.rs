//! What happens to the topics, their logs and the groups' offsets during a storm.

use s3sink_api::report::Reason;
use s3sink_api::spec::StartFrom;

use super::kafka::NO_ID;
use super::plan::{one_in, pick};
use super::sink::GroupOffset;
use super::world::World;

impl World {
    pub fn disturb_kafka(&mut self, sink: usize) {
        let (plan, topic) = (self.plan, self.random.usize(..self.kafka.topics.len()));
        match (self.random.u8(..20), self.draw_log()) {
            (0..=3, _) if plan.changes_topics => self.change_topic(topic),
            (4 | 5, _) => {
                let lacks_id = |topic: &usize| *self.kafka.topics[*topic].id.0 == *NO_ID;
                let topics: Vec<_> = (0..self.kafka.topics.len()).filter(lacks_id).collect();
                topics.into_iter().for_each(|topic| self.kafka.give_id(topic));
            }
            (6..=8 | 12 | 13, Some(log)) if plan.reroutes => self.reroute(log),
            (6..=8, Some(log)) => self.compact(log),
            (9..=11, Some(log)) => self.expire(log),
            (12 | 13, Some(log)) if plan.cuts_logs => self.cut(log),
            (14, Some(log)) => drop(self.sinks[sink].offsets.remove(&self.kafka.logs[log].partition)),
            (15, Some(log)) => self.reset_backward(sink, log),
            (16..=19, Some(log)) if plan.meddles_with_offsets => self.meddle(sink, log),
            _ => self.rebalance(),
        }
        self.share_causes();
    }

    /// A batch of several partitions is published in a moment, which the other faults seldom hit.
    /// Its worker dies, its partitions are scattered, and one of their logs may suffer.
    pub fn ambush_shared_batch(&mut self) {
        let batches = self.kafka.live_logs().map(|log| self.audit.unpublished_ranges(log));
        let ranges = batches.max_by_key(|ranges| ranges.len()).unwrap_or_default();
        if ranges.len() < 2 || !one_in(&mut self.random, 4 * self.plan.steps_per_fault.min(10)) {
            return;
        }
        let (plan, (log, _)) = (self.plan, pick(&mut self.random, ranges));
        let partition = &self.kafka.logs[log].partition;
        let owner = self.workers.iter().position(|worker| worker.engine.owned().any(|owned| owned == partition));
        owner.into_iter().for_each(|owner| self.restart_worker(owner));
        match self.random.u8(..4) {
            _ if plan.reroutes => self.reroute(log),
            0 | 1 if plan.cuts_logs => self.cut(log),
            1 | 2 if plan.retention_overtakes => self.expire(log),
            3 if plan.removes_schema => self.disturb_registry(0),
            3 => self.compact(log),
            _ => {}
        }
        self.share_causes();
    }

    /// Most harm is done to a batch that is being published, so its log is drawn more often.
    fn draw_log(&mut self) -> Option<usize> {
        let mut logs: Vec<_> = self.kafka.live_logs().collect();
        self.random.shuffle(&mut logs);
        let unpublished = logs.iter().find(|&&log| self.audit.unpublished_head(log).is_some());
        unpublished.filter(|_| self.random.bool()).or(logs.first()).copied()
    }

    /// The groups hear of it later, so records come before any worker has the partition.
    fn change_topic(&mut self, index: usize) {
        let topic = &self.kafka.topics[index];
        let can_be_told_apart = !topic.began_without_id || topic.logs.iter().all(|&log| self.audit.has_noted_id(log));
        if !topic.logs.is_empty() && one_in(&mut self.random, 3) {
            self.kafka.grow(index);
            self.saw("a topic that grew");
        } else if topic.logs.is_empty() || can_be_told_apart {
            let (name, existed) = (topic.name.clone(), !topic.logs.is_empty());
            self.kafka.delete(index);
            self.workers.iter_mut().for_each(|worker| worker.wants_discovery = self.random.bool());
            self.sinks.iter_mut().for_each(|sink| sink.offsets.retain(|partition, _| partition.topic != name));
            if !existed || self.random.bool() {
                self.kafka.create(index, self.random.usize(1..=self.plan.partitions), true);
                self.saw_if(!existed && self.plan.start == StartFrom::Latest, "a topic made after a start at Latest");
            }
        }
        if let Some(&log) = self.kafka.topics[index].logs.last() {
            self.produce(log);
        }
    }

    fn compact(&mut self, log: usize) {
        let slots = &self.kafka.logs[log].slots;
        for &id in slots[self.random.usize(..=slots.len())..].iter().take(40) {
            self.kafka.records[id].is_compacted |= one_in(&mut self.random, 3);
        }
    }

    fn reroute(&mut self, index: usize) {
        let Some((_, offsets)) = self.audit.unpublished_head(index) else { return };
        let log = &mut self.kafka.logs[index];
        for offset in offsets {
            self.kafka.records[log.slots[offset as usize]].is_rerouted |= one_in(&mut self.random, 4);
        }
        log.is_rerouted = true;
        self.audit.give_cause(&log.partition, &[Reason::ReplayMismatch]);
        self.restart_any_worker();
    }

    fn restart_any_worker(&mut self) {
        let worker = self.random.usize(..self.workers.len());
        self.restart_worker(worker);
    }

    fn expire(&mut self, index: usize) {
        let log = &mut self.kafka.logs[index];
        let settled = self.sinks.iter().filter_map(|sink| sink.offsets.get(&log.partition));
        let stored = settled.filter(|it| it.settles.is_some_and(|(log, _)| log == index)).map(|it| it.offset).max();
        let furthest = if self.plan.retention_overtakes { log.end() } else { stored.unwrap_or(0).min(log.end()) };
        log.start = log.start.max(self.random.i64(0..=furthest));
        tracing::info!(partition = %log.partition, start = log.start, "retention");
        if self.plan.retention_overtakes {
            self.audit.give_cause(&log.partition, &[Reason::OffsetLoss]);
        }
    }

    fn cut(&mut self, index: usize) {
        let log = &mut self.kafka.logs[index];
        log.cut(self.random.i64((log.end() - 30).max(log.start)..=log.end()));
        self.audit.give_cause(&log.partition, &[Reason::LogTruncated, Reason::ReplayMismatch]);
        // Whatever took the broker down may take a worker with it.
        if self.random.bool() {
            self.restart_any_worker();
        }
    }

    fn reset_backward(&mut self, sink: usize, log: usize) {
        let offset = self.sinks[sink].offsets.get_mut(&self.kafka.logs[log].partition);
        if let Some(offset) = offset.filter(|it| it.offset > 0 && it.settles.is_some_and(|(of, _)| of == log)) {
            *offset = GroupOffset { offset: self.random.i64(0..offset.offset), metadata: String::new(), settles: None };
        }
    }

    /// A commit by someone else.
    pub fn meddle(&mut self, sink: usize, index: usize) {
        let log = &self.kafka.logs[index];
        let (id, offset) = (&log.topic_id, self.random.i64(log.start..=log.end()));
        let own = self.sinks[sink].offsets.get(&log.partition).and_then(|it| Some((it.offset, it.settles?)));
        let (offset, metadata, counts, name) = match (self.random.u8(..4), own, self.audit.unpublished_head(index)) {
            (0, ..) => {
                let is_obeyed = self.sinks[sink].start == StartFrom::Committed && self.audit.is_empty(index);
                let note = format!("s3sink:1:{id}@0123abcd:{}", self.random.u8(..4));
                (offset, note, is_obeyed, "a commit for another ledger")
            }
            (1 | 2, _, Some((number, offsets))) => {
                (offsets.start, format!("s3sink:1:{id}:{number}"), false, "a commit with the head's number alone")
            }
            (1, Some((offset, (log, number))), _) if log == index => {
                (offset, format!("s3sink:1:{id}:{number}"), false, "a commit in the released form")
            }
            (1 | 2, ..) if self.audit.is_empty(index) => {
                (offset, format!("s3sink:1:{id}:1000"), true, "a commit whose ledger is gone")
            }
            _ => (offset, String::new(), true, "a commit by another program"),
        };
        tracing::info!(partition = %log.partition, sink, offset, metadata, "{name}");
        if counts {
            self.audit.moves.insert((index, offset));
        }
        self.sinks[sink].offsets.insert(log.partition.clone(), GroupOffset { offset, metadata, settles: None });
        self.saw(name);
    }
}
