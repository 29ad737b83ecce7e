//! Where the lab is, and what all tests in a process share.

use std::path::PathBuf;
use std::sync::LazyLock;

use tokio::runtime::Runtime;

/// A variable that the lab sets.
pub fn lab_var(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set: run this under `tests/lab/lab run`"))
}

pub fn kafka_bootstrap() -> String {
    lab_var("KAFKA_BOOTSTRAP")
}

/// The path of one of the product's binaries.
pub fn binary(name: &str) -> PathBuf {
    let path = PathBuf::from(lab_var("S3SINK_BIN_DIR")).join(name);
    assert!(path.exists(), "{} is missing: build it first", path.display());
    path
}

/// A name that no other test or run uses, fit for a topic, a bucket or a Kubernetes object.
pub fn unique(label: &str) -> String {
    format!("{label}-{:08x}", fastrand::u32(..))
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("start the Tokio runtime"));
    &RUNTIME
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    runtime().block_on(future)
}

/// A client that ignores proxy variables, so that test traffic stays in the lab.
pub fn http_client() -> &'static reqwest::Client {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        builder.build().expect("build the HTTP client")
    });
    &CLIENT
}

/// The status code and body of a GET.
pub fn http_get(url: &str) -> Result<(u16, String), String> {
    block_on(async {
        let response = http_client().get(url).timeout(std::time::Duration::from_secs(20)).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
    .map_err(|error: reqwest::Error| format!("GET {url}: {error:?}"))
}
