//! The raw rows of one object: in memory, or in a chain of runs on the spool.

use std::io;

use parking_lot::Mutex;

use super::spool::{Span, SpoolSegment, corrupt};

/// Each spooled run follows a header: the previous header's address, then the run's length, row count and checksum.
/// So an object costs the same memory however often it is spilled.
const HEADER_BYTES: usize = 20;
const NO_RUN: u64 = u64::MAX;

pub struct Rows {
    /// The newest rows.
    tail: Vec<u8>,
    tail_count: u32,
    /// Older full pieces, which only formats with large blocks have.
    #[expect(clippy::box_collection, reason = "a batch may have 100,000 objects, and few of them use this")]
    pieces: Option<Box<Vec<Piece>>>,
    last_run: u64,
    total_bytes: usize,
    /// It has filled a piece since it was last spilled. So the next gets its whole room at once, and is not copied as it grows.
    is_busy: bool,
}

struct Piece {
    bytes: Vec<u8>,
    count: u32,
}

struct Run {
    span: Span,
    count: u32,
    header: [u8; HEADER_BYTES],
}

impl Default for Rows {
    fn default() -> Self {
        Self { tail: Vec::new(), tail_count: 0, pieces: None, last_run: NO_RUN, total_bytes: 0, is_busy: false }
    }
}

impl Rows {
    pub fn total_bytes(&self) -> usize {
        self.total_bytes
    }

    pub fn memory_bytes(&self) -> usize {
        self.tail.capacity() + self.pieces().map(|piece| piece.bytes.capacity()).sum::<usize>()
    }

    pub fn is_in_memory(&self) -> bool {
        self.last_run == NO_RUN
    }

    /// Returns by how much the memory grew.
    #[inline]
    pub fn push(&mut self, parts: [&[u8]; 2], piece_bytes: usize) -> usize {
        let length = parts[0].len() + parts[1].len();
        let has_room = self.tail.capacity() - self.tail.len() >= length;
        let grown = if has_room { 0 } else { self.make_room(length, piece_bytes) };
        self.tail.extend_from_slice(parts[0]);
        self.tail.extend_from_slice(parts[1]);
        self.tail_count += 1;
        self.total_bytes += length;
        grown
    }

    #[cold]
    fn make_room(&mut self, length: usize, piece_bytes: usize) -> usize {
        if self.tail.len() + length > piece_bytes && self.tail_count > 0 {
            let piece = self.take_tail();
            self.pieces.get_or_insert_default().push(piece);
            self.is_busy = true;
        }
        let before = self.tail.capacity();
        let capacity =
            if self.is_busy { piece_bytes } else { (2 * before).min(piece_bytes) }.max(self.tail.len() + length);
        self.tail.reserve_exact(capacity - self.tail.len());
        self.tail.capacity() - before
    }

    /// Copies the rows in memory to `staging`, which is bound for `address` on the segment.
    /// Nothing changes until the returned link is given to [`Self::confirm_spill`].
    pub fn stage(&self, address: u64, staging: &mut Vec<u8>, most_bytes: usize) -> Staged {
        let mut staged = Staged { last_run: self.last_run, pieces: 0 };
        let tail = (self.tail_count > 0).then_some((&self.tail, self.tail_count));
        for (bytes, count) in self.pieces().map(|piece| (&piece.bytes, piece.count)).chain(tail) {
            let start = staging.len();
            staging.extend_from_slice(&staged.last_run.to_le_bytes());
            staging.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            staging.extend_from_slice(&count.to_le_bytes());
            let checksum = checksum(&staging[start..], bytes);
            staging.extend_from_slice(&checksum.to_le_bytes());
            staging.extend_from_slice(bytes);
            staged = Staged { last_run: address + start as u64, pieces: staged.pieces + 1 };
            if staging.len() >= most_bytes {
                break;
            }
        }
        staged
    }

