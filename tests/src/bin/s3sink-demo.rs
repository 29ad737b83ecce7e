//! `make demo`: stores a topic in S3, then grows it and shows the sink following.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use s3sink_tests::cluster::{OPERATOR_NAMESPACE, has_node};
use s3sink_tests::command::run_with_input;
use s3sink_tests::env::binary;
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Events, Namespace, Sink, Topic, Worker, wait};
use serde_json::json;

const FIRST_PARTITIONS: i32 = 3;
const GROWN_PARTITIONS: i32 = 48;
const FIRST_EVENTS: usize = 100_000;
const EVENTS_PER_SECOND: u32 = 1000;
const OBJECTS_SHOWN: usize = 6;
const POD_COLUMNS: &str = "--output=custom-columns=POD:.metadata.name,READY:.status.containerStatuses[0].ready,\
    MEMORY LIMIT:.spec.containers[0].resources.limits.memory,RESTARTS:.status.containerStatuses[0].restartCount";

/// What runs the sink.
enum Runner {
    Operator(Namespace),
    Process(Worker),
}

fn main() -> ExitCode {
    if std::env::var_os("S3SINK_LAB").is_none() {
        eprintln!("The demo needs the lab. Run it with: make demo");
        return ExitCode::from(2);
    }
    let (topic, bucket) = (Topic::create("orders", FIRST_PARTITIONS), Bucket::create("lake"));
    step(&format!("Producing {FIRST_EVENTS} events to {}, a topic of {FIRST_PARTITIONS} partitions", topic.name));
    topic.send(Events::new(7).take(FIRST_EVENTS));

    let (sink, runner) = start_sink(&topic, &bucket);
    show_plan(&sink, FIRST_PARTITIONS);
    runner.follow(&sink, FIRST_PARTITIONS);
    runner.show();
    if !show_stored(&sink, &topic) {
        return ExitCode::FAILURE;
    }

    show_plan(&sink, GROWN_PARTITIONS);
    step(&format!("Growing the topic to {GROWN_PARTITIONS} partitions, under {EVENTS_PER_SECOND} events a second"));
    under_load(&topic, EVENTS_PER_SECOND, || {
        topic.grow_to(GROWN_PARTITIONS);
        let grown = Instant::now();
        runner.follow(&sink, GROWN_PARTITIONS);
        let outcome = match runner {
            Runner::Operator(_) => "The sink was resized",
            Runner::Process(_) => "With no operator to resize it, the one worker took all the partitions",
        };
        println!("{outcome} {} s after the topic grew.", grown.elapsed().as_secs());
    });
    runner.show();
    if !show_stored(&sink, &topic) {
        return ExitCode::FAILURE;
    }

    step("Done. For a lab to try things in: tests/lab/lab up && tests/lab/lab run bash");
    ExitCode::SUCCESS
}

fn start_sink(topic: &Topic, bucket: &Bucket) -> (Sink, Runner) {
    let as_demo = |sink: Sink| {
        let spec = json!({"kafka": {"config": null}, "output": {"compression": "Zstd"}, "flush": {"interval": "5s"}});
        let sink = sink.named(sink.namespace(), "orders").with(spec).with(json!({"kafka": {"groupId": topic.name}}));
        print!("{}", sink.to_yaml());
        sink
    };
    if has_node() {
        step("The operator, installed by its Helm chart");
        print!("{}", Namespace::existing(OPERATOR_NAMESPACE).kubectl(&["get", "pods"]));
        step("Applying an S3Sink");
        let namespace = Namespace::create("demo");
        let sink = as_demo(namespace.sink(topic, bucket));
        namespace.apply(&sink.manifest);
        (sink, Runner::Operator(namespace))
    } else {
        step("The lab has no Kubernetes, so this S3Sink runs as a plain worker process; as root, it runs in pods");
        let sink = as_demo(Sink::new(topic, bucket));
        let worker = Worker::start(&sink);
        (sink, Runner::Process(worker))
    }
}

impl Runner {
    /// Waits until the sink has adapted to this many partitions.
    fn follow(&self, sink: &Sink, partitions: i32) {
        match self {
            Self::Operator(namespace) => {
                let mut progress = Progress::start();
                namespace.wait_status(sink, "the sink to be ready", |status| {
                    let mut conditions = status["conditions"].as_array().into_iter().flatten();
                    let Some(ready) = conditions.find(|condition| condition["type"] == "Ready") else { return false };
                    let [holds, message] = ["status", "message"].map(|field| ready[field].as_str().unwrap_or_default());
                    progress.show(format!("Ready={holds}: {message}"));
                    holds == "True" && status["partitions"] == partitions
                });
                namespace.wait_sized_for(sink, partitions);
            }
            Self::Process(worker) => _ = worker.wait_owning(partitions as usize),
        }
    }

    fn show(&self) {
        match self {
            Self::Operator(namespace) => {
                step("The sink and its pods");
                println!("{}", namespace.kubectl(&["get", "s3sinks"]));
                print!("{}", namespace.kubectl(&["get", "pods", POD_COLUMNS]));
            }
            Self::Process(worker) => {
                step("The worker");
                let status = worker.status();
                let (peak, limit) = (worker.peak_memory_bytes() >> 20, status.memory.limit_bytes >> 20);
                println!("{} partitions, at most {peak}Mi of its {limit}Mi", status.partitions.len());
            }
        }
    }
}

fn show_plan(sink: &Sink, partitions: i32) {
    step(&format!("The plan: kubectl s3sink plan -f sink.yaml --partitions {partitions}"));
    let cli = binary("kubectl-s3sink");
    let words = [&cli.to_string_lossy(), "plan", "-f", "/dev/stdin", "--partitions", &partitions.to_string()];
    print!("{}", run_with_input(&words, sink.to_yaml().as_bytes()));
}

/// Whether the bucket holds every event once.
fn show_stored(sink: &Sink, topic: &Topic) -> bool {
    step("Waiting for the events to be stored");
    let (group, produced, mut progress) = (sink.group(), topic.sent(), Progress::start());
    wait::until("the events to be stored", || {
        let stored: i64 = group.committed(topic).into_iter().flatten().sum();
        progress.show(format!("{}% stored", stored as usize * 100 / produced));
        stored as usize >= produced
    });

    step(&format!("Reading s3://{} back", sink.bucket.name));
    let audit = sink.audit(topic);
    for object in audit.objects.iter().take(OBJECTS_SHOWN) {
        println!("{:>9} bytes {:>6} records  {}", object.size, object.records, object.key);
    }
    if audit.objects.len() > OBJECTS_SHOWN {
        println!("and {} more objects", audit.objects.len() - OBJECTS_SHOWN);
    }
    if audit.is_exact() {
        println!("produced {produced} = stored {}: none lost, none twice, none changed", audit.records);
    } else {
        println!("produced {produced}, but the bucket has {audit}");
    }
    audit.is_exact()
}

fn step(title: &str) {
    let (bold, plain) = if std::io::stdout().is_terminal() { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
    println!("\n{bold}==> {title}{plain}");
}

/// Prints a state when it changes, and again now and then while it does not.
struct Progress {
    started: Instant,
    shown: Option<(String, Instant)>,
}

impl Progress {
    const REPEAT: Duration = Duration::from_secs(10);

    fn start() -> Self {
        Self { started: Instant::now(), shown: None }
    }

    fn show(&mut self, state: String) {
        if self.shown.as_ref().is_none_or(|(shown, when)| *shown != state || when.elapsed() > Self::REPEAT) {
            println!("{:>3} s  {state}", self.started.elapsed().as_secs());
            self.shown = Some((state, Instant::now()));
        }
    }
}
