//! How schemas reach this crate, which does no I/O.

use std::fmt;
use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_api::spec::InputFormat;
use s3sink_ledger::Fault;
use uuid::Uuid;

use crate::error::DecodeError;

/// The schemas of a registry.
pub trait SchemaSource: Send + Sync + 'static {
    /// Never blocks: while a schema is being fetched, it says to wait.
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError>;
}

impl<Source: SchemaSource + ?Sized> SchemaSource for Arc<Source> {
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
        Source::get(self, key)
    }
}

/// For a sink that names no registry.
#[derive(Clone, Copy)]
pub struct NoRegistry;

impl SchemaSource for NoRegistry {
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
        let message = format!("schema {} is needed, but there is no registry; set spec.input.schemaRegistry", key.id);
        Err(DecodeError::Wait(Some(Fault::new(Reason::RegistryUnavailable, message))))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SchemaKey {
    pub id: SchemaId,
    /// Such as `orders-value`, for a [`SchemaId::Number`], which each context of a registry counts by itself.
    pub subject: Option<String>,
    /// What the sink takes it to be, for a registry that does not say.
    pub format: InputFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SchemaId {
    /// Confluent's.
    Number(u32),
    /// Confluent's GUID, or Glue's id of a schema version.
    Uuid([u8; 16]),
    /// Apicurio's two.
    Content(u64),
    Global(u64),
}

/// As the ledger has it.
impl fmt::Display for SchemaId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(number) => write!(formatter, "{number}"),
            Self::Content(number) => write!(formatter, "contentId={number}"),
            Self::Global(number) => write!(formatter, "globalId={number}"),
            Self::Uuid(bytes) => write!(formatter, "{}", Uuid::from_bytes(bytes)),
        }
    }
}

/// A schema's text with all that it refers to.
#[derive(Debug, PartialEq)]
pub struct Document {
    pub format: InputFormat,
    pub text: String,
    /// Each comes after those that it refers to.
    pub references: Vec<Reference>,
}

#[derive(Debug, PartialEq)]
pub struct Reference {
    pub name: String,
    pub text: String,
}
