//! `plan`: the operator's sizing, step by step, with no cluster.

mod bill;

use std::io::{self, Write};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use s3sink_api::S3SinkSpec;
use s3sink_api::layout::PartitionTerm;
use s3sink_api::sizing::{Extent, FIRST_LIMIT, LIMIT_STEP, OVERHEAD, Plan};
use s3sink_api::spec::{Rollout, Segment};
use s3sink_api::units::ByteSize;
use serde_json::json;

use self::bill::Bill;
use crate::manifest::read_sink;
use crate::wording::{Output, counted};

/// A name, a value and its arithmetic.
type Step = (&'static str, String, String);

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink's manifest, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "SINK.yaml")]
    file: PathBuf,
    /// The number of partitions in all of the sink's topics
    #[arg(long, value_name = "N")]
    partitions: NonZeroU32,
    /// The number of topics that match kafka.topicPattern [default: one for each partition]
    #[arg(long, value_name = "N")]
    topics: Option<NonZeroU32>,
    /// The form of the output; JSON gives sizes in bytes
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let spec = read_sink(&args.file)?.spec;
    spec.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
    ensure!(
        args.topics.is_none() || spec.kafka.topic_pattern.is_some(),
        "--topics is for a sink with kafka.topicPattern, and this one lists its topics; leave it out"
    );
    let extent = Extent { partitions: args.partitions, matching_topics: args.topics };
    let text = match args.output {
        Output::Text => explain(&spec, extent),
        Output::Json => format!("{:#}\n", as_json(&spec, extent)),
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(spec: &S3SinkSpec, extent: Extent) -> serde_json::Value {
    let plan = &Plan::new(spec, extent);
    json!({
        "tasks": plan.tasks,
        "partitionsPerTask": plan.partitions_per_task,
        "heapPerTask": plan.heap_per_task.bytes(),
        "memoryLimit": plan.memory_limit.bytes(),
        "peakMemory": peak_memory(spec, plan).bytes(),
        "overhead": OVERHEAD.bytes(),
        "worstCaseHeapPerTask": plan.worst_case_heap_per_task.bytes(),
        "spools": plan.spools(),
        "objectsPerDay": Bill::new(spec, extent, spec.scope()).objects_per_day(),
        "perMonth": bill::comparison_as_json(spec, extent),
    })
}

fn explain(spec: &S3SinkSpec, extent: Extent) -> String {
    let plan = &Plan::new(spec, extent);
    let Plan { partitions, tasks, partitions_per_task, memory_limit, .. } = plan;
    let mut lines = vec![
        format!("{} of {memory_limit} for {}", counted(*tasks, "worker"), counted(*partitions, "partition")),
        String::new(),
    ];
    lines.extend(steps(spec, plan).into_iter().map(|(name, value, how)| format!("  {name:<13}{value:>10}  = {how}")));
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
    lines.push(Bill::new(spec, extent, spec.scope()).sentence());
    lines.push("There are more if batches reach flush.records or flush.objectSize first.".to_owned());
    if spec.iceberg.is_none() {
        lines.extend(bill::comparison(spec, extent));
    } else {
        lines.push("The table's commits and its compaction come on top of that.".to_owned());
    }
    if spec.kafka.topic_pattern.is_some() && extent.matching_topics.is_none() {
        lines.push(
            "\nFor flush.scope: Topic, each partition was taken for a topic of its own. Give --topics.".to_owned(),
        );
    }
    lines.join("\n") + "\n"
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

fn steps(spec: &S3SinkSpec, plan: &Plan) -> Vec<Step> {
    let folders = plan.folders.map_or("unbounded".to_owned(), |folders| folders.to_string());
    let mut steps = vec![("folders", folders.clone(), folder_factors(spec))];
    match plan.spans_topic {
        false => steps.extend(partition_steps(spec, plan, &folders)),
        true => steps.extend(topic_steps(spec, plan, &folders)),
    }
    let max_memory = spec.sizing.max_memory;
    let floor = spec.sizing.min_memory.map(|least| format!(", at least minMemory {least}")).unwrap_or_default();
    let how = if spec.sizing.autoscale.is_some() {
        format!("{FIRST_LIMIT}{floor}; it follows the need, up to maxMemory {max_memory}")
    } else {
        let heap = approximate(plan.heap_per_task);
        format!("min(maxMemory {max_memory}, {OVERHEAD} + {heap} rounded up to {LIMIT_STEP}){floor}")
    };
    steps.push(("memoryLimit", plan.memory_limit.to_string(), how));
    steps
}

fn partition_steps(spec: &S3SinkSpec, plan: &Plan, folders: &str) -> [Step; 6] {
    let Plan { partitions, open_objects, fit, wanted, tasks, .. } = plan;
    let per_partition = approximate(plan.per_partition);
    let (max_tasks, max_memory) = (spec.sizing.max_tasks(), spec.sizing.max_memory);
    [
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
        tasks_step(spec, plan, &format!("ceil({partitions} / ceil({partitions} / {wanted}))")),
        heap_step(plan, format!("ceil({partitions} / {tasks}) × {per_partition}")),
    ]
}

fn topic_steps(spec: &S3SinkSpec, plan: &Plan, folders: &str) -> [Step; 4] {
    let Plan { partitions, topics, tasks, batches_per_task: batches, open_objects_per_task: open_objects, .. } = plan;
    let share = format!("ceil({partitions} / {tasks})");
    let records = spec.flush.records;
    let objects = if spec.has_partition_folders() {
        format!("min({batches} × flush.records {records}, {share} × folders {folders})")
    } else {
        format!("{batches} × min(flush.records {records}, folders {folders})")
    };
    let fewest = if plan.spools() {
        "the fewest beyond which the heap does not shrink".to_owned()
    } else {
        format!("the fewest that fit in maxMemory {}", spec.sizing.max_memory)
    };
    [
        tasks_step(spec, plan, &fewest),
        ("batches", batches.to_string(), format!("min(topics {topics}, {share})")),
        ("openObjects", open_objects.to_string(), objects),
        heap_step(plan, format!("{open_objects} × partSize {}", spec.s3.part_size)),
    ]
}

/// `useful` is how the count comes about before its bounds.
fn tasks_step(spec: &S3SinkSpec, plan: &Plan, useful: &str) -> Step {
    let (partitions, min_tasks, max_tasks) = (plan.partitions, spec.sizing.min_tasks, spec.sizing.max_tasks());
    let how = if spec.sizing.autoscale.is_some() {
        format!("minTasks {min_tasks}, at most {partitions}; load adds workers of the same size, up to {max_tasks}")
    } else {
        // Otherwise `wanted` has applied maxTasks already.
        let most = if plan.spans_topic { partitions.min(max_tasks.unsigned_abs().into()) } else { partitions };
        format!("{useful}, at least minTasks {min_tasks}, at most {most}")
    };
    ("tasks", plan.tasks.to_string(), how)
}

fn heap_step(plan: &Plan, how: String) -> Step {
    ("heapPerTask", if plan.is_unbounded() { "unbounded".to_owned() } else { approximate(plan.heap_per_task) }, how)
}

fn folder_factors(spec: &S3SinkSpec) -> String {
    if let Some(terms) = spec.iceberg.as_ref().and_then(|iceberg| iceberg.partition_terms().ok()) {
        let factor = |term: &PartitionTerm| match term.transform.values_per_batch() {
            Some(values) => format!("{term} {values}"),
            None => format!("{term} with any number of values"),
        };
        let factors = Vec::from_iter(terms.iter().map(factor));
        return if factors.is_empty() { "no iceberg.partitionBy".to_owned() } else { factors.join(" × ") };
    }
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

    pub fn planned(partitions: u32, more: &str) -> (S3SinkSpec, Extent) {
        let text = format!(
            "{{apiVersion: s3sink.io/v1alpha1, kind: S3Sink, metadata: {{name: a}}, \
             spec: {{kafka: {{bootstrapServers: ['k:1'], topics: [a]}}, s3: {{bucket: b}}, {more}}}}}"
        );
        (S3Sink::from_text(&text).unwrap().spec, NonZeroU32::new(partitions).unwrap().into())
    }

    fn explain_shipped(path: &str, partitions: u32, topics: u32) -> String {
        let spec = read_sink(format!("{}/../deploy/{path}", env!("CARGO_MANIFEST_DIR")).as_ref()).unwrap().spec;
        explain(
            &spec,
            Extent { partitions: NonZeroU32::new(partitions).unwrap(), matching_topics: NonZeroU32::new(topics) },
        )
    }

    #[test]
    fn the_manual_shows_what_plan_prints() {
        for example in ["examples/minimal.yaml", "examples/hourly.yaml"] {
            let text = explain_shipped(example, 48, 0);
            assert!(include_str!("../../docs/sizing.md").contains(&text), "{text}");
        }
    }

    #[test]
    fn the_shipped_sample_has_a_plan_with_an_estimate_of_objects() {
        let text = explain_shipped("sample/sink.yaml", 2, 0);
        assert!(text.starts_with("1 worker of ") && text.contains("About 864 objects a day"), "{text}");
        assert!(include_str!("../../docs/tutorial.md").contains(&text), "{text}");
    }

    #[test]
    fn the_topics_of_a_pattern_are_asked_for() {
        let [unknown, three] = [0, 3].map(|topics| explain_shipped("examples/by-tenant.yaml", 48, topics));
        assert!(unknown.contains("min(topics 48, ") && unknown.contains("Give --topics"), "{unknown}");
        assert!(three.contains("min(topics 3, ") && !three.contains("--topics"), "{three}");
        assert!(three.contains("1 worker × 3 topics × 48 batches × 4000 folders"), "{three}");
    }

    #[test]
    fn json_gives_sizes_in_bytes() {
        let (spec, extent) = planned(9, "partitionBy: [{field: {path: a}}], flush: {records: 1000}");
        let expected = json!({
            "tasks": 3, "partitionsPerTask": 3, "heapPerTask": 75_000_u64 << 20, "memoryLimit": 1 << 30,
            "peakMemory": 6_u64 << 30,
            "overhead": 128 << 20, "worstCaseHeapPerTask": 75_000_u64 << 20, "spools": true, "objectsPerDay": null,
            "perMonth": {"partition": null, "topic": null},
        });
        assert_eq!(as_json(&spec, extent), expected);
        assert!(explain(&spec, extent).contains("the rest goes to its 10Gi spool"));
    }
}
