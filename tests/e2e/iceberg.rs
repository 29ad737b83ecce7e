//! Iceberg tables, in a catalog with Iceberg's own REST handlers, read by PyIceberg and Spark.

mod crashes;
mod events;
mod logins;
mod maintenance;
mod preview;
mod pruning;
mod readers;
mod tables;
mod verify;

use s3sink_tests::iceberg::Reader;
use s3sink_tests::{Bucket, Catalog, Record, Sink, Table, Topic, Worker, wait};
use serde_json::{Value, json};

fn fixture(label: &str, partitions: i32, spec: Value) -> (Topic, Sink, Table) {
    let topic = Topic::create(label, partitions);
    let (sink, table) = sink_of(&topic, spec);
    (topic, sink, table)
}

/// A sink of numbered records, with `spec` merged in. Its table is yet to be made, in another bucket than its state.
fn sink_of(topic: &Topic, spec: Value) -> (Sink, Table) {
    let table = Catalog::shared().table(&Bucket::create("lake"), "orders");
    // The usual long session, so that a busy machine causes no rebalance.
    let common = json!({"kafka": {"config": null}, "flush": {"interval": "100ms"}, "output": columns(&[])});
    (Sink::new(topic, &Bucket::create("state")).with(common).with(table.spec()).with(spec), table)
}

/// `spec.output` with the column `n`, and then these.
pub fn columns(others: &[(&str, &str)]) -> Value {
    let all = [("n", "bigint")].into_iter().chain(others.iter().copied());
    json!({"columns": Vec::from_iter(all.map(|(name, column_type)| json!({"name": name, "type": column_type})))})
}

/// A numbered record with the members of this object.
fn record(object: Value) -> Record {
    let text = object.to_string();
    Record::with_fields(&text[1..text.len() - 1])
}

/// A request to make a table with only the column `n`.
fn numbers_table() -> Value {
    json!({"schema": {"type": "struct", "fields": [{"id": 1, "name": "n", "type": "long", "required": false}]}})
}

#[track_caller]
fn send_and_wait(topic: &Topic, table: &Table, records: usize) {
    topic.send_numbered(records);
    table.wait_exact(topic);
}

fn commits(worker: &Worker, kind: &str) -> f64 {
    worker.metrics().sum("s3sink_table_commits_total", &[("kind", kind)]).unwrap_or(0.0)
}

/// Sends one record, and waits until each of these workers, of a sink each, has appended it as a file of its own.
#[track_caller]
fn append_one(topic: &Topic, workers: &[&Worker]) {
    append_records(topic, 1, workers);
}

/// The same for records that make one batch.
#[track_caller]
fn append_records(topic: &Topic, records: usize, workers: &[&Worker]) {
    let before = Vec::from_iter(workers.iter().map(|worker| commits(worker, "append")));
    topic.send_numbered(records);
    for (worker, before) in workers.iter().zip(before) {
        wait::until("the record to be appended", || commits(worker, "append") > before);
    }
}

/// The reader must find the rows with these numbers, and open at most so many files.
#[track_caller]
fn assert_finds(table: &Table, reader: Reader, filter: &str, numbers: &[u64], most_files: usize) {
    let scan = table.scan(reader, filter);
    assert_eq!(Vec::from_iter(scan.rows.iter().map(|row| row["n"].as_u64().unwrap())), numbers, "{reader:?}: {filter}");
    assert!(scan.files <= most_files, "{reader:?} opened {} files for {filter}", scan.files);
}

#[track_caller]
fn assert_both_find(table: &Table, filter: &str, numbers: &[u64], most_files: usize) {
    for reader in Reader::BOTH {
        assert_finds(table, reader, filter, numbers, most_files);
    }
}

/// The partition of each live file, as JSON, sorted.
fn partitions(table: &Table) -> Vec<String> {
    let mut all = Vec::from_iter(table.files().iter().map(|file| file.partition.to_string()));
    all.sort();
    all
}
