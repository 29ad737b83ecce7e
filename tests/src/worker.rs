//! A worker as a plain process. It is killed and reaped with its handle, and shows its state if the test fails.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::OnceLock;

use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::env::{binary, http_get};
use crate::status::{Metrics, Problem};
use crate::{Sink, Status, procfs, wait};

const LOG_TAIL_LINES: usize = 40;
/// With the signal ignored, a write past the limit fails as on a full disk.
const LAUNCHER: &str = r#"trap '' XFSZ; ulimit -f "${MAX_FILE_BLOCKS:-unlimited}"; exec "$0" "$@""#;

/// A worker that is about to start.
pub struct Launch {
    command: Command,
    program: PathBuf,
    home: TempDir,
    arguments: Vec<(String, String)>,
}

impl Launch {
    pub fn new(sink: &Sink) -> Self {
        Self::from_text(&sink.to_yaml())
    }

    /// With this as its configuration file.
    pub fn from_text(config: &str) -> Self {
        let launch = Self::without_config();
        let path = launch.home.path().join("sink.yaml");
        std::fs::write(&path, config).expect("write the configuration");
        launch.flag("--config", &path.to_string_lossy())
    }

    pub fn without_config() -> Self {
        let home = TempDir::with_prefix("s3sink-worker-").expect("create a folder");
        let mut command = Command::new("sh");
        command.args(["-c", LAUNCHER]);
        command.env("AWS_EC2_METADATA_DISABLED", "true").env_remove("S3SINK_CONFIG").stdin(Stdio::null());
        let secrets = home.path().join("secrets").to_string_lossy().into_owned();
        Self { command, program: binary("s3sink-worker"), home, arguments: vec![("--secrets-dir".to_owned(), secrets)] }
    }

    /// Another build of the worker.
    pub fn program(self, program: PathBuf) -> Self {
        Self { program, ..self }
    }

    pub fn flag(mut self, name: &str, value: &str) -> Self {
        self.arguments.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    /// Makes writes fail once a file has this size.
    pub fn max_file_bytes(self, bytes: u64) -> Self {
        self.env("MAX_FILE_BLOCKS", &(bytes / 512).to_string())
    }

    pub fn secret(self, name: &str, key: &str, value: &str) -> Self {
        write_secret(&self.home, name, key, value);
        self
    }

    /// Starts it with 256Mi, a spool of its own and a free port, unless flags say otherwise.
    pub fn start(mut self) -> Worker {
        let spool = self.home.path().join("spool");
        std::fs::create_dir(&spool).expect("create the spool");
        let defaults = [("--memory", "256Mi"), ("--listen", "127.0.0.1:0"), ("--spool-dir", &spool.to_string_lossy())];
        for (name, value) in defaults {
            if self.arguments.iter().all(|(given, _)| given != name) {
                self = self.flag(name, value);
            }
        }
        let log = File::create(self.home.path().join("log")).expect("create the log");
        self.command.arg(&self.program).args(self.arguments.iter().flat_map(|(name, value)| [name, value]));
        let child = self.command.stdout(Stdio::null()).stderr(log).spawn().expect("start a worker");
        Worker { child: Mutex::new(child), home: self.home, address: OnceLock::new() }
    }

    /// Runs a subcommand, such as `verify --deep`, to its end.
    pub fn run(mut self, subcommand: &[&str]) -> Output {
        self.command.arg(&self.program).args(subcommand);
        self.command.args(self.arguments.iter().flat_map(|(name, value)| [name, value]));
        let paths = ["stdout", "log"].map(|name| self.home.path().join(name));
        let [stdout, stderr] = paths.each_ref().map(|path| File::create(path).expect("create a file"));
        let child = self.command.stdout(stdout).stderr(stderr).spawn().expect("start a worker");
        let process = Worker { child: Mutex::new(child), home: self.home, address: OnceLock::new() };
        let status = process.wait_exit();
        let [stdout, stderr] = paths.map(|path| std::fs::read(path).expect("read the output"));
        Output { status, stdout, stderr }
    }
}

pub struct Worker {
    child: Mutex<Child>,
    home: TempDir,
    address: OnceLock<String>,
}

impl Worker {
    pub fn start(sink: &Sink) -> Self {
        Launch::new(sink).start()
    }

