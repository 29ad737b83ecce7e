//! One table, through the catalog's REST API, PyIceberg and Spark. Its rows are known by their column `n`.

use std::fmt;
use std::time::Duration;

use http::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Catalog;
use crate::record::Fate;
use crate::{Bucket, Topic, wait};

#[derive(Clone)]
pub struct Table {
    /// With its namespace.
    pub name: String,
    pub bucket: Bucket,
    pub catalog: Catalog,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Reader {
    PyIceberg,
    Spark,
}

impl Reader {
    pub const BOTH: [Self; 2] = [Self::PyIceberg, Self::Spark];
}

#[derive(Clone, Debug, Deserialize)]
pub struct Scan {
    /// In the order of `n`. Decimals, times, UUIDs and NaN are text, and bytes are hexadecimal.
    pub rows: Vec<Value>,
    /// How many data files the reader could not rule out.
    pub files: usize,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct DataFile {
    pub url: String,
    pub size: u64,
    pub records: u64,
    /// A value for each field of its partition spec.
    pub partition: Value,
}

/// How a table's rows differ from the expected ones, by their numbers.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub rows: usize,
    pub lost: Vec<usize>,
    pub twice: Vec<usize>,
    pub unexpected: Vec<usize>,
}

impl Tally {
    /// Both are sorted.
    fn of(found: &[usize], expected: &[usize]) -> Self {
        let lacking = |all: &[usize], other: &[usize]| -> Vec<usize> {
            all.iter().copied().filter(|number| other.binary_search(number).is_err()).collect()
        };
        let twice = found.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
        Self { rows: found.len(), lost: lacking(expected, found), twice, unexpected: lacking(found, expected) }
    }

    pub fn is_exact(&self) -> bool {
        self.lost.is_empty() && self.twice.is_empty() && self.unexpected.is_empty()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} rows", self.rows)?;
        for (what, numbers) in [("lost", &self.lost), ("twice", &self.twice), ("unexpected", &self.unexpected)] {
            write!(formatter, ", {} {what}", numbers.len())?;
            if !numbers.is_empty() {
                write!(formatter, " (first {:?})", &numbers[..numbers.len().min(10)])?;
            }
        }
        Ok(())
    }
}

impl Table {
    /// For [`crate::Sink::with`].
    pub fn spec(&self) -> Value {
        json!({"iceberg": {"catalog": {"url": self.catalog.url}, "table": self.name}})
    }

    /// Makes it, and its namespace if need be. `request` is the REST API's, without the name.
    #[track_caller]
    pub fn create(&self, mut request: Value) {
        let (namespace, name) = self.split_name();
        let levels = json!({"namespace": Vec::from_iter(namespace.split('.'))});
        let made = self.catalog.try_request(Method::POST, "namespaces", &levels);
        assert!(matches!(made, Ok((200 | 409, _))), "cannot make {namespace}: {made:?}");
        request["name"] = json!(name);
        self.catalog.request(Method::POST, &self.tables_path(), &request);
    }

    /// Commits one of the REST API's updates, with no requirement.
    #[track_caller]
    pub fn update(&self, update: Value) {
        self.catalog.request(Method::POST, &self.path(), &json!({"requirements": [], "updates": [update]}));
    }

    /// Takes it out of the catalog, and leaves its files.
    #[track_caller]
    pub fn unregister(&self) {
        self.catalog.request(Method::DELETE, &self.path(), &Value::Null);
    }

    /// Null if there is no such table. Waits out an outage.
    #[track_caller]
    pub fn metadata(&self) -> Value {
        wait::until_ok(&format!("the metadata of {}", self.name), || {
            match self.catalog.try_request(Method::GET, &self.path(), &Value::Null) {
                Ok((200, mut reply)) => Ok(reply["metadata"].take()),
                Ok((404, _)) => Ok(Value::Null),
                other => Err(format!("{other:?}")),
            }
        })
    }

    /// The fields of its current schema.
    #[track_caller]
    pub fn columns(&self) -> Vec<Value> {
        let metadata = self.metadata();
        let schemas = metadata["schemas"].as_array().expect("a table");
        let current = schemas.iter().find(|schema| schema["schema-id"] == metadata["current-schema-id"]);
        current.and_then(|schema| schema["fields"].as_array()).expect("a current schema").clone()
    }

    /// Oldest first.
    #[track_caller]
    pub fn snapshots(&self) -> Vec<Value> {
        let mut snapshots = self.metadata()["snapshots"].as_array().cloned().unwrap_or_default();
        snapshots.sort_by_key(|snapshot| snapshot["sequence-number"].as_i64());
        snapshots
    }

    #[track_caller]
    pub fn current_snapshot_id(&self) -> Option<i64> {
        self.metadata()["refs"]["main"]["snapshot-id"].as_i64()
    }

    /// Runs a statement in Spark, with the table's name in the place of `{table}`.
    pub fn try_sql(&self, statement: &str) -> Result<Value, String> {
        self.catalog.try_sql(&statement.replace("{table}", &format!("`{}`", self.name.replace('.', "`.`"))))
    }

    #[track_caller]
    pub fn sql(&self, statement: &str) -> Value {
        self.try_sql(statement).unwrap_or_else(|error| panic!("{error}"))
    }

    /// Has Spark rewrite every data file.
    pub fn compact_with_spark(&self) -> Result<Value, String> {
        self.try_sql("CALL system.rewrite_data_files(table => '{table}', options => map('rewrite-all', 'true'))")
    }

