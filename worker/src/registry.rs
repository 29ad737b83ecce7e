//! Opens the sink's schema registry, with the pod's AWS identity if it is Glue's.

use std::sync::Arc;

use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_api::spec::RegistryKind;
use s3sink_credentials::Secrets;
use s3sink_ledger::Fault;
use s3sink_registry::{AwsKeys, Schemas};
use s3sink_s3::identity::Identity;

pub async fn connect(sink: &S3Sink, secrets: &Secrets) -> Result<Schemas, Fault> {
    let registry = sink.spec.input.schema_registry.as_ref();
    let Some(registry) = registry.filter(|registry| registry.kind == Some(RegistryKind::Glue)) else {
        return Schemas::connect(registry, secrets);
    };
    let role = registry.glue.as_ref().and_then(|glue| glue.assume_role.as_ref());
    let identity = Identity::of_pod(sink, role, registry.glue_region().unwrap_or_default()).await.map_err(|cause| {
        Fault::new(Reason::RegistryUnavailable, format!("the worker cannot log in to Glue, as {cause}"))
    })?;
    let keys = move || {
        let keys = identity.current().map_err(|cause| cause.0)?;
        let session_token = keys.session_token().map(String::from);
        Ok(AwsKeys { id: keys.access_key_id().into(), secret: keys.secret_access_key().into(), session_token })
    };
    Schemas::connect_as(Arc::new(keys), registry, secrets)
}
