//! When an object's rows become a block, and how blocks share a job's threads.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use s3sink_api::spec::Compression;
use s3sink_format::parallel;
use s3sink_ledger::Fault;

use super::object::{DetachedBlock, Object};
use super::{Buffer, PIECES_PER_THREAD};
use crate::flush::FlushReason;

/// S3 takes 10,000 parts; the rest is room for the last block.
const MAX_PARTS: u64 = 9_900;
/// An object closes once it is within this fraction of `flush.objectSize`, so that its last blocks are not tiny.
pub const SIZE_MARGIN: u64 = 50;

impl Buffer {
    /// Whether the object's block of rows is left for the next job, which encodes it beside its own work.
    #[cold]
    pub(super) fn defer_block(&mut self, index: usize, threads: usize) -> bool {
        let (object, piece_bytes) = (&self.objects[index], self.config.limits.piece_bytes);
        let may_wait = threads > 1
            && self.config.layout.compression != Compression::None
            && self.file_types[object.file_type as usize].block_bytes() <= piece_bytes
            && object.rows.is_in_memory()
            && self.due_pieces.len() < PIECES_PER_THREAD * threads
            && self.detached_bytes + object.encode_at + piece_bytes <= self.largest_block_bytes(object);
        if may_wait {
            self.due_pieces.push(index);
            self.objects[index].encode_at += piece_bytes;
        }
        may_wait
    }

    /// Takes out the deferred blocks, once there is a piece for each thread. Each has its object's index.
    pub(super) fn detach_blocks(&mut self, threads: usize) -> Result<Vec<(usize, DetachedBlock)>, Fault> {
        // What was spilled meanwhile is read back a piece at a time, when its next block is due.
        self.due_pieces.retain(|&index| self.objects[index].rows.is_in_memory());
        if threads == 1 || self.due_pieces.len() < threads {
            return Ok(Vec::new());
        }
        let (indexes, piece_bytes) = (BTreeSet::from_iter(self.due_pieces.drain(..)), self.config.limits.piece_bytes);
        let detach = |index: usize| {
            let object = &self.objects[index];
            let left_bytes = self.largest_block_bytes(object).saturating_sub(object.rows.total_bytes());
            self.detached_bytes += object.rows.total_bytes();
            self.objects[index].encode_at = self.next_block_bytes(object).min(left_bytes);
            let file_type = self.file_types[self.objects[index].file_type as usize].clone();
            Ok((index, self.change(index, |object, segment| object.detach_block(&*file_type, segment, piece_bytes))?))
        };
        indexes.into_iter().map(detach).collect()
    }

    /// Gives the reason if the batch is full after that.
    pub(super) fn attach_blocks(&mut self, blocks: Vec<(usize, DetachedBlock)>) -> Option<FlushReason> {
        self.detached_bytes = 0;
        blocks.into_iter().fold(None, |full, (index, block)| {
            let waiting_bytes = self.objects[index].waiting_bytes();
            self.change(index, |object, _| object.attach_block(block));
            self.on_encoded(index, waiting_bytes).or(full)
        })
    }

    /// Gives the reason if the batch is full after that.
    #[cold]
    pub(super) fn encode_block(&mut self, index: usize, threads: usize) -> Result<Option<FlushReason>, Fault> {
        self.due_pieces.retain(|&other| other != index);
        let waiting_bytes = self.objects[index].waiting_bytes();
        self.encode(&[(index, threads)], threads, false)?;
        self.objects[index].encode_at = self.next_block_bytes(&self.objects[index]);
        Ok(self.on_encoded(index, waiting_bytes))
    }

    fn on_encoded(&mut self, index: usize, waiting_bytes_before: usize) -> Option<FlushReason> {
        let (part_bytes, target_bytes) = (self.config.limits.part_bytes, self.config.flush.object_bytes);
        let object = &self.objects[index];
        if waiting_bytes_before < part_bytes && object.waiting_bytes() >= part_bytes {
            self.full_parts.push_back(index as u32);
        }
        let stored_bytes = object.encoded.as_ref().map_or(0, |encoded| encoded.stored_bytes);
        if stored_bytes >= target_bytes - target_bytes / SIZE_MARGIN {
            Some(FlushReason::Size)
        } else {
            (stored_bytes >= MAX_PARTS * part_bytes as u64).then_some(FlushReason::Limit)
        }
    }

    /// Encodes the rows of several objects side by side. `shares` has their indexes in order, each with the threads
    /// that it may use by itself.
    pub(super) fn encode(&mut self, shares: &[(usize, usize)], threads: usize, last: bool) -> Result<(), Fault> {
        let raw_bytes = shares.iter().map(|&(index, _)| self.objects[index].rows.total_bytes()).sum();
        let (mut rest, mut passed) = (self.objects.iter_mut(), 0);
        let objects = shares.iter().map(|&(index, own_threads)| {
            let object = rest.nth(index - passed).expect("the indexes ascend");
            passed = index + 1;
            (object, own_threads)
        });
        let (segment, piece_bytes) = (Mutex::new(&mut self.segment), self.config.limits.piece_bytes);
        let changes = parallel::map(parallel::threads_for(raw_bytes, threads), objects, |(object, own_threads)| {
            let before = object.footprint();
            object.encode(&*self.file_types[object.file_type as usize], &segment, piece_bytes, own_threads, last)?;
            Ok((before, object.footprint()))
        });
        changes.into_iter().try_for_each(|change| change.map(|(before, after)| self.footprint.replace(before, after)))
    }

    pub(super) fn next_block_bytes(&self, object: &Object) -> usize {
        self.file_types[object.file_type as usize].block_bytes().min(self.largest_block_bytes(object))
    }

    /// What memory allows, or the raw bytes that should bring the object to `flush.objectSize` at its ratio so far.
    fn largest_block_bytes(&self, object: &Object) -> usize {
        let (raw_bytes, stored_bytes) =
            object.encoded.as_ref().map_or((0, 0), |encoded| (encoded.raw_bytes, encoded.stored_bytes));
        let ratio = if stored_bytes == 0 { 1.0 } else { raw_bytes as f64 / stored_bytes as f64 };
        let missing_bytes = self.config.flush.object_bytes.saturating_sub(stored_bytes);
        self.config.limits.block_bytes.min((missing_bytes as f64 * ratio) as usize)
    }
}
