//! A contender's process, and its CPU time.

use std::process::{Child, Command};

use anyhow::{Context, Result};
use s3sink_tests::procfs;

pub fn cpu_seconds(pid: u32) -> Result<f64> {
    procfs::cpu_seconds(pid).context("the contender's process is gone")
}

/// Less the time of its compiler, which comes to rest in a worker that runs for days.
pub fn jvm_cpu_seconds(pid: u32) -> Result<f64> {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))?;
    let stats = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("stat")).ok());
    let compiling = stats.filter(|stat| stat.contains(" CompilerThre")).filter_map(|stat| procfs::seconds_in(&stat));
    Ok(cpu_seconds(pid)? - compiling.sum::<f64>())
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
