//! An entry of any ledger, in the form that a topic's ledger stores. A partition's entry is the case with one partition.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use s3sink_api::layout::Layout;
use s3sink_api::report::Jump;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::entry::{DeclaredObject, Entry, Kind, Shortfall};
use crate::fault::Fault;
use crate::ids::TopicId;
use crate::layout::decode_layout;
use crate::marking::Marking;
use crate::offset::Offset;
use crate::storage::{FORMAT_VERSION, TOPIC_VERSION, check_number, parse_versioned, to_bytes, unreadable};

/// `Objects` is generic so that a batch can write its objects out without first copying them into a list.
#[derive(Debug)]
pub struct Declaration<Objects = Vec<DeclaredObject>> {
    pub standing: Standing,
    pub contents: Contents<Objects>,
}

/// Where everything stands after an entry. It is the entry's first line, so that it can be read without the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    pub version: u32,
    pub number: u64,
    pub token: String,
    pub group_id: String,
    /// In the ledger of a topic that had no id, the one that it has been given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_topic_id: Option<TopicId>,
    /// The entries that may lack objects: no later one has said that they are finished.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unfinished: BTreeSet<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub marking: Option<Marking>,
    /// Of every partition that was ever opened.
    pub positions: BTreeMap<i32, Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Position {
    pub next: Offset,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader_epoch: Option<i32>,
    /// The last entry with a range of this partition.
    pub entry: u64,
    /// That of the range.
    #[serde(default, skip_serializing_if = "Kind::is_records")]
    pub kind: Kind,
    /// All that had reached the partition by this time was published before this entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through_ms: Option<i64>,
    /// The latest of each reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "crate::jump")]
    pub jumps: Vec<Jump>,
}

/// The batch that an entry declares.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Contents<Objects = Vec<DeclaredObject>> {
    pub clock_ms: i64,
    /// In the order of their partitions.
    pub ranges: Vec<Range>,
    /// Parsed only for a replay, so that a settled entry of a newer release does not block a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout_version: Option<u32>,
    /// Bad records that were left out.
    #[serde(default)]
    pub skipped: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<EntryShortfall>,
    pub objects: Objects,
}

/// The offsets `start..end` of one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Range {
    pub partition: i32,
    #[serde(default, skip_serializing_if = "Kind::is_records")]
    pub kind: Kind,
    pub start: Offset,
    pub end: Offset,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dead_letters: Vec<Offset>,
    /// Those of them that were in `errors.skip`, and so are not decoded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<Offset>,
}

/// What the replay of an earlier entry could not restore.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryShortfall {
    pub entry: u64,
    pub objects: Vec<Shortfall>,
}

impl Standing {
    /// Reads the beginning of an entry of a topic's ledger. `None`: the first line is longer than that.
    pub fn parse_first_line(key: &str, start: &[u8]) -> Result<Option<Self>, Fault> {
        let Some(end) = start.iter().position(|&byte| byte == b'\n') else { return Ok(None) };
        Self::parse(key, &[&start[..end], b"}"].concat()).map(Some)
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let standing: Self = parse_versioned(key, bytes, TOPIC_VERSION..=TOPIC_VERSION)?;
        check_number(key, standing.number)?;
        let is_sound = |position: &Position| position.next >= Offset::ZERO && position.entry <= standing.number;
        if !standing.positions.values().all(is_sound) {
            return Err(unreadable(key, "it has a position that cannot be"));
        }
        Ok(standing)
    }

    /// The least `through` of a topic's first so many partitions. One with no position holds it.
    pub fn watermark_ms(&self, partitions: i32) -> Option<i64> {
        (0..partitions).map(|index| self.positions.get(&index)?.through_ms).min().flatten()
    }
}

