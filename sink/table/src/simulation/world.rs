//! All that a run's tasks share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_engine::TableDemand;
use s3sink_ledger::Fault;
use serde_json::{Value, json};

use super::catalog::Slip;
use crate::metadata::Metadata;
use crate::{Settings, Table};

pub type SimulatedTable = Table<World, World>;

pub struct World {
    pub sink: S3Sink,
    pub slip: Option<Slip>,
    state: Mutex<State>,
}

pub struct State {
    pub random: Rng,
    pub now_ms: i64,
    /// How likely each kind of fault is at a request.
    pub fault_rate: f64,
    pub files: BTreeMap<String, StoredFile>,
    pub uploads: BTreeMap<String, Vec<Bytes>>,
    /// Null before it is made.
    pub table: Value,
    /// Commits whose senders have given up on them.
    pub late: Vec<Value>,
    /// As the writer of the ledger knows it.
    pub demand: TableDemand,
    /// The rows that the table must get.
    pub published: BTreeSet<i64>,
    /// For each manifest of deletes, the files that they may apply to.
    pub deleted_from: BTreeMap<String, BTreeSet<String>>,
    /// Set by a rollback: the rows that it may have taken out.
    pub rolled_back: Option<BTreeSet<i64>>,
    pub events: BTreeSet<&'static str>,
    pub violation: Option<String>,
}

pub struct StoredFile {
    pub bytes: Bytes,
    pub token: Option<String>,
    pub written_ms: i64,
}

impl World {
    pub fn new(seed: u64, slip: Option<Slip>) -> Arc<Self> {
        let mut random = Rng::with_seed(seed);
        let spec = json!({
            "kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["t"]},
            "s3": {"bucket": "lake"},
            "iceberg": {
                "catalog": {"url": "http://catalog"},
                "table": "lake.t",
                "partitionBy": if random.bool() { json!(["bucket(2, n)"]) } else { json!([]) },
                "maintenance": {"keepSnapshots": random.choice(["1s", "1m", "5m", "1d"])},
            },
        });
        let (files, uploads, table, late, demand, published, deleted_from, rolled_back, events, violation) =
            Default::default();
        let (now_ms, fault_rate) = (1_700_000_000_000, random.choice([0.0, 0.01, 0.04]).unwrap());
        let state = State {
            random,
            now_ms,
            fault_rate,
            files,
            uploads,
            table,
            late,
            demand,
            published,
            deleted_from,
            rolled_back,
            events,
            violation,
        };
        Arc::new(Self { sink: S3Sink::new("t", serde_json::from_value(spec).unwrap()), slip, state: state.into() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn chance(&self, probability: f64) -> bool {
        self.state().random.f64() < probability
    }

    pub fn below(&self, end: usize) -> usize {
        self.state().random.usize(..end)
    }

    pub fn note(&self, event: &'static str) {
        self.state().events.insert(event);
    }

    /// As a process that has just started has it. With the least memory, large row groups are copied and not merged.
    pub fn table(self: &Arc<Self>) -> SimulatedTable {
        let memory_bytes = if self.chance(0.2) { 40 << 10 } else { 16 << 20 };
        let (settings, seed, world) =
            (Settings::of(&self.sink, memory_bytes).unwrap(), self.state().random.u64(..), self.clone());
        Table::new("t".into(), settings.into(), self.clone(), self.clone()).seeded(seed, move || world.state().now_ms)
    }

    /// Lets the other tasks go on, now and then for long.
    pub async fn travel(&self) {
        let most = if self.chance(0.02) { 200 } else { 3 };
        pause(self.below(most)).await;
    }

    /// A request that may be lost on its way there or back.
    pub async fn request<T>(&self, reason: Reason, serve: impl FnOnce(&mut State) -> T) -> Result<T, Fault> {
        let rate = self.state().fault_rate / 4.0;
        self.travel().await;
        let answer = (!self.chance(rate)).then(|| serve(&mut self.state()));
        self.travel().await;
        answer.filter(|_| !self.chance(rate)).ok_or_else(|| Fault::new(reason, "injected"))
    }
}

impl State {
    pub fn metadata(&self) -> Option<Metadata> {
        (!self.table.is_null()).then(|| serde_json::from_str(&self.table.to_string()).unwrap())
    }

    pub fn create(&mut self, key: &str, bytes: Bytes, token: Option<&str>) {
        let file = StoredFile { bytes, token: token.map(String::from), written_ms: self.now_ms };
        self.files.entry(key.into()).or_insert(file);
    }
}

pub async fn pause(mut turns: usize) {
    std::future::poll_fn(|context| {
        let Some(left) = turns.checked_sub(1) else { return Poll::Ready(()) };
        turns = left;
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
