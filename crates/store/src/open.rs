//! Chooses the store for a path.

use std::sync::Arc;

use lakehead_connector::{Error, ReadContext, Result};

use crate::{Access, LocalDisk, Store, origin};

impl Access {
    /// The store that holds an absolute path. An `Arc<dyn Store>` among the context's resources
    /// stands in for every other.
    pub fn store(&self, path: &str, cx: &ReadContext) -> Result<Arc<dyn Store>> {
        if let Some(store) = cx.resource::<Arc<dyn Store>>() {
            return Ok(Arc::clone(store));
        }
        match origin(path) {
            None => Ok(Arc::new(LocalDisk)),
            #[cfg(feature = "s3")]
            Some(("s3", bucket)) => {
                let keys = self
                    .keys
                    .clone()
                    .or_else(|| Self::new(cx.credentials()).ok()?.keys);
                Ok(crate::s3::Bucket::shared(
                    bucket,
                    Self {
                        keys,
                        ..self.clone()
                    },
                ))
            }
            #[cfg(not(feature = "s3"))]
            Some(("s3", _)) => Err(Error::unsupported("this Lakehead was built without S3.")
                .with_hint("Turn the cargo feature s3 on.")),
            Some((scheme, _)) => Err(Error::unsupported(format!(
                "{scheme}:// locations are not supported. Use a local path or s3://."
            ))),
        }
    }
}
