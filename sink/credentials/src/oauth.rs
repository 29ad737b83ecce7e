//! Bearer tokens by OAuth 2's client credentials grant.

use std::time::{Duration, Instant};

use reqwest::{Certificate, Client, StatusCode};
use s3sink_api::spec::OAuth;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::http::{build, read_body, root_cause};

const MAX_ANSWER_BYTES: usize = 256 << 10;
/// For a server that does not say, and the most for one that does.
const LONGEST_LIFE_SECONDS: u64 = 3600;

pub struct TokenEndpoint {
    pub spec: OAuth,
    http: Client,
    secret: String,
}

/// Deliberately not `Debug`.
pub struct Token {
    pub text: String,
    /// Halfway to its expiry, which leaves the other half for outages of the endpoint.
    pub renew_at: Instant,
    pub expires_at: Instant,
}

pub struct NoToken {
    pub cause: String,
    /// The endpoint is down, and has refused nothing.
    pub may_pass: bool,
}

impl TokenEndpoint {
    /// The endpoint may have a public authority, or one of those of the server that takes its tokens.
    pub fn new(spec: &OAuth, secret: &str, authorities: Vec<Certificate>) -> Result<Self, String> {
        let builder = match spec.token_url.starts_with("https:") {
            true => Client::builder().tls_certs_merge(authorities),
            false => Client::builder().tls_certs_only([]),
        };
        Ok(Self { spec: spec.clone(), http: build(builder)?, secret: secret.into() })
    }

    /// A failure is phrased to follow the name of the field `tokenUrl`.
    pub async fn fetch(&self) -> Result<Token, NoToken> {
        let asked_at = Instant::now();
        let scope = self.spec.scope.as_deref().map(|scope| ("scope", scope));
        let form: Vec<_> = [("grant_type", "client_credentials")].into_iter().chain(scope).collect();
        let request =
            self.http.post(&self.spec.token_url).basic_auth(&self.spec.client_id, Some(&self.secret)).form(&form);
        let (status, body) = read_body(request, MAX_ANSWER_BYTES).await.map_err(|error| NoToken {
            cause: format!("cannot be reached ({}); check it and the network", root_cause(&error.without_url())),
            may_pass: true,
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        let is_word = |text: &&str| !text.is_empty() && text.bytes().all(|c| c.is_ascii_graphic());
        match (status, answer["access_token"].as_str().filter(is_word)) {
            (StatusCode::OK, Some(text)) => {
                let stated = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
                let life = Duration::from_secs(stated.unwrap_or(u64::MAX).min(LONGEST_LIFE_SECONDS));
                Ok(Token { text: text.into(), renew_at: asked_at + life / 2, expires_at: asked_at + life })
            }
            (StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                // The description is left out, since some servers quote the secret in it.
                let error = answer["error"].as_str().unwrap_or_default();
                Err(NoToken {
                    cause: format!("answers {status} {error:.50?}; check oauth.clientId, clientSecret and scope"),
                    may_pass: false,
                })
            }
            _ => Err(NoToken {
                cause: format!("answers {status} with no token; check it"),
                may_pass: status.is_server_error(),
            }),
        }
    }
}

/// Fetches a token when a request needs one.
pub struct TokenSource {
    endpoint: TokenEndpoint,
    held: Mutex<Option<Token>>,
}

impl TokenSource {
    pub fn new(endpoint: TokenEndpoint) -> Self {
        Self { endpoint, held: Mutex::default() }
    }

    pub fn spec(&self) -> &OAuth {
        &self.endpoint.spec
    }

    /// A failure is phrased to follow the name of the server that takes the token.
    pub async fn token(&self) -> Result<String, NoToken> {
        let mut held = self.held.lock().await;
        let token = match held.take().filter(|token| Instant::now() < token.renew_at) {
            Some(token) => token,
            None => self.endpoint.fetch().await.map_err(|failure| NoToken {
                cause: format!("needs a token, but oauth.tokenUrl {}", failure.cause),
                ..failure
            })?,
        };
        Ok(held.insert(token).text.clone())
    }

    /// The server has refused the token.
    pub async fn forget(&self) {
        *self.held.lock().await = None;
    }
}
