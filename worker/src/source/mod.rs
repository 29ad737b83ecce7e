//! Everything that talks to Kafka.
//!
//! Belonging to the group and fetching records are separate clients. The member never fetches, so a slow store
//! cannot get it evicted and a rebalance does not disturb fetching. A reader is only ever assigned an offset, so it
//! never seeks, and it can be replaced without a rebalance.

mod client;
mod dead_letter_topic;
mod diagnosis;
mod discovery;
mod faults;
mod fetch_config;
mod group;
mod inspector;
mod lookup;
mod member;
mod msk;
mod native;
mod probe;
mod reader;
mod requests;
mod security;
mod turns;
mod watchdog;

pub use self::client::Connection;
pub use self::discovery::Discovery;
pub use self::inspector::Inspector;
pub use self::lookup::Lookup;
pub use self::member::Member;
pub use self::reader::Reader;
pub use self::requests::Requests;
