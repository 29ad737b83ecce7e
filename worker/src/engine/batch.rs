//! A run of offsets of one partition, on its way into the ledger and the bucket.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::context::{Context, MAX_STORE_REQUESTS, Purpose, Step, Turn};
use super::exit::Exit;
use super::ledger::{Kind, Shortfall};
use super::message::{Command, Found, KafkaRequest, Request, StoreRequest, Target, Time, UploadId};
use crate::buffer::{Buffer, DeadLetters, FlushReason, Job, SpillError, Summary, Task, Upload, UploadKind};

const FULL_SPOOL_REST_MS: u64 = 1_000;
const FAILED_SPOOL_REST_MS: u64 = 30_000;
/// How many objects of a partition's first batch are checked for uploads that a dead worker left.
const SWEPT_OBJECTS: u32 = 4;
/// How long every partition may wait for the memory of a batch that hears nothing.
const LEAVING_PATIENCE_MS: u64 = 2_000;

pub(super) struct Batch {
    pub id: u64,
    pub kind: Kind,
    pub token: Arc<str>,
    pub start: i64,
    /// Final once the batch is closed.
    pub end: i64,
    pub opened: Time,
    /// The batch's one reading of the wall clock, for its folders.
    pub clock_ms: i64,
    pub stage: Stage,
    /// `None` while a job has it, and for an entry that only marks a position.
    pub buffer: Option<Box<Buffer>>,
    pub summary: Summary,
    pub is_in_job: bool,
    pub wants_spill: bool,
    /// Why it closes, as soon as no job has it.
    pub closing: Option<FlushReason>,
    pub shortfall: Vec<Shortfall>,
    pub sweeps: bool,
    pub stored_bytes: u64,
    pub forwards_out: usize,
    /// When a request for it last ended, or a job other than a spill.
    pub heard_ms: u64,
    /// Objects with a request in flight or an upload open.
    in_transit: BTreeMap<u32, Transit>,
}

