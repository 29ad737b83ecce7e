//! What is measured, and who takes part.

use crate::check::Folders;
use crate::load::Shape;

#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Gzip,
    Zstd,
    Json,
    Parquet,
    Bytes,
}

impl Output {
    /// Objects are read by their ending, so this also holds a contender to the codec.
    pub fn ending(self) -> &'static str {
        match self {
            Self::Gzip => ".json.gz",
            Self::Zstd => ".json.zst",
            Self::Json => ".json",
            Self::Parquet => ".parquet",
            Self::Bytes => ".bin",
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    S3sink,
    /// The same worker with `flush.scope: Topic`.
    TopicScope,
    /// The same worker with a filter, two nested drops and a hash.
    Transforms,
    /// Another build of the worker.
    Baseline,
    Confluent(Confluent),
    Iceberg,
    Pipe,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Confluent {
    FixedBuffer,
    ElasticBuffer,
    /// The elastic buffer, and the quickest gzip.
    GzipLevel1,
}

pub const FIXED: Contender = Contender::Confluent(Confluent::FixedBuffer);
pub const ELASTIC: Contender = Contender::Confluent(Confluent::ElasticBuffer);
pub const LEVEL_1: Contender = Contender::Confluent(Confluent::GzipLevel1);

impl Contender {
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::S3sink | Self::TopicScope | Self::Transforms | Self::Baseline)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::S3sink => "s3sink",
            Self::TopicScope => "s3sink, scope Topic",
            Self::Transforms => "s3sink, with transforms",
            Self::Baseline => "s3sink, baseline",
            FIXED => "Confluent",
            ELASTIC => "Confluent, elastic buffer",
            LEVEL_1 => "Confluent, gzip level 1",
            Self::Iceberg => "Iceberg sink",
            Self::Pipe => "kcat into zstd -1",
        }
    }
}

/// How a contender reaches Kafka and the store.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Direct,
    Tls,
    TlsWithDelays,
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub shape: Shape,
    pub way: Way,
    pub output: Output,
    pub folders: Folders,
    /// Batches for each partition. They hold all of its events, so that no contender waits for a timer.
    pub batches: usize,
    pub contenders: &'static [Contender],
}

impl Workload {
    pub fn flush_records(&self) -> usize {
        self.shape.events_per_partition() / self.batches
    }

    pub fn time_field(&self) -> Option<&'static str> {
        match self.folders {
            Folders::Any | Folders::KafkaPartition => None,
            Folders::HourOfTime => Some("time"),
            Folders::HourOfDue => Some("due"),
        }
    }
}

/// Every count of events below is whole for a multiple of this.
pub const EVENTS_UNIT: usize = 2_000;

/// The workload whose contenders commit to a REST catalog.
pub const TABLE: &str = "json-iceberg";

pub fn all(events: usize) -> Vec<Workload> {
    use Contender::{Baseline, Iceberg, Pipe, S3sink, TopicScope, Transforms};
    let shape = Shape { is_avro: false, partitions: 4, events };
    let new = |name, title, output, contenders| Workload {
        name,
        title,
        shape,
        way: Way::Direct,
        output,
        folders: Folders::HourOfTime,
        batches: 4,
        contenders,
    };
    let scaled = |name, title, partitions, events| Workload {
        shape: Shape { partitions, events, ..shape },
        batches: 1,
        ..new(name, title, Output::Zstd, &[S3sink])
    };
    let over = |way, workload| Workload { way, ..workload };
    vec![
        new("gzip", "JSON to gzip", Output::Gzip, &[S3sink, TopicScope, Transforms, Baseline, FIXED, ELASTIC, LEVEL_1]),
        new("zstd", "JSON to zstd", Output::Zstd, &[S3sink, TopicScope, Transforms, Baseline, Pipe]),
        new("json", "JSON, uncompressed", Output::Json, &[S3sink, FIXED, ELASTIC]),
        new("json-parquet", "JSON to Parquet", Output::Parquet, &[S3sink, TopicScope, Baseline, Iceberg]),
        Workload {
            folders: Folders::Any,
            // By its timer alone s3sink would write a few large files, and have none to compact.
            batches: 20,
            ..new(TABLE, "JSON to an Iceberg table", Output::Parquet, &[S3sink, Iceberg])
        },
        Workload {
            folders: Folders::KafkaPartition,
            ..new("bytes", "Raw bytes", Output::Bytes, &[S3sink, FIXED, ELASTIC])
        },
        Workload {
            folders: Folders::HourOfDue,
            batches: 1,
            ..new("folders", "JSON to gzip, 1,000 folders", Output::Gzip, &[S3sink, TopicScope, ELASTIC, FIXED])
        },
        Workload {
            shape: Shape { is_avro: true, ..shape },
            ..new("avro-parquet", "Avro to Parquet", Output::Parquet, &[S3sink, TopicScope, FIXED, ELASTIC])
        },
        scaled("tenth", "zstd, 10 partitions, a tenth of the data", 10, events / 10),
        Workload { contenders: &[S3sink, TopicScope], ..scaled("10-partitions", "zstd, 10 partitions", 10, events) },
        Workload { contenders: &[TopicScope], ..scaled("1000-in-one", "zstd, 1,000 partitions", 1_000, events) },
        Workload { batches: 100, ..scaled("small-batches", "zstd, 10 partitions, 1,000 batches", 10, events) },
        scaled("1000-partitions", "zstd, 1,000 partitions, 1,000 batches", 1_000, events),
        over(Way::Tls, new("tls-gzip", "gzip, TLS", Output::Gzip, &[S3sink])),
        over(Way::TlsWithDelays, new("distant-gzip", "gzip, TLS and delays", Output::Gzip, &[S3sink, Baseline, FIXED])),
        over(Way::Tls, new("tls-parquet", "Parquet, TLS", Output::Parquet, &[S3sink])),
        over(
            Way::TlsWithDelays,
            new("distant-parquet", "Parquet, TLS and delays", Output::Parquet, &[S3sink, Iceberg]),
        ),
    ]
}
