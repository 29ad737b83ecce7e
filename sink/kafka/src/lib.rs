//! Everything that talks to Kafka, by job: `connect` (settings, logins and errors), `group` (membership and topic
//! discovery), `fetch` (records), `admin` (offsets, topics and commits) and `produce` (dead letters). `requests` serves
//! the engine's requests with the last two, and `advice` gathers the evidence for advice. Only `native` has unsafe code.
//!
//! Records are fetched by this crate's own client, since librdkafka inflates a whole response at once and so has no bound
//! on its memory. `wire` is its connection to a broker, and `log` reads Kafka's batches. It asks for topics and offsets
//! too. The group, commits and dead letters go through librdkafka, as does `cross_check`, the reader of `verify --deep`.
//!
//! The [`GroupConsumer`] never fetches, so a slow store cannot get it evicted and a rebalance does not disturb a [`Reader`].
//!
//! The crate does not know the worker: it reports through an [`EventSender`], a [`KafkaObserver`] and an
//! [`AdviceObserver`]. Of the project's crates it may use `s3sink-api`, `s3sink-ledger`, `s3sink-format`, `s3sink-engine`
//! and `s3sink-credentials`, and of `s3sink-s3` only the AWS identity, to log in to MSK.

mod admin;
mod advice;
mod connect;
mod cross_check;
mod events;
mod fetch;
mod group;
mod log;
mod native;
mod observer;
mod produce;
mod requests;
mod stats;
mod thread;
mod wire;

pub use self::admin::Lookup;
pub use self::advice::AdviceCollector;
pub use self::connect::Connection;
pub use self::cross_check::CrossCheckReader;
pub use self::events::{EventSender, KafkaEvent};
pub use self::fetch::Reader;
pub use self::group::{Discovery, GroupConsumer};
pub use self::observer::{AdviceObserver, KafkaObserver, ProblemSlot};
pub use self::requests::Requests;
pub use self::thread::spawn;
