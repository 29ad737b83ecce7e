//! Finding out where a partition stands: Kafka first, then the topic's files, the head, and the head's objects.
//!
//! The order matters. The log's start and the commit are read before the head, so neither can be ahead of it just
//! because another worker moved on in between.

mod claim;
mod state;

use std::sync::Arc;

use s3sink_ledger::{Entry, PartitionId, TopicFile, TopicId};

use self::claim::Claim;
use self::state::RecoveredState;
use crate::budget::Permit;
use crate::context::{Context, Ownership, Requester};
use crate::guard::Guard;
use crate::ingest::Resumption;
use crate::message::{
    Answer, Attempt, File, Found, KafkaRequest, Listed, LogState, RecoveryAnswer, Request, Responder, StoreRequest,
};
use crate::replay::{Replay, UnfinishedEntry};
use crate::restart::{RecoveryHints, Restart};
use crate::stop::Stop;
use crate::writer::Ledger;

pub(crate) struct Recovery {
    partition: PartitionId,
    attempt: Attempt,
    step: Step,
    hints: RecoveryHints,
    /// It goes out when there is a permit for it.
    request: Option<Request>,
}

/// What a partition does after its recovery.
pub(crate) enum Recovered {
    Ingest(Box<Resumption>),
    Replay(Box<Replay>),
}

enum Step {
    ReadingLog,
    NeedsTopic(LogState),
    Claiming(LogState, Claim),
    FindingHead(RecoveredState),
    /// Only a sabotaged engine holds a permit for a request while it waits.
    NeedsMemory(RecoveredState, Listed, Option<Permit>),
    ReadingHead(RecoveredState, Permit),
    /// The head is that of the group in `s3.adopt`.
    CountingMembers(RecoveredState, UnfinishedEntry),
    CheckingObjects(RecoveredState, ObjectCheck),
    /// The position is past the log's end as first read, which may only be because the log grew since.
    ConfirmingEnd(RecoveredState, Option<UnfinishedEntry>),
    Ready(RecoveredState, Option<UnfinishedEntry>),
}

/// Of a head that no commit proves published.
struct ObjectCheck {
    head: UnfinishedEntry,
    asked: usize,
    answered: usize,
}

impl Recovery {
    pub fn new(partition: PartitionId, hints: RecoveryHints, attempt: Attempt) -> Self {
        let mut recovery = Self { partition, attempt, step: Step::ReadingLog, hints, request: None };
        recovery.ask_for_log();
        recovery
    }

    /// Returns what the partition does next, once that is known.
    pub fn advance(&mut self, context: &mut Context) -> Result<Option<Recovered>, Restart> {
        self.step = match std::mem::replace(&mut self.step, Step::ReadingLog) {
            Step::NeedsTopic(log) => self.find_topic(log, context)?,
            Step::Claiming(log, mut claim) => {
                if self.request.is_none() {
                    self.request = claim.advance(context);
                }
                match context.topics.get(&self.partition.topic) {
                    Some(Ownership::Owned(..)) => self.find_topic(log, context)?,
                    _ => Step::Claiming(log, claim),
                }
            }
            Step::NeedsMemory(state, listed, held) => match context.budget.permit_for_entry(listed.size) {
                Some(memory) => {
                    let responder = self.responder(RecoveryAnswer::Head);
                    self.request = Some(Request::Store(StoreRequest::Read { key: listed.key, responder }));
                    Step::ReadingHead(state, memory)
                }
                None => Step::NeedsMemory(state, listed, held),
            },
            Step::CheckingObjects(state, mut check) => {
                self.ask_for_tokens(&mut check, context);
                Step::CheckingObjects(state, check)
            }
            Step::Ready(state, None) => return Ok(Some(self.resume(state, context))),
            // Other records may have the head's offsets by now, so what it lacks is not replayed.
            Step::Ready(mut state, Some(head)) if state.is_cut() => {
                if !Guard::CutBelowHead.holds() {
                    return Err(Stop::beyond_log(head.entry.end, state.log.end).into());
                }
                state.set_replayed(head.give_up());
                return Ok(Some(self.resume(state, context)));
            }
            Step::Ready(state, Some(head)) => {
                if let Some(permit) = context.budget.permit_to_replay(head.isolation, self.hints.must_lead) {
                    let RecoveredState { ledger, log, .. } = state;
                    let replay = Replay::new(head, ledger, &log, permit, &self.hints, self.attempt, context)?;
                    return Ok(Some(Recovered::Replay(Box::new(replay))));
                }
                Step::Ready(state, Some(head))
            }
            waiting => waiting,
        };
        let may_go = matches!(self.request, Some(Request::Kafka(_))) || context.budget.store_requests.free() > 0;
        if may_go && let Some(request) = self.request.take() {
            context.request(Requester::Partition(self.attempt), request);
        }
        Ok(None)
    }

