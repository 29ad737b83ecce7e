//! Support for tests against the lab.
//!
//! Nothing here shares code with the product: a test sees what a user sees. Every call blocks, and panics with an
//! explanation when the lab does not do as asked.
//!
//! ```no_run
//! use s3sink_tests::{Bucket, Sink, Topic, Worker};
//!
//! let (topic, bucket) = (Topic::create("orders", 3), Bucket::create("orders"));
//! let sink = Sink::new(&topic, &bucket);
//! let _worker = Worker::start(&sink);
//! topic.send_numbered(100);
//! sink.wait_exact(&topic);
//! ```

pub mod audit;
pub mod bucket;
pub mod cluster;
pub mod command;
pub mod env;
pub mod events;
pub mod group;
pub mod iceberg;
pub mod kafka_proxy;
#[cfg(test)]
mod layering;
pub mod load;
pub mod network;
pub mod parquet;
pub mod pki;
pub mod procfs;
pub mod producer;
pub mod proxy;
pub mod python;
pub mod record;
pub mod servers;
pub mod sink;
pub mod status;
pub mod topic;
pub mod wait;
pub mod worker;

pub use audit::Audit;
pub use bucket::{Bucket, Store};
pub use cluster::Namespace;
pub use events::Events;
pub use group::Group;
pub use iceberg::{Catalog, CatalogProxy, Table};
pub use kafka_proxy::KafkaProxy;
pub use producer::Producer;
pub use proxy::{Action, Operation, Proxy, When};
pub use python::Registry;
pub use record::Record;
pub use sink::Sink;
pub use status::Status;
pub use topic::Topic;
pub use worker::{Launch, Worker};
