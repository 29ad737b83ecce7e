//! A few records, and what Kafka's four codecs make of them.
//!
//! The sample holds at most 256 KiB and 4,096 records, and the codecs take about 3 MiB while they run.

use std::io::{self, Write};
use std::ops::Range;
use std::time::Instant;

use s3sink_api::report::{Sample, Trial};
use s3sink_format::record::Record;

const MOST_BYTES: usize = 256 << 10;
const MOST_RECORDS: usize = 4_096;
/// 16 KiB is the Java producer's default `batch.size`.
const BATCH_BYTES: [u64; 3] = [2 << 10, 4 << 10, 16 << 10];
/// What stands before the records of a batch, and is never compressed.
const BATCH_HEADER_BYTES: usize = 61;

type Codec = fn(&[u8]) -> io::Result<usize>;

/// With the Java producer's framing and default levels.
const CODECS: [(&str, Codec); 4] = [
    ("gzip", |batch| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        encoder.write_all(batch)?;
        Ok(encoder.finish()?.len())
    }),
    ("snappy", |batch| {
        let mut encoder = snap::raw::Encoder::new();
        batch.chunks(32 << 10).try_fold(16, |sum, block| Ok(sum + 4 + encoder.compress_vec(block)?.len()))
    }),
    ("lz4", |batch| {
        let block_bytes = |block: &[u8]| 4 + lz4_flex::block::compress(block).len().min(block.len());
        Ok(11 + batch.chunks(64 << 10).map(block_bytes).sum::<usize>())
    }),
    ("zstd", |batch| Ok(zstd::bulk::compress(batch, 3)?.len())),
];

pub struct RecordSample {
    pub topic: String,
    /// Each record's key, value and headers, as Kafka writes them.
    bodies: Vec<u8>,
    sampled: Vec<SampledRecord>,
    payload_bytes: usize,
    batches: usize,
    is_full: bool,
}

struct SampledRecord {
    partition: i32,
    timestamp_ms: i64,
    body: Range<usize>,
}

impl RecordSample {
    pub fn new(topic: String) -> Self {
        let bodies = Vec::with_capacity(MOST_BYTES);
        Self { topic, bodies, sampled: Vec::new(), payload_bytes: 0, batches: 0, is_full: false }
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    pub fn bytes(&self) -> usize {
        self.bodies.len()
    }

    pub fn push(&mut self, partition: i32, record: &Record<'_>, begins_batch: bool) {
        // A header's lengths take less in Kafka than they do in `size`.
        let room = MOST_BYTES.saturating_sub(self.bodies.len() + 16);
        self.is_full |= record.size() > room || self.sampled.len() == MOST_RECORDS;
        let record = match record.value {
            _ if !self.is_full => *record,
            Some(value) if self.sampled.is_empty() => {
                Record { value: Some(&value[..value.len().min(room)]), ..Record::default() }
            }
            _ => return,
        };
        let start = self.bodies.len();
        put_field(&mut self.bodies, record.key);
        put_field(&mut self.bodies, record.value);
        put_varint(&mut self.bodies, record.headers.count() as i64);
        for (name, value) in record.headers {
            put_field(&mut self.bodies, Some(name));
            put_field(&mut self.bodies, value);
        }
        self.batches += usize::from(begins_batch);
        self.payload_bytes += record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        self.sampled.push(SampledRecord {
            partition,
            timestamp_ms: record.timestamp_ms.unwrap_or(0),
            body: start..self.bodies.len(),
        });
    }

    pub fn examine(mut self) -> Sample {
        self.sampled.sort_by_key(|record| record.partition);
        let (records, batches) = (self.sampled.len(), self.batches.max(1));
        let as_sent = records.div_ceil(batches).max(1);
        let mut trials = Vec::new();
        for batch_bytes in [None].into_iter().chain(BATCH_BYTES.map(Some)) {
            let fitting = |bytes: u64| (bytes as usize * records / self.bodies.len().max(1)).max(1);
            let batches = self.batched(batch_bytes.map_or(as_sent, fitting));
            trials.extend(CODECS.iter().filter_map(|&(name, codec)| trial(name, codec, batch_bytes, &batches).ok()));
        }
        let record_bytes: usize = self.batched(as_sent).iter().map(Vec::len).sum();
        Sample {
            records: records as u64,
            batches: batches as u64,
            payload_bytes: self.payload_bytes as u64,
            plain_bytes: (record_bytes + batches * BATCH_HEADER_BYTES) as u64,
            topic: self.topic,
            trials,
        }
    }

    /// The records of each batch, in Kafka's format.
    fn batched(&self, records_per_batch: usize) -> Vec<Vec<u8>> {
        let encode = |sampled: &[SampledRecord]| {
            let (mut batch, mut head) = (Vec::new(), Vec::new());
            for (index, record) in sampled.iter().enumerate() {
                head.clear();
                head.push(0);
                put_varint(&mut head, record.timestamp_ms.wrapping_sub(sampled[0].timestamp_ms));
                put_varint(&mut head, index as i64);
                put_varint(&mut batch, (head.len() + record.body.len()) as i64);
                batch.extend_from_slice(&head);
                batch.extend_from_slice(&self.bodies[record.body.clone()]);
            }
            batch
        };
        self.sampled.chunks(records_per_batch).map(encode).collect()
    }
}

fn trial(name: &str, codec: Codec, batch_bytes: Option<u64>, batches: &[Vec<u8>]) -> io::Result<Trial> {
    let (mut bytes, mut times) = (0, Vec::new());
    for batch in batches {
        let started = Instant::now();
        bytes += BATCH_HEADER_BYTES + codec(batch)?;
        times.push(started.elapsed());
    }
    // The median leaves out the batches during which the thread was not running.
    times.sort();
    let seconds = times.get(times.len() / 2).map_or(0.0, |time| time.as_secs_f64() * times.len() as f64);
    Ok(Trial { codec: name.to_owned(), batch_bytes, bytes: bytes as u64, seconds })
}

fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    put_varint(out, field.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(field.unwrap_or_default());
}

fn put_varint(out: &mut Vec<u8>, number: i64) {
    prost::encoding::encode_varint(((number << 1) ^ (number >> 63)) as u64, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_are_tried_as_they_were_sent() {
        let mut taken = RecordSample::new("orders".into());
        for index in 0..100 {
            taken.push(0, &Record { value: Some(&[b'x'; 100]), ..Record::default() }, index % 10 == 0);
        }
        let sample = taken.examine();
        assert_eq!((sample.batches, sample.plain_bytes, sample.trials.len()), (10, 100 * 109 + 10 * 61, 16));
        assert!(sample.trials.iter().all(|trial| trial.bytes < sample.plain_bytes / 3), "{sample:?}");
    }

    #[test]
    fn no_record_makes_it_outgrow_its_limits() {
        let large = vec![0; 4 * MOST_BYTES];
        for size in [0, 1, 1_000, MOST_BYTES - 16, large.len()] {
            let mut taken = RecordSample::new("orders".into());
            for _ in 0..=MOST_RECORDS {
                taken.push(0, &Record { value: Some(&large[..size]), ..Record::default() }, true);
            }
            assert!(taken.is_full() && taken.bodies.capacity() == MOST_BYTES, "{size}");
            assert!((1..=MOST_RECORDS).contains(&taken.sampled.len()), "{size}");
        }
    }
}
