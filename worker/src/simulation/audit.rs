//! What must hold, judged from the objects' bytes and the topic alone.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::topic::{Kind, Topic};
use crate::format::tests::objects::parquet_rows;

pub type Violation = String;

/// A topic's life, a partition and an offset.
type Address = (usize, usize, i64);

#[derive(Default)]
pub struct Audit {
    /// The key and the value that each record is stored with.
    stored: BTreeMap<Address, (String, String)>,
    pub forwarded: BTreeSet<String>,
    pub may_skip_bad_records: bool,
    pub may_store_aborted: bool,
    pub may_lose_to_retention: bool,
    pub forwards: bool,
}

impl Audit {
    pub fn on_object(&mut self, key: &str, body: &[u8]) -> Result<(), Violation> {
        let values = values_of(key, body).map_err(|error| format!("{key} cannot be read: {error}"))?;
        let mut previous = None;
        for value in &values {
            let address = address_of(value).ok_or_else(|| format!("{key} holds {value:?}"))?;
            if previous.replace(address) >= Some(address) {
                return Err(format!("{key} is out of order at {address:?}"));
            }
            let folder_tenant = key.split_once("tenant=").and_then(|(_, rest)| rest.split('/').next());
            if folder_tenant.is_some_and(|tenant| !value.contains(&format!("\"tenant\":{tenant},"))) {
                return Err(format!("{value} is in the wrong folder: {key}"));
            }
            if let Some((other, _)) = self.stored.insert(address, (key.to_owned(), value.clone())) {
                return Err(format!("{address:?} is stored twice: in {other} and {key}"));
            }
        }
        if values.is_empty() { Err(format!("{key} is empty")) } else { Ok(()) }
    }

    /// Every record before `end` is in the bucket as it was produced, or has a reason not to be.
    pub fn check_stored_before(&self, topic: &Topic, partition: usize, end: i64) -> Result<(), Violation> {
        let log = &topic.logs[partition];
        for (offset, slot) in (0..end).zip(&log.slots) {
            let address = (topic.life, partition, offset);
            let is_gone = slot.is_compacted || (self.may_lose_to_retention && offset < log.start);
            let fault = match (slot.kind, self.stored.get(&address)) {
                (Kind::Good, None) if !is_gone => "is not stored",
                (Kind::Bad, None) if !is_gone && !self.may_skip_bad_records => "is not stored as a dead letter",
                (_, None) => continue,
                (_, Some((_, value))) if *value != slot.value => "was changed",
                (Kind::Aborted, _) if !self.may_store_aborted => "was aborted, but is stored",
                (kind, Some((key, _))) if key.contains("_errors") != (kind == Kind::Bad) => "has the wrong verdict",
                (Kind::Bad, _) if self.forwards && !is_gone && !self.forwarded.contains(&slot.value) => {
                    "was not forwarded"
                }
                _ => continue,
            };
            let stored = self.stored.get(&address);
            return Err(format!(
                "{address:?} {fault}, with the group's offset at {end}: {:?} as {stored:?}",
                slot.kind
            ));
        }
        Ok(())
    }
}

pub fn first_offset(key: &str, body: &[u8]) -> Option<i64> {
    Some(address_of(values_of(key, body).ok()?.first()?)?.2)
}

fn address_of(value: &str) -> Option<Address> {
    let mut parts = value.strip_prefix("{\"id\":\"")?.split(['/', '"']);
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

/// Each record's value, as it was in Kafka.
fn values_of(key: &str, mut body: &[u8]) -> Result<Vec<String>, Box<dyn std::error::Error>> {
    let mut text = String::new();
    match key.rsplit('.').next() {
        Some("parquet") => return Ok(parquet_rows(body.to_vec().into()).iter().map(ToString::to_string).collect()),
        Some("gz") => flate2::read::GzDecoder::new(body).read_to_string(&mut text)?,
        Some("zst") => zstd::Decoder::new(body)?.read_to_string(&mut text)?,
        _ => body.read_to_string(&mut text)?,
    };
    let value = |line: &str| {
        if !key.contains("_errors") {
            return Ok(line.to_owned());
        }
        let letter: serde_json::Value = serde_json::from_str(line)?;
        Ok(String::from_utf8(STANDARD.decode(letter["value"].as_str().ok_or("no value")?)?)?)
    };
    text.lines().map(value).collect()
}
