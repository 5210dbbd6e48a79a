//! Finds a region, an endpoint and credentials as the AWS command line would.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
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
use lakehead_connector::{Error, Result};
use object_store::CredentialProvider;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;
use tokio::sync::Mutex;

use super::options::{check_header, variable};
use crate::Access;
use crate::settings::{check_endpoint, is_plain};

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(300);

/// The way to one of AWS's services. Its credentials are kept until they are about to expire.
#[derive(Debug)]
pub struct Aws {
    service: &'static str,
    region: String,
    endpoint: String,
    chain: Option<SharedCredentialsProvider>,
    current: Mutex<Option<Credentials>>,
}

impl Aws {
    /// Goes by the `s3.*` options of `access`, whatever the `service`, which is spelled as in `Glue`.
    pub async fn new(access: &Access, service: &'static str) -> Result<Self> {
        let config = configuration(access).await;
        let region = config.region().map(ToString::to_string).unwrap_or_default();
        if !is_plain(&region) {
            return Err(Error::invalid(format!(
                "the {service} region must be a name like us-east-1. Check AWS_REGION and the option {}region.",
                prefix(service)
            )));
        }
        let endpoint = access
            .get("s3.endpoint")
            .map(str::to_owned)
            .or_else(|| variable(&[&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase())]));
        let endpoint = endpoint
            .or(config.endpoint_url().map(str::to_owned))
            .unwrap_or_else(|| {
                format!(
                    "https://{}.{region}.amazonaws.com{}",
                    service.to_lowercase(),
                    if region.starts_with("cn-") { ".cn" } else { "" }
                )
            });
        check_endpoint(&endpoint, service)?;
        let keys = access
            .get("s3.access_key_id")
            .zip(access.get("s3.secret_access_key"))
            .filter(|_| !access.says("s3.anonymous"));
        let token = access.get("s3.session_token").map(str::to_owned);
        let given = keys.map(|(id, secret)| {
            SharedCredentialsProvider::new(Credentials::new(id, secret, token, None, "options"))
        });
        let aws = Self {
            service,
            region,
            endpoint: endpoint.trim_end_matches('/').to_owned(),
            chain: given.or(config.credentials_provider()),
            current: Mutex::default(),
        };
        if !aws.is_anonymous() {
            aws.credential().await?;
        }
        Ok(aws)
    }

    /// The service's URL, with no `/` at its end.
    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    /// Signs a request with SigV4, for the service that has this `name` in signatures.
    pub async fn sign(&self, request: &mut HttpRequest, name: &str) -> Result<()> {
        AwsAuthorizer::new(&*self.credential().await?, name, &self.region).authorize(request, None);
        Ok(())
    }

    pub(super) fn region(&self) -> &str {
        &self.region
    }

    pub(super) fn is_anonymous(&self) -> bool {
        self.chain.is_none()
    }

    async fn credential(&self) -> Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        let credentials = match (current.clone(), &self.chain) {
            (Some(fresh), _) if lasts(&fresh, RENEWAL_MARGIN) => fresh,
            (old, Some(chain)) => match chain.provide_credentials().await {
                Ok(new) => new,
                // The margin is there so that a renewal may fail, and be tried again.
                Err(error) => old
                    .filter(|credential| lasts(credential, Duration::ZERO))
                    .ok_or_else(|| self.not_found(&error))?,
            },
            (_, None) => {
                return Err(Error::invalid(format!(
                    "{} takes no anonymous requests",
                    self.service
                )));
            }
        };
        for part in [
            credentials.access_key_id(),
            credentials.session_token().unwrap_or_default(),
        ] {
            check_header(
                part,
                &format!("the {} key's id or session token", self.service),
            )?;
        }
        let credentials = current.insert(credentials);
        Ok(Arc::new(AwsCredential {
            key_id: credentials.access_key_id().to_owned(),
            secret_key: credentials.secret_access_key().to_owned(),
            token: credentials.session_token().map(str::to_owned),
        }))
    }

    fn not_found(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let cause = crate::cause(error);
        let error = Error::invalid(format!(
            "found no {} credentials ({cause}). Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.",
            self.service
        ));
        match self.service {
            "S3" => error.with_hint("For a public bucket, set the option s3.anonymous to true."),
            _ => error,
        }
    }
}

#[async_trait]
impl CredentialProvider for Aws {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        self.credential()
            .await
            .map_err(|error| object_store::Error::Generic {
                store: self.service,
                source: error.into(),
            })
    }
}

/// What starts the names of the options that a user gives for a service.
fn prefix(service: &str) -> &'static str {
    if service == "S3" { "s3." } else { "" }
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
    if let Some(name) = access.get("s3.profile") {
        // As with the command line's `--profile`, its keys outrank those in the environment.
        let keys = ProfileFileCredentialsProvider::builder()
            .configure(&ProviderConfig::without_region().with_http_client(http))
            .profile_name(name)
            .build();
        loader = loader.profile_name(name).credentials_provider(keys);
        profile = profile.profile_name(name);
    }
    if access.says("s3.anonymous") || access.get("s3.access_key_id").is_some() {
        loader = loader.no_credentials();
    }
    // The default chain would go on to ask the metadata service, which takes seconds off AWS.
    let region = RegionProviderChain::first_try(
        access
            .get("s3.region")
            .map(|region| Region::new(region.to_owned())),
    )
    .or_else(EnvironmentVariableRegionProvider::new())
    .or_else(profile.build())
    .or_else(Region::new("us-east-1"));
    loader.region(region).load().await
}

fn lasts(credentials: &Credentials, time: Duration) -> bool {
    credentials
        .expiry()
        .is_none_or(|end| end > SystemTime::now() + time)
}