    pub fn on_answer(&mut self, answer: RecoveryAnswer, context: &mut Context) -> Result<(), Restart> {
        self.step = match (std::mem::replace(&mut self.step, Step::ReadingLog), answer) {
            (Step::ReadingLog, RecoveryAnswer::Log(log)) => Step::NeedsTopic(log),
            (Step::Claiming(log, mut claim), RecoveryAnswer::Claim(answer)) => {
                self.request = claim.on_answer(answer, context)?;
                Step::Claiming(log, claim)
            }
            (Step::FindingHead(state), RecoveryAnswer::HeadListed(Some(listed))) => {
                let held = (!Guard::WaitEmptyHanded.holds()).then(|| context.budget.store_requests.take(1));
                Step::NeedsMemory(state, listed, held)
            }
            // Perhaps the topic was given its id after its ledger began.
            (Step::FindingHead(state), RecoveryAnswer::HeadListed(None))
                if state.file.topic_id.is_unknown()
                    && !state.ledger.topic_id.is_unknown()
                    && Guard::UnknownTopicId.holds() =>
            {
                self.find_head(state.file.topic_id.clone(), state.file, state.log, context)
            }
            (Step::FindingHead(state), RecoveryAnswer::HeadListed(None)) => self.confirm_end(state, None),
            (Step::ReadingHead(state, memory), RecoveryAnswer::Head(file)) => {
                self.on_head(state, file.ok_or(Restart::Afresh)?, memory, context)?
            }
            (Step::CountingMembers(state, head), RecoveryAnswer::Members(0)) => self.check_objects(state, head),
            (Step::CountingMembers(_, head), RecoveryAnswer::Members(members)) => {
                return Err(Stop::adoption_waits(&head.entry.group_id, members).into());
            }
            (Step::CheckingObjects(state, check), RecoveryAnswer::Token(object, found)) => {
                self.on_token(state, check, object, &found)?
            }
            (Step::ConfirmingEnd(mut state, head), RecoveryAnswer::Log(log)) => {
                if log.topic_id != state.log.topic_id {
                    return Err(Restart::Afresh);
                }
                state.log.end = log.end;
                Step::Ready(state, head)
            }
            _ => unreachable!("a step of recovery lasts until its requests are answered"),
        };
        Ok(())
    }

    fn find_topic(&mut self, log: LogState, context: &mut Context) -> Result<Step, Restart> {
        Ok(match context.topics.get(&self.partition.topic) {
            Some(Ownership::Owned(file, id)) if *id == log.topic_id => {
                self.find_head(log.topic_id.clone(), file.clone(), log, context)
            }
            Some(Ownership::Claiming(claim)) if claim.strong_count() > 0 => Step::NeedsTopic(log),
            Some(Ownership::Refused { stop, until }) if context.now.steady < *until => return Err(stop.clone().into()),
            _ => {
                let claim = Claim::begin(self.partition.topic.clone(), log.topic_id.clone(), self.attempt, context);
                self.request = Some(claim.read_topic_file(&context.settings));
                Step::Claiming(log, claim)
            }
        })
    }

    /// Looks in the ledger of `topic_id`.
    fn find_head(&mut self, topic_id: TopicId, file: Arc<TopicFile>, log: LogState, context: &Context) -> Step {
        let state = self.empty_state(topic_id, file, log, context);
        let prefix = state.ledger.folder(&context.settings);
        let responder = self.responder(RecoveryAnswer::HeadListed);
        self.request = Some(Request::Store(StoreRequest::FindFirst { prefix, responder }));
        Step::FindingHead(state)
    }

    /// The state if the ledger of `topic_id` has no entries.
    fn empty_state(&self, topic_id: TopicId, file: Arc<TopicFile>, log: LogState, context: &Context) -> RecoveredState {
        let ledger = Ledger {
            partition: self.partition.clone(),
            id: context.settings.ledger_id.clone(),
            id_suffix: file.id_suffix(&topic_id).into(),
            keeps_first_types: !file.portable_by_default,
            topic_id,
            live_topic_id: log.topic_id.clone(),
            head: None,
            head_seen: context.now,
            jumps: Arc::default(),
        };
        let was_cut = (self.hints.missed.as_ref())
            .is_some_and(|(id, offset)| (*id == log.topic_id || id.is_unknown()) && *offset >= log.start);
        RecoveredState::new(ledger, file, log, was_cut, &context.settings)
    }

