//! Another engine, which compacts the table and expires its snapshots while the workers do.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use s3sink_tests::Table;
use serde_json::Value;

const PAUSE: Duration = Duration::from_secs(15);
/// More often, it would leave the workers no snapshot to expire.
const ROUNDS_PER_EXPIRY: usize = 5;
/// So few that it often takes the sink's last one.
const KEPT_SNAPSHOTS: usize = 1;
/// The busiest, which have rows in nearly every batch.
const TENANTS: usize = 20;

#[derive(Default)]
pub struct Foreign {
    pub compactions: Attempts,
    pub expiries: Attempts,
}

#[derive(Default)]
pub struct Attempts {
    pub done: usize,
    /// It found nothing to do.
    pub idle: usize,
    /// As when it lost a race, or a server was down.
    pub failed: usize,
}

/// Works until `ended` is closed. Each outcome goes to `spark.txt` in `logs`.
pub fn maintain(table: &Table, logs: &Path, ended: &Receiver<()>) -> Foreign {
    let (mut foreign, mut round) = (Foreign::default(), 0_usize);
    let mut log = File::create(logs.join("spark.txt")).expect("create Spark's log");
    let mut logged = |outcome: Result<Value, String>| {
        let text = outcome.as_ref().map_or_else(String::clone, Value::to_string);
        writeln!(log, "{} {text}", jiff::Timestamp::now()).expect("write Spark's log");
        outcome
    };
    while ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
        round += 1;
        foreign.compactions.note(logged(compact(table, 1 + round % TENANTS)), "rewritten_data_files_count");
        if foreign.expiries.done == 0 || round.is_multiple_of(ROUNDS_PER_EXPIRY) {
            foreign.expiries.note(logged(table.expire_with_spark(KEPT_SNAPSHOTS)), "deleted_manifest_lists_count");
        }
    }
    foreign
}

/// Only the tenant's partition. A rewrite of all would seldom win its race, and would leave the workers nothing to merge.
fn compact(table: &Table, tenant: usize) -> Result<Value, String> {
    let choice = format!(r#"where => 'tenant = "t{tenant}"', options => map('rewrite-all', 'true')"#);
    table.try_sql(&format!("CALL system.rewrite_data_files(table => '{{table}}', {choice})"))
}

impl Attempts {
    /// `count` is the column of the procedure's result that shows whether it changed the table.
    fn note(&mut self, outcome: Result<Value, String>, count: &str) {
        match outcome {
            Ok(rows) if rows[0][count].as_u64() > Some(0) => self.done += 1,
            Ok(_) => self.idle += 1,
            Err(_) => self.failed += 1,
        }
    }
}

impl fmt::Display for Attempts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} done, {} with nothing to do, {} failed", self.done, self.idle, self.failed)
    }
}
