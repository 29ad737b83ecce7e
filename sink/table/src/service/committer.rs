//! When one table is loaded and committed to, and what the worker shows of it.

use std::time::Duration;

use jiff::Timestamp;
use s3sink_api::layout::TableLayout;
use s3sink_api::report::{Reason, TableReport};
use s3sink_engine::TableDemand;
use s3sink_format::table::Partitioning;
use s3sink_ledger::{Fault, TablePosition};
use tokio::sync::watch;
use tokio::time::Instant;

use super::maintainer::Maintainer;
use super::{RestTable, Shared, Work, may_pass};
use crate::ledgers::{Head, Heads};
use crate::open::Opened;

const MINUTE: Duration = Duration::from_secs(60);
/// For what hardly ever changes: the topic's other ledgers, and an idle table that another worker commits to.
const RARELY: Duration = Duration::from_secs(600);
const SHOW_LAG_EVERY: Duration = Duration::from_secs(2);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(15);
/// The owner of partition 0 may be stuck, so any worker commits to a table that is this far behind.
const HELP_AFTER_SECONDS: u64 = 120;
/// Files that no snapshot has are orphans to other engines, which remove those after three days by default.
const MOST_LAG_SECONDS: u64 = 3_600;

pub struct Committer<'a> {
    shared: &'a Shared,
    table: &'a RestTable,
    maintainer: &'a Maintainer<'a>,
    /// The latest, which stays while the topic is being left.
    demand: TableDemand,
    is_leaving: bool,
    /// `None` while there is no table.
    known: Option<Known>,
    loaded_at: Option<Instant>,
    peeked_at: Option<Instant>,
    heads: Heads,
    listed_at: Option<Instant>,
    /// The first entry that the table lacks, and when it was written.
    behind: Option<(String, i64)>,
    fault: Option<Fault>,
    failures: u32,
    /// A fault has shown that nothing must be written for the table, and no step has succeeded since.
    is_forbidden: bool,
    /// Why the columns that a row waits for could not be added.
    unevolved: Option<Fault>,
}

/// The table at the last look.
struct Known {
    position: TablePosition,
    /// The UUID, the location, the schema and the spec that the next two are of.
    version: (String, String, i32, i32),
    layout: Result<TableLayout, Fault>,
    partition_by: Vec<String>,
    json_bytes: usize,
}

impl<'a> Committer<'a> {
    pub fn new(shared: &'a Shared, table: &'a RestTable, maintainer: &'a Maintainer<'a>) -> Self {
        let (demand, known, loaded_at, peeked_at, heads, listed_at, behind, fault, failures) = Default::default();
        Self {
            shared,
            table,
            maintainer,
            demand,
            known,
            loaded_at,
            peeked_at,
            heads,
            listed_at,
            behind,
            fault,
            failures,
            is_leaving: false,
            is_forbidden: false,
            unevolved: None,
        }
    }

    pub async fn run(mut self, mut demands: watch::Receiver<Option<TableDemand>>) {
        loop {
            let demand = demands.borrow_and_update().clone();
            self.is_leaving = demand.is_none();
            self.note_demand(demand);
            let outcome = self.step().await;
            self.failures = if outcome.is_ok() { 0 } else { self.failures.saturating_add(1) };
            self.fault = outcome.clone().err();
            self.is_forbidden = self.fault.as_ref().is_some_and(|fault| self.is_forbidden || forbids_writing(fault));
            if let Some(fault) = &self.fault {
                tracing::debug!(table = self.table.title(), %fault, "a step failed");
                // The lag is what matters in an outage, and it needs only the store.
                let _ = self.measure_lag().await;
            }
            self.show();
            let pause = match outcome {
                Ok(true) => continue,
                Ok(false) if self.is_leaving && demands.borrow().is_none() => return,
                Err(fault) if self.is_leaving && demands.borrow().is_none() && !may_pass(&fault) => return,
                Ok(false) if self.unevolved.is_some() => self.poll().min(LONGEST_RETRY_PAUSE),
                Ok(false) => self.poll(),
                Err(_) => Duration::from_millis(250 << self.failures.min(8)).min(LONGEST_RETRY_PAUSE),
            };
            tokio::select! { Ok(()) = demands.changed() => {}, () = tokio::time::sleep(pause) => {} }
        }
    }

