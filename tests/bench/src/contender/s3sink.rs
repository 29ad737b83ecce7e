//! One worker process with 256Mi. Its start is part of every measurement.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use s3sink_tests::{Launch, Sink, Topic, Worker, wait};
use serde_json::json;

use super::Trial;
use crate::event::{columns, table_columns};
use crate::process::cpu_seconds;
use crate::results::{Run, Small, median};
use crate::stage::lake::COMMIT_INTERVAL;
use crate::stage::{Stage, wait_done, wait_drained};
use crate::transforms;
use crate::workload::{Contender, Output};

/// Long enough for the worker to have taken its first statistics.
const IDLE_TIME: Duration = Duration::from_secs(20);
const SMALL_BATCHES: usize = 5;
/// So short that the run pays for expiry too. It is also the longest pause between two rounds of maintenance.
const KEEP_SNAPSHOTS: &str = "5s";
/// Two such rounds that find nothing to merge.
const TABLE_REST: Duration = Duration::from_secs(12);

pub fn run(trial: &Trial<'_>, contender: Contender, program: &Path) -> Result<Run> {
    let Trial { stage, workload, load, .. } = trial;
    let mut spec = json!({
        "kafka": {"config": null},
        "flush": {"records": workload.flush_records(), "objectSize": "4Gi", "interval": "1h"},
        "output": match workload.output {
            Output::Gzip => json!({"compression": "Gzip"}),
            Output::Zstd => json!({"compression": "Zstd"}),
            Output::Json => json!({}),
            Output::Parquet if load.shape.is_avro => json!({"format": "Parquet"}),
            Output::Parquet => json!({"format": "Parquet", "columns": columns()}),
            Output::Bytes => json!({"format": "Bytes"}),
        },
    });
    if contender == Contender::TopicScope {
        // As many flushes, each of all partitions.
        spec["flush"]["records"] = json!(workload.flush_records() * load.shape.partitions);
        spec["flush"]["scope"] = json!("Topic");
    }
    let mut expected = &load.expected;
    if contender == Contender::Transforms {
        let stored = transforms::stored_events(load.shape.events_per_partition());
        let batches = if stored.is_multiple_of(workload.batches) { workload.batches } else { 1 };
        (spec["transforms"], spec["flush"]["records"]) = (transforms::spec(), json!(stored / batches));
        expected = &load.transformed;
    }
    if load.shape.is_avro {
        spec["input"] = stage.registry.input("Avro");
    } else if workload.output == Output::Bytes {
        spec["input"] = json!({"value": {"format": "Bytes"}});
    }
    if let Some(path) = workload.time_field() {
        spec["partitionBy"] =
            json!([{"time": {"pattern": "'dt'=yyyy-MM-dd/'hour'=HH", "source": "Field", "path": path}}]);
    }
    if stage.network.is_some() {
        let tls = json!({"ca": {"name": "ca", "key": "ca.crt"}});
        spec["kafka"]["bootstrapServers"] = stage.bootstrap().split(',').collect();
        (spec["kafka"]["tls"], spec["s3"]["tls"]) = (tls.clone(), tls);
    }
    stage.measure(expected, workload.output, workload.folders, |bucket| {
        let sink = Sink::new(&load.topic, bucket).with(spec);
        let (group, started) = (sink.group(), Instant::now());
        let mut launch = Launch::new(&sink).program(program.into()).flag("--memory", "256Mi");
        let [name, key, value] = transforms::SECRET;
        launch = launch.secret(name, key, value);
        if let Some(network) = &stage.network {
            launch = launch.secret("ca", "ca.crt", &network.authority.certificate);
        }
        let worker = launch.start();
        wait_drained(&group, load, || {
            worker.assert_running();
            Ok(())
        })?;
        let (wall_seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds(worker.pid())?);
        ensure!(worker.status().flushes("memory") == 0, "the worker closed batches early for lack of memory");
        Ok(Run { cpu_seconds, wall_seconds, peak_bytes: worker.peak_memory_bytes(), ..Run::default() })
    })
}

/// The clock stops at the last compaction. CPU time and requests are counted until the table has come to rest.
pub fn run_table(trial: &Trial<'_>) -> Result<Run> {
    let Trial { stage, workload, load, .. } = *trial;
    let spec = json!({
        "kafka": {"config": null},
        "flush": {
            "records": workload.flush_records() * load.shape.partitions,
            "interval": format!("{}s", COMMIT_INTERVAL.as_secs()),
        },
        "output": {"columns": table_columns(), "compression": "Snappy"},
        "iceberg": {"catalog": {"url": stage.lake().proxy.url}, "maintenance": {"keepSnapshots": KEEP_SNAPSHOTS}},
    });
    stage.measure_table(load, |table, commits| {
        let sink = Sink::new(&load.topic, &table.bucket).with(table.spec()).with(spec);
        let worker = Launch::new(&sink).flag("--memory", "256Mi").start();
        let is_well = || {
            worker.assert_running();
            Ok(())
        };
        wait_done(|| commits.has_rested(TABLE_REST), is_well)?;
        let (wall_seconds, cpu_seconds) = (commits.last_snapshot.as_secs_f64(), cpu_seconds(worker.pid())?);
        let status = worker.status();
        ensure!(status.is_untroubled(), "the worker has problems: {:?}", status.problems);
        ensure!(commits.figures.compactions > 0, "the worker compacted nothing:\n{}", worker.log());
        Ok(Run { cpu_seconds, wall_seconds, peak_bytes: worker.peak_memory_bytes(), ..Run::default() })
    })
}

pub fn run_small(stage: &Stage, runs: usize) -> Result<Small> {
    let topic = Topic::create("small", 3);
    topic.send_numbered(3);
    let start = || {
        let sink = Sink::new(&topic, &stage.bucket()).with(json!({"kafka": {"config": null}}));
        let started = Instant::now();
        let worker = Worker::start(&sink);
        worker.wait("a record to be read", |status| status.totals.records_read > 0);
        (started.elapsed().as_secs_f64(), worker, sink)
    };
    let first_record_seconds = median((0..runs).map(|_| start().0).collect());

    let (_, worker, sink) = start();
    let group = sink.group();
    let wait_stored = || group.wait_committed(&topic, &topic.end_offsets());
    wait_stored();
    let requests_before = stage.requests()?;
    for _ in 0..SMALL_BATCHES {
        topic.send_numbered(1);
        wait_stored();
    }
    wait::throughout(IDLE_TIME, "the worker is ready", || worker.get("/readyz").0 == 200);
    let requests_per_batch = (stage.requests()? - requests_before) as f64 / SMALL_BATCHES as f64;
    Ok(Small { idle_bytes: worker.status().memory.resident_bytes, first_record_seconds, requests_per_batch })
}
