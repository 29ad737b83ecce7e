//! One entry of a partition's ledger: a declared batch, or a change of position.

use s3sink_api::report::Jump;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::fault::Fault;
use crate::hash::OffsetsHash;
use crate::ids::TopicId;
use crate::offset::Offset;
use crate::side_files;
use crate::storage::{FORMAT_VERSION, LAST_NUMBER, entry_name, parse_versioned, unreadable};

/// What an entry says about the offsets `start..end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// They were read, and are in the entry's objects.
    #[default]
    Records,
    /// The ledger begins here, as `kafka.start` says.
    Start,
    /// The ledger begins at the group's committed offset, or goes on under another group or a new topic id.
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
    /// The partition's own ledger ends here, and the topic's goes on. Earlier releases refuse this kind.
    Closed,
}

impl Kind {
    pub fn is_records(&self) -> bool {
        *self == Self::Records
    }
}

/// `Objects` is generic so that a batch can write its objects out without first copying them into a list.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<Objects = Vec<DeclaredObject>> {
    pub version: u32,
    pub number: u64,
    pub token: String,
    pub group_id: String,
    /// In the ledger of a topic that had no id, the one that it has been given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_topic_id: Option<TopicId>,
    pub kind: Kind,
    pub start: Offset,
    pub end: Offset,
    /// That of the last producer batch that was read up to `end`. With it Kafka can tell whether its log was cut since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader_epoch: Option<i32>,
    pub clock_ms: i64,
    /// Parsed only for a replay, so that a settled entry of a newer release does not block a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Box<RawValue>>,
    /// What the layout means, where that is not version 1. It stands outside the layout, which refuses unknown members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout_version: Option<u32>,
    /// Bad records that were left out.
    #[serde(default)]
    pub skipped: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dead_letters: Vec<Offset>,
    /// Those of them that were in `errors.skip`, and so are not decoded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<Offset>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shortfall: Vec<Shortfall>,
    /// The latest of each reason, carried from entry to entry.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "crate::jump")]
    pub jumps: Vec<Jump>,
    pub objects: Objects,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeclaredObject {
    pub key: Box<str>,
    pub folder: Box<str>,
    pub schema: Box<str>,
    /// That of its first record, in a topic's ledger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partition: Option<i32>,
    pub first_offset: Offset,
    pub records: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hash: Option<OffsetsHash>,
}

impl DeclaredObject {
    /// A side file repeats the records of another object.
    pub fn holds_own_records(&self) -> bool {
        !side_files::repeats_records(&self.schema)
    }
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
        let entry: Self = parse_versioned(key, bytes, FORMAT_VERSION..=FORMAT_VERSION)?;
        if !key.ends_with(&entry_name(entry.number)) || entry.number >= LAST_NUMBER {
            return Err(unreadable(key, format!("it says that it is entry {}", entry.number)));
        }
        let offsets = entry.start..entry.end;
        let is_sound = (Offset::ZERO..=entry.end).contains(&entry.start)
            && entry.dead_letters.is_sorted()
            && entry.listed.is_sorted()
            && entry.objects.iter().all(|object| offsets.contains(&object.first_offset));
        if !is_sound {
            return Err(unreadable(key, "its offsets contradict each other"));
        }
        Ok(entry)
    }
}
