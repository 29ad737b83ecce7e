//! One life of a worker process: a real engine, with a spec and limits drawn at random.

use std::sync::Arc;

use fastrand::Rng;
use s3sink_api::S3Sink;
use serde_json::json;

use super::audit::Audit;
use super::disk::{Disks, FlakyDisk};
use super::topic::{self, View};
use crate::buffer::Spool;
use crate::engine::{Engine, Read, Settings};
use crate::format::Schemas;
use crate::limits::Limits;

/// What one job may add beyond the budget: its rows, one long record, and the list of objects doubling.
const JOB_OVERSHOOT_BYTES: usize = 6_000;

pub struct Worker {
    pub life: u64,
    pub engine: Engine,
    pub streams: Vec<Stream>,
    pub is_frozen: bool,
    /// The most memory that the engine may charge.
    pub ceiling_bytes: usize,
}

pub struct Stream {
    pub read: Read,
    pub view: View,
    /// Kafka says that it is at the end, or out of range, only once.
    pub has_said: Option<i64>,
}

impl Worker {
    /// Every start has a new spec, as after an edit, and tells the audit what that spec allows.
    pub fn start(life: u64, random: &mut Rng, disks: &Arc<Disks>, audit: &mut Audit) -> Self {
        let limits = Limits {
            memory_bytes: usize::MAX,
            kafka_bytes: 0,
            inbox_bytes: random.usize(500..3_000),
            buffer_bytes: pick(random, &[5_000, 8_000, 20_000]),
            upload_bytes: random.usize(800..2_000),
            part_bytes: random.usize(300..800),
            block_bytes: random.usize(200..1_000),
            piece_bytes: random.usize(150..500),
            threads: random.usize(1..=2),
        };
        let in_jobs = 2 * limits.threads * JOB_OVERSHOOT_BYTES;
        let ceiling_bytes = limits.buffer_bytes + limits.upload_bytes + limits.inbox_bytes + in_jobs;
        let disk = FlakyDisk::new(random.u64(..), disks.clone());
        let spool = Spool::new(Box::new(disk), pick(random, &[0, 3_000, 1 << 20]), 64);
        let settings = Settings::new(&sink(random, audit), limits, spool, Schemas::default()).unwrap();
        Self {
            life,
            engine: Engine::new(settings, random.u64(..)),
            streams: Vec::new(),
            is_frozen: false,
            ceiling_bytes,
        }
    }
}

fn pick<T: Clone>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())].clone()
}

fn sink(random: &mut Rng, audit: &mut Audit) -> S3Sink {
    let tenant = json!({"field": {"path": "tenant"}});
    let minute = |source| json!({"time": {"pattern": "HH-mm", "source": source}});
    let hour = json!({"time": {"pattern": "dd-HH"}});
    let folders = [
        json!([{"kafkaPartition": {}}]),
        json!([tenant]),
        json!([tenant, minute("Wallclock")]),
        json!([minute("Wallclock")]),
        json!([hour]),
    ];
    let column = |name, column_type| json!({"name": name, "type": column_type});
    let columns = [column("id", "string"), column("tenant", "bigint"), column("pad", "string")];
    let parquet = json!({"format": "Parquet", "columns": columns});
    let outputs = [json!({}), json!({}), json!({"compression": "Gzip"}), json!({"compression": "Zstd"}), parquet];
    let (skips_bad_records, stores_aborted) = (random.u8(..12) == 0, random.u8(..12) == 0);
    audit.may_skip_bad_records |= skips_bad_records;
    audit.may_store_aborted |= stores_aborted;
    let sink = json!({
        "apiVersion": "s3sink.io/v1alpha1",
        "kind": "S3Sink",
        "metadata": {"name": "simulated"},
        "spec": {
            "kafka": {
                "bootstrapServers": ["kafka:9092"],
                "topics": [topic::NAME],
                "isolation": if stores_aborted { "ReadUncommitted" } else { "ReadCommitted" },
            },
            "s3": {"bucket": "lake"},
            "output": pick(random, &outputs),
            "partitionBy": pick(random, &folders),
            "flush": {
                "records": pick(random, &[3, 20, 100, 1_000_000]),
                "objectSize": pick(random, &["2Ki", "128Mi"]),
                "interval": pick(random, &["1s", "10s", "10m"]),
                "recordTimeSpan": pick(random, &[None, None, Some("1h")]),
            },
            "errors": {
                "onBadRecord": if skips_bad_records { "Skip" } else { "DeadLetter" },
                "onTombstone": "Skip",
                "onOffsetLoss": if audit.may_lose_to_retention { "Continue" } else { "Stop" },
                "deadLetterTopic": audit.forwards.then_some("dead"),
            },
        },
    });
    serde_json::from_value(sink).unwrap()
}
