//! `verify`: runs `s3sink-worker verify` in a one-off pod made from the sink's own pod template.
//!
//! So it has the sink's credentials and network, which the user's machine may lack, and works while the sink is suspended.

use std::process::ExitCode;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use s3sink_api::units::Interval;
use s3sink_api::workload::{COMPONENT_LABEL, SPOOL_DIR, WORKER, deployment_name};
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use crate::kubectl::{Kubectl, text, worker_container};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long the pod's status may trail the end of its log.
const END_DELAY: Duration = Duration::from_secs(15);
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink's name
    name: String,
    /// Also read Kafka and the objects, and compare the records
    #[arg(long)]
    deep: bool,
    /// Check only the batches this recent, such as 168h; for long ledgers, and buckets that expire objects
    #[arg(long, value_name = "AGE")]
    since: Option<Interval>,
    /// How long to wait for the pod to start
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    pod_running_timeout: Interval,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: &Args, kubectl: &Kubectl) -> Result<ExitCode> {
    let sink = kubectl.sink(&args.name)?;
    let deployment = kubectl
        .get(&[&format!("deployment/{}", deployment_name(text(&sink, "/metadata/name")))])
        .context("cannot read the sink's Deployment; see `kubectl describe s3sink`")?;
    let manifest = one_off_pod(&sink, &deployment, args)?;
    // Caught from here on, so that the pod is always deleted.
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let name = kubectl.output(&["create", "--filename=-", "--output=name"], &manifest.to_string())?;
    let pod = Pod { kubectl: kubectl.clone(), name: name.trim().to_owned() };
    eprintln!("Verifying in {}", pod.name);

    let (finish, finished) = oneshot::channel();
    let followed = pod.clone();
    let start_limit = args.pod_running_timeout;
    thread::spawn(move || finish.send(followed.follow(start_limit)));
    let outcome = tokio::select! {
        // Ctrl-C also ends the kubectl that is following the pod, whose complaint should not be shown.
        biased;
        _ = interrupt.recv() => Ok(INTERRUPTED),
        _ = terminate.recv() => Ok(INTERRUPTED),
        outcome = finished => outcome?,
    };
    pod.delete();
    Ok(ExitCode::from(outcome?))
}

fn one_off_pod(sink: &Value, deployment: &Value, args: &Args) -> Result<Value> {
    let mut pod = deployment["spec"]["template"].clone();
    pod["apiVersion"] = "v1".into();
    pod["kind"] = "Pod".into();
    pod["metadata"]["generateName"] = format!("{}-verify-", text(deployment, "/metadata/name")).into();
    // Its other labels stay, for the sake of network policies.
    pod["metadata"]["labels"][COMPONENT_LABEL] = "verify".into();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": sink["apiVersion"], "kind": sink["kind"], "name": sink["metadata"]["name"], "uid": sink["metadata"]["uid"],
    }]);
    pod["spec"]["restartPolicy"] = "Never".into();
    pod["spec"]["terminationGracePeriodSeconds"] = 1.into();
    // A rule that keeps workers apart would find no node for one more pod.
    pod["spec"]["topologySpreadConstraints"] = Value::Null;
    if let Some(rule) = pod.pointer_mut("/spec/affinity/podAntiAffinity") {
        rule.take();
    }

    let mut containers = pod["spec"]["containers"].as_array_mut().into_iter().flatten();
    let container = containers.find(|container| container["name"] == WORKER).context("the Deployment has no worker")?;
    let flags = [args.deep.then(|| "--deep".to_owned()), args.since.map(|age| format!("--since={age}"))];
    container["args"] = Vec::from_iter(["verify".to_owned()].into_iter().chain(flags.into_iter().flatten())).into();
    for unused in ["ports", "readinessProbe", "livenessProbe"] {
        container[unused] = Value::Null;
    }
    if let Some(env) = container["env"].as_array_mut() {
        env.insert(0, json!({"name": "TMPDIR", "value": SPOOL_DIR}));
    }
    Ok(pod)
}

#[derive(Clone)]
struct Pod {
    kubectl: Kubectl,
    /// With its kind: `pod/...`.
    name: String,
}

impl Pod {
    /// Streams the log, and returns the exit code.
    fn follow(&self, start_limit: Interval) -> Result<u8> {
        self.wait_until_started(start_limit)?;
        let mut since = "--since=0s".to_owned();
        loop {
            self.kubectl.stream(&["logs", &self.name, "--follow", "--container", WORKER, &since])?;
            let log_ended = Instant::now();
            while log_ended.elapsed() < END_DELAY {
                if let Some(code) = exit_code(&self.kubectl.get(&[&self.name])?)? {
                    return Ok(code);
                }
                sleep(POLL_INTERVAL);
            }
            // A proxy has cut the stream of a long run.
            since = format!("--since={}s", log_ended.elapsed().as_secs() + 1);
        }
    }

    fn wait_until_started(&self, limit: Interval) -> Result<()> {
        let started = Instant::now();
        let mut last_obstacle = String::new();
        loop {
            let pod = self.kubectl.get(&[&self.name])?;
            let state = &worker_container(&pod)["state"];
            if exit_code(&pod)?.is_some() || state["running"].is_object() {
                return Ok(());
            }
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            let unscheduled = conditions.find(|condition| condition["type"] == "PodScheduled");
            let obstacle = unscheduled.and_then(|condition| condition["message"].as_str());
            let obstacle = obstacle.unwrap_or(text(state, "/waiting/message"));
            if obstacle != last_obstacle && !obstacle.is_empty() {
                eprintln!("Waiting: {obstacle}");
                last_obstacle = obstacle.to_owned();
            }
            if started.elapsed() > limit.duration() {
                bail!("the pod did not start within {limit}; mend the cause, or raise --pod-running-timeout");
            }
            sleep(POLL_INTERVAL);
        }
    }

    fn delete(&self) {
        if let Err(error) = self.kubectl.output(&["delete", &self.name, "--wait=false", "--ignore-not-found"], "") {
            eprintln!("warning: {} is left behind; delete it yourself ({error})", self.name);
        }
    }
}

/// `None` while the check runs. A pod that was killed or evicted has checked nothing, and is an error.
fn exit_code(pod: &Value) -> Result<Option<u8>> {
    let ended = &worker_container(pod)["state"]["terminated"];
    match ended["exitCode"].as_u64() {
        Some(code @ 0..=2) => Ok(Some(code as u8)),
        Some(code) => bail!("the check ended with {} (code {code}) before it was done", text(ended, "/reason")),
        None if pod["status"]["phase"] == "Failed" => bail!("the pod failed: {}", text(pod, "/status/message")),
        None => Ok(None),
    }
}
