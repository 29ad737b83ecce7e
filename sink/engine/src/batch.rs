//! Consecutive offsets of each of some partitions, on their way into the ledger and the bucket.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::report::Jump;
use s3sink_api::spec::Scope;
use s3sink_ledger::{EntryShortfall, Kind, Offset};

use crate::budget::{Backlog, Permit};
use crate::buffer::{
    Buffer, Collected, DeadLetters, Job, JobOutput, Outcome, RunEnd, SpillError, Summary, Task, Upload, UploadKind,
};
use crate::context::Context;
use crate::flush::FlushReason;
use crate::guard::Guard;
use crate::message::{
    Attempt, BatchAnswer, BatchId, ChainAnswer, Command, Found, KafkaRequest, PutOutcome, Request, Responder,
    StoreRequest, Target, UploadId,
};
use crate::restart::Restart;
use crate::stop::Stop;
use crate::time::{Instant, Time};

const FULL_SPOOL_REST: Duration = Duration::from_secs(1);
/// How many objects of a partition's first batch are checked for uploads that a dead worker left.
const SWEPT_OBJECTS: u32 = 4;
/// How long every partition may wait for the memory of a batch that hears nothing.
const LEAVING_PATIENCE: Duration = Duration::from_secs(2);
/// How long a batch that gets no records leaves its blocks pending.
const PENDING_PATIENCE: Duration = Duration::from_millis(200);
/// A closed batch with no more is gone after one round of requests.
const FEW_OBJECTS: usize = 32;

pub(crate) struct Batch {
    pub id: BatchId,
    attempt: Attempt,
    pub token: Arc<str>,
    /// By partition. A batch of records gets them when it closes.
    pub ranges: BTreeMap<i32, BatchRange>,
    pub opened: Time,
    /// The batch's one reading of the wall clock, for its folders.
    pub clock_ms: i64,
    pub stage: Stage,
    /// `None` while a job has it, and for a marker.
    pub buffer: Option<Box<Buffer>>,
    pub summary: Summary,
    pub is_in_job: bool,
    pub wants_spill: bool,
    /// Why it closes, as soon as no job has it.
    pub closing: Option<FlushReason>,
    pub shortfall: Option<EntryShortfall>,
    /// Its permit to publish, from the topic check on.
    pub permit: Option<Permit>,
    pub sweeps: bool,
    pub stored_bytes: u64,
    pub forwards_out: usize,
    /// When a request for it last ended, or a job other than a spill.
    pub heard_at: Instant,
    /// Objects with a request in flight or an upload open.
    in_transit: BTreeMap<u32, Transit>,
}

pub(crate) struct BatchRange {
    pub kind: Kind,
    pub start: Offset,
    pub end: Offset,
    /// The leader epoch at `end`, if it was read up to there.
    pub end_epoch: Option<i32>,
    /// What the entry tells the user, and how many records that concerns.
    pub jump: Option<(Jump, u64)>,
}

impl BatchRange {
    pub fn new(kind: Kind, start: Offset, end: Offset) -> Self {
        Self { kind, start, end, end_epoch: None, jump: None }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    Collecting,
    Closed,
    CheckingTopic,
    Checked,
    Declaring,
    Publishing,
}

struct Transit {
    key: String,
    /// `None` for a single PUT, and once the store has been told to complete the upload.
    upload: Option<UploadId>,
    bytes: u64,
    parts_out: usize,
    has_last_part: bool,
    is_multipart: bool,
}

impl Batch {
    pub fn open(clock_ms: i64, buffer: Buffer, attempt: Attempt, context: &mut Context) -> Self {
        Self { clock_ms, stage: Stage::Collecting, buffer: Some(Box::new(buffer)), ..Self::marker(attempt, context) }
    }

    /// A closed batch with no objects. Its entry only says something about positions.
    pub fn marker(attempt: Attempt, context: &mut Context) -> Self {
        Self {
            id: BatchId(context.next_id()),
            attempt,
            token: context.new_token(),
            ranges: BTreeMap::new(),
            opened: context.now,
            clock_ms: context.now.wall_ms,
            stage: Stage::Closed,
            buffer: None,
            summary: Summary::default(),
            is_in_job: false,
            wants_spill: false,
            closing: None,
            shortfall: None,
            permit: None,
            sweeps: false,
            stored_bytes: 0,
            forwards_out: 0,
            heard_at: context.now.steady,
            in_transit: BTreeMap::new(),
        }
    }

    pub fn is_marker(&self) -> bool {
        self.buffer.is_none() && !self.is_in_job
    }

    /// Whether it may be in the ledger.
    pub fn is_declared(&self) -> bool {
        matches!(self.stage, Stage::Declaring | Stage::Publishing)
    }

    /// Whether a job could put records into it now.
    pub fn takes_records(&self) -> bool {
        self.stage == Stage::Collecting && !self.is_in_job && self.closing.is_none()
    }

    pub fn memory_bytes(&self) -> usize {
        self.summary.footprint.total()
    }

