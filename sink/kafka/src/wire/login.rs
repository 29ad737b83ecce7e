//! SASL: PLAIN, SCRAM, and OAUTHBEARER.
//!
//! SCRAM is spelled out here because Kafka takes a password as it is. SASL libraries normalise it first, and would
//! then be refused some passwords that librdkafka logs in with.

use std::num::NonZeroU32;
use std::time::Duration;

use aws_lc_rs::{digest, hmac, pbkdf2, rand};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest};
use kafka_protocol::protocol::StrBytes;
use s3sink_api::spec::SaslMechanism;

use super::{Wire, WireError};
use crate::connect::{Connection, security};

/// Kafka allows 16,384.
const MAX_ITERATIONS: u32 = 1_000_000;

/// Returns how long the login lasts, if the broker limits that.
pub async fn log_in(wire: &mut Wire, connection: &Connection) -> Result<Option<Duration>, WireError> {
    let Some(sasl) = &connection.spec.sasl else { return Ok(None) };
    let mechanism = StrBytes::from_static_str(security::mechanism_name(sasl.mechanism));
    let version = wire.version::<SaslHandshakeRequest>(1..=1)?;
    check(wire.call(version, &SaslHandshakeRequest::default().with_mechanism(mechanism)).await?.error_code)?;

    let user = connection.setting(security::USERNAME).unwrap_or_default();
    let password = connection.setting(security::PASSWORD).unwrap_or_default();
    let last = match sasl.mechanism {
        SaslMechanism::Plain => exchange(wire, format!("\0{user}\0{password}")).await?,
        SaslMechanism::ScramSha256 => {
            scram(wire, (hmac::HMAC_SHA256, pbkdf2::PBKDF2_HMAC_SHA256), user, password).await?
        }
        SaslMechanism::ScramSha512 => {
            scram(wire, (hmac::HMAC_SHA512, pbkdf2::PBKDF2_HMAC_SHA512), user, password).await?
        }
        SaslMechanism::AwsMskIam | SaslMechanism::OAuthBearer => {
            let bearer = connection.bearer.as_ref().ok_or_else(|| WireError::Login("there is no token".into()))?;
            let token = bearer.token().map_err(|fault| WireError::Login(fault.message))?.text;
            let extensions = String::from_iter(bearer.extensions.iter().map(|(name, it)| format!("{name}={it}\x01")));
            let answer = exchange(wire, format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01")).await?;
            if !answer.auth_bytes.is_empty() {
                return Err(WireError::Login("it refused the token".into()));
            }
            answer
        }
    };
    Ok(u64::try_from(last.session_lifetime_ms).ok().filter(|&ms| ms > 0).map(Duration::from_millis))
}

async fn exchange(wire: &mut Wire, message: String) -> Result<SaslAuthenticateResponse, WireError> {
    // Version 2 adds nothing, and librdkafka does not use it either.
    let version = wire.version::<SaslAuthenticateRequest>(0..=1)?;
    let answer = wire.call(version, &SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
    check(answer.error_code).map(|()| answer)
}

/// The broker's own words are left out, since they may repeat what was sent.
fn check(error_code: i16) -> Result<(), WireError> {
    ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(WireError::Login(error.to_string())))
}

/// As RFC 5802 has it.
async fn scram(
    wire: &mut Wire,
    (mac, derivation): (hmac::Algorithm, pbkdf2::Algorithm),
    user: &str,
    password: &str,
) -> Result<SaslAuthenticateResponse, WireError> {
    let mut random = [0; 24];
    rand::fill(&mut random).map_err(|_| WireError::Login("no random numbers are to be had".into()))?;
    let own_nonce = STANDARD.encode(random);
    let first = format!("n={},r={own_nonce}", user.replace('=', "=3D").replace(',', "=2C"));
    let challenge = exchange(wire, format!("n,,{first}")).await?.auth_bytes;
    let challenge = String::from_utf8_lossy(&challenge);

    let attribute = |name| challenge.split(',').find_map(|part: &str| part.strip_prefix(name));
    let nonce = attribute("r=").filter(|nonce| nonce.starts_with(&own_nonce));
    let salt = attribute("s=").and_then(|salt| STANDARD.decode(salt).ok());
    let iterations = attribute("i=").and_then(|count| count.parse::<NonZeroU32>().ok());
    let (Some(nonce), Some(salt), Some(iterations)) =
        (nonce, salt, iterations.filter(|count| count.get() <= MAX_ITERATIONS))
    else {
        return Err(WireError::Login("its SCRAM challenge is malformed".into()));
    };

    let mut salted = vec![0; mac.digest_algorithm().output_len()];
    pbkdf2::derive(derivation, iterations, &salt, password.as_bytes(), &mut salted);
    let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(mac, key), text.as_bytes());
    let (client_key, last) = (sign(&salted, "Client Key"), format!("c=biws,r={nonce}"));
    let transcript = format!("{first},{challenge},{last}");
    let signature = sign(digest::digest(mac.digest_algorithm(), client_key.as_ref()).as_ref(), &transcript);
    let proof: Vec<_> = client_key.as_ref().iter().zip(signature.as_ref()).map(|(key, sign)| key ^ sign).collect();

    let answer = exchange(wire, format!("{last},p={}", STANDARD.encode(proof))).await?;
    let expected = format!("v={}", STANDARD.encode(sign(sign(&salted, "Server Key").as_ref(), &transcript)));
    if answer.auth_bytes.split(|&byte| byte == b',').next() != Some(expected.as_bytes()) {
        return Err(WireError::Login("it does not prove that it knows the password".into()));
    }
    Ok(answer)
}
