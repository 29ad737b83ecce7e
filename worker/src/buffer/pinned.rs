//! A declared batch, as a replay must reproduce it.

use std::hash::BuildHasher;
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::engine::ledger::Entry;

pub struct Pinned {
    pub entry: Arc<Entry>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
    /// Which of the entry's objects this pass writes.
    wanted: Vec<bool>,
}

/// Where a row's object is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    ThisPass,
    /// In another pass, or it is in the bucket already.
    Elsewhere,
    Undeclared,
}

impl Pinned {
    pub fn new(entry: Arc<Entry>, wanted_objects: &[usize]) -> Self {
        let hasher = DefaultHashBuilder::default();
        let hash = |&at: &u32| {
            let object = &entry.objects[at as usize];
            hasher.hash_one((&*object.folder, &*object.schema))
        };
        let mut index = HashTable::with_capacity(entry.objects.len());
        for at in 0..entry.objects.len() as u32 {
            index.insert_unique(hash(&at), at, hash);
        }
        let mut wanted = vec![false; entry.objects.len()];
        wanted_objects.iter().for_each(|&at| wanted[at] = true);
        Self { entry, index, hasher, wanted }
    }

    pub fn find(&self, folder: &str, schema: &str) -> Option<usize> {
        let is_it = |&at: &u32| {
            let object = &self.entry.objects[at as usize];
            *object.folder == *folder && *object.schema == *schema
        };
        self.index.find(self.hasher.hash_one((folder, schema)), is_it).map(|&at| at as usize)
    }

    pub fn key(&self, folder: &str, schema: &str) -> Option<&str> {
        self.find(folder, schema).map(|at| &*self.entry.objects[at].key)
    }

    pub fn place(&self, folder: &str, schema: &str) -> Place {
        match self.find(folder, schema) {
            Some(at) if self.wanted[at] => Place::ThisPass,
            Some(_) => Place::Elsewhere,
            None => Place::Undeclared,
        }
    }

    pub fn is_dead_letter(&self, offset: i64) -> bool {
        self.entry.dead_letters.binary_search(&offset).is_ok()
    }
}
