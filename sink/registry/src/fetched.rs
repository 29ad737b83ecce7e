//! What each registry's API gives for one schema.

use s3sink_api::spec::InputFormat;
use s3sink_format::DecodeError;

/// One schema, without what it refers to.
pub struct Fetched {
    /// `None` if the registry does not say.
    pub format: Option<InputFormat>,
    pub text: String,
    pub links: Vec<Link>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Link {
    /// What the schema that refers to it calls it.
    pub name: String,
    /// Where its version is, below the registry's URL. The last segment is the version.
    pub path: Vec<String>,
}

/// By the name that Confluent and Glue both give it.
pub fn format_named(name: &str) -> Result<InputFormat, DecodeError> {
    match name {
        "AVRO" => Ok(InputFormat::Avro),
        "PROTOBUF" => Ok(InputFormat::Protobuf),
        "JSON" => Ok(InputFormat::JsonSchema),
        _ => Err(DecodeError::Unusable("names a schema that is not Avro, Protobuf or JSON Schema".into())),
    }
}
