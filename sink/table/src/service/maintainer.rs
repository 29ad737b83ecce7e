//! When one table is maintained: by the worker that commits to it, after every few entries and now and then.

use std::cell::Cell;
use std::time::Duration;

use s3sink_api::report::Reason;
use s3sink_ledger::Fault;
use tokio::sync::Notify;

use super::{RestTable, Shared, Work};
use crate::maintenance::FAN_IN;

const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
/// Another engine's compaction or expiry can take a file away under a round.
const QUIET_FAILURES: u32 = 2;

pub struct Maintainer<'a> {
    shared: &'a Shared,
    table: &'a RestTable,
    is_leading: Cell<bool>,
    entries: Cell<usize>,
    due: Notify,
}

impl<'a> Maintainer<'a> {
    pub fn new(shared: &'a Shared, table: &'a RestTable) -> Self {
        Self { shared, table, is_leading: Cell::new(false), entries: Cell::new(0), due: Notify::new() }
    }

    pub fn set_leading(&self, is_leading: bool) {
        if self.is_leading.replace(is_leading) != is_leading {
            self.due.notify_one();
        }
    }

    pub fn count_entries(&self, entries: usize) {
        self.entries.set(self.entries.get() + entries);
        if self.entries.get() >= FAN_IN {
            self.entries.set(0);
            self.due.notify_one();
        }
    }

    /// Never ends.
    pub async fn run(&self) {
        let keep = self.shared.settings.iceberg.maintenance.keep_snapshots;
        let usual_pause = keep.map_or(LONGEST_PAUSE, |keep| keep.duration().clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let mut failures = 0;
        loop {
            let outcome = if self.is_leading.get() { self.round().await } else { Ok(false) };
            failures = if outcome.is_ok() { 0 } else { failures + 1 };
            let shown = outcome.as_ref().err().filter(|_| failures > QUIET_FAILURES).map(|fault| {
                let message =
                    format!("the table {} cannot be maintained, which holds up no record: {fault}", self.table.title());
                Fault::new(Reason::TableMaintenanceFailed, message)
            });
            self.shared.observer.set_problem(&self.table.topic, Work::Maintaining, shown.as_ref());
            match outcome {
                Ok(true) => {}
                Ok(false) => drop(tokio::time::timeout(usual_pause, self.due.notified()).await),
                Err(fault) => {
                    tracing::info!(table = self.table.title(), %fault, "a round of maintenance failed, and will be repeated");
                    tokio::time::sleep((SHORTEST_PAUSE * failures).min(LONGEST_PAUSE)).await;
                }
            }
        }
    }

    async fn round(&self) -> Result<bool, Fault> {
        let _permit = self.shared.one_maintenance.acquire().await;
        let set = self.table.set_properties().await;
        set.and(self.table.maintain().await)
    }
}
