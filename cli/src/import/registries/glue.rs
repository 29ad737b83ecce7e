//! The registry of AWS Glue's converters.

use s3sink_api::spec::RegistryKind;

use super::set_address;
use crate::import::draft::{Draft, is_reference};

pub const IDLE_OPTIONS: &str = "
    region endpoint compression schemaName schemaNameGenerationClass dataFormat timeToLiveMillis cacheSize
    avroRecordType protobufMessageType registry.name compatibility description schemaAutoRegistrationEnabled tags tags.
    metadata metadata. jacksonSerializationFeatures jacksonDeserializationFeatures userAgentApp assumeRoleSessionName
    jsonClassNameResolutionEnabled jsonClassNameAllowlist
";

pub fn map(draft: &mut Draft, converter: &str) {
    let key = |option: &str| format!("{converter}.{option}");
    if draft.raw(&key("secondaryDeserializer")).is_some() {
        let key = key("secondaryDeserializer");
        draft.block(&key, format_args!("reads the records of a second registry, and a sink reads from one; once all unread records are Glue's, use --set {key}="));
    }
    if draft.raw(&key("proxyUrl")).is_some() {
        draft.warn(&key("proxyUrl"), "is not supported; the workers need their own way to Glue");
    }
    let role = draft.text(&key("assumeRoleArn"));
    let endpoint = draft.text(&key("endpoint"));
    let stated = draft.raw(&key("region")).filter(|region| !is_reference(region));
    let of_bucket = draft.get("s3.region").and_then(|region| region.as_str()).filter(|&region| region != "TODO");
    let region = stated.as_deref().or(of_bucket).unwrap_or("us-east-1").to_owned();

    let country = if region.starts_with("cn-") { ".cn" } else { "" };
    let usual = format!("https://glue.{region}.amazonaws.com{country}");
    let url = endpoint.as_deref().unwrap_or(&usual).trim_end_matches('/');
    if !set_address(draft, &key("region"), RegistryKind::Glue, url) {
        return;
    }
    let (field, value) = if endpoint.is_some() { ("glue.region", &region) } else { ("url", &usual) };
    let field = format!("input.schemaRegistry.{field}");
    if stated.is_none() {
        let task = format!("check the registry's region, or import with --set {}=REGION", key("region"));
        draft.set_gap(&field, value.as_str(), task);
    } else if url != usual {
        draft.set(&field, value.as_str());
    }
    if let Some(arn) = role {
        draft.set("input.schemaRegistry.glue.assumeRole.arn", arn);
    }
    draft.note(converter, "the workers call Glue with their pod's AWS identity, which needs glue:GetSchemaVersion");
}
