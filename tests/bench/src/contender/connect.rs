//! A standalone Kafka Connect worker. Its start, its warm-up and its compiler are not counted.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use s3sink_tests::command::try_run;
use s3sink_tests::env::{lab_var, unique};
use s3sink_tests::procfs::peak_bytes;
use s3sink_tests::servers::free_port;
use s3sink_tests::{Bucket, Group, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Trial;
use crate::check::Folders;
use crate::http;
use crate::load::Load;
use crate::process::{Process, jvm_cpu_seconds};
use crate::results::Run;
use crate::stage::network::TRUST_STORE_PASSWORD;
use crate::stage::{Stage, Unfinished, is_drained, wait_done};

/// What Connect's start script gives it.
pub const USUAL_HEAP_MIB: usize = 2048;
const WARM_UP: Duration = Duration::from_secs(25);
/// Asking costs the worker CPU time, so it is done rarely.
const STATUS_PAUSE: Duration = Duration::from_secs(5);
const LOG_TAIL_LINES: usize = 20;

pub struct Connect {
    process: Process,
    connectors_url: String,
    pub home: TempDir,
}

/// The folder of jars that the lab downloads under this name.
pub fn lab_jars(name: &str) -> Result<PathBuf> {
    let folder = try_run(&[&lab_var("S3SINK_LAB"), "jars", name], b"").map_err(|error| anyhow!(error))?;
    Ok(folder.trim().into())
}

impl Connect {
    pub fn start(stage: &Stage, plugin: &Path, heap_mib: usize) -> Result<Self> {
        let (home, url) = (TempDir::with_prefix("connect-")?, format!("http://127.0.0.1:{}", free_port()));
        let (plugins, properties) = (home.path().join("plugins"), home.path().join("worker.properties"));
        std::fs::create_dir(&plugins)?;
        std::os::unix::fs::symlink(plugin.canonicalize()?, plugins.join("plugin"))?;
        let bytes_converter = "org.apache.kafka.connect.converters.ByteArrayConverter";
        let settings = [
            format!("bootstrap.servers={}", stage.bootstrap()),
            format!("security.protocol={}", stage.security_protocol()),
            format!("consumer.security.protocol={}", stage.security_protocol()),
            format!("listeners={url}"),
            format!("plugin.path={}", plugins.display()),
            "plugin.discovery=only_scan".to_owned(),
            format!("offset.storage.file.filename={}/offsets", home.path().display()),
            format!("key.converter={bytes_converter}"),
            format!("value.converter={bytes_converter}"),
            // So that the end of a run is seen soon.
            "offset.flush.interval.ms=500".to_owned(),
            "consumer.enable.metrics.push=false".to_owned(),
            // The lab's broker does not wait for all members, so each must hear of the next before it reads much.
            "consumer.heartbeat.interval.ms=200".to_owned(),
            "consumer.max.poll.records=5000".to_owned(),
            "consumer.max.poll.interval.ms=1800000".to_owned(),
        ];
        std::fs::write(&properties, settings.join("\n"))?;

        let (log, mut java) = (File::create(home.path().join("log"))?, Command::new("setpriv"));
        // It ends with the benchmark, however that ends. Its compiler threads stay, so that their time can be read.
        java.args(["--pdeathsig", "KILL", "java", "-XX:-UseDynamicNumberOfCompilerThreads"]);
        // The parallel collector takes less CPU time than G1, which the start script chooses for its short pauses.
        java.args(["-XX:+UseParallelGC", "-XX:+ExitOnOutOfMemoryError", &format!("-Xmx{heap_mib}m")]);
        if let Some(network) = &stage.network {
            java.arg(format!("-Djavax.net.ssl.trustStore={}", network.trust_store().display()));
            java.arg(format!("-Djavax.net.ssl.trustStorePassword={TRUST_STORE_PASSWORD}"));
        }
        java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn").arg("-cp").arg(lab_jars("connect")?.join("*"));
        java.arg("org.apache.kafka.connect.cli.ConnectStandalone").arg(properties);
        let process = Process::start(java.stdout(log.try_clone()?).stderr(log))?;
        let connect = Self { process, connectors_url: format!("{url}/connectors"), home };
        wait::until_ok("Kafka Connect to start", || match connect.check_running() {
            Ok(()) => http::get(&connect.connectors_url).map(|_| Ok(())),
            ended => Ok(ended),
        })?;
        Ok(connect)
    }

    /// Lets the JVM compile the connector's hot path. `config` is the connector's for a bucket.
    pub fn warm_up(&self, trial: &Trial<'_>, config: impl Fn(&Bucket) -> Value) -> Result<()> {
        let started = Instant::now();
        while started.elapsed() < WARM_UP {
            let bucket = trial.stage.bucket();
            let connector = self.create(trial.load, config(&bucket))?;
            while started.elapsed() < WARM_UP && !is_drained(&connector.group, trial.load) {
                self.check_running()?;
                std::thread::sleep(Duration::from_millis(500));
            }
            http::delete(&connector.url)?;
        }
        Ok(())
    }

    pub fn run(&self, trial: &Trial<'_>, folders: Folders, config: impl Fn(&Bucket) -> Value) -> Result<Run> {
        trial.stage.measure(&trial.load.expected, trial.workload.output, folders, |bucket| {
            self.time(trial.load, config(bucket), |group| is_drained(group, trial.load))
        })
    }

    /// Runs a new connector until `is_done`, which is given its group.
    pub fn time(&self, load: &Load, config: Value, mut is_done: impl FnMut(&Group) -> bool) -> Result<Run> {
        let pid = self.process.pid();
        let (started, cpu_before) = (Instant::now(), jvm_cpu_seconds(pid)?);
        let (connector, mut asked) = (self.create(load, config)?, started);
        let is_well = || {
            self.check_running()?;
            if asked.elapsed() > STATUS_PAUSE {
                asked = Instant::now();
                connector.check_tasks()?;
            }
            Ok(())
        };
        wait_done(|| is_done(&connector.group), is_well)?;
        let (wall_seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), jvm_cpu_seconds(pid)? - cpu_before);
        let peak_bytes = peak_bytes(pid).unwrap_or_default();
        http::delete(&connector.url)?;
        Ok(Run { cpu_seconds, wall_seconds, peak_bytes, ..Run::default() })
    }

    fn create(&self, load: &Load, mut config: Value) -> Result<Connector> {
        let name = unique("bench");
        config["topics"] = load.topic.name.as_str().into();
        config["tasks.max"] = crate::cores().min(load.shape.partitions).into();
        http::post(&self.connectors_url, &json!({"name": name, "config": config}))?;
        let group = Group::new(&load.topic.bootstrap, &format!("connect-{name}"));
        Ok(Connector { url: format!("{}/{name}", self.connectors_url), group })
    }

    fn check_running(&self) -> Result<()> {
        if peak_bytes(self.process.pid()).is_some() {
            return Ok(());
        }
        let log = std::fs::read_to_string(self.home.path().join("log"))?;
        if log.contains("OutOfMemoryError") {
            bail!(Unfinished::OutOfHeap);
        }
        let lines: Vec<_> = log.lines().collect();
        bail!("Kafka Connect has ended:\n{}", lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n"))
    }
}

struct Connector {
    url: String,
    group: Group,
}

impl Connector {
    /// A worker that does not answer is busy, or has just ended; the next look at its process tells which.
    fn check_tasks(&self) -> Result<()> {
        let status = http::get(&format!("{}/status", self.url)).unwrap_or_default();
        let mut parts = status["tasks"].as_array().into_iter().flatten().chain([&status["connector"]]);
        match parts.find_map(|part| part["trace"].as_str()) {
            Some(trace) => bail!("the connector failed: {trace}"),
            None => Ok(()),
        }
    }
}

pub fn json_converter() -> Value {
    json!({"value.converter": "org.apache.kafka.connect.json.JsonConverter", "value.converter.schemas.enable": false})
}

/// One object with the members of all.
pub fn joined(parts: impl IntoIterator<Item = Value>) -> Value {
    parts.into_iter().flat_map(|part| part.as_object().cloned().unwrap_or_default()).collect()
}
