//! Appends the next entries to the table, in their order.
//!
//! A commit is never rebased. After any outcome but success, the table is loaded, and its position says what is left.

use std::collections::BTreeMap;

use s3sink_api::report::Reason;
use s3sink_engine::TableDemand;
use s3sink_ledger::{Declaration, Fault, TablePosition};

use crate::catalog::Catalog;
use crate::files::Files;
use crate::intake::{Intake, Taken};
use crate::ledgers::Heads;
use crate::open::Opened;
use crate::snapshot::NewSnapshot;
use crate::table::{ATTEMPTS, Table};

const MOST_ENTRIES: usize = 100;
/// A commit takes no further entry once it has so many files.
const ENOUGH_FILES: i64 = 10_000;
/// By then no worker still publishes for a topic that has been made anew.
const ABANDONED_AFTER_MS: i64 = 600_000;

pub struct Appended {
    pub opened: Opened,
    pub entries: usize,
}

/// One call of [`Table::append`].
struct Appender<'a, C, F> {
    table: &'a Table<C, F>,
    heads: &'a Heads,
    demand: &'a TableDemand,
    /// By the table's UUID, the ledger and the entry. Their manifests serve any attempt.
    taken: BTreeMap<(String, &'a str, u64), Taken>,
}

/// What one attempt has gathered.
struct Gathered {
    snapshot: NewSnapshot,
    position: TablePosition,
    entries: usize,
}

impl<C: Catalog, F: Files> Table<C, F> {
    /// Makes at most one commit, from the ledgers in `heads` and that of `demand`. `None` if the sink has no table yet.
    pub async fn append(&self, heads: &Heads, demand: &TableDemand) -> Result<Option<Appended>, Fault> {
        let _turn = self.turn.lock().await;
        let (mut appender, mut missed) = (Appender { table: self, heads, demand, taken: BTreeMap::new() }, None);
        for _ in 0..ATTEMPTS {
            let Some(opened) = self.load().await? else { return Ok(None) };
            match appender.attempt(&opened).await {
                Ok(None) => {}
                Ok(Some((after, entries))) => return Ok(Some(Appended { opened: after.unwrap_or(opened), entries })),
                // Others may have taken the entry, compacted and expired since the table was loaded.
                Err(fault) if fault.reason == Reason::TableFileMissing && missed.as_ref() != Some(&fault) => {
                    missed = Some(fault)
                }
                Err(fault) => return Err(fault),
            }
        }
        Err(self.contended())
    }
}

impl<'a, C: Catalog, F: Files> Appender<'a, C, F> {
    /// Gives the table if it has changed, and how many entries it took. `None` if somebody else has changed it.
    async fn attempt(&mut self, opened: &Opened) -> Result<Option<(Option<Opened>, usize)>, Fault> {
        let (table, base) = (self.table, &opened.metadata);
        let mut gathered = Gathered { snapshot: NewSnapshot::default(), position: opened.position.clone(), entries: 0 };
        let (live, mut fault) = (self.live(), None);
        for id in self.heads.keys().map(String::as_str).filter(|&id| Some(id) != live).chain(live) {
            fault = fault.or(self.gather(opened, id, &mut gathered).await.err());
        }
        let Gathered { snapshot, position, entries } = gathered;
        // What came before a fault is committed, and the next call meets the fault first.
        if entries == 0 {
            return fault.map_or(Ok(Some((None, 0))), Err);
        }
        let (added, kept) = (snapshot.added, table.manifests(base.current()).await?);
        let snapshot = NewSnapshot { kept, position: Some(position), ..snapshot };
        let Some(metadata) = table.commit_snapshot(base, snapshot).await? else { return Ok(None) };
        tracing::info!(table = table.title(), entries, files = added.files, records = added.rows, "committed");
        let position = table.position_in(&metadata, &base.table_uuid)?;
        Ok(Some((Some(Opened { metadata, position }), entries)))
    }

    async fn gather(&mut self, opened: &Opened, id: &'a str, gathered: &mut Gathered) -> Result<(), Fault> {
        let (table, metadata) = (self.table, &opened.metadata);
        while gathered.entries < MOST_ENTRIES && gathered.snapshot.added.files < ENOUGH_FILES {
            let number = gathered.position.next_of(id);
            let Some(entry) = table.read_entry(id, number, |key, bytes| Declaration::parse(key, bytes, None)).await?
            else {
                let is_passed = self.heads.get(id).is_some_and(|head| head.number >= number);
                return if is_passed {
                    Err(table.missing(&format!("the ledger's entry {}", table.entry_key(id, number))))
                } else {
                    Ok(())
                };
            };
            let key = (metadata.table_uuid.clone(), id, number);
            if !self.taken.contains_key(&key) {
                let intake =
                    Intake { table, metadata, topic_id: id, entry: &entry, is_abandoned: self.is_abandoned(id) };
                let Some(taken) = intake.take().await? else { return Ok(()) };
                self.taken.insert(key.clone(), taken);
            }
            let Gathered { snapshot, position, entries } = gathered;
            snapshot.written.extend_from_slice(&self.taken[&key].manifests);
            snapshot.added.add(self.taken[&key].amount);
            position.next.insert(id.into(), number + 1);
            *entries += 1;
            if let Some((counted_ms, partitions)) = self.demand.counted.filter(|_| Some(id) == self.live()) {
                let watermark_ms = entry.standing.watermark_ms(partitions).map(|ms| ms.min(counted_ms));
                position.watermark_ms = position.watermark_ms.max(watermark_ms);
            }
        }
        Ok(())
    }

    fn live(&self) -> Option<&'a str> {
        self.demand.ledger.as_ref().map(|id| &*id.0)
    }

    /// The worker's own idea of the live ledger may be stale, so that one must also have been written later.
    fn is_abandoned(&self, id: &str) -> bool {
        let written_ms = |id: &str| self.heads.get(id)?.written_ms;
        written_ms(id)
            .zip(self.live().and_then(written_ms))
            .is_some_and(|(own_ms, live_ms)| own_ms < live_ms && own_ms + ABANDONED_AFTER_MS < self.table.now_ms())
    }
}
