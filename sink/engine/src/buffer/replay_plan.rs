//! A declared batch, as a replay must reproduce it.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};
use s3sink_ledger::{Declaration, OffsetsHash};

use crate::guard::Guard;

pub struct ReplayPlan {
    pub entry: Arc<Declaration>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// One for each of the entry's objects.
    found: Vec<Found>,
    /// A row belonged to none of them.
    pub has_undeclared: bool,
}

#[derive(Clone, Copy, Default)]
struct Found {
    /// Whether this pass writes the object.
    is_wanted: bool,
    records: u64,
    hash: OffsetsHash,
}

/// How the records that were found for an object compare with those that were declared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Same,
    Fewer,
    More,
    /// As many, but not the same.
    Other,
}

/// Where a row's object is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    ThisPass,
    /// In another pass, or it is in the bucket already.
    Elsewhere,
    Undeclared,
}

impl ReplayPlan {
    pub fn new(entry: Arc<Declaration>, wanted_objects: &[usize]) -> Self {
        let hasher = DefaultHashBuilder::default();
        let hash = |&at: &u32| {
            let object = &entry.contents.objects[at as usize];
            hasher.hash_one((&*object.folder, &*object.schema))
        };
        let mut index = HashTable::with_capacity(entry.contents.objects.len());
        for at in 0..entry.contents.objects.len() as u32 {
            index.insert_unique(hash(&at), at, hash);
        }
        let mut found = vec![Found::default(); entry.contents.objects.len()];
        wanted_objects.iter().for_each(|&at| found[at].is_wanted = true);
        Self { entry, index, hasher, found, has_undeclared: false }
    }

    pub fn find(&self, folder: &str, schema: &str) -> Option<usize> {
        let is_it = |&at: &u32| {
            let object = &self.entry.contents.objects[at as usize];
            *object.folder == *folder && *object.schema == *schema
        };
        self.index.find(self.hasher.hash_one((folder, schema)), is_it).map(|&at| at as usize)
    }

    pub fn key(&self, folder: &str, schema: &str) -> Option<&str> {
        self.find(folder, schema)
            .map(|at| &*self.entry.contents.objects[at].key)
            .filter(|_| Guard::DeclaredKeys.holds())
    }

    /// Counts a row for its object, whichever pass writes that.
    pub fn place(&mut self, folder: &str, schema: &str, hash: OffsetsHash) -> Place {
        let Some(at) = self.find(folder, schema) else {
            self.has_undeclared = true;
            return Place::Undeclared;
        };
        let found = &mut self.found[at];
        found.records += 1;
        found.hash.add(hash);
        if found.is_wanted { Place::ThisPass } else { Place::Elsewhere }
    }

    pub fn records(&self, object: usize) -> u64 {
        self.found[object].records
    }

    pub fn likeness(&self, object: usize) -> Likeness {
        let (found, declared) = (self.found[object], &self.entry.contents.objects[object]);
        match found.records.cmp(&declared.records) {
            Ordering::Less => Likeness::Fewer,
            Ordering::Greater => Likeness::More,
            Ordering::Equal if declared.hash.is_some_and(|hash| hash != found.hash) => Likeness::Other,
            Ordering::Equal => Likeness::Same,
        }
    }
}
