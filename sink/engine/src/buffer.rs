//! The contents of a batch, and the work on them that the CPU pool does.
//!
//! A [`Buffer`] belongs to the engine or to one [`Job`], never both, so results apply in offset order without locks.
//! A job with several threads shares out only decoding and encoding. One of them takes the records, in order.
//! Blocks that it hands over may outlast it; see `pending`.

mod ahead;
mod blocks;
mod collect;
mod dead_letter;
mod encode;
mod object;
mod pending;
mod place;
mod replay_plan;
mod rows;
mod shares;
mod spill;
mod spool;
#[cfg(test)]
mod tests;
mod upload;

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashTable;
use s3sink_api::layout::{Folder, Layout};
use s3sink_api::report::Anomalies;
use s3sink_api::spec::OnBadRecord;
use s3sink_format::{FileType, Format};
use s3sink_ledger::{DeclaredObject, Fault, LedgerName, Offset, PartitionId};
use serde::{Serialize, Serializer};

pub use self::collect::{Collected, Run, RunEnd};
pub use self::dead_letter::{DEAD_LETTER_SCHEMA, DeadLetters, Rejection};
pub use self::object::Footprint;
use self::object::Object;
use self::pending::PendingBlocks;
pub use self::place::Halt;
pub use self::replay_plan::{Likeness, ReplayPlan};
use self::shares::Shares;
#[cfg(test)]
pub use self::spool::Disk;
pub use self::spool::Spool;
use self::spool::SpoolSegment;
pub use self::upload::{Upload, UploadKind};
use crate::flush::FlushTriggers;
use crate::limits::Limits;

/// All that a job needs to know about the sink.
pub struct BatchConfig {
    pub layout: Layout,
    pub format: Format,
    pub limits: Limits,
    pub spool: Arc<Spool>,
    pub(crate) flush: FlushTriggers,
    /// `errors.skip`, sorted.
    pub dead_letter_offsets: Vec<(PartitionId, Offset)>,
    pub forwards_dead_letters: bool,
}

impl BatchConfig {
    /// `errors.skip` for one partition, in order.
    pub fn listed(&self, partition: &PartitionId) -> impl Iterator<Item = Offset> {
        self.dead_letter_offsets.iter().filter(move |(id, _)| id == partition).map(|&(_, offset)| offset)
    }

    /// Headers take time and memory, so they are read only when they are used.
    pub fn needs_headers(&self) -> bool {
        self.format.reads_headers()
            || self.layout.on_bad_record == OnBadRecord::DeadLetter
            || !self.dead_letter_offsets.is_empty()
    }
}

pub struct Buffer {
    config: Arc<BatchConfig>,
    ledger: LedgerName,
    id_suffix: Arc<str>,
    clock_ms: i64,
    /// What a replay must reproduce.
    plan: Option<ReplayPlan>,
    /// In the order of their first records.
    objects: Vec<Object>,
    /// Finds an object by folder and file type.
    index: HashTable<u32>,
    hasher: hashbrown::DefaultHashBuilder,
    /// The first is the dead-letter object's.
    file_types: Vec<Arc<dyn FileType>>,
    segment: SpoolSegment,
    /// Of the objects, their pending blocks and their file types alone.
    footprint: Footprint,
    pending: PendingBlocks,
    /// The footprint up to which blocks may be left pending.
    pub(crate) room_bytes: usize,
    /// Objects that have a whole part waiting.
    full_parts: VecDeque<u32>,
    /// How many objects have been handed over whole.
    published: usize,
    shares: Shares,
    largest_object_bytes: usize,
    entry_bytes: usize,
    counts: Counts,
    anomalies: Anomalies,
}

const DEAD_LETTER_TYPE: u16 = 0;
/// What a job may add to its batch. Rows can be far larger than their records, and the engine sees memory only between jobs.
const PIECES_PER_THREAD: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub records: u64,
    pub dead_letters: u64,
    pub skipped: u64,
    pub tombstones: u64,
    pub filtered: u64,
    pub with_undeclared_fields: u64,
    /// In a replay, records that belong to no declared object.
    pub strays: u64,
    /// Some record was refused because the registry does not have its schema.
    pub lacks_schema: bool,
}

