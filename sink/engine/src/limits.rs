//! How one memory limit is shared out.

mod indivisible;

use s3sink_api::spec::S3SinkSpec;

pub use self::indivisible::Indivisible;

pub const MIB: usize = 1 << 20;
/// The least memory in which a worker runs.
pub const MIN_MEMORY_BYTES: usize = 128 * MIB;
/// A larger record is a bad record.
pub const MAX_RECORD_BYTES: usize = 16 * MIB;
const MIN_PART_BYTES: usize = 5 * MIB;
/// A connection to S3 carries only tens of megabytes a second, so parts are small enough for this many to be in flight.
const PARTS_IN_FLIGHT: usize = 8;
/// What an object of `flush.objectSize` may need. S3 allows 10,000.
const PARTS_PER_OBJECT: u64 = 9_000;
/// A compressor, a block going in and coming out, and what one job may add to its batch.
const THREAD_BYTES: usize = 12 * MIB;
/// Beyond the first. A codec may need as much as 128 MiB.
const MEMORY_PER_INFLATING_THREAD: usize = 1_024 * MIB;
/// A job may hold three copies of a row of 32 MiB.
const MEMORY_PER_LARGE_JOB: usize = 256 * MIB;
/// A request and its connection take about a twentieth of this, out of the process's own share.
const MEMORY_PER_REQUEST: usize = 2 * MIB;
/// Well below the usual limit of 1,024 open files.
const MAX_STORE_REQUESTS: usize = 256;

#[derive(Clone, Debug)]
pub struct Limits {
    pub memory_bytes: usize,
    /// For what the Kafka client has fetched and is inflating.
    pub kafka_bytes: usize,
    /// Records that are read but not yet routed.
    pub inbox_bytes: usize,
    /// Open and closed batches: rows, encoded blocks, encoders and bookkeeping.
    pub buffer_bytes: usize,
    /// The cache of compiled schemas. What it holds is taken out of `buffer_bytes`.
    pub schema_bytes: usize,
    /// Request bodies in flight. Reserved, so that a full buffer can always be published.
    pub upload_bytes: usize,
    /// The size of every part of an upload but the last.
    pub part_bytes: usize,
    /// The most raw rows that an object gathers before they are encoded.
    pub block_bytes: usize,
    /// The records given to one job, and the size of one run of raw rows.
    pub piece_bytes: usize,
    /// From this size on, a chunk or a row is large: its copies call for room of their own.
    pub large_bytes: usize,
    /// Jobs that may work on large records at once.
    pub large_jobs: usize,
    /// The largest row that is taken.
    pub row_bytes: usize,
    pub threads: usize,
    /// One inflates about as fast as two of the pool's threads encode.
    pub inflating_threads: usize,
    /// Requests to the store in flight, and batches that are being published.
    pub store_requests: usize,
    /// Replays that run side by side.
    pub replays: usize,
    /// The ledger entries that partitions hold while they recover, by their stored size.
    pub entry_bytes: usize,
    /// For commits to tables and for their maintenance.
    pub table_bytes: usize,
}

impl Limits {
    /// Takes `s3.partSize` as a ceiling.
    pub fn for_sink(spec: &S3SinkSpec, memory_bytes: usize, cores: usize) -> Self {
        let ceiling = Self::new(memory_bytes, cores, spec.s3.part_size.bytes() as usize);
        let least_bytes = spec.flush.object_size.bytes().div_ceil(PARTS_PER_OBJECT) as usize;
        let wanted_bytes = (ceiling.upload_bytes / PARTS_IN_FLIGHT).max(least_bytes).max(MIN_PART_BYTES);
        let limits = Self { part_bytes: ceiling.part_bytes.min(wanted_bytes), ..ceiling };
        if spec.iceberg.is_some() { limits.with_tables() } else { limits }
    }

    fn with_tables(self) -> Self {
        let table_bytes = (self.memory_bytes / 8).min(256 * MIB);
        let buffer_bytes = self.buffer_bytes.saturating_sub(table_bytes);
        Self {
            table_bytes,
            buffer_bytes,
            block_bytes: buffer_bytes / 3,
            part_bytes: self.part_bytes.min(buffer_bytes / 3).max(MIN_PART_BYTES),
            schema_bytes: self.schema_bytes.min(buffer_bytes / 5),
            row_bytes: Indivisible::TableRow.most_bytes(self.memory_bytes),
            ..self
        }
    }

