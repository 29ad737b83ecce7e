//! The stored formats: ledger entries, the topic file and commit metadata. `docs/ledger.md` describes them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::report::Reason;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::PartitionId;
use crate::fault::Fault;

pub const FORMAT_VERSION: u32 = 1;
/// A batch closes before its entry could reach this size, so a larger one is not ours.
pub const MAX_ENTRY_BYTES: usize = 32 << 20;
/// Entry names count down from here, so that the newest sorts first.
const LAST_NUMBER: u64 = 9_999_999_999_999_999;

/// Kafka's id for one life of a topic, as Kafka's tools print it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TopicId(pub Arc<str>);

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// What an entry says about the offsets `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// They were read, and are in the entry's objects.
    Records,
    /// The ledger begins here, as `kafka.start` says.
    Start,
    /// The ledger begins at the group's committed offset.
    Takeover,
    /// Someone moved the group's offset past them.
    Moved,
    /// Retention removed them before they were read.
    OffsetLoss,
    /// The log was cut below `end`.
    LogCut,
    /// Kafka no longer had every record of the previous entry when that was replayed.
    Shortfall,
    /// The partition was given up cleanly.
    Release,
}

/// `Objects` is generic so that a batch can write its objects out without first copying them into a list.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<Objects = Vec<DeclaredObject>> {
    pub version: u32,
    pub number: u64,
    pub token: String,
    pub group_id: String,
    pub kind: Kind,
    pub start: i64,
    pub end: i64,
    pub clock_ms: i64,
    /// Parsed only for a replay, so that a settled entry of a newer release does not block a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Box<RawValue>>,
    /// Bad records that were left out.
    #[serde(default)]
    pub skipped: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dead_letters: Vec<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortfall: Vec<Shortfall>,
    pub objects: Objects,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredObject {
    pub key: Box<str>,
    pub folder: Box<str>,
    pub schema: Box<str>,
    pub first_offset: i64,
    pub records: u64,
}

/// An object of the previous entry that holds fewer records than declared. With none, it does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    /// Its index in that entry's `objects`.
    pub object: usize,
    pub records: u64,
}

impl Entry {
    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let entry: Self = parse_versioned(key, bytes)?;
        if !key.ends_with(&entry_name(entry.number)) || entry.number >= LAST_NUMBER {
            return Err(unreadable(key, format!("it says that it is entry {}", entry.number)));
        }
        let offsets = entry.start..entry.end;
        let is_sound = (0..=entry.end).contains(&entry.start)
            && entry.dead_letters.is_sorted()
            && entry.objects.iter().all(|object| offsets.contains(&object.first_offset));
        if !is_sound {
            return Err(unreadable(key, "its offsets contradict each other"));
        }
        Ok(entry)
    }

    pub fn parse_layout(&self) -> Result<Layout, String> {
        let text = self.layout.as_ref().ok_or("it has no layout")?;
        serde_json::from_str(text.get()).map_err(|error| error.to_string())
    }
}

/// Written once for a topic name.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicFile {
    pub version: u32,
    /// The one id whose objects get plain names.
    pub topic_id: TopicId,
    /// Where `kafka.start` put each partition. The others begin at their first record.
    #[serde(default)]
    pub start: BTreeMap<i32, i64>,
}

impl TopicFile {
    pub fn key(state_prefix: &str, topic: &str) -> String {
        format!("{state_prefix}/{topic}/topic.json")
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let file: Self = parse_versioned(key, bytes)?;
        if file.start.values().any(|&offset| offset < 0) {
            return Err(unreadable(key, "it has a negative offset"));
        }
        Ok(file)
    }

    /// What goes before the extension of an object's name.
    pub fn id_suffix(&self, id: &TopicId) -> String {
        if *id == self.topic_id { String::new() } else { "-".chars().chain(id.0.chars().take(8)).collect() }
    }

    pub fn start_of(&self, id: &TopicId, partition: i32) -> Option<i64> {
        self.start.get(&partition).copied().filter(|_| *id == self.topic_id)
    }
}

/// The metadata of every commit: the entry that the commit settles.
#[derive(Clone, Debug, PartialEq)]
pub struct CommitNote {
    pub topic_id: TopicId,
    pub number: u64,
}

impl CommitNote {
    /// `None` for a commit by another program, such as Kafka Connect or an offset reset.
    pub fn parse(metadata: &str) -> Option<Self> {
        let (topic_id, number) = metadata.strip_prefix("s3sink:1:")?.split_once(':')?;
        Some(Self { topic_id: TopicId(topic_id.into()), number: number.parse().ok()? })
    }
}

impl fmt::Display for CommitNote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "s3sink:1:{}:{}", self.topic_id, self.number)
    }
}

/// The folder of one partition's entries, with its trailing slash.
pub fn folder(state_prefix: &str, partition: &PartitionId, id: &TopicId) -> String {
    format!("{state_prefix}/{}/{id}/{}/", partition.topic, partition.index)
}

pub fn entry_name(number: u64) -> String {
    format!("{:016}.json", LAST_NUMBER.saturating_sub(number))
}

pub fn has_token(entry: &[u8], token: &str) -> bool {
    #[derive(Deserialize)]
    struct Tokened {
        token: String,
    }
    serde_json::from_slice::<Tokened>(entry).is_ok_and(|entry| entry.token == token)
}

fn parse_versioned<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, Fault> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_slice(bytes).map_err(|error| unreadable(key, error))?;
    if version != FORMAT_VERSION {
        let message =
            format!("{key} has format version {version}, from a newer s3sink; run that release or a later one");
        return Err(Fault::new(Reason::UnreadableLedger, message));
    }
    serde_json::from_slice(bytes).map_err(|error| unreadable(key, error))
}

pub fn unreadable(key: &str, cause: impl fmt::Display) -> Fault {
    let message = format!(
        "{key} is not a ledger file that this release can read: {cause}; restore it, or move it out of the ledger if s3sink did not write it"
    );
    Fault::new(Reason::UnreadableLedger, message)
}

#[cfg(test)]
mod tests;