    fn note_demand(&mut self, demand: Option<TableDemand>) {
        let Some(demand) = demand else {
            self.demand.lacking = None;
            return self.maintainer.set_leading(false);
        };
        self.unevolved.take_if(|_| demand.lacking.is_none());
        if demand.ledger.is_some() && demand.ledger != self.demand.ledger {
            self.listed_at = None;
        }
        self.demand = TableDemand { ledger: demand.ledger.or(self.demand.ledger.take()), ..demand };
    }

    fn poll(&self) -> Duration {
        if self.demand.leads { self.shared.poll } else { MINUTE }
    }

    fn live(&self) -> Option<&str> {
        self.demand.ledger.as_ref().map(|id| &*id.0)
    }

    /// Returns whether there may be more to commit at once.
    async fn step(&mut self) -> Result<bool, Fault> {
        let is_leaving = self.is_leaving;
        let is_due = |at: Option<Instant>, every| at.is_none_or(|at| at.elapsed() >= every);
        let (table, mut commits) = (self.table, self.demand.leads || is_leaving);
        let peeks = is_leaving || self.fault.is_some() || is_due(self.peeked_at, self.poll());
        let opens = self.fault.is_some()
            || self.demand.lacking.is_some()
            || is_due(self.loaded_at, if self.demand.leads { MINUTE } else { RARELY })
            || (peeks && self.known.is_none() && table.binding().await?.is_some())
            || (peeks && !commits && self.first_untaken().await?.is_some());
        if peeks {
            self.peeked_at = Some(Instant::now());
        }
        if opens {
            let _memory = self.take_memory().await;
            self.open().await?;
            self.measure_lag().await?;
            // The rows that wait for their columns need not wait for a commit too.
            self.show();
        }
        commits |= self.lag_seconds() >= HELP_AFTER_SECONDS && opens;
        self.maintainer.set_leading(self.demand.leads && !is_leaving && self.known.is_some());
        let Some(known) = self.known.as_ref().filter(|_| commits) else { return Ok(false) };
        if is_due(self.listed_at, RARELY) {
            self.heads = table.heads().await?;
            table.check_not_ahead(&known.position, &self.heads)?;
            self.listed_at = Some(Instant::now());
        }
        self.note_own_head();
        let has_news = self
            .known
            .as_ref()
            .is_some_and(|it| self.heads.iter().any(|(id, head)| head.number >= it.position.next_of(id)));
        if !has_news && (!peeks || self.first_untaken().await?.is_none()) {
            self.behind = None;
            return Ok(false);
        }
        self.append().await
    }

    /// Columns that the catalog refuses must not keep what is stored from being committed.
    async fn open(&mut self) -> Result<(), Fault> {
        let (table, lacking) = (self.table, self.demand.lacking.clone());
        let mut opened = self.showing_lag(table.open(lacking.as_deref())).await;
        self.unevolved = opened
            .as_ref()
            .err()
            .filter(|it| it.reason == Reason::CatalogRefused && self.demand.lacking.is_some())
            .cloned();
        if self.unevolved.is_some() {
            opened = self.table.open(None).await;
        }
        opened.map(|opened| self.note_table(opened.as_ref()))
    }

    async fn append(&mut self) -> Result<bool, Fault> {
        let _memory = self.take_memory().await;
        let (table, heads, demand) = (self.table, self.heads.clone(), self.demand.clone());
        let appended = self.showing_lag(table.append(&heads, &demand)).await?;
        self.note_table(appended.as_ref().map(|appended| &appended.opened));
        let entries = appended.map_or(0, |appended| appended.entries);
        self.maintainer.count_entries(entries);
        self.measure_lag().await?;
        Ok(entries > 0 && self.behind.is_some())
    }

    /// The lag must grow while a request hangs.
    async fn showing_lag<T>(&mut self, work: impl Future<Output = T>) -> T {
        let watch = async {
            loop {
                tokio::time::sleep(SHOW_LAG_EVERY).await;
                let _ = self.measure_lag().await;
                self.show();
            }
        };
        tokio::select! { outcome = work => outcome, never = watch => never }
    }

