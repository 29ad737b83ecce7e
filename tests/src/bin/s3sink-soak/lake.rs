//! The catalog and the table of a soak with `--iceberg`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use s3sink_tests::iceberg::{Exchange, Tally, Verdict};
use s3sink_tests::servers::{Place, Server};
use s3sink_tests::{Bucket, Catalog, CatalogProxy, Sink, Table, Topic, wait};
use serde_json::{Value, json};

/// Short, so that the workers expire all the time. Spark's compaction needs its first snapshot for about this long.
const KEEP_SNAPSHOTS: &str = "45s";
const COLUMNS: [(&str, &str); 11] = [
    ("n", "bigint"),
    ("tenant", "string"),
    ("id", "string"),
    ("time", "timestamp"),
    ("kind", "string"),
    ("session", "string"),
    ("user", "struct<id:bigint,country:string,agent:string>"),
    ("page", "string"),
    ("items", "array<struct<sku:string,quantity:bigint,price:double>>"),
    ("note", "string"),
    ("noise", "string"),
];

/// The workers reach the catalog through the proxy. Spark and the checks go past it.
pub struct Lake {
    pub server: Server,
    pub proxy: CatalogProxy,
    pub table: Table,
}

/// The workers' commits, by what the catalog answered.
#[derive(Default)]
pub struct Commits {
    pub requests: usize,
    pub appends: usize,
    pub compactions: usize,
    pub expiries: usize,
    /// Refused with 409, as the table had changed.
    pub conflicts: usize,
}

/// The table at the end.
#[derive(Default)]
pub struct Contents {
    /// By PyIceberg.
    pub tally: Tally,
    pub spark_rows: usize,
    pub spark_numbers: usize,
    pub files: usize,
    pub manifests: usize,
    pub snapshots: usize,
    /// The keys of the sink's state that were written more than once.
    pub replaced: Vec<String>,
}

impl Lake {
    pub fn start(bucket: &Bucket) -> Self {
        let server = Server::catalog(Place::OwnHost, &bucket.store);
        let catalog = Catalog::at(&format!("http://{}", server.address()), bucket.store.clone());
        // Now, so that Spark's start takes no time from the faults.
        catalog.try_sql("SELECT 1").unwrap_or_else(|error| panic!("Spark does not start: {error}"));
        Self { server, proxy: CatalogProxy::start(&catalog), table: catalog.table(bucket, "events") }
    }

    /// Bulk records have no tenant, so they stay together and make multipart uploads.
    pub fn spec(&self) -> Value {
        let columns = COLUMNS.map(|(name, column_type)| json!({"name": name, "type": column_type}));
        let mut spec = self.table.spec();
        spec["output"] = json!({"columns": columns});
        spec["iceberg"]["partitionBy"] = json!(["bucket(8, tenant)"]);
        spec["iceberg"]["maintenance"] = json!({"keepSnapshots": KEEP_SNAPSHOTS});
        spec
    }

    /// Every other commit meets the verdict, so that the next can overtake it. Gives the count of all commits.
    pub fn disturb_commits(&self, verdict: Verdict) -> Arc<AtomicUsize> {
        let commits = Arc::new(AtomicUsize::new(0));
        let counted = commits.clone();
        self.proxy.decide(move |call| {
            let is_hit = call.commits() && counted.fetch_add(1, Relaxed).is_multiple_of(2);
            if is_hit { verdict.clone() } else { Verdict::Pass }
        });
        commits
    }

    /// Whether the current snapshot has at least so many rows within `limit`, by its summary.
    pub fn reaches(&self, rows: i64, limit: Duration) -> bool {
        let started = Instant::now();
        while self.rows() < Some(rows) {
            if started.elapsed() > limit {
                return false;
            }
            std::thread::sleep(Duration::from_secs(1));
        }
        true
    }

    fn rows(&self) -> Option<i64> {
        self.table.snapshots().last()?["summary"]["total-records"].as_str()?.parse().ok()
    }

    pub fn read(&self, sink: &Sink, topic: &Topic) -> Contents {
        let table = &self.table;
        // The workers may expire the snapshot that it reads.
        let counts = wait::until_ok("Spark to count the rows", || {
            table.try_sql("SELECT count(n) AS total, count(DISTINCT n) AS numbers FROM {table}")
        });
        let count = |name: &str| counts[0][name].as_u64().expect("a count") as usize;
        let mut replaced = sink.bucket.replaced(&sink.state_prefix());
        // The worker tests the store by trying to replace its probe.
        replaced.retain(|key| !key.ends_with("/_probe"));
        Contents {
            tally: table.tally(topic),
            spark_rows: count("total"),
            spark_numbers: count("numbers"),
            files: table.files().len(),
            manifests: table.manifests().len(),
            snapshots: table.snapshots().len(),
            replaced,
        }
    }
}

impl Commits {
    /// Counts what has passed since the last call.
    pub fn take_from(&mut self, proxy: &CatalogProxy) {
        for Exchange { call, status } in proxy.take_exchanges() {
            self.requests += 1;
            self.conflicts += usize::from(call.commits() && status == Some(409));
            let body = call.json();
            for update in body["updates"].as_array().into_iter().flatten().take(1).filter(|_| status == Some(200)) {
                let summary = &update["snapshot"]["summary"];
                self.appends += usize::from(summary["operation"] == "append");
                self.compactions += usize::from(summary["deleted-data-files"].is_string());
                self.expiries += usize::from(update["action"] == "remove-snapshots");
            }
        }
    }
}
