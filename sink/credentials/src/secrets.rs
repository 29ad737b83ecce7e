//! The values of the Secrets that a sink names, read from their mounted files.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use s3sink_api::S3SinkSpec;
use s3sink_api::report::Reason;
use s3sink_api::spec::SecretRef;
use s3sink_ledger::Fault;

/// Kubernetes' own limit for a Secret.
const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Deliberately not `Debug`. Equal values mean that nothing was rotated.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(BTreeMap<String, Vec<u8>>);

impl Secrets {
    pub fn load(spec: &S3SinkSpec, folder: &Path) -> Result<Self, Fault> {
        Self::read(spec.secret_refs().into_iter(), folder)
    }

    pub fn read<'a>(secrets: impl Iterator<Item = &'a SecretRef>, folder: &Path) -> Result<Self, Fault> {
        let load = |secret: &SecretRef| {
            let mut value = Vec::new();
            std::fs::File::open(folder.join(secret.path()))
                .and_then(|file| file.take(MAX_SECRET_BYTES).read_to_end(&mut value))
                .map_err(|error| match error.kind() {
                    std::io::ErrorKind::NotFound => missing(secret),
                    _ => unusable(secret, &format!("cannot be read ({error})")),
                })?;
            Ok((secret.path(), value))
        };
        secrets.map(load).collect::<Result<_, _>>().map(Self)
    }

    /// Without the line break that `echo` leaves at the end, and the byte order mark that some editors put first.
    pub fn text(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let value = self.0.get(&secret.path()).ok_or_else(|| missing(secret))?;
        let text = str::from_utf8(value).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or_else(|| unusable(secret, "is not text in UTF-8"))?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => Err(unusable(secret, "is empty")),
            text => Ok(text),
        }
    }

    /// As [`Self::text`], for a value that goes into an HTTP header.
    pub fn word(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let word = Some(self.text(secret)?.trim()).filter(|word| !word.contains(char::is_control));
        word.ok_or_else(|| unusable(secret, "has more than one line, or a control character"))
    }

    /// One or more certificates in PEM.
    pub fn certificates(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let text = self.pem(secret)?;
        match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
            Ok(certificates) if !certificates.is_empty() => Ok(text),
            Ok(_) => Err(unusable(secret, "holds no certificate")),
            Err(_) => Err(unusable(secret, "holds a certificate that is cut short or damaged")),
        }
    }

    /// As [`Self::certificates`], for the S3 client, which panics on one that it cannot trust.
    pub fn authorities(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let text = self.certificates(secret)?;
        let certificates = CertificateDer::pem_slice_iter(text.as_bytes()).flatten();
        match rustls::RootCertStore::empty().add_parsable_certificates(certificates) {
            (_, 0) => Ok(text),
            _ => Err(unusable(secret, "holds a certificate that is cut short or damaged")),
        }
    }

    /// In PEM.
    pub fn private_key(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let text = self.pem(secret)?;
        if text.contains("BEGIN ENCRYPTED") || text.contains("4,ENCRYPTED") {
            return Err(unusable(secret, "holds an encrypted key, which `openssl pkey` can decrypt"));
        }
        let key = PrivateKeyDer::from_pem_slice(text.as_bytes());
        key.map(|_| text).map_err(|_| unusable(secret, "holds no private key"))
    }

    fn pem(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let not_pem =
            || unusable(secret, "is not in PEM, which begins with -----BEGIN (PKCS#12 and JKS cannot be used)");
        self.text(secret).ok().filter(|text| text.contains("-----BEGIN ")).ok_or_else(not_pem)
    }
}

fn missing(SecretRef { name, key, kind }: &SecretRef) -> Fault {
    let kind = kind.unwrap_or_default();
    let message = format!("{kind:?} {name} has no key {key} or does not exist; create it in the sink's namespace");
    Fault::new(Reason::SecretUnreadable, message)
}

fn unusable(SecretRef { name, key, kind }: &SecretRef, what: &str) -> Fault {
    let kind = kind.unwrap_or_default();
    Fault::new(Reason::SecretUnreadable, format!("the key {key} of {kind:?} {name} {what}; correct the {kind:?}"))
}
