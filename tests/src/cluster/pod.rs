//! A pod as the API server showed it, and its process as the kernel sees it.

use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use serde_json::Value;

use crate::env::http_get;
use crate::network::Network;
use crate::{Status, procfs, wait};

const WORKER_PORT: u16 = 8080;

/// A snapshot of a pod with one container.
#[derive(Clone, Debug)]
pub struct Pod(pub Value);

impl Pod {
    fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// `None` until it has a network.
    pub fn ip(&self) -> Option<IpAddr> {
        self.text("/status/podIP").parse().ok()
    }

    /// Ready, and not being deleted.
    pub fn is_ready(&self) -> bool {
        self.container()["ready"] == true && self.text("/metadata/deletionTimestamp").is_empty()
    }

    pub fn memory_limit(&self) -> &str {
        self.text("/spec/containers/0/resources/limits/memory")
    }

    pub fn restarts(&self) -> u64 {
        self.container()["restartCount"].as_u64().unwrap_or(0)
    }

    /// The reason, such as `OOMKilled`, and the exit code with which its container last ended.
    pub fn last_exit(&self) -> Option<(&str, i64)> {
        let ended = ["state", "lastState"].iter().find_map(|state| self.container()[state].get("terminated"))?;
        Some((ended["reason"].as_str()?, ended["exitCode"].as_i64()?))
    }

    fn container(&self) -> &Value {
        &self.0["status"]["containerStatuses"][0]
    }

    /// The worker's own `/status`.
    #[track_caller]
    pub fn worker_status(&self) -> Status {
        let url = format!("http://{}:{WORKER_PORT}/status", self.text("/status/podIP"));
        let (_, body) = wait::until_ok(&format!("the status of {}", self.name()), || http_get(&url));
        serde_json::from_str(&body).unwrap_or_else(|error| panic!("cannot read the status: {error}: {body}"))
    }

    /// The container's first process, unless it has ended since the snapshot.
    pub fn process(&self) -> Option<PodProcess> {
        let (_, container) = self.container()["containerID"].as_str()?.split_once("://")?;
        let processes = std::fs::read_dir("/proc").expect("list the processes").flatten();
        processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find_map(|pid| {
            // Opened before the checks, so that the process that passes them is the one that gets the signals.
            let handle = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
            let process = PodProcess { pid: pid.unsigned_abs(), handle };
            let is_first = || Some(procfs::field(&process.read("status")?, "NSpid")?.ends_with("\t1"));
            (process.read("cgroup")?.contains(container) && is_first()?).then_some(process)
        })
    }
}

/// Signals to a process that has ended do nothing.
pub struct PodProcess {
    pid: u32,
    handle: OwnedFd,
}

impl PodProcess {
    /// SIGKILL. The kubelet then starts the container again.
    pub fn kill(&self) {
        _ = pidfd_send_signal(&self.handle, Signal::KILL);
    }

    pub fn freeze(&self) {
        _ = pidfd_send_signal(&self.handle, Signal::STOP);
    }

    pub fn thaw(&self) {
        _ = pidfd_send_signal(&self.handle, Signal::CONT);
    }

    pub fn network(&self) -> Option<Network> {
        Network::of_process(self.pid).ok()
    }

    pub fn user_id(&self) -> u32 {
        self.read("status").and_then(|status| procfs::first_number(&status, "Uid")).expect("the process is running")
            as u32
    }

    /// The most memory that it has held, by the kernel's count.
    pub fn peak_memory_bytes(&self) -> u64 {
        procfs::peak_bytes(self.pid).expect("the process is running")
    }

    /// User and system time together.
    pub fn cpu_seconds(&self) -> f64 {
        procfs::cpu_seconds(self.pid).expect("the process is running")
    }

    /// The limit that the kernel enforces, read where the container itself reads it.
    pub fn enforced_memory_bytes(&self) -> u64 {
        let files = ["root/sys/fs/cgroup/memory.max", "root/sys/fs/cgroup/memory/memory.limit_in_bytes"];
        files.iter().find_map(|file| self.read(file)?.trim().parse().ok()).expect("a memory limit")
    }

    /// Whether its container has a file at this path.
    pub fn has_file(&self, path: &str) -> bool {
        std::fs::symlink_metadata(format!("/proc/{}/root{path}", self.pid)).is_ok()
    }

    fn read(&self, file: &str) -> Option<String> {
        procfs::read(self.pid, file)
    }
}
