//! Making sure that an entry is wholly published: its objects are checked, and the missing ones replayed.

use std::collections::{BTreeMap, BTreeSet};

use s3sink_ledger::{Declaration, Offset};

use crate::budget::Permit;
use crate::buffer::DEAD_LETTER_SCHEMA;
use crate::context::Context;
use crate::guard::Guard;
use crate::message::{
    Attempt, ChainAnswer, File, Found, KafkaRequest, LogState, RepairAnswer, Request, Responder, StoreRequest,
};
use crate::replay::{Replay, UnfinishedEntry, Waiter};
use crate::restart::Restart;
use crate::stop::Stop;
use crate::time::Instant;
use crate::writer::Ledger;

/// An entry of a topic's ledger is not listed, so its size shows only when it is read. This share of the memory is taken meanwhile.
const UNREAD_ENTRY_SHARE: usize = 4;

pub(crate) struct Repair {
    pub attempt: Attempt,
    /// Its number.
    pub entry: u64,
    /// When it last got an answer.
    pub heard_at: Instant,
    /// Where each of the entry's ranges starts, once that is known.
    pub starts: BTreeMap<i32, Offset>,
    /// The partitions whose logs were cut below their ranges' ends.
    pub cut: BTreeSet<i32>,
    /// The logs, once they have shown that retention has reached a range. Its objects may have been published just
    /// before, so they are looked for again.
    expired_logs: Option<BTreeMap<i32, LogState>>,
    step: Step,
}

enum Step {
    NeedsEntry,
    ReadingEntry(Permit),
    CheckingObjects {
        entry: UnfinishedEntry,
        asked: usize,
        answered: usize,
    },
    /// Compaction may have replaced the objects that are missing. So the table is asked after they were looked for.
    AskingTable(UnfinishedEntry),
    /// Of all the ranges. They are read after the entry, so one that ends below its range was cut.
    ReadingLogs(UnfinishedEntry, BTreeMap<i32, LogState>),
    Replaying(Box<Replay>),
    Whole,
}

impl Repair {
    /// Takes the entry if it has been read already.
    pub fn new(number: u64, entry: Option<UnfinishedEntry>, attempt: Attempt, now: Instant) -> Self {
        let (starts, cut) = (BTreeMap::new(), BTreeSet::new());
        let mut repair =
            Self { attempt, entry: number, heard_at: now, starts, cut, expired_logs: None, step: Step::NeedsEntry };
        if let Some(entry) = entry {
            repair.step = repair.check(entry);
        }
        repair
    }

    pub fn replay(&self) -> Option<&Replay> {
        if let Step::Replaying(replay) = &self.step { Some(replay) } else { None }
    }

    pub fn replay_mut(&mut self) -> Option<&mut Replay> {
        if let Step::Replaying(replay) = &mut self.step { Some(replay) } else { None }
    }

