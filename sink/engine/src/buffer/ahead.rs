//! Decoding a job's records on several threads, before one thread takes them in order.
//!
//! This only saves time. It keeps the verdicts of plain stored records, and leaves all others to be decoded again in
//! their turn: bad ones, those that wait for a schema or set off a panic, and those for which there is no room. So
//! every limit, count and fault is the same as on one thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use s3sink_api::spec::{InputFormat, OutputFormat};
use s3sink_format::record::{Chunk, Record, Records};
use s3sink_format::{Decoder, FileType, Row, Verdict, parallel};
use s3sink_ledger::Offset;

use super::{Buffer, PIECES_PER_THREAD, Run};

/// Short slices let the threads end together.
const SLICES_PER_PIECE: usize = 8;

/// The verdicts that are not taken yet.
#[derive(Default)]
pub struct Ahead {
    slices: VecDeque<Decoded>,
}

/// Consecutive records of one run.
struct Slice<'a> {
    run: usize,
    records: Records<'a>,
    count: usize,
    bytes: usize,
    from: Offset,
}

#[derive(Default)]
struct Decoded {
    run: usize,
    records: VecDeque<Stored>,
    rows: VecDeque<StoredRow>,
    /// The rows that are no part of their record's value.
    bytes: Vec<u8>,
    folders: String,
    /// Where its own begin among those of all slices.
    first_file_type: usize,
}

struct Stored {
    offset: i64,
    time_ms: Option<i64>,
    folder: Range<u32>,
    has_row: [bool; 3],
    left_out_fields: bool,
}

struct StoredRow {
    file_type: u32,
    /// The first part lies in the record's value, and was not copied.
    is_in_value: bool,
    parts: [Range<u32>; 2],
}

/// A slice while it is decoded.
struct Decoding<'a> {
    buffer: &'a Buffer,
    decoded: Decoded,
    file_types: Vec<Arc<dyn FileType>>,
    /// Of those that the batch has not paid for.
    file_type_bytes: usize,
    most_bytes: usize,
}

impl Buffer {
    /// Also returns the file types that the verdicts refer to.
    pub(super) fn decode_ahead(&self, runs: &[Run], threads: usize) -> (Ahead, Vec<Arc<dyn FileType>>) {
        let (layout, limits) = (&self.config.layout, &self.config.limits);
        let chunks = || runs.iter().flat_map(|run| &run.chunks);
        let input_bytes: usize = chunks().map(|chunk| chunk.records().remaining_bytes()).sum();
        let slice_bytes = limits.piece_bytes / SLICES_PER_PIECE;
        let is_copied = layout.value_format == InputFormat::Bytes && layout.format == OutputFormat::Bytes;
        let has_large = || chunks().map(Chunk::memory_bytes).any(|bytes| bytes >= limits.large_bytes);
        if threads <= 1 || input_bytes <= slice_bytes || is_copied || has_large() {
            return Default::default();
        }

        let room_bytes = PIECES_PER_THREAD * threads * limits.piece_bytes;
        let most_records = self.config.flush.records.saturating_sub(self.counts.records);
        let is_over = &AtomicBool::new(false);
        let slices = slices(runs, slice_bytes, most_records).take_while(|_| !is_over.load(Relaxed));
        let decoded = parallel::map_with(parallel::threads_for(input_bytes, threads), slices, || {
            let mut decoder = self.config.format.decoder(&self.ledger.topic, runs[0].partition, self.clock_ms);
            move |slice: Slice<'_>| {
                let mut decoding = Decoding {
                    buffer: self,
                    decoded: Decoded { run: slice.run, bytes: Vec::with_capacity(slice.bytes), ..Decoded::default() },
                    file_types: Vec::new(),
                    file_type_bytes: 0,
                    most_bytes: room_bytes * slice.bytes / input_bytes,
                };
                let partition = runs[slice.run].partition;
                let goes_on = catch_unwind(AssertUnwindSafe(|| decoding.decode(slice, partition, &mut decoder)));
                if !goes_on.unwrap_or(false) {
                    is_over.store(true, Relaxed);
                }
                (decoding.decoded, decoding.file_types)
            }
        });

        let (mut ahead, mut file_types) = (Ahead::default(), Vec::new());
        for (slice, own_types) in decoded {
            ahead.slices.push_back(Decoded { first_file_type: file_types.len(), ..slice });
            file_types.extend(own_types);
        }
        (ahead, file_types)
    }
}

/// Cuts the runs into slices of about `slice_bytes`. The thread that asks for one finds its end.
fn slices(runs: &[Run], slice_bytes: usize, mut most_records: u64) -> impl Iterator<Item = Slice<'_>> + Send {
    let mut chunks = (runs.iter().enumerate())
        .flat_map(|(at, run)| run.chunks.iter().map(move |chunk| (at, chunk.records())))
        .peekable();
    let mut positions: Vec<_> = runs.iter().map(|run| run.from).collect();
    std::iter::from_fn(move || {
        while chunks.next_if(|(_, records)| records.remaining_bytes() == 0).is_some() {}
        let (run, records) = chunks.peek_mut().filter(|_| most_records > 0)?;
        records.prefetch(slice_bytes);
        let position = &mut positions[*run];
        let mut slice = Slice { run: *run, records: records.clone(), count: 0, bytes: 0, from: *position };
        while slice.bytes < slice_bytes
            && most_records > 0
            && let Some(record) = records.next()
        {
            if Offset(record.offset) >= *position {
                (*position, most_records) = (Offset(record.offset).next(), most_records - 1);
            }
            slice.count += 1;
            slice.bytes = slice.records.remaining_bytes() - records.remaining_bytes();
        }
        Some(slice)
    })
}

