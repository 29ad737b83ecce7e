//! Checks a Signature Version 4 as AWS's services other than S3 do.

use aws_lc_rs::{digest, hmac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use s3sink_tests::env::lab_var;
use s3sink_tests::iceberg::Call;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Whether the call is signed with the lab's keys, for this region and service.
pub fn is_valid(call: &Call, region: &str, service: &str) -> bool {
    let (login, time) = (call.header("authorization"), call.header("x-amz-date"));
    let part = |name: &str| login.split([' ', ',']).find_map(|part| part.strip_prefix(name)).unwrap_or_default();
    let scope = format!("{time:.8}/{region}/{service}/aws4_request");
    let signed = part("SignedHeaders=");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", hash(canonical(call, signed).as_bytes()));
    let first_key = format!("AWS4{}", lab_var("AWS_SECRET_ACCESS_KEY")).into_bytes();
    let signature = scope.split('/').chain([text.as_str()]).fold(first_key, |key, step| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), step.as_bytes()).as_ref().to_vec()
    });
    login.starts_with("AWS4-HMAC-SHA256 ")
        && part("Credential=") == format!("{}/{scope}", lab_var("AWS_ACCESS_KEY_ID"))
        && signed.split(';').any(|name| name == "host")
        && part("Signature=") == hex(&signature)
}

/// The path is escaped once more, and the query only once.
fn canonical(call: &Call, signed: &str) -> String {
    let escape = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let path = Vec::from_iter(call.uri.path().split('/').map(escape)).join("/");
    let normal = |text: &str| escape(&percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy());
    let pairs = call.uri.query().unwrap_or_default().split_terminator('&');
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs = Vec::from_iter(pairs.map(|(name, value)| [normal(name), normal(value)]));
    pairs.sort();
    let query = Vec::from_iter(pairs.iter().map(|pair| pair.join("="))).join("&");
    let headers = Vec::from_iter(signed.split(';').map(|name| format!("{name}:{}", call.header(name).trim())));
    format!("{}\n{path}\n{query}\n{}\n\n{signed}\n{}", call.method, headers.join("\n"), hash(&call.body))
}

fn hash(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).concat()
}
