//! Finding out where a partition stands: Kafka first, then the topic file, the head, and the head's objects.
//!
//! The order matters. The log's start and the commit are read before the head, so neither can be ahead of it just
//! because another worker moved on in between.

use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::report::Reason;

use super::context::{Context, Purpose, TopicFileSlot, Turn};
use super::exit::{Exit, wrong_reply};
use super::ledger::{CommitNote, Entry, FORMAT_VERSION, TopicFile};
use super::message::{File, KafkaRequest, LogState, PartitionId, Reply, Request, StoreRequest};
use super::publish::Ledger;
use super::replay::{Replay, Replayed};
use super::resume::{Facts, HeadFacts};
use super::run::Run;
use crate::fault::Fault;

pub(super) struct Recovery {
    partition: PartitionId,
    step: Step,
    /// What the replay before this recovery did.
    replayed: Option<Replayed>,
}

enum Step {
    Begin,
    ReadingLog,
    NeedsTopicFile(LogState),
    LoadingTopicFile(LogState, Turn),
    ReadingHead(Facts),
    CheckingObjects(Facts, Check),
    /// The position is past the log's end as first read, which may only be because the log grew since.
    ConfirmingEnd(Facts, Option<Check>),
    Ready(Facts, Option<Check>),
}

/// A head that no commit proves published.
struct Check {
    entry: Arc<Entry>,
    /// Kept because the store rations large entries by the life of their bytes.
    file: File,
    asked: usize,
    answered: usize,
    missing: Vec<usize>,
}

impl Recovery {
    pub fn new(partition: PartitionId, replayed: Option<Replayed>) -> Self {
        Self { partition, step: Step::Begin, replayed }
    }

    /// Returns what the partition does next, once that is known.
    pub fn advance(&mut self, context: &mut Context) -> Result<Option<Run>, Exit> {
        self.step = match std::mem::replace(&mut self.step, Step::Begin) {
            Step::Begin => {
                self.read_log(context);
                Step::ReadingLog
            }
            Step::NeedsTopicFile(log) if context.free_store_requests() > 0 => self.find_topic_file(log, context),
            Step::CheckingObjects(facts, mut check) => {
                while check.asked < check.entry.objects.len() && context.free_store_requests() > 0 {
                    let key = check.entry.objects[check.asked].key.to_string();
                    context.request(Purpose::Token(check.asked), Request::Store(StoreRequest::ReadToken { key }));
                    check.asked += 1;
                }
                Step::CheckingObjects(facts, check)
            }
            Step::Ready(facts, None) => return facts.resume(context).map(Some),
            Step::Ready(facts, Some(check)) => match context.turn_to_replay() {
                None => Step::Ready(facts, Some(check)),
                Some(turn) => {
                    let replay = Replay::new(check.entry, check.file, check.missing, &facts.log, turn, context)?;
                    return Ok(Some(Run::replaying(facts.ledger, replay, context)));
                }
            },
            waiting => waiting,
        };
        Ok(None)
    }

    pub fn on_reply(&mut self, purpose: Purpose, reply: Reply, context: &mut Context) -> Result<(), Exit> {
        self.step = match (std::mem::replace(&mut self.step, Step::Begin), reply) {
            (Step::ReadingLog, Reply::Log(log)) => Step::NeedsTopicFile(log),
            (Step::LoadingTopicFile(log, turn), reply) => match self.load_topic_file(&log, reply, context)? {
                true => Step::NeedsTopicFile(log),
                false => Step::LoadingTopicFile(log, turn),
            },
            (Step::ReadingHead(facts), Reply::File(None)) => self.confirm_end(facts, None, context),
            (Step::ReadingHead(facts), Reply::File(Some(file))) => self.on_head(facts, file, context)?,
            (Step::CheckingObjects(facts, mut check), Reply::Object(found)) => {
                let Purpose::Token(index) = purpose else { wrong_reply() };
                let entry = &check.entry;
                if !Exit::unless_foreign(&found, &entry.token, &entry.objects[index].key, entry.start)? {
                    check.missing.push(index);
                }
                check.answered += 1;
                if check.answered < entry.objects.len() {
                    Step::CheckingObjects(facts, check)
                } else {
                    self.confirm_end(facts, Some(check).filter(|check| !check.missing.is_empty()), context)
                }
            }
            (Step::ConfirmingEnd(mut facts, check), Reply::Log(log)) if log.topic_id == facts.log.topic_id => {
                facts.log.end = log.end;
                Step::Ready(facts, check)
            }
            (Step::ConfirmingEnd(..), Reply::Log(_)) => return Err(Exit::Recover),
            _ => wrong_reply(),
        };
        Ok(())
    }

