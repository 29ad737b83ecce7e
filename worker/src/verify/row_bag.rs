//! Compares two multisets of digests that may be larger than memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

/// So many are counted in memory at once, until there are more than [`MOST_PARTS`] times as many.
const DIGESTS_AT_ONCE: u64 = 500_000;
const MOST_PARTS: u64 = 512;

#[derive(Clone, Copy)]
pub enum Side {
    Expected = 0,
    Stored = 1,
}

pub struct RowBag {
    file: BufWriter<File>,
    count: u64,
}

#[derive(Debug, Default, PartialEq)]
pub struct Difference {
    pub expected: u64,
    pub missing: u64,
    /// Further copies of rows that are expected.
    pub repeated: u64,
}

impl RowBag {
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: BufWriter::new(tempfile::tempfile()?), count: 0 })
    }

    /// The digest's lowest bit gives way to the side.
    pub fn add(&mut self, side: Side, digest: u64) -> io::Result<()> {
        self.push(digest & !1 | side as u64)
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn compare(self) -> io::Result<Difference> {
        let parts = self.count.div_ceil(DIGESTS_AT_ONCE).clamp(1, MOST_PARTS);
        self.compare_in(parts)
    }

    fn compare_in(self, part_count: u64) -> io::Result<Difference> {
        let mut parts = (0..part_count).map(|_| Self::new()).collect::<io::Result<Vec<_>>>()?;
        self.drain(|item| parts[((item >> 1) % part_count) as usize].push(item))?;
        let mut difference = Difference::default();
        for part in parts {
            let mut counts = HashMap::<u64, [u64; 2]>::new();
            part.drain(|item| {
                counts.entry(item >> 1).or_default()[(item & 1) as usize] += 1;
                Ok(())
            })?;
            for [expected, stored] in counts.into_values().filter(|[expected, _]| *expected > 0) {
                difference.expected += expected;
                difference.missing += expected.saturating_sub(stored);
                difference.repeated += stored.saturating_sub(expected);
            }
        }
        Ok(difference)
    }

    fn push(&mut self, item: u64) -> io::Result<()> {
        self.count += 1;
        self.file.write_all(&item.to_le_bytes())
    }

    fn drain(self, mut on_item: impl FnMut(u64) -> io::Result<()>) -> io::Result<()> {
        let mut file = self.file.into_inner()?;
        file.rewind()?;
        let (mut reader, mut item) = (BufReader::new(file), [0; 8]);
        (0..self.count).try_for_each(|_| reader.read_exact(&mut item).and_then(|()| on_item(u64::from_le_bytes(item))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_rows_are_counted_and_foreign_ones_ignored() {
        for parts in [1, 3] {
            let mut bag = RowBag::new().unwrap();
            for (side, digests) in [(Side::Expected, &[2, 2, 4, 6, 6, 8][..]), (Side::Stored, &[6, 2, 4, 4, 4, 6, 10])]
            {
                digests.iter().for_each(|&digest| bag.add(side, digest).unwrap());
            }
            assert_eq!(bag.compare_in(parts).unwrap(), Difference { expected: 6, missing: 2, repeated: 2 });
        }
    }
}
