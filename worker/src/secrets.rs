//! The values of the Secrets that a sink names, read from their mounted files.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use s3sink_api::S3SinkSpec;
use s3sink_api::report::Reason;
use s3sink_api::spec::SecretRef;

use crate::fault::Fault;

/// Kubernetes' own limit for a Secret.
const MAX_SECRET_BYTES: u64 = 1 << 20;

/// Deliberately not `Debug`. Equal values mean that nothing was rotated.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(BTreeMap<(String, String), Vec<u8>>);

impl Secrets {
    pub fn load(spec: &S3SinkSpec, folder: &Path) -> Result<Self, Fault> {
        let load = |secret: &SecretRef| {
            let mut value = Vec::new();
            std::fs::File::open(folder.join(&secret.name).join(&secret.key))
                .and_then(|file| file.take(MAX_SECRET_BYTES).read_to_end(&mut value))
                .map_err(|error| match error.kind() {
                    std::io::ErrorKind::NotFound => missing(secret),
                    _ => unusable(secret, &format!("cannot be read ({error})")),
                })?;
            Ok(((secret.name.clone(), secret.key.clone()), value))
        };
        spec.secret_refs().into_iter().map(load).collect::<Result<_, _>>().map(Self)
    }

    /// Without the line break that `echo` and editors leave at the end.
    pub fn text(&self, secret: &SecretRef) -> Result<&str, Fault> {
        let value = self.0.get(&(secret.name.clone(), secret.key.clone())).ok_or_else(|| missing(secret))?;
        let text = str::from_utf8(value).ok().filter(|text| !text.contains('\0'));
        match text.ok_or_else(|| unusable(secret, "is not text"))?.trim_end_matches(['\r', '\n']) {
            "" => Err(unusable(secret, "is empty")),
            text => Ok(text),
        }
    }
}

fn missing(SecretRef { name, key }: &SecretRef) -> Fault {
    let message = format!("Secret {name} has no key {key} or does not exist; create it in the sink's namespace");
    Fault::new(Reason::SecretUnreadable, message)
}

fn unusable(SecretRef { name, key }: &SecretRef, what: &str) -> Fault {
    Fault::new(Reason::SecretUnreadable, format!("the key {key} of Secret {name} {what}; correct the Secret"))
}