    /// Returns whether the entry lacks nothing. One that did ends with [`Restart::Replayed`] if all goes well.
    pub fn advance<'a>(
        &mut self,
        ledger: &Ledger,
        waiters: impl Iterator<Item = Waiter<'a>>,
        context: &mut Context,
    ) -> Result<bool, Restart> {
        if let Some(replay) = self.replay_mut() {
            return replay.advance(ledger, context).map(|()| false);
        }
        self.step = match std::mem::replace(&mut self.step, Step::Whole) {
            Step::NeedsEntry => self.ask_for_entry(ledger, context),
            Step::CheckingObjects { entry, mut asked, answered } => {
                let objects = &entry.declaration.contents.objects;
                while asked < objects.len() && context.budget.store_requests.free() > 0 {
                    let responder = self.responder(move |found| RepairAnswer::Token(asked, found));
                    let request = StoreRequest::ReadToken { key: objects[asked].key.to_string(), responder };
                    context.ask(self.attempt, Request::Store(request));
                    asked += 1;
                }
                Step::CheckingObjects { entry, asked, answered }
            }
            Step::ReadingLogs(entry, logs) if logs.len() == self.starts.len() => {
                self.begin_replay(entry, logs, ledger, &Vec::from_iter(waiters), context)?
            }
            other => other,
        };
        Ok(matches!(self.step, Step::Whole))
    }

    pub fn on_answer(&mut self, answer: RepairAnswer, ledger: &Ledger, context: &mut Context) -> Result<(), Restart> {
        self.step = match (std::mem::replace(&mut self.step, Step::Whole), answer) {
            (Step::ReadingEntry(_reserved), RepairAnswer::Entry(file)) => {
                let File { key, bytes } = file.ok_or(Restart::Afresh)?;
                let declaration = Declaration::parse(&key, &bytes, ledger.name.partition)?;
                self.check(UnfinishedEntry::new(declaration, key, context.budget.entry_memory.take(bytes.len())))
            }
            (Step::CheckingObjects { mut entry, asked, answered }, RepairAnswer::Token(object, found)) => {
                let Declaration { standing, contents } = &*entry.declaration;
                match found {
                    Found::Nothing => entry.missing.push(object),
                    Found::Object(_) if found.has_token(&standing.token) => {}
                    Found::Object(_) => return Err(Stop::foreign_object(&contents.objects[object].key).into()),
                }
                if answered + 1 < contents.objects.len() {
                    Step::CheckingObjects { entry, asked, answered: answered + 1 }
                } else if entry.missing.is_empty() {
                    Step::Whole
                } else if entry.is_for_table && context.settings.has_tables {
                    let responder = self.responder(RepairAnswer::Untaken);
                    context.ask(
                        self.attempt,
                        Request::Table(ledger.name.topic.clone(), ledger.topic_id.clone(), responder),
                    );
                    Step::AskingTable(entry)
                } else {
                    self.read_logs(entry, ledger, context)
                }
            }
            (Step::AskingTable(mut entry), RepairAnswer::Untaken(first)) => {
                // The table does not wait for dead letters, which stay where they are.
                let objects = &entry.declaration.contents.objects;
                entry.missing.retain(|&object| first <= self.entry || *objects[object].schema == *DEAD_LETTER_SCHEMA);
                if entry.missing.is_empty() { Step::Whole } else { self.read_logs(entry, ledger, context) }
            }
            (Step::ReadingLogs(mut entry, mut logs), RepairAnswer::Log(partition, log)) => {
                if log.topic_id != ledger.live_topic_id {
                    return Err(Restart::Afresh);
                }
                logs.insert(partition, log);
                if logs.len() == self.starts.len() && logs.iter().any(|(index, log)| self.starts[index] < log.start) {
                    self.expired_logs = Some(logs);
                    entry.missing.clear();
                    self.check(entry)
                } else {
                    Step::ReadingLogs(entry, logs)
                }
            }
            _ => unreachable!("a step of a repair lasts until its requests are answered"),
        };
        Ok(())
    }

    fn ask_for_entry(&self, ledger: &Ledger, context: &mut Context) -> Step {
        let budget = &context.budget;
        let memory = budget.permit_for_entry(budget.limits.entry_bytes / UNREAD_ENTRY_SHARE);
        let Some(memory) = memory.filter(|_| budget.store_requests.free() > 0) else { return Step::NeedsEntry };
        let (key, responder) = (ledger.key(self.entry, &context.settings), self.responder(RepairAnswer::Entry));
        context.ask(self.attempt, Request::Store(StoreRequest::Read { key, responder }));
        Step::ReadingEntry(memory)
    }

    fn check(&mut self, entry: UnfinishedEntry) -> Step {
        let contents = &entry.declaration.contents;
        self.starts = contents.ranges.iter().map(|range| (range.partition, range.start)).collect();
        if contents.objects.is_empty() { Step::Whole } else { Step::CheckingObjects { entry, asked: 0, answered: 0 } }
    }

    fn read_logs(&mut self, entry: UnfinishedEntry, ledger: &Ledger, context: &mut Context) -> Step {
        if let Some(logs) = self.expired_logs.take() {
            return Step::ReadingLogs(entry, logs);
        }
        for &partition in self.starts.keys() {
            let responder = self.responder(move |log| RepairAnswer::Log(partition, log));
            context
                .ask(self.attempt, Request::Kafka(KafkaRequest::Log(ledger.name.partition_id(partition), responder)));
        }
        Step::ReadingLogs(entry, BTreeMap::new())
    }

    fn begin_replay(
        &mut self,
        entry: UnfinishedEntry,
        mut logs: BTreeMap<i32, LogState>,
        ledger: &Ledger,
        waiters: &[Waiter<'_>],
        context: &mut Context,
    ) -> Result<Step, Restart> {
        let contents = &entry.declaration.contents;
        let ended_early = contents.ranges.iter().filter(|range| range.end > logs[&range.partition].end);
        self.cut.extend(ended_early.map(|range| range.partition));
        let saw_cut = |waiter: &&Waiter<'_>| logs.get(&waiter.partition).is_some_and(|log| waiter.hints.saw_cut(log));
        self.cut.extend(waiters.iter().filter(saw_cut).map(|waiter| waiter.partition));
        if let Some(range) =
            self.cut.first().and_then(|&cut| contents.range(cut)).filter(|_| !Guard::CutBelowHead.holds())
        {
            return Err(Stop::beyond_log(range.end, logs[&range.partition].end).into());
        }
        // Other records may have a cut range's offsets by now, so it is not replayed.
        if self.cut.len() == logs.len() {
            return Err(Restart::Replayed(entry.give_up(ledger)));
        }
        let must_lead = waiters.iter().any(|waiter| waiter.hints.must_lead);
        let Some(permit) = context.budget.permit_to_replay(&ledger.name, entry.isolation, must_lead) else {
            return Ok(Step::ReadingLogs(entry, logs));
        };
        let is_own = |partition: i32| waiters.iter().any(|waiter| waiter.partition == partition);
        logs.retain(|&partition, _| !self.cut.contains(&partition) && (Guard::AllRanges.holds() || is_own(partition)));
        let log_starts = logs.into_iter().map(|(partition, log)| (partition, log.start)).collect();
        Ok(Step::Replaying(Box::new(Replay::new(entry, log_starts, ledger, permit, waiters, self.attempt, context)?)))
    }

    fn responder<T>(&self, answer: impl Fn(T) -> RepairAnswer + Send + Sync + 'static) -> Responder<T> {
        self.attempt.responder(move |value| ChainAnswer::Repair(answer(value)))
    }
}
