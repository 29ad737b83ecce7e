//! What is compiled from schemas, shared by all threads and bounded in size.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use crate::lock;

/// For each of a format's four caches.
const MAX_BYTES: usize = 4 << 20;
/// How many things a decoder keeps at hand, so that it takes no lock for most records.
const MAX_RECENT: usize = 32;

pub trait Weighed {
    fn memory_bytes(&self) -> usize;
}

/// Failures are kept too, since compiling again would only fail again.
pub type Compiled<T> = Result<Arc<T>, String>;

pub struct Cache<T>(Mutex<Held<T>>);

struct Held<T> {
    by_key: HashMap<Box<[u8]>, Compiled<T>>,
    bytes: usize,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::new(Held { by_key: HashMap::new(), bytes: 0 }))
    }
}

impl<T: Weighed> Cache<T> {
    pub fn get(&self, key: &[u8]) -> Option<Compiled<T>> {
        lock(&self.0).by_key.get(key).cloned()
    }

    /// A full cache starts afresh: what is still in use is soon back.
    pub fn insert(&self, key: &[u8], compiled: Result<T, String>) -> Compiled<T> {
        let bytes = 128 + key.len() + compiled.as_ref().map_or_else(String::len, T::memory_bytes);
        let compiled = compiled.map(Arc::new);
        let mut held = lock(&self.0);
        if held.bytes + bytes > MAX_BYTES {
            *held = Held { by_key: HashMap::new(), bytes: 0 };
        }
        held.bytes += bytes;
        held.by_key.insert(key.into(), compiled.clone());
        compiled
    }
}

/// One decoder's own copies.
pub struct Recent<T>(Vec<(Box<[u8]>, Arc<T>)>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    #[inline]
    pub fn get_or<E>(&mut self, key: &[u8], find: impl FnOnce() -> Result<Arc<T>, E>) -> Result<&T, E> {
        let position = match self.0.iter().position(|(known, _)| **known == *key) {
            Some(position) => position,
            None => {
                self.0.insert(0, (key.into(), find()?));
                self.0.truncate(MAX_RECENT);
                0
            }
        };
        Ok(&self.0[position].1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Weighed for usize {
        fn memory_bytes(&self) -> usize {
            *self
        }
    }

    #[test]
    fn the_cache_stays_within_its_size_and_has_the_newest() {
        let cache = Cache::default();
        for key in 0..=255 {
            cache.insert(&[key], Ok(100_000)).unwrap();
            assert!(cache.get(&[key]).is_some() && lock(&cache.0).by_key.len() * 100_000 <= MAX_BYTES);
        }
    }
}
