//! Records that cannot be stored as data, kept whole unless `deadLetters.payload` omits them.

use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use s3sink_api::layout::Layout;
use s3sink_api::report::Reason;
use s3sink_format::record::{Chunk, Headers, Record};
use s3sink_ledger::{Offset, PartitionId};
use serde::{Serialize, Serializer};

/// The `schema` of the dead-letter object in a ledger entry.
pub const DEAD_LETTER_SCHEMA: &str = "deadLetters";

/// Why a record is not stored as data.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub reason: Reason,
    pub cause: String,
}

/// Copies for the dead-letter topic: one rejection for each record.
#[derive(Debug)]
pub struct DeadLetters {
    pub partition: PartitionId,
    pub records: Chunk,
    pub rejections: Vec<Rejection>,
}

impl DeadLetters {
    pub fn memory_bytes(&self) -> usize {
        self.records.memory_bytes() + self.rejections.iter().map(|rejection| rejection.cause.len() + 32).sum::<usize>()
    }
}

pub fn object_key(layout: &Layout, partition: &PartitionId, first_offset: Offset, id_suffix: &str) -> String {
    let PartitionId { topic, index } = partition;
    let (prefix, delimiter) = (layout.dead_letter_prefix(), &layout.file_delimiter);
    format!("{prefix}/{topic}/{topic}{delimiter}{index}{delimiter}{first_offset:010}{id_suffix}.json")
}

/// One JSON line, without its line break.
pub fn line(partition: &PartitionId, record: &Record<'_>, rejection: &Rejection) -> Vec<u8> {
    #[derive(Serialize)]
    struct Line<'a> {
        topic: &'a str,
        partition: i32,
        offset: i64,
        timestamp: Option<i64>,
        reason: String,
        cause: &'a str,
        key: Option<Base64<'a>>,
        value: Option<Base64<'a>>,
        #[serde(serialize_with = "each_header")]
        headers: Headers<'a>,
    }
    #[derive(Serialize)]
    struct Header<'a> {
        key: Base64<'a>,
        value: Option<Base64<'a>>,
    }
    fn each_header<S: Serializer>(headers: &Headers<'_>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(headers.map(|(key, value)| Header { key: Base64(key), value: value.map(Base64) }))
    }
    let line = Line {
        topic: &partition.topic,
        partition: partition.index,
        offset: record.offset,
        timestamp: record.timestamp_ms,
        reason: rejection.reason.to_string(),
        cause: &rejection.cause,
        key: record.key.map(Base64),
        value: record.value.map(Base64),
        headers: record.headers,
    };
    let mut bytes = Vec::with_capacity(record.size() / 3 * 4 + rejection.cause.len() + 512);
    serde_json::to_writer(&mut bytes, &line).expect("text and numbers can be written to memory");
    bytes
}

struct Base64<'a>(&'a [u8]);

impl Serialize for Base64<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&Base64Display::new(self.0, &STANDARD))
    }
}
