//! The ledgers' files as they are stored, read without the engine's code.

use std::collections::{BTreeMap, BTreeSet};

use s3sink_api::spec::{Isolation, OnBadRecord, OnTombstone};
use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
pub(super) struct TopicFile {
    pub version: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PartitionEntry {
    pub number: usize,
    pub kind: String,
    pub start: i64,
    pub end: i64,
    pub live_topic_id: Option<String>,
    pub layout: Option<Layout>,
    #[serde(default)]
    pub skipped: u64,
    #[serde(default)]
    pub shortfall: Vec<Shortfall>,
    pub objects: Vec<Object>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TopicEntry {
    pub number: usize,
    pub token: String,
    pub live_topic_id: Option<String>,
    #[serde(default)]
    pub unfinished: BTreeSet<usize>,
    pub marking: Option<Marking>,
    pub positions: BTreeMap<i32, Position>,
    pub ranges: Vec<Range>,
    pub layout: Option<Layout>,
    #[serde(default)]
    pub skipped: u64,
    pub shortfall: Option<EntryShortfall>,
    pub objects: Vec<Object>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Position {
    pub next: i64,
    pub leader_epoch: Option<i32>,
    pub entry: usize,
    #[serde(default = "records")]
    pub kind: String,
    pub through_ms: Option<i64>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Range {
    pub partition: i32,
    #[serde(default = "records")]
    pub kind: String,
    pub start: i64,
    pub end: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Marking {
    pub next_ms: i64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Layout {
    pub isolation: Isolation,
    pub on_bad_record: OnBadRecord,
    pub on_tombstone: OnTombstone,
    pub side_files: Option<SideFiles>,
    #[serde(default)]
    transforms: Vec<BTreeMap<String, IgnoredAny>>,
}

impl Layout {
    /// What it stores of a record's text. `None` if its filter leaves that out.
    pub fn row_of(&self, text: &str) -> Option<String> {
        let has = |step: &str| self.transforms.iter().any(|transform| transform.contains_key(step));
        let masked = text.split_once(r#""pad":"#).filter(|_| has("mask"));
        let row = masked.map_or_else(|| text.to_owned(), |(start, _)| format!(r#"{start}"pad":"masked"}}"#));
        (!has("filter") || !text.contains(r#""tenant":1,"#)).then_some(row)
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct SideFiles {
    pub headers: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub(super) struct EntryShortfall {
    pub entry: usize,
    pub objects: Vec<Shortfall>,
}

#[derive(Deserialize)]
pub(super) struct Shortfall {
    pub object: usize,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Object {
    pub key: String,
    pub first_offset: i64,
    pub records: u64,
}

fn records() -> String {
    "records".into()
}
