//! What ties a topic's ledgers to an Iceberg table: a file beside them, and a property of the table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::note::LedgerId;
use crate::storage::{FORMAT_VERSION, parse_versioned};

/// Written once, after the table has been given its first position and before any batch is written for it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableFile {
    pub version: u32,
    pub table_uuid: String,
    /// If it had no snapshot then, the ledger accounts for all its rows.
    pub was_empty: bool,
}

impl TableFile {
    pub fn key(state_prefix: &str, topic: &str) -> String {
        format!("{state_prefix}/{topic}/table.json")
    }

    pub fn parse(key: &str, bytes: &[u8]) -> Result<Self, Fault> {
        parse_versioned(key, bytes, FORMAT_VERSION..=FORMAT_VERSION)
    }
}

/// How much of a topic's ledgers a table has taken. It is a table property, since other engines expire snapshots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TablePosition {
    pub version: u32,
    /// The next entry to take, for each id that the topic has had. A ledger that is not listed is taken from its start.
    pub next: BTreeMap<String, u64>,
    /// The last snapshot that took entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<TableSnapshot>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watermark_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TableSnapshot {
    pub id: i64,
    pub sequence_number: i64,
    pub timestamp_ms: i64,
}

impl TablePosition {
    /// The property's name.
    pub fn key(ledger: &LedgerId, topic: &str) -> String {
        format!("s3sink.{}.{topic}", ledger.0)
    }

    /// `None` for another version too.
    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_str::<Self>(text).ok().filter(|position| position.version == FORMAT_VERSION)
    }

    pub fn to_text(&self) -> String {
        serde_json::to_string(self).expect("text and numbers can be written to memory")
    }

    pub fn next_of(&self, topic_id: &str) -> u64 {
        self.next.get(topic_id).copied().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::to_bytes;

    #[test]
    fn the_fixtures_are_read_and_are_what_is_written() {
        let stored = include_bytes!("../../../tests/fixtures/table-v1/table.json");
        assert_eq!(to_bytes(&TableFile::parse("table.json", stored).unwrap(), 0), stored.trim_ascii_end());

        let stored = include_str!("../../../tests/fixtures/table-v1/position.json").trim_end();
        let position = TablePosition::parse(stored).unwrap();
        assert_eq!(position.to_text(), stored);
        assert_eq!(["q1Sh-9_ISia_zwGINzRvyQ", "other"].map(|id| position.next_of(id)), [12, 0]);
        assert_eq!(TablePosition::parse(&stored.replace(r#""version":1"#, r#""version":2"#)), None);
    }
}
