//! The schema registry, as a cache that never blocks: a miss starts a request and says to wait.
//!
//! The crate owns the clients for Confluent's, Apicurio's and Glue's APIs, and the cache in front of them. The formats see it only as a
//! [`SchemaSource`].
//!
//! Of the project's crates it may use `s3sink-api`, `s3sink-ledger`, `s3sink-format` and `s3sink-credentials`. The plugin
//! links it, so it must not use librdkafka or the AWS SDK.

mod apicurio;
mod client;
mod confluent;
mod fetched;
mod glue;
mod http;
mod references;
mod signature;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use s3sink_api::spec::SchemaRegistry;
use s3sink_credentials::Secrets;
use s3sink_format::{DecodeError, Document, NoRegistry, SchemaKey, SchemaSource};
use s3sink_ledger::Fault;
use tokio::runtime::Handle;

use self::client::Client;
pub use self::signature::{AwsIdentity, AwsKeys};

const CACHE_BYTES: usize = 8 << 20;
const OVERHEAD_BYTES: usize = 512;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// An unknown id may yet be registered or restored.
const BAD_SCHEMA_LIFE: Duration = Duration::from_secs(10);

/// A handle on the registry's cache. The default has no registry.
#[derive(Clone, Default)]
pub struct Schemas(Arc<Shared>);

#[derive(Default)]
struct Shared {
    client: Option<(Arc<Client>, Handle)>,
    cache: Mutex<HashMap<SchemaKey, CachedSchema>>,
}

struct CachedSchema {
    outcome: Result<Arc<Document>, DecodeError>,
    /// `None` while a request is under way.
    answered_at: Option<Instant>,
}

impl Schemas {
    /// Reads the registry's Secrets from `<secrets_dir>/<name>/<key>`. Requests will run on the current Tokio runtime.
    pub fn open(registry: &SchemaRegistry, secrets_dir: &Path) -> Result<Self, Fault> {
        Self::connect(Some(registry), &Secrets::read(registry.secret_refs(), secrets_dir)?)
    }

    /// Glue is called with the AWS keys in the environment.
    pub fn connect(registry: Option<&SchemaRegistry>, secrets: &Secrets) -> Result<Self, Fault> {
        registry.map_or_else(
            || Ok(Self::default()),
            |registry| Self::connect_as(signature::from_environment(), registry, secrets),
        )
    }

    pub fn connect_as(aws: AwsIdentity, registry: &SchemaRegistry, secrets: &Secrets) -> Result<Self, Fault> {
        let client = Some((Client::new(registry, secrets, aws)?.into(), Handle::current()));
        Ok(Self(Arc::new(Shared { client, ..Shared::default() })))
    }
}

impl SchemaSource for Schemas {
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
        let mut cache = self.0.cache.lock();
        let outcome = match cache.get(key) {
            Some(entry) if !entry.is_stale() => return entry.outcome.clone(),
            // The fault stays on show until a request succeeds.
            Some(CachedSchema { outcome: Err(DecodeError::Wait(fault)), .. }) => Err(DecodeError::Wait(fault.clone())),
            _ => Err(DecodeError::Wait(None)),
        };
        let Some((client, runtime)) = &self.0.client else {
            return NoRegistry.get(key);
        };
        cache.insert(key.clone(), CachedSchema { outcome: outcome.clone(), answered_at: None });
        let (client, shared, key) = (client.clone(), self.0.clone(), key.clone());
        runtime.spawn(async move {
            let entry =
                CachedSchema { outcome: client.fetch(&key).await.map(Arc::new), answered_at: Some(Instant::now()) };
            let mut cache = shared.cache.lock();
            cache.insert(key, entry);
            evict(&mut cache);
        });
        outcome
    }
}

impl CachedSchema {
    fn is_stale(&self) -> bool {
        self.answered_at.is_some_and(|at| match self.outcome {
            Ok(_) => false,
            Err(DecodeError::Bad(_) | DecodeError::Unusable(_)) => at.elapsed() > BAD_SCHEMA_LIFE,
            Err(DecodeError::Wait(_)) => at.elapsed() > RETRY_PAUSE,
        })
    }

    fn memory_bytes(&self) -> usize {
        let references =
            |document: &Document| document.references.iter().map(|reference| reference.text.len()).sum::<usize>();
        OVERHEAD_BYTES + self.outcome.as_ref().map_or(0, |document| document.text.len() + references(document))
    }
}

/// Forgets the oldest answers until the rest fit.
fn evict(cache: &mut HashMap<SchemaKey, CachedSchema>) {
    let mut bytes: usize = cache.values().map(CachedSchema::memory_bytes).sum();
    while bytes > CACHE_BYTES {
        let oldest = cache.iter().filter_map(|(key, entry)| Some((entry.answered_at?, key))).min_by_key(|(at, _)| *at);
        let Some(entry) = oldest.map(|(_, key)| key.clone()).and_then(|key| cache.remove(&key)) else { return };
        bytes -= entry.memory_bytes();
    }
}
