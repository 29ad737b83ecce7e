//! The contents of a batch, and the work on them that the CPU pool does.
//!
//! A [`Buffer`] belongs to the engine or to one [`Job`], never both, so results apply in offset order without locks.

mod blocks;
mod collect;
mod dead_letter;
mod object;
mod pinned;
mod rows;
mod spill;
mod spool;
#[cfg(test)]
mod tests;
mod upload;

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashTable;
use s3sink_api::layout::Layout;
use s3sink_api::spec::OnBadRecord;
use serde::{Serialize, Serializer};

pub use self::collect::{Collected, FlushReason, Halt};
pub use self::dead_letter::{DEAD_LETTER_SCHEMA, DeadLetters, Rejection};
pub use self::object::Footprint;
use self::object::Object;
pub use self::pinned::Pinned;
#[cfg(test)]
pub use self::spool::Disk;
pub use self::spool::Spool;
use self::spool::Tape;
pub use self::upload::{Upload, UploadKind};
use crate::engine::PartitionId;
use crate::engine::ledger::DeclaredObject;
use crate::fault::Fault;
use crate::format::{Format, Shape};
use crate::limits::Limits;
use crate::record::Chunk;

/// All that a job needs to know about the sink.
pub struct Rules {
    pub layout: Layout,
    pub format: Format,
    pub limits: Limits,
    pub spool: Arc<Spool>,
    pub max_records: u64,
    pub max_object_bytes: u64,
    pub max_time_span_ms: Option<i64>,
    /// `errors.skip`, sorted.
    pub dead_letter_offsets: Vec<(PartitionId, i64)>,
    pub forwards_dead_letters: bool,
}

impl Rules {
    /// Parsing headers costs the Kafka client an allocation for each record, so it is done only when they are used.
    pub fn needs_headers(&self) -> bool {
        self.format.reads_headers()
            || self.layout.on_bad_record == OnBadRecord::DeadLetter
            || !self.dead_letter_offsets.is_empty()
    }
}

pub struct Buffer {
    rules: Arc<Rules>,
    partition: PartitionId,
    id_suffix: Arc<str>,
    clock_ms: i64,
    /// What a replay must reproduce.
    pinned: Option<Pinned>,
    /// In the order of their first records.
    objects: Vec<Object>,
    /// Finds an object by folder and shape.
    index: HashTable<u32>,
    hasher: hashbrown::DefaultHashBuilder,
    /// The first is the dead-letter object's.
    shapes: Vec<Arc<dyn Shape>>,
    tape: Tape,
    /// Of the objects and their shapes alone.
    footprint: Footprint,
    /// Objects that have a whole part waiting.
    full_parts: VecDeque<u32>,
    /// How many objects have been handed over whole.
    published: usize,
    first_time_ms: Option<i64>,
    dead_letters: Vec<i64>,
    largest_object_bytes: usize,
    entry_bytes: usize,
    counts: Counts,
}

const DEAD_LETTER_SHAPE: u32 = 0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub records: u64,
    pub dead_letters: u64,
    pub skipped: u64,
    pub tombstones: u64,
    pub with_undeclared_fields: u64,
    /// In a replay, records that belong to no declared object.
    pub strays: u64,
}

/// What the engine knows of a buffer, also while a job has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Summary {
    pub footprint: Footprint,
    pub spooled_bytes: usize,
    pub objects: usize,
    pub unpublished_objects: usize,
    pub has_full_part: bool,
    /// The memory of the whole parts that wait for their upload.
    pub full_part_bytes: usize,
    /// About the size of the largest object, as raw rows and waiting blocks.
    pub largest_object_bytes: usize,
    /// At least the size of its ledger entry.
    pub entry_bytes: usize,
    pub counts: Counts,
}

impl Buffer {
    pub fn new(
        rules: Arc<Rules>,
        partition: PartitionId,
        id_suffix: Arc<str>,
        clock_ms: i64,
        pinned: Option<Pinned>,
    ) -> Self {
        Self {
            tape: Tape::new(rules.spool.clone()),
            rules,
            partition,
            id_suffix,
            clock_ms,
            pinned,
            objects: Vec::new(),
            index: HashTable::new(),
            hasher: hashbrown::DefaultHashBuilder::default(),
            shapes: vec![crate::format::plain_lines()],
            footprint: Footprint::default(),
            full_parts: VecDeque::new(),
            published: 0,
            first_time_ms: None,
            dead_letters: Vec::new(),
            largest_object_bytes: 0,
            entry_bytes: 0,
            counts: Counts::default(),
        }
    }

