//! One worker keeps to its limits. The ceiling is the budget and what the jobs that were running when it ran out have
//! really added, and each of those is held to what a job may add.

use std::collections::BTreeMap;

use fastrand::Rng;
use s3sink_api::layout::Layout;
use s3sink_ledger::Fault;

use super::Violation;
use crate::buffer::{DeadLetters, Footprint, Job, JobOutput, Outcome, Summary, Task, Upload};
use crate::limits::Limits;
use crate::simulation::world::Coverage;
use crate::{Gauges, Input, KafkaRequest, Lane, Request, StoreRequest, Ticket};

/// The longest record as a row, and as a dead letter.
const ROW_BYTES: usize = 470;
const LETTER_BYTES: usize = 850;
/// With the index of its blocks.
const ENCODER_BYTES: usize = 280;
/// A place in the list of objects and its index, which double.
const OBJECT_BYTES: usize = 138;
/// A place in the list of what a batch remembers of its partitions, which doubles.
const SHARE_BYTES: usize = 2 * 48;
/// A schema, an encoder and a row group's metadata.
const PARQUET_BYTES: usize = 6_000;

pub struct Meter {
    pub limits: Limits,
    /// Less than the limit while the process is said to be too large.
    budget_bytes: usize,
    /// The budget when there was last room in it.
    room_bytes: usize,
    /// What each job that collected has added since then.
    added_bytes: Vec<usize>,
    /// What the others have: making room takes a little of it first.
    encoding_bytes: usize,
    /// The batch of the one replay that goes on without room.
    lead_bytes: usize,
    /// By lane. An inbox that has any room takes one more.
    last_input_bytes: [usize; 2],
    /// A chunk costs a little more in an inbox than while a job has it.
    returned_bytes: usize,
    out: BTreeMap<Ticket, Cost>,
    pub coverage: Coverage,
}

/// Of a request, as the model counts it.
#[derive(Default)]
struct Cost {
    jobs: usize,
    store_requests: usize,
    body_bytes: usize,
    /// An entry cannot be sent in parts, and is large beside the model's limits.
    entry_bytes: usize,
    is_lead: bool,
}

impl Meter {
    pub fn new(limits: Limits) -> Self {
        Self {
            budget_bytes: limits.buffer_bytes,
            room_bytes: limits.buffer_bytes,
            limits,
            added_bytes: Vec::new(),
            lead_bytes: 0,
            encoding_bytes: 0,
            last_input_bytes: [0; 2],
            returned_bytes: 0,
            out: BTreeMap::new(),
            coverage: Coverage::new(),
        }
    }

    /// Far below the limit, about at it, or so far above that only a quarter of the budget is left.
    pub fn draw_resident(&mut self, random: &mut Rng) -> usize {
        let Limits { memory_bytes, buffer_bytes, .. } = self.limits;
        let resident_bytes = [0, random.usize(memory_bytes / 2..memory_bytes), 100 * memory_bytes][random.usize(..3)];
        self.budget_bytes = if resident_bytes > memory_bytes { buffer_bytes / 4 } else { buffer_bytes };
        resident_bytes
    }

    pub fn on_input(&mut self, lane: Lane, input: &Input) {
        self.last_input_bytes[lane as usize] = input.memory_bytes();
    }

