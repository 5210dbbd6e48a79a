//! A bucket's client, which is made when it is first needed, and again when vended credentials change.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lakehead_connector::{Options, Result};
use object_store::list::PaginatedListStore;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use tokio::sync::Mutex;

use crate::Access;
use crate::location::Cloud;

/// Enough to ride out throttling, and few enough that a dead endpoint is reported in seconds.
pub(super) const RETRIES: RetryConfig = RetryConfig {
    max_retries: 6,
    retry_timeout: Duration::from_secs(10),
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(2),
        base: 2.0,
    },
};

pub(super) trait Objects: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Objects for T {}

pub(super) type Client = Arc<dyn Objects>;

pub(super) struct Connection {
    pub(super) cloud: Cloud,
    bucket: String,
    access: Access,
    current: Mutex<Option<Current>>,
}

struct Current {
    client: Client,
    granted: Options,
    renew_at: Option<SystemTime>,
}

impl Connection {
    pub(super) fn new(cloud: Cloud, bucket: &str, access: Access) -> Self {
        Self {
            cloud,
            bucket: bucket.to_owned(),
            access,
            current: Mutex::default(),
        }
    }

    pub(super) async fn client(&self) -> Result<Client> {
        let mut current = self.current.lock().await;
        if let Some(fresh) = current
            .as_ref()
            .filter(|current| current.renew_at.is_none_or(|time| time > SystemTime::now()))
        {
            return Ok(Arc::clone(&fresh.client));
        }
        let grant = match &self.access.vendor {
            Some(entry) => entry.catalog.credentials(&entry.name).await?,
            None => Default::default(),
        };
        let client = match current.take().filter(|old| old.granted == grant.options) {
            Some(old) => old.client,
            None => Box::pin(self.connect(&self.access.with_grant(&grant.options)?)).await?,
        };
        *current = Some(Current {
            client: Arc::clone(&client),
            granted: grant.options,
            renew_at: grant.renew_at,
        });
        Ok(client)
    }

    async fn connect(&self, access: &Access) -> Result<Client> {
        Ok(match self.cloud {
            Cloud::S3 => Arc::new(super::s3::connect(&self.bucket, access).await?),
            #[cfg(feature = "azure")]
            Cloud::Azure => Arc::new(super::azure::connect(&self.bucket, access)?),
            #[cfg(feature = "gcs")]
            Cloud::Gcs => Arc::new(super::gcs::connect(&self.bucket, access)?),
            #[cfg(not(all(feature = "azure", feature = "gcs")))]
            other => return Err(other.not_built()),
        })
    }
}

pub(super) fn client_options() -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(true)
        .with_connect_timeout(Duration::from_secs(3))
        .with_timeout(Duration::from_secs(120))
}
