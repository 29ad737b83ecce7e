//! The spool: one disposable file, lent out in pages to the batches that do not fit in memory.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use parking_lot::Mutex;

/// The kernel charges dirty pages to the cgroup and cannot take them back until they are written.
const MAX_UNSYNCED_BYTES: usize = 8 << 20;

pub trait Disk: Send + Sync {
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()>;
    fn read(&self, at: u64, bytes: &mut [u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Gives all space back.
    fn clear(&self) -> io::Result<()>;
}

impl Disk for File {
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, at)
    }

    fn read(&self, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(bytes, at)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn clear(&self) -> io::Result<()> {
        self.set_len(0)
    }
}

pub struct Spool {
    disk: Box<dyn Disk>,
    page_bytes: usize,
    max_pages: usize,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    /// The file's length in pages.
    count: usize,
    /// Ordered, so that a batch gets neighbouring pages and the kernel can read ahead.
    free: BTreeSet<u32>,
    unsynced_bytes: usize,
}

impl Spool {
    pub const PAGE_BYTES: usize = 64 << 10;

    pub fn new(disk: Box<dyn Disk>, capacity_bytes: u64, page_bytes: usize) -> Arc<Self> {
        let max_pages = (capacity_bytes / page_bytes as u64).min(u32::MAX.into()) as usize;
        Arc::new(Self { disk, page_bytes, max_pages, pages: Mutex::default() })
    }

    pub fn used_bytes(&self) -> usize {
        let pages = self.pages.lock();
        (pages.count - pages.free.len()) * self.page_bytes
    }

    fn borrow_pages(&self, wanted: usize) -> io::Result<Vec<u32>> {
        let mut pages = self.pages.lock();
        if pages.count - pages.free.len() + wanted > self.max_pages {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let mut next = || {
            pages.free.pop_first().unwrap_or_else(|| {
                pages.count += 1;
                pages.count as u32 - 1
            })
        };
        Ok((0..wanted).map(|_| next()).collect())
    }

    fn return_pages(&self, returned: impl IntoIterator<Item = u32>) {
        let mut pages = self.pages.lock();
        pages.free.extend(returned);
        if pages.count > 0 && pages.free.len() == pages.count && self.disk.clear().is_ok() {
            *pages = Pages::default();
        }
    }

    fn note_written(&self, bytes: usize) -> io::Result<()> {
        let mut pages = self.pages.lock();
        pages.unsynced_bytes += bytes;
        if pages.unsynced_bytes < MAX_UNSYNCED_BYTES {
            return Ok(());
        }
        pages.unsynced_bytes = 0;
        drop(pages);
        self.disk.sync()
    }
}

/// A run of bytes in a [`SpoolSegment`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub address: u64,
    pub length: u32,
}

/// One batch's share of the spool: appended to, and then read once. A page goes back when all of it has been read.
pub struct SpoolSegment {
    spool: Arc<Spool>,
    pages: Vec<Page>,
    length: u64,
    unread_bytes: usize,
}

struct Page {
    /// `None` once it has gone back.
    number: Option<u32>,
    unread_bytes: u32,
}

impl SpoolSegment {
    pub fn new(spool: Arc<Spool>) -> Self {
        Self { spool, pages: Vec::new(), length: 0, unread_bytes: 0 }
    }

    /// Where the next `append` will begin.
    pub fn end(&self) -> u64 {
        self.length
    }

    pub fn unread_bytes(&self) -> usize {
        self.unread_bytes
    }

    pub fn memory_bytes(&self) -> usize {
        self.pages.capacity() * size_of::<Page>()
    }

    /// Appends all or nothing. A full spool gives `QuotaExceeded`.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let kept_pages = self.pages.len();
        let needed = (self.length as usize + bytes.len()).div_ceil(self.spool.page_bytes) - kept_pages;
        let borrowed = self.spool.borrow_pages(needed)?;
        self.pages.extend(borrowed.into_iter().map(|number| Page { number: Some(number), unread_bytes: 0 }));

