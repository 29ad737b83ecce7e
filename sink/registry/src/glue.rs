//! The one action of the AWS Glue Schema Registry that reading needs. Its schemas have no references.

use reqwest::StatusCode;
use s3sink_format::{DecodeError, SchemaId};
use serde::Deserialize;
use serde_json::json;

use crate::fetched::{Fetched, format_named};
use crate::http::Session;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SchemaVersion {
    schema_definition: String,
    data_format: String,
}

pub async fn by_id(id: SchemaId, session: &mut Session<'_>) -> Result<Option<Fetched>, DecodeError> {
    let answer = session.call("AWSGlue.GetSchemaVersion", &json!({"SchemaVersionId": id.to_string()})).await?;
    if matches!(answer.status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) {
        let error = answer.member("__type");
        // It may have a namespace before it.
        let fix = match error.as_str().and_then(|name| name.rsplit('#').next()).unwrap_or_default() {
            "EntityNotFoundException" => return Ok(None),
            "ThrottlingException" => "the sink waits for it",
            "" => "check its url",
            _ => "check glue.region, and that the pod's AWS identity is allowed glue:GetSchemaVersion",
        };
        return Err(answer.unavailable(&format!(
            "answers {} {:.100}; {fix}",
            answer.status,
            error.as_str().unwrap_or_default()
        )));
    }
    let SchemaVersion { schema_definition, data_format } = answer.json()?;
    Ok(Some(Fetched { format: Some(format_named(&data_format)?), text: schema_definition, links: Vec::new() }))
}
