//! The distinct values of a column chunk, kept as the page that they will become.

use std::hash::{BuildHasher, Hasher};

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

pub struct Dictionary {
    /// Bytes before each value, for its length: 4 or none.
    prefix: usize,
    page: Vec<u8>,
    /// Where each value ends in the page.
    ends: Vec<u32>,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Dictionary {
    pub fn new(has_lengths: bool) -> Self {
        let prefix = if has_lengths { size_of::<u32>() } else { 0 };
        Self { prefix, page: Vec::new(), ends: Vec::new(), table: HashTable::new(), hasher: Default::default() }
    }

    pub fn page(&self) -> &[u8] {
        &self.page
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.page.capacity() + self.ends.capacity() * size_of::<u32>() + self.table.allocation_size()
    }

    /// A value in the plain encoding.
    pub fn plain(&self, index: u32) -> &[u8] {
        plain(&self.page, &self.ends, index)
    }

    #[inline]
    pub fn index_of(&mut self, value: &[u8]) -> u32 {
        let hash = |value: &[u8]| {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(value);
            hasher.finish()
        };
        let known = |&index: &u32| &plain(&self.page, &self.ends, index)[self.prefix..];
        match self.table.entry(hash(value), |index| known(index) == value, |index| hash(known(index))) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let index = *entry.insert(self.ends.len() as u32).get();
                self.page.extend_from_slice(&(value.len() as u32).to_le_bytes()[..self.prefix]);
                self.page.extend_from_slice(value);
                self.ends.push(self.page.len() as u32);
                index
            }
        }
    }
}

#[inline]
fn plain<'a>(page: &'a [u8], ends: &[u32], index: u32) -> &'a [u8] {
    let start = index.checked_sub(1).map_or(0, |before| ends[before as usize]);
    &page[start as usize..ends[index as usize] as usize]
}
