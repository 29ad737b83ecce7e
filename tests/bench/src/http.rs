//! JSON over HTTP, to the registry and to Kafka Connect.

use anyhow::{Result, ensure};
use reqwest::RequestBuilder;
use s3sink_tests::env::{block_on, http_client};
use s3sink_tests::wait;
use serde_json::Value;

pub fn get(url: &str) -> Result<Value> {
    send(http_client().get(url))
}

pub fn post(url: &str, body: &Value) -> Result<Value> {
    send(http_client().post(url).json(body))
}

pub fn delete(url: &str) -> Result<Value> {
    send(http_client().delete(url))
}

fn send(request: RequestBuilder) -> Result<Value> {
    block_on(async {
        let response = request.timeout(wait::LIMIT).send().await?;
        let (status, url) = (response.status(), response.url().clone());
        let text = response.text().await?;
        ensure!(status.is_success(), "{url} answered {status}: {text}");
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    })
}