    pub fn new(memory_bytes: usize, cores: usize, part_bytes: usize) -> Self {
        let process_bytes = 24 * MIB + memory_bytes / 16;
        let kafka_bytes = (memory_bytes / 5).min(256 * MIB);
        let inbox_bytes = (memory_bytes / 32).min(32 * MIB);
        let upload_bytes = memory_bytes / 8;
        let threads = cores.min(memory_bytes / (96 * MIB)).clamp(1, 16);
        let reserved = process_bytes + kafka_bytes + inbox_bytes + upload_bytes + threads * THREAD_BYTES;
        let buffer_bytes = memory_bytes.saturating_sub(reserved);
        // One object, with a part and a block pending, must fit in the buffer.
        let share = buffer_bytes / 3;
        let store_requests = (memory_bytes / MEMORY_PER_REQUEST).min(MAX_STORE_REQUESTS);
        Self {
            memory_bytes,
            kafka_bytes,
            inbox_bytes,
            buffer_bytes,
            schema_bytes: memory_bytes / 16,
            upload_bytes,
            part_bytes: part_bytes.min(upload_bytes).min(share).max(MIN_PART_BYTES),
            block_bytes: share,
            piece_bytes: MIB,
            large_bytes: 2 * MIB,
            large_jobs: (memory_bytes / MEMORY_PER_LARGE_JOB).max(1),
            row_bytes: Indivisible::Row.most_bytes(memory_bytes),
            threads,
            inflating_threads: threads.div_ceil(2).min(1 + memory_bytes / MEMORY_PER_INFLATING_THREAD),
            store_requests,
            replays: store_requests / 4,
            entry_bytes: 8 * MIB,
            table_bytes: 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_fit_in_every_limit_and_one_object_fits_in_the_buffer() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let memory = MIN_MEMORY_BYTES + (random.usize(..64 << 30) >> random.u32(..16));
            let limits = Limits::new(memory, random.usize(1..200), random.usize(MIN_PART_BYTES..5 << 30));
            let limits = if random.bool() { limits.with_tables() } else { limits };
            let shares = limits.table_bytes
                + limits.kafka_bytes
                + limits.inbox_bytes
                + limits.buffer_bytes
                + limits.upload_bytes;
            assert!(shares + limits.threads * THREAD_BYTES + 24 * MIB < memory, "{limits:?}");
            assert!(limits.part_bytes + limits.block_bytes + 2 * MIB < limits.buffer_bytes, "{limits:?}");
            assert!(limits.schema_bytes < limits.buffer_bytes / 4, "{limits:?}");
            assert!((MIN_PART_BYTES..=limits.upload_bytes).contains(&limits.part_bytes), "{limits:?}");
        }
    }

    #[test]
    fn parts_are_small_enough_to_go_together_and_large_enough_for_the_object() {
        for (memory_mib, part_size, object_size, part_mib) in [
            (256, "25Mi", "128Mi", 5),
            (1024, "25Mi", "128Mi", 16),
            (4096, "25Mi", "128Mi", 25),
            (4096, "5Mi", "128Mi", 5),
            (256, "25Mi", "90000Mi", 10),
            (256, "1Gi", "900000Mi", 32),
        ] {
            let spec = serde_json::json!({
                "kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["t"]},
                "s3": {"bucket": "lake", "partSize": part_size},
                "flush": {"objectSize": object_size},
            });
            let limits = Limits::for_sink(&serde_json::from_value(spec).unwrap(), memory_mib * MIB, 2);
            assert_eq!(limits.part_bytes, part_mib * MIB, "{memory_mib} MiB, {part_size}, {object_size}");
        }
    }

    #[test]
    fn a_part_of_the_default_size_fits_from_256_mib() {
        assert_eq!(Limits::new(256 * MIB, 64, 25 * MIB).part_bytes, 25 * MIB);
    }
}