    pub fn pid(&self) -> u32 {
        self.child().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.home.path().join("log")).unwrap_or_default()).into_owned()
    }

    /// Changes a secret, as the kubelet does in a mount.
    pub fn set_secret(&self, name: &str, key: &str, value: &str) {
        write_secret(&self.home, name, key, value);
    }

    /// The status code and body of one of its routes.
    #[track_caller]
    pub fn get(&self, path: &str) -> (u16, String) {
        wait::until_ok(&format!("the worker to serve {path}"), || {
            self.assert_running();
            self.try_get(path)
        })
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        let (_, body) = self.get("/status");
        serde_json::from_str(&body).unwrap_or_else(|error| panic!("cannot read the status: {error}: {body}"))
    }

    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        Metrics(self.get("/metrics").1)
    }

    /// Waits for a status of which `holds` is true.
    #[track_caller]
    pub fn wait(&self, what: &str, mut holds: impl FnMut(&Status) -> bool) -> Status {
        wait::until_ok(what, || Some(self.status()).filter(&mut holds).ok_or("see the worker's status below"))
    }

    #[track_caller]
    pub fn wait_ready(&self) {
        wait::until("the worker to be ready", || self.get("/readyz").0 == 200);
    }

    /// Waits until it owns this many partitions and knows where each begins.
    #[track_caller]
    pub fn wait_owning(&self, partitions: usize) -> Status {
        self.wait(&format!("the worker to own {partitions} partitions"), |status| {
            status.partitions.len() == partitions && status.partitions.iter().all(|owned| owned.stored.is_some())
        })
    }

    /// Waits until it has read everything before `offset`.
    #[track_caller]
    pub fn wait_read(&self, partition: i32, offset: i64) -> Status {
        self.wait(&format!("partition {partition} to be read up to {offset}"), |status| {
            status.partition(partition).is_some_and(|owned| owned.read >= Some(offset))
        })
    }

    /// Waits until its position is `offset`, whether it got there by storing or not.
    #[track_caller]
    pub fn wait_stored(&self, partition: i32, offset: i64) -> Status {
        self.wait(&format!("partition {partition} to be stored up to {offset}"), |status| {
            status.partition(partition).is_some_and(|owned| owned.stored == Some(offset))
        })
    }

    /// Waits until it reports a jump for this reason, and gives the `from` and `to` of each.
    #[track_caller]
    pub fn wait_jumps(&self, reason: &str) -> Vec<(i64, i64)> {
        self.wait(&format!("the jump {reason}"), |status| !status.jumps(reason).is_empty()).jumps(reason)
    }

    #[track_caller]
    pub fn wait_stop(&self, reason: &str) -> Problem {
        wait::until_ok(&format!("a partition to stop with {reason}"), || {
            self.status().stops().find(|stop| stop.reason == reason).cloned().ok_or("see the worker's status below")
        })
    }

    #[track_caller]
    pub fn wait_problem(&self, reason: &str) -> Problem {
        wait::until_ok(&format!("the problem {reason}"), || {
            self.status().problem(reason).cloned().ok_or("see the worker's status below")
        })
    }

    #[track_caller]
    pub fn wait_untroubled(&self) -> Status {
        self.wait("the status to clear", Status::is_untroubled)
    }

    /// The most memory that it has held, by the kernel's count.
    pub fn peak_memory_bytes(&self) -> u64 {
        procfs::peak_bytes(self.pid()).expect("the worker is running")
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends SIGTERM and expects a clean exit.
    #[track_caller]
    pub fn stop(&self) {
        let status = self.terminate();
        assert!(status.success(), "the worker ended with {status} on SIGTERM");
    }

    /// Sends SIGTERM to a worker in trouble, which may say with exit code 3 that it leaves a partition unsettled.
    #[track_caller]
    pub fn terminate(&self) -> ExitStatus {
        self.get("/healthz");
        self.signal(Signal::TERM);
        let status = self.wait_exit();
        assert!(matches!(status.code(), Some(0 | 3)), "the worker ended with {status} on SIGTERM");
        status
    }

    /// SIGKILL.
    #[track_caller]
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.wait_exit();
    }

    #[track_caller]
    pub fn wait_exit(&self) -> ExitStatus {
        wait::until_ok("the worker to exit", || self.exit_status().ok_or("it is running"))
    }

    #[track_caller]
    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("the worker has ended with {status}");
        }
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("ask after the worker")
    }

    #[track_caller]
    fn signal(&self, signal: Signal) {
        // Once reaped, its id may be another process's.
        self.assert_running();
        kill_process(Pid::from_child(&self.child()), signal).expect("signal the worker");
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock()
    }

    fn try_get(&self, path: &str) -> Result<(u16, String), String> {
        let address = match self.address.get() {
            Some(address) => address,
            None => {
                let address = self.log().lines().find_map(listening_address).ok_or("it has not logged its address")?;
                self.address.get_or_init(|| address)
            }
        };
        http_get(&format!("http://{address}{path}"))
    }

    fn show_state(&self) {
        let state = match self.exit_status() {
            Some(status) => status.to_string(),
            None => {
                self.thaw();
                self.try_get("/status").map_or_else(|error| error, |(_, body)| body.chars().take(4000).collect())
            }
        };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n");
        eprintln!("---- worker {}: {state}\n{tail}", self.pid());
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.show_state();
        }
        let mut child = self.child();
        _ = child.kill();
        _ = child.wait();
        drop(child);
        // A panic on one of its threads need not end the process, and must not pass unseen.
        let log = self.log();
        assert!(std::thread::panicking() || !log.contains("panicked at"), "the worker panicked:\n{log}");
    }
}

fn listening_address(line: &str) -> Option<String> {
    let line: Value = serde_json::from_str(line).ok()?;
    let fields = line.get("fields").unwrap_or(&line);
    fields["address"].as_str().filter(|_| fields["message"] == "listening").map(str::to_owned)
}

fn write_secret(home: &TempDir, name: &str, key: &str, value: &str) {
    let folder = home.path().join("secrets").join(name);
    std::fs::create_dir_all(&folder).expect("create a secret's folder");
    let draft = home.path().join("draft");
    std::fs::write(&draft, value).and_then(|()| std::fs::rename(draft, folder.join(key))).expect("write a secret");
}