/// What the engine knows of a buffer, also while a job has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub footprint: Footprint,
    pub spooled_bytes: usize,
    pub objects: usize,
    pub unpublished_objects: usize,
    pub has_full_part: bool,
    /// They count with the memory of their rows until they are joined.
    pub has_pending_blocks: bool,
    /// The memory of the whole parts that wait for their upload.
    pub full_part_bytes: usize,
    /// About the size of the largest object, as raw rows and waiting blocks.
    pub largest_object_bytes: usize,
    /// At least what its objects and dead letters take in its ledger entry.
    pub entry_bytes: usize,
    pub counts: Counts,
}

impl Buffer {
    pub fn new(
        config: Arc<BatchConfig>,
        ledger: LedgerName,
        id_suffix: Arc<str>,
        clock_ms: i64,
        plan: Option<ReplayPlan>,
    ) -> Self {
        Self {
            segment: SpoolSegment::new(config.spool.clone()),
            room_bytes: config.limits.block_bytes * 2,
            config,
            ledger,
            id_suffix,
            clock_ms,
            plan,
            objects: Vec::new(),
            index: HashTable::new(),
            hasher: hashbrown::DefaultHashBuilder::default(),
            file_types: vec![s3sink_format::plain_lines()],
            footprint: Footprint::default(),
            pending: PendingBlocks::default(),
            full_parts: VecDeque::new(),
            published: 0,
            shares: Shares::default(),
            largest_object_bytes: 0,
            entry_bytes: 0,
            counts: Counts::default(),
            anomalies: Anomalies::default(),
        }
    }

    pub fn summary(&self) -> Summary {
        let mut footprint = self.footprint;
        footprint.fixed_bytes += self.objects.capacity() * size_of::<Object>()
            + self.index.allocation_size()
            + self.shares.memory_bytes()
            + self.segment.memory_bytes();
        let in_whole_parts = |&index: &u32| {
            let encoded = self.objects[index as usize].encoded.as_ref();
            encoded.map_or(0, |encoded| encoded.blocks.memory_bytes_in_whole_parts(self.config.limits.part_bytes))
        };
        Summary {
            footprint,
            full_part_bytes: self.full_parts.iter().map(in_whole_parts).sum(),
            spooled_bytes: self.segment.unread_bytes(),
            objects: self.objects.len(),
            unpublished_objects: self.objects.len() - self.published,
            has_pending_blocks: self.pending.receipts().len() > 0,
            has_full_part: !self.full_parts.is_empty(),
            largest_object_bytes: self.largest_object_bytes,
            entry_bytes: self.entry_bytes,
            counts: self.counts,
        }
    }

    pub fn anomalies(&self) -> &Anomalies {
        &self.anomalies
    }

    pub fn dead_letters(&self, partition: i32) -> &[Offset] {
        self.shares.dead_letters(partition)
    }

    /// For each object that holds records of its own in a time folder: the time of the first, and how many they are.
    /// A record with no time has the batch's clock.
    pub fn object_times(&self) -> impl Iterator<Item = (i64, u64)> {
        let has_time_folder = self.config.layout.folders.iter().any(|folder| matches!(folder, Folder::Time { .. }));
        let objects = if has_time_folder { &self.objects[..] } else { &[] };
        objects.iter().filter(|object| object.holds_values).map(|object| (object.first_time_ms, object.records))
    }

    pub fn layout(&self) -> &Layout {
        &self.config.layout
    }

    pub fn plan(&self) -> Option<&ReplayPlan> {
        self.plan.as_ref()
    }

    /// For a replay: each object's index in the entry, and the records found for it.
    pub fn replayed_objects(&self) -> impl Iterator<Item = (usize, u64)> {
        self.objects.iter().filter_map(|object| {
            Some((self.plan.as_ref()?.find(&object.folder, self.schema(object.file_type))?, object.records))
        })
    }