    fn on_head(
        &mut self,
        mut state: RecoveredState,
        file: File,
        memory: Permit,
        context: &mut Context,
    ) -> Result<Step, Restart> {
        let entry = Entry::parse(&file.key, &file.bytes)?;
        let log = &state.log;
        match &entry.live_topic_id {
            Some(_) if log.topic_id.is_unknown() => return Err(Restart::no_topic_id(&self.partition)),
            // The topic that was given an id has been re-created since.
            Some(id) if *id != log.topic_id => {
                let state = self.empty_state(log.topic_id.clone(), state.file, state.log, context);
                return Ok(self.confirm_end(state, None));
            }
            _ => {}
        }
        state.set_head(&entry, self.hints.replayed.as_ref(), &context.settings);
        let head = UnfinishedEntry::new(entry, file.key, memory);
        let (settings, group_id) = (&context.settings, &head.entry.group_id);
        if *group_id == settings.group_id {
            Ok(self.check_objects(state, head))
        } else if settings.adopt.as_ref() == Some(group_id) {
            let responder = self.responder(RecoveryAnswer::Members);
            self.request = Some(Request::Kafka(KafkaRequest::Members(group_id.clone(), responder)));
            Ok(Step::CountingMembers(state, head))
        } else {
            // The whole topic may have been adopted since this worker last looked.
            if matches!(context.topics.get(&self.partition.topic), Some(Ownership::Owned(..))) {
                context.topics.remove(&self.partition.topic);
            }
            Err(Stop::foreign_ledger(Some(head.entry.end), &head.key, group_id).into())
        }
    }

    fn check_objects(&mut self, state: RecoveredState, head: UnfinishedEntry) -> Step {
        if state.is_head_published() {
            self.confirm_end(state, None)
        } else {
            Step::CheckingObjects(state, ObjectCheck { head, asked: 0, answered: 0 })
        }
    }

    fn ask_for_tokens(&self, check: &mut ObjectCheck, context: &mut Context) {
        while check.asked < check.head.entry.objects.len() && context.budget.store_requests.free() > 0 {
            let object = check.asked;
            let request = StoreRequest::ReadToken {
                key: check.head.entry.objects[object].key.to_string(),
                responder: self.responder(move |found| RecoveryAnswer::Token(object, found)),
            };
            context.request(Requester::Partition(self.attempt), Request::Store(request));
            check.asked += 1;
        }
    }

    fn on_token(
        &mut self,
        state: RecoveredState,
        mut check: ObjectCheck,
        object: usize,
        found: &Found,
    ) -> Result<Step, Restart> {
        let entry = &check.head.entry;
        match found {
            Found::Nothing => check.head.missing.push(object),
            Found::Object(_) if found.has_token(&entry.token) => {}
            Found::Object(_) => return Err(Stop::foreign_object(entry.start, &entry.objects[object].key).into()),
        }
        check.answered += 1;
        if check.answered < entry.objects.len() {
            return Ok(Step::CheckingObjects(state, check));
        }
        Ok(self.confirm_end(state, Some(check.head).filter(|head| !head.missing.is_empty())))
    }

    fn confirm_end(&mut self, state: RecoveredState, head: Option<UnfinishedEntry>) -> Step {
        if state.position() <= state.log.end {
            return Step::Ready(state, head);
        }
        self.ask_for_log();
        Step::ConfirmingEnd(state, head)
    }

    fn resume(&self, state: RecoveredState, context: &mut Context) -> Recovered {
        Recovered::Ingest(Box::new(state.resume(self.attempt, context)))
    }

    fn ask_for_log(&mut self) {
        let responder = self.responder(RecoveryAnswer::Log);
        self.request = Some(Request::Kafka(KafkaRequest::Log(self.partition.clone(), responder)));
    }

    fn responder<T>(&self, answer: impl Fn(T) -> RecoveryAnswer + Send + Sync + 'static) -> Responder<T> {
        let attempt = self.attempt;
        Responder::new(move |value| Answer::Recovery(attempt, answer(value)))
    }
}
