//! Making sure that a topic is this sink's, and reading or creating its topic file. One chain does that for all.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::spec::{Scope, StartFrom};
use s3sink_ledger::{
    self as ledger, Entry, FORMAT_VERSION, LedgerName, Offset, OwnerFile, TOPIC_VERSION, TopicFile, TopicId,
};

use crate::context::{Context, Ownership};
use crate::guard::Guard;
use crate::message::{
    Attempt, ChainAnswer, ClaimAnswer, CreateOutcome, KafkaRequest, LookupAnswer, Request, Responder, StartAt,
    StoreRequest,
};
use crate::restart::Restart;
use crate::settings::Settings;
use crate::stop::Stop;

/// How long a refusal stands for the topic's other partitions.
const REFUSAL_STANDS: Duration = Duration::from_secs(5);

pub(super) struct Claim {
    topic: Arc<str>,
    topic_id: TopicId,
    attempt: Attempt,
    /// The topic is this sink's to take, and no request is out.
    may_proceed: bool,
    file: Option<TopicFile>,
    /// For a topic that has no file yet.
    start: Option<BTreeMap<i32, Offset>>,
    /// The number of the owner file that this sink has to create.
    owner_number: Option<u64>,
    _alive: Arc<()>,
}

impl Claim {
    pub fn begin(topic: Arc<str>, topic_id: TopicId, attempt: Attempt, context: &mut Context) -> Self {
        let alive = Arc::new(());
        context.topics.insert(topic.clone(), Ownership::Claiming(Arc::downgrade(&alive)));
        Self {
            topic,
            topic_id,
            attempt,
            may_proceed: false,
            file: None,
            start: None,
            owner_number: None,
            _alive: alive,
        }
    }

    /// A claim's first request.
    pub fn read_topic_file(&self, settings: &Settings) -> Request {
        let key = TopicFile::key(&settings.state_prefix, &self.topic);
        Request::Store(StoreRequest::Read { key, responder: self.responder(ClaimAnswer::TopicFile) })
    }

    /// Gives the next request, if it can be made at once. Otherwise `advance` will.
    pub fn on_answer(&mut self, answer: ClaimAnswer, context: &mut Context) -> Result<Option<Request>, Restart> {
        let settings = &context.settings;
        let request = match answer {
            ClaimAnswer::TopicFile(file) => {
                self.file = file.map(|file| TopicFile::parse(&file.key, &file.bytes)).transpose()?;
                let (prefix, responder) = (self.owner_prefix(settings), self.responder(ClaimAnswer::OwnerListed));
                Some(Request::Store(StoreRequest::FindFirst { prefix, responder }))
            }
            ClaimAnswer::OwnerListed(Some(listed)) => {
                let responder = self.responder(ClaimAnswer::Owner);
                Some(Request::Store(StoreRequest::Read { key: listed.key, responder }))
            }
            ClaimAnswer::OwnerListed(None) => {
                self.owner_number = Some(0);
                self.file.is_some().then(|| self.read_first_entry(settings))
            }
            ClaimAnswer::Owner(Some(file)) => {
                let owner = OwnerFile::parse(&file.key, &file.bytes)?;
                self.owner_number = (owner.group_id != settings.group_id).then_some(owner.number + 1);
                self.judge(&owner.group_id, context)?
            }
            ClaimAnswer::Owner(None) => return Err(Restart::Afresh),
            ClaimAnswer::FirstEntry(Some(file)) => {
                self.judge(&Entry::parse(&file.key, &file.bytes)?.group_id, context)?
            }
            ClaimAnswer::FirstEntry(None) | ClaimAnswer::Members(0) => None,
            ClaimAnswer::Members(members) => {
                let stop = Stop::adoption_waits(settings.adopt.as_deref().unwrap_or_default(), members);
                return Err(self.refuse(stop, context));
            }
            ClaimAnswer::Start(start) => {
                self.start = Some(start);
                None
            }
            ClaimAnswer::OwnerCreated(CreateOutcome::Created) => {
                self.owner_number = None;
                None
            }
            ClaimAnswer::TopicFileCreated(CreateOutcome::Created) => None,
            ClaimAnswer::OwnerCreated(CreateOutcome::Taken) | ClaimAnswer::TopicFileCreated(CreateOutcome::Taken) => {
                Some(self.read_topic_file(settings))
            }
        };
        self.may_proceed = request.is_none();
        Ok(request)
    }

