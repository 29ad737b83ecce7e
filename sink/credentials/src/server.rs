//! The HTTP client and the tokens for a server that the spec names.

use reqwest::{Certificate, Client, Identity, Url};
use s3sink_api::report::Reason;
use s3sink_api::spec::{OAuth, Tls};
use s3sink_ledger::Fault;

use crate::Secrets;
use crate::http::build;
use crate::oauth::{TokenEndpoint, TokenSource};

/// A server as the spec describes it under `field`.
pub struct Server<'a> {
    pub field: &'static str,
    pub url: &'a Url,
    pub tls: Option<&'a Tls>,
    pub secrets: &'a Secrets,
}

impl Server<'_> {
    pub fn client(&self) -> Result<Client, Fault> {
        let (mut builder, roots) = (Client::builder(), self.authorities()?);
        // Otherwise the system's roots would have to exist for http too.
        if !roots.is_empty() || self.url.scheme() == "http" {
            builder = builder.tls_certs_only(roots);
        }
        if let Some(Tls { certificate: Some(certificate), key: Some(key), .. }) = self.tls {
            let pem = format!("{}\n{}\n", self.secrets.certificates(certificate)?, self.secrets.private_key(key)?);
            let identity = Identity::from_pem(pem.as_bytes())
                .map_err(|_| self.unusable("needs a PEM certificate and an unencrypted PEM key"))?;
            builder = builder.identity(identity);
        }
        build(builder).map_err(|cause| self.unusable(&format!("cannot be used: {cause}")))
    }

    pub fn tokens(&self, oauth: &OAuth) -> Result<TokenSource, Fault> {
        let endpoint = TokenEndpoint::new(oauth, self.secrets.text(&oauth.client_secret)?, self.authorities()?);
        endpoint.map(TokenSource::new).map_err(|cause| self.unusable(&format!("cannot be used: {cause}")))
    }

    fn authorities(&self) -> Result<Vec<Certificate>, Fault> {
        let Some(ca) = self.tls.and_then(|tls| tls.ca.as_ref()) else { return Ok(Vec::new()) };
        let found = Certificate::from_pem_bundle(self.secrets.authorities(ca)?.as_bytes()).ok();
        let message = || format!("{}.tls.ca holds no PEM certificate", self.field);
        found.filter(|roots| !roots.is_empty()).ok_or_else(|| Fault::new(Reason::SecretUnreadable, message()))
    }

    fn unusable(&self, what: &str) -> Fault {
        Fault::new(Reason::SecretUnreadable, format!("{}.tls {what}", self.field))
    }
}
