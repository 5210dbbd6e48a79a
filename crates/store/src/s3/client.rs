//! Sets a client up as the AWS command line would.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_smithy_http_client::ConnectorBuilder;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{Error, Result};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::{BackoffConfig, ClientOptions, CredentialProvider, RetryConfig};
use tokio::sync::Mutex;

use crate::Access;
use crate::settings::{check_endpoint, is_plain};

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// Enough to ride out throttling, and few enough that a dead endpoint is reported in seconds.
const RETRIES: RetryConfig = RetryConfig {
    max_retries: 6,
    retry_timeout: Duration::from_secs(10),
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(2),
        base: 2.0,
    },
};

pub(super) async fn connect(bucket: &str, access: &Access) -> Result<AmazonS3> {
    // These sign in another way, and list keys in no order, which a flat listing relies on.
    if bucket.ends_with("--x-s3") {
        return Err(Error::unsupported(format!(
            "{bucket} is a directory bucket (S3 Express), which is not supported. Use a general purpose bucket."
        )));
    }
    let config = configuration(access).await;
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_http_connector(super::http::Connector)
        .with_retry(RETRIES);
    if let Some(region) = config.region() {
        check_region(region.as_ref())?;
        builder = builder.with_region(region.as_ref());
    }
    let for_s3 = || std::env::var("AWS_ENDPOINT_URL_S3").ok();
    // The library knows only the domain amazonaws.com.
    let in_china = || {
        let region = config.region()?.to_string();
        region
            .starts_with("cn-")
            .then(|| format!("https://s3.{region}.amazonaws.com.cn"))
    };
    let endpoint = access
        .endpoint
        .clone()
        .or_else(for_s3)
        .or(config.endpoint_url().map(str::to_owned))
        .or_else(in_china);
    if let Some(endpoint) = endpoint {
        check_endpoint(&endpoint)?;
        builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
    }
    builder = match (&access.keys, config.credentials_provider()) {
        (Some(keys), _) if !access.anonymous => {
            check_keys(&keys.id, keys.token.as_deref())?;
            let builder = builder
                .with_access_key_id(&keys.id)
                .with_secret_access_key(&keys.secret);
            keys.token.iter().fold(builder, AmazonS3Builder::with_token)
        }
        (_, Some(chain)) => {
            let provider = Renewing {
                chain,
                current: Mutex::default(),
            };
            provider.credential().await?;
            builder.with_credentials(Arc::new(provider))
        }
        // The library asks the cloud's metadata service unless it is given some keys.
        (_, None) => builder
            .with_skip_signature(true)
            .with_access_key_id("")
            .with_secret_access_key(""),
    };
    let options = ClientOptions::new()
        .with_allow_http(true)
        .with_connect_timeout(Duration::from_secs(3))
        .with_timeout(Duration::from_secs(120));
    let built = builder.with_client_options(options).build();
    built.map_err(|error| {
        Error::invalid(format!("cannot set S3 up for the bucket {bucket}: {error}"))
    })
}

async fn configuration(access: &Access) -> SdkConfig {
    // It is the library's default client for fetching credentials, but for its cryptography.
    let http =
        aws_smithy_http_client::Builder::new().build_with_connector_fn(|settings, components| {
            let mut connector =
                ConnectorBuilder::default().tls_provider(Provider::Rustls(CryptoMode::Ring));
            connector.set_connector_settings(settings.cloned());
            connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
            connector.proxy_config(ProxyConfig::from_env()).build()
        });
    let mut loader = aws_config::from_env().http_client(http.clone());
    let mut profile = ProfileFileRegionProvider::builder();
    if let Some(name) = &access.profile {
        // As with the command line's `--profile`, its keys outrank those in the environment.
        let keys = ProfileFileCredentialsProvider::builder()
            .configure(&ProviderConfig::without_region().with_http_client(http))
            .profile_name(name)
            .build();
        loader = loader.profile_name(name).credentials_provider(keys);
        profile = profile.profile_name(name);
    }
    if access.anonymous || access.keys.is_some() {
        loader = loader.no_credentials();
    }
    // The default chain would go on to ask the metadata service, which takes seconds off AWS.
    let region = RegionProviderChain::first_try(access.region.clone().map(Region::new))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(profile.build())
        .or_else(Region::new("us-east-1"));
    loader.region(region).load().await
}

/// The AWS chain's credentials, kept until they are about to expire.
#[derive(Debug)]
struct Renewing {
    chain: SharedCredentialsProvider,
    current: Mutex<Option<Credentials>>,
}

impl Renewing {
    async fn credential(&self) -> Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let credentials = match current.clone() {
            Some(fresh) if lasts(&fresh, RENEWAL_MARGIN) => fresh,
            old => match self.chain.provide_credentials().await {
                Ok(new) => new,
                // The margin is there so that a renewal may fail, and be tried again.
                Err(error) => old
                    .filter(|credential| lasts(credential, Duration::ZERO))
                    .ok_or_else(|| not_found(&error))?,
            },
        };
        check_keys(credentials.access_key_id(), credentials.session_token())?;
        let credentials = current.insert(credentials);
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        }))
    }
}

impl CredentialProvider for Renewing {
    type Credential = AwsCredential;

    fn get_credential<'a: 'b, 'b>(
        &'a self,
    ) -> BoxFuture<'b, object_store::Result<Arc<AwsCredential>>> {
        let wrap = |error: Error| object_store::Error::Generic {
            store: "S3",
            source: error.into(),
        };
        self.credential()
            .map(move |outcome| outcome.map_err(wrap))
            .boxed()
    }
}

fn lasts(credentials: &Credentials, time: Duration) -> bool {
    credentials
        .expiry()
        .is_none_or(|end| end > SystemTime::now() + time)
}

fn not_found(error: &(dyn std::error::Error + 'static)) -> Error {
    let cause = std::iter::successors(Some(error), |&cause| cause.source()).last();
    Error::invalid(format!(
        "found no S3 credentials ({}). Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, \
         or AWS_PROFILE. For a public bucket, set the option s3.anonymous to true.",
        cause.map(ToString::to_string).unwrap_or_default()
    ))
}

fn check_region(region: &str) -> Result<()> {
    match is_plain(region) {
        true => Ok(()),
        false => Err(Error::invalid(
            "the S3 region must be a name like us-east-1. Check AWS_REGION and the option s3.region.",
        )),
    }
}

fn check_keys(id: &str, token: Option<&str>) -> Result<()> {
    let mut characters = id.chars().chain(token.unwrap_or_default().chars());
    match characters.any(char::is_control) {
        true => Err(Error::invalid(
            "the S3 key's id or session token holds a line break or another control character. Remove it.",
        )),
        false => Ok(()),
    }
}
