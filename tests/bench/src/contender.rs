//! Puts one contender through one workload.

mod confluent;
mod connect;
mod iceberg;
mod pipe;
pub mod s3sink;

use std::path::Path;

use anyhow::{Context, Result};
use s3sink_tests::env::binary;

use crate::load::Load;
use crate::results::{Measurement, Run};
use crate::stage::Stage;
use crate::workload::{Contender, TABLE, Way, Workload};

pub struct Trial<'a> {
    pub stage: &'a Stage,
    pub workload: &'a Workload,
    pub load: &'a Load,
    pub runs: usize,
    pub confluent_plugin: Option<&'a Path>,
    pub baseline: Option<&'a Path>,
    /// At least one.
    pub heaps_mib: &'a [usize],
}

impl Trial<'_> {
    pub fn run(&self, contender: Contender) -> Result<Measurement> {
        if let Some(network) = &self.stage.network {
            network.set_delays(self.workload.way == Way::TlsWithDelays);
        }
        let (runs, remark) = match contender {
            Contender::S3sink if self.workload.name == TABLE => {
                (self.repeat(|| s3sink::run_table(self))?, String::new())
            }
            Contender::Iceberg if self.workload.name == TABLE => (iceberg::table_runs(self)?, String::new()),
            Contender::S3sink | Contender::TopicScope | Contender::Transforms => {
                (self.repeat(|| s3sink::run(self, contender, &binary("s3sink-worker")))?, String::new())
            }
            Contender::Baseline => {
                let program = self.baseline.context("it needs --baseline")?;
                (self.repeat(|| s3sink::run(self, contender, program))?, String::new())
            }
            Contender::Pipe => (self.repeat(|| pipe::run(self.load))?, String::new()),
            Contender::Iceberg => (iceberg::runs(self)?, String::new()),
            Contender::Confluent(variant) => {
                confluent::runs(self, variant, self.confluent_plugin.context("it needs --confluent")?)?
            }
        };
        let (workload, contender) = (self.workload.name.to_owned(), contender.name().to_owned());
        Ok(Measurement { workload, contender, json_bytes: self.load.json_bytes, runs, remark })
    }

    fn repeat(&self, mut run: impl FnMut() -> Result<Run>) -> Result<Vec<Run>> {
        let show = |run: &Run| {
            let (speed, seconds) = (self.load.json_bytes as f64 / 1e6 / run.cpu_seconds, run.wall_seconds);
            println!("    {speed:.1} MB per CPU-second, {seconds:.1} s, {} MiB, exact", run.peak_bytes >> 20);
        };
        (0..self.runs).map(|_| run().inspect(show)).collect()
    }
}
