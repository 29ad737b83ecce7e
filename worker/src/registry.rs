//! The schema registry, as a cache that never blocks: a miss starts a request and says to wait.

mod client;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use s3sink_api::report::Reason;
use s3sink_api::spec::{InputFormat, SchemaRegistry};
use tokio::runtime::Handle;

use self::client::Client;
use crate::fault::Fault;
use crate::lock;
use crate::secrets::Secrets;

const CACHE_BYTES: usize = 8 << 20;
const ENTRY_BYTES: usize = 256;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// An unknown id may yet be registered or restored.
const REFUSAL_LIFE: Duration = Duration::from_secs(10);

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

/// Why a record cannot be stored now.
#[derive(Clone, Debug)]
pub enum Refusal {
    Bad(String),
    Wait(Option<Fault>),
}

/// A handle on the registry's cache. The default has no registry.
#[derive(Clone, Default)]
pub struct Schemas(Arc<Shared>);

#[derive(Default)]
struct Shared {
    client: Option<(Client, Handle)>,
    cache: Mutex<HashMap<u32, Entry>>,
}

struct Entry {
    outcome: Result<Arc<Document>, Refusal>,
    /// `None` while a request is under way.
    answered_at: Option<Instant>,
}

impl Schemas {
    /// Reads the registry's Secrets from `<secrets_dir>/<name>/<key>`. Requests will run on the current Tokio runtime.
    pub fn open(registry: &SchemaRegistry, secrets_dir: &Path) -> Result<Self, Fault> {
        Self::connect(Some(registry), &Secrets::read(registry.secret_refs(), secrets_dir)?)
    }

    pub(crate) fn connect(registry: Option<&SchemaRegistry>, secrets: &Secrets) -> Result<Self, Fault> {
        let client = registry.map(|registry| Client::new(registry, secrets)).transpose()?;
        Ok(Self(Arc::new(Shared { client: client.map(|client| (client, Handle::current())), ..Shared::default() })))
    }

    /// With no registry behind it.
    #[cfg(test)]
    pub(crate) fn fixed(documents: impl IntoIterator<Item = (u32, Document)>) -> Self {
        let entry = |(id, document)| (id, Entry { outcome: Ok(Arc::new(document)), answered_at: None });
        Self(Arc::new(Shared { client: None, cache: Mutex::new(documents.into_iter().map(entry).collect()) }))
    }

    pub(crate) fn get(&self, id: u32) -> Result<Arc<Document>, Refusal> {
        let mut cache = lock(&self.0.cache);
        let outcome = match cache.get(&id) {
            Some(entry) if !entry.is_stale() => return entry.outcome.clone(),
            // The trouble stays on show until a request succeeds.
            Some(Entry { outcome: Err(Refusal::Wait(fault)), .. }) => Err(Refusal::Wait(fault.clone())),
            _ => Err(Refusal::Wait(None)),
        };
        let Some((client, runtime)) = &self.0.client else {
            let message = format!("schema {id} is needed, but there is no registry; set spec.input.schemaRegistry");
            return Err(Refusal::Wait(Some(Fault::new(Reason::RegistryUnavailable, message))));
        };
        cache.insert(id, Entry { outcome: outcome.clone(), answered_at: None });
        let (client, shared) = (client.clone(), self.0.clone());
        runtime.spawn(async move {
            let entry = Entry { outcome: client.fetch(id).await.map(Arc::new), answered_at: Some(Instant::now()) };
            let mut cache = lock(&shared.cache);
            cache.insert(id, entry);
            evict(&mut cache);
        });
        outcome
    }
}

impl Entry {
    fn is_stale(&self) -> bool {
        self.answered_at.is_some_and(|at| match self.outcome {
            Ok(_) => false,
            Err(Refusal::Bad(_)) => at.elapsed() > REFUSAL_LIFE,
            Err(Refusal::Wait(_)) => at.elapsed() > RETRY_PAUSE,
        })
    }

    fn memory_bytes(&self) -> usize {
        let references =
            |document: &Document| document.references.iter().map(|reference| reference.text.len()).sum::<usize>();
        ENTRY_BYTES + self.outcome.as_ref().map_or(0, |document| document.text.len() + references(document))
    }
}

/// Forgets the oldest answers until the rest fit.
fn evict(cache: &mut HashMap<u32, Entry>) {
    let mut bytes: usize = cache.values().map(Entry::memory_bytes).sum();
    while bytes > CACHE_BYTES {
        let oldest = cache.iter().filter_map(|(&id, entry)| Some((entry.answered_at?, id))).min();
        let Some(entry) = oldest.and_then(|(_, id)| cache.remove(&id)) else { return };
        bytes -= entry.memory_bytes();
    }
}
