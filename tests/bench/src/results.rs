//! The measurements, as they are kept in `results.json`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::workload::Contender;

#[derive(Default, Deserialize, Serialize)]
pub struct Results {
    pub machine: String,
    pub entries: Vec<Measurement>,
    pub small: Option<Small>,
    /// What each probe found, by its name.
    #[serde(default)]
    pub probes: BTreeMap<String, String>,
}

#[derive(Deserialize, Serialize)]
pub struct Measurement {
    pub workload: String,
    pub contender: String,
    pub json_bytes: u64,
    /// Empty if it did not finish.
    pub runs: Vec<Run>,
    pub remark: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Run {
    pub cpu_seconds: f64,
    pub wall_seconds: f64,
    pub peak_bytes: u64,
    pub stored_bytes: u64,
    pub objects: usize,
    pub requests: u64,
    pub table: Option<TableRun>,
}

/// What passed between a sink and the catalog.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct TableRun {
    /// Until the table had every row.
    pub filled_seconds: f64,
    pub appends: usize,
    /// Snapshots that replaced data files.
    pub compactions: usize,
    pub catalog_requests: u64,
}

/// A worker with next to nothing to do.
#[derive(Deserialize, Serialize)]
pub struct Small {
    pub idle_bytes: u64,
    pub first_record_seconds: f64,
    pub requests_per_batch: f64,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        serde_json::from_slice(&text)
            .with_context(|| format!("{} is not the results of this benchmark", path.display()))
    }

    /// With `adds`, the runs join the earlier ones of the same workload and contender. Otherwise they replace them.
    pub fn put(&mut self, mut entry: Measurement, adds: bool) {
        let is_same = |old: &mut Measurement| (&old.workload, &old.contender) == (&entry.workload, &entry.contender);
        let earlier: Vec<_> = self.entries.extract_if(.., is_same).flat_map(|old| old.runs).collect();
        entry.runs.extend(earlier.into_iter().filter(|_| adds));
        self.entries.push(entry);
    }

    pub fn get(&self, workload: &str, contender: Contender) -> Option<&Measurement> {
        self.entries.iter().find(|entry| entry.workload == workload && entry.contender == contender.name())
    }

    pub fn finished(&self, workload: &str, contender: Contender) -> Option<&Measurement> {
        self.get(workload, contender).filter(|entry| !entry.runs.is_empty())
    }

    /// Only if it drained the same events as `other`, which a kept result may not have.
    pub fn beside(&self, other: &Measurement, workload: &str, contender: Contender) -> Option<&Measurement> {
        self.finished(workload, contender).filter(|entry| entry.json_bytes == other.json_bytes)
    }
}

impl Measurement {
    pub fn median(&self, figure: impl Fn(&Run) -> f64) -> f64 {
        median(self.runs.iter().map(figure).collect())
    }

    pub fn speed_of(&self, run: &Run) -> f64 {
        self.json_bytes as f64 / 1e6 / run.cpu_seconds
    }

    /// MB per CPU-second.
    pub fn speed(&self) -> f64 {
        self.median(|run| self.speed_of(run))
    }

    pub fn wall_seconds(&self) -> f64 {
        self.median(|run| run.wall_seconds)
    }

    pub fn cores_busy(&self) -> f64 {
        self.median(|run| run.cpu_seconds / run.wall_seconds)
    }

    pub fn stored_megabytes(&self) -> f64 {
        self.median(|run| run.stored_bytes as f64 / 1e6)
    }

    pub fn peak_mebibytes(&self) -> f64 {
        self.median(|run| run.peak_bytes as f64 / f64::from(1 << 20))
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
