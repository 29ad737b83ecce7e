//! What is compiled from schemas, shared by all threads and bounded in size.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::DecodeError;

/// For each of a format's caches.
const MAX_BYTES: usize = 4 << 20;
/// How many things a decoder keeps at hand, so that it takes no lock for most records.
const MAX_RECENT: usize = 32;
/// Causes are cut to less.
const FAILURE_BYTES: usize = 1024;

pub trait MemorySize {
    fn memory_bytes(&self) -> usize;
}

/// Failures are kept too, since compiling again would only fail again.
pub type Compiled<T> = Result<Arc<T>, DecodeError>;

pub struct Cache<T>(Mutex<Contents<T>>);

struct Contents<T> {
    by_key: HashMap<Box<[u8]>, Compiled<T>>,
    bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::new(Contents { by_key: HashMap::new(), bytes: 0 }))
    }
}

impl<T: MemorySize> Cache<T> {
    pub fn get(&self, key: &[u8]) -> Option<Compiled<T>> {
        self.0.lock().by_key.get(key).cloned()
    }

    pub fn get_or(&self, key: &[u8], compile: impl FnOnce() -> Result<T, DecodeError>) -> Compiled<T> {
        self.get(key).unwrap_or_else(|| self.insert(key, compile()))
    }

    /// A full cache starts afresh: what is still in use is soon back.
    pub fn insert(&self, key: &[u8], compiled: Result<T, DecodeError>) -> Compiled<T> {
        let bytes = 128 + key.len() + compiled.as_ref().map_or(FAILURE_BYTES, T::memory_bytes);
        let compiled = compiled.map(Arc::new);
        let mut contents = self.0.lock();
        if contents.bytes + bytes > MAX_BYTES {
            *contents = Contents { by_key: HashMap::new(), bytes: 0 };
        }
        contents.bytes += bytes;
        contents.by_key.insert(key.into(), compiled.clone());
        compiled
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
    fn the_cache_stays_within_its_size_and_has_the_newest() {
        let cache = Cache::default();
        for key in 0..=255 {
            cache.insert(&[key], Ok(100_000_usize)).unwrap();
            assert!(cache.get(&[key]).is_some() && cache.0.lock().by_key.len() * 100_000 <= MAX_BYTES);
        }
    }
}