impl Decoding<'_> {
    /// Returns whether the job may get beyond this slice.
    fn decode(&mut self, slice: Slice<'_>, partition: i32, decoder: &mut Decoder<'_>) -> bool {
        let (listed, mut position) = (self.buffer.listed(partition), slice.from);
        decoder.turn_to(partition);
        self.decoded.records.reserve_exact(slice.count);
        self.decoded.rows.reserve_exact(slice.count);
        for record in slice.records.take(slice.count) {
            let offset = Offset(record.offset);
            if offset < position {
                continue;
            }
            position = offset.next();
            if listed.binary_search(&offset).is_ok() {
                continue;
            }
            let mut stored = match decoder.decode(&record) {
                Verdict::Store { folder, time_ms, rows } => match self.keep(&record, folder, time_ms, &rows) {
                    Ok(stored) => stored,
                    Err(row_bytes) => return row_bytes < self.buffer.config.limits.large_bytes,
                },
                Verdict::Wait(_) => break,
                Verdict::Bad(_) | Verdict::Tombstone => continue,
            };
            stored.left_out_fields = decoder.left_out_fields();
            if decoder.left_out_paths().is_empty() {
                self.decoded.records.push_back(stored);
            } else {
                // The job's own decoder names them.
                self.decoded.rows.truncate(self.decoded.rows.len() - stored.row_count());
            }
        }
        true
    }

    /// Gives the size of the rows if there is no room for them.
    #[inline]
    fn keep(
        &mut self,
        record: &Record<'_>,
        folder: &str,
        time_ms: Option<i64>,
        rows: &[Option<Row<'_>>; 3],
    ) -> Result<Stored, usize> {
        let row_bytes = rows.iter().flatten().map(|row| row.parts[0].len()).sum();
        for row in rows.iter().flatten() {
            let in_value = place_in(record.value.unwrap_or_default(), row.parts[0]);
            let copied_bytes = if in_value.is_some() { 0 } else { row.parts[0].len() };
            let file_type = self.file_type_number(row.shape);
            if self.file_type_bytes + self.decoded.memory_bytes() + copied_bytes > self.most_bytes {
                return Err(row_bytes);
            }
            let is_in_value = in_value.is_some();
            let first = in_value.unwrap_or_else(|| self.decoded.copy(row.parts[0]));
            let parts = [first, self.decoded.copy(row.parts[1])];
            self.decoded.rows.push_back(StoredRow { file_type, is_in_value, parts });
        }
        let folder = self.decoded.add_folder(folder);
        let has_row = rows.each_ref().map(Option::is_some);
        Ok(Stored { offset: record.offset, time_ms, folder, has_row, left_out_fields: false })
    }

    #[inline]
    fn file_type_number(&mut self, file_type: &Arc<dyn FileType>) -> u32 {
        let is_it = |other: &Arc<dyn FileType>| Arc::ptr_eq(other, file_type);
        self.file_types.iter().position(is_it).unwrap_or_else(|| {
            if !self.buffer.file_types.iter().any(is_it) {
                self.file_type_bytes += file_type.memory_bytes();
            }
            self.file_types.push(file_type.clone());
            self.file_types.len() - 1
        }) as u32
    }
}

/// Where `part` lies, if it is borrowed from `whole`.
#[inline]
fn place_in(whole: &[u8], part: &[u8]) -> Option<Range<u32>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (start + part.len() <= whole.len()).then(|| start as u32..(start + part.len()) as u32)
}

#[inline]
fn wide(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

impl Stored {
    #[inline]
    fn row_count(&self) -> usize {
        self.has_row.iter().filter(|&&has_row| has_row).count()
    }
}

impl Decoded {
    #[inline]
    fn memory_bytes(&self) -> usize {
        let lists_bytes = self.records.len() * size_of::<Stored>() + self.rows.len() * size_of::<StoredRow>();
        lists_bytes + self.bytes.len() + self.folders.len()
    }

    #[inline]
    fn copy(&mut self, bytes: &[u8]) -> Range<u32> {
        let start = self.bytes.len() as u32;
        self.bytes.extend_from_slice(bytes);
        start..self.bytes.len() as u32
    }

    #[inline]
    fn add_folder(&mut self, folder: &str) -> Range<u32> {
        if !self.folders.ends_with(folder) {
            self.folders.push_str(folder);
        }
        (self.folders.len() - folder.len()) as u32..self.folders.len() as u32
    }
}

impl Ahead {
    /// The verdict of the run's next record, and whether fields were left out of it. Slices that are passed are freed.
    #[inline]
    pub fn take<'a>(
        &'a mut self,
        run: usize,
        record: &Record<'a>,
        file_types: &'a [Arc<dyn FileType>],
    ) -> Option<(Verdict<'a>, bool)> {
        while self.slices.pop_front_if(|slice| slice.run < run || slice.records.is_empty()).is_some() {}
        let Decoded { records, rows, bytes, folders, first_file_type, .. } =
            self.slices.front_mut().filter(|slice| slice.run == run)?;
        let stored = records.pop_front_if(|stored| stored.offset == record.offset)?;
        let bytes = &bytes[..];
        let rows = stored.has_row.map(|has_row| {
            let StoredRow { file_type, is_in_value, parts } = rows.pop_front_if(|_| has_row)?;
            let source = if is_in_value { record.value.unwrap_or_default() } else { bytes };
            let parts = [&source[wide(&parts[0])], &bytes[wide(&parts[1])]];
            Some(Row { shape: &file_types[*first_file_type + file_type as usize], parts })
        });
        let folder = &folders[wide(&stored.folder)];
        Some((Verdict::Store { folder, time_ms: stored.time_ms, rows }, stored.left_out_fields))
    }
}
