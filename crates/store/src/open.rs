//! Chooses the store for a path.

use std::sync::Arc;

use lakehead_connector::{Error, ReadContext, Result};

use crate::location::Cloud;
use crate::{Access, LocalDisk, Store, origin};

impl Access {
    /// The store that holds an absolute path. An `Arc<dyn Store>` among the context's resources
    /// stands in for every other.
    pub fn store(&self, path: &str, cx: &ReadContext) -> Result<Arc<dyn Store>> {
        if let Some(store) = cx.resource::<Arc<dyn Store>>() {
            return Ok(Arc::clone(store));
        }
        match (origin(path), Cloud::of(path)) {
            (None, _) => Ok(Arc::new(LocalDisk)),
            #[cfg(feature = "s3")]
            (Some((_, bucket)), Some(cloud)) => Ok(crate::cloud::Bucket::shared(
                cloud,
                bucket,
                self.completed(cx),
            )),
            #[cfg(not(feature = "s3"))]
            (_, Some(cloud)) => Err(cloud.not_built()),
            (Some((scheme, _)), None) => Err(Error::unsupported(format!(
                "{scheme}:// locations are not supported. Use a local path, s3://, az://, abfss:// or gs://."
            ))),
        }
    }

    /// With what it has left behind in another process.
    #[cfg(feature = "s3")]
    fn completed(&self, cx: &ReadContext) -> Self {
        let mut access = self.clone();
        if access.secrets.is_empty() {
            access.secrets = Self::new(cx.credentials()).unwrap_or_default().secrets;
        }
        if access.is_vended && access.vendor.is_none() {
            access.vendor = cx.resource().cloned();
        }
        access
    }
}
