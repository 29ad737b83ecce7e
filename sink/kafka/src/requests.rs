//! Serves the engine's Kafka requests. Each kind has a thread, which answers all that have queued up with one call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use s3sink_engine::buffer::DeadLetters;
use s3sink_engine::{Commit, HighWatermarks, KafkaRequest, LogState, Responder, StartAt, Ticket};
use s3sink_ledger::{Fault, Offset, PartitionId, TopicEnds, TopicId};

use crate::admin::Lookup;
use crate::connect::faults;
use crate::events::EventSender;
use crate::produce::DeadLetterTopic;
use crate::thread::spawn;

/// How long a question is repeated before its partition drops what it holds.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// A topic's id comes with all of its partitions. After a slow answer, questions gather for this many times as long.
const GATHER_FACTOR: u32 = 10;
const MOST_GATHER: Duration = Duration::from_millis(25);
/// With this many in one call they have gathered enough, and a pause would only slow publishing.
const MANY_QUESTIONS: usize = 16;

/// How a thread spaces its calls.
#[derive(Clone, Copy, Default)]
struct Spacing {
    patience: Duration,
    most_gather: Duration,
}

/// A question that a thread has taken up, and answers with a `T`.
struct Asked<Question, T> {
    question: Question,
    waiter: Waiter<T>,
}

struct Waiter<T> {
    ticket: Ticket,
    responder: Responder<T>,
    /// Time in the queue does not count, so that a question is repeated however slow the one before it was.
    taken_at: Instant,
}

struct Line<Question, T>(Sender<(Ticket, Question, Responder<T>)>);

impl<Question, T> Line<Question, T> {
    fn ask(&self, ticket: Ticket, question: Question, responder: Responder<T>) {
        assert!(self.0.send((ticket, question, responder)).is_ok(), "a thread that serves Kafka requests has died");
    }
}

/// One answer for each question, or one fault for all.
type Answers<T> = Result<Vec<Result<T, Fault>>, Fault>;

pub struct Requests {
    logs: Line<PartitionId, LogState>,
    topic_ids: Line<Arc<str>, TopicId>,
    starts: Line<(Arc<str>, StartAt), BTreeMap<i32, Offset>>,
    first_ends: Line<(), BTreeMap<String, TopicEnds>>,
    members: Line<String, usize>,
    high_watermarks: Line<(Arc<str>, Vec<i32>), HighWatermarks>,
    commits: Line<Commit, ()>,
    forwards: Option<Line<DeadLetters, ()>>,
}

impl Requests {
    pub fn start(
        lookup: &Lookup,
        dead_letter_topic: Option<&str>,
        sink_name: &str,
        events: &EventSender,
    ) -> Result<Self, Fault> {
        let (patient, once) = (Spacing { patience: PATIENCE, most_gather: MOST_GATHER }, Spacing::default());
        let logs = serve("kafka-logs", lookup.clone(), patient, events, |lookup, partitions: &[PartitionId]| {
            let logs = lookup.logs(partitions)?;
            Ok(partitions.iter().map(|id| lookup.answer_for(&logs, id)).collect())
        });
        let topic_ids = serve("kafka-topics", lookup.clone(), patient, events, |lookup, names: &[Arc<str>]| {
            let topics = lookup.describe(names.iter().map(|name| &**name).collect())?;
            Ok(names.iter().map(|name| lookup.topic(&topics, name).map(|topic| topic.id)).collect())
        });
        let starts =
            serve("kafka-starts", lookup.clone(), patient, events, |lookup, starts: &[(Arc<str>, StartAt)]| {
                // This answer is the same for every topic.
                let mut committed = None;
                let start = |(topic, at): &(Arc<str>, StartAt)| match at {
                    StartAt::Committed => committed.get_or_insert_with(|| lookup.start(topic, *at)).clone(),
                    StartAt::Time(_) => lookup.start(topic, *at),
                };
                Ok(starts.iter().map(start).collect())
            });
        let first_ends = serve("kafka-ends", lookup.clone(), patient, events, |lookup, questions: &[()]| {
            Ok(questions.iter().map(|()| lookup.first_ends()).collect())
        });
        // Every partition that is being adopted asks about the same group.
        let members = serve("kafka-members", lookup.clone(), patient, events, |lookup, groups: &[String]| {
            let mut count = None;
            Ok(groups.iter().map(|group| count.get_or_insert_with(|| lookup.members(group)).clone()).collect())
        });
        // The engine asks again soon anyway.
        let high_watermarks =
            serve("kafka-samples", lookup.clone(), once, events, |lookup, topics| lookup.high_watermarks(topics));
        // The engine repeats commits itself, so that none is sent after its partition is gone.
        let commits = serve("kafka-commits", lookup.clone(), once, events, |lookup, commits: &[Commit]| {
            lookup.commit(commits)?;
            Ok(vec![Ok(()); commits.len()])
        });
        let topic = dead_letter_topic.map(|topic| DeadLetterTopic::new(&lookup.connection, topic, sink_name));
        let forwards = topic.transpose()?.map(|topic| {
            serve("dead-letters", topic, once, events, |topic, letters: &[DeadLetters]| {
                topic.send(letters)?;
                Ok(vec![Ok(()); letters.len()])
            })
        });
        Ok(Self { logs, topic_ids, starts, first_ends, members, high_watermarks, commits, forwards })
    }

