//! The one place from which an identity's credentials come.

use std::error::Error;
use std::time::Duration;

use aws_config::default_provider::credentials::DefaultCredentialsChain;
use aws_config::default_provider::use_dual_stack::use_dual_stack_provider;
use aws_config::default_provider::use_fips::use_fips_provider;
use aws_config::ecs::EcsCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_config::web_identity_token::{StaticConfiguration, WebIdentityTokenCredentialsProvider};
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_s3::config::SharedHttpClient;
use aws_sdk_s3::error::ErrorMetadata;
use s3sink_api::S3Sink;
use s3sink_api::spec::AssumeRole;

use super::IdentityError;
use crate::denial::refused_action;

const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SESSION_NAME_BYTES: usize = 64;

/// What the spec says of an identity.
pub struct IdentitySpec<'a> {
    /// Without them, the pod's own identity.
    pub keys: Option<Credentials>,
    pub role: Option<&'a AssumeRole>,
    /// Whose token service to ask.
    pub region: Region,
    pub http_client: Option<SharedHttpClient>,
}

pub struct CredentialSource {
    provider: SharedCredentialsProvider,
    /// For messages: what the provider is, and what to do when it fails.
    name: String,
    fix: &'static str,
    role: Option<(AssumeRole, SdkConfig)>,
    /// It is part of the principal, which MSK does not let change on an open connection. The SDK's has the time in it.
    session_name: String,
}

impl CredentialSource {
    /// Chooses in the order of the SDK's chain, but once and for all: the chain would pass over a half-configured web
    /// identity, and go on to the node's role.
    pub async fn choose(sink: &S3Sink, spec: IdentitySpec<'_>) -> Result<Self, IdentityError> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let is_set = |names: &[&str]| names.iter().any(|name| variable(name).is_some());
        let session_name = variable("AWS_ROLE_SESSION_NAME").unwrap_or_else(|| session_name(sink));
        let mut config = ProviderConfig::without_region().with_region(Some(spec.region.clone()));
        // Only the SDK's own loader looks these up by itself. It refuses them beside a named endpoint.
        if !is_set(&["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"]) {
            let (use_fips, use_dual_stack) = (use_fips_provider(&config).await, use_dual_stack_provider(&config).await);
            config = config.with_use_fips(use_fips).with_use_dual_stack(use_dual_stack);
        }
        let mut loader = aws_config::from_env().region(spec.region.clone()).no_credentials();
        if let Some(client) = spec.http_client {
            config = config.with_http_client(client.clone());
            loader = loader.http_client(client);
        }
        let is_overridden = is_set(&["AWS_ACCESS_KEY_ID", "AWS_PROFILE"]);

        let (provider, name, fix) = if let Some(keys) = spec.keys {
            (SharedCredentialsProvider::new(keys), "spec.s3.credentials".to_owned(), "correct the Secret")
        } else if !is_overridden && is_set(&["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"]) {
            let (Some(file), Some(role_arn)) = (variable("AWS_WEB_IDENTITY_TOKEN_FILE"), variable("AWS_ROLE_ARN"))
            else {
                let message = "only one of AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN is set; set both or neither";
                return Err(IdentityError(message.to_owned()));
            };
            let name = format!("the web identity for {role_arn}");
            let fixed = StaticConfiguration {
                web_identity_token_file: file.into(),
                role_arn,
                session_name: session_name.clone(),
            };
            let provider =
                WebIdentityTokenCredentialsProvider::builder().configure(&config).static_configuration(fixed);
            let fix = "check that the role trusts the pod's service account, that its token is mounted, and that STS can be reached";
            (SharedCredentialsProvider::new(provider.build()), name, fix)
        } else if !is_overridden
            && is_set(&["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
        {
            let provider = EcsCredentialsProvider::builder().configure(&config).build();
            let fix = "check the service account's Pod Identity association, and that the agent runs on the node";
            (SharedCredentialsProvider::new(provider), "the container credentials agent".to_owned(), fix)
        } else {
            let chain = DefaultCredentialsChain::builder().configure(config).region(spec.region).build().await;
            let fix = "give the pod's service account a role, or for the store set spec.s3.credentials";
            (SharedCredentialsProvider::new(chain), "the pod's environment".to_owned(), fix)
        };
        let role = match spec.role {
            Some(role) => Some((role.clone(), loader.load().await)),
            None => None,
        };
        Ok(Self { provider, name, fix, role, session_name })
    }

    pub(super) async fn fetch(&self) -> Result<Credentials, IdentityError> {
        let Self { name, fix, .. } = self;
        let own = ask(&self.provider).await;
        let own = own.map_err(|cause| IdentityError(format!("{name} gave no AWS credentials ({cause}); {fix}")))?;
        let Some((AssumeRole { arn, external_id }, config)) = &self.role else { return Ok(own) };
        let mut role = AssumeRoleProvider::builder(arn).configure(config).session_name(&self.session_name);
        if let Some(external_id) = external_id {
            role = role.external_id(external_id);
        }
        ask(&role.build_from_provider(own).await).await.map_err(|cause| {
            IdentityError(format!(
                "the role {arn} cannot be assumed ({cause}); check its trust policy, assumeRole.externalId, \
                 and that {name} is allowed sts:AssumeRole, and with Pod Identity sts:TagSession too"
            ))
        })
    }
}

async fn ask(provider: &impl ProvideCredentials) -> Result<Credentials, String> {
    match tokio::time::timeout(FETCH_TIMEOUT, provider.provide_credentials()).await {
        Ok(outcome) => outcome.map_err(|error| steady_cause(&error)),
        Err(_) => Err("no answer".to_owned()),
    }
}

/// The error's code where it has one: a service's own text has times and request ids, and may repeat a token.
fn steady_cause(error: &CredentialsError) -> String {
    if matches!(error, CredentialsError::CredentialsNotLoaded(_)) {
        return "none is configured".to_owned();
    }
    let causes = std::iter::successors(Some(error as &(dyn Error + 'static)), |&error| error.source());
    let root = causes.last().unwrap_or(error);
    let metadata = root.downcast_ref::<ErrorMetadata>();
    if let Some(denial) = metadata.and_then(|metadata| refused_action(metadata.message()?)) {
        return denial;
    }
    let text = match metadata {
        Some(metadata) => metadata.code().unwrap_or("an answer that is not STS's").to_owned(),
        None => root.to_string(),
    };
    let code = text.split([' ', ':']).next().and_then(|word| word.strip_suffix("Exception"));
    code.or(text.split(". ").next()).unwrap_or_default().chars().filter(|c| !c.is_control()).take(120).collect()
}

/// The same for all workers of a sink, and what CloudTrail shows of them.
fn session_name(sink: &S3Sink) -> String {
    let (namespace, name) = (sink.metadata.namespace.as_deref(), sink.metadata.name.as_deref());
    let name = format!("s3sink.{}.{}", namespace.unwrap_or("default"), name.unwrap_or_default());
    name.chars().filter(|c| c.is_ascii_alphanumeric() || "-.".contains(*c)).take(MAX_SESSION_NAME_BYTES).collect()
}
