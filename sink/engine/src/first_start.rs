//! Fixing what `from: Latest` means, once for the whole sink. It does not wait for a topic to exist.

use std::time::Duration;

use s3sink_api::spec::StartFrom;
use s3sink_ledger::{self as ledger, FORMAT_VERSION, Fault, SinkFile};

use crate::context::{Context, Requester};
use crate::incident::Incident;
use crate::message::{Answer, File, FirstStartAnswer, KafkaRequest, Request, Responder, StoreRequest};
use crate::settings::Settings;
use crate::time::Instant;

const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct FirstStart {
    progress: Progress,
    pub incident: Option<Incident>,
}

enum Progress {
    Resting { until: Instant },
    Asking,
    Done,
}

impl FirstStart {
    pub fn new(settings: &Settings) -> Self {
        let is_needed = settings.kafka.start.from == StartFrom::Latest;
        let progress = if is_needed { Progress::Resting { until: Instant::START } } else { Progress::Done };
        Self { progress, incident: None }
    }

    pub fn is_done(&self) -> bool {
        matches!(self.progress, Progress::Done)
    }

    pub fn advance(&mut self, context: &mut Context) {
        if matches!(self.progress, Progress::Resting { until } if context.now.steady >= until) {
            let request = read(&context.settings.group_id, &context.settings, FirstStartAnswer::SinkFile);
            context.request(Requester::FirstStart, request);
            self.progress = Progress::Asking;
        }
    }

    pub fn on_answer(&mut self, answer: FirstStartAnswer, context: &mut Context) {
        match self.next_request(answer, context) {
            Ok(Some(request)) => context.request(Requester::FirstStart, request),
            Ok(None) => {}
            Err(fault) => self.on_fault(&fault, context),
        }
    }

    pub fn on_fault(&mut self, fault: &Fault, context: &mut Context) {
        // Partitions wait for this, and that is no stall of theirs.
        context.activity.outage_at = context.now.steady;
        Incident::record(&mut self.incident, fault, context.now);
        self.progress = Progress::Resting { until: context.after_about(RETRY_AFTER) };
    }

    fn next_request(&mut self, answer: FirstStartAnswer, context: &mut Context) -> Result<Option<Request>, Fault> {
        let settings = &context.settings;
        let group_id = settings.group_id.clone();
        Ok(match (answer, &settings.adopt) {
            (FirstStartAnswer::SinkFile(Some(file)), _) => {
                context.sink_file = Some(SinkFile::parse(&file.key, &file.bytes)?);
                self.incident = None;
                self.progress = Progress::Done;
                None
            }
            (FirstStartAnswer::SinkFile(None), Some(adopted)) => {
                Some(read(adopted, settings, FirstStartAnswer::AdoptedSinkFile))
            }
            (FirstStartAnswer::AdoptedSinkFile(Some(file)), _) => {
                Some(create(&SinkFile { group_id, ..SinkFile::parse(&file.key, &file.bytes)? }, settings))
            }
            (FirstStartAnswer::SinkFile(None) | FirstStartAnswer::AdoptedSinkFile(None), _) => {
                let asked_at_ms = context.now.wall_ms;
                let responder = responder(move |logs| FirstStartAnswer::Ends { asked_at_ms, logs });
                Some(Request::Kafka(KafkaRequest::Ends(responder)))
            }
            (FirstStartAnswer::Ends { asked_at_ms, logs }, _) => {
                let file = SinkFile {
                    version: FORMAT_VERSION,
                    group_id,
                    clock_ms: asked_at_ms,
                    topics: settings.kafka.topics.clone(),
                    topic_pattern: settings.kafka.topic_pattern.clone(),
                    logs,
                };
                Some(create(&file, settings))
            }
            // Another worker may have been first, so the file is read back.
            (FirstStartAnswer::Created, _) => {
                self.progress = Progress::Resting { until: Instant::START };
                None
            }
        })
    }
}

fn read(group_id: &str, settings: &Settings, answer: fn(Option<File>) -> FirstStartAnswer) -> Request {
    let key = SinkFile::key(&settings.state_prefix, group_id);
    Request::Store(StoreRequest::Read { key, responder: responder(answer) })
}

fn create(file: &SinkFile, settings: &Settings) -> Request {
    Request::Store(StoreRequest::Create {
        key: SinkFile::key(&settings.state_prefix, &file.group_id),
        bytes: ledger::to_bytes(file, 0),
        responder: responder(|_| FirstStartAnswer::Created),
    })
}

fn responder<T>(answer: impl Fn(T) -> FirstStartAnswer + Send + Sync + 'static) -> Responder<T> {
    Responder::new(move |value| Answer::FirstStart(answer(value)))
}
