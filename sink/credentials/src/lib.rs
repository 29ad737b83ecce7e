//! What the clients of Kafka, S3, the schema registry and the catalog share to log in and to trust their servers.
//!
//! [`Secrets`] reads the Secrets that a sink names from their mounted files, and checks that each holds what its field
//! needs. [`oauth`] fetches tokens, and [`tls`] says why a server's TLS is refused. No message from here repeats a secret.
//!
//! Of the project's crates it may use only `s3sink-api` and `s3sink-ledger`. The plugin links it, so it must not use
//! librdkafka or the AWS SDK.

pub mod http;
pub mod oauth;
mod secrets;
mod server;
pub mod tls;

pub use self::secrets::Secrets;
pub use self::server::Server;
