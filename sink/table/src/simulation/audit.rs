//! What must hold after every commit, and at the end.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use bytes::Bytes;
use s3sink_testkit::parquet::parquet_rows;

use super::world::State;
use crate::manifest::{DataFile, Manifest, read_entries, read_list};
use crate::metadata::Snapshot;

thread_local! {
    /// By their bytes. A run reads the same ones after each commit.
    static ROWS: RefCell<HashMap<Bytes, Rc<[i64]>>> = RefCell::default();
    static FILES: RefCell<HashMap<Bytes, Rc<[DataFile]>>> = RefCell::default();
}

pub fn forget_last_run() {
    drop((ROWS.take(), FILES.take()));
}

impl State {
    fn needed(&self, url: &str) -> Result<&Bytes, String> {
        self.files.get(url).map(|file| &file.bytes).ok_or_else(|| format!("a snapshot needs {url}, which is gone"))
    }

    pub fn manifests(&self, snapshot: &Snapshot) -> Result<Vec<Manifest>, String> {
        read_list(self.needed(&snapshot.manifest_list)?)
    }

    pub fn live_files(&self, snapshot: &Snapshot) -> Result<Vec<DataFile>, String> {
        let mut files = Vec::new();
        for manifest in self.manifests(snapshot)? {
            let bytes = self.needed(&manifest.path)?;
            let read = || {
                read_entries(bytes, &manifest)
                    .unwrap()
                    .map(Result::unwrap)
                    .filter(|it| it.is_live())
                    .map(|it| it.file)
                    .collect()
            };
            files
                .extend_from_slice(&FILES.with_borrow_mut(|all| all.entry(bytes.clone()).or_insert_with(read).clone()));
        }
        Ok(files)
    }

    pub fn rows_of(&self, file: &DataFile) -> Result<Rc<[i64]>, String> {
        let bytes = self.needed(&file.path)?;
        let read = || parquet_rows(bytes.clone()).iter().map(|row| row["n"].as_i64().unwrap()).collect();
        let rows = ROWS.with_borrow_mut(|all| all.entry(bytes.clone()).or_insert_with(read).clone());
        let bound =
            |end: usize| file.bounds[end].first().map(|(_, bound)| i64::from_le_bytes(bound[..].try_into().unwrap()));
        let said = (file.bytes as usize, file.rows as usize, bound(0), bound(1));
        let is_true = said == (bytes.len(), rows.len(), rows.iter().copied().min(), rows.iter().copied().max());
        is_true.then_some(rows).ok_or_else(|| format!("{} is not as its manifest says", file.path))
    }

    /// Those of `main`.
    pub fn rows(&self) -> Result<BTreeSet<i64>, String> {
        let (mut rows, metadata) = (BTreeSet::new(), self.metadata());
        let Some(current) = metadata.as_ref().and_then(|metadata| metadata.current()) else { return Ok(rows) };
        let files = self.live_files(current)?;
        for file in &files {
            if let Some(row) = self.rows_of(file)?.iter().find(|&&row| !rows.insert(row)) {
                return Err(format!("row {row} is in the table twice"));
            }
        }
        let deleted_from =
            self.manifests(current)?.into_iter().filter_map(|manifest| self.deleted_from.get(&manifest.path));
        if let Some(path) = deleted_from.flatten().find(|&path| files.iter().all(|file| file.path != *path)) {
            return Err(format!("{path} was rewritten without its deletes"));
        }
        match current.summary().get("total-records") {
            Some(total) if *total != rows.len().to_string() => {
                Err(format!("the summary has {total} of {} rows", rows.len()))
            }
            _ => Ok(rows),
        }
    }

    /// What other engines have put into the table, and no commit of the sink may change.
    pub fn others_work(&self) -> Option<BTreeSet<String>> {
        let metadata = self.metadata()?;
        let refs = metadata.refs.iter().filter(|(name, _)| *name != "main");
        let manifests = metadata.current().and_then(|current| self.manifests(current).ok()).into_iter().flatten();
        let deletes = manifests.filter(|it| it.has_deletes).map(|it| format!("the manifest of deletes {}", it.path));
        Some(refs.map(|(name, it)| format!("the ref {name} at {}", it.snapshot_id)).chain(deletes).collect())
    }

    /// `before` is [`Self::others_work`] as a commit of the sink found it.
    pub fn audit_commit(&mut self, before: Option<BTreeSet<String>>) {
        let after = self.others_work().unwrap_or_default();
        let gone = before.iter().flatten().find(|it| !after.contains(*it)).map(|it| format!("{it} is gone"));
        self.violation = self.violation.take().or(self.rows().err()).or(gone);
    }

    /// The rows that the table lacks. Every snapshot that is left must be whole.
    pub fn lacking(&self) -> Result<Vec<i64>, String> {
        for snapshot in self.metadata().iter().flat_map(|metadata| &metadata.snapshots) {
            self.live_files(snapshot)?.iter().try_for_each(|file| self.needed(&file.path).map(drop))?;
        }
        let rows = self.rows()?;
        if let Some(row) = rows.difference(&self.published).next() {
            return Err(format!("row {row} is in the table, and was never published"));
        }
        let is_excused = |row: &i64| self.rolled_back.as_ref().is_some_and(|rows| rows.contains(row));
        Ok(self.published.difference(&rows).copied().filter(|row| !is_excused(row)).collect())
    }
}
