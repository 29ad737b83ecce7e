//! Everything that talks to S3, and the AWS identity that signs for it.
//!
//! [`Store`] serves the engine's requests. It writes only with `If-None-Match: *`, and deletes only to prune a ledger
//! or to expire a table's snapshots.
//! It retries for a while, and turns S3's errors into faults that say what to do. It sets no limit on the engine's
//! requests, since the engine hands those out. It reports through a [`StoreObserver`].
//!
//! [`identity`] renews AWS credentials in the background. The logins to Amazon MSK and Glue use it too.
//!
//! Of the project's crates it may use `s3sink-api`, `s3sink-ledger`, `s3sink-engine` and `s3sink-credentials`.

mod denial;
pub mod identity;
mod store;

pub use self::store::{Multipart, Piece, Span, Store, StoreObserver, split_url};