    pub fn summary(&self) -> Summary {
        let mut footprint = self.footprint;
        footprint.fixed_bytes += self.objects.capacity() * size_of::<Object>()
            + self.index.allocation_size()
            + self.dead_letters.capacity() * size_of::<i64>()
            + self.tape.memory_bytes();
        let in_whole_parts = |&index: &u32| {
            let encoded = self.objects[index as usize].encoded.as_ref();
            encoded.map_or(0, |encoded| encoded.blocks.memory_bytes_in_whole_parts(self.rules.limits.part_bytes))
        };
        Summary {
            footprint,
            full_part_bytes: self.full_parts.iter().map(in_whole_parts).sum(),
            spooled_bytes: self.tape.unread_bytes(),
            objects: self.objects.len(),
            unpublished_objects: self.objects.len() - self.published,
            has_full_part: !self.full_parts.is_empty(),
            largest_object_bytes: self.largest_object_bytes,
            entry_bytes: self.entry_bytes,
            counts: self.counts,
        }
    }

    pub fn dead_letters(&self) -> &[i64] {
        &self.dead_letters
    }

    /// Serialises as the `objects` of a ledger entry.
    pub fn declared_objects(&self) -> impl Serialize {
        struct Declared<'a>(&'a Buffer);
        impl Serialize for Declared<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_seq(self.0.objects.iter().map(|object| DeclaredObject {
                    key: self.0.key(object).into(),
                    folder: object.folder.clone(),
                    schema: self.0.schema(object.shape).into(),
                    first_offset: object.first_offset,
                    records: object.records,
                }))
            }
        }
        Declared(self)
    }

    /// For a replay: each object's index in the entry, and the records found for it.
    pub fn replayed_objects(&self) -> impl Iterator<Item = (usize, u64)> {
        self.objects.iter().filter_map(|object| {
            Some((self.pinned.as_ref()?.find(&object.folder, self.schema(object.shape))?, object.records))
        })
    }

    fn schema(&self, shape: u32) -> &str {
        if shape == DEAD_LETTER_SHAPE { DEAD_LETTER_SCHEMA } else { self.shapes[shape as usize].id() }
    }

    fn key(&self, object: &Object) -> String {
        let pinned_key = self.pinned.as_ref().and_then(|pinned| pinned.key(&object.folder, self.schema(object.shape)));
        if let Some(key) = pinned_key {
            return key.to_owned();
        }
        let Self { partition, id_suffix, .. } = self;
        if object.shape == DEAD_LETTER_SHAPE {
            return dead_letter::object_key(&self.rules.layout, partition, object.first_offset, id_suffix);
        }
        let shape = &*self.shapes[object.shape as usize];
        let format = &self.rules.format;
        format.object_key(&partition.topic, partition.index, &object.folder, object.first_offset, id_suffix, shape)
    }

    /// Changes an object, and keeps the running footprint true.
    fn change<T>(&mut self, index: usize, change: impl FnOnce(&mut Object, &dyn Shape, &mut Tape) -> T) -> T {
        let object = &mut self.objects[index];
        let before = object.footprint();
        let result = change(object, &*self.shapes[object.shape as usize], &mut self.tape);
        self.footprint.replace(before, object.footprint());
        result
    }
}

pub struct Job {
    pub buffer: Box<Buffer>,
    pub task: Task,
}

pub enum Task {
    /// Decode, route and buffer the records from offset `from` on.
    Collect { chunks: VecDeque<Chunk>, from: i64 },
    /// Move what can be moved to the spool.
    Spill,
    /// Cut off whole parts; or, if `publish`, end the objects and hand them over. Gives at least one upload.
    Upload { publish: bool, most_bytes: usize, most_requests: usize },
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
            Task::Collect { chunks, from } => Outcome::Collected(buffer.collect(chunks, from)?),
            Task::Spill => Outcome::Spilled(buffer.spill()),
            Task::Upload { publish, most_bytes, most_requests } => {
                Outcome::Uploads(buffer.uploads(publish, most_bytes, most_requests)?)
            }
        };
        Ok(JobOutput { buffer, outcome })
    }
}