    fn read_log(&self, context: &mut Context) {
        context.request(Purpose::Recovery, Request::Kafka(KafkaRequest::Log(self.partition.clone())));
    }

    fn topic_file_key(&self, context: &Context) -> String {
        TopicFile::key(&context.settings.state_prefix, &self.partition.topic)
    }

    fn find_topic_file(&self, log: LogState, context: &mut Context) -> Step {
        match context.topic_files.get(&self.partition.topic) {
            Some(TopicFileSlot::Known(file)) => {
                let ledger = Ledger {
                    partition: self.partition.clone(),
                    topic_id: log.topic_id.clone(),
                    id_suffix: file.id_suffix(&log.topic_id).into(),
                    head: None,
                };
                let first_offset = file.start_of(&log.topic_id, self.partition.index);
                let prefix = ledger.folder(context);
                context.request(Purpose::Recovery, Request::Store(StoreRequest::ReadFirst { prefix }));
                Step::ReadingHead(Facts { ledger, log, first_offset, head: None })
            }
            Some(TopicFileSlot::Loading(turn)) if turn.strong_count() > 0 => Step::NeedsTopicFile(log),
            _ => {
                let turn = Turn::default();
                context.topic_files.insert(self.partition.topic.clone(), TopicFileSlot::Loading(Arc::downgrade(&turn)));
                self.read_topic_file(context);
                Step::LoadingTopicFile(log, turn)
            }
        }
    }

    fn read_topic_file(&self, context: &mut Context) {
        let key = self.topic_file_key(context);
        context.request(Purpose::Recovery, Request::Store(StoreRequest::Read { key }));
    }

    /// Reads the file; if there is none, resolves the start, creates it and reads it. Returns whether it is known.
    fn load_topic_file(&self, log: &LogState, reply: Reply, context: &mut Context) -> Result<bool, Fault> {
        let topic = self.partition.topic.clone();
        match reply {
            Reply::File(Some(File { key, bytes })) => {
                context.topic_files.insert(topic, TopicFileSlot::Known(Arc::new(TopicFile::parse(&key, &bytes)?)));
                return Ok(true);
            }
            Reply::File(None) => context.request(Purpose::Recovery, Request::Kafka(KafkaRequest::Start(topic))),
            Reply::Start(start) => {
                let file = TopicFile { version: FORMAT_VERSION, topic_id: log.topic_id.clone(), start };
                let bytes =
                    serde_json::to_vec(&file).map_err(|error| Fault::new(Reason::EncodingFailed, error.to_string()))?;
                let create = StoreRequest::Create { key: self.topic_file_key(context), bytes: Bytes::from(bytes) };
                context.request(Purpose::Recovery, Request::Store(create));
            }
            Reply::Done => self.read_topic_file(context),
            _ => wrong_reply(),
        }
        Ok(false)
    }

    fn on_head(&mut self, mut facts: Facts, file: File, context: &mut Context) -> Result<Step, Exit> {
        let entry = Entry::parse(&file.key, &file.bytes)?;
        if entry.group_id != context.settings.group_id {
            return Err(Exit::foreign_ledger(entry.end, &file.key, &entry.group_id));
        }
        let settling_note = CommitNote { topic_id: facts.log.topic_id.clone(), number: entry.number };
        let is_committed = facts.commit_note().as_ref() == Some(&settling_note);
        let replayed = self.replayed.take().filter(|replayed| replayed.token == entry.token);
        let is_published = entry.objects.is_empty() || is_committed || replayed.is_some();
        facts.set_head(
            &entry,
            HeadFacts {
                kind: entry.kind,
                is_committed,
                shortfall: replayed.map_or(Vec::new(), |replayed| replayed.shortfall),
            },
        );
        Ok(if is_published {
            self.confirm_end(facts, None, context)
        } else {
            Step::CheckingObjects(
                facts,
                Check { entry: Arc::new(entry), file, asked: 0, answered: 0, missing: Vec::new() },
            )
        })
    }

    fn confirm_end(&self, facts: Facts, check: Option<Check>, context: &mut Context) -> Step {
        if facts.position() <= facts.log.end {
            return Step::Ready(facts, check);
        }
        self.read_log(context);
        Step::ConfirmingEnd(facts, check)
    }
}
