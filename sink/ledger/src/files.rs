//! The files beside the entries: where a sink and its topics began, whose each topic is, and what has been pruned.

use std::collections::BTreeMap;

use s3sink_api::spec::TopicMatcher;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::ids::{LedgerName, TopicId};
use crate::offset::Offset;
use crate::storage::{FORMAT_VERSION, TOPIC_VERSION, check_number, parse_versioned, unreadable};

/// Written once for a topic name.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicFile {
    pub version: u32,
    /// The one id whose objects get plain names.
    pub topic_id: TopicId,
    /// Where `kafka.start` put each partition. The others begin at their first record.
    #[serde(default)]
    pub start: BTreeMap<i32, Offset>,
    /// Whether the topic began under a release that has `output.types`. If not, its columns keep the types that they
    /// had for as long as that field is not set.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub portable_by_default: bool,
}

impl TopicFile {
    pub fn key(state_prefix: &str, topic: &str) -> String {
        format!("{state_prefix}/{topic}/topic.json")
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let file: Self = parse_versioned(key, bytes, FORMAT_VERSION..=TOPIC_VERSION)?;
        check_offsets(key, &file.start)?;
        Ok(file)
    }

    /// Whether the topic began with `flush.scope: Topic`, and so has no ledgers of partitions.
    pub fn began_in_topic_scope(&self) -> bool {
        self.version == TOPIC_VERSION
    }

    /// What goes before the extension of an object's name.
    pub fn id_suffix(&self, id: &TopicId) -> String {
        if *id == self.topic_id { String::new() } else { "-".chars().chain(id.0.chars().take(8)).collect() }
    }

    pub fn start_of(&self, id: &TopicId, partition: i32) -> Option<Offset> {
        self.start.get(&partition).copied().filter(|_| *id == self.topic_id)
    }
}

/// The newest of these names the one group that may write a topic's ledgers. An adoption adds one.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerFile {
    pub version: u32,
    pub number: u64,
    pub group_id: String,
}

impl OwnerFile {
    /// Under the id, since topics of one name in two clusters can share a prefix.
    pub fn prefix(state_prefix: &str, topic: &str, id: &TopicId) -> String {
        format!("{state_prefix}/{topic}/{id}/owner.")
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let file: Self = parse_versioned(key, bytes, FORMAT_VERSION..=FORMAT_VERSION)?;
        check_number(key, file.number).map(|()| file)
    }
}

/// The newest of these says that a ledger's entries from 1 up to `number` may be gone. It is written before they go.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PruneFile {
    pub version: u32,
    /// That of the first entry that is kept, after entry 0.
    pub number: u64,
}

impl PruneFile {
    /// Outside the entries' folder, in which earlier releases take every file for an entry.
    pub fn prefix(state_prefix: &str, ledger: &LedgerName, id: &TopicId) -> String {
        format!("{state_prefix}/{}/{id}/pruned/{}.", ledger.topic, ledger.last_folder())
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let file: Self = parse_versioned(key, bytes, FORMAT_VERSION..=FORMAT_VERSION)?;
        check_number(key, file.number).map(|()| file)
    }
}

/// Written once, when a sink first runs with `from: Latest`.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SinkFile {
    pub version: u32,
    pub group_id: String,
    pub clock_ms: i64,
    /// The sink's choice of topics at that time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic_pattern: Option<String>,
    /// Those of them that existed. One that the sink was not allowed to see has no ends.
    pub logs: BTreeMap<String, TopicEnds>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicEnds {
    pub topic_id: TopicId,
    pub ends: BTreeMap<i32, Offset>,
}

impl SinkFile {
    /// A group's name can be too long for a key.
    pub fn key(state_prefix: &str, group_id: &str) -> String {
        format!("{state_prefix}/_sink-{:08x}.json", crc32fast::hash(group_id.as_bytes()))
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let file: Self = parse_versioned(key, bytes, FORMAT_VERSION..=FORMAT_VERSION)?;
        file.logs.values().try_for_each(|log| check_offsets(key, &log.ends))?;
        Ok(file)
    }

    /// Where the topic ended at the first start; nowhere, if it was made later. `None`: the sink did not look at it then.
    pub fn ends_of(&self, topic: &str, id: &TopicId) -> Option<BTreeMap<i32, Offset>> {
        if let Some(log) = self.logs.get(topic) {
            let is_same = log.topic_id == *id || log.topic_id.is_unknown() || id.is_unknown();
            return (!log.ends.is_empty()).then(|| if is_same { log.ends.clone() } else { BTreeMap::new() });
        }
        let chosen = TopicMatcher::new(&self.topics, self.topic_pattern.as_deref());
        chosen.map_or(true, |matcher| matcher.matches(topic)).then(BTreeMap::new)
    }
}

fn check_offsets(key: &str, offsets: &BTreeMap<i32, Offset>) -> Result<(), Fault> {
    if offsets.values().any(|&offset| offset < Offset::ZERO) {
        Err(unreadable(key, "it has a negative offset"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{entry_name, entry_number, to_bytes};

    #[test]
    fn the_fixture_of_a_prune_file_is_read_and_is_what_is_written() {
        let stored = include_bytes!("../../../tests/fixtures/ledger-v1-pruned/3.9999999999999957.json");
        let prefix =
            PruneFile::prefix("state", &LedgerName { topic: "a".into(), partition: Some(3) }, &TopicId("id".into()));
        let (key, file) = (prefix + &entry_name(42), PruneFile { version: FORMAT_VERSION, number: 42 });
        assert_eq!((key.as_str(), entry_number(&key)), ("state/a/id/pruned/3.9999999999999957.json", Some(42)));
        assert_eq!(to_bytes(&file, 0), stored.trim_ascii_end());
        assert_eq!(PruneFile::parse(&key, stored).unwrap(), file);
        assert!(PruneFile::parse(&entry_name(41), stored).is_err());
        assert_eq!(["a/57.json", "a/notes.txt", "a/99999999999999999.json"].map(entry_number), [None; 3]);
    }
}
