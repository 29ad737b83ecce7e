//! What the kernel counts for a process.

use std::process::{Child, Command};

use anyhow::{Context, Result};

/// User and system time of all its threads. It can be read until the process is reaped.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    seconds_in(&std::fs::read_to_string(format!("/proc/{pid}/stat"))?)
}

/// The same for a JVM, less the time of its compiler, which comes to rest in a worker that runs for days.
pub fn jvm_cpu_seconds(pid: u32) -> Result<f64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))?;
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    let compiling = stats.filter(|stat| stat.contains(" CompilerThre")).map(|stat| seconds_in(&stat));
    Ok(cpu_seconds(pid)? - compiling.sum::<Result<f64>>()?)
}

fn seconds_in(stat: &str) -> Result<f64> {
    let fields = stat.rsplit_once(')').context("a process has a name")?.1.split_whitespace();
    let ticks: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

/// The most that it has had resident. `None` once it has ended.
pub fn peak_bytes(pid: u32) -> Option<u64> {
    kilobytes(&std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?, "VmHWM:").map(|size| size << 10)
}

/// The number on the line with this label, in a file of `/proc`.
pub fn kilobytes(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.trim_end_matches("kB").trim().parse().ok()
}

/// A child that is killed and reaped with its handle.
pub struct Process(pub Child);

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot start {}", command.get_program().display()))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
