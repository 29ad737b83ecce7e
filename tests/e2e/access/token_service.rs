//! A stand-in for STS and the Pod Identity agent. It hands out real temporary keys of the lab's MinIO.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Router;
use axum::extract::{Query, State};
use axum::routing::{get, post};
use http::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use s3sink_tests::Launch;
use s3sink_tests::command::run;
use s3sink_tests::env::{block_on, lab_var, runtime, unique};
use serde_json::json;
use tempfile::TempDir;
use tokio::task::JoinHandle;

pub const POD_ROLE: &str = "arn:aws:iam::111122223333:role/pod";
pub const LAKE_ROLE: &str = "arn:aws:iam::444455556666:role/lake";
pub const AGENT_ROLE: &str = "arn:aws:iam::111122223333:role/agent";
pub const EXTERNAL_ID: &str = "shop-42";

#[derive(Clone, Debug)]
pub struct Grant {
    pub role: String,
    pub session_name: String,
    pub key_id: String,
    pub secret_key: String,
    pub session_token: String,
    pub expiry: Timestamp,
}

#[derive(Default)]
pub struct Books {
    pub grants: Vec<Grant>,
    /// The service account's tokens that are accepted.
    pub tokens: Vec<String>,
    /// The token with which the latest grant was asked for.
    pub last_token: String,
    pub lifetime_seconds: i64,
}

type Shared = Arc<Mutex<Books>>;

pub struct TokenService {
    pub books: Shared,
    endpoint: String,
    home: TempDir,
    server: JoinHandle<()>,
}

impl TokenService {
    pub fn start(lifetime_seconds: i64) -> Self {
        let books = Arc::new(Mutex::new(Books { lifetime_seconds, ..Books::default() }));
        let routes = Router::new().route("/", post(sts)).route("/agent", get(agent)).with_state(books.clone());
        let listener = block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let server = runtime().spawn(async { axum::serve(listener, routes).await.unwrap() });
        let service = Self { books, endpoint, home: TempDir::with_prefix("s3sink-token-").unwrap(), server };
        service.replace_token();
        service
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// As the kubelet does. The old token stays good for now.
    pub fn replace_token(&self) -> String {
        let (token, draft) = (unique("service-account-token"), self.home.path().join("draft"));
        self.books().tokens.push(token.clone());
        std::fs::write(&draft, &token).and_then(|()| std::fs::rename(draft, self.token_file())).unwrap();
        token
    }

    fn token_file(&self) -> String {
        self.home.path().join("token").display().to_string()
    }

    /// The environment that EKS gives a pod with a Pod Identity association.
    pub fn with_agent(&self, launch: Launch) -> Launch {
        (launch.env("AWS_ACCESS_KEY_ID", "").env("AWS_SECRET_ACCESS_KEY", ""))
            .env("AWS_ENDPOINT_URL_STS", &self.endpoint)
            .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/agent", self.endpoint))
            .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &self.token_file())
    }

    /// The environment of IRSA. `other` comes next in the SDK's chain, and would be the identity to fall back on.
    pub fn with_web_identity(&self, launch: Launch, other: &Self) -> Launch {
        (other.with_agent(launch).env("AWS_ENDPOINT_URL_STS", &self.endpoint))
            .env("AWS_WEB_IDENTITY_TOKEN_FILE", &self.token_file())
            .env("AWS_ROLE_ARN", POD_ROLE)
    }
}

impl Drop for TokenService {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Books {
    pub fn grant_of(&self, key_id: &str) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.key_id == key_id)
    }

    pub fn signer_of(&self, headers: &HeaderMap) -> Option<&Grant> {
        let (_, credential) = headers.get("authorization")?.to_str().ok()?.split_once("Credential=")?;
        self.grant_of(credential.split('/').next()?)
    }
}