    pub fn backlog(&self) -> Backlog {
        let Summary { footprint, spooled_bytes, unpublished_objects, .. } = self.summary;
        Backlog {
            objects: unpublished_objects + self.in_transit.len(),
            bytes: footprint.spillable_bytes + spooled_bytes,
        }
    }

    /// Memory that a few requests will free, with no more records read.
    pub fn leaving_bytes(&self, now: Instant) -> usize {
        if now >= self.heard_at + LEAVING_PATIENCE {
            0
        } else if self.stage != Stage::Collecting && self.summary.unpublished_objects <= FEW_OBJECTS {
            self.summary.footprint.spillable_bytes
        } else {
            self.summary.full_part_bytes
        }
    }

    pub fn is_published(&self) -> bool {
        self.is_sent() && (self.in_transit.is_empty() || !Guard::PublishBeforeMovingOn.holds())
    }

    /// Whether all its objects are on their way.
    pub fn is_sent(&self) -> bool {
        self.stage == Stage::Publishing && !self.is_in_job && self.summary.unpublished_objects == 0
    }

    pub fn responder<T>(&self, answer: impl Fn(T) -> BatchAnswer + Send + Sync + 'static) -> Responder<T> {
        let id = self.id;
        self.attempt.responder(move |value| ChainAnswer::Batch(id, answer(value)))
    }

    pub fn request(&self, request: Request, context: &mut Context) {
        context.ask(self.attempt, request);
    }

    pub fn start_job(&mut self, task: Task, context: &mut Context) {
        let mut buffer = self.buffer.take().expect("a job starts only while the batch has its buffer");
        buffer.room_bytes = context.budget.spare_room_for(self.memory_bytes());
        self.is_in_job = true;
        self.request(Request::Work(Job { buffer, task }, self.responder(BatchAnswer::Worked)), context);
    }

    /// Asks for the topic's id, once the batch has a permit to publish.
    pub fn check_topic(&mut self, topic: &Arc<str>, deadline: Option<Instant>, context: &mut Context) {
        self.permit = context.budget.permit_to_publish(self.backlog(), context.now.steady, deadline);
        if self.permit.is_some() {
            self.stage = Stage::CheckingTopic;
            let responder = self.responder(BatchAnswer::TopicChecked);
            self.request(Request::Kafka(KafkaRequest::TopicId(topic.clone(), responder)), context);
        }
    }

    /// Gives what a job has collected, for the readers. Whether an entry was created is for the writer to judge.
    pub fn on_answer(&mut self, answer: BatchAnswer, context: &mut Context) -> Result<Vec<RunEnd>, Restart> {
        if !matches!(answer, BatchAnswer::Worked(JobOutput { outcome: Outcome::Spilled(_), .. })) {
            self.heard_at = context.now.steady;
        }
        match answer {
            BatchAnswer::Worked(JobOutput { buffer, outcome }) => {
                (self.summary, self.is_in_job) = (buffer.summary(), false);
                self.buffer = Some(buffer);
                match outcome {
                    Outcome::Spilled(result) => self.on_spilled(result, context),
                    Outcome::Uploads(uploads) => uploads.into_iter().for_each(|upload| self.send(upload, context)),
                    Outcome::Collected(collected) => return Ok(self.on_collected(collected, context)),
                }
            }
            BatchAnswer::Forwarded => self.forwards_out -= 1,
            // The chain has seen to it that the topic's id is the ledger's.
            BatchAnswer::TopicChecked(_) => self.stage = Stage::Checked,
            BatchAnswer::Declared(_) => self.stage = Stage::Publishing,
            BatchAnswer::PartSent { object } => self.on_part_sent(object, context),
            BatchAnswer::ObjectSent { object, outcome } => self.on_object_sent(object, outcome, context)?,
        }
        Ok(Vec::new())
    }

    fn on_collected(&mut self, collected: Collected, context: &mut Context) -> Vec<RunEnd> {
        let Collected { mut runs, full, largest_row_bytes } = collected;
        context.budget.note_size(largest_row_bytes, context.now.steady);
        self.closing = full.or(self.closing);
        runs.iter_mut().filter_map(|run| run.forward.take()).for_each(|letters| self.forward(letters, context));
        runs
    }