impl Declaration {
    /// `partition` is that of the ledger, or `None` for a topic's.
    pub fn parse(key: &str, bytes: &[u8], partition: Option<i32>) -> Result<Self, Fault> {
        if let Some(partition) = partition {
            return Entry::parse(key, bytes).map(|entry| Self::of_partition(entry, partition));
        }
        let standing = Standing::parse(key, bytes)?;
        let contents: Contents = serde_json::from_slice(bytes).map_err(|error| unreadable(key, error))?;
        let range_is_sound = |range: &Range| {
            (Offset::ZERO..=range.end).contains(&range.start)
                && range.dead_letters.is_sorted()
                && range.listed.is_sorted()
                && standing.positions.get(&range.partition).is_some_and(|position| position.next == range.end)
        };
        let object_is_sound = |object: &DeclaredObject| {
            let range = object.partition.and_then(|partition| contents.range(partition));
            range.is_some_and(|range| (range.start..range.end).contains(&object.first_offset))
        };
        let is_sound = contents.ranges.is_sorted_by(|one, next| one.partition < next.partition)
            && contents.ranges.iter().all(range_is_sound)
            && contents.objects.iter().all(object_is_sound);
        if !is_sound {
            return Err(unreadable(key, "its offsets contradict each other"));
        }
        Ok(Self { standing, contents })
    }

    pub fn of_partition(entry: Entry, partition: i32) -> Self {
        let Entry { version, number, token, group_id, live_topic_id, kind, start, end, leader_epoch, .. } = entry;
        let Entry { clock_ms, layout, layout_version, skipped, dead_letters, listed, shortfall, .. } = entry;
        let Entry { jumps, objects, .. } = entry;
        let position = Position { next: end, leader_epoch, entry: number, kind, through_ms: None, jumps };
        let unfinished = (!objects.is_empty()).then_some(number).into_iter().collect();
        let positions = [(partition, position)].into();
        let ranges = vec![Range { partition, kind, start, end, dead_letters, listed }];
        let shortfall =
            (!shortfall.is_empty()).then(|| EntryShortfall { entry: number.saturating_sub(1), objects: shortfall });
        Self {
            standing: Standing {
                version,
                number,
                token,
                group_id,
                live_topic_id,
                unfinished,
                marking: None,
                positions,
            },
            contents: Contents { clock_ms, ranges, layout, layout_version, skipped, shortfall, objects },
        }
    }
}

impl<Objects: Serialize> Contents<Objects> {
    /// As an entry of a topic's ledger: one JSON object, with a line break after the standing.
    pub fn to_topic_entry(&self, standing: &Standing, about_bytes: usize) -> Bytes {
        const FITS: &str = "text and numbers can be written to memory";
        let mut bytes = serde_json::to_vec(standing).expect(FITS);
        let closing_brace = bytes.len() - 1;
        bytes.reserve_exact(about_bytes + 512);
        serde_json::to_writer(&mut bytes, self).expect(FITS);
        bytes[closing_brace..closing_brace + 2].copy_from_slice(b"\n,");
        bytes.shrink_to_fit();
        bytes.into()
    }

    /// As an entry of a partition's ledger.
    pub fn into_partition_entry(mut self, standing: &Standing, about_bytes: usize) -> Bytes {
        let Range { partition, kind, start, end, dead_letters, listed } =
            self.ranges.pop().expect("a batch of a partition's ledger has its range");
        let position = &standing.positions[&partition];
        let entry = Entry {
            version: FORMAT_VERSION,
            number: standing.number,
            token: standing.token.clone(),
            group_id: standing.group_id.clone(),
            live_topic_id: standing.live_topic_id.clone(),
            kind,
            start,
            end,
            leader_epoch: position.leader_epoch,
            clock_ms: self.clock_ms,
            layout: self.layout,
            layout_version: self.layout_version,
            skipped: self.skipped,
            dead_letters,
            listed,
            shortfall: self.shortfall.map_or(Vec::new(), |shortfall| shortfall.objects),
            jumps: position.jumps.clone(),
            objects: self.objects,
        };
        to_bytes(&entry, about_bytes)
    }
}

impl Contents {
    pub fn range(&self, partition: i32) -> Option<&Range> {
        Some(&self.ranges[self.ranges.binary_search_by_key(&partition, |range| range.partition).ok()?])
    }

    pub fn parse_layout(&self) -> Result<Layout, String> {
        let text = self.layout.as_ref().ok_or("it has no layout")?;
        let version = self.layout_version.unwrap_or(1);
        if version > Layout::NEWEST_VERSION {
            return Err(format!("its layout has version {version}, which only a newer release can finish"));
        }
        decode_layout(text.get(), version)
    }
}
