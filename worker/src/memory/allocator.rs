//! When the allocator gives freed memory back to the kernel.
//!
//! It usually keeps it for a second, which saves page faults. But large records free tens of megabytes many times a second,
//! in blocks that it can seldom use again, and all of that counts against the limit.

use std::ffi::CStr;
use std::time::{Duration, Instant};

/// As in the program's `malloc_conf`.
const USUAL_DECAY_MS: isize = 1_000;
const THRIFTY_FOR: Duration = Duration::from_secs(5);
/// The default for new arenas, the two usual arenas, and the one for blocks of 8 MiB or more.
const SETTINGS: [&CStr; 4] =
    [c"arenas.dirty_decay_ms", c"arena.0.dirty_decay_ms", c"arena.1.dirty_decay_ms", c"arena.2.dirty_decay_ms"];

#[derive(Default)]
pub struct Allocator {
    thrifty_until: Option<Instant>,
}

impl Allocator {
    /// For a while, freed memory goes back at once.
    pub fn be_thrifty(&mut self) {
        if self.thrifty_until.replace(Instant::now() + THRIFTY_FOR).is_none() {
            set_decay(0);
        }
    }

    pub fn relax_if_due(&mut self) {
        if self.thrifty_until.take_if(|until| Instant::now() >= *until).is_some() {
            set_decay(USUAL_DECAY_MS);
        }
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        set_decay(USUAL_DECAY_MS);
    }
}

/// An arena that does not exist yet refuses, and will take the default.
#[allow(unsafe_code)]
fn set_decay(mut ms: isize) {
    for name in SETTINGS {
        let (none, value) = (std::ptr::null_mut(), (&raw mut ms).cast());
        // SAFETY: each of these settings takes an `ssize_t`, which `value` points to, and no old value is asked for.
        unsafe { tikv_jemalloc_sys::mallctl(name.as_ptr(), none, none.cast(), value, size_of::<isize>()) };
    }
}
