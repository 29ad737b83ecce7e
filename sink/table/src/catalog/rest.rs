//! The client of a REST catalog. It repeats no change, since only a new look at the table says what is still to do.

use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, Method, StatusCode, Url};
use s3sink_api::report::Reason;
use s3sink_api::{S3Sink, spec};
use s3sink_credentials::http::{read_body, root_cause};
use s3sink_credentials::{Secrets, Server};
use s3sink_ledger::Fault;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::Catalog;
use super::login::Login;
use crate::metadata::Metadata;

const TIMEOUT: Duration = Duration::from_secs(60);
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const NOT_A_CATALOG: &str = "answers, but not as an Iceberg REST catalog; check spec.iceberg.catalog.url";

#[derive(Clone, Copy)]
pub enum Outcome {
    Ok,
    Conflict,
    Failed,
}

impl Outcome {
    pub const ALL: [Self; 3] = [Self::Ok, Self::Conflict, Self::Failed];

    pub fn label(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Conflict => "conflict",
            Self::Failed => "failed",
        }
    }
}

pub struct RestCatalog {
    client: Client,
    url: String,
    warehouse: Option<String>,
    login: Login,
    paths: OnceCell<Paths>,
    most_bytes: usize,
    count: Box<dyn Fn(Outcome) + Send + Sync>,
}

/// As the catalog's configuration gives them, ready for a URL.
struct Paths {
    namespaces: String,
    separator: String,
}

struct Answer {
    status: StatusCode,
    body: Vec<u8>,
    secret: Option<String>,
}

impl RestCatalog {
    /// Sends nothing yet. An answer may have `most_bytes`.
    pub async fn new(
        sink: &S3Sink,
        catalog: &spec::Catalog,
        secrets: &Secrets,
        most_bytes: usize,
        count: impl Fn(Outcome) + Send + Sync + 'static,
    ) -> Result<Self, Fault> {
        let url = Url::parse(&catalog.url).map_err(|cause| {
            Fault::new(Reason::CatalogRefused, format!("spec.iceberg.catalog.url is not a URL: {cause}"))
        })?;
        let server = Server { field: "spec.iceberg.catalog", url: &url, tls: catalog.tls.as_ref(), secrets };
        Ok(Self {
            client: server.client()?,
            login: Login::new(sink, catalog, &server).await?,
            url: catalog.url.trim_end_matches('/').into(),
            warehouse: catalog.warehouse.clone(),
            paths: OnceCell::new(),
            most_bytes,
            count: Box::new(count),
        })
    }

    async fn paths(&self) -> Result<&Paths, Fault> {
        self.paths.get_or_try_init(|| self.ask_for_paths()).await
    }

    /// Another `uri` in the answer is ignored, since it could lead the login elsewhere.
    async fn ask_for_paths(&self) -> Result<Paths, Fault> {
        let query = self.warehouse.as_ref().map_or(String::new(), |name| format!("?warehouse={}", escape(name)));
        let answer = self.send(&format!("config{query}"), None).await?;
        if !answer.status.is_success() {
            return Err(self.refusal(&answer, "to give its configuration", "check its url and its warehouse"));
        }
        let config = serde_json::from_slice(&answer.body).ok().filter(Value::is_object);
        let config = config.ok_or_else(|| self.fault(Reason::CatalogRefused, NOT_A_CATALOG))?;
        let setting = |name: &str| ["overrides", "defaults"].into_iter().find_map(|kind| config[kind][name].as_str());
        let prefix = setting("prefix").map(|prefix| prefix.trim_matches('/')).filter(|prefix| !prefix.is_empty());
        Ok(Paths {
            namespaces: prefix.map_or("namespaces".into(), |prefix| format!("{prefix}/namespaces")),
            separator: setting("namespace-separator").unwrap_or("%1F").into(),
        })
    }

    async fn tables_path(&self, name: &[String]) -> Result<String, Fault> {
        let Paths { namespaces, separator } = self.paths().await?;
        let levels = Vec::from_iter(name[..name.len() - 1].iter().map(|level| escape(level)));
        Ok(format!("{namespaces}/{}/tables", levels.join(separator)))
    }

    async fn table_path(&self, name: &[String]) -> Result<String, Fault> {
        Ok(format!("{}/{}", self.tables_path(name).await?, escape(&name[name.len() - 1])))
    }

    /// A POST if there is a body.
    async fn send(&self, path: &str, body: Option<&Value>) -> Result<Answer, Fault> {
        let mut answer = self.send_once(path, body).await;
        // Some catalogs say 419 for a token that has expired.
        if let (Login::OAuth(source), Ok(401 | 419)) = (&self.login, answer.as_ref().map(|it| it.status.as_u16())) {
            source.forget().await;
            answer = self.send_once(path, body).await;
        }
        (self.count)(match answer.as_ref().map(|answer| answer.status.as_u16()) {
            Ok(200..300 | 404) => Outcome::Ok,
            Ok(409) => Outcome::Conflict,
            _ => Outcome::Failed,
        });
        answer
    }

