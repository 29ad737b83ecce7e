//! `kcat | zstd -1` into a file: the floor, which parses nothing and uploads nothing.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use s3sink_tests::bucket::decompress;
use s3sink_tests::procfs::peak_bytes;

use crate::check::{Check, Folders};
use crate::load::Load;
use crate::process::{Process, cpu_seconds};
use crate::results::Run;

pub fn run(load: &Load) -> Result<Run> {
    let (output, started) = (tempfile::NamedTempFile::new()?, Instant::now());
    let mut kcat = Command::new("kcat");
    // The user's own configuration file could change what is measured.
    kcat.env("KCAT_CONFIG", "/dev/null").args(["-C", "-e", "-q", "-X", "check.crcs=true"]);
    let mut kcat =
        Process::start(kcat.args(["-b", &load.topic.bootstrap, "-t", &load.topic.name]).stdout(Stdio::piped()))?;
    let lines = kcat.0.stdout.take().context("kcat has an output")?;
    let zstd = Process::start(Command::new("zstd").args(["-1", "-q"]).stdin(lines).stdout(File::create(&output)?))?;

    let mut processes = [kcat, zstd];
    let mut peaks = [0; 2];
    while let now @ ([Some(_), _] | [_, Some(_)]) = processes.each_ref().map(|process| peak_bytes(process.pid())) {
        peaks = [0, 1].map(|index| now[index].unwrap_or(peaks[index]));
        std::thread::sleep(Duration::from_millis(20));
    }
    let mut run =
        Run { wall_seconds: started.elapsed().as_secs_f64(), peak_bytes: peaks.iter().sum(), ..Run::default() };
    for process in &mut processes {
        run.cpu_seconds += cpu_seconds(process.pid())?;
        ensure!(process.0.wait()?.success(), "kcat or zstd failed");
    }

    let (body, check) = (std::fs::read(&output)?, Check::new(&load.expected, Folders::Any));
    check.read_lines("the output", decompress(".zst", &body))?;
    check.finish()?;
    Ok(Run { stored_bytes: body.len() as u64, objects: 1, ..run })
}
