//! An Iceberg REST catalog, and its tables as other engines see them.

mod lake;
mod proxy;
mod table;

use std::sync::{Arc, LazyLock, OnceLock};

use http::Method;
use serde_json::{Value, json};

use self::lake::Lake;
pub use self::proxy::{Call, CatalogProxy, Exchange, Verdict};
pub use self::table::{DataFile, Reader, Scan, Table, Tally};
use crate::command::run;
use crate::env::{block_on, http_client, lab_var};
use crate::{Bucket, Store, wait};

/// Clones share one Python process, which starts at the first read and starts Spark when that is first needed.
#[derive(Clone)]
pub struct Catalog {
    pub url: String,
    store: Store,
    lake: Arc<OnceLock<Lake>>,
}

impl Catalog {
    /// The lab's own, on its MinIO. The first call starts it.
    pub fn shared() -> Self {
        static SHARED: LazyLock<Catalog> =
            LazyLock::new(|| Catalog::at(run(&[&lab_var("S3SINK_LAB"), "shared-catalog"]).trim(), Store::minio()));
        SHARED.clone()
    }

    /// One that is running, such as a [`crate::servers::Server::catalog`].
    pub fn at(url: &str, store: Store) -> Self {
        Self { url: url.to_owned(), store, lake: Arc::default() }
    }

    /// A handle that makes nothing. The lab's catalogs take the first level of a namespace for the bucket's name.
    pub fn table(&self, bucket: &Bucket, name: &str) -> Table {
        Table { name: format!("{}.{name}", bucket.name), bucket: bucket.clone(), catalog: self.clone() }
    }

    /// The status code and body of a request for `/v1/<path>`. A null body is left out, and an empty one is null.
    pub fn try_request(&self, method: Method, path: &str, body: &Value) -> Result<(u16, Value), String> {
        let request = http_client().request(method, format!("{}/v1/{path}", self.url)).timeout(wait::LIMIT);
        let request = if body.is_null() { request } else { request.json(body) };
        let (status, text) = exchange(request)?;
        Ok((status, serde_json::from_str(&text).unwrap_or_default()))
    }

    /// The same, which must succeed.
    #[track_caller]
    pub fn request(&self, method: Method, path: &str, body: &Value) -> Value {
        match self.try_request(method, path, body) {
            Ok((200..300, reply)) => reply,
            other => panic!("the catalog answered {path} with {other:?}"),
        }
    }

    /// Runs a statement in Spark, and gives its rows.
    pub fn try_sql(&self, statement: &str) -> Result<Value, String> {
        self.ask("sql", &json!({"statement": statement}))
    }

    /// Calls a method of `Lake` in `tests/python/lake.py`.
    fn ask(&self, method: &str, arguments: &Value) -> Result<Value, String> {
        self.lake.get_or_init(|| Lake::start(&self.url, &self.store)).ask(method, arguments)
    }
}

fn exchange(request: reqwest::RequestBuilder) -> Result<(u16, String), String> {
    let outcome: reqwest::Result<_> = block_on(async {
        let response = request.send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    });
    outcome.map_err(|error| format!("{error:?}"))
}
