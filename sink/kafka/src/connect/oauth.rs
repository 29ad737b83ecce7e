//! Tokens for OAUTHBEARER from an OAuth 2 server, renewed in the background.

use std::time::{Duration, Instant, SystemTime};

use reqwest::Certificate;
use s3sink_api::report::Reason;
use s3sink_api::spec::OAuth;
use s3sink_credentials::Secrets;
use s3sink_credentials::oauth::{NoToken, Token, TokenEndpoint};
use s3sink_ledger::Fault;
use tokio::sync::watch;

use super::bearer::BearerToken;

const LEAST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_secs(30);

/// The renewal ends when this is dropped.
pub struct IssuedTokens(watch::Receiver<Held>);

struct Held {
    token: Token,
    /// Why the last renewal failed, if it did.
    failure: Option<String>,
}

impl IssuedTokens {
    /// `authorities` are the brokers', in PEM.
    pub async fn new(spec: &OAuth, secrets: &Secrets, authorities: Option<&str>) -> Result<Self, Fault> {
        let authorities = authorities.and_then(|pem| Certificate::from_pem_bundle(pem.as_bytes()).ok());
        let endpoint = TokenEndpoint::new(spec, secrets.text(&spec.client_secret)?, authorities.unwrap_or_default());
        let endpoint = endpoint.map_err(|cause| no_token(&format!("cannot be asked with TLS ({cause})")))?;
        let token = endpoint.fetch().await.map_err(|failure| no_token(&failure.cause))?;
        let (held, tokens) = watch::channel(Held { token, failure: None });
        tokio::spawn(async move {
            tokio::select! { () = held.closed() => {}, () = renew(&endpoint, &held) => {} }
        });
        Ok(Self(tokens))
    }

    /// A token that could not be renewed serves until it expires.
    pub fn token(&self) -> Result<BearerToken, Fault> {
        let Held { token, failure } = &*self.0.borrow();
        let left = token.expires_at.checked_duration_since(Instant::now());
        let left = left.ok_or_else(|| no_token(failure.as_deref().unwrap_or("has not renewed the token in time")))?;
        Ok(BearerToken { text: token.text.clone(), expiry: SystemTime::now() + left })
    }
}

async fn renew(endpoint: &TokenEndpoint, held: &watch::Sender<Held>) {
    loop {
        let (pause, has_failed) = {
            let Held { token, failure } = &*held.borrow();
            let until = |time: Instant| time.saturating_duration_since(Instant::now());
            match failure {
                None => (until(token.renew_at), false),
                Some(_) => ((until(token.expires_at) / 2).min(LONGEST_RETRY_PAUSE), true),
            }
        };
        tokio::time::sleep(pause.max(LEAST_PAUSE)).await;
        match endpoint.fetch().await {
            Ok(token) => _ = held.send_replace(Held { token, failure: None }),
            Err(NoToken { cause, .. }) => {
                if !has_failed {
                    tracing::warn!(cause, "the token for Kafka could not be renewed; trying again");
                }
                held.send_modify(|held| held.failure = Some(cause));
            }
        }
    }
}

fn no_token(cause: &str) -> Fault {
    let message = format!("Kafka needs a token, but spec.kafka.sasl.oauth.tokenUrl {cause}");
    Fault::new(Reason::KafkaAuthenticationFailed, message)
}
