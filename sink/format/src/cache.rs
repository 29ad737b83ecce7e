//! What is compiled from schemas, shared by all threads and bounded in size.

use std::any::Any;
use std::collections::BTreeMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::marker::PhantomData;
use std::sync::Arc;

use parking_lot::Mutex;
use quick_cache::Weighter;

use crate::error::DecodeError;

/// For a format that shares its cache with no other.
pub const DEFAULT_BYTES: usize = 16 << 20;
/// How many things a decoder keeps at hand, so that it takes no lock for most records.
const MAX_RECENT: usize = 32;
/// Causes are cut to less.
const FAILURE_BYTES: usize = 1024;
/// A record needs several entries at once, so one that is over this fraction of the cache is kept beside it.
const LARGEST_ENTRY: usize = 3;

pub trait MemorySize {
    fn memory_bytes(&self) -> usize;
}

/// Failures are kept too, since compiling again would only fail again.
pub type Compiled<T> = Result<Arc<T>, DecodeError>;

/// The memory for what several formats have compiled. When it is full, what is least used goes.
#[derive(Clone)]
pub struct SchemaCache(Arc<Mutex<Contents>>);

struct Contents {
    /// The hasher has no random seed, so that a simulation repeats itself.
    entries: quick_cache::unsync::Cache<Key, Entry, ByBytes, BuildHasherDefault<DefaultHasher>>,
    /// Each section's latest entry of those that are too large for the cache.
    oversized: BTreeMap<u64, (Key, Entry)>,
    sections: u64,
}

/// With its section.
type Key = (u64, Box<[u8]>);

struct Entry {
    compiled: Compiled<dyn Any + Send + Sync>,
    bytes: usize,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Entry> for ByBytes {
    fn weight(&self, _: &Key, entry: &Entry) -> u64 {
        entry.bytes as u64
    }
}

impl SchemaCache {
    pub fn new(capacity_bytes: usize) -> Self {
        let entries =
            quick_cache::unsync::Cache::with(capacity_bytes as u64, ByBytes, Default::default(), Default::default());
        Self(Arc::new(Mutex::new(Contents { entries, oversized: BTreeMap::new(), sections: 0 })))
    }

    pub fn used_bytes(&self) -> usize {
        let contents = self.0.lock();
        contents.entries.weight() as usize + contents.oversized.values().map(|(_, entry)| entry.bytes).sum::<usize>()
    }

    pub(crate) fn section<T>(&self) -> Cache<T> {
        let mut contents = self.0.lock();
        contents.sections += 1;
        Cache { shared: self.clone(), section: contents.sections, of: PhantomData }
    }
}

/// One owner's entries in a [`SchemaCache`]. They go when it is dropped.
pub struct Cache<T> {
    shared: SchemaCache,
    section: u64,
    of: PhantomData<T>,
}

impl<T: MemorySize + Send + Sync + 'static> Cache<T> {
    pub fn get(&self, key: &[u8]) -> Option<Compiled<T>> {
        let key: Key = (self.section, key.into());
        let contents = self.shared.0.lock();
        let oversized = || contents.oversized.get(&self.section).filter(|(own, _)| *own == key).map(|(_, entry)| entry);
        let compiled = contents.entries.get(&key).or_else(oversized)?.compiled.clone();
        Some(compiled.map(|value| value.downcast().expect("a section holds one type")))
    }

    pub fn get_or(&self, key: &[u8], compile: impl FnOnce() -> Result<T, DecodeError>) -> Compiled<T> {
        self.get(key).unwrap_or_else(|| self.insert(key, compile()))
    }

    pub fn insert(&self, key: &[u8], compiled: Result<T, DecodeError>) -> Compiled<T> {
        let bytes = 128 + key.len() + compiled.as_ref().map_or(FAILURE_BYTES, T::memory_bytes);
        let compiled = compiled.map(Arc::new);
        let key = (self.section, key.into());
        let entry = Entry { compiled: compiled.clone().map(|value| value as _), bytes };
        let mut contents = self.shared.0.lock();
        if bytes * LARGEST_ENTRY > contents.entries.capacity() as usize {
            contents.oversized.insert(self.section, (key, entry));
        } else {
            contents.entries.insert(key, entry);
        }
        compiled
    }
}

impl<T> Drop for Cache<T> {
    fn drop(&mut self) {
        let mut contents = self.shared.0.lock();
        contents.entries.retain(|(section, _), _| *section != self.section);
        contents.oversized.remove(&self.section);
    }
}

/// One decoder's own copies, by a tag and some bytes.
pub struct Recent<T, Tag = ()>(Vec<(Tag, Box<[u8]>, Arc<T>)>);

impl<T, Tag> Default for Recent<T, Tag> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    #[inline]
    pub fn get_or(&mut self, key: &[u8], find: impl FnOnce() -> Compiled<T>) -> Result<&T, DecodeError> {
        self.get_tagged_or((), key, find)
    }
}

impl<T, Tag: PartialEq> Recent<T, Tag> {
    #[inline]
    pub fn get_tagged_or(
        &mut self,
        tag: Tag,
        key: &[u8],
        find: impl FnOnce() -> Compiled<T>,
    ) -> Result<&T, DecodeError> {
        let position = match self.0.iter().position(|(own_tag, own_key, _)| *own_tag == tag && **own_key == *key) {
            Some(position) => position,
            None => {
                self.0.insert(0, (tag, key.into(), find()?));
                self.0.truncate(MAX_RECENT);
                0
            }
        };
        Ok(&self.0[position].2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl MemorySize for usize {
        fn memory_bytes(&self) -> usize {
            *self
        }
    }

    #[test]
    fn the_cache_stays_within_its_size_and_has_the_newest_and_what_is_in_use() {
        let shared = SchemaCache::new(4 << 20);
        let (cache, other) = (shared.section(), shared.section());
        other.insert(&[0], Ok(7_usize)).unwrap();
        for key in 0..=255 {
            cache.insert(&[key], Ok(100_000_usize)).unwrap();
            assert!(cache.get(&[key]).is_some() && shared.used_bytes() <= 4 << 20);
            assert_eq!(*other.get(&[0]).unwrap().unwrap(), 7);
        }
        assert!(shared.used_bytes() > 3 << 20);
        drop(cache);
        assert_eq!(shared.used_bytes(), 128 + 1 + 7);
    }

    #[test]
    fn of_entries_that_are_larger_than_the_cache_the_latest_is_kept_and_counted() {
        let shared = SchemaCache::new(1_000);
        let cache = shared.section();
        (0..5).for_each(|key| drop(cache.insert(&[key], Ok(1_000_000_usize))));
        assert!(cache.get(&[4]).is_some() && cache.get(&[3]).is_none());
        assert_eq!(shared.used_bytes(), 128 + 1 + 1_000_000);
    }
}