    /// Returns the memory freed.
    pub fn confirm_spill(&mut self, staged: Staged) -> usize {
        let before = self.memory_bytes();
        (self.last_run, self.is_busy) = (staged.last_run, false);
        match &mut self.pieces {
            Some(pieces) if staged.pieces <= pieces.len() => drop(pieces.drain(..staged.pieces)),
            _ => {
                self.pieces = None;
                self.take_tail();
            }
        }
        before - self.memory_bytes()
    }

    /// Gives up every row, oldest first, in pieces of about `piece_bytes` with their row counts.
    pub fn drain(
        &mut self,
        segment: &Mutex<&mut SpoolSegment>,
        piece_bytes: usize,
        mut consume: impl FnMut(Vec<u8>, u64) -> io::Result<()>,
    ) -> Result<(), DrainError> {
        let mut rows = std::mem::take(self);
        self.is_busy = rows.last_run == NO_RUN && rows.total_bytes > piece_bytes / 2;
        let mut left_bytes = rows.total_bytes;
        let mut joined = Piece { bytes: Vec::new(), count: 0 };
        let mut emit = |piece: Piece| consume(piece.bytes, piece.count.into()).map_err(DrainError::Consumer);

        for run in rows.runs(segment).map_err(DrainError::Spool)?.into_iter().rev() {
            let length = run.span.length as usize;
            if joined.count > 0 && joined.bytes.len() + length > piece_bytes {
                emit(std::mem::replace(&mut joined, Piece { bytes: Vec::new(), count: 0 }))?;
            }
            if joined.count == 0 {
                joined.bytes.reserve_exact(left_bytes.min(piece_bytes.max(length)));
            }
            run.read(segment, &mut joined.bytes).map_err(DrainError::Spool)?;
            joined.count += run.count;
            left_bytes = left_bytes.saturating_sub(length);
        }
        let tail = rows.take_tail();
        for piece in rows.pieces.into_iter().flat_map(|pieces| *pieces).chain([tail]) {
            if joined.count == 0 {
                joined = piece;
            } else if joined.bytes.len() + piece.bytes.len() <= piece_bytes {
                joined.bytes.extend_from_slice(&piece.bytes);
                joined.count += piece.count;
            } else {
                emit(std::mem::replace(&mut joined, piece))?;
            }
        }
        if joined.count > 0 { emit(joined) } else { Ok(()) }
    }

    /// The spooled runs, newest first.
    fn runs(&self, segment: &Mutex<&mut SpoolSegment>) -> io::Result<Vec<Run>> {
        let mut runs = Vec::new();
        let mut address = self.last_run;
        let mut bytes = Vec::new();
        while address != NO_RUN {
            bytes.clear();
            segment.lock().take(Span { address, length: HEADER_BYTES as u32 }, &mut bytes)?;
            let header: [u8; HEADER_BYTES] = bytes[..].try_into().map_err(|_| corrupt())?;
            let previous = u64::from(word(&header, 0)) | u64::from(word(&header, 4)) << 32;
            let span = Span { address: address + HEADER_BYTES as u64, length: word(&header, 8) };
            if (previous >= address && previous != NO_RUN) || span.length as usize > self.total_bytes {
                return Err(corrupt());
            }
            runs.push(Run { span, count: word(&header, 12), header });
            address = previous;
        }
        Ok(runs)
    }

    fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.pieces.iter().flat_map(|pieces| pieces.iter())
    }

    fn take_tail(&mut self) -> Piece {
        Piece { bytes: std::mem::take(&mut self.tail), count: std::mem::take(&mut self.tail_count) }
    }
}

pub struct Staged {
    last_run: u64,
    pieces: usize,
}

pub enum DrainError {
    Spool(io::Error),
    Consumer(io::Error),
}

impl Run {
    fn read(&self, segment: &Mutex<&mut SpoolSegment>, out: &mut Vec<u8>) -> io::Result<()> {
        let start = out.len();
        segment.lock().take(self.span, out)?;
        if checksum(&self.header[..16], &out[start..]) == word(&self.header, 16) { Ok(()) } else { Err(corrupt()) }
    }
}

fn word(header: &[u8; HEADER_BYTES], at: usize) -> u32 {
    u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]])
}

fn checksum(header: &[u8], rows: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(rows);
    hasher.finalize()
}
