//! `status`: a sink's conditions and plan, with each worker's live report, read through the API server.

mod advice;
mod list;
mod table;
mod tables;
mod watermarks;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;

use anyhow::Result;
use jiff::Timestamp;
use s3sink_api::advice::Advice;
use s3sink_api::autoscale::Load;
use s3sink_api::report::{PartitionReport, Totals, WORKER_PORT, WorkerReport};
use s3sink_api::status::{Condition, JumpStatus, S3SinkStatus};
use s3sink_api::units::ByteSize;
use serde_json::{Value, json};

use self::table::{headed, or_dash, table};
use crate::kubectl::{Kubectl, SINKS, text, worker_container, workers_of};
use crate::wording::{Output, counted};

const PARTITIONS_SHOWN: usize = 20;
const REQUESTS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink's name; without it, every sink gets a line
    name: Option<String>,
    /// List every partition and watermark, not just the 20 that most need a look
    #[arg(long, requires = "name")]
    all: bool,
    /// List the sinks of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// The form of the output; JSON has the status, and for one sink each worker's whole report
    #[arg(short, long, value_enum, default_value_t = Output::Text)]
    output: Output,
}

struct Worker {
    pod: Value,
    report: Result<WorkerReport>,
}

impl Worker {
    fn name(&self) -> &str {
        text(&self.pod, "/metadata/name")
    }
}

