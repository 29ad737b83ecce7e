//! A counting semaphore that never blocks.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Permits {
    capacity: usize,
    used: Arc<AtomicUsize>,
}

/// Dropping it gives it back.
pub(crate) struct Permit {
    amount: usize,
    used: Arc<AtomicUsize>,
}

impl Permits {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: Arc::default() }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn free(&self) -> usize {
        self.capacity.saturating_sub(self.used())
    }

    /// More than there is in all is given as soon as nobody else has any.
    pub fn try_take(&self, amount: usize) -> Option<Permit> {
        (amount.min(self.capacity) <= self.free()).then(|| self.take(amount))
    }

    /// Also past the capacity.
    pub fn take(&self, amount: usize) -> Permit {
        self.used.fetch_add(amount, Relaxed);
        Permit { amount, used: self.used.clone() }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.used.fetch_sub(self.amount, Relaxed);
    }
}
