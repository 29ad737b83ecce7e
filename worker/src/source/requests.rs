//! Serves the engine's Kafka requests. Each kind has a thread, which answers all that have queued up with one call.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use super::dead_letter_topic::DeadLetterTopic;
use super::{Lookup, faults};
use crate::buffer::DeadLetters;
use crate::engine::{Commit, KafkaRequest, PartitionId, Reply, Ticket};
use crate::fault::Fault;
use crate::runtime::{Mailbox, spawn};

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
struct Pace {
    patience: Duration,
    most_gather: Duration,
}

type Answer = Result<Reply, Fault>;
type Line<T> = Sender<(Ticket, T)>;

pub struct Requests {
    logs: Line<PartitionId>,
    topic_ids: Line<Arc<str>>,
    starts: Line<Arc<str>>,
    commits: Line<Commit>,
    forwards: Option<Line<DeadLetters>>,
}

impl Requests {
    pub fn start(
        lookup: &Lookup,
        dead_letter_topic: Option<&str>,
        sink_name: &str,
        mailbox: &Mailbox,
    ) -> Result<Self, Fault> {
        let (patient, once) = (Pace { patience: PATIENCE, most_gather: MOST_GATHER }, Pace::default());
        let logs = serve("kafka-logs", lookup.clone(), patient, mailbox, |lookup, partitions: &[PartitionId]| {
            let logs = lookup.logs(partitions)?;
            Ok(partitions.iter().map(|id| lookup.entry(&logs, id).map(Reply::Log)).collect())
        });
        let topic_ids = serve("kafka-topics", lookup.clone(), patient, mailbox, |lookup, names: &[Arc<str>]| {
            let topics = lookup.describe(names.iter().map(|name| &**name).collect())?;
            Ok(names.iter().map(|name| lookup.topic(&topics, name).map(|topic| Reply::TopicId(topic.id))).collect())
        });
        let starts = serve("kafka-starts", lookup.clone(), patient, mailbox, |lookup, names: &[Arc<str>]| {
            Ok(names.iter().map(|name| lookup.start(name).map(Reply::Start)).collect())
        });
        // The engine repeats commits itself, so that none is sent after its partition is gone.
        let commits = serve("kafka-commits", lookup.clone(), once, mailbox, |lookup, commits: &[Commit]| {
            lookup.commit(commits)?;
            Ok(commits.iter().map(|_| Ok(Reply::Done)).collect())
        });
        let topic = dead_letter_topic.map(|topic| DeadLetterTopic::new(&lookup.connection, topic, sink_name));
        let forwards = topic.transpose()?.map(|topic| {
            serve("dead-letters", topic, once, mailbox, |topic, letters: &[DeadLetters]| {
                topic.send(letters)?;
                Ok(letters.iter().map(|_| Ok(Reply::Done)).collect())
            })
        });
        Ok(Self { logs, topic_ids, starts, commits, forwards })
    }

    pub fn submit(&self, ticket: Ticket, request: KafkaRequest) {
        let is_sent = match request {
            KafkaRequest::Log(partition) => self.logs.send((ticket, partition)).is_ok(),
            KafkaRequest::TopicId(topic) => self.topic_ids.send((ticket, topic)).is_ok(),
            KafkaRequest::Start(topic) => self.starts.send((ticket, topic)).is_ok(),
            KafkaRequest::Commit(commit) => self.commits.send((ticket, commit)).is_ok(),
            KafkaRequest::Forward(letters) => {
                self.forwards.as_ref().is_some_and(|line| line.send((ticket, letters)).is_ok())
            }
        };
        assert!(is_sent, "a thread that serves Kafka requests has died");
    }
}

/// `answer` gives one answer for each question, or one error for all. The thread ends when the line is dropped.
fn serve<Client: Send + 'static, Question: Send + 'static>(
    name: &str,
    mut client: Client,
    pace: Pace,
    mailbox: &Mailbox,
    answer: fn(&mut Client, &[Question]) -> Result<Vec<Answer>, Fault>,
) -> Line<Question> {
    let (line, incoming) = mpsc::channel();
    let mailbox = mailbox.clone();
    spawn(name, move || {
        let mut again: Vec<((Ticket, Instant), Question)> = Vec::new();
        loop {
            let first = if again.is_empty() { incoming.recv().ok() } else { None };
            let arrived = first.into_iter().chain(incoming.try_iter());
            again.extend(arrived.map(|(ticket, question)| ((ticket, Instant::now()), question)));
            if again.is_empty() {
                return;
            }
            let (tickets, questions): (Vec<_>, Vec<_>) = again.drain(..).unzip();
            let began = Instant::now();
            let answers = answer(&mut client, &questions)
                .unwrap_or_else(|fault| tickets.iter().map(|_| Err(fault.clone())).collect());
            let gather = (began.elapsed() * GATHER_FACTOR).min(pace.most_gather);
            let gather = if questions.len() < MANY_QUESTIONS { gather } else { Duration::ZERO };
            for (((ticket, asked), question), answer) in tickets.into_iter().zip(questions).zip(answers) {
                match answer {
                    Err(fault) if faults::is_passing(&fault) && asked.elapsed() < pace.patience => {
                        again.push(((ticket, asked), question))
                    }
                    answer => mailbox.reply(ticket, answer),
                }
            }
            std::thread::sleep(if again.is_empty() { gather } else { RETRY_PAUSE });
        }
    });
    line
}