    /// Has Spark expire all but this many snapshots, and delete their files.
    pub fn expire_with_spark(&self, kept: usize) -> Result<Value, String> {
        let limits = format!("older_than => TIMESTAMP '2999-01-01 00:00:00', retain_last => {kept}");
        self.try_sql(&format!("CALL system.expire_snapshots(table => '{{table}}', {limits})"))
    }

    /// `filter` is a condition in SQL, such as `true`.
    #[track_caller]
    pub fn scan(&self, reader: Reader, filter: &str) -> Scan {
        self.ask("scan", json!({"reader": reader, "where": filter}))
    }

    /// The live data files.
    #[track_caller]
    pub fn files(&self) -> Vec<DataFile> {
        self.ask_patiently("files")
    }

    /// The URLs of the current snapshot's manifests.
    #[track_caller]
    pub fn manifests(&self) -> Vec<String> {
        self.ask_patiently("manifests")
    }

    /// The URL of every file that the metadata, or one of its snapshots, still needs.
    #[track_caller]
    pub fn reachable(&self) -> Vec<String> {
        self.ask_patiently("reachable")
    }

    /// The URL of every object in its bucket.
    pub fn stored(&self) -> Vec<String> {
        self.bucket.keys("").iter().map(|key| format!("s3://{}/{key}", self.bucket.name)).collect()
    }

    /// It must have just what `produce.py` sends for this case, with these `output.types` and without those fields.
    #[track_caller]
    pub fn assert_orders(&self, reader: Reader, case: &str, types: &str, left_out: &[&str]) {
        self.ask::<()>("check_orders", json!({"reader": reader, "case": case, "types": types, "left_out": left_out}));
    }

    /// Compares it with the numbered records that were sent to the topic.
    #[track_caller]
    pub fn tally(&self, topic: &Topic) -> Tally {
        Tally::of(&self.ask_patiently::<Vec<usize>>("numbers"), &expected_of(topic))
    }

    /// Waits until it lacks none of the topic's numbered records. It must then have no other row, and none twice.
    #[track_caller]
    pub fn wait_exact(&self, topic: &Topic) {
        self.wait_numbers_within(wait::LIMIT, &expected_of(topic));
    }

    #[track_caller]
    pub fn wait_exact_within(&self, limit: Duration, topic: &Topic) {
        self.wait_numbers_within(limit, &expected_of(topic));
    }

    /// The same for records that bring their own numbers, which are given in order.
    #[track_caller]
    pub fn wait_numbers(&self, expected: impl IntoIterator<Item = usize>) {
        self.wait_numbers_within(wait::LIMIT, &Vec::from_iter(expected));
    }

    #[track_caller]
    fn wait_numbers_within(&self, limit: Duration, expected: &[usize]) {
        let (mut read_at, mut tally) = (None, Tally::default());
        wait::within(limit, &format!("{} to have {} rows", self.name, expected.len()), || -> Result<(), String> {
            let snapshot = self.current_snapshot_id().ok_or("it has no snapshot")?;
            // Reading costs far more than asking the catalog.
            if read_at != Some(snapshot) {
                tally = Tally::of(&self.try_ask::<Vec<usize>>("numbers", json!({}))?, expected);
                read_at = Some(snapshot);
            }
            if tally.lost.is_empty() { Ok(()) } else { Err(tally.to_string()) }
        });
        assert!(tally.is_exact(), "{} has {tally}", self.name);
    }

    fn try_ask<T: DeserializeOwned>(&self, method: &str, mut arguments: Value) -> Result<T, String> {
        arguments["table"] = json!(self.name);
        serde_json::from_value(self.catalog.ask(method, &arguments)?).map_err(|error| format!("{method}: {error}"))
    }

    #[track_caller]
    fn ask<T: DeserializeOwned>(&self, method: &str, arguments: Value) -> T {
        self.try_ask(method, arguments).unwrap_or_else(|error| panic!("{error}"))
    }

    /// A snapshot can expire while it is read.
    #[track_caller]
    fn ask_patiently<T: DeserializeOwned>(&self, method: &str) -> T {
        wait::until_ok(&format!("PyIceberg to read {}", self.name), || self.try_ask(method, json!({})))
    }

    fn split_name(&self) -> (&str, &str) {
        self.name.rsplit_once('.').expect("a namespace and a name")
    }

    fn tables_path(&self) -> String {
        format!("namespaces/{}/tables", self.split_name().0.replace('.', "%1F"))
    }

    fn path(&self) -> String {
        format!("{}/{}", self.tables_path(), self.split_name().1)
    }
}

fn expected_of(topic: &Topic) -> Vec<usize> {
    let journal = topic.journal();
    journal.sent.iter().enumerate().filter(|(_, sent)| sent.fate == Fate::Stored).map(|(number, _)| number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tally_finds_each_kind_of_difference() {
        assert!(Tally::of(&[0, 1, 2], &[0, 1, 2]).is_exact());
        for found in [&[0, 2][..], &[0, 1, 1, 2], &[0, 1, 2, 3]] {
            assert!(!Tally::of(found, &[0, 1, 2]).is_exact(), "{found:?}");
        }
        let expected = "4 rows, 1 lost (first [1]), 1 twice (first [2]), 1 unexpected (first [5])";
        assert_eq!(Tally::of(&[0, 2, 2, 5], &[0, 1, 2]).to_string(), expected);
    }
}