    pub fn on_request(&mut self, ticket: Ticket, request: &Request, gauges: &Gauges) -> Result<(), Violation> {
        let store = |body_bytes| Cost { store_requests: 1, body_bytes, ..Cost::default() };
        let cost = match request {
            Request::Work(Job { buffer, task: Task::Collect { .. } }, _) if gauges.held_bytes >= self.budget_bytes => {
                let summary = buffer.summary();
                if buffer.plan().is_none() || summary.objects > 1 || summary.has_full_part {
                    return Err(format!("records are collected above the budget of {}: {gauges:?}", self.budget_bytes));
                }
                Cost { jobs: 1, is_lead: true, ..Cost::default() }
            }
            Request::Work(..) => Cost { jobs: 1, ..Cost::default() },
            Request::Kafka(KafkaRequest::Forward(letters, _)) => {
                Cost { body_bytes: letters.memory_bytes(), ..Cost::default() }
            }
            Request::Kafka(_) | Request::Table(..) => Cost::default(),
            // The one request of a first start waits for no slot.
            Request::Store(StoreRequest::Read { key, .. } | StoreRequest::Create { key, .. })
                if key.contains("/_sink-") =>
            {
                Cost::default()
            }
            Request::Store(StoreRequest::Create { bytes, .. }) => {
                Cost { entry_bytes: bytes.len(), ..store(bytes.len()) }
            }
            Request::Store(StoreRequest::Put { body, .. } | StoreRequest::UploadPart { body, .. }) => {
                store(body.iter().map(|bytes| bytes.len()).sum())
            }
            Request::Store(_) => store(0),
        };
        self.out.insert(ticket, cost);
        Ok(())
    }

    pub fn on_reply(&mut self, ticket: Ticket) {
        self.out.remove(&ticket);
    }

    pub fn run(&mut self, ticket: Ticket, job: Job) -> Result<Result<JobOutput, Fault>, Violation> {
        let before = job.buffer.summary();
        let reserved_bytes = if let Task::Upload { most_bytes, .. } = job.task { most_bytes } else { 0 };
        let (runs, threads) = match &job.task {
            Task::Collect { runs, threads } => (runs.len(), *threads),
            Task::Upload { threads, .. } => (0, *threads),
            Task::Join | Task::Spill => (0, 1),
        };
        let output = job.run();
        let Ok(JobOutput { buffer, outcome }) = &output else { return Ok(output) };
        let after = buffer.summary();
        self.saw_if(after.has_pending_blocks, "a pending block");
        let sent_bytes = if let Outcome::Uploads(all) = outcome { all.iter().map(Upload::body_bytes).sum() } else { 0 };
        if sent_bytes > reserved_bytes.max(self.limits.part_bytes) {
            return Err(format!("a job gave uploads of {sent_bytes} bytes, with {reserved_bytes} reserved"));
        }
        let added_bytes = self.check_growth(buffer.layout(), runs, threads, &before, &after)?
            + sent_bytes.saturating_sub(reserved_bytes);
        let Outcome::Collected(collected) = outcome else {
            self.encoding_bytes += added_bytes;
            return Ok(output);
        };
        self.returned_bytes += collected.runs.iter().map(|run| run.rest.len()).sum::<usize>() * size_of::<Input>();
        let letters = collected.runs.iter().filter_map(|run| run.forward.as_ref());
        match self.out[&ticket].is_lead {
            true => self.lead_bytes = self.lead_bytes.max(after.footprint.total()),
            false => self.added_bytes.push(added_bytes + letters.map(DeadLetters::memory_bytes).sum::<usize>()),
        }
        Ok(output)
    }

    /// Gives what the job has added to its batch.
    fn check_growth(
        &mut self,
        layout: &Layout,
        runs: usize,
        threads: usize,
        before: &Summary,
        after: &Summary,
    ) -> Result<usize, Violation> {
        let Limits { piece_bytes, block_bytes, .. } = self.limits;
        // The engine knows nothing of a batch before its first job.
        let known = if before.objects == 0 { Footprint::default() } else { before.footprint };
        let rows_bytes = after.footprint.spillable_bytes.saturating_sub(known.spillable_bytes);
        let added_bytes = after.footprint.total().saturating_sub(known.total());

        // A job ends after the record that takes it past three pieces for each of its threads. Each row of that record
        // may open a piece, or end a block, which brings its rows back from the spool.
        let side_files = layout.side_files.as_ref().map_or(0, |files| 1 + usize::from(files.headers.is_some()));
        let longest_row_bytes =
            if after.counts.dead_letters > before.counts.dead_letters { LETTER_BYTES } else { ROW_BYTES };
        let most_rows_bytes = (3 * threads + side_files) * piece_bytes
            + longest_row_bytes.max(piece_bytes)
            + before.spooled_bytes.min((1 + side_files) * block_bytes)
            + if layout.format.has_schema() { PARQUET_BYTES } else { 0 };
        // It may also open an encoder for each. The lists of objects and of blocks grow by doubling.
        let places = |objects: usize| if objects == 0 { 0 } else { objects.next_power_of_two().max(4) };
        let lists_bytes = known.fixed_bytes.max((places(after.objects) - places(before.objects)) * OBJECT_BYTES);
        let most_bytes = most_rows_bytes + (1 + side_files) * ENCODER_BYTES + lists_bytes + runs * SHARE_BYTES;
        if rows_bytes > most_rows_bytes || added_bytes > most_bytes {
            return Err(format!(
                "a job added more than {most_rows_bytes} or {most_bytes} bytes: {before:?}, {after:?}"
            ));
        }
        self.saw_if(added_bytes * 4 >= most_bytes * 3, "a job within a quarter of all that it may add");
        Ok(added_bytes)
    }

