//! `kafka.tls` and `kafka.sasl` as librdkafka's properties. Keys and passwords stay in memory.

use rdkafka::ClientConfig;
use s3sink_api::spec::{Kafka, SaslMechanism};
use s3sink_credentials::Secrets;
use s3sink_ledger::Fault;

pub const AUTHORITIES: &str = "ssl.ca.pem";
pub const CERTIFICATE: &str = "ssl.certificate.pem";
pub const KEY: &str = "ssl.key.pem";
pub const USERNAME: &str = "sasl.username";
pub const PASSWORD: &str = "sasl.password";

pub fn uses_msk(spec: &Kafka) -> bool {
    spec.sasl.as_ref().is_some_and(|sasl| sasl.mechanism == SaslMechanism::AwsMskIam)
}

pub fn uses_tls(spec: &Kafka) -> bool {
    spec.tls.is_some() || uses_msk(spec)
}

pub fn mechanism_name(mechanism: SaslMechanism) -> &'static str {
    match mechanism {
        SaslMechanism::Plain => "PLAIN",
        SaslMechanism::ScramSha256 => "SCRAM-SHA-256",
        SaslMechanism::ScramSha512 => "SCRAM-SHA-512",
        SaslMechanism::AwsMskIam | SaslMechanism::OAuthBearer => "OAUTHBEARER",
    }
}

pub fn configure(config: &mut ClientConfig, spec: &Kafka, secrets: &Secrets) -> Result<(), Fault> {
    let protocol = match (spec.sasl.is_some(), uses_tls(spec)) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    config.set("security.protocol", protocol).set("ssl.endpoint.identification.algorithm", "https");
    if let Some(tls) = &spec.tls {
        if let Some(ca) = &tls.ca {
            config.set(AUTHORITIES, secrets.certificates(ca)?);
        }
        if let (Some(certificate), Some(key)) = (&tls.certificate, &tls.key) {
            config.set(CERTIFICATE, secrets.certificates(certificate)?);
            config.set(KEY, secrets.private_key(key)?);
        }
    }
    if let Some(sasl) = &spec.sasl {
        config.set("sasl.mechanism", mechanism_name(sasl.mechanism));
        let in_secret = sasl.username_from.as_ref().map(|secret| secrets.word(secret)).transpose()?;
        if let (Some(username), Some(password)) = (in_secret.or(sasl.username.as_deref()), &sasl.password) {
            config.set(USERNAME, username).set(PASSWORD, secrets.text(password)?);
        }
    }
    Ok(())
}
