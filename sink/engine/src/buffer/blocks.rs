//! The encoded bytes of one object that have not left yet.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;

use super::spool::{Span, SpoolSegment, corrupt};
use crate::limits::MIB;

#[derive(Default)]
pub struct Blocks {
    queue: VecDeque<Block>,
    waiting_bytes: usize,
    memory_bytes: usize,
}

enum Block {
    Memory(Bytes),
    Spooled { span: Span, checksum: u32 },
}

impl Blocks {
    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    /// What a spill would free.
    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// At least this much is freed by taking every whole part.
    pub fn memory_bytes_in_whole_parts(&self, part_bytes: usize) -> usize {
        self.memory_bytes.saturating_sub(self.waiting_bytes % part_bytes)
    }

    pub fn index_bytes(&self) -> usize {
        self.queue.capacity() * size_of::<Block>()
    }

    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() > 2 * MIB {
            // Each part that is cut from a block would keep all of it in memory.
            bytes.chunks(MIB).for_each(|piece| self.push(Bytes::copy_from_slice(piece)));
        } else if !bytes.is_empty() {
            self.waiting_bytes += bytes.len();
            self.memory_bytes += bytes.len();
            self.queue.push_back(Block::Memory(bytes));
        }
    }

    /// Stops at the first block that the segment refuses, and keeps that one.
    pub fn spill(&mut self, segment: &mut SpoolSegment) -> io::Result<()> {
        for block in &mut self.queue {
            if let Block::Memory(bytes) = block {
                let span = Span { address: segment.end(), length: bytes.len() as u32 };
                segment.append(bytes)?;
                self.memory_bytes -= bytes.len();
                *block = Block::Spooled { span, checksum: crc32fast::hash(bytes) };
            }
        }
        Ok(())
    }

    /// Takes exactly `wanted` bytes, or all that is left: some stores insist on parts of one size.
    pub fn take(&mut self, mut wanted: usize, segment: &mut SpoolSegment) -> io::Result<Vec<Bytes>> {
        let mut body = Vec::new();
        while wanted > 0 {
            let mut bytes = match self.queue.pop_front() {
                None => break,
                Some(Block::Memory(bytes)) => {
                    self.memory_bytes -= bytes.len();
                    bytes
                }
                Some(Block::Spooled { span, checksum }) => {
                    let mut bytes = Vec::new();
                    segment.take(span, &mut bytes)?;
                    if crc32fast::hash(&bytes) != checksum {
                        return Err(corrupt());
                    }
                    bytes.into()
                }
            };
            if bytes.len() > wanted {
                // A copy, so that a short remainder does not keep its whole block in memory.
                let rest = Bytes::copy_from_slice(&bytes.split_off(wanted));
                self.memory_bytes += rest.len();
                self.queue.push_front(Block::Memory(rest));
            }
            wanted -= bytes.len();
            self.waiting_bytes -= bytes.len();
            body.push(bytes);
        }
        Ok(body)
    }
}
