//! S3's errors, in words that say what to do.

use std::error::Error;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use s3sink_api::report::Reason;
use s3sink_credentials::tls::TlsError;
use s3sink_ledger::Fault;

use super::{Store, split_url};
use crate::denial::refused_action;
use crate::identity::IdentityError;

/// How one attempt failed.
#[derive(Debug)]
pub enum RequestError {
    /// The store answered with this status and error code.
    Refused {
        status: u16,
        code: String,
        /// The action that AWS says it refused.
        denial: Option<String>,
    },
    /// No answer, or half of one.
    Unreachable(String),
    Credentials(IdentityError),
    Tls(TlsError),
}

impl RequestError {
    pub fn is(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    pub fn has_code(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }

    /// A missing object, and not a missing bucket.
    pub fn is_missing(&self) -> bool {
        self.is(404) && !self.has_code("NoSuchBucket")
    }

    pub fn of_stream(error: &(dyn Error + 'static)) -> Self {
        Self::Unreachable(root_cause(error))
    }
}

impl<E: ProvideErrorMetadata + Error + 'static> From<SdkError<E>> for RequestError {
    fn from(error: SdkError<E>) -> Self {
        if let SdkError::ServiceError(service) = &error {
            // The store's text stays out of messages: it can repeat the request, signature and all.
            let code = service.err().code().unwrap_or_default();
            let code = code.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '.').take(64).collect();
            let denial = service.err().message().and_then(refused_action);
            return Self::Refused { status: service.raw().status().as_u16(), code, denial };
        }
        if let Some(cause) = causes(&error).find_map(|cause| cause.downcast_ref::<IdentityError>()) {
            return Self::Credentials(cause.clone());
        }
        match TlsError::within(&error) {
            // An alert can also be a connection that broke, which is worth the usual retries.
            None | Some(TlsError::Handshake) => Self::of_stream(&error),
            Some(error) => Self::Tls(error),
        }
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().map_or(String::new(), |cause| cause.to_string().chars().take(200).collect())
}

impl Store {
    pub(super) fn explain(&self, operation: &str, key: &str, error: &RequestError) -> Fault {
        let (is_of_table, (bucket, key), endpoint) = (split_url(key).is_some(), self.locate(key), &self.endpoint);
        let (status, code, denial) = match error {
            RequestError::Refused { status, code, denial } => (*status, code.as_str(), denial),
            RequestError::Unreachable(cause) => {
                // MinIO hangs up on plain HTTP when it has a certificate.
                let scheme = if endpoint.starts_with("http://") { " (does it need https://?)" } else { "" };
                let message = format!(
                    "{endpoint} does not answer: {cause}; check spec.s3.endpoint{scheme}, the store, and the network between"
                );
                return Fault::new(Reason::StoreUnavailable, message);
            }
            RequestError::Credentials(cause) => return Fault::new(Reason::StoreCredentialsFailed, cause.to_string()),
            RequestError::Tls(error) => {
                let message = error.sentence(endpoint, "spec.s3.tls.ca", "spec.s3.endpoint");
                return Fault::new(Reason::StoreTlsFailed, message);
            }
        };
        let answer = match denial {
            Some(denial) => format!("{status} {code}: {denial}"),
            None => format!("{status} {code}"),
        };
        let answer = answer.trim_end();
        let (reason, message) = match (status, code) {
            (_, "NoSuchBucket") => (
                Reason::BucketNotFound,
                format!("{endpoint} has no bucket {bucket:?}; create it, or check spec.s3.endpoint"),
            ),
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken" | "InvalidToken") => (
                Reason::StoreCredentialsFailed,
                format!(
                    "{endpoint} does not accept the credentials ({answer}); check spec.s3.credentials or the pod's role"
                ),
            ),
            (301, _) | (_, "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => (
                Reason::StoreRefused,
                format!(
                    "the bucket {bucket:?} is not at {endpoint} ({answer}); set spec.s3.region to the bucket's region"
                ),
            ),
            (_, "RequestTimeTooSkewed") => (
                Reason::StoreRefused,
                format!(
                    "the clocks of the worker and {endpoint} differ too much ({answer}); correct the one that is wrong"
                ),
            ),
            (400, "") if endpoint.starts_with("http://") && operation != "HeadObject" => (
                Reason::StoreRefused,
                format!(
                    "{endpoint} does not answer as S3 does ({answer}); check the port in spec.s3.endpoint, and whether it needs https://"
                ),
            ),
            (_, "InvalidStorageClass" | "AccessControlListNotSupported" | "InvalidTag") => {
                let field = match code {
                    "InvalidStorageClass" => "storageClass",
                    "InvalidTag" => "tags",
                    _ => "acl",
                };
                (
                    Reason::StoreRefused,
                    format!("the bucket {bucket:?} does not take this spec.s3.{field} ({answer}); change or remove it"),
                )
            }
            (400..500, _) if code.to_ascii_lowercase().starts_with("kms") && !code.contains("Throttling") => (
                Reason::StoreRefused,
                format!(
                    "the store cannot use the encryption key ({answer}); check spec.s3.encryption.keyId, and that the key is enabled"
                ),
            ),
            (401 | 403, _) if denial.as_ref().is_some_and(|denial| denial.contains(" kms:")) => (
                Reason::StoreAccessDenied,
                format!(
                    "the store refused {operation} of s3://{bucket}/{key} ({answer}); allow kms:GenerateDataKey and \
                     kms:Decrypt on the key, which is the bucket's default unless spec.s3.encryption names one"
                ),
            ),
            (401 | 403, _) if operation == "DeleteObject" && is_of_table => (
                Reason::StoreAccessDenied,
                format!(
                    "the store refused {operation} of s3://{bucket}/{key} ({answer}); allow s3:DeleteObject on the \
                     table's location, or set spec.iceberg.maintenance.enabled to false"
                ),
            ),
            (401 | 403, _) if operation == "DeleteObject" => (
                Reason::StoreAccessDenied,
                format!(
                    "the store refused {operation} of s3://{bucket}/{key} ({answer}); allow s3:DeleteObject on the \
                     ledger, or remove spec.s3.stateRetention"
                ),
            ),
            (401 | 403, _) => (
                Reason::StoreAccessDenied,
                format!(
                    "the store refused {operation} of s3://{bucket}/{key} ({answer}); \
                     allow s3:PutObject, s3:GetObject, s3:ListBucket and s3:AbortMultipartUpload there{}",
                    self.options.extra_permissions()
                ),
            ),
            (501, _) => (
                Reason::StoreRefused,
                format!(
                    "{endpoint} does not support this {operation} ({answer}); it needs If-None-Match, and every option set in spec.s3"
                ),
            ),
            (200 | 408 | 409 | 429 | 500.., _) | (_, "RequestTimeout" | "BadDigest" | "KMS.ThrottlingException") => (
                Reason::StoreUnavailable,
                format!(
                    "{endpoint} is failing or throttling ({answer}); nothing is lost, and the sink goes on when it recovers"
                ),
            ),
            _ => (
                Reason::StoreRefused,
                format!(
                    "the store refused {operation} of s3://{bucket}/{key} ({answer}); check the options in spec.s3 against the bucket's settings"
                ),
            ),
        };
        Fault::new(reason, message)
    }
}