        let written = self
            .slices(self.length, bytes.len())
            .try_for_each(|slice| self.spool.disk.write(self.place(&slice)?, &bytes[slice.range]))
            .and_then(|()| self.spool.note_written(bytes.len()));
        if let Err(error) = written {
            self.spool.return_pages(self.pages.drain(kept_pages..).filter_map(|page| page.number));
            return Err(error);
        }
        for slice in self.slices(self.length, bytes.len()) {
            self.pages[slice.page].unread_bytes += slice.range.len() as u32;
        }
        self.length += bytes.len() as u64;
        self.unread_bytes += bytes.len();
        Ok(())
    }

    /// Appends the span's bytes to `out`. They cannot be read again.
    pub fn take(&mut self, span: Span, out: &mut Vec<u8>) -> io::Result<()> {
        let length = span.length as usize;
        if span.address.saturating_add(span.length.into()) > self.length {
            return Err(corrupt());
        }
        let base = out.len();
        out.resize(base + length, 0);
        for slice in self.slices(span.address, length) {
            self.spool.disk.read(self.place(&slice)?, &mut out[base..][slice.range.clone()])?;
            let is_full = (slice.page + 1) * self.spool.page_bytes <= self.length as usize;
            let page = &mut self.pages[slice.page];
            page.unread_bytes = page.unread_bytes.checked_sub(slice.range.len() as u32).ok_or_else(corrupt)?;
            if page.unread_bytes == 0 && is_full {
                self.spool.return_pages(page.number.take());
            }
        }
        self.unread_bytes -= length;
        Ok(())
    }

    /// Cuts a run of the segment at page boundaries.
    fn slices(&self, address: u64, length: usize) -> impl Iterator<Item = Slice> + use<> {
        let page_bytes = self.spool.page_bytes;
        let mut done = 0;
        std::iter::from_fn(move || {
            let at = address as usize + done;
            let range = done..length.min(done + page_bytes - at % page_bytes);
            done = range.end;
            (!range.is_empty()).then_some(Slice { page: at / page_bytes, within: at % page_bytes, range })
        })
    }

    fn place(&self, slice: &Slice) -> io::Result<u64> {
        let number = self.pages[slice.page].number.ok_or_else(corrupt)?;
        Ok(u64::from(number) * self.spool.page_bytes as u64 + slice.within as u64)
    }
}

impl Drop for SpoolSegment {
    fn drop(&mut self) {
        if !self.pages.is_empty() {
            self.spool.return_pages(self.pages.iter().filter_map(|page| page.number));
        }
    }
}

struct Slice {
    page: usize,
    within: usize,
    /// Its place in the run.
    range: std::ops::Range<usize>,
}

pub fn corrupt() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the disk returned other bytes than were written")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spool(capacity_bytes: u64) -> Arc<Spool> {
        Spool::new(Box::new(tempfile::tempfile().unwrap()), capacity_bytes, 16)
    }

    #[test]
    fn interleaved_segments_read_back_what_they_wrote_and_return_their_pages() {
        let mut random = fastrand::Rng::with_seed(7);
        let spool = spool(1 << 20);
        let mut segments = [SpoolSegment::new(spool.clone()), SpoolSegment::new(spool.clone())];
        let mut written = Vec::new();
        for _ in 0..2_000 {
            if written.is_empty() || random.bool() {
                let which = random.usize(..2);
                let bytes: Vec<u8> = (0..random.usize(1..70)).map(|_| random.u8(..)).collect();
                let span = Span { address: segments[which].end(), length: bytes.len() as u32 };
                segments[which].append(&bytes).unwrap();
                written.push((which, span, bytes));
            } else {
                let (which, span, bytes) = written.swap_remove(random.usize(..written.len()));
                let mut read = Vec::new();
                segments[which].take(span, &mut read).unwrap();
                assert_eq!(read, bytes);
            }
            assert!(spool.used_bytes() <= written.len() * 96 + 32);
        }
        drop(segments);
        assert_eq!(spool.used_bytes(), 0);
    }

    #[test]
    fn a_full_spool_refuses_the_whole_append() {
        let spool = spool(32);
        let mut segment = SpoolSegment::new(spool.clone());
        segment.append(&[1; 10]).unwrap();
        assert_eq!(segment.append(&[2; 30]).unwrap_err().kind(), io::ErrorKind::QuotaExceeded);
        assert_eq!((segment.end(), spool.used_bytes()), (10, 16));
    }
}