pub(super) enum Stage {
    Collecting,
    Closed,
    CheckingTopic(Turn),
    Checked(Turn),
    Declaring(Turn),
    Publishing(#[expect(dead_code, reason = "held until the batch is dropped")] Turn),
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
    pub fn open(start: i64, clock_ms: i64, buffer: Buffer, context: &mut Context) -> Self {
        Self {
            clock_ms,
            stage: Stage::Collecting,
            buffer: Some(Box::new(buffer)),
            ..Self::mark(Kind::Records, start, start, context)
        }
    }

    /// An entry with no objects.
    pub fn mark(kind: Kind, start: i64, end: i64, context: &mut Context) -> Self {
        Self {
            id: context.next_id(),
            kind,
            token: context.new_token(),
            start,
            end,
            opened: context.now,
            clock_ms: context.now.wall_ms,
            stage: Stage::Closed,
            buffer: None,
            summary: Summary::default(),
            is_in_job: false,
            wants_spill: false,
            closing: None,
            shortfall: Vec::new(),
            sweeps: false,
            stored_bytes: 0,
            forwards_out: 0,
            heard_ms: context.now.steady_ms,
            in_transit: BTreeMap::new(),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.summary.footprint.total()
    }

    /// Memory that a few requests will free, with no more records read.
    pub fn leaving_bytes(&self, now_ms: u64) -> usize {
        if now_ms >= self.heard_ms + LEAVING_PATIENCE_MS {
            0
        } else if !matches!(self.stage, Stage::Collecting) && self.summary.unpublished_objects <= MAX_STORE_REQUESTS {
            self.summary.footprint.spillable_bytes
        } else {
            self.summary.full_part_bytes
        }
    }

    pub fn is_published(&self) -> bool {
        matches!(self.stage, Stage::Publishing(_))
            && !self.is_in_job
            && self.summary.unpublished_objects == 0
            && self.in_transit.is_empty()
    }

    pub fn request(&self, step: Step, request: Request, context: &mut Context) {
        context.request(Purpose::Batch(self.id, step), request);
    }

    pub fn start_job(&mut self, task: Task, context: &mut Context) {
        let buffer = self.buffer.take().expect("a job starts only while the batch has its buffer");
        self.is_in_job = true;
        self.request(Step::Work, Request::Work(Job { buffer, task }), context);
    }

    pub fn end_job(&mut self, buffer: Box<Buffer>) {
        self.summary = buffer.summary();
        self.buffer = Some(buffer);
        self.is_in_job = false;
    }

    /// Starts a job that moves bytes out of memory, if there is one to do.
    pub fn unload(&mut self, context: &mut Context) {
        if self.buffer.is_none() || !context.has_free_thread() {
            return;
        }
        let publish = matches!(self.stage, Stage::Publishing(_));
        let has_upload = match self.stage {
            Stage::Collecting | Stage::Closed => self.summary.has_full_part,
            // Declaring needs the buffer, and publishing follows at once.
            Stage::CheckingTopic(_) | Stage::Checked(_) | Stage::Declaring(_) => false,
            Stage::Publishing(_) => self.summary.unpublished_objects > 0,
        };
        if has_upload {
            let part_bytes = context.settings.limits().part_bytes;
            let (most_requests, most_bytes) = if publish {
                let objects = self.summary.unpublished_objects;
                let requests = objects.min(context.free_store_requests()).max(1);
                let average_bytes = (self.memory_bytes() + self.summary.spooled_bytes) / objects;
                (requests, (average_bytes * requests).min(part_bytes))
            } else {
                (1, part_bytes)
            };
            // One object of a batch can be far above the average, and a job always gives one upload.
            if context.reserve_upload(most_bytes.max(self.summary.largest_object_bytes.min(part_bytes))) {
                return self.start_job(Task::Upload { publish, most_bytes, most_requests }, context);
            }
        }
        if std::mem::take(&mut self.wants_spill) {
            self.start_job(Task::Spill, context);
        }
    }

    pub fn on_spilled(&mut self, result: Result<(), SpillError>, context: &mut Context) {
        self.wants_spill = false;
        match result {
            Ok(()) => context.spool_problem = None,
            Err(SpillError::Full) => context.spool_rests_until_ms = context.now.steady_ms + FULL_SPOOL_REST_MS,
            Err(SpillError::Failed(fault)) => rest_failed_spool(&fault, context),
        }
    }

    pub fn forward(&mut self, letters: DeadLetters, context: &mut Context) {
        self.forwards_out += 1;
        self.request(Step::Forward, Request::Kafka(KafkaRequest::Forward(letters)), context);
    }

    pub fn send(&mut self, upload: Upload, context: &mut Context) {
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
                let part = StoreRequest::UploadPart { target, upload, number, body };
                self.request(Step::Part { object }, Request::Store(part), context);
            }
            (UploadKind::End, _) => {
                transit.has_last_part = true;
                self.complete_if_whole(object, context);
            }
            _ => self.request(Step::Publish { object }, Request::Store(StoreRequest::Put { target, body }), context),
        }
    }

    pub fn on_part_sent(&mut self, object: u32, context: &mut Context) {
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
            self.request(Step::Publish { object }, Request::Store(StoreRequest::Complete { target, upload }), context);
        }
    }

    /// `found` is what the store had instead, if it did not create the object.
    pub fn on_object_sent(&mut self, object: u32, found: Option<Found>, context: &mut Context) -> Result<(), Exit> {
        let Some(Transit { key, bytes, is_multipart, .. }) = self.in_transit.remove(&object) else { return Ok(()) };
        if let Some(found) = found
            && !Exit::unless_foreign(&found, &self.token, &key, self.start)?
        {
            tracing::warn!(key, "an upload vanished before it was complete; its records are read again");
            return Err(Exit::Recover);
        }
        *context.totals.object_sizes.entry(bytes.next_power_of_two()).or_default() += 1;
        if self.sweeps && (is_multipart || object < SWEPT_OBJECTS) {
            context.commands.push(Command::Sweep(key));
        }
        Ok(())
    }

    pub fn abandon(self, context: &mut Context) {
        context.commands.extend(self.in_transit.into_values().filter_map(|transit| transit.upload).map(Command::Abort));
    }
}

pub(super) fn rest_failed_spool(fault: &crate::fault::Fault, context: &mut Context) {
    tracing::warn!(%fault, "the spool is left alone for a while");
    context.spool_rests_until_ms = context.now.steady_ms + FAILED_SPOOL_REST_MS;
    fault.record_in(&mut context.spool_problem, context.now.timestamp());
}
