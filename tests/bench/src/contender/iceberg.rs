//! Apache Iceberg's Connect sink.

use anyhow::Result;
use s3sink_tests::{Bucket, Table, Topic};
use serde_json::{Value, json};

use super::Trial;
use super::connect::{Connect, USUAL_HEAP_MIB, joined, json_converter, lab_jars};
use crate::check::Folders;
use crate::results::Run;
use crate::stage::lake::COMMIT_INTERVAL;
use crate::stage::{DATA_PREFIX, Stage};

/// With its catalog in SQLite, and a table that it makes itself. That has no partitions, which spares it the transform
/// that it would need to read the time.
pub fn runs(trial: &Trial<'_>) -> Result<Vec<Run>> {
    let control = trial.stage.topic("control", 1);
    let connect = Connect::start(trial.stage, &lab_jars("iceberg")?, USUAL_HEAP_MIB)?;
    let config = |bucket: &Bucket| {
        let catalog = connect.home.path().join(&bucket.name);
        let own = json!({
            "iceberg.tables": "bench.events",
            "iceberg.tables.auto-create-enabled": true,
            "iceberg.tables.auto-create-props.write.parquet.compression-codec": "snappy",
            "iceberg.catalog.catalog-impl": "org.apache.iceberg.jdbc.JdbcCatalog",
            "iceberg.catalog.uri": format!("jdbc:sqlite:{}?busy_timeout=30000", catalog.display()),
            "iceberg.catalog.warehouse": format!("s3://{}/{DATA_PREFIX}", bucket.name),
        });
        joined([common(trial.stage, &control, bucket), own, json_converter()])
    };
    connect.warm_up(trial, config)?;
    trial.repeat(|| connect.run(trial, Folders::Any, config))
}

/// On the REST catalog, until the table has every row. It does not compact.
pub fn table_runs(trial: &Trial<'_>) -> Result<Vec<Run>> {
    let Trial { stage, load, .. } = *trial;
    let (lake, control) = (stage.lake(), stage.topic("control", 1));
    let connect = Connect::start(stage, &lab_jars("iceberg")?, USUAL_HEAP_MIB)?;
    let config = |table: &Table| {
        let own = json!({
            "iceberg.tables": table.name,
            "iceberg.catalog.type": "rest",
            "iceberg.catalog.uri": lake.proxy.url,
            // It would add a request to each commit.
            "iceberg.catalog.rest-metrics-reporting-enabled": false,
        });
        joined([common(stage, &control, &table.bucket), own, json_converter()])
    };
    connect.warm_up(trial, |bucket| config(&lake.create_table(bucket)))?;
    // Its group commits an offset before the table has the record.
    trial.repeat(|| {
        stage.measure_table(load, |table, commits| connect.time(load, config(table), |_| commits.is_filled()))
    })
}

fn common(stage: &Stage, control: &Topic, bucket: &Bucket) -> Value {
    json!({
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "iceberg.control.topic": control.name,
        "iceberg.control.commit.interval-ms": COMMIT_INTERVAL.as_millis() as u64,
        "iceberg.kafka.bootstrap.servers": stage.bootstrap(),
        "iceberg.kafka.security.protocol": stage.security_protocol(),
        "iceberg.catalog.io-impl": "org.apache.iceberg.aws.s3.S3FileIO",
        "iceberg.catalog.s3.endpoint": bucket.store.endpoint,
        "iceberg.catalog.s3.path-style-access": true,
    })
}
