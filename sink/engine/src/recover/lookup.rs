//! Finding a ledger and its head, for recovery or for a writer that has lost track of it.

use std::sync::Arc;

use s3sink_api::spec::Scope;
use s3sink_ledger::{self as ledger, Declaration, LedgerName, MAX_ENTRY_BYTES, Standing, TopicFile, TopicId};

use super::claim::Claim;
use crate::budget::Permit;
use crate::context::{Context, Ownership};
use crate::guard::Guard;
use crate::message::{
    Attempt, ChainAnswer, File, KafkaRequest, Listed, LookupAnswer, Request, Responder, StoreRequest,
};
use crate::replay::UnfinishedEntry;
use crate::restart::Restart;
use crate::stop::Stop;
use crate::writer::Ledger;

/// Enough of an entry for the positions of about a hundred partitions.
const FIRST_LINE_BYTES: usize = 16 << 10;
/// With a jump.
const POSITION_BYTES: usize = 256;

pub(crate) struct HeadLookup {
    pub attempt: Attempt,
    name: LedgerName,
    /// What Kafka calls the topic.
    topic_id: TopicId,
    /// The topic may have been given its id after this ledger began.
    may_predate_id: bool,
    /// The chain has found the ledger before.
    is_known: bool,
    step: Step,
    /// It goes out when there is a permit for it.
    request: Option<Request>,
}

pub(crate) struct FoundHead {
    pub ledger: Ledger,
    /// A partition's head is read whole, since no other entry of its ledger can be unfinished.
    pub entry: Option<UnfinishedEntry>,
}

enum Step {
    NeedsTopic,
    Claiming(Claim),
    Listing(Ledger),
    /// Only a sabotaged engine holds a permit for a request while it waits.
    NeedsMemory(Ledger, Listed, Option<Permit>),
    ReadingEntry(Ledger, Permit),
    /// With how many bytes were asked for.
    ReadingFirstLine(Ledger, usize),
    /// The head is that of the group in `s3.adopt`.
    CountingMembers(FoundHead),
    Done(FoundHead),
}

impl HeadLookup {
    pub fn new(name: LedgerName, topic_id: TopicId, may_predate_id: bool, attempt: Attempt) -> Self {
        Self { attempt, name, topic_id, may_predate_id, is_known: false, step: Step::NeedsTopic, request: None }
    }

    /// For a ledger that has been found before.
    pub fn again(ledger: &Ledger, attempt: Attempt, context: &Context) -> Self {
        let mut lookup = Self::new(ledger.name.clone(), ledger.live_topic_id.clone(), false, attempt);
        lookup.is_known = true;
        lookup.step = lookup.list(Ledger { head_seen: context.now, ..ledger.clone() }, context);
        lookup
    }

    pub fn advance(&mut self, context: &mut Context) -> Result<Option<FoundHead>, Restart> {
        self.step = match std::mem::replace(&mut self.step, Step::NeedsTopic) {
            Step::NeedsTopic => self.find_topic(context)?,
            Step::Claiming(mut claim) => {
                if self.request.is_none() {
                    self.request = claim.advance(context);
                }
                match context.topics.get(&self.name.topic) {
                    Some(Ownership::Owned(..)) => self.find_topic(context)?,
                    _ => Step::Claiming(claim),
                }
            }
            Step::NeedsMemory(ledger, listed, held) => match context.budget.permit_for_entry(listed.size) {
                Some(memory) => {
                    let responder = self.responder(LookupAnswer::Head);
                    self.request = Some(Request::Store(StoreRequest::Read { key: listed.key, responder }));
                    Step::ReadingEntry(ledger, memory)
                }
                None => Step::NeedsMemory(ledger, listed, held),
            },
            Step::Done(found) => return Ok(Some(found)),
            waiting => waiting,
        };
        let may_go = matches!(self.request, Some(Request::Kafka(_))) || context.budget.store_requests.free() > 0;
        if may_go && let Some(request) = self.request.take() {
            context.ask(self.attempt, request);
        }
        Ok(None)
    }

    pub fn on_answer(&mut self, answer: LookupAnswer, context: &mut Context) -> Result<(), Restart> {
        self.step = match (std::mem::replace(&mut self.step, Step::NeedsTopic), answer) {
            (Step::Claiming(mut claim), LookupAnswer::Claim(answer)) => {
                self.request = claim.on_answer(answer, context)?;
                Step::Claiming(claim)
            }
            // Reading its successor would wait for memory, and the writer's batch holds a permit that comes after that.
            (Step::Listing(ledger), LookupAnswer::HeadListed(Some(listed)))
                if self.is_known && !ledger.is_shared() && !ledger.has_head(&listed.key, &context.settings) =>
            {
                tracing::info!(partition = %self.name, "the ledger has changed since this worker last saw it");
                return Err(Restart::Afresh);
            }
            (Step::Listing(ledger), LookupAnswer::HeadListed(listed)) => self.on_listed(ledger, listed, context),
            (Step::ReadingEntry(ledger, memory), LookupAnswer::Head(Some(File { key, bytes }))) => {
                let entry = Declaration::parse(&key, &bytes, self.name.partition)?;
                let standing = entry.standing.clone();
                self.on_head(ledger, standing, Some(UnfinishedEntry::new(entry, key, memory)), context)?
            }
            (Step::ReadingFirstLine(ledger, asked_bytes), LookupAnswer::Head(Some(File { key, bytes }))) => {
                match Standing::parse_first_line(&key, &bytes)? {
                    Some(standing) => self.on_head(ledger, standing, None, context)?,
                    None if bytes.len() < asked_bytes || asked_bytes >= MAX_ENTRY_BYTES => {
                        return Err(ledger::unreadable(&key, "it has no line of positions").into());
                    }
                    None => self.read_first_line(ledger, key, 16 * asked_bytes),
                }
            }
            (_, LookupAnswer::Head(None)) => return Err(Restart::Afresh),
            (Step::CountingMembers(found), LookupAnswer::Members(0)) => Step::Done(found),
            (Step::CountingMembers(_), LookupAnswer::Members(members)) => {
                return Err(Stop::adoption_waits(context.settings.adopt.as_deref().unwrap_or_default(), members).into());
            }
            _ => unreachable!("a step of a lookup lasts until its request is answered"),
        };
        Ok(())
    }

