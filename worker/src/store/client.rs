//! Making the S3 client.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    Credentials, Region, RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig,
};
use s3sink_api::spec::S3;
use tokio::sync::Semaphore;

use super::Store;
use crate::engine::ledger::MAX_ENTRY_BYTES;
use crate::fault::Fault;
use crate::secrets::Secrets;
use crate::status::Board;

impl Store {
    pub async fn connect(spec: &S3, secrets: &Secrets, board: Arc<Board>) -> Result<Arc<Self>, Fault> {
        let region = RegionProviderChain::first_try(spec.region.clone().map(Region::new));
        let mut loader = aws_config::from_env().region(region.or_default_provider().or_else("us-east-1"));
        if let Some(keys) = &spec.credentials {
            let (id, secret) = (secrets.text(&keys.access_key_id)?, secrets.text(&keys.secret_access_key)?);
            loader = loader.credentials_provider(Credentials::new(id, secret, None, None, "s3.credentials"));
        }
        let shared = loader.load().await;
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
        let region = shared.region().map_or("", Region::as_ref);
        Ok(Arc::new(Self {
            client: aws_sdk_s3::Client::from_conf(config.build()),
            bucket: spec.bucket.clone(),
            endpoint: endpoint.unwrap_or_else(|| format!("Amazon S3 in {region}")),
            board,
            uploads: Mutex::default(),
            entry_memory: Arc::new(Semaphore::new(MAX_ENTRY_BYTES / 4)),
        }))
    }
}
