//! The registry's bearer token, which is fetched when a request needs it.

use std::time::Instant;

use reqwest::RequestBuilder;
use s3sink_credentials::oauth::{Token, TokenEndpoint};
use tokio::sync::Mutex;

pub struct TokenSource {
    endpoint: TokenEndpoint,
    held: Mutex<Option<Token>>,
}

impl TokenSource {
    pub fn new(endpoint: TokenEndpoint) -> Self {
        Self { endpoint, held: Mutex::default() }
    }

    /// A failure is phrased to follow the registry's name.
    pub async fn authorize(&self, mut request: RequestBuilder) -> Result<RequestBuilder, String> {
        for (name, header) in
            [("logicalCluster", "target-sr-cluster"), ("identityPoolId", "Confluent-Identity-Pool-Id")]
        {
            if let Some(value) = self.endpoint.spec.extensions.get(name) {
                request = request.header(header, value);
            }
        }
        let mut held = self.held.lock().await;
        let token = match held.take().filter(|token| Instant::now() < token.renew_at) {
            Some(token) => token,
            None => {
                self.endpoint.fetch().await.map_err(|cause| format!("needs a token, but oauth.tokenUrl {cause}"))?
            }
        };
        Ok(request.bearer_auth(&held.insert(token).text))
    }

    /// The registry has refused the token.
    pub async fn forget(&self) {
        *self.held.lock().await = None;
    }
}
