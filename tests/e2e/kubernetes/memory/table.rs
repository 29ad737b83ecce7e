//! A table after very many commits.

use s3sink_tests::parquet::output_for_events;
use s3sink_tests::{Bucket, Catalog, CatalogProxy, Events, Producer, Proxy, Topic, wait};
use serde_json::json;

use super::trial::Trial;

/// Compaction and expiry come only now and then, so a commit's cost is the mean of this many.
const WINDOW: usize = 50;
const RECORDS_PER_COMMIT: usize = 100;

#[derive(Debug)]
struct Figures {
    files: usize,
    manifests: usize,
    snapshots: usize,
    metadata_bytes: usize,
    store_requests_per_commit: f64,
    catalog_requests_per_commit: f64,
}

pub fn a_thousand_commits() {
    let (topic, bucket) = (Topic::create("commits", 1), Bucket::create("commits"));
    let table = Catalog::shared().table(&bucket, "events");
    let (store, catalog) = (Proxy::start(&bucket), CatalogProxy::start(&table.catalog));
    let spec = json!({
        "s3": {"endpoint": store.endpoint},
        "output": output_for_events(),
        "flush": {"records": RECORDS_PER_COMMIT, "interval": "1h"},
        "iceberg": {"catalog": {"url": catalog.url}, "table": table.name, "maintenance": {"keepSnapshots": "5s"}},
    });
    let trial = Trial::start(&topic, &bucket, spec);
    let (producer, mut events) = (Producer::new(&topic, &[]), Events::new(1));
    // Gives the number of calls to the catalog.
    let mut commit = |times: usize| {
        let mut calls = 0;
        for _ in 0..times {
            producer.send_all(events.by_ref().take(RECORDS_PER_COMMIT));
            wait::until("an append", || {
                trial.assert_same_process();
                let exchanges = catalog.take_exchanges();
                calls += exchanges.len();
                exchanges.iter().any(|it| it.call.appends() && it.status == Some(200))
            });
        }
        calls
    };

    let [early, late] = [(10, 10), (1000 - 10 - WINDOW, 1000)].map(|(further, count)| {
        commit(further);
        let (files, manifests, snapshots) = (table.files().len(), table.manifests().len(), table.snapshots().len());
        let metadata_bytes = table.metadata().to_string().len();
        store.take_exchanges();
        let catalog_requests_per_commit = commit(WINDOW) as f64 / WINDOW as f64;
        let store_requests_per_commit = store.take_exchanges().len() as f64 / WINDOW as f64;
        let figures = Figures {
            files,
            manifests,
            snapshots,
            metadata_bytes,
            store_requests_per_commit,
            catalog_requests_per_commit,
        };
        println!("at commit {count}: {figures:?}");
        figures
    });
    table.wait_exact(&topic);
    trial.drain("a thousand commits", &topic);
    assert!(late.files <= 50 && late.manifests <= 100, "{late:?}");
    assert!(late.snapshots <= 500 && late.metadata_bytes <= 512 << 10, "{late:?}");
    assert!(late.store_requests_per_commit <= 2.0 * early.store_requests_per_commit, "{early:?}, {late:?}");
    assert!(late.catalog_requests_per_commit <= 2.0 * early.catalog_requests_per_commit, "{early:?}, {late:?}");
}
