//! The sink engine, and the worker that runs it. `docs/architecture.md` is the map.

mod buffer;
mod decode;
mod encode;
mod engine;
pub mod fault;
pub mod format;
mod identity;
mod limits;
mod measure;
mod memory;
pub mod offline;
pub mod record;
mod registry;
mod route;
mod runtime;
mod schema;
mod secrets;
#[cfg(test)]
mod simulation;
mod source;
mod status;
mod store;
mod tls;
mod verify;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::limits::MIN_MEMORY_BYTES;
pub use self::memory::cgroup_limit_bytes;
pub use self::runtime::{Options, run};
pub use self::verify::{VerifyOptions, verify};

/// No lock here guards a change of more than one step, so one that a panic has poisoned is still sound.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
