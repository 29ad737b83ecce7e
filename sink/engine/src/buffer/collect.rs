//! A job that takes runs of records into a batch, until they end or the job has added all that it may.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use s3sink_api::report::Reason;
use s3sink_format::Decoder;
use s3sink_format::record::Chunk;
use s3sink_ledger::{Fault, Offset};

use super::ahead::Ahead;
use super::dead_letter::DeadLetters;
use super::place::{Cursor, Halt, Refusal};
use super::{Buffer, PIECES_PER_THREAD};
use crate::flush::FlushReason;

/// Consecutive records of one partition. Those before `from` are passed over.
pub struct Run {
    pub partition: i32,
    pub chunks: VecDeque<Chunk>,
    pub from: Offset,
}

pub struct Collected {
    /// One for each run, in their order, also for those that were not begun.
    pub runs: Vec<RunEnd>,
    /// The batch must take no more records.
    pub full: Option<FlushReason>,
    pub largest_row_bytes: usize,
}

pub struct RunEnd {
    pub partition: i32,
    /// The next offset to collect.
    pub position: Offset,
    /// The records that were not collected.
    pub rest: VecDeque<Chunk>,
    pub halt: Option<Halt>,
    pub forward: Option<DeadLetters>,
}

impl Buffer {
    pub fn collect(&mut self, runs: Vec<Run>, threads: usize) -> Result<Collected, Fault> {
        // Other batches may have grown since the last job.
        let full = self.join_blocks(usize::MAX, self.room_bytes)?;
        let entry = self.plan.as_ref().map(|plan| plan.entry.clone());
        let (mut ahead, file_types_ahead) = self.decode_ahead(&runs, threads.saturating_sub(self.pending.helpers()));
        let (config, partition) =
            (self.config.clone(), self.ledger.partition_id(runs.first().map_or(0, |run| run.partition)));
        let clock_ms = self.clock_ms;
        let new_decoder = || config.format.decoder(&partition.topic, partition.index, clock_ms);
        let mut decoder = new_decoder();
        let mut cursor = Cursor {
            last_object: 0,
            full,
            most_bytes: self.footprint.total() + PIECES_PER_THREAD * threads * config.limits.piece_bytes,
            has_room: full.is_none(),
            run: 0,
            partition: partition.clone(),
            range: None,
            position: Offset::ZERO,
            is_decoding: false,
            listed: Vec::new(),
            forward: None,
            threads,
            file_types_ahead: &file_types_ahead,
            largest_row_bytes: 0,
        };
        let mut ends = Vec::with_capacity(runs.len());
        for Run { partition, mut chunks, from } in runs {
            (cursor.run, cursor.partition.index, cursor.position) = (ends.len(), partition, from);
            cursor.range = entry.as_ref().and_then(|entry| entry.contents.range(partition));
            cursor.listed = self.listed(partition);
            let take_all = || self.take_all(&mut chunks, &mut ahead, &mut decoder, &mut cursor);
            let halt = catch_unwind(AssertUnwindSafe(take_all)).unwrap_or_else(|_| {
                let message = format!(
                    "the record at offset {} of {} set off a bug; please report it with the worker's log, \
                         and list the record in errors.skip to go on",
                    cursor.position, cursor.partition
                );
                let fault = Fault::new(Reason::EncodingFailed, message);
                decoder = new_decoder();
                // A replay needs every one of its ranges.
                if std::mem::take(&mut cursor.is_decoding) && self.plan.is_none() {
                    Ok(Some(Halt::Failed(fault)))
                } else {
                    Err(fault)
                }
            })?;
            let (position, forward) = (cursor.position, cursor.forward.take());
            ends.push(RunEnd { partition, position, rest: chunks, halt, forward });
        }
        let full = cursor.full.filter(|_| self.plan.is_none());
        Ok(Collected { runs: ends, full, largest_row_bytes: cursor.largest_row_bytes })
    }

    fn take_all(
        &mut self,
        chunks: &mut VecDeque<Chunk>,
        ahead: &mut Ahead,
        decoder: &mut Decoder<'_>,
        cursor: &mut Cursor,
    ) -> Result<Option<Halt>, Fault> {
        if !cursor.has_room {
            return Ok(None);
        }
        decoder.turn_to(cursor.partition.index);
        let large_bytes = self.config.limits.large_bytes;
        let mut halt = None;

        while let Some(chunk) = chunks.front_mut().filter(|_| halt.is_none() && cursor.has_room) {
            let mut records = chunk.records();
            let mut unread_bytes = records.remaining_bytes();
            while let Some(record) = records.next() {
                if Offset(record.offset) >= cursor.position {
                    cursor.position = Offset(record.offset);
                    if let Some(refusal) = self.take(&record, ahead, decoder, cursor)? {
                        match refusal {
                            Refusal::Halt(cause) => halt = Some(cause),
                            Refusal::BeyondTimeSpan => {
                                (cursor.full, cursor.has_room) = (Some(FlushReason::TimeSpan), false);
                            }
                        }
                        break;
                    }
                    cursor.position = cursor.position.next();
                }
                unread_bytes = records.remaining_bytes();
                cursor.has_room = (cursor.full.is_none() || self.plan.is_some())
                    && self.footprint.total() < cursor.most_bytes
                    && cursor.largest_row_bytes < large_bytes;
                if !cursor.has_room {
                    break;
                }
            }
            chunk.keep_last(unread_bytes);
            if chunk.is_empty() {
                chunks.pop_front();
            }
        }
        Ok(halt)
    }
}
