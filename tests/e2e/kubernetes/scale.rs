//! One operator, 500 sinks, the real API server. The test plays the kubelet and the workers.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::runtime;
use s3sink_tests::{Bucket, Namespace, Topic, wait};
use serde_json::{Value, json};

use super::support::{Release, metric};

const SINKS: usize = 500;
const ANSWERING: &str = "10.245.0.1";
const HANGING: &str = "10.245.0.2";
/// Kubernetes' own controllers make 20 requests a second, which sets the pace of the first start.
const SETUP_LIMIT: Duration = Duration::from_secs(900);
const TARGET: Duration = Duration::from_secs(60);

#[test]
#[ignore = "run by make scale"]
fn five_hundred_sinks_stay_light_and_converge_after_a_restart() {
    let release = Release::install("scale", json!({}));
    let _addresses = [Address::add(ANSWERING), Address::add(HANGING)];
    let _never_accepting = TcpListener::bind((HANGING, 8080)).unwrap();
    let report = serve_reports();
    let namespace = &release.managed;
    let (topic, bucket) = (Topic::create("scale", 3), Bucket::create("scale"));
    let sink = release.sink(&topic, &bucket).with(json!({"pod": {"nodeSelector": {"no-such-node": "true"}}}));
    let sinks = (0..SINKS).map(|number| sink.named(&namespace.name, &format!("sink-{number}")).manifest);
    namespace.try_kubectl(&["create", "--filename=-"], &list(sinks)).unwrap();
    start_pods(namespace);
    wait_all_but_one(namespace, "Running", SETUP_LIMIT);
    wait::until("the hanging worker to be named", || count(namespace, "WorkerUnreachable") == 1);
    let mut peak_bytes = release.leader().process().unwrap().peak_memory_bytes();

    release.stop();
    let operator = release.start();
    let passes = || metric(&operator, "s3sink_operator_reconcile_seconds_count").unwrap() as usize;
    wait::until("a pass over every sink", || passes() >= SINKS);
    wait::throughout(Duration::from_secs(40), "a restart writes nothing", || {
        metric(&operator, "s3sink_operator_writes_total") == Some(0.0)
    });

    release.stop();
    report.lock().unwrap()["problems"] = json!([{"reason": "BucketNotFound", "message": "Create it."}]);
    let restarted = Instant::now();
    let operator = release.start();
    wait_all_but_one(namespace, "BucketNotFound", TARGET);
    let after_restart = restarted.elapsed();

    report.lock().unwrap()["problems"] = json!([]);
    let mended = Instant::now();
    wait_all_but_one(namespace, "Running", TARGET);
    peak_bytes = peak_bytes.max(operator.process().unwrap().peak_memory_bytes());
    println!(
        "{SINKS} sinks: peak memory {} MiB; all statuses rewritten {after_restart:.1?} after a restart, \
         and {:.1?} after a change while one worker hangs",
        peak_bytes >> 20,
        mended.elapsed(),
    );
    assert!(after_restart < TARGET && peak_bytes < 100 << 20);
}

/// Serves one report for all the workers, and gives the handle by which to change it.
fn serve_reports() -> Arc<Mutex<Value>> {
    let partitions: Vec<Value> =
        (0..3).map(|n| json!({"topic": "t", "partition": n, "stored": 7, "read": 9})).collect();
    let report = Arc::new(Mutex::new(json!({"topics": {"t": {"partitions": 3}}, "partitions": partitions})));
    let served = report.clone();
    let routes = Router::new().route("/status", get(async move || served.lock().unwrap().to_string()));
    let listener = runtime().block_on(tokio::net::TcpListener::bind((ANSWERING, 8080))).unwrap();
    runtime().spawn(axum::serve(listener, routes).into_future());
    report
}

/// Marks every pod as running and ready. The first gets the address that hangs.
fn start_pods(namespace: &Namespace) {
    let names = wait::within(SETUP_LIMIT, "a pod for every sink", || {
        std::thread::sleep(Duration::from_secs(5));
        let names = namespace.kubectl(&["get", "pods", "--no-headers"]);
        let found = names.lines().count();
        if found == SINKS { Ok(names) } else { Err(found) }
    });
    let now = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    let pods = names.lines().enumerate().map(|(number, row)| {
        let ip = if number == 0 { HANGING } else { ANSWERING };
        let container = json!({
            "name": "worker", "image": "stand-in", "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {"startedAt": now}},
        });
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": row.split(' ').next()},
            "status": {
                "phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}], "containerStatuses": [container],
                "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": now}],
            },
        })
    });
    let apply = ["apply", "--server-side", "--force-conflicts", "--subresource=status", "--filename=-"];
    namespace.try_kubectl(&apply, &list(pods)).unwrap();
}

#[track_caller]
fn wait_all_but_one(namespace: &Namespace, reason: &str, limit: Duration) {
    wait::within(limit, &format!("the sinks to be {reason}"), || {
        std::thread::sleep(Duration::from_secs(1));
        let found = count(namespace, reason);
        if found == SINKS - 1 { Ok(()) } else { Err(found) }
    });
}

fn count(namespace: &Namespace, reason: &str) -> usize {
    let table = namespace.kubectl(&["get", "s3sinks", "--no-headers"]);
    table.lines().filter(|row| row.split_whitespace().nth(2) == Some(reason)).count()
}

fn list(items: impl Iterator<Item = Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)}).to_string()
}

/// One more address of the lab's node, inside the lab's own network namespace.
struct Address(String);

impl Address {
    fn add(ip: &str) -> Self {
        let address = Self(format!("{ip}/32"));
        run(&["ip", "address", "replace", &address.0, "dev", "lo"]);
        address
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        _ = try_run(&["ip", "address", "delete", &self.0, "dev", "lo"], b"");
    }
}
