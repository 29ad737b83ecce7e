//! `kubectl s3sink preview` describes the table that a sink would make.

use std::io::ErrorKind;
use std::net::TcpListener;

use s3sink_tests::command::run_with_input;
use s3sink_tests::env::{binary, kafka_bootstrap};
use serde_json::json;

use super::columns;
use crate::worker::assert_mentions;

#[test]
fn preview_shows_the_schema_and_the_partitions_and_asks_no_catalog() {
    let catalog = TcpListener::bind("127.0.0.1:0").unwrap();
    catalog.set_nonblocking(true).unwrap();
    let manifest = json!({
        "apiVersion": "s3sink.io/v1alpha1", "kind": "S3Sink", "metadata": {"name": "orders"},
        "spec": {
            "kafka": {"bootstrapServers": [kafka_bootstrap()], "topics": ["shop-orders"]},
            "s3": {"bucket": "lake"},
            "output": columns(&[("at", "timestamp"), ("items", "array<struct<price:decimal(6,2)>>")]),
            "iceberg": {
                "catalog": {"url": format!("http://{}", catalog.local_addr().unwrap())},
                "table": "analytics.{topic}",
                "partitionBy": ["day(at)", "bucket(16, n)"],
            },
        },
    });
    let payload = json!({"n": 34, "at": "2024-02-29T12:00:00Z", "items": [{"price": 1.5}]}).to_string();
    let line = json!({"topic": "shop-orders", "partition": 0, "offset": 0, "ts": 1, "payload": payload});
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    std::fs::write(path("sink"), manifest.to_string()).unwrap();
    let plugin = binary("kubectl-s3sink").display().to_string();
    let output = run_with_input(
        &[&plugin, "preview", "-f", &path("sink"), "--records", "-", "--out", &path("out")],
        line.to_string().as_bytes(),
    );

    assert_mentions(
        &output,
        &[
            "analytics/shop_orders/data/at_day=2024-02-29/n_bucket=3/",
            "If the table analytics.shop_orders does not exist",
            "  n      long\n  at     timestamptz\n  items  list<struct<price: decimal(6, 2)>>\n",
            "It is partitioned by day(at), bucket(16, n).",
        ],
    );
    assert_eq!(catalog.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
