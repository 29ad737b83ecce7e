//! The tokens of OAUTHBEARER, and how librdkafka's clients get them.
//!
//! They are handed over unasked, because the `rdkafka` crate's callback cannot give SASL extensions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rdkafka::client::Client;
use s3sink_ledger::Fault;

use super::KafkaContext;
use super::msk::MskSigner;
use super::oauth::IssuedTokens;
use crate::native;
use crate::thread::spawn;

const HAND_OVER_EVERY: Duration = Duration::from_secs(1);

/// Deliberately not `Debug`.
pub struct BearerToken {
    pub text: String,
    pub expiry: SystemTime,
}

pub struct Bearer {
    pub source: TokenSource,
    pub extensions: BTreeMap<String, String>,
}

pub enum TokenSource {
    Msk(MskSigner),
    OAuth(IssuedTokens),
}

impl Bearer {
    /// Never waits.
    pub fn token(&self) -> Result<BearerToken, Fault> {
        match &self.source {
            TokenSource::Msk(signer) => signer.token(),
            TokenSource::OAuth(tokens) => tokens.token(),
        }
    }
}

/// Gives the client its first token, and each later one for as long as its owner lives.
pub fn keep_logged_in<T: Send + Sync + 'static>(owner: &Arc<T>, client_of: fn(&T) -> &Client<KafkaContext>) {
    let mut last_expiry = SystemTime::UNIX_EPOCH;
    let mut hand_over = move |owner: &T| {
        let client = client_of(owner);
        let bearer = client.context().connection.bearer.as_ref()?;
        // MSK's token differs every second, and each new one wakes the client's threads.
        let is_due = |token: &BearerToken| {
            let left = |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
            left(last_expiry) * 2 < left(token.expiry)
        };
        if let Some(token) = bearer.token().ok().filter(is_due) {
            if let Err(code) = native::set_token(client, &token.text, token.expiry, &bearer.extensions) {
                tracing::warn!(%code, "the Kafka client does not take this token");
            }
            last_expiry = token.expiry;
        }
        Some(())
    };
    if hand_over(owner).is_some() {
        let owner = Arc::downgrade(owner);
        spawn("kafka-token", move || {
            while owner.upgrade().and_then(|owner| hand_over(&owner)).is_some() {
                std::thread::sleep(HAND_OVER_EVERY);
            }
        });
    }
}
