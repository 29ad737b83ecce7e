//! When an object's rows become a block, and how blocks share a job's threads.

use parking_lot::Mutex;
use s3sink_format::parallel;
use s3sink_ledger::Fault;

use super::Buffer;
use super::object::Object;
use super::pending::Receipt;
use crate::flush::FlushReason;

/// S3 takes 10,000 parts; the rest is room for the last block.
const MAX_PARTS: u64 = 9_900;
/// An object closes once it is within this fraction of `flush.objectSize`, so that its last blocks are not tiny.
pub const SIZE_MARGIN: u64 = 50;
/// So that the helpers have work while the batch is between two jobs.
const PENDING_PER_THREAD: usize = 2;

impl Buffer {
    /// Makes a block of the object's rows, or has so many helpers do that. Gives the reason if the batch is full.
    #[cold]
    pub(super) fn encode_block(
        &mut self,
        index: usize,
        threads: usize,
        helpers: usize,
    ) -> Result<Option<FlushReason>, Fault> {
        let block_bytes = self.objects[index].rows.total_bytes();
        // The next block has to fit too.
        let most_bytes = self.room_bytes.saturating_sub(block_bytes);
        if helpers > 0 && self.may_hand_over(index, most_bytes) && self.hand_over(index, helpers)? {
            return self.join_blocks(PENDING_PER_THREAD * threads, most_bytes);
        }
        let full = self.join_all_blocks()?;
        let waiting_bytes = self.objects[index].waiting_bytes();
        self.encode(&[(index, threads)], threads, false)?;
        self.objects[index].encode_at = self.next_block_bytes(&self.objects[index]);
        Ok(self.on_encoded(index, waiting_bytes).or(full))
    }

    fn may_hand_over(&self, index: usize, most_bytes: usize) -> bool {
        let object = &self.objects[index];
        let pending_bytes: usize = self.pending.receipts().map(|receipt| receipt.memory_bytes).sum();
        // An object's last blocks are sized by what those before them came to.
        let raw_bytes = self.pending_raw_bytes(index);
        let is_far_from_full = raw_bytes + 2 * object.encode_at <= self.missing_raw_bytes(object);
        // Or else rows that cease to compress would take it far past its size.
        let is_little_pending = raw_bytes as u64 <= self.config.flush.object_bytes / 4;
        self.plan.is_none()
            && is_far_from_full
            && is_little_pending
            && object.rows.is_in_memory()
            && self.footprint.total() - pending_bytes <= most_bytes
    }

    /// Returns whether the object's format has use for that.
    fn hand_over(&mut self, index: usize, helpers: usize) -> Result<bool, Fault> {
        let file_type = self.file_types[self.objects[index].file_type as usize].clone();
        let Some(fork) = self.change(index, |object, _| object.fork(&*file_type)) else { return Ok(false) };
        let (rows, piece_bytes) = (&self.objects[index].rows, self.config.limits.piece_bytes);
        let receipt = Receipt { object: index, raw_bytes: rows.total_bytes(), memory_bytes: rows.memory_bytes() };
        let pieces = self.change(index, |object, segment| object.take_rows(segment, piece_bytes))?;
        self.footprint.spillable_bytes += receipt.memory_bytes;
        self.pending.push(receipt, fork, pieces, helpers);
        let object = &self.objects[index];
        let object_bytes = object.waiting_bytes() + self.pending_raw_bytes(index) + object.encode_at;
        self.largest_object_bytes = self.largest_object_bytes.max(object_bytes);
        Ok(true)
    }

    fn pending_raw_bytes(&self, index: usize) -> usize {
        self.pending.receipts().filter(|receipt| receipt.object == index).map(|receipt| receipt.raw_bytes).sum()
    }

    pub(super) fn join_all_blocks(&mut self) -> Result<Option<FlushReason>, Fault> {
        self.join_blocks(0, 0)
    }

    /// Takes pending blocks back until no more than so many are left, and the batch takes no more memory than that.
    pub(super) fn join_blocks(&mut self, most_blocks: usize, most_bytes: usize) -> Result<Option<FlushReason>, Fault> {
        let mut full = None;
        while (self.pending.receipts().len() > most_blocks || self.footprint.total() > most_bytes)
            && let Some((Receipt { object: index, raw_bytes, memory_bytes }, fork)) = self.pending.pop()
        {
            let waiting_bytes = self.objects[index].waiting_bytes();
            self.footprint.spillable_bytes -= memory_bytes;
            self.change(index, |object, _| object.join(fork, raw_bytes))?;
            full = self.on_encoded(index, waiting_bytes).or(full);
        }
        Ok(full)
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
        let wanted_bytes = self.file_types[object.file_type as usize].block_bytes();
        wanted_bytes.min(self.config.limits.block_bytes).min(self.missing_raw_bytes(object))
    }

    /// What should bring the object to `flush.objectSize`, at its ratio so far.
    fn missing_raw_bytes(&self, object: &Object) -> usize {
        let (raw_bytes, stored_bytes) =
            object.encoded.as_ref().map_or((0, 0), |encoded| (encoded.raw_bytes, encoded.stored_bytes));
        let ratio = if stored_bytes == 0 { 1.0 } else { raw_bytes as f64 / stored_bytes as f64 };
        let missing_bytes = self.config.flush.object_bytes.saturating_sub(stored_bytes);
        (missing_bytes as f64 * ratio) as usize
    }
}
