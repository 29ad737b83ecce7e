//! Waiting for a condition. Limits are generous: they end a test that hangs, and measure nothing.

use std::fmt::Display;
use std::thread::sleep;
use std::time::{Duration, Instant};

pub const LIMIT: Duration = Duration::from_secs(120);

/// Tries `attempt` until it succeeds; on time-out, panics with its last error.
#[track_caller]
pub fn within<T, E: Display>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(seen) if started.elapsed() > limit => panic!("waited {limit:?} for {what}; last seen: {seen}"),
            Err(_) => sleep((started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1))),
        }
    }
}

#[track_caller]
pub fn until_ok<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    within(LIMIT, what, attempt)
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    until_ok(what, || if holds() { Ok(()) } else { Err("not so") });
}

/// Checks for the whole of `period` that something stays true.
#[track_caller]
pub fn throughout(period: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    loop {
        assert!(holds(), "after {:?} it no longer holds that {what}", started.elapsed());
        if started.elapsed() > period {
            return;
        }
        sleep(Duration::from_millis(250));
    }
}
