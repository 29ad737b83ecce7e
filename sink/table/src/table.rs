//! One topic's table, and what all work on it shares.

use std::cell::RefCell;
use std::sync::Arc;

use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use s3sink_api::report::Reason;
use s3sink_api::spec::Iceberg;
use s3sink_ledger::{Fault, LedgerId, TablePosition};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::catalog::Catalog;
use crate::group::Merged;
use crate::metadata::{MAIN, Metadata, Snapshot};

/// How often a change is made anew for a table that others keep changing, before that counts as a fault.
pub(crate) const ATTEMPTS: usize = 10;

pub struct Settings {
    pub(crate) iceberg: Iceberg,
    pub(crate) layout: Layout,
    pub(crate) bucket: String,
    pub(crate) state_prefix: String,
    pub(crate) ledger_id: LedgerId,
    /// For all of a worker's tables. Half is for commits, and half for maintenance.
    pub(crate) memory_bytes: usize,
}

impl Settings {
    /// `None` for a sink without `iceberg`.
    pub fn of(sink: &S3Sink, memory_bytes: usize) -> Option<Self> {
        Some(Self {
            iceberg: sink.spec.iceberg.clone()?,
            layout: Layout::of(&sink.spec),
            bucket: sink.spec.s3.bucket.clone(),
            state_prefix: sink.spec.s3.state_prefix(),
            ledger_id: LedgerId::of(&sink.spec.s3),
            memory_bytes,
        })
    }

    /// The most that is read as a whole: a table's description, a manifest, a list of them, or a footer.
    pub fn file_bytes(&self) -> usize {
        self.memory_bytes / 2
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitKind {
    Append,
    Compact,
    Expire,
    Schema,
    Properties,
}

impl CommitKind {
    pub const ALL: [Self; 5] = [Self::Append, Self::Compact, Self::Expire, Self::Schema, Self::Properties];

    pub fn label(self) -> &'static str {
        match self {
            Self::Append => "append",
            Self::Compact => "compact",
            Self::Expire => "expire",
            Self::Schema => "schema",
            Self::Properties => "properties",
        }
    }
}

pub struct Table<C, F> {
    pub(crate) catalog: Arc<C>,
    pub(crate) files: Arc<F>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) topic: Arc<str>,
    pub(crate) name: Vec<String>,
    /// Held from a load to its commit, so that the worker does not race itself.
    pub(crate) turn: Mutex<()>,
    /// The UUID that the file beside the ledger names.
    pub(crate) bound_to: RefCell<Option<String>>,
    pub(crate) probed_location: RefCell<Option<String>>,
    /// An object that was not published at the last look. It is asked for before the others of its entry.
    pub(crate) awaited_object: RefCell<Option<Box<str>>>,
    /// What a round of maintenance that failed has left for the next, which would otherwise be orphans.
    pub(crate) merged_files: RefCell<Vec<Merged>>,
    /// With their table's UUID.
    pub(crate) removed_snapshots: RefCell<(String, Vec<Snapshot>)>,
    random: RefCell<fastrand::Rng>,
    clock: Box<dyn Fn() -> i64>,
    on_commit: Box<dyn Fn(CommitKind)>,
}

impl<C: Catalog, F> Table<C, F> {
    pub fn new(topic: Arc<str>, settings: Arc<Settings>, catalog: Arc<C>, files: Arc<F>) -> Self {
        Self {
            name: settings.iceberg.table_of(&topic),
            catalog,
            files,
            settings,
            topic,
            turn: Mutex::default(),
            bound_to: RefCell::default(),
            probed_location: RefCell::default(),
            awaited_object: RefCell::default(),
            merged_files: RefCell::default(),
            removed_snapshots: RefCell::default(),
            random: RefCell::default(),
            clock: Box::new(|| jiff::Timestamp::now().as_millisecond()),
            on_commit: Box::new(drop),
        }
    }

    pub fn observed(self, on_commit: impl Fn(CommitKind) + 'static) -> Self {
        Self { on_commit: Box::new(on_commit), ..self }
    }

    /// For a run that can be repeated.
    pub fn seeded(self, seed: u64, clock_ms: impl Fn() -> i64 + 'static) -> Self {
        Self { random: fastrand::Rng::with_seed(seed).into(), clock: Box::new(clock_ms), ..self }
    }

    pub fn title(&self) -> String {
        self.name.join(".")
    }

    /// The name of the property that has the position.
    pub fn position_key(&self) -> String {
        TablePosition::key(&self.settings.ledger_id, &self.topic)
    }

    /// It is in the name of each data file of this sink and topic, before the id of the file's schema.
    pub fn file_mark(&self) -> String {
        format!("-{:08x}-", crc32fast::hash(self.position_key().as_bytes()))
    }

    pub(crate) fn now_ms(&self) -> i64 {
        (self.clock)()
    }

    pub(crate) fn new_id(&self) -> i64 {
        self.random.borrow_mut().i64(1..)
    }

    pub(crate) fn new_name(&self) -> String {
        format!("{:032x}", self.random.borrow_mut().u128(..))
    }

    /// Gives the table after the change, or `None` if it is no longer the one that the change was made for.
    pub(crate) async fn commit(
        &self,
        kind: CommitKind,
        base: &Metadata,
        mut requirements: Vec<Value>,
        updates: Vec<Value>,
    ) -> Result<Option<Metadata>, Fault> {
        requirements.push(json!({"type": "assert-table-uuid", "uuid": base.table_uuid}));
        let (name, namespace) = self.name.split_last().expect("a table has a name");
        let request = json!({"identifier": {"namespace": namespace, "name": name}, "requirements": requirements, "updates": updates});
        Ok(self.catalog.commit(&self.name, &request).await?.inspect(|_| (self.on_commit)(kind)))
    }

    pub(crate) fn unusable(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::new(Reason::TableUnusable, format!("the table {} cannot be used, as {cause}", self.title()))
    }

    pub(crate) fn contended(&self) -> Fault {
        let message = format!(
            "others changed the table {} under {ATTEMPTS} commits in a row; the sink keeps trying",
            self.title()
        );
        Fault::new(Reason::CatalogUnavailable, message)
    }
}

/// Every commit that moves the position also moves `main`. So this holds only while the position is as it was read.
pub(crate) fn main_is_unchanged(base: &Metadata) -> Value {
    ref_is_at(MAIN, base.current().map(|snapshot| snapshot.id))
}

pub(crate) fn ref_is_at(name: &str, snapshot_id: Option<i64>) -> Value {
    json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": snapshot_id})
}
