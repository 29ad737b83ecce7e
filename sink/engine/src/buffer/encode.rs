//! When an object's rows become a block, and how blocks share a job's threads.

use parking_lot::Mutex;
use s3sink_format::parallel;
use s3sink_ledger::Fault;

use super::Buffer;
use super::object::Object;
use crate::flush::FlushReason;

/// S3 takes 10,000 parts; the rest is room for the last block.
const MAX_PARTS: u64 = 9_900;
/// An object closes once it is within this fraction of `flush.objectSize`, so that its last blocks are not tiny.
pub const SIZE_MARGIN: u64 = 50;

impl Buffer {
    /// The object has a block of rows. Gives the reason if the batch is full after that.
    ///
    /// A block of one piece is work for one thread. So it waits, and grows, until there is a piece for each.
    #[cold]
    pub(super) fn on_block_due(
        &mut self,
        index: usize,
        is_large: bool,
        threads: usize,
    ) -> Result<Option<FlushReason>, Fault> {
        let (object, piece_bytes) = (&self.objects[index], self.config.limits.piece_bytes);
        let may_wait = !is_large
            && self.file_types[object.file_type as usize].block_bytes() <= piece_bytes
            && object.encode_at + piece_bytes <= self.largest_block_bytes(object);
        if !may_wait {
            self.due_pieces.retain(|&other| other != index);
            return self.encode_blocks(&[(index, threads)], threads);
        }
        self.due_pieces.push(index);
        if self.due_pieces.len() < threads {
            self.objects[index].encode_at += piece_bytes;
            return Ok(None);
        }
        let mut due = std::mem::take(&mut self.due_pieces);
        due.sort_unstable();
        let share = |own: &[usize]| (own[0], (own.len() * threads / due.len()).max(1));
        self.encode_blocks(&Vec::from_iter(due.chunk_by(usize::eq).map(share)), threads)
    }

    fn encode_blocks(&mut self, shares: &[(usize, usize)], threads: usize) -> Result<Option<FlushReason>, Fault> {
        let (part_bytes, target_bytes) = (self.config.limits.part_bytes, self.config.flush.object_bytes);
        let has_full_part = |object: &Object| object.waiting_bytes() >= part_bytes;
        let had_full_part: Vec<_> = shares.iter().map(|&(index, _)| has_full_part(&self.objects[index])).collect();
        self.encode(shares, threads, false)?;
        let mut full = None;
        for (&(index, _), had_full_part) in shares.iter().zip(had_full_part) {
            self.objects[index].encode_at = self.next_block_bytes(&self.objects[index]);
            let object = &self.objects[index];
            if !had_full_part && has_full_part(object) {
                self.full_parts.push_back(index as u32);
            }
            let stored_bytes = object.encoded.as_ref().map_or(0, |encoded| encoded.stored_bytes);
            if stored_bytes >= target_bytes - target_bytes / SIZE_MARGIN {
                full = Some(FlushReason::Size);
            } else if stored_bytes >= MAX_PARTS * part_bytes as u64 {
                full = Some(FlushReason::Limit);
            }
        }
        Ok(full)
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
