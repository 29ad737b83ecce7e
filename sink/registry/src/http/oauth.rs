//! Bearer tokens by OAuth 2's client credentials grant.

use std::time::{Duration, Instant};

use reqwest::{RequestBuilder, StatusCode};
use s3sink_api::spec::OAuth;
use serde_json::Value;
use tokio::sync::Mutex;

use super::{read_body, root_cause};

const MAX_ANSWER_BYTES: usize = 256 << 10;
/// For a server that does not say, and the most for one that does.
const LONGEST_LIFE_SECONDS: u64 = 3600;

pub struct TokenSource {
    http: reqwest::Client,
    spec: OAuth,
    secret: String,
    /// With the time from which it is renewed.
    held: Mutex<Option<(String, Instant)>>,
}

impl TokenSource {
    pub fn new(http: reqwest::Client, spec: &OAuth, secret: &str) -> Self {
        Self { http, spec: spec.clone(), secret: secret.into(), held: Mutex::default() }
    }

    /// A failure is phrased to follow the registry's name.
    pub async fn authorize(&self, mut request: RequestBuilder) -> Result<RequestBuilder, String> {
        for (name, header) in
            [("logicalCluster", "target-sr-cluster"), ("identityPoolId", "Confluent-Identity-Pool-Id")]
        {
            if let Some(value) = self.spec.extensions.get(name) {
                request = request.header(header, value);
            }
        }
        let mut held = self.held.lock().await;
        let (token, _) = match held.take().filter(|(_, renew_at)| Instant::now() < *renew_at) {
            Some(token) => held.insert(token),
            None => {
                held.insert(self.fetch().await.map_err(|cause| format!("needs a token, but oauth.tokenUrl {cause}"))?)
            }
        };
        Ok(request.bearer_auth(token))
    }

    /// The registry has refused the token.
    pub async fn forget(&self) {
        *self.held.lock().await = None;
    }

    async fn fetch(&self) -> Result<(String, Instant), String> {
        let asked_at = Instant::now();
        let scope = self.spec.scope.as_deref().map(|scope| ("scope", scope));
        let form: Vec<_> = [("grant_type", "client_credentials")].into_iter().chain(scope).collect();
        let request =
            self.http.post(&self.spec.token_url).basic_auth(&self.spec.client_id, Some(&self.secret)).form(&form);
        let (status, body) = read_body(request, MAX_ANSWER_BYTES).await.map_err(|error| {
            format!("cannot be reached ({}); check it and the network", root_cause(&error.without_url()))
        })?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        match (status, answer["access_token"].as_str()) {
            (StatusCode::OK, Some(token)) => {
                let stated = answer["expires_in"].as_u64().or_else(|| answer["expires_in"].as_str()?.parse().ok());
                let life = Duration::from_secs(stated.unwrap_or(u64::MAX).min(LONGEST_LIFE_SECONDS));
                Ok((token.into(), asked_at + life / 2))
            }
            (StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                // The description is left out, since some servers quote the secret in it.
                let error = answer["error"].as_str().unwrap_or_default();
                Err(format!("answers {status} {error:.50?}; check oauth.clientId, clientSecret and scope"))
            }
            _ => Err(format!("answers {status} with no token; check it")),
        }
    }
}
