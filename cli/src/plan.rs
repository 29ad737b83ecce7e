//! `plan`: the operator's sizing, step by step, with no cluster.

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use s3sink_api::S3SinkSpec;
use s3sink_api::sizing::{FIRST_LIMIT, LIMIT_STEP, OVERHEAD, Plan};
use s3sink_api::spec::{Rollout, Segment, TimeSource};
use s3sink_api::units::{ByteSize, Interval};
use serde_json::json;

use crate::manifest::read_sink;
use crate::wording::{Output, counted};

const DAY_MS: u64 = 86_400_000;

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink's manifest, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "SINK.yaml")]
    file: PathBuf,
    /// The number of partitions in all of the sink's topics
    #[arg(long, value_name = "N")]
    partitions: NonZeroU32,
    /// The form of the output; JSON gives sizes in bytes
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let spec = read_sink(&args.file)?.spec;
    spec.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    let plan = Plan::new(&spec, args.partitions);
    let text = match args.output {
        Output::Text => explain(&spec, &plan),
        Output::Json => format!("{:#}\n", as_json(&spec, &plan)),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(spec: &S3SinkSpec, plan: &Plan) -> serde_json::Value {
    json!({
        "tasks": plan.tasks,
        "partitionsPerTask": plan.partitions_per_task,
        "heapPerTask": plan.heap_per_task.bytes(),
        "memoryLimit": plan.memory_limit.bytes(),
        "peakMemory": peak_memory(spec, plan).bytes(),
        "overhead": OVERHEAD.bytes(),
        "worstCaseHeapPerTask": plan.worst_case_heap_per_task.bytes(),
        "spools": plan.spools(),
        "objectsPerDay": objects_per_day(spec, plan),
    })
}

fn explain(spec: &S3SinkSpec, plan: &Plan) -> String {
    let Plan { partitions, tasks, partitions_per_task, memory_limit, .. } = plan;
    let mut lines = vec![
        format!("{} of {memory_limit} for {}", counted(*tasks, "worker"), counted(*partitions, "partition")),
        String::new(),
    ];
    lines.extend(steps(spec, plan).map(|(name, value, how)| format!("  {name:<13}{value:>10}  = {how}")));
    lines.push(String::new());
    lines.push(format!(
        "Connect's worst case is {} a task: {} × {} records × {}.",
        approximate(plan.worst_case_heap_per_task),
        counted(*partitions_per_task, "partition"),
        spec.flush.records,
        spec.s3.part_size,
    ));
    lines.push(match (plan.spools(), spec.sizing.spool) {
        (false, _) => {
            format!("Here the open objects take at most {}, and fit in memory.", approximate(plan.heap_per_task))
        }
        (true, spool) if spool.bytes() == 0 => {
            format!("Here a worker stays within {memory_limit} by closing batches early.")
        }
        (true, spool) => format!("Here a worker stays within {memory_limit}; the rest goes to its {spool} spool."),
    });
    let (reserved, peak) = (approximate(reserved_memory(plan)), approximate(peak_memory(spec, plan)));
    lines.push(match (spec.sizing.autoscale, spec.sizing.rollout) {
        (Some(_), _) => {
            format!("The workers reserve {reserved} at first, and {peak} at the most that autoscaling allows.")
        }
        (None, Some(Rollout::InPlace)) => format!("The workers reserve {reserved}, also during a rollout."),
        (None, _) => format!("The workers reserve {reserved}, and {peak} during a rollout if the quota allows."),
    });
    let batches = format!("{} × {} batches", counted(*partitions, "partition"), batches_per_day(spec));
    lines.push(match objects_per_day(spec, plan) {
        Some(objects) => format!(
            "About {objects} objects a day while records keep coming: {batches} × {}.",
            counted(steady_folders(spec, plan), "folder")
        ),
        None => format!("Objects a day: {batches} × the folders in a batch. Set expectedValues for an estimate."),
    });
    lines.push("There are more if batches reach flush.records or flush.objectSize first.\n".to_owned());
    lines.join("\n")
}

fn reserved_memory(plan: &Plan) -> ByteSize {
    ByteSize::from_bytes(plan.memory_limit.bytes().saturating_mul(plan.tasks))
}

/// With old and new workers side by side, unless the sink rolls in place.
fn peak_memory(spec: &S3SinkSpec, plan: &Plan) -> ByteSize {
    let sizing = &spec.sizing;
    let most_tasks = plan.partitions.min(sizing.max_tasks().unsigned_abs().into());
    let fullest = Plan { tasks: most_tasks, memory_limit: sizing.max_memory, ..*plan };
    let steady = reserved_memory(if sizing.autoscale.is_some() { &fullest } else { plan });
    ByteSize::from_bytes(steady.bytes().saturating_mul(if sizing.rollout == Some(Rollout::InPlace) { 1 } else { 2 }))
}

/// Each step's name, value and arithmetic.
fn steps(spec: &S3SinkSpec, plan: &Plan) -> [(&'static str, String, String); 8] {
    let Plan { partitions, open_objects, fit, wanted, tasks, .. } = plan;
    let folders = plan.folders.map_or("unbounded".to_owned(), |folders| folders.to_string());
    let per_partition = approximate(plan.per_partition);
    let heap = approximate(plan.heap_per_task);
    let min_tasks = spec.sizing.min_tasks;
    let max_tasks = spec.sizing.max_tasks();
    let max_memory = spec.sizing.max_memory;
    let floor = spec.sizing.min_memory.map(|least| format!(", at least minMemory {least}")).unwrap_or_default();
    [
        ("folders", folders.clone(), folder_factors(spec)),
        (
            "openObjects",
            open_objects.to_string(),
            format!("min(flush.records {}, folders {folders})", spec.flush.records),
        ),
        ("perPartition", per_partition.clone(), format!("{open_objects} × partSize {}", spec.s3.part_size)),
        (
            "fit",
            fit.to_string(),
            format!("max(1, floor((maxMemory {max_memory} − overhead {OVERHEAD}) / {per_partition}))"),
        ),
        ("wanted", wanted.to_string(), format!("min(maxTasks {max_tasks}, ceil({partitions} / {fit}))")),
        (
            "tasks",
            tasks.to_string(),
            if spec.sizing.autoscale.is_some() {
                format!(
                    "minTasks {min_tasks}, at most {partitions}; load adds workers of the same size, up to {max_tasks}"
                )
            } else {
                format!(
                    "ceil({partitions} / ceil({partitions} / {wanted})), at least minTasks {min_tasks}, at most {partitions}"
                )
            },
        ),
        (
            "heapPerTask",
            if plan.is_unbounded() { "unbounded".to_owned() } else { heap.clone() },
            format!("ceil({partitions} / {tasks}) × {per_partition}"),
        ),
        (
            "memoryLimit",
            plan.memory_limit.to_string(),
            if spec.sizing.autoscale.is_some() {
                format!("{FIRST_LIMIT}{floor}; it follows the need, up to maxMemory {max_memory}")
            } else {
                format!("min(maxMemory {max_memory}, {OVERHEAD} + {heap} rounded up to {LIMIT_STEP}){floor}")
            },
        ),
    ]
}

fn folder_factors(spec: &S3SinkSpec) -> String {
    let factor = |segment: &Segment| {
        let kind = json!(segment).as_object().and_then(|fields| fields.keys().next().cloned()).unwrap_or_default();
        let alone = S3SinkSpec { partition_by: vec![segment.clone()], ..spec.clone() };
        match Plan::new(&alone, NonZeroU32::MIN).folders {
            Some(folders) => format!("{kind} {folders}"),
            None => format!("{kind} with no expectedValues"),
        }
    };
    let factors: Vec<String> = spec.partition_by.iter().map(factor).collect();
    if factors.is_empty() { "no partitionBy".to_owned() } else { factors.join(" × ") }
}

/// Batches of one partition that the flush timers close in a day.
fn batches_per_day(spec: &S3SinkSpec) -> u64 {
    let milliseconds = |interval: Interval| interval.millis().unsigned_abs();
    let flush = &spec.flush;
    let timer_ms = milliseconds(flush.record_time_span.map_or(flush.interval, |span| span.min(flush.interval)));
    // The timer starts again after each scheduled close.
    let period_ms = flush.schedule.as_ref().map_or(DAY_MS, |schedule| milliseconds(schedule.every).min(DAY_MS));
    (DAY_MS / period_ms) * period_ms.div_ceil(timer_ms) + (DAY_MS % period_ms).div_ceil(timer_ms)
}

/// The sizing counts a time folder twice, for the batch that lies across a boundary. Most batches do not.
fn steady_folders(spec: &S3SinkSpec, plan: &Plan) -> u64 {
    let mut steady = spec.clone();
    steady.partition_by.retain(|segment| segment.time.as_ref().is_none_or(|time| time.source == TimeSource::Field));
    Plan::new(&steady, NonZeroU32::MIN).open_objects.min(plan.open_objects)
}

fn objects_per_day(spec: &S3SinkSpec, plan: &Plan) -> Option<u64> {
    plan.folders?;
    Some(plan.partitions.saturating_mul(batches_per_day(spec)).saturating_mul(steady_folders(spec, plan)))
}

/// Exact where that is short, and otherwise to one decimal place.
fn approximate(size: ByteSize) -> String {
    let exact = size.to_string();
    if exact.len() <= 7 && (exact.ends_with('i') || size.bytes() < 1024) {
        return exact;
    }
    let power = (size.bytes().ilog2() / 10).clamp(1, 6);
    let unit = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power as usize - 1];
    format!("{:.1}{unit}", size.bytes() as f64 / 1024f64.powi(power as i32))
}

#[cfg(test)]
mod tests {
    use s3sink_api::S3Sink;

    use super::*;

    fn planned(partitions: u32, more: &str) -> (S3SinkSpec, Plan) {
        let text = format!(
            "{{apiVersion: s3sink.io/v1alpha1, kind: S3Sink, metadata: {{name: a}}, \
             spec: {{kafka: {{bootstrapServers: ['k:1'], topics: [a]}}, s3: {{bucket: b}}, {more}}}}}"
        );
        let spec = S3Sink::from_text(&text).unwrap().spec;
        let plan = Plan::new(&spec, NonZeroU32::new(partitions).unwrap());
        (spec, plan)
    }

    #[test]
    fn the_manual_shows_what_plan_prints() {
        let (spec, plan) = planned(48, "partitionBy: [{time: {pattern: yyyy/MM/dd/HH}}]");
        let text = explain(&spec, &plan);
        assert!(include_str!("../../docs/sizing.md").contains(&text), "{text}");
    }

    #[test]
    fn the_shipped_sample_has_a_plan_with_an_estimate_of_objects() {
        let spec = read_sink(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/sample/sink.yaml").as_ref()).unwrap().spec;
        let text = explain(&spec, &Plan::new(&spec, NonZeroU32::new(2).unwrap()));
        assert!(text.starts_with("1 worker of ") && text.contains("About 1728 objects a day"), "{text}");
    }

    #[test]
    fn json_gives_sizes_in_bytes() {
        let (spec, plan) = planned(9, "partitionBy: [{field: {path: a}}], flush: {records: 1000}");
        let expected = json!({
            "tasks": 3, "partitionsPerTask": 3, "heapPerTask": 75_000_u64 << 20, "memoryLimit": 1 << 30,
            "peakMemory": 6_u64 << 30,
            "overhead": 128 << 20, "worstCaseHeapPerTask": 75_000_u64 << 20, "spools": true, "objectsPerDay": null,
        });
        assert_eq!(as_json(&spec, &plan), expected);
        assert!(explain(&spec, &plan).contains("the rest goes to its 10Gi spool"));
    }

    #[test]
    fn a_schedule_restarts_the_flush_timer() {
        for (flush, batches) in [
            ("{}", 144),
            ("{interval: 2d}", 1),
            ("{recordTimeSpan: 5m}", 288),
            ("{interval: 25m, schedule: {every: 1h}}", 72),
            ("{interval: 1d, schedule: {every: 7h}}", 4),
        ] {
            assert_eq!(batches_per_day(&planned(1, &format!("flush: {flush}")).0), batches, "{flush}");
        }
    }
}