    pub fn advance(&mut self, context: &mut Context) -> Option<Request> {
        if !self.may_proceed {
            return None;
        }
        let request = self.proceed(context);
        self.may_proceed = request.is_none();
        request
    }

    /// The start comes before the owner file, so that a sink that `from: Committed` refuses leaves nothing behind.
    fn proceed(&mut self, context: &mut Context) -> Option<Request> {
        let (settings, version) = (&context.settings, FORMAT_VERSION);
        if self.file.is_none() && self.start.is_none() {
            let at = match (settings.kafka.start.from, settings.kafka.start.at) {
                (StartFrom::Earliest, _) => {
                    self.start = Some(BTreeMap::new());
                    None
                }
                (StartFrom::Committed, _) => Some(StartAt::Committed),
                (StartFrom::Latest, _) if Guard::FirstStart.holds() => {
                    let sink = context.sink_file.as_ref()?;
                    self.start = sink.ends_of(&self.topic, &self.topic_id);
                    self.start.is_none().then_some(StartAt::Time(sink.clock_ms))
                }
                (_, at) => Some(StartAt::Time(at.map_or(context.now.wall_ms, |at| at.as_millisecond()))),
            };
            if let Some(at) = at {
                let responder = self.responder(ClaimAnswer::Start);
                return Some(Request::Kafka(KafkaRequest::Start(self.topic.clone(), at, responder)));
            }
        }
        if let Some(number) = self.owner_number {
            return Some(Request::Store(StoreRequest::Create {
                key: self.owner_prefix(settings) + &ledger::entry_name(number),
                bytes: ledger::to_bytes(&OwnerFile { version, number, group_id: settings.group_id.clone() }, 0),
                responder: self.responder(ClaimAnswer::OwnerCreated),
            }));
        }
        if let Some(file) = self.file.take() {
            context.topics.insert(self.topic.clone(), Ownership::Owned(Arc::new(file), self.topic_id.clone()));
            return None;
        }
        let file = TopicFile {
            version: if settings.scope == Scope::Topic { TOPIC_VERSION } else { version },
            topic_id: self.topic_id.clone(),
            start: self.start.take()?,
            portable_by_default: true,
        };
        let request = StoreRequest::Create {
            key: TopicFile::key(&settings.state_prefix, &self.topic),
            bytes: ledger::to_bytes(&file, 0),
            responder: self.responder(ClaimAnswer::TopicFileCreated),
        };
        self.file = Some(file);
        Some(Request::Store(request))
    }

    /// A ledger from before there were owner files belongs to the group that began its first partition.
    fn read_first_entry(&self, settings: &Settings) -> Request {
        let partition = LedgerName { topic: self.topic.clone(), partition: Some(0) };
        let key = ledger::folder(&settings.state_prefix, &partition, self.ledger_topic_id()) + &ledger::entry_name(0);
        Request::Store(StoreRequest::Read { key, responder: self.responder(ClaimAnswer::FirstEntry) })
    }

    /// Gives the request that must come before the topic is taken from `owner`, if there is one.
    fn judge(&self, owner: &str, context: &mut Context) -> Result<Option<Request>, Restart> {
        let settings = &context.settings;
        if owner == settings.group_id || !Guard::TopicOwner.holds() {
            Ok(None)
        } else if settings.adopt.as_deref() == Some(owner) {
            Ok(Some(Request::Kafka(KafkaRequest::Members(owner.to_owned(), self.responder(ClaimAnswer::Members)))))
        } else {
            let folder = format!("{}/{}/", settings.state_prefix, self.topic);
            Err(self.refuse(Stop::foreign_ledger(None, &folder, owner), context))
        }
    }

    fn refuse(&self, stop: Stop, context: &mut Context) -> Restart {
        let refusal = Ownership::Refused { stop: stop.clone(), until: context.now.steady + REFUSAL_STANDS };
        context.topics.insert(self.topic.clone(), refusal);
        stop.into()
    }

    fn owner_prefix(&self, settings: &Settings) -> String {
        OwnerFile::prefix(&settings.state_prefix, &self.topic, self.ledger_topic_id())
    }

    fn ledger_topic_id(&self) -> &TopicId {
        self.file.as_ref().map(|file| &file.topic_id).filter(|id| id.is_unknown()).unwrap_or(&self.topic_id)
    }

    fn responder<T: 'static>(&self, answer: fn(T) -> ClaimAnswer) -> Responder<T> {
        self.attempt.responder(move |value| ChainAnswer::Lookup(LookupAnswer::Claim(answer(value))))
    }
}
