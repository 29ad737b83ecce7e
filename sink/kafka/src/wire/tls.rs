//! TLS through OpenSSL, as in librdkafka, so that both clients trust the same brokers.
//!
//! rustls would refuse certificates that are common on Kafka: those of version 1, and those with a name only in their CN.

use std::pin::Pin;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{SslConnector, SslMethod};
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::verify::X509CheckFlags;
use openssl::x509::{X509, X509VerifyResult};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::WireError;
use crate::connect::{Connection, security};

pub fn connector(connection: &Connection) -> Result<SslConnector, WireError> {
    let pem = |property| connection.setting(property).map(str::as_bytes);
    let build = || {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        if let Some(authorities) = pem(security::AUTHORITIES) {
            let mut store = X509StoreBuilder::new()?;
            X509::stack_from_pem(authorities)?.into_iter().try_for_each(|authority| store.add_cert(authority))?;
            builder.set_cert_store(store.build());
        }
        if let (Some(chain), Some(key)) = (pem(security::CERTIFICATE), pem(security::KEY)) {
            let mut chain = X509::stack_from_pem(chain)?.into_iter();
            chain.next().map(|own| builder.set_certificate(&own)).transpose()?;
            chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
            builder.set_private_key(PKey::private_key_from_pem(key)?.as_ref())?;
        }
        Ok(builder.build())
    };
    build().map_err(failed)
}

pub async fn shake_hands(
    connector: &SslConnector,
    address: &str,
    socket: TcpStream,
) -> Result<SslStream<TcpStream>, WireError> {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    let mut ssl = connector.configure().and_then(|configuration| configuration.into_ssl(host)).map_err(failed)?;
    // The crate's default refuses a wildcard such as `kafka-*.example.com`, which librdkafka takes.
    ssl.param_mut().set_hostflags(X509CheckFlags::empty());
    let mut stream = SslStream::new(ssl, socket).map_err(failed)?;
    match Pin::new(&mut stream).connect().await {
        Ok(()) => Ok(stream),
        Err(_) if stream.ssl().verify_result() != X509VerifyResult::OK => {
            Err(WireError::Tls(stream.ssl().verify_result().to_string()))
        }
        // A broker that is starting or stopping hangs up too.
        Err(error) => {
            let reason = error.ssl_error().and_then(|stack| stack.errors().first()?.reason());
            Err(WireError::network(format_args!("the TLS handshake ended with {:?}", reason.unwrap_or("a hang-up"))))
        }
    }
}

fn failed(error: ErrorStack) -> WireError {
    WireError::Tls(error.to_string())
}
