//! A table's metadata, as far as the sink reads it.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;

use s3sink_format::table::{PartitionSpec, TableSchema};
use serde::Deserialize;
use serde_json::value::RawValue;

pub const MAIN: &str = "main";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Metadata {
    pub format_version: u32,
    pub table_uuid: String,
    pub location: String,
    #[serde(default)]
    pub last_sequence_number: i64,
    pub last_column_id: i32,
    #[serde(default)]
    pub current_schema_id: i32,
    /// Only the current one is worth the memory of its tree.
    #[serde(default)]
    schemas: Vec<Box<RawValue>>,
    #[serde(default)]
    pub default_spec_id: i32,
    #[serde(default)]
    partition_specs: Vec<PartitionSpec>,
    #[serde(default)]
    pub properties: BTreeMap<String, String>,
    current_snapshot_id: Option<i64>,
    #[serde(default)]
    pub snapshots: Vec<Snapshot>,
    #[serde(default)]
    pub refs: BTreeMap<String, Ref>,
    /// The size of the answer that it came in.
    #[serde(skip)]
    pub json_bytes: usize,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Snapshot {
    #[serde(rename = "snapshot-id")]
    pub id: i64,
    #[serde(rename = "parent-snapshot-id")]
    pub parent_id: Option<i64>,
    #[serde(default)]
    pub sequence_number: i64,
    pub timestamp_ms: i64,
    /// Only format 1 may have none.
    #[serde(default)]
    pub manifest_list: String,
    summary: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Ref {
    pub snapshot_id: i64,
    #[serde(rename = "type")]
    kind: String,
    pub min_snapshots_to_keep: Option<usize>,
    pub max_snapshot_age_ms: Option<i64>,
    pub max_ref_age_ms: Option<i64>,
}

impl Metadata {
    pub fn schema(&self) -> Option<TableSchema> {
        let parse = |text: &RawValue| serde_json::from_str::<TableSchema>(text.get()).ok();
        self.schemas.iter().rev().filter_map(|text| parse(text)).find(|schema| schema.id == self.current_schema_id)
    }

    pub fn unused_schema_id(&self) -> i32 {
        let id = |text: &RawValue| serde_json::from_str::<TableSchema>(text.get()).map_or(0, |schema| schema.id);
        self.schemas.iter().map(|text| id(text)).max().unwrap_or(0).saturating_add(1)
    }

    pub fn spec(&self, id: i32) -> Option<&PartitionSpec> {
        self.partition_specs.iter().find(|spec| spec.id == id)
    }

    /// `None` also for a value that is not of this type.
    pub fn property<T: FromStr>(&self, name: &str) -> Option<T> {
        self.properties.get(name)?.trim().to_lowercase().parse().ok()
    }

    /// With no slash at its end.
    pub fn data_location(&self) -> String {
        self.folder("write.data.path", "data")
    }

    pub fn metadata_location(&self) -> String {
        self.folder("write.metadata.path", "metadata")
    }

    fn folder(&self, property: &str, default: &str) -> String {
        match self.properties.get(property) {
            Some(folder) => folder.trim_end_matches('/').into(),
            None => format!("{}/{default}", self.location.trim_end_matches('/')),
        }
    }

    /// That of `main`.
    pub fn current(&self) -> Option<&Snapshot> {
        let id = self.refs.get(MAIN).map(|main| main.snapshot_id).or(self.current_snapshot_id)?;
        self.snapshots.iter().rfind(|snapshot| snapshot.id == id)
    }

    /// This snapshot and those before it, as far as they have not expired.
    pub fn ancestry(&self, id: i64) -> impl Iterator<Item = &Snapshot> {
        // Each is taken out, so that a loop ends.
        let mut by_id: HashMap<_, _> = self.snapshots.iter().map(|snapshot| (snapshot.id, snapshot)).collect();
        std::iter::successors(by_id.remove(&id), move |snapshot| by_id.remove(&snapshot.parent_id?))
    }
}

impl Snapshot {
    pub fn summary(&self) -> BTreeMap<String, String> {
        self.summary.as_ref().and_then(|text| serde_json::from_str(text.get()).ok()).unwrap_or_default()
    }
}

impl Ref {
    pub fn is_branch(&self) -> bool {
        self.kind == "branch"
    }
}
