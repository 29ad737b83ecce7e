//! Why a server's TLS is refused, in words that stay the same from one attempt to the next.

use std::error::Error;
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConfig, ClientConnection, RootCertStore};

const INSPECTION_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsError {
    Untrusted,
    OtherName,
    OutOfDate,
    /// The certificate is at fault in another way, or it is not known how.
    BadCertificate,
    NotTls,
    Handshake,
}

/// Whether `host:port` answers a TLS greeting with a certificate. Blocks.
pub fn is_spoken_at(address: &str) -> bool {
    // With no authority to trust, every certificate is refused.
    TlsError::inspect(address, Some("")).is_some()
}

impl TlsError {
    /// The TLS failure among the causes of `error`, if there is one.
    pub fn within(error: &(dyn Error + 'static)) -> Option<Self> {
        if let Some(error) = error.downcast_ref() {
            return Some(Self::of(error));
        }
        // `source` skips the error that an `io::Error` wraps.
        match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
            Some(wrapped) => Self::within(wrapped),
            None => Self::within(error.source()?),
        }
    }

    fn of(error: &rustls::Error) -> Self {
        use CertificateError::*;
        match error {
            rustls::Error::InvalidCertificate(fault) => match fault {
                // A bad signature is what a new authority of the same name looks like.
                UnknownIssuer | BadSignature => Self::Untrusted,
                NotValidForName | NotValidForNameContext { .. } => Self::OtherName,
                Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => Self::OutOfDate,
                _ => Self::BadCertificate,
            },
            rustls::Error::InvalidMessage(_) => Self::NotTls,
            _ => Self::Handshake,
        }
    }

    /// Shakes hands with `host:port` to learn what is wrong with its certificate, and sends nothing else.
    /// Blocks. Without `authorities` it trusts the system's.
    pub fn inspect(address: &str, authorities: Option<&str>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match authorities {
            Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        let config = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let config = config.with_safe_default_protocol_versions().ok()?.with_root_certificates(roots);

        let (host, port) = address.rsplit_once(':')?;
        let host = host.trim_matches(['[', ']']);
        let mut places = (host, port.parse().ok()?).to_socket_addrs().ok()?;
        let mut stream = places.find_map(|place| TcpStream::connect_timeout(&place, INSPECTION_TIMEOUT).ok())?;
        stream.set_read_timeout(Some(INSPECTION_TIMEOUT)).ok()?;
        let name = ServerName::try_from(host.to_owned()).ok()?;
        let mut connection = ClientConnection::new(Arc::new(config.with_no_client_auth()), name).ok()?;
        let error = Self::within(&connection.complete_io(&mut stream).err()?)?;
        (!matches!(error, Self::NotTls | Self::Handshake)).then_some(error)
    }

    /// `ca_field` and `address_field` are the places in the spec that name the authority and the server.
    pub fn sentence(self, server: &str, ca_field: &str, address_field: &str) -> String {
        match self {
            Self::Untrusted => format!(
                "the certificate of {server} is not signed by a trusted authority; set {ca_field} to the CA that signed it"
            ),
            Self::OtherName => format!(
                "the certificate of {server} is for another name; use a name that it lists in {address_field}, \
                 or add this one to its subject alternative names"
            ),
            Self::OutOfDate => {
                format!(
                    "the certificate of {server} has expired or is not valid yet; renew it, or correct the node's clock"
                )
            }
            Self::BadCertificate => format!(
                "the certificate of {server} cannot be verified; check that it is a server's and not a CA's, \
                 that neither it nor the CA has expired, and that {ca_field} is the root that signed it"
            ),
            Self::NotTls => format!("{server} does not speak TLS; check the scheme and the port in {address_field}"),
            Self::Handshake => format!(
                "the TLS handshake with {server} failed; check that it offers TLS 1.2 or later, and see its log"
            ),
        }
    }
}
