//! The Iceberg catalog that both sinks commit to, and the table that each is given.

use std::time::{Duration, Instant};

use s3sink_tests::iceberg::Exchange;
use s3sink_tests::servers::{Place, Server};
use s3sink_tests::{Bucket, Catalog, CatalogProxy, Proxy, Store, Table};
use serde_json::json;

use crate::event::{TIME_FIELD_ID, iceberg_schema};
use crate::results::TableRun;

pub const COMMIT_INTERVAL: Duration = Duration::from_secs(5);
/// The two sinks have different defaults.
const TARGET_FILE_BYTES: u64 = 128 << 20;

pub struct Lake {
    /// The sinks' way to the catalog. The checks go past it.
    pub proxy: CatalogProxy,
    catalog: Catalog,
    _server: Server,
    /// The catalog's way to the store, so that its requests can be told from a sink's.
    store_proxy: Proxy,
}

impl Lake {
    pub fn start(store: Store) -> Self {
        let store_proxy = Proxy::start(&Bucket::existing(store.clone(), ""));
        let server = Server::catalog(Place::Shared, &Store { endpoint: store_proxy.endpoint.clone(), ..store });
        let catalog = Catalog::at(&format!("http://{}", server.address()), store);
        Self { proxy: CatalogProxy::start(&catalog), catalog, _server: server, store_proxy }
    }

    /// Made here, so that neither sink chooses its schema, partitions or codec.
    pub fn create_table(&self, bucket: &Bucket) -> Table {
        let table = self.catalog.table(bucket, "events");
        let hour = json!({"source-id": TIME_FIELD_ID, "field-id": 1000, "name": "time_hour", "transform": "hour"});
        table.create(json!({
            "schema": iceberg_schema(),
            "partition-spec": {"spec-id": 0, "fields": [hour]},
            "properties": {
                "write.parquet.compression-codec": "snappy",
                "write.target-file-size-bytes": TARGET_FILE_BYTES.to_string(),
            },
        }));
        table
    }

    /// How many the catalog has made since the last call.
    pub fn take_store_requests(&self) -> u64 {
        self.store_proxy.wait_idle();
        self.store_proxy.take_exchanges().len() as u64
    }
}

/// Follows a table by the commits that pass the proxy. Asking the catalog would take a share of the sink's cores.
pub struct Commits<'a> {
    proxy: &'a CatalogProxy,
    namespace: &'a str,
    events: usize,
    started: Instant,
    is_filled: bool,
    /// From the start until the newest snapshot.
    pub last_snapshot: Duration,
    pub figures: TableRun,
}

impl<'a> Commits<'a> {
    pub fn start(lake: &'a Lake, table: &'a Table, events: usize) -> Self {
        lake.proxy.take_exchanges();
        Self {
            proxy: &lake.proxy,
            namespace: &table.bucket.name,
            events,
            started: Instant::now(),
            is_filled: false,
            last_snapshot: Duration::ZERO,
            figures: TableRun::default(),
        }
    }

    /// Whether the table has a row for each event.
    pub fn is_filled(&mut self) -> bool {
        self.proxy.take_exchanges().iter().for_each(|exchange| self.note(exchange));
        self.is_filled
    }

    /// The same, and no snapshot has come for so long.
    pub fn has_rested(&mut self, rest: Duration) -> bool {
        self.is_filled() && self.started.elapsed() > self.last_snapshot + rest
    }

    fn note(&mut self, Exchange { call, status }: &Exchange) {
        self.figures.catalog_requests += 1;
        // A connector of the warm-up may commit once more as it ends.
        if *status != Some(200) || !call.uri.path().contains(self.namespace) {
            return;
        }
        let body = call.json();
        for snapshot in body["updates"].as_array().into_iter().flatten().filter_map(|update| update.get("snapshot")) {
            let summary = &snapshot["summary"];
            self.last_snapshot = self.started.elapsed();
            self.figures.appends += usize::from(summary["operation"] == "append");
            self.figures.compactions += usize::from(summary["deleted-data-files"].is_string());
            let rows = summary["total-records"].as_str().and_then(|rows| rows.parse::<usize>().ok());
            if !self.is_filled && rows >= Some(self.events) {
                (self.is_filled, self.figures.filled_seconds) = (true, self.last_snapshot.as_secs_f64());
            }
        }
    }
}