    /// Starts a job that moves bytes out of memory, if there is one to do.
    pub fn unload(&mut self, context: &mut Context) {
        if self.buffer.is_none() || !context.budget.has_free_thread() {
            return;
        }
        let is_idle = context.now.steady >= self.heard_at + PENDING_PATIENCE;
        if self.summary.has_pending_blocks && (is_idle || self.wants_spill || self.closing.is_some()) {
            // That may free enough.
            self.wants_spill = false;
            return self.start_job(Task::Join, context);
        }
        let publish = self.stage == Stage::Publishing;
        let has_upload = match self.stage {
            Stage::Collecting | Stage::Closed => self.summary.has_full_part,
            // Declaring needs the buffer, and publishing follows at once.
            Stage::CheckingTopic | Stage::Checked | Stage::Declaring => false,
            Stage::Publishing => self.summary.unpublished_objects > 0,
        };
        if has_upload {
            let part_bytes = context.budget.limits.part_bytes;
            let (most_requests, most_bytes) = if publish {
                let objects = self.summary.unpublished_objects;
                let requests = objects.min(context.budget.store_requests.free()).max(1);
                let average_bytes = (self.memory_bytes() + self.summary.spooled_bytes) / objects;
                (requests, (average_bytes * requests).min(part_bytes))
            } else {
                (1, part_bytes)
            };
            // One object of a batch can be far above the average, and a job always gives one upload.
            if context.budget.may_upload(most_bytes.max(self.summary.largest_object_bytes.min(part_bytes))) {
                // Where each partition has its own batches, those keep the threads busy.
                let is_shared = publish && context.settings.scope == Scope::Topic;
                let threads = if is_shared { context.budget.free_threads().min(most_requests) } else { 1 };
                return self.start_job(Task::Upload { publish, most_bytes, most_requests, threads }, context);
            }
        }
        if std::mem::take(&mut self.wants_spill) {
            self.start_job(Task::Spill, context);
        }
    }

    fn on_spilled(&mut self, result: Result<(), SpillError>, context: &mut Context) {
        self.wants_spill = false;
        match result {
            Ok(()) => context.spool_incident = None,
            Err(SpillError::Full) => context.budget.spool_rests_until = context.now.steady + FULL_SPOOL_REST,
            Err(SpillError::Failed(fault)) => context.on_spool_failed(&fault),
        }
    }

    fn forward(&mut self, letters: DeadLetters, context: &mut Context) {
        self.forwards_out += 1;
        let responder = self.responder(|()| BatchAnswer::Forwarded);
        self.request(Request::Kafka(KafkaRequest::Forward(letters, responder)), context);
    }

    fn send(&mut self, upload: Upload, context: &mut Context) {
        let bytes = upload.body_bytes() as u64;
        self.stored_bytes += bytes;
        let Upload { object, key, kind, body } = upload;
        let target = Target { key: key.clone(), token: self.token.clone() };
        let is_multipart = !matches!(kind, UploadKind::Whole);
        let transit = self.in_transit.entry(object).or_insert_with(|| {
            let upload = is_multipart.then(|| UploadId(context.next_id()));
            Transit { key, upload, bytes: 0, parts_out: 0, has_last_part: false, is_multipart }
        });
        transit.bytes += bytes;
        match (kind, transit.upload) {
            (UploadKind::Part { number, is_last }, Some(upload)) => {
                transit.parts_out += 1;
                transit.has_last_part = is_last;
                let responder = self.responder(move |()| BatchAnswer::PartSent { object });
                let part = StoreRequest::UploadPart { target, upload, number, body, responder };
                self.request(Request::Store(part), context);
            }
            (UploadKind::End, _) => {
                transit.has_last_part = true;
                self.complete_if_whole(object, context);
            }
            _ => {
                let responder = self.responder(move |outcome| BatchAnswer::ObjectSent { object, outcome });
                self.request(Request::Store(StoreRequest::Put { target, body, responder }), context);
            }
        }
    }

    fn on_part_sent(&mut self, object: u32, context: &mut Context) {
        if let Some(transit) = self.in_transit.get_mut(&object) {
            transit.parts_out -= 1;
            self.complete_if_whole(object, context);
        }
    }

    fn complete_if_whole(&mut self, object: u32, context: &mut Context) {
        if let Some(transit) = self.in_transit.get_mut(&object)
            && transit.has_last_part
            && transit.parts_out == 0
            && let Some(upload) = transit.upload.take()
        {
            let target = Target { key: transit.key.clone(), token: self.token.clone() };
            let responder = self.responder(move |outcome| BatchAnswer::ObjectSent { object, outcome });
            self.request(Request::Store(StoreRequest::Complete { target, upload, responder }), context);
        }
    }

    fn on_object_sent(&mut self, object: u32, outcome: PutOutcome, context: &mut Context) -> Result<(), Restart> {
        let Some(Transit { key, bytes, is_multipart, .. }) = self.in_transit.remove(&object) else { return Ok(()) };
        match outcome {
            PutOutcome::Created => {}
            PutOutcome::NotCreated(found) if found.has_token(&self.token) => {}
            PutOutcome::NotCreated(Found::Object(_)) => return Err(Stop::foreign_object(&key).into()),
            PutOutcome::NotCreated(Found::Nothing) => {
                tracing::warn!(key, "an upload vanished before it was complete; its records are read again");
                return Err(Restart::Afresh);
            }
        }
        *context.totals.object_sizes.entry(bytes.next_power_of_two()).or_default() += 1;
        if self.sweeps && (is_multipart || object < SWEPT_OBJECTS) {
            context.commands.push(Command::Sweep(key));
        }
        Ok(())
    }

    /// Aborts its open uploads.
    pub fn abandon(&mut self, context: &mut Context) {
        let uploads = std::mem::take(&mut self.in_transit).into_values().filter_map(|transit| transit.upload);
        context.commands.extend(uploads.map(Command::Abort));
    }
}