pub fn run(args: &Args, kubectl: &Kubectl) -> Result<ExitCode> {
    let text = match &args.name {
        Some(name) => {
            let sink = kubectl.sink(name)?;
            let workers = ask_workers(kubectl, &sink)?;
            let shown = if args.all { usize::MAX } else { PARTITIONS_SHOWN };
            match args.output {
                Output::Text => render(&sink, &workers, shown, Timestamp::now()),
                Output::Json => format!("{:#}\n", as_json(&sink, &workers)),
            }
        }
        None => {
            let mut sinks = kubectl.get(&[SINKS, &format!("--all-namespaces={}", args.all_namespaces)])?;
            let sinks: Vec<Value> = serde_json::from_value(sinks["items"].take())?;
            match args.output {
                Output::Text => list::render(&sinks),
                Output::Json => format!("{:#}\n", json!({"items": Vec::from_iter(sinks.iter().map(list::item))})),
            }
        }
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn as_json(sink: &Value, workers: &[Worker]) -> Value {
    let worker = |worker: &Worker| match &worker.report {
        Ok(report) => json!({"name": worker.name(), "report": report}),
        Err(error) => json!({"name": worker.name(), "error": error.to_string()}),
    };
    let mut item = list::item(sink);
    if let Some(watermarks) = watermarks::as_json(sink, &reports(workers)) {
        item["watermarks"] = watermarks;
    }
    item["workers"] = workers.iter().map(worker).collect();
    item
}

fn ask_workers(kubectl: &Kubectl, sink: &Value) -> Result<Vec<Worker>> {
    let pods: Vec<Value> = serde_json::from_value(kubectl.get(&["pods", &workers_of(sink)])?["items"].take())?;
    let mut workers = Vec::new();
    for pods in pods.chunks(REQUESTS_AT_ONCE) {
        thread::scope(|scope| {
            let ask = |pod: &Value| Worker { report: fetch_report(kubectl, pod), pod: pod.clone() };
            let requests: Vec<_> = pods.iter().map(|pod| scope.spawn(move || ask(pod))).collect();
            workers.extend(requests.into_iter().filter_map(|request| request.join().ok()));
        });
    }
    Ok(workers)
}

fn fetch_report(kubectl: &Kubectl, pod: &Value) -> Result<WorkerReport> {
    anyhow::ensure!(worker_container(pod)["state"]["running"].is_object(), "it is not running");
    let (namespace, name) = (text(pod, "/metadata/namespace"), text(pod, "/metadata/name"));
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}:{WORKER_PORT}/proxy/status");
    Ok(serde_json::from_str(&kubectl.output(&["get", "--raw", &path, "--request-timeout=15s"], "")?)?)
}

fn render(sink: &Value, workers: &[Worker], shown: usize, now: Timestamp) -> String {
    let status: S3SinkStatus = serde_json::from_value(sink["status"].clone()).unwrap_or_default();
    let sections = [
        summary(sink, &status, workers),
        watermarks::rows(sink, &status, &reports(workers), shown, now),
        tables::rows(&reports(workers), shown),
        worker_table(workers),
        partition_table(workers, shown, now),
        notes(workers, &status),
        jumps(&status),
        advice::paragraphs(sink, &status, &reports(workers), now),
    ];
    // Messages quote records, which could otherwise steer the terminal.
    let print = |lines: &Vec<String>| lines.iter().map(|line| line.replace(char::is_control, " ") + "\n").collect();
    sections.iter().filter(|lines| !lines.is_empty()).map(print).collect::<Vec<String>>().join("\n")
}

fn summary(sink: &Value, status: &S3SinkStatus, workers: &[Worker]) -> Vec<String> {
    let mut rows =
        vec![["Sink".to_owned(), format!("{}/{}", text(sink, "/metadata/namespace"), text(sink, "/metadata/name"))]];
    if status.observed_generation != sink["metadata"]["generation"].as_i64() {
        rows.push([
            "Warning".to_owned(),
            "No operator has seen the present spec. Check that one is running.".to_owned(),
        ]);
    }
    // The other two repeat Ready.
    let is_shown =
        |condition: &&Condition| ![Condition::RECONCILING, Condition::STALLED].contains(&condition.kind.as_str());
    for Condition { kind, status, reason, message, .. } in
        status.conditions.iter().filter(is_shown).filter(|it| Advice::named(&it.kind).is_none())
    {
        rows.push([kind.clone(), format!("{status:?} ({reason}): {message}")]);
    }
    if let Some(plan) = status.plan {
        let count = |number: i32, noun| counted(number.unsigned_abs().into(), noun);
        let partitions = status.partitions.map_or("partitions not yet counted".to_owned(), |n| count(n, "partition"));
        rows.push([
            "Plan".to_owned(),
            format!("{} of {} for {partitions}", count(plan.tasks, "worker"), plan.memory_limit),
        ]);
    }
    rows.extend(Load::of(&reports(workers)).map(|load| ["Load".to_owned(), load.to_string()]));
    rows.extend(records(&reports(workers)).map(|counts| ["Records".to_owned(), counts]));
    table(rows)
}

/// `None` if there is nothing to count.
fn records(reports: &[&WorkerReport]) -> Option<String> {
    type Reading = fn(&Totals) -> u64;
    let kinds: [(&str, Reading); 6] = [
        ("stored", |totals| totals.records_stored),
        ("late", |totals| totals.late_records),
        ("with undeclared fields", |totals| totals.records_with_undeclared_fields),
        ("as dead letters", |totals| totals.dead_letters),
        ("skipped", |totals| totals.records_skipped),
        ("filtered", |totals| totals.records_filtered),
    ];
    let count = |(name, read): (&str, Reading)| {
        let count: u64 = reports.iter().map(|report| read(&report.totals)).sum();
        (count > 0).then(|| format!("{count} {name}"))
    };
    let counts: Vec<_> = kinds.into_iter().filter_map(count).collect();
    (!counts.is_empty()).then(|| format!("{}, since the workers started", counts.join(", ")))
}

fn reports(workers: &[Worker]) -> Vec<&WorkerReport> {
    workers.iter().filter_map(|worker| worker.report.as_ref().ok()).collect()
}

fn worker_table(workers: &[Worker]) -> Vec<String> {
    let row = |worker: &Worker| {
        let container = worker_container(&worker.pod);
        let report = worker.report.as_ref().ok();
        let state = match container["ready"].as_bool() {
            _ if worker.pod["metadata"]["deletionTimestamp"].is_string() => "Stopping",
            Some(true) => "Ready",
            _ => "NotReady",
        };
        [
            worker.name().to_owned(),
            state.to_owned(),
            or_dash(container["restartCount"].as_i64()),
            or_dash(report.map(|report| report.partitions.len())),
            or_dash(report.map(|report| report.partitions.iter().filter_map(PartitionReport::lag).sum::<i64>())),
            or_dash(report.map(|report| mebibytes(report.memory.resident_bytes))),
            or_dash(report.map(|report| mebibytes(report.memory.spooled_bytes))),
        ]
    };
    headed(["WORKER", "STATE", "RESTARTS", "PARTITIONS", "LAG", "MEMORY", "SPOOL"], workers.iter().map(row))
}

fn partition_table(workers: &[Worker], shown: usize, now: Timestamp) -> Vec<String> {
    let mut partitions = partitions(workers);
    let hidden = partitions.len().saturating_sub(shown);
    partitions.sort_by_key(|(_, partition)| (partition.stopped.is_none(), Reverse(partition.lag())));
    partitions.truncate(shown);
    partitions.sort_by_key(|(_, partition)| (&partition.topic, partition.partition));
    let row = |(worker, partition): &(&Worker, &PartitionReport)| {
        let state = match (&partition.stopped, partition.stored) {
            (Some(stop), _) => &stop.reason,
            _ if partition.load.waiting => "Waiting",
            (None, Some(_)) => "Running",
            (None, None) => "Recovering",
        };
        [
            partition.topic.clone(),
            partition.partition.to_string(),
            state.to_owned(),
            or_dash(partition.stored),
            or_dash(partition.log_end),
            or_dash(partition.lag()),
            or_dash(partition.unstored_since.map(|since| format!("{}s", now.duration_since(since).as_secs().max(0)))),
            worker.name().to_owned(),
        ]
    };
    let head = ["TOPIC", "PARTITION", "STATE", "STORED", "END", "LAG", "OLDEST", "WORKER"];
    let mut lines = headed(head, partitions.iter().map(row));
    if hidden > 0 {
        lines.push(format!("and {hidden} more with no greater lag; --all lists them"));
    }
    lines
}

fn notes(workers: &[Worker], status: &S3SinkStatus) -> Vec<String> {
    let stopped = |topic: &str, partition: i32, offset: Option<i64>, message: &str| {
        let at = offset.map_or(String::new(), |offset| format!(" at offset {offset}"));
        format!("{topic} partition {partition} is stopped{at}: {message}")
    };
    let mut lines = Vec::new();
    for (_, PartitionReport { topic, partition, stopped: stop, .. }) in partitions(workers) {
        lines.extend(stop.as_ref().map(|stop| stopped(topic, *partition, stop.offset, &stop.message)));
    }
    if workers.iter().all(|worker| worker.report.is_err()) {
        let known = status.stopped_partitions.iter();
        lines.extend(known.map(|stop| stopped(&stop.topic, stop.partition, stop.offset, &stop.message)));
    }
    for worker in workers {
        let name = worker.name();
        match &worker.report {
            Ok(report) => {
                lines.extend(report.problems.iter().map(|it| format!("{name}: {}: {}", it.reason, it.message)))
            }
            Err(error) => lines.push(format!("{name} gave no report: {error}")),
        }
    }
    lines
}

/// From the status, which remembers them while no worker runs.
fn jumps(status: &S3SinkStatus) -> Vec<String> {
    status.jumps.iter().map(|JumpStatus { time, reason, message, .. }| format!("{time} {reason}: {message}")).collect()
}

fn partitions(workers: &[Worker]) -> Vec<(&Worker, &PartitionReport)> {
    let reports = workers.iter().filter_map(|worker| Some((worker, worker.report.as_ref().ok()?)));
    reports.flat_map(|(worker, report)| report.partitions.iter().map(move |partition| (worker, partition))).collect()
}

fn mebibytes(bytes: u64) -> ByteSize {
    ByteSize::from_mib(bytes.div_ceil(1 << 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stopped_and_lagging_partitions_are_shown_first() {
        let partition = |number: i32, stored: i64| json!({"topic": "orders", "partition": number, "stored": stored, "logStart": 0, "logEnd": 100});
        let mut partitions = [partition(0, 99), partition(1, 10), partition(2, 100)];
        partitions[1]["unstoredSince"] = "1970-01-01T00:00:00Z".into();
        partitions[2]["stopped"] = json!({"offset": 100, "reason": "BadRecord", "message": "Not\u{1b} JSON."});
        let report = serde_json::from_value(json!({"partitions": partitions, "memory": {"residentBytes": 30 << 20}}));
        let pod = |name| json!({"metadata": {"name": name}, "status": {"containerStatuses": [{"name": "worker", "ready": true, "restartCount": 0}]}});
        let workers = [
            Worker { pod: pod("w1"), report: Ok(report.unwrap()) },
            Worker { pod: pod("w2"), report: Err(anyhow::anyhow!("forbidden")) },
        ];
        let sink = json!({
            "metadata": {"namespace": "shop", "name": "orders", "generation": 1},
            "status": {"observedGeneration": 1, "partitions": 3, "plan": {"tasks": 2, "memoryLimit": "256Mi"}},
        });
        let expected = "\
Sink   shop/orders
Plan   2 workers of 256Mi for 3 partitions

WORKER   STATE   RESTARTS   PARTITIONS   LAG   MEMORY   SPOOL
w1       Ready   0          3            91    30Mi     0
w2       Ready   0          -            -     -        -

TOPIC    PARTITION   STATE       STORED   END   LAG   OLDEST   WORKER
orders   1           Running     10       100   90    7s       w1
orders   2           BadRecord   100      100   0     -        w1
and 1 more with no greater lag; --all lists them

orders partition 2 is stopped at offset 100: Not  JSON.
w2 gave no report: forbidden
";
        assert_eq!(render(&sink, &workers, 2, Timestamp::from_second(7).unwrap()), expected);
    }

    #[test]
    fn jumps_are_shown_with_no_worker_running() {
        let jump = json!({
            "reason": "OffsetLoss", "topic": "orders", "partitions": 1, "offsets": 5, "time": "2026-01-01T00:00:00Z",
            "message": "Topic orders, partition 0: gone.",
        });
        let sink = json!({"metadata": {"namespace": "shop", "name": "orders"}, "status": {"jumps": [jump]}});
        let expected = "Sink   shop/orders\n\n2026-01-01T00:00:00Z OffsetLoss: Topic orders, partition 0: gone.\n";
        assert_eq!(render(&sink, &[], 20, Timestamp::UNIX_EPOCH), expected);
    }
}