    fn schema(&self, file_type: u16) -> &str {
        if file_type == DEAD_LETTER_TYPE { DEAD_LETTER_SCHEMA } else { self.file_types[file_type as usize].id() }
    }

    fn key(&self, object: &Object) -> String {
        let declared_key = self.plan.as_ref().and_then(|plan| plan.key(&object.folder, self.schema(object.file_type)));
        if let Some(key) = declared_key {
            return key.to_owned();
        }
        let Self { ledger, id_suffix, config, .. } = self;
        let Object { partition, first_offset, .. } = *object;
        if object.file_type == DEAD_LETTER_TYPE {
            return dead_letter::object_key(&config.layout, &ledger.partition_id(partition), first_offset, id_suffix);
        }
        let file_type = &*self.file_types[object.file_type as usize];
        config.format.object_key(&ledger.topic, partition, &object.folder, first_offset.0, id_suffix, file_type)
    }

    /// The partition's records that are not to be decoded, in order.
    fn listed(&self, partition: i32) -> Vec<Offset> {
        match &self.plan {
            Some(plan) => plan.entry.contents.range(partition).map_or(Vec::new(), |range| range.listed.clone()),
            None => self.config.listed(&self.ledger.partition_id(partition)).collect(),
        }
    }

    /// Changes an object, and keeps the running footprint true.
    fn change<T>(&mut self, index: usize, change: impl FnOnce(&mut Object, &mut SpoolSegment) -> T) -> T {
        let object = &mut self.objects[index];
        let before = object.footprint();
        let result = change(object, &mut self.segment);
        self.footprint.replace(before, object.footprint());
        result
    }
}

/// Serialises as the `objects` of a ledger entry, without first copying them into a list.
pub struct DeclaredObjects<'a>(pub Option<&'a Buffer>);

impl Serialize for DeclaredObjects<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().flat_map(|buffer| {
            buffer.objects.iter().map(|object| DeclaredObject {
                key: buffer.key(object).into(),
                folder: object.folder.clone(),
                schema: buffer.schema(object.file_type).into(),
                partition: buffer.ledger.partition.is_none().then_some(object.partition),
                first_offset: object.first_offset,
                records: object.records,
                hash: Some(object.hash),
            })
        }))
    }
}

pub struct Job {
    pub buffer: Box<Buffer>,
    pub task: Task,
}

pub enum Task {
    /// Decode, route and buffer records. A partition has at most one run.
    Collect { runs: Vec<Run>, threads: usize },
    /// Wait for the blocks that are pending.
    Join,
    /// Move what can be moved to the spool.
    Spill,
    /// Cut off whole parts; or, if `publish`, end the objects and hand them over. Gives at least one upload.
    Upload { publish: bool, most_bytes: usize, most_requests: usize, threads: usize },
}

pub struct JobOutput {
    pub buffer: Box<Buffer>,
    pub outcome: Outcome,
}

pub enum Outcome {
    Collected(Collected),
    Spilled(Result<(), SpillError>),
    Uploads(Vec<Upload>),
}

pub enum SpillError {
    Full,
    Failed(Fault),
}

impl Job {
    /// After an error the buffer is gone, and its records must be read again.
    pub fn run(self) -> Result<JobOutput, Fault> {
        let Self { mut buffer, task } = self;
        let outcome = match task {
            Task::Collect { runs, threads } => Outcome::Collected(buffer.collect(runs, threads)?),
            Task::Spill => Outcome::Spilled(buffer.spill()),
            Task::Join => {
                let full = buffer.join_all_blocks()?;
                Outcome::Collected(Collected { runs: Vec::new(), full, largest_row_bytes: 0 })
            }
            Task::Upload { publish, most_bytes, most_requests, threads } => {
                Outcome::Uploads(buffer.uploads(publish, most_bytes, most_requests, threads)?)
            }
        };
        Ok(JobOutput { buffer, outcome })
    }
}
