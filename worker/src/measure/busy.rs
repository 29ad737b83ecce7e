//! How the engine's time is spent.

use std::time::{Duration, Instant};

const SAMPLE_LENGTH: Duration = Duration::from_secs(1);

pub struct BusyMeter {
    sample_began: Instant,
    woke: Instant,
    /// Of the engine's own thread.
    active: Duration,
    /// Of its pool and its uploads, weighted by how much of them was in use.
    occupied: Duration,
}

/// About a second of the engine's life.
#[derive(Clone, Copy, Debug)]
pub struct BusySample {
    pub length: Duration,
    pub busy: Duration,
}

impl BusyMeter {
    pub fn start() -> Self {
        let now = Instant::now();
        Self { sample_began: now, woke: now, active: Duration::ZERO, occupied: Duration::ZERO }
    }

    /// Runs `wait`, in which the engine's thread is idle while `utilisation` of the rest is at work.
    pub fn rest<T>(&mut self, utilisation: f64, wait: impl FnOnce() -> T) -> T {
        self.active += self.woke.elapsed();
        let outcome = wait();
        let now = Instant::now();
        self.occupied += (now - self.woke).mul_f64(utilisation);
        self.woke = now;
        outcome
    }

    pub fn end_sample_if_due(&mut self) -> Option<BusySample> {
        let length = Some(self.woke - self.sample_began).filter(|length| *length >= SAMPLE_LENGTH)?;
        self.sample_began = self.woke;
        Some(BusySample { length, busy: std::mem::take(&mut self.active).max(std::mem::take(&mut self.occupied)) })
    }
}
