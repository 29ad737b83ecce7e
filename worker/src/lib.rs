//! The worker: the process that connects the engine to Kafka and S3. `docs/architecture.md` is the map.
//!
//! It makes no decision about records; the crates under `sink/` do, and it may use them all.
//!
//! - `runtime` starts the clients. Its driver feeds the engine and carries out its commands, and its pool runs the jobs.
//! - `status` serves `/status`, `/metrics` and the probes, from what the clients post and what `measure` and `memory` find.
//! - `verify` is the command that checks a ledger against the bucket and Kafka.
//!
//! [`fault`], [`mod@format`], [`offline`] and [`record`] are for programs that use this crate as a library.
//! Those that need neither Kafka nor S3 build faster with the crates under `sink/`.

pub mod format;
mod measure;
mod memory;
pub mod offline;
mod registry;
mod runtime;
mod status;
mod verify;

pub use s3sink_engine::limits::MIN_MEMORY_BYTES;
pub use s3sink_format::record;

pub use self::memory::cgroup_limit_bytes;
pub use self::runtime::{Options, run};
pub use self::status::metrics_reference;
pub use self::verify::{VerifyOptions, verify};

pub mod fault {
    pub use s3sink_ledger::Fault;
}