    /// Call it after the requests of a decision.
    pub fn check(&mut self, gauges: &Gauges, replays: usize) -> Result<(), Violation> {
        let (limits, sum) =
            (self.limits.clone(), |part: fn(&Cost) -> usize| self.out.values().map(part).sum::<usize>());
        let (jobs, store_requests) = (sum(|cost| cost.jobs), sum(|cost| cost.store_requests));
        let (body_bytes, entry_bytes) = (sum(|cost| cost.body_bytes), sum(|cost| cost.entry_bytes));
        if body_bytes > gauges.upload_bytes {
            return Err(format!("{body_bytes} bytes are on the wire, and not all are charged: {gauges:?}"));
        }
        if gauges.held_bytes < self.budget_bytes {
            (self.room_bytes, self.encoding_bytes, self.lead_bytes) = (self.budget_bytes, 0, 0);
            self.added_bytes.clear();
        }
        self.added_bytes.sort_unstable_by(|one, other| other.cmp(one));
        self.added_bytes.truncate(2 * limits.threads);
        let added_bytes = self.added_bytes.iter().sum::<usize>() + self.encoding_bytes + self.lead_bytes;
        let inboxes = [limits.inbox_bytes, 2 * limits.piece_bytes];
        if gauges.inbox_bytes < inboxes[0] && gauges.replay_inbox_bytes < inboxes[1] {
            self.returned_bytes = 0;
        }
        let [inbox, replay_inbox] =
            [0, 1].map(|lane| inboxes[lane] + self.last_input_bytes[lane] + self.returned_bytes);
        // Each counts as reached within a twentieth of its ceiling, and above the second figure.
        for (used, least, most, name) in [
            (
                gauges.held_bytes,
                limits.buffer_bytes,
                self.room_bytes + added_bytes + entry_bytes,
                "batches and uploads at their ceiling",
            ),
            (gauges.inbox_bytes, inboxes[0], inbox, "an inbox at its ceiling"),
            (gauges.replay_inbox_bytes, inboxes[1], replay_inbox, "a replay's inbox at its ceiling"),
            (jobs, 1, 2 * limits.threads, "every thread taken"),
            (store_requests, 1, limits.store_requests, "every request slot taken"),
            (replays, 1, limits.replays, "every permit to replay taken"),
        ] {
            if used > most {
                return Err(format!("past the limit, with {name}: {used} of {most}, {gauges:?}, {limits:?}"));
            }
            self.saw_if(used * 20 > most * 19 && used > least, name);
        }
        self.saw_if(gauges.is_entry_memory_taken, "all memory for entries taken");
        self.saw_if(gauges.are_publishing_permits_taken, "every permit to publish taken");
        self.saw_if(
            self.budget_bytes < limits.buffer_bytes && gauges.held_bytes >= self.budget_bytes,
            "a budget shrunk by the resident size",
        );
        Ok(())
    }

    fn saw_if(&mut self, has_happened: bool, name: &'static str) {
        if has_happened {
            self.coverage.insert(name);
        }
    }
}
