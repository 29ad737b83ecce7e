//! Reads records as `kcat -J` prints them.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use s3sink_format::record::{Chunk, HeaderList, Record};
use serde::de::{self, DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::manifest;

const LONGEST_FILE_BYTES: u64 = 1 << 30;
const CHUNK_BYTES: usize = 1 << 20;

pub type Partitions = BTreeMap<(String, i32), Vec<Chunk>>;

pub fn read(path: &Path, default_topic: Option<&str>) -> Result<Partitions> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(LONGEST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LONGEST_FILE_BYTES, "it is larger than 1Gi; take a sample with kcat -c");
    if let [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] = bytes[..] {
        bytes = manifest::decode(&bytes)?.into_bytes();
    }
    parse(&bytes, default_topic)
}

pub fn parse(bytes: &[u8], default_topic: Option<&str>) -> Result<Partitions> {
    let mut logs = Logs::new();
    let mut rest = skip_between_records(bytes);
    while !rest.is_empty() {
        let line_number = || 1 + bytes[..bytes.len() - rest.len()].iter().filter(|&&byte| byte == b'\n').count();
        let length = first::<Binary>(rest)
            .or_else(|error| first::<Inline>(rest).map_err(|_| error))
            .and_then(|(line, length)| line.add_to(&mut logs, default_topic).map(|()| length))
            .with_context(|| format!("the record on line {}", line_number()))?;
        rest = skip_between_records(&rest[length..]);
    }
    Ok(logs.into_iter().map(|(partition, log)| (partition, chunks(log))).collect())
}

/// Also passes the brackets of `jq -s`, comments, and the `%` lines that kcat prints about its progress.
fn skip_between_records(mut rest: &[u8]) -> &[u8] {
    loop {
        rest = match rest {
            [b' ' | b'\t' | b'\r' | b'\n' | b',' | b'[' | b']', rest @ ..] | [0xEF, 0xBB, 0xBF, rest @ ..] => rest,
            [b'#' | b'%', ..] | [b'/', b'/', ..] => {
                &rest[rest.iter().position(|&byte| byte == b'\n').unwrap_or(rest.len())..]
            }
            _ => return rest,
        }
    }
}

/// The first record, and how many bytes it takes.
fn first<T: DeserializeOwned + Into<Vec<u8>>>(text: &[u8]) -> Result<(KcatRecord<Vec<u8>>, usize)> {
    let mut stream = serde_json::Deserializer::from_slice(text).into_iter::<KcatRecord<T>>();
    let line = stream.next().context("it is empty")?.map_err(|error| {
        let cause = error.to_string();
        anyhow!(
            "it is not as kcat -J prints it: {:.200}",
            cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause)
        )
    })?;
    let KcatRecord { topic, partition, offset, ts, key, payload, key_base64, payload_base64, headers } = line;
    let (key, payload) = (key.map(T::into), payload.map(|payload| payload.map(T::into)));
    Ok((
        KcatRecord { topic, partition, offset, ts, key, payload, key_base64, payload_base64, headers },
        stream.byte_offset(),
    ))
}

