//! Whether an object's rows are those of several partitions, each in its order, however they were interleaved.
//!
//! A row does not say which partition it is from, and rows of two partitions may be equal. So the object must have the
//! same rows as all partitions together, and each partition's must be found in it in order. The rows' fingerprints
//! are kept in a file: memory holds only a few of each partition.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

const WORD_BYTES: u64 = 8;
const WORDS_AT_ONCE: u64 = 128;

/// Runs of fingerprints. Each is followed by its length, and by the end of the same object's run before it.
pub struct Runs {
    file: BufWriter<File>,
    words: u64,
}

/// The rows that one object should have.
#[derive(Clone, Copy, Default)]
pub struct Expected {
    rows: Total,
    /// Where its last run ends. 0 with none.
    end: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Total {
    count: u64,
    sum: u64,
}

impl Total {
    fn add(&mut self, row: u64) {
        (self.count, self.sum) = (self.count + 1, self.sum.wrapping_add(row));
    }
}

impl Runs {
    pub fn new(file: File) -> Self {
        Self { file: BufWriter::new(file), words: 0 }
    }

    /// Adds one partition's rows, which `read` hands over. Unless they are ordered, they may be anywhere.
    pub fn add(
        &mut self,
        expected: &mut Expected,
        is_ordered: bool,
        read: impl FnOnce(&mut dyn FnMut(u64) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<()> {
        let start = self.words;
        read(&mut |row| {
            expected.rows.add(row);
            if is_ordered { self.write(row) } else { Ok(()) }
        })?;
        self.write(self.words - start)?;
        self.write(expected.end)?;
        expected.end = self.words;
        Ok(())
    }

    /// Whether `read` hands over the expected rows. If it fails, they are not. An error is one of the runs' own file.
    pub fn matches(
        &mut self,
        expected: &Expected,
        read: impl FnOnce(&mut dyn FnMut(u64) -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<bool> {
        self.file.flush()?;
        let mut awaited = Awaited { file: self.file.get_ref(), cursors: HashMap::new() };
        awaited.begin(expected.end)?;
        let (mut found, mut failure) = (Total::default(), None);
        let read = read(&mut |row| {
            found.add(row);
            failure = awaited.pass(row).err();
            let may_match = failure.is_none() && found.count <= expected.rows.count;
            if may_match { Ok(()) } else { Err(io::ErrorKind::InvalidData.into()) }
        });
        failure.map_or(Ok(read.is_ok() && found == expected.rows && awaited.cursors.is_empty()), Err)
    }

    fn write(&mut self, word: u64) -> io::Result<()> {
        self.words += 1;
        self.file.write_all(&word.to_le_bytes())
    }
}

/// The runs that have rows left, by their next row.
struct Awaited<'a> {
    file: &'a File,
    cursors: HashMap<u64, Vec<Cursor>>,
}

struct Cursor {
    /// The next is last.
    ahead: Vec<u64>,
    unread: std::ops::Range<u64>,
}

impl Awaited<'_> {
    fn begin(&mut self, mut end: u64) -> io::Result<()> {
        while end > 0 {
            let rows_end = end - 2;
            let trailer = self.read(rows_end, 2)?;
            self.advance(Cursor { ahead: Vec::new(), unread: rows_end - trailer[0]..rows_end })?;
            end = trailer[1];
        }
        Ok(())
    }

    fn pass(&mut self, row: u64) -> io::Result<()> {
        self.cursors.remove(&row).into_iter().flatten().try_for_each(|cursor| self.advance(cursor))
    }

    fn advance(&mut self, mut cursor: Cursor) -> io::Result<()> {
        if cursor.ahead.is_empty() && !cursor.unread.is_empty() {
            let words = WORDS_AT_ONCE.min(cursor.unread.end - cursor.unread.start);
            cursor.ahead = self.read(cursor.unread.start, words)?;
            cursor.ahead.reverse();
            cursor.unread.start += words;
        }
        if let Some(row) = cursor.ahead.pop() {
            self.cursors.entry(row).or_default().push(cursor);
        }
        Ok(())
    }

    fn read(&self, start: u64, words: u64) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; (words * WORD_BYTES) as usize];
        self.file.read_exact_at(&mut bytes, start * WORD_BYTES)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(partitions: &[&[u64]], stored: &[u64]) -> bool {
        let (mut runs, mut expected) = (Runs::new(tempfile::tempfile().unwrap()), Expected::default());
        for rows in partitions {
            runs.add(&mut expected, true, |add| rows.iter().copied().try_for_each(add)).unwrap();
            runs.add(&mut Expected::default(), true, |add| add(99)).unwrap();
        }
        runs.matches(&expected, |add| stored.iter().copied().try_for_each(add)).unwrap()
    }

    #[test]
    fn partitions_may_interleave_in_any_way_but_keep_their_rows_and_order() {
        let partitions: &[&[u64]] = &[&[1, 2, 3], &[], &[10, 20]];
        for stored in [[1, 2, 3, 10, 20], [10, 20, 1, 2, 3], [1, 10, 2, 20, 3]] {
            assert!(matches(partitions, &stored), "{stored:?}");
        }
        let damaged: [&[u64]; 6] =
            [&[1, 3, 2, 10, 20], &[20, 1, 2, 3, 10], &[1, 2, 3, 10], &[1, 2, 2, 3, 10, 20], &[1, 2, 4, 10, 19], &[]];
        for stored in damaged {
            assert!(!matches(partitions, stored), "{stored:?}");
        }
    }

    #[test]
    fn equal_rows_of_two_partitions_are_each_needed_and_confuse_nothing() {
        let partitions: &[&[u64]] = &[&[7, 1], &[7, 2]];
        for stored in [[7, 1, 7, 2], [7, 2, 7, 1], [7, 7, 2, 1]] {
            assert!(matches(partitions, &stored), "{stored:?}");
        }
        assert!(!matches(partitions, &[7, 1, 2]));
        assert!(!matches(partitions, &[1, 7, 7, 2]));
    }

    #[test]
    fn runs_may_be_longer_than_what_is_read_at_once() {
        let mut stored = Vec::from_iter(0..1_000);
        let (even, odd): (Vec<u64>, Vec<u64>) = stored.iter().partition(|&row| row % 2 == 0);
        assert!(matches(&[&even, &odd], &stored));
        stored.swap(900, 902);
        assert!(!matches(&[&even, &odd], &stored));
    }
}
