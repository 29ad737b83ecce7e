//! The requests of Apicurio Registry's own API, in versions 2 and 3, that reading needs.

use reqwest::StatusCode;
use s3sink_format::{DecodeError, SchemaId};
use serde::Deserialize;

use crate::fetched::{Fetched, Link};
use crate::http::Session;

const NOT_FOUND: [&str; 3] = ["ContentNotFoundException", "ArtifactNotFoundException", "VersionNotFoundException"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    name: String,
    group_id: Option<String>,
    artifact_id: String,
    version: String,
}

pub async fn by_id(id: SchemaId, session: &mut Session<'_>) -> Result<Option<Fetched>, DecodeError> {
    let (kind, number) = match id {
        SchemaId::Global(number) => ("globalIds", number),
        SchemaId::Content(number) => ("contentIds", number),
        _ => return Ok(None),
    };
    // The registry reads an id as a signed number, and has no word of its own for one that is not.
    let Ok(number) = i64::try_from(number) else { return Ok(None) };
    let path = ["ids".into(), kind.into(), number.to_string()];
    let answer = session.get(&path, &[]).await?;
    if answer.status == StatusCode::NOT_FOUND && NOT_FOUND.iter().any(|name| answer.member("name") == *name) {
        return Ok(None);
    }
    with_links(answer.text()?, &path, session).await.map(Some)
}

pub async fn by_link(link: &Link, api_version: Option<u8>, session: &mut Session<'_>) -> Result<Fetched, DecodeError> {
    let content: Vec<_> =
        link.path.iter().map(String::as_str).chain((api_version != Some(2)).then_some("content")).collect();
    let answer = session.get(&content, &[]).await?;
    if answer.status == StatusCode::NOT_FOUND {
        return Err(answer.unavailable(&format!("has lost {:?}, which a schema refers to", link.path.join("/"))));
    }
    with_links(answer.text()?, &link.path, session).await
}

async fn with_links(text: String, path: &[String], session: &mut Session<'_>) -> Result<Fetched, DecodeError> {
    let references: Vec<Reference> = session.get(&[path, &["references".into()]].concat(), &[]).await?.json()?;
    let link = |Reference { name, group_id, artifact_id, version }| {
        let group = group_id.unwrap_or_else(|| "default".into());
        Link { name, path: vec!["groups".into(), group, "artifacts".into(), artifact_id, "versions".into(), version] }
    };
    Ok(Fetched { format: None, text, links: references.into_iter().map(link).collect() })
}
