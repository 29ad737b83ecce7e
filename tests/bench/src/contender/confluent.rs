//! Confluent's S3 connector, from a plugin folder that the user supplies.

use std::path::Path;

use anyhow::Result;
use s3sink_tests::Bucket;
use serde_json::{Value, json};

use super::Trial;
use super::connect::{Connect, USUAL_HEAP_MIB, joined, json_converter};
use crate::check::Folders;
use crate::results::Run;
use crate::stage::{DATA_PREFIX, Unfinished};
use crate::workload::{Confluent, Output};

/// The runs, and a remark on the heap where that was searched for.
pub fn runs(trial: &Trial<'_>, variant: Confluent, plugin: &Path) -> Result<(Vec<Run>, String)> {
    let config = |bucket: &Bucket| config(trial, variant, bucket);
    let run = |connect: &Connect| connect.run(trial, trial.workload.folders, config);
    let timed = |trial: &Trial<'_>, heap_mib| {
        let connect = Connect::start(trial.stage, plugin, heap_mib)?;
        connect.warm_up(trial, config)?;
        trial.repeat(|| run(&connect))
    };
    if trial.workload.folders != Folders::HourOfDue {
        return Ok((timed(trial, USUAL_HEAP_MIB)?, String::new()));
    }
    // With a whole part for each open file, the largest heap is the only one with a chance.
    let skipped = if variant == Confluent::FixedBuffer { trial.heaps_mib.len() - 1 } else { 0 };
    let mut outcomes = Vec::new();
    for &heap_mib in &trial.heaps_mib[skipped..] {
        println!("    with a heap of {heap_mib} MiB");
        let outcome = run(&Connect::start(trial.stage, plugin, heap_mib)?);
        match outcome {
            Ok(least) => {
                // In its smallest heap it spends much of its time collecting garbage. A run takes minutes, so one must do.
                let roomy_mib = (2 * heap_mib).clamp(USUAL_HEAP_MIB, heap_mib.max(4 * USUAL_HEAP_MIB));
                outcomes.push(format!("finishes with a heap of {heap_mib} MiB, in {} MiB", least.peak_bytes >> 20));
                outcomes.push(format!("is timed with a heap of {roomy_mib} MiB"));
                return Ok((timed(&Trial { runs: 1, ..*trial }, roomy_mib)?, outcomes.join("; ")));
            }
            Err(error) if error.is::<Unfinished>() => outcomes.push(format!("{error} with {heap_mib} MiB")),
            Err(error) => return Err(error),
        }
    }
    Ok((Vec::new(), outcomes.join("; ")))
}

fn config(trial: &Trial<'_>, variant: Confluent, bucket: &Bucket) -> Value {
    let workload = trial.workload;
    let common = json!({
        "connector.class": "io.confluent.connect.s3.S3SinkConnector",
        "storage.class": "io.confluent.connect.s3.storage.S3Storage",
        "store.url": bucket.store.endpoint,
        "s3.region": "us-east-1",
        "s3.bucket.name": bucket.name,
        "s3.http.send.expect.continue": false,
        "s3.elastic.buffer.enable": variant != Confluent::FixedBuffer,
        "topics.dir": DATA_PREFIX,
        "flush.size": workload.flush_records(),
    });
    let input = match workload.output {
        Output::Bytes => json!({}),
        _ if workload.shape.is_avro => json!({
            "value.converter": "io.confluent.connect.avro.AvroConverter",
            "value.converter.schema.registry.url": trial.stage.registry.url,
        }),
        _ => json_converter(),
    };
    let format = |class| format!("io.confluent.connect.s3.format.{class}");
    let output = match workload.output {
        Output::Bytes => json!({"format.class": format("bytearray.ByteArrayFormat")}),
        Output::Parquet => json!({"format.class": format("parquet.ParquetFormat"), "parquet.codec": "snappy"}),
        Output::Json => json!({"format.class": format("json.JsonFormat")}),
        // It has no zstd for JSON.
        Output::Gzip | Output::Zstd => json!({
            "format.class": format("json.JsonFormat"),
            "s3.compression.type": "gzip",
            "s3.compression.level": if variant == Confluent::GzipLevel1 { 1 } else { -1 },
        }),
    };
    let folders = workload.time_field().map(|field| {
        json!({
            "partitioner.class": "io.confluent.connect.storage.partitioner.TimeBasedPartitioner",
            "partition.duration.ms": 3_600_000,
            "path.format": "'dt'=YYYY-MM-dd/'hour'=HH",
            "locale": "en-US",
            "timezone": "UTC",
            "timestamp.extractor": "RecordField",
            "timestamp.field": field,
        })
    });
    let least_memory = (workload.folders == Folders::HourOfDue)
        .then(|| json!({"s3.part.size": 5 << 20, "s3.elastic.buffer.init.capacity": 4096}));
    joined([common, input, output].into_iter().chain(folders).chain(least_memory))
}
