//! Belonging to the consumer group, and finding the topics to subscribe to.

mod consumer;
mod discovery;

pub use self::consumer::GroupConsumer;
pub use self::discovery::Discovery;
