//! Requests to a registry: TLS, the login, the limit on what is read, and the words for each failure.

use reqwest::{RequestBuilder, StatusCode, Url};
use s3sink_api::report::Reason;
use s3sink_api::spec::{RegistryKind, SchemaRegistry};
use s3sink_credentials::http::{read_body, root_cause};
use s3sink_credentials::oauth::TokenSource;
use s3sink_credentials::{Secrets, Server};
use s3sink_format::DecodeError;
use s3sink_ledger::Fault;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::signature::{AwsIdentity, signed_headers};

/// For a schema together with all that it refers to.
const MAX_DOCUMENT_BYTES: usize = 3 << 20;
const NOT_A_REGISTRY: &str = "answers, but not as a registry; check its url and its type";

pub struct Http {
    client: reqwest::Client,
    base: Url,
    login: Login,
}

enum Login {
    None,
    Basic { user: String, password: String },
    Token(String),
    OAuth(Box<TokenSource>),
    Aws { identity: AwsIdentity, region: String },
}

/// The requests for one schema, which share a limit.
pub struct Session<'a> {
    http: &'a Http,
    room: usize,
}

pub struct Answer<'a> {
    http: &'a Http,
    pub status: StatusCode,
    body: Vec<u8>,
}

impl Http {
    pub fn new(registry: &SchemaRegistry, secrets: &Secrets, identity: AwsIdentity) -> Result<Self, Fault> {
        let base = Url::parse(&registry.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base
            .ok_or_else(|| Fault::new(Reason::RegistryUnavailable, "the registry's URL is not an http or https URL"))?;
        let server = Server { field: "spec.input.schemaRegistry", url: &base, tls: registry.tls.as_ref(), secrets };
        let login = if let Some(auth) = &registry.basic_auth {
            let user = auth.username_from.as_ref().map_or(Ok(&*auth.username), |secret| secrets.word(secret))?;
            Login::Basic { user: user.into(), password: secrets.text(&auth.password)?.into() }
        } else if let Some(token) = &registry.token {
            Login::Token(secrets.word(token)?.into())
        } else if let Some(oauth) = &registry.oauth {
            Login::OAuth(server.tokens(oauth)?.into())
        } else if registry.kind == Some(RegistryKind::Glue) {
            Login::Aws { identity, region: registry.glue_region().unwrap_or_default().into() }
        } else {
            Login::None
        };
        Ok(Self { client: server.client()?, base, login })
    }

    pub fn session(&self) -> Session<'_> {
        Session { http: self, room: MAX_DOCUMENT_BYTES }
    }

    fn unavailable(&self, what: &str) -> DecodeError {
        // The origin leaves out any password in the URL.
        let message = format!("the schema registry at {} {what}", self.base.origin().ascii_serialization());
        DecodeError::Wait(Some(Fault::new(Reason::RegistryUnavailable, message)))
    }
}

/// With the headers by which Confluent Cloud finds the cluster and the identity pool.
async fn authorize(source: &TokenSource, mut request: RequestBuilder) -> Result<RequestBuilder, String> {
    for (name, header) in [("logicalCluster", "target-sr-cluster"), ("identityPoolId", "Confluent-Identity-Pool-Id")] {
        if let Some(value) = source.spec().extensions.get(name) {
            request = request.header(header, value);
        }
    }
    Ok(request.bearer_auth(source.token().await.map_err(|failure| failure.cause)?))
}

impl<'a> Session<'a> {
    pub async fn get(&mut self, path: &[impl AsRef<str>], query: &[(&str, &str)]) -> Result<Answer<'a>, DecodeError> {
        let http = self.http;
        let mut url = http.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        let request = http
            .client
            .get(url)
            .header("Accept", "application/vnd.schemaregistry.v1+json, application/json, */*;q=0.5");
        let request = match &http.login {
            Login::Basic { user, password } => request.basic_auth(user, Some(password)),
            Login::Token(token) => request.bearer_auth(token),
            Login::OAuth(source) => authorize(source, request).await.map_err(|cause| http.unavailable(&cause))?,
            Login::None | Login::Aws { .. } => request,
        };
        let answer = self.send(request).await?;
        if let (Login::OAuth(source), StatusCode::UNAUTHORIZED) = (&http.login, answer.status) {
            source.forget().await;
        }
        Ok(answer)
    }

    /// An action of an AWS service.
    pub async fn call(&mut self, target: &str, input: &Value) -> Result<Answer<'a>, DecodeError> {
        let (http, body) = (self.http, input.to_string());
        let mut request = http.client.post(http.base.clone());
        if let Login::Aws { identity, region } = &http.login {
            let keys = identity().map_err(|cause| http.unavailable(&format!("needs AWS credentials, but {cause}")))?;
            for (name, value) in
                signed_headers(&keys, region, &http.base, target, body.as_bytes(), jiff::Timestamp::now())
            {
                request = request.header(name, value);
            }
        }
        self.send(request.body(body)).await
    }

    async fn send(&mut self, request: RequestBuilder) -> Result<Answer<'a>, DecodeError> {
        let (status, body) = read_body(request, self.room).await.map_err(|error| {
            let cause = root_cause(&error.without_url());
            self.http.unavailable(&format!("cannot be reached ({cause}); check its url, its tls and the network"))
        })?;
        if status == StatusCode::OK {
            // A proxy's login page, or the registry's own web console.
            if body.trim_ascii_start().starts_with(b"<") {
                return Err(self.http.unavailable(NOT_A_REGISTRY));
            }
            let too_large =
                || DecodeError::Unusable(format!("names a schema of more than {} MiB", MAX_DOCUMENT_BYTES >> 20));
            self.room = self.room.checked_sub(body.len()).ok_or_else(too_large)?;
        }
        Ok(Answer { http: self.http, status, body })
    }
}

impl Answer<'_> {
    /// Of an error's JSON. Null if there is none.
    pub fn member(&self, name: &str) -> Value {
        serde_json::from_slice::<Value>(&self.body).unwrap_or_default()[name].clone()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        serde_json::from_slice(self.success()?).map_err(|_| self.unavailable(NOT_A_REGISTRY))
    }

    pub fn text(&self) -> Result<String, DecodeError> {
        Ok(String::from_utf8_lossy(self.success()?).into())
    }

    pub fn unavailable(&self, what: &str) -> DecodeError {
        self.http.unavailable(what)
    }

    fn success(&self) -> Result<&[u8], DecodeError> {
        let fix = match (self.status, &self.http.login) {
            (StatusCode::OK, _) => return Ok(&self.body),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, login) => match login {
                Login::Token(_) => "check token, and that it may read schemas",
                Login::OAuth(_) => "check oauth, and that its client may read schemas",
                Login::Basic { .. } => "check basicAuth, and that its user may read schemas",
                Login::None | Login::Aws { .. } => "check basicAuth, token or oauth, of which it needs one",
            },
            (status, _) if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                "the sink waits for it"
            }
            _ => "check its url",
        };
        Err(self.unavailable(&format!("answers {}; {fix}", self.status)))
    }
}