    async fn send_once(&self, path: &str, body: Option<&Value>) -> Result<Answer, Fault> {
        let url = Url::parse(&format!("{}/v1/{path}", self.url));
        let url = url.map_err(|_| self.fault(Reason::CatalogRefused, NOT_A_CATALOG))?;
        let (method, body) = body.map_or((Method::GET, String::new()), |body| (Method::POST, body.to_string()));
        let request = self.client.request(method.clone(), url.clone()).timeout(TIMEOUT);
        let request = request.header("Accept", "application/json").header("Content-Type", "application/json");
        let logged_in = self.login.apply(request, (&method, &url, body.as_bytes())).await;
        let (request, secret) = logged_in.map_err(|(reason, cause)| self.fault(reason, &cause))?;
        let request = if method == Method::POST { request.body(body) } else { request };
        let (status, body) = read_body(request, self.most_bytes).await.map_err(|error| {
            let cause = root_cause(&error.without_url());
            self.fault(
                Reason::CatalogUnavailable,
                &format!("cannot be reached ({cause}); check its url, its tls and the network"),
            )
        })?;
        if body.len() > self.most_bytes {
            let what = format!(
                "describes a table in more than {} MiB; expire its snapshots, or give the workers more memory",
                self.most_bytes >> 20
            );
            return Err(self.fault(Reason::TableUnusable, &what));
        }
        Ok(Answer { status, body, secret })
    }

    fn metadata(&self, answer: &Answer, name: &[String]) -> Result<Metadata, Fault> {
        #[derive(Deserialize)]
        struct Loaded {
            metadata: Metadata,
        }
        let Loaded { mut metadata } = serde_json::from_slice(&answer.body).map_err(|error| {
            // The error's own text could quote credentials that the catalog vends.
            let what = format!(
                "describes {} in a way that cannot be read, at byte {}; it must be a table of format 2",
                name.join("."),
                error.column()
            );
            self.fault(Reason::TableUnusable, &what)
        })?;
        metadata.json_bytes = answer.body.len();
        Ok(metadata)
    }

    fn refusal(&self, answer: &Answer, action: &str, fix: &str) -> Fault {
        let (status, error) = (answer.status, answer.error());
        let mut said = error["message"].as_str().unwrap_or_default().to_owned();
        if let Some(secret) = &answer.secret {
            said = said.replace(secret, "...");
        }
        let said = if said.is_empty() { said } else { format!(": {:?}", said.chars().take(300).collect::<String>()) };
        let (reason, what) = match status.as_u16() {
            // Its words could repeat a part of the login.
            401 | 403 | 419 => (Reason::CatalogRefused, format!("refuses {action} ({status}); {}", self.login.fix())),
            408 | 429 | 500.. => {
                (Reason::CatalogUnavailable, format!("fails {action} ({status}{said}); the sink waits for it"))
            }
            _ => (Reason::CatalogRefused, format!("refuses {action} ({status}{said}); {fix}")),
        };
        self.fault(reason, &what)
    }

    fn fault(&self, reason: Reason, what: &str) -> Fault {
        Fault::new(reason, format!("the catalog at {} {what}", self.url))
    }

    async fn create_namespace(&self, levels: &[String]) -> Result<(), Fault> {
        for depth in 1..=levels.len() {
            let request = json!({"namespace": levels[..depth], "properties": {}});
            let answer = self.send(&self.paths().await?.namespaces, Some(&request)).await?;
            // The right to make an outer level is not needed if that exists.
            if depth == levels.len() && !answer.status.is_success() && answer.status != StatusCode::CONFLICT {
                return Err(self.refusal(
                    &answer,
                    &format!("to make the namespace {}", levels.join(".")),
                    "make it yourself",
                ));
            }
        }
        Ok(())
    }
}

impl Catalog for RestCatalog {
    async fn load(&self, name: &[String]) -> Result<Option<Metadata>, Fault> {
        let answer = self.send(&self.table_path(name).await?, None).await?;
        match answer.status {
            StatusCode::OK => self.metadata(&answer, name).map(Some),
            // A proxy's own 404 says nothing of the table.
            StatusCode::NOT_FOUND if answer.error().is_object() => Ok(None),
            _ => Err(self.refusal(&answer, &format!("to load {}", name.join(".")), "check spec.iceberg")),
        }
    }

    async fn create(&self, name: &[String], request: &Value) -> Result<(), Fault> {
        let path = self.tables_path(name).await?;
        let mut answer = self.send(&path, Some(request)).await?;
        if answer.status == StatusCode::NOT_FOUND {
            self.create_namespace(&name[..name.len() - 1]).await?;
            answer = self.send(&path, Some(request)).await?;
        }
        match answer.status {
            status if status.is_success() || status == StatusCode::CONFLICT => Ok(()),
            _ => Err(self.refusal(
                &answer,
                &format!("to make {}", name.join(".")),
                "check spec.iceberg, or make the table yourself",
            )),
        }
    }

    async fn commit(&self, name: &[String], request: &Value) -> Result<Option<Metadata>, Fault> {
        let answer = self.send(&self.table_path(name).await?, Some(request)).await?;
        match answer.status {
            StatusCode::OK => self.metadata(&answer, name).map(Some),
            StatusCode::CONFLICT => Ok(None),
            // So older catalogs answer after a commit to another branch.
            StatusCode::BAD_REQUEST
                if answer.error()["message"].to_string().contains("older than last sequence number") =>
            {
                Ok(None)
            }
            _ => Err(self.refusal(&answer, &format!("to change {}", name.join(".")), "see the catalog's log")),
        }
    }
}

impl Answer {
    /// Null if it is not one in Iceberg's form.
    fn error(&self) -> Value {
        serde_json::from_slice::<Value>(&self.body).unwrap_or_default()["error"].clone()
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}
