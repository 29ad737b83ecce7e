//! Apache Iceberg's Connect sink, with its catalog in SQLite.
//!
//! Its table has no partitions. That spares it the transform that it would need to read the time.

use anyhow::Result;
use s3sink_tests::Bucket;
use serde_json::json;

use super::Trial;
use super::connect::{Connect, USUAL_HEAP_MIB, joined, json_converter, lab_jars};
use crate::check::Folders;
use crate::results::Run;
use crate::stage::DATA_PREFIX;

pub fn runs(trial: &Trial<'_>) -> Result<Vec<Run>> {
    let control = trial.stage.topic("control", 1);
    let connect = Connect::start(trial.stage, &lab_jars("iceberg")?, USUAL_HEAP_MIB)?;
    let config = |bucket: &Bucket| {
        let catalog = connect.home.path().join(&bucket.name);
        let sink = json!({
            "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
            "iceberg.tables": "bench.events",
            "iceberg.tables.auto-create-enabled": true,
            "iceberg.tables.auto-create-props.write.parquet.compression-codec": "snappy",
            "iceberg.control.topic": control.name,
            "iceberg.control.commit.interval-ms": 5_000,
            "iceberg.kafka.bootstrap.servers": trial.stage.bootstrap(),
            "iceberg.kafka.security.protocol": trial.stage.security_protocol(),
            "iceberg.catalog.catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
            "iceberg.catalog.uri": format!("jdbc:sqlite:{}?busy_timeout=30000", catalog.display()),
            "iceberg.catalog.warehouse": format!("s3://{}/{DATA_PREFIX}", bucket.name),
            "iceberg.catalog.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
            "iceberg.catalog.s3.endpoint": bucket.store.endpoint,
            "iceberg.catalog.s3.path-style-access": true,
        });
        joined([sink, json_converter()])
    };
    connect.warm_up(trial, config)?;
    trial.repeat(|| connect.run(trial, Folders::Any, config))
}
