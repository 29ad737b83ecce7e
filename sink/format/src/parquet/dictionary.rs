//! The distinct values of a column chunk, kept as the page that they will become.

use std::hash::{BuildHasher, Hasher};

use hashbrown::hash_table::Entry;
use hashbrown::{DefaultHashBuilder, HashTable};

use crate::short::same_bytes;

pub struct Dictionary {
    /// `None` if each value follows its length.
    value_bytes: Option<usize>,
    page: Vec<u8>,
    /// Where each value ends in the page.
    ends: Vec<u32>,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Dictionary {
    pub fn new(value_bytes: Option<usize>) -> Self {
        Self { value_bytes, page: Vec::new(), ends: Vec::new(), table: HashTable::new(), hasher: Default::default() }
    }

    pub fn page(&self) -> &[u8] {
        &self.page
    }

    pub fn into_page(self) -> Vec<u8> {
        self.page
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

    /// Appends the index of each of these values, which are in the plain encoding.
    pub fn look_up(&mut self, mut plain: &[u8], indexes: &mut Vec<u32>) {
        match self.value_bytes {
            // The commonest size gets code of its own.
            Some(8) => indexes.extend(plain.as_chunks::<8>().0.iter().map(|value| self.index_of(value))),
            Some(size) => indexes.extend(plain.chunks_exact(size).map(|value| self.index_of(value))),
            None => {
                while let Some(&length) = plain.first_chunk() {
                    let value;
                    (value, plain) = plain.split_at(length.len() + u32::from_le_bytes(length) as usize);
                    indexes.push(self.index_of(value));
                }
            }
        }
    }

    #[inline(always)]
    fn index_of(&mut self, value: &[u8]) -> u32 {
        let hash = |value: &[u8]| {
            let mut hasher = self.hasher.build_hasher();
            hasher.write(value);
            hasher.finish()
        };
        let known = |&index: &u32| plain(&self.page, &self.ends, index);
        match self.table.entry(hash(value), |index| same_bytes(known(index), value), |index| hash(known(index))) {
            Entry::Occupied(entry) => *entry.get(),
            Entry::Vacant(entry) => {
                let index = *entry.insert(self.ends.len() as u32).get();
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