#[derive(Deserialize)]
#[serde(bound = "T: Deserialize<'de>", expecting = "an object with a payload")]
struct KcatRecord<T> {
    topic: Option<String>,
    partition: Option<Value>,
    offset: Option<Value>,
    ts: Option<Value>,
    key: Option<T>,
    /// Absent, null or present.
    #[serde(default, deserialize_with = "present")]
    payload: Option<Option<T>>,
    key_base64: Option<String>,
    payload_base64: Option<String>,
    headers: Option<Headers>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

type Logs = BTreeMap<(String, i32), BTreeMap<i64, OwnedRecord>>;

struct OwnedRecord {
    timestamp_ms: Option<i64>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: HeaderList,
}

impl KcatRecord<Vec<u8>> {
    fn add_to(self, logs: &mut Logs, default_topic: Option<&str>) -> Result<()> {
        let is_record = self.payload.is_some() || self.payload_base64.is_some() || self.offset.is_some();
        ensure!(is_record, r#"it has no payload; use kcat -J, or write each value as {{"payload": ...}}"#);
        let topic = self.topic.or(default_topic.map(String::from)).context("it has no topic")?;
        let is_plain = topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        ensure!(is_plain && !matches!(&*topic, "" | "." | ".."), "{topic:?} is not the name of a topic");
        let partition =
            i32::try_from(whole(self.partition, "partition")?.unwrap_or(0)).ok().filter(|&index| index >= 0);
        let log = logs.entry((topic, partition.context("its partition is out of range")?)).or_default();
        let offset =
            whole(self.offset, "offset")?.unwrap_or_else(|| log.last_key_value().map_or(0, |(last, _)| last + 1));
        ensure!((0..i64::MAX).contains(&offset), "its offset is out of range");

        let decode = |text: Option<String>, name: &str| {
            text.map(|text| STANDARD.decode(text.trim()).with_context(|| format!("its {name} is not base64")))
                .transpose()
        };
        let record = OwnedRecord {
            // Kafka writes -1 for no timestamp.
            timestamp_ms: whole(self.ts, "ts")?.filter(|&ms| ms != -1),
            key: decode(self.key_base64, "key_base64")?.or(self.key),
            value: decode(self.payload_base64, "payload_base64")?.or(self.payload.flatten()),
            headers: self.headers.unwrap_or_default().0,
        };
        // Two samples may overlap, but they cannot disagree.
        if log.get(&offset).is_some_and(|known| (&known.key, &known.value) != (&record.key, &record.value)) {
            bail!("another record of its partition has offset {offset} too");
        }
        log.insert(offset, record);
        Ok(())
    }
}

fn whole(number: Option<Value>, name: &str) -> Result<Option<i64>> {
    let read = |number: Value| {
        let text = number.as_str().map_or_else(|| number.to_string(), String::from);
        // Data-frame tools write 7 as 7.0.
        text.trim().trim_end_matches(".0").parse().ok()
    };
    number.map(|number| read(number).with_context(|| format!("its {name} is not a whole number"))).transpose()
}

fn chunks(log: BTreeMap<i64, OwnedRecord>) -> Vec<Chunk> {
    let mut chunks = Vec::new();
    let mut room = 0;
    for (offset, OwnedRecord { timestamp_ms, key, value, headers }) in log {
        let record =
            Record { offset, timestamp_ms, key: key.as_deref(), value: value.as_deref(), headers: headers.headers() };
        if room == 0 {
            chunks.push(Chunk::default());
            room = CHUNK_BYTES;
        }
        room = room.saturating_sub(record.size() + Chunk::RECORD_OVERHEAD);
        if let Some(chunk) = chunks.last_mut() {
            chunk.push(&record);
        }
    }
    chunks
}

/// A string that need not be UTF-8: kcat escapes control characters, and prints all other bytes as they are.
struct Binary(Vec<u8>);

impl<'de> Deserialize<'de> for Binary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Bytes;
        impl Visitor<'_> for Bytes {
            type Value = Binary;

            fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Binary, E> {
                Ok(Binary(bytes.into()))
            }
        }
        deserializer.deserialize_bytes(Bytes)
    }
}

impl From<Binary> for Vec<u8> {
    fn from(binary: Binary) -> Self {
        binary.0
    }
}

/// A string, or any other JSON that stands for its own text, as people write by hand.
#[derive(Deserialize)]
struct Inline(Box<RawValue>);

impl From<Inline> for Vec<u8> {
    fn from(Inline(json): Inline) -> Self {
        serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().into()).into_bytes()
    }
}

/// A list of names and values in turn or, from older versions of kcat, an object.
#[derive(Default)]
struct Headers(HeaderList);

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("headers as a list of names and values in turn")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Binary(name)) = items.next_element()? {
            let value: Option<Binary> =
                items.next_element()?.ok_or_else(|| de::Error::custom("a header has no value"))?;
            self.0.push(&name, value.as_ref().map(|value| &value.0[..]));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = members.next_entry::<String, Option<Binary>>()? {
            self.0.push(name.as_bytes(), value.as_ref().map(|value| &value.0[..]));
        }
        Ok(self)
    }
}
