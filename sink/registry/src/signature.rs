//! AWS Signature Version 4 for Glue's requests. The SDK's signer is not used, since the plugin links none of the SDK.

use std::sync::Arc;

use aws_lc_rs::{digest, hmac};
use jiff::Timestamp;
use reqwest::Url;

pub struct AwsKeys {
    pub id: String,
    pub secret: String,
    pub session_token: Option<String>,
}

/// Gives the keys of the moment without waiting, or else the cause and the fix.
pub type AwsIdentity = Arc<dyn Fn() -> Result<AwsKeys, String> + Send + Sync>;

pub fn from_environment() -> AwsIdentity {
    Arc::new(|| {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (id, secret) = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")).ok_or(
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are not set; `aws configure export-credentials --format env` prints them",
        )?;
        Ok(AwsKeys { id, secret, session_token: variable("AWS_SESSION_TOKEN") })
    })
}

/// The headers of a POST to `url`, whose path needs no escaping, that calls the action `target`.
pub fn signed_headers(
    keys: &AwsKeys,
    region: &str,
    url: &Url,
    target: &str,
    body: &[u8],
    now: Timestamp,
) -> Vec<(&'static str, String)> {
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    // In the order of their names.
    let mut headers = vec![
        ("content-type", "application/x-amz-json-1.1".to_owned()),
        ("host", format!("{}{port}", url.host_str().unwrap_or_default())),
        ("x-amz-date", time.clone()),
    ];
    headers.extend(keys.session_token.clone().map(|token| ("x-amz-security-token", token)));
    headers.push(("x-amz-target", target.to_owned()));

    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let names = headers.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(";");
    let request = format!("POST\n{}\n\n{lines}\n{names}\n{}", url.path(), sha256(body));
    let scope = format!("{}/{region}/glue/aws4_request", &time[..8]);
    let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(request.as_bytes()));
    let signature =
        scope.split('/').chain([to_sign.as_str()]).fold(format!("AWS4{}", keys.secret).into_bytes(), |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
    let authorization = format!(
        "AWS4-HMAC-SHA256 Credential={}/{scope}, SignedHeaders={names}, Signature={}",
        keys.id,
        hex(&signature)
    );
    headers.push(("authorization", authorization));
    headers
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use aws_credential_types::Credentials;
    use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
    use aws_sigv4::sign::v4::SigningParams;

    use super::*;

    #[test]
    fn the_signature_is_that_of_the_sdk() {
        for (url, token) in
            [("https://glue.eu-west-1.amazonaws.com", None), ("http://127.0.0.1:5000/glue", Some("to/ken="))]
        {
            let (url, now) = (Url::parse(url).unwrap(), Timestamp::from_second(1_700_000_000).unwrap());
            let keys = AwsKeys { id: "AKID".into(), secret: "s+cr/t".into(), session_token: token.map(String::from) };
            let ours = signed_headers(&keys, "eu-west-1", &url, "AWSGlue.GetSchemaVersion", b"{}", now);

            let identity = Credentials::new("AKID", "s+cr/t", keys.session_token, None, "test").into();
            let parameters = SigningParams::builder().identity(&identity).region("eu-west-1").name("glue");
            let parameters = parameters
                .time(UNIX_EPOCH + now.as_duration().unsigned_abs())
                .settings(SigningSettings::default())
                .build()
                .unwrap()
                .into();
            let given = ours.iter().filter(|(name, _)| matches!(*name, "content-type" | "x-amz-target"));
            let given = given.map(|(name, value)| (*name, value.as_str()));
            let request = SignableRequest::new("POST", url.as_str(), given, SignableBody::Bytes(b"{}")).unwrap();
            let (theirs, _) = sign(request, &parameters).unwrap().into_parts();
            assert_eq!(theirs.headers().count(), ours.len() - 3);
            theirs.headers().for_each(|(name, value)| assert!(ours.contains(&(name, value.into())), "{name}: {value}"));
        }
    }
}
