//! Making the S3 client.

use std::sync::Arc;
use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    Credentials, IdentityCache, Region, RequestChecksumCalculation, ResponseChecksumValidation, SharedHttpClient,
    StalledStreamProtectionConfig,
};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use parking_lot::Mutex;
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_credentials::Secrets;
use s3sink_ledger::Fault;

use super::Store;
use super::observer::StoreObserver;
use super::options::ObjectOptions;
use crate::identity::{CredentialSource, Identity, IdentityError, IdentitySpec};

impl Store {
    pub async fn connect(
        sink: &S3Sink,
        secrets: &Secrets,
        observer: Arc<dyn StoreObserver>,
    ) -> Result<Arc<Self>, Fault> {
        let spec = &sink.spec.s3;
        let region = RegionProviderChain::first_try(spec.region.clone().map(Region::new)).or_default_provider();
        let region = region.region().await.unwrap_or(Region::from_static("us-east-1"));
        let authorities = spec.tls.as_ref().map(|tls| secrets.authorities(&tls.ca)).transpose()?;
        let identity = identify(sink, secrets, region.clone(), authorities).await?;
        let mut loader = aws_config::from_env().region(region.clone()).credentials_provider(identity);
        if let Some(pem) = authorities {
            loader = loader.http_client(http_client(TrustStore::empty().with_pem_certificate(pem))?);
        }
        let shared = loader.identity_cache(IdentityCache::no_cache()).load().await;
        let from_environment =
            || ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].into_iter().find_map(|name| std::env::var(name).ok());
        let endpoint = spec.endpoint.clone().or_else(from_environment);

        // Retries, stalls and checksums are handled here, since the SDK would frame and sign every body again.
        let mut config = aws_sdk_s3::config::Builder::from(&shared)
            .force_path_style(spec.path_style.unwrap_or(endpoint.is_some()))
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().connect_timeout(Duration::from_secs(5)).build())
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
        if let Some(endpoint) = &endpoint {
            config = config.endpoint_url(endpoint);
        }
        Ok(Arc::new(Self {
            client: aws_sdk_s3::Client::from_conf(config.build()),
            bucket: spec.bucket.clone(),
            endpoint: endpoint.unwrap_or_else(|| format!("Amazon S3 in {region}")),
            options: ObjectOptions::new(spec),
            observer,
            uploads: Mutex::default(),
        }))
    }
}

async fn identify(
    sink: &S3Sink,
    secrets: &Secrets,
    region: Region,
    authorities: Option<&str>,
) -> Result<Identity, Fault> {
    let spec = &sink.spec.s3;
    let keys = match &spec.credentials {
        Some(keys) => {
            let (id, secret) = (secrets.word(&keys.access_key_id)?, secrets.text(&keys.secret_access_key)?);
            Some(Credentials::new(id, secret, None, None, "s3.credentials"))
        }
        None => None,
    };
    // The token service may be Amazon's or the store's own.
    let http_client =
        authorities.map(|pem| http_client(TrustStore::default().with_pem_certificate(pem))).transpose()?;
    let failed = |IdentityError(message)| Fault::new(Reason::StoreCredentialsFailed, message);
    let source =
        CredentialSource::choose(sink, IdentitySpec { keys, role: spec.assume_role.as_ref(), region, http_client })
            .await;
    Identity::establish(source.map_err(failed)?).await.map_err(failed)
}

/// The SDK's default client, proxy variables included, but for whom it trusts.
fn http_client(trust: TrustStore) -> Result<SharedHttpClient, Fault> {
    let context = TlsContext::builder().with_trust_store(trust).build().map_err(|error| {
        Fault::new(Reason::StoreTlsFailed, format!("TLS cannot be set up: {error}; check spec.s3.tls.ca"))
    })?;
    Ok(Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc)).tls_context(context.clone()).build()
    }))
}
