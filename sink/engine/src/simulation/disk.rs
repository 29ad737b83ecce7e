//! A spool disk that now and then fails, or lies.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;

use crate::buffer::Disk;

#[derive(Default)]
pub struct Disks {
    pub are_faulty: AtomicBool,
    pub writes: AtomicU64,
}

pub struct FlakyDisk {
    bytes: Mutex<Vec<u8>>,
    random: Mutex<fastrand::Rng>,
    all: Arc<Disks>,
}

impl FlakyDisk {
    pub fn new(seed: u64, all: Arc<Disks>) -> Self {
        Self { bytes: Mutex::default(), random: Mutex::new(fastrand::Rng::with_seed(seed)), all }
    }

    fn misbehaves(&self) -> bool {
        self.all.are_faulty.load(Relaxed) && self.random.lock().u32(..300) == 0
    }

    fn try_luck(&self) -> io::Result<()> {
        if self.misbehaves() { Err(io::Error::other("injected")) } else { Ok(()) }
    }
}

impl Disk for FlakyDisk {
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.try_luck()?;
        self.all.writes.fetch_add(1, Relaxed);
        let (mut stored, range) = (self.bytes.lock(), at as usize..at as usize + bytes.len());
        let length = stored.len().max(range.end);
        stored.resize(length, 0);
        stored[range.clone()].copy_from_slice(bytes);
        if self.misbehaves() {
            stored[self.random.lock().usize(range)] ^= 1;
        }
        Ok(())
    }

    fn read(&self, at: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.try_luck()?;
        let stored = self.bytes.lock();
        bytes.copy_from_slice(stored.get(at as usize..at as usize + bytes.len()).ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.try_luck()
    }

    fn clear(&self) -> io::Result<()> {
        self.bytes.lock().clear();
        Ok(())
    }
}