async fn sts(State(books): State<Shared>, headers: HeaderMap, form: String) -> (StatusCode, String) {
    let Query(form) = Query::<BTreeMap<String, String>>::try_from_uri(&format!("/?{form}").parse().unwrap()).unwrap();
    let (action, role) = (&form["Action"], &form["RoleArn"]);
    let refusal = if action == "AssumeRoleWithWebIdentity" {
        let is_trusted = role == POD_ROLE && accept(&books, &form["WebIdentityToken"]);
        (!is_trusted).then_some("InvalidIdentityToken")
    } else {
        let has_signer = books.lock().unwrap().signer_of(&headers).is_some_and(|grant| grant.role != LAKE_ROLE);
        let has_external_id = form.get("ExternalId").is_some_and(|id| id == EXTERNAL_ID);
        (!(role == LAKE_ROLE && has_signer && has_external_id)).then_some("AccessDenied")
    };
    if let Some(code) = refusal {
        // Pod Identity tags its sessions, and the tags pass on to a role that is assumed.
        let is_tagged = books.lock().unwrap().signer_of(&headers).is_some_and(|grant| grant.role == AGENT_ROLE);
        let denial = if is_tagged { " is not authorized to perform: sts:TagSession on resource: a" } else { "" };
        let message = format!("{}{denial}", unique("varying"));
        let error = format!("<Error><Type>Sender</Type><Code>{code}</Code><Message>{message}</Message></Error>");
        return (StatusCode::FORBIDDEN, format!("<ErrorResponse>{error}</ErrorResponse>"));
    }
    let Grant { key_id, secret_key, session_token, expiry, .. } = grant(&books, role, &form["RoleSessionName"]).await;
    let keys = format!(
        "<Credentials><AccessKeyId>{key_id}</AccessKeyId><SecretAccessKey>{secret_key}</SecretAccessKey>\
         <SessionToken>{session_token}</SessionToken><Expiration>{expiry}</Expiration></Credentials>"
    );
    (StatusCode::OK, format!("<{action}Response><{action}Result>{keys}</{action}Result></{action}Response>"))
}

async fn agent(State(books): State<Shared>, headers: HeaderMap) -> (StatusCode, String) {
    if !accept(&books, headers["authorization"].to_str().unwrap()) {
        return (StatusCode::BAD_REQUEST, unique("varying"));
    }
    let grant = grant(&books, AGENT_ROLE, &unique("eks")).await;
    let keys = json!({
        "AccessKeyId": grant.key_id, "SecretAccessKey": grant.secret_key,
        "Token": grant.session_token, "Expiration": grant.expiry,
    });
    (StatusCode::OK, keys.to_string())
}

fn accept(books: &Shared, token: &str) -> bool {
    let mut books = books.lock().unwrap();
    books.last_token = token.to_owned();
    books.tokens.iter().any(|known| known == token)
}

async fn grant(books: &Shared, role: &str, session_name: &str) -> Grant {
    let ask_minio = || {
        let user = format!("{}:{}", lab_var("AWS_ACCESS_KEY_ID"), lab_var("AWS_SECRET_ACCESS_KEY"));
        let (form, url) = ("Action=AssumeRole&Version=2011-06-15", lab_var("AWS_ENDPOINT_URL"));
        run(&["curl", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:sts", "--user", &user, "--data", form, &url])
    };
    let answer = tokio::task::spawn_blocking(ask_minio).await.unwrap();
    let element = |name: &str| answer.split_once(&format!("<{name}>")).unwrap().1.split('<').next().unwrap().to_owned();
    let mut books = books.lock().unwrap();
    let grant = Grant {
        role: role.to_owned(),
        session_name: session_name.to_owned(),
        key_id: element("AccessKeyId"),
        secret_key: element("SecretAccessKey"),
        session_token: element("SessionToken"),
        expiry: Timestamp::now() + SignedDuration::from_secs(books.lifetime_seconds),
    };
    books.grants.push(grant.clone());
    grant
}
