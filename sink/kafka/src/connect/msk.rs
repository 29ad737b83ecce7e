//! Logging in to Amazon MSK with IAM: the OAUTHBEARER token is a presigned URL for the action `kafka-cluster:Connect`.

use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_config::Region;
use aws_config::default_provider::region::DefaultRegionChain;
use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_api::spec::Sasl;
use s3sink_ledger::Fault;
use s3sink_s3::identity::{Identity, IdentityError};

use super::bearer::BearerToken;

const TOKEN_LIFETIME: Duration = Duration::from_secs(900);

pub struct MskSigner {
    identity: Identity,
    region: Region,
}

impl MskSigner {
    pub async fn new(sink: &S3Sink, sasl: &Sasl) -> Result<Self, Fault> {
        let in_names = || sink.spec.kafka.bootstrap_servers.iter().find_map(|server| region_of(server));
        let region = match sasl.region.as_deref().or_else(in_names) {
            Some(region) => Some(Region::new(region.to_owned())),
            None => DefaultRegionChain::builder().build().region().await,
        };
        let region = region.ok_or_else(|| {
            let message = "the region of the MSK cluster is not known; set spec.kafka.sasl.region";
            Fault::new(Reason::KafkaAuthenticationFailed, message)
        })?;
        let identity = Identity::of_pod(sink, sasl.assume_role.as_ref(), region.as_ref()).await;
        Ok(Self { identity: identity.map_err(cannot_log_in)?, region })
    }

    pub fn token(&self) -> Result<BearerToken, Fault> {
        let (credentials, now) = (self.identity.current().map_err(cannot_log_in)?, SystemTime::now());
        // The token is worth nothing once the credentials that signed it have expired.
        let expiry = credentials.expiry().into_iter().fold(now + TOKEN_LIFETIME, Ord::min);
        let url = presign(credentials, self.region.as_ref(), now)
            .map_err(|error| cannot_log_in(IdentityError(format!("its token cannot be signed: {error}"))))?;
        Ok(BearerToken { text: URL_SAFE_NO_PAD.encode(url), expiry })
    }
}

fn cannot_log_in(cause: IdentityError) -> Fault {
    Fault::new(Reason::KafkaAuthenticationFailed, format!("the worker cannot log in to MSK, as {cause}"))
}

/// As in `b-1.main.abc123.c2.kafka.eu-west-1.amazonaws.com:9098`.
fn region_of(server: &str) -> Option<&str> {
    let (service, region) = server.rsplit_once(".amazonaws.com")?.0.rsplit_once('.')?;
    matches!(service.rsplit('.').next(), Some("kafka" | "kafka-serverless")).then_some(region)
}

fn presign(credentials: Credentials, region: &str, now: SystemTime) -> Result<String, Box<dyn Error>> {
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(TOKEN_LIFETIME);
    let identity = credentials.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name("kafka-cluster").time(now);
    let request = SignableRequest::new("GET", &url, std::iter::empty(), SignableBody::empty())?;
    let (signature, _) = sign(request, &parameters.settings(settings).build()?.into())?.into_parts();
    let mut request = http::Request::get(&url).body(())?;
    signature.apply_to_request_http1x(&mut request);
    // AWS's own signers add this, unsigned.
    Ok(format!("{}&User-Agent=s3sink%2F{}", request.uri(), env!("CARGO_PKG_VERSION")))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::time::UNIX_EPOCH;

    use super::*;

    /// The expected URL is the output of aws-msk-iam-sasl-signer-python 1.0.2 for the same keys and instant.
    #[test]
    fn the_url_is_the_one_that_the_signer_of_aws_makes() {
        let expected = "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect\
            &X-Amz-Algorithm=AWS4-HMAC-SHA256\
            &X-Amz-Credential=AKIDEXAMPLE%2F20261225%2Feu-west-1%2Fkafka-cluster%2Faws4_request\
            &X-Amz-Date=20261225T120102Z&X-Amz-Expires=900&X-Amz-SignedHeaders=host\
            &X-Amz-Security-Token=session%2Ftoken%2B1%3D%3D\
            &X-Amz-Signature=cb92f9b0991fd21818dd4cddcfa341c881eb1a70682b15b29b9a5dce59e6a5ea";
        let keys = Credentials::new("AKIDEXAMPLE", "secret/key+1", Some("session/token+1==".into()), None, "test");
        let now = UNIX_EPOCH + Duration::from_secs(1_798_200_062);
        let url = presign(keys, "eu-west-1", now).unwrap();
        let (signed, _) = url.split_once("&User-Agent=").unwrap();
        assert_eq!(BTreeSet::from_iter(signed.split('&')), BTreeSet::from_iter(expected.split('&')));
    }

    #[test]
    fn the_region_is_read_from_a_broker_name() {
        assert_eq!(region_of("b-1.main.abc123.c2.kafka.eu-west-1.amazonaws.com:9098"), Some("eu-west-1"));
        assert_eq!(region_of("boot-abc.c1.kafka-serverless.us-east-2.amazonaws.com:9098"), Some("us-east-2"));
        assert_eq!(region_of("b-1.main.abc123.c2.kafka.cn-north-1.amazonaws.com.cn:9098"), Some("cn-north-1"));
        assert_eq!(region_of("kafka-1.elb.eu-west-1.amazonaws.com:9098"), None);
        assert_eq!(region_of("kafka.example.com:9098"), None);
    }
}
