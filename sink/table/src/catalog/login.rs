//! How a request to the catalog says who sends it.

use std::time::SystemTime;

use aws_sigv4::http_request::{PayloadChecksumKind, SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use reqwest::{Method, RequestBuilder, Url};
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_api::spec::Catalog;
use s3sink_credentials::Server;
use s3sink_credentials::oauth::TokenSource;
use s3sink_ledger::Fault;
use s3sink_s3::identity::Identity;

pub enum Login {
    None,
    Token(String),
    OAuth(Box<TokenSource>),
    SigV4 { identity: Identity, service: String, region: String },
}

impl Login {
    pub async fn new(sink: &S3Sink, catalog: &Catalog, server: &Server<'_>) -> Result<Self, Fault> {
        Ok(match catalog {
            Catalog { token: Some(token), .. } => Self::Token(server.secrets.word(token)?.into()),
            Catalog { oauth: Some(oauth), .. } => Self::OAuth(server.tokens(oauth)?.into()),
            Catalog { sigv4: Some(sigv4), .. } => {
                let region = catalog.signing_region().unwrap_or_default();
                let identity = Identity::of_pod(sink, sigv4.assume_role.as_ref(), region).await.map_err(|cause| {
                    Fault::new(Reason::CatalogRefused, format!("the worker cannot log in to the catalog, as {cause}"))
                })?;
                Self::SigV4 { identity, service: sigv4.service.clone(), region: region.into() }
            }
            _ => Self::None,
        })
    }

    /// Also gives the secret that was sent, to keep it out of messages. A failure is phrased to follow "the catalog".
    pub async fn apply(
        &self,
        request: RequestBuilder,
        (method, url, body): (&Method, &Url, &[u8]),
    ) -> Result<(RequestBuilder, Option<String>), (Reason, String)> {
        let token = match self {
            Self::None => return Ok((request, None)),
            Self::Token(token) => token.clone(),
            Self::OAuth(source) => source.token().await.map_err(|failure| {
                (if failure.may_pass { Reason::CatalogUnavailable } else { Reason::CatalogRefused }, failure.cause)
            })?,
            Self::SigV4 { identity, service, region } => {
                let keys = identity
                    .current()
                    .map_err(|cause| (Reason::CatalogRefused, format!("needs AWS credentials, but {cause}")))?;
                let (secret, keys) = (keys.session_token().map(String::from), keys.into());
                let mut settings = SigningSettings::default();
                settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
                let parameters = SigningParams::builder().identity(&keys).region(region).name(service);
                let parameters = parameters.time(SystemTime::now()).settings(settings).build().expect("all are set");
                let (signed, _) =
                    SignableRequest::new(method.as_str(), url.as_str(), [].into_iter(), SignableBody::Bytes(body))
                        .and_then(|signable| sign(signable, &parameters.into()))
                        .map_err(|cause| (Reason::CatalogRefused, format!("needs a signature, but {cause}")))?
                        .into_parts();
                return Ok((
                    signed.headers().fold(request, |request, (name, value)| request.header(name, value)),
                    secret,
                ));
            }
        };
        Ok((request.bearer_auth(&token), Some(token)))
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::None => "set token, oauth or sigv4 in spec.iceberg.catalog",
            Self::Token(_) => "check spec.iceberg.catalog.token, and that it may create and change the table",
            Self::OAuth(_) => "check spec.iceberg.catalog.oauth, and that its client may create and change the table",
            Self::SigV4 { .. } => {
                "check spec.iceberg.catalog.sigv4, and that the pod's role may create and change the table"
            }
        }
    }
}
