//! HTTP for requests that carry a secret.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, ClientBuilder, RequestBuilder, StatusCode, redirect};

const TIMEOUT: Duration = Duration::from_secs(15);

pub fn build(builder: ClientBuilder) -> Result<Client, String> {
    // A redirect could lead the secret to another host.
    builder.timeout(TIMEOUT).redirect(redirect::Policy::none()).build().map_err(|error| root_cause(&error))
}

/// Stops reading soon after `limit` bytes.
pub async fn read_body(request: RequestBuilder, limit: usize) -> reqwest::Result<(StatusCode, Vec<u8>)> {
    let (mut response, mut body) = (request.send().await?, Vec::new());
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok((response.status(), body))
}

/// The innermost cause is the one that says something.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
