//! `verify` must pass a table whose files were rewritten, and find rows that another writer took or added.

use s3sink_tests::{Worker, wait};
use serde_json::json;

use super::{append_one, fixture};
use crate::worker::verify::{DEEP, SHALLOW, assert_verdict};

#[test]
fn a_compacted_table_passes_until_rows_are_doubled_or_deleted() {
    let (topic, sink, table) = fixture("verify", 2, json!({"iceberg": {"maintenance": {"keepSnapshots": "1s"}}}));
    let worker = Worker::start(&sink);
    append_one(&topic, &[&worker]);
    let first_file = table.files().remove(0).url;
    wait::until("the first file to be compacted and deleted", || {
        append_one(&topic, &[&worker]);
        !table.stored().contains(&first_file)
    });
    worker.stop();
    table.wait_exact(&topic);
    let before = table.metadata();
    for command in [SHALLOW, DEEP] {
        assert_verdict(&sink, command, 0, &["no findings"]);
    }
    assert_eq!(table.metadata(), before);

    for (statement, commands) in [
        ("INSERT INTO {table} VALUES (3)", &[SHALLOW, DEEP][..]),
        // The count is right again, so only the rows themselves can tell.
        ("DELETE FROM {table} WHERE n = 4", &[DEEP]),
        ("DELETE FROM {table} WHERE n = 3", &[SHALLOW, DEEP]),
    ] {
        table.sql(statement);
        for command in commands {
            assert_verdict(&sink, command, 1, &[&table.name]);
        }
    }
}
