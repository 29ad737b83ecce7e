//! The requests of Confluent's REST API that reading needs.

use reqwest::StatusCode;
use s3sink_format::{DecodeError, SchemaId, SchemaKey};
use serde::Deserialize;

use crate::fetched::{Fetched, Link, format_named};
use crate::http::{Answer, Session};

const SCHEMA_NOT_FOUND: i64 = 40403;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Schema {
    schema: String,
    schema_type: Option<String>,
    /// With its context, unless that is the default one.
    subject: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

pub async fn by_id(key: &SchemaKey, session: &mut Session<'_>) -> Result<Option<Fetched>, DecodeError> {
    let (kind, id) = (if matches!(key.id, SchemaId::Uuid(_)) { "guids" } else { "ids" }, key.id.to_string());
    let path = ["schemas", kind, &id];
    // The subject leads the registry to the id's context. Producers may name their subjects otherwise, and then some
    // registries refuse the request.
    let mut refusal = None;
    if let Some(subject) = &key.subject {
        let answer = session.get(&path, &[("subject", subject)]).await?;
        match answer.status {
            StatusCode::NOT_FOUND => {}
            StatusCode::FORBIDDEN | StatusCode::BAD_REQUEST => refusal = fetched(&answer, None).err(),
            _ => return fetched(&answer, None).map(Some),
        }
    }
    let answer = session.get(&path, &[]).await?;
    if answer.status == StatusCode::NOT_FOUND && answer.member("error_code") == SCHEMA_NOT_FOUND {
        // It may be in a context that was not searched.
        return refusal.map_or(Ok(None), Err);
    }
    fetched(&answer, None).map(Some)
}

pub async fn by_link(link: &Link, session: &mut Session<'_>) -> Result<Fetched, DecodeError> {
    let answer = session.get(&link.path, &[("deleted", "true")]).await?;
    let subject = &link.path[1];
    if answer.status == StatusCode::NOT_FOUND {
        return Err(answer.unavailable(&format!("has lost the subject {subject:?}")));
    }
    fetched(&answer, Some(subject))
}

fn fetched(answer: &Answer<'_>, subject: Option<&str>) -> Result<Fetched, DecodeError> {
    let schema: Schema = answer.json()?;
    // A reference is in the context of its schema, as in `:.eu:orders-value`, unless it names another.
    let context = subject.or(schema.subject.as_deref()).and_then(|subject| subject.strip_prefix(":.")?.split_once(':'));
    let link = |Reference { name, subject, version }| {
        let subject = match context {
            Some((context, _)) if !subject.starts_with(":.") => format!(":.{context}:{subject}"),
            _ => subject,
        };
        let version = if version < 0 { "latest".into() } else { version.to_string() };
        Link { name, path: vec!["subjects".into(), subject, "versions".into(), version] }
    };
    let links = schema.references.into_iter().flatten().map(link).collect();
    Ok(Fetched {
        format: Some(format_named(schema.schema_type.as_deref().unwrap_or("AVRO"))?),
        text: schema.schema,
        links,
    })
}
