//! What is asked of a catalog, in the JSON of Iceberg's REST specification.

mod login;
mod rest;

use s3sink_ledger::Fault;
use serde_json::Value;

pub use self::rest::{Outcome, RestCatalog};
use crate::metadata::Metadata;

/// A name is the levels of a namespace, and last the table's own. After a fault, a change may or may not have been made.
#[expect(async_fn_in_trait, reason = "all of it runs on one thread")]
pub trait Catalog {
    /// `None` if there is no such table.
    async fn load(&self, name: &[String]) -> Result<Option<Metadata>, Fault>;
    /// Makes the namespace too. It is no fault if the table exists.
    async fn create(&self, name: &[String], request: &Value) -> Result<(), Fault>;
    /// Gives the table after the change, or `None` if a requirement failed.
    async fn commit(&self, name: &[String], request: &Value) -> Result<Option<Metadata>, Fault>;
}
