//! Which paths have led to something. One that never does may be a slip, by which what it was to hide is stored.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use s3sink_api::layout::EditTree;
use s3sink_api::report::UnmatchedPaths;

pub type PathId = usize;

pub struct Path {
    pub id: PathId,
    /// It leaves out what the path leads to.
    pub tree: EditTree,
}

#[derive(Default)]
pub struct PathWatch {
    labels: Vec<String>,
    pub in_records: Matches,
    has_records: AtomicBool,
    /// With the first schema that was seen to lack it.
    lacked: Mutex<BTreeMap<PathId, String>>,
}

/// For each path, whether it has led to something.
#[derive(Default)]
pub struct Matches(Vec<AtomicBool>);

impl Matches {
    #[inline]
    pub fn has(&self, path: PathId) -> bool {
        self.0[path].load(Relaxed)
    }

    /// Threads share these, so it writes only once.
    #[inline]
    pub fn note(&self, path: PathId, has_matched: bool) {
        if has_matched && !self.has(path) {
            self.0[path].store(true, Relaxed);
        }
    }
}

impl PathWatch {
    pub fn add(&mut self, place: &str, path: &str) -> PathId {
        self.labels.push(format!("{place}: {path}"));
        self.in_records.0.push(AtomicBool::new(false));
        self.labels.len() - 1
    }

    pub fn compile(&mut self, place: &str, path: &str) -> Path {
        Path { id: self.add(place, path), tree: EditTree::of_path(path) }
    }

    pub fn count(&self) -> usize {
        self.labels.len()
    }

    pub fn none_matched(&self) -> Matches {
        Matches(self.labels.iter().map(|_| AtomicBool::new(false)).collect())
    }

    #[inline]
    pub fn note_record(&self) {
        if !self.has_records.load(Relaxed) {
            self.has_records.store(true, Relaxed);
        }
    }

    pub fn note_lacked(&self, paths: impl Iterator<Item = PathId>, schema: &str) {
        let mut lacked = self.lacked.lock();
        paths.for_each(|path| _ = lacked.entry(path).or_insert_with(|| schema.into()));
    }

    /// `None` before the first record.
    pub fn report(&self) -> Option<UnmatchedPaths> {
        let (label, most) = (|path: PathId| self.labels[path].clone(), UnmatchedPaths::MOST);
        self.has_records.load(Relaxed).then(|| UnmatchedPaths {
            never_matched: (0..self.count()).filter(|&path| !self.in_records.has(path)).take(most).map(label).collect(),
            lacked: self.lacked.lock().iter().take(most).map(|(&path, schema)| (label(path), schema.clone())).collect(),
        })
    }
}