    pub fn submit(&self, ticket: Ticket, request: KafkaRequest) {
        match request {
            KafkaRequest::Log(partition, responder) => self.logs.ask(ticket, partition, responder),
            KafkaRequest::TopicId(topic, responder) => self.topic_ids.ask(ticket, topic, responder),
            KafkaRequest::Start(topic, at, responder) => self.starts.ask(ticket, (topic, at), responder),
            KafkaRequest::Ends(responder) => self.first_ends.ask(ticket, (), responder),
            KafkaRequest::Members(group, responder) => self.members.ask(ticket, group, responder),
            KafkaRequest::HighWatermarks(topic, indexes, responder) => {
                self.high_watermarks.ask(ticket, (topic, indexes), responder);
            }
            KafkaRequest::Commit(commit, responder) => self.commits.ask(ticket, commit, responder),
            KafkaRequest::Forward(letters, responder) => {
                let forwards = self.forwards.as_ref().expect("only a sink with a dead-letter topic forwards");
                forwards.ask(ticket, letters, responder);
            }
        }
    }
}

/// The thread ends when the line is dropped.
fn serve<Client: Send + 'static, Question: Send + 'static, T: 'static>(
    name: &str,
    mut client: Client,
    spacing: Spacing,
    events: &EventSender,
    answer: fn(&mut Client, &[Question]) -> Answers<T>,
) -> Line<Question, T> {
    let (line, incoming) = mpsc::channel();
    let events = events.clone();
    spawn(name, move || {
        let mut open: Vec<Asked<Question, T>> = Vec::new();
        loop {
            let first = if open.is_empty() { incoming.recv().ok() } else { None };
            for (ticket, question, responder) in first.into_iter().chain(incoming.try_iter()) {
                open.push(Asked { question, waiter: Waiter { ticket, responder, taken_at: Instant::now() } });
            }
            if open.is_empty() {
                return;
            }
            let (questions, waiters): (Vec<_>, Vec<_>) = open.drain(..).map(|it| (it.question, it.waiter)).unzip();
            let began = Instant::now();
            let answers = answer(&mut client, &questions)
                .unwrap_or_else(|fault| waiters.iter().map(|_| Err(fault.clone())).collect());
            let gather = (began.elapsed() * GATHER_FACTOR).min(spacing.most_gather);
            let gather = if questions.len() < MANY_QUESTIONS { gather } else { Duration::ZERO };
            for ((question, waiter), answer) in questions.into_iter().zip(waiters).zip(answers) {
                match answer {
                    Err(fault) if faults::is_passing(&fault) && waiter.taken_at.elapsed() < spacing.patience => {
                        open.push(Asked { question, waiter });
                    }
                    answer => events.reply(waiter.ticket, answer.map(|value| waiter.responder.reply(value))),
                }
            }
            std::thread::sleep(if open.is_empty() { gather } else { RETRY_PAUSE });
        }
    });
    Line(line)
}