    fn find_topic(&mut self, context: &mut Context) -> Result<Step, Restart> {
        Ok(match context.topics.get(&self.name.topic) {
            Some(Ownership::Owned(file, id)) if *id == self.topic_id => {
                if file.began_in_topic_scope() && context.settings.scope != Scope::Topic {
                    return Err(Stop::other_scope(&self.name.topic).into());
                }
                let ledger = self.empty_ledger(self.topic_id.clone(), file.clone(), context);
                self.list(ledger, context)
            }
            Some(Ownership::Claiming(claim)) if claim.strong_count() > 0 => Step::NeedsTopic,
            Some(Ownership::Refused { stop, until }) if context.now.steady < *until => return Err(stop.clone().into()),
            _ => {
                let claim = Claim::begin(self.name.topic.clone(), self.topic_id.clone(), self.attempt, context);
                self.request = Some(claim.read_topic_file(&context.settings));
                Step::Claiming(claim)
            }
        })
    }

    fn empty_ledger(&self, topic_id: TopicId, file: Arc<TopicFile>, context: &Context) -> Ledger {
        Ledger::new(self.name.clone(), file, topic_id, self.topic_id.clone(), context.now, &context.settings)
    }

    fn list(&mut self, ledger: Ledger, context: &Context) -> Step {
        let (prefix, responder) = (ledger.folder(&context.settings), self.responder(LookupAnswer::HeadListed));
        self.request = Some(Request::Store(StoreRequest::FindFirst { prefix, responder }));
        Step::Listing(ledger)
    }

    fn on_listed(&mut self, ledger: Ledger, listed: Option<Listed>, context: &Context) -> Step {
        let may_be_under_no_id =
            self.may_predate_id && ledger.file.topic_id.is_unknown() && !ledger.topic_id.is_unknown();
        match listed {
            None if may_be_under_no_id && Guard::UnknownTopicId.holds() => {
                let ledger = self.empty_ledger(ledger.file.topic_id.clone(), ledger.file, context);
                self.list(ledger, context)
            }
            None => Step::Done(FoundHead { ledger: Ledger { head: None, ..ledger }, entry: None }),
            Some(listed) if ledger.has_head(&listed.key, &context.settings) => {
                Step::Done(FoundHead { ledger, entry: None })
            }
            Some(listed) if ledger.is_shared() => {
                let partitions = ledger.head.as_ref().map_or(0, |head| head.positions.len());
                self.read_first_line(ledger, listed.key, FIRST_LINE_BYTES + partitions * POSITION_BYTES)
            }
            Some(listed) => {
                let held = (!Guard::WaitEmptyHanded.holds()).then(|| context.budget.store_requests.take(1));
                Step::NeedsMemory(ledger, listed, held)
            }
        }
    }

    fn read_first_line(&mut self, ledger: Ledger, key: String, bytes: usize) -> Step {
        let (bytes, responder) = (bytes.min(MAX_ENTRY_BYTES), self.responder(LookupAnswer::Head));
        self.request = Some(Request::Store(StoreRequest::ReadStart { key, bytes, responder }));
        Step::ReadingFirstLine(ledger, bytes)
    }

    fn on_head(
        &mut self,
        ledger: Ledger,
        head: Standing,
        entry: Option<UnfinishedEntry>,
        context: &mut Context,
    ) -> Result<Step, Restart> {
        match &head.live_topic_id {
            Some(_) if self.topic_id.is_unknown() => return Err(Restart::no_topic_id(&self.name.topic)),
            // The topic that was given an id has been re-created since.
            Some(id) if *id != self.topic_id => {
                let ledger = self.empty_ledger(self.topic_id.clone(), ledger.file, context);
                return Ok(Step::Done(FoundHead { ledger, entry: None }));
            }
            _ => {}
        }
        let (settings, head) = (&context.settings, Arc::new(head));
        let found = FoundHead { ledger: Ledger { head: Some(head.clone()), ..ledger }, entry };
        if head.group_id == settings.group_id {
            Ok(Step::Done(found))
        } else if settings.adopt.as_ref() == Some(&head.group_id) {
            let responder = self.responder(LookupAnswer::Members);
            self.request = Some(Request::Kafka(KafkaRequest::Members(head.group_id.clone(), responder)));
            Ok(Step::CountingMembers(found))
        } else {
            let end = self.name.partition.and_then(|index| Some(head.positions.get(&index)?.next));
            let stop = Stop::foreign_ledger(end, &found.ledger.key(head.number, settings), &head.group_id);
            // The whole topic may have been adopted since this worker last looked.
            if matches!(context.topics.get(&self.name.topic), Some(Ownership::Owned(..))) {
                context.topics.remove(&self.name.topic);
            }
            Err(stop.into())
        }
    }

    fn responder<T: 'static>(&self, answer: fn(T) -> LookupAnswer) -> Responder<T> {
        self.attempt.responder(move |value| ChainAnswer::Lookup(answer(value)))
    }
}
