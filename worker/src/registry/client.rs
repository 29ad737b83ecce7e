//! The two requests of Confluent's REST API that reading needs.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Certificate, Identity, StatusCode, Url, redirect};
use s3sink_api::report::Reason;
use s3sink_api::spec::{InputFormat, SchemaRegistry};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::{Document, Reference, Refusal};
use crate::fault::Fault;
use crate::secrets::Secrets;

/// For a schema together with all that it refers to.
const MAX_DOCUMENT_BYTES: usize = 3 << 20;
const MAX_REFERENCES: usize = 1000;
const PARALLEL_FETCHES: usize = 4;
const TIMEOUT: Duration = Duration::from_secs(15);
/// A replica may not have heard of a new schema yet, so "unknown" is believed only when it is said twice.
const SECOND_OPINION_PAUSE: Duration = Duration::from_millis(300);
const SCHEMA_NOT_FOUND: i64 = 40403;

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    credentials: Option<(String, String)>,
    turns: Arc<Semaphore>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Link>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
struct Link {
    name: String,
    subject: String,
    version: i64,
}

impl Client {
    pub fn new(registry: &SchemaRegistry, secrets: &Secrets) -> Result<Self, Fault> {
        let unusable = |what: &str| Fault::new(Reason::SecretUnreadable, format!("spec.input.schemaRegistry.{what}"));
        let base = Url::parse(&registry.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base
            .ok_or_else(|| Fault::new(Reason::RegistryUnavailable, "the registry's URL is not an http or https URL"))?;
        // A redirect could lead the password to another host.
        let mut builder = reqwest::Client::builder().timeout(TIMEOUT).redirect(redirect::Policy::none());
        let tls = registry.tls.clone().unwrap_or_default();
        if let Some(ca) = &tls.ca {
            let roots = Certificate::from_pem_bundle(secrets.authorities(ca)?.as_bytes())
                .ok()
                .filter(|roots| !roots.is_empty());
            builder = builder.tls_certs_only(roots.ok_or_else(|| unusable("tls.ca holds no PEM certificate"))?);
        } else if base.scheme() == "http" {
            // Otherwise the system's roots would have to exist.
            builder = builder.tls_certs_only([]);
        }
        if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
            let identity = Identity::from_pem(
                format!("{}\n{}\n", secrets.certificates(certificate)?, secrets.private_key(key)?).as_bytes(),
            );
            builder = builder
                .identity(identity.map_err(|_| unusable("tls needs a PEM certificate and an unencrypted PEM key"))?);
        }
        let http = builder.build().map_err(|error| unusable(&format!("tls cannot be used: {}", root_cause(&error))))?;
        let credentials = match &registry.basic_auth {
            Some(auth) => Some((auth.username.clone(), secrets.text(&auth.password)?.to_owned())),
            None => None,
        };
        Ok(Self { http, base, credentials, turns: Arc::new(Semaphore::new(PARALLEL_FETCHES)) })
    }

    pub async fn fetch(&self, id: u32) -> Result<Document, Refusal> {
        let _turn = self.turns.acquire().await;
        let (path, mut room) = (["schemas", "ids", &id.to_string()], MAX_DOCUMENT_BYTES);
        let mut answer = self.get(&path, &mut room).await?;
        if answer.is_none() {
            tokio::time::sleep(SECOND_OPINION_PAUSE).await;
            answer = self.get(&path, &mut room).await?;
        }
        let answer =
            answer.ok_or_else(|| Refusal::Bad(format!("names schema {id}, which the registry does not know")))?;
        let format = match answer.schema_type.as_deref() {
            None | Some("AVRO") => InputFormat::Avro,
            Some("PROTOBUF") => InputFormat::Protobuf,
            Some("JSON") => InputFormat::JsonSchema,
            Some(_) => {
                return Err(Refusal::Bad(format!("names schema {id}, which is not Avro, Protobuf or JSON Schema")));
            }
        };
        let references = self.references(answer.references.unwrap_or_default(), room).await?;
        Ok(Document { format, text: answer.schema, references })
    }

    async fn references(&self, links: Vec<Link>, mut room: usize) -> Result<Vec<Reference>, Refusal> {
        let (mut references, mut seen) = (Vec::new(), HashSet::new());
        // A link comes up twice: to be fetched, and again with its text once all that it refers to is listed.
        let mut stack: Vec<(Link, Option<String>)> = links.into_iter().rev().map(|link| (link, None)).collect();
        while let Some((link, text)) = stack.pop() {
            if let Some(text) = text {
                references.push(Reference { name: link.name, text });
            } else if seen.insert(link.clone()) {
                if seen.len() > MAX_REFERENCES {
                    return Err(Refusal::Bad(format!("names a schema with more than {MAX_REFERENCES} references")));
                }
                let version = if link.version < 0 { "latest".into() } else { link.version.to_string() };
                let answer = self.get(&["subjects", &link.subject, "versions", &version], &mut room).await?;
                let answer = answer.ok_or_else(|| self.trouble(&format!("has lost the subject {:?}", link.subject)))?;
                stack.push((link, Some(answer.schema)));
                stack.extend(answer.references.into_iter().flatten().rev().map(|link| (link, None)));
            }
        }
        Ok(references)
    }

    /// `None` only if the registry itself says that there is no such schema. A bare 404 may come from a wrong URL or a
    /// proxy, and must not turn every record into a bad one.
    async fn get(&self, path: &[&str], room: &mut usize) -> Result<Option<Answer>, Refusal> {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        url.set_query((path[0] == "subjects").then_some("deleted=true"));
        let mut request =
            self.http.get(url).header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
        if let Some((user, password)) = &self.credentials {
            request = request.basic_auth(user, Some(password));
        }
        let unreachable = |error: reqwest::Error| {
            self.trouble(&format!(
                "cannot be reached ({}); check its url, its tls and the network",
                root_cause(&error.without_url())
            ))
        };
        let mut response = request.send().await.map_err(unreachable)?;
        let mut body = Vec::new();
        while body.len() <= *room
            && let Some(chunk) = response.chunk().await.map_err(unreachable)?
        {
            body.extend_from_slice(&chunk);
        }
        let error_code = || serde_json::from_slice::<serde_json::Value>(&body).ok()?["error_code"].as_i64();
        match response.status() {
            StatusCode::OK if body.len() > *room && body.starts_with(b"{") => {
                Err(Refusal::Bad(format!("names a schema of more than {} MiB", MAX_DOCUMENT_BYTES >> 20)))
            }
            StatusCode::OK => {
                *room = room.saturating_sub(body.len());
                serde_json::from_slice(&body)
                    .map(Some)
                    .map_err(|_| self.trouble("answers, but not as a registry; check its url"))
            }
            StatusCode::NOT_FOUND if error_code() == Some(SCHEMA_NOT_FOUND) => Ok(None),
            StatusCode::NOT_FOUND if path[0] == "subjects" => Ok(None),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
                Err(self.trouble(&format!("answers {status}; check basicAuth, and that its user may read schemas")))
            }
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(self.trouble(&format!("answers {status}; the sink waits for it")))
            }
            status => Err(self.trouble(&format!("answers {status}; check its url"))),
        }
    }

    fn trouble(&self, what: &str) -> Refusal {
        // The origin leaves out any password in the URL.
        let message = format!("the schema registry at {} {what}", self.base.origin().ascii_serialization());
        Refusal::Wait(Some(Fault::new(Reason::RegistryUnavailable, message)))
    }
}

/// The innermost cause is the one that says something.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