    async fn take_memory(&self) -> impl Sized + use<'a> {
        self.shared.take_memory(self.known.as_ref().map_or(0, |known| known.json_bytes)).await
    }

    fn note_own_head(&mut self) {
        if let Some((id, number)) = self.live().map(String::from).zip(self.demand.head) {
            let head = self.heads.entry(id).or_insert(Head { number, written_ms: None });
            head.number = number.max(head.number);
        }
    }

    fn note_table(&mut self, opened: Option<&Opened>) {
        self.loaded_at = Some(Instant::now());
        let Some(Opened { metadata, position }) = opened else { return self.known = None };
        let version = (
            metadata.table_uuid.clone(),
            metadata.data_location(),
            metadata.current_schema_id,
            metadata.default_spec_id,
        );
        let (layout, partition_by) = match self.known.take().filter(|known| known.version == version) {
            Some(known) => (known.layout, known.partition_by),
            None => {
                let spec = metadata.spec(metadata.default_spec_id).zip(metadata.schema());
                let partitioning =
                    spec.and_then(|(spec, schema)| Partitioning::new(spec, &schema.fields).ok()).unwrap_or_default();
                let terms = Vec::from_iter(partitioning.fields.into_iter().map(|field| field.term));
                if self
                    .shared
                    .settings
                    .iceberg
                    .partition_terms()
                    .is_ok_and(|wanted| !wanted.is_empty() && wanted != terms)
                {
                    let table = self.table.title();
                    tracing::warn!(
                        table,
                        "the table keeps its own partitions, which are not those of iceberg.partitionBy"
                    );
                }
                (self.table.layout(metadata), terms.iter().map(ToString::to_string).collect())
            }
        };
        self.shared.untaken.lock().extend(position.next.iter().map(|(id, &next)| (self.table.ledger_folder(id), next)));
        self.known =
            Some(Known { position: position.clone(), version, layout, partition_by, json_bytes: metadata.json_bytes });
    }

    async fn first_untaken(&self) -> Result<Option<String>, Fault> {
        let Some(known) = &self.known else { return Ok(None) };
        self.table.first_untaken(&known.position, &self.heads, self.live()).await
    }

    async fn measure_lag(&mut self) -> Result<(), Fault> {
        match self.first_untaken().await? {
            None => self.behind = None,
            Some(key) if self.behind.as_ref().is_some_and(|(known, _)| *known == key) => {}
            Some(key) => {
                let written_ms = self.shared.store.find_first(&key).await?.and_then(|file| file.modified_ms);
                self.behind = Some((key, written_ms.unwrap_or(self.table.now_ms())));
            }
        }
        Ok(())
    }

    fn lag_seconds(&self) -> u64 {
        self.behind
            .as_ref()
            .map_or(0, |(_, written_ms)| u64::try_from((self.table.now_ms() - written_ms) / 1_000).unwrap_or(0))
    }

    fn show(&self) {
        let (observer, topic, is_leaving) = (&self.shared.observer, &self.table.topic, self.is_leaving);
        observer.set_problem(
            topic,
            Work::Committing,
            self.fault.as_ref().filter(|fault| self.failures > 1 || !may_pass(fault)),
        );
        let writable = self.writable();
        observer.set_problem(topic, Work::Writing, writable.as_ref().err().or(self.unevolved.as_ref()));
        if !is_leaving {
            observer.set_layout(topic, writable.ok().flatten());
        }
        let time = |ms| Timestamp::from_millisecond(ms).ok();
        let report = self.known.as_ref().map(|Known { position, partition_by, .. }| TableReport {
            name: self.table.title(),
            partition_by: partition_by.clone(),
            commits: self.demand.leads && !is_leaving,
            last_commit: position.snapshot.and_then(|snapshot| time(snapshot.timestamp_ms)),
            watermark: position.watermark_ms.and_then(time),
            lag_seconds: self.lag_seconds(),
        });
        observer.set_report(topic, report);
    }

    /// `None` where the commits' own fault says why the topic is not read.
    fn writable(&self) -> Result<Option<TableLayout>, Fault> {
        if self.loaded_at.is_none() || self.is_forbidden {
            return Ok(None);
        }
        if self.lag_seconds() >= MOST_LAG_SECONDS {
            let message = format!(
                "the table {} is over an hour behind its ledger, so {} is not read until it has caught up; remove the \
                 cause of its other problem, and let nothing remove its orphan files meanwhile",
                self.table.title(),
                self.table.topic
            );
            return Err(Fault::new(Reason::TableBehind, message));
        }
        self.known.as_ref().map_or(Ok(TableLayout::default()), |known| known.layout.clone()).map(Some)
    }
}

fn forbids_writing(fault: &Fault) -> bool {
    matches!(fault.reason, Reason::TableDiverged | Reason::TableUnusable | Reason::StoreUnsafe)
}
