//! Fetches a schema with all that it refers to, from any of the registries.

use std::collections::HashMap;
use std::time::Duration;

use s3sink_api::spec::{RegistryKind, SchemaRegistry};
use s3sink_credentials::Secrets;
use s3sink_format::{DecodeError, Document, SchemaKey};
use s3sink_ledger::Fault;
use tokio::sync::Semaphore;

use crate::fetched::{Fetched, Link};
use crate::http::{Http, Session};
use crate::signature::AwsIdentity;
use crate::{apicurio, confluent, glue, references};

const MAX_REFERENCES: usize = 1000;
const PARALLEL_FETCHES: usize = 4;
/// A replica may not have heard of a new schema yet, so "unknown" is believed only when it is said twice.
const SECOND_OPINION_PAUSE: Duration = Duration::from_millis(300);

pub struct Client {
    kind: RegistryKind,
    apicurio_version: Option<u8>,
    http: Http,
    permits: Semaphore,
}

impl Client {
    pub fn new(registry: &SchemaRegistry, secrets: &Secrets, aws: AwsIdentity) -> Result<Self, Fault> {
        Ok(Self {
            kind: registry.kind.unwrap_or_default(),
            apicurio_version: registry.apicurio_version(),
            http: Http::new(registry, secrets, aws)?,
            permits: Semaphore::new(PARALLEL_FETCHES),
        })
    }

    pub async fn fetch(&self, key: &SchemaKey) -> Result<Document, DecodeError> {
        let _permit = self.permits.acquire().await;
        let session = &mut self.http.session();
        let mut fetched = self.by_id(key, session).await?;
        if fetched.is_none() {
            tokio::time::sleep(SECOND_OPINION_PAUSE).await;
            fetched = self.by_id(key, session).await?;
        }
        let hint = match self.kind {
            RegistryKind::Apicurio => "; check schemaRegistry.apicurio.useId and idBytes against the producer's",
            RegistryKind::Glue => "; check that the registry is of the producer's region and account",
            RegistryKind::Confluent => "",
        };
        let Fetched { format, text, links } =
            fetched.ok_or_else(|| format!("names schema {}, which the registry does not know{hint}", key.id))?;
        let (format, reached) = (format.unwrap_or(key.format), self.follow(links.clone(), session).await?);
        Ok(Document { format, text, references: references::choose(format, &links, &reached) })
    }

    /// `None` only if the registry itself says that there is no such schema. A bare 404 may come from a wrong URL or a
    /// proxy, and must not turn every record into a bad one.
    async fn by_id(&self, key: &SchemaKey, session: &mut Session<'_>) -> Result<Option<Fetched>, DecodeError> {
        match self.kind {
            RegistryKind::Confluent => confluent::by_id(key, session).await,
            RegistryKind::Apicurio => apicurio::by_id(key.id, session).await,
            RegistryKind::Glue => glue::by_id(key.id, session).await,
        }
    }

    /// Every schema that these links lead to, directly or not.
    async fn follow(
        &self,
        mut links: Vec<Link>,
        session: &mut Session<'_>,
    ) -> Result<HashMap<Link, Fetched>, DecodeError> {
        let mut reached = HashMap::new();
        while let Some(link) = links.pop() {
            if reached.contains_key(&link) {
                continue;
            }
            if reached.len() == MAX_REFERENCES {
                return Err(DecodeError::Unusable(format!(
                    "names a schema with more than {MAX_REFERENCES} references"
                )));
            }
            let fetched = match self.kind {
                RegistryKind::Apicurio => apicurio::by_link(&link, self.apicurio_version, session).await?,
                _ => confluent::by_link(&link, session).await?,
            };
            links.extend(fetched.links.iter().cloned());
            reached.insert(link, fetched);
        }
        Ok(reached)
    }
}
