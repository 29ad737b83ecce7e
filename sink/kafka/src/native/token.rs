//! A token for OAUTHBEARER, with its extensions.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::time::{SystemTime, UNIX_EPOCH};

use rdkafka::ClientContext;
use rdkafka::bindings::rd_kafka_oauthbearer_set_token;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode;

use super::c_string;

pub fn set_token<C: ClientContext>(
    client: &Client<C>,
    token: &str,
    expiry: SystemTime,
    extensions: &BTreeMap<String, String>,
) -> Result<(), RDKafkaErrorCode> {
    let (token, expiry_ms) = (c_string(token)?, expiry.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis());
    let texts = extensions.iter().flat_map(|(name, value)| [c_string(name), c_string(value)]);
    let texts = texts.collect::<Result<Vec<_>, _>>()?;
    let mut pointers: Vec<_> = texts.iter().map(|text| text.as_ptr()).collect();
    // It may quote the token, so it is not read.
    let mut complaint: [c_char; 256] = [0; 256];
    // SAFETY: the client is alive, each length is that of its array, and librdkafka copies the strings.
    let code = unsafe {
        rd_kafka_oauthbearer_set_token(
            client.native_ptr(),
            token.as_ptr(),
            expiry_ms as i64,
            c"s3sink".as_ptr(),
            pointers.as_mut_ptr(),
            pointers.len(),
            complaint.as_mut_ptr(),
            complaint.len(),
        )
    };
    match RDKafkaErrorCode::from(code) {
        RDKafkaErrorCode::NoError => Ok(()),
        code => Err(code),
    }
}
