//! An AWS identity whose credentials are renewed in the background, always from the same source.
//!
//! The SDK's own cache is not used: Kafka's callback must not wait, and expired credentials must show as a problem.

mod source;

use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use s3sink_api::S3Sink;
use s3sink_api::spec::AssumeRole;
use tokio::sync::watch;

pub use self::source::{CredentialSource, IdentitySpec};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// The cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct IdentityError(pub String);

/// The renewal ends with the last clone.
#[derive(Clone, Debug)]
pub struct Identity(watch::Receiver<HeldCredentials>);

#[derive(Debug)]
struct HeldCredentials {
    credentials: Credentials,
    /// Why the last renewal failed, if it did.
    error: Option<IdentityError>,
}

impl Identity {
    pub async fn establish(source: CredentialSource) -> Result<Self, IdentityError> {
        let (held, identity) = watch::channel(HeldCredentials { credentials: source.fetch().await?, error: None });
        tokio::spawn(async move {
            tokio::select! { () = held.closed() => {}, () = renew(&source, &held) => {} }
        });
        Ok(Self(identity))
    }

    /// The pod's own, or a role that it assumes.
    pub async fn of_pod(sink: &S3Sink, role: Option<&AssumeRole>, region: &str) -> Result<Self, IdentityError> {
        let spec = IdentitySpec { keys: None, role, region: Region::new(region.to_owned()), http_client: None };
        Self::establish(CredentialSource::choose(sink, spec).await?).await
    }

    /// Never waits. Credentials that could not be renewed serve until they expire.
    pub fn current(&self) -> Result<Credentials, IdentityError> {
        let held = self.0.borrow();
        if time_left(&held.credentials).is_none_or(|left| !left.is_zero()) {
            return Ok(held.credentials.clone());
        }
        let expired = || IdentityError("the AWS credentials have expired; check the node's clock if this lasts".into());
        Err(held.error.clone().unwrap_or_else(expired))
    }
}

impl ProvideCredentials for Identity {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::ready(self.current().map_err(CredentialsError::provider_error))
    }
}

/// Renews halfway to the expiry, which leaves the other half for outages of the token service.
async fn renew(source: &CredentialSource, held: &watch::Sender<HeldCredentials>) {
    loop {
        let Some(left) = time_left(&held.borrow().credentials) else { return };
        let has_failed = held.borrow().error.is_some();
        let pause = if has_failed { (left / 2).min(15 * RETRY_PAUSE) } else { left / 2 };
        tokio::time::sleep(pause.max(RETRY_PAUSE)).await;
        match source.fetch().await {
            Ok(credentials) => _ = held.send_replace(HeldCredentials { credentials, error: None }),
            Err(error) => {
                if !has_failed {
                    tracing::warn!(cause = error.0, "the AWS credentials could not be renewed; trying again");
                }
                held.send_modify(|held| held.error = Some(error));
            }
        }
    }
}

/// `None`: they do not expire.
fn time_left(credentials: &Credentials) -> Option<Duration> {
    Some(credentials.expiry()?.duration_since(SystemTime::now()).unwrap_or_default())
}
