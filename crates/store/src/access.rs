//! Chooses a path's store, and holds what it takes to reach that.

use std::fmt;
use std::sync::Arc;

use lakehead_connector::{Error, Options, ReadContext, Result};
use serde::{Deserialize, Serialize};

use crate::s3::Bucket;
use crate::s3::settings::check_endpoint;
use crate::{LocalDisk, Store, origin};

/// A table's `s3.*` options. What they leave open comes from the AWS command line's variables and
/// profiles.
///
/// Keys are left out when this is serialized. Another process takes them from its context's
/// credentials, or else from its own environment.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub(crate) endpoint: Option<String>,
    pub(crate) region: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) anonymous: bool,
    #[serde(skip)]
    pub(crate) keys: Option<Keys>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Keys {
    pub(crate) id: String,
    pub(crate) secret: String,
    pub(crate) token: Option<String>,
}

impl Access {
    /// The names of the options that [`Access::new`] reads.
    pub const OPTIONS: [&str; 7] = [
        "s3.endpoint",
        "s3.region",
        "s3.profile",
        "s3.anonymous",
        "s3.access_key_id",
        "s3.secret_access_key",
        "s3.session_token",
    ];

    /// Reads a table's options.
    pub fn new(options: &Options) -> Result<Self> {
        let [endpoint, region, profile, _, id, secret, token] =
            Self::OPTIONS.map(|it| options.get(it).map(str::to_owned));
        // It travels in splits, even those of a table that never connects.
        if let Some(endpoint) = &endpoint {
            check_endpoint(endpoint)?;
        }
        let keys = match (id, secret) {
            (Some(id), Some(secret)) => Some(Keys { id, secret, token }),
            (None, None) => None,
            _ => {
                return Err(Error::invalid(
                    "set both s3.access_key_id and s3.secret_access_key, or neither",
                ));
            }
        };
        let anonymous = options.flag("s3.anonymous")? == Some(true);
        Ok(Self {
            endpoint,
            region,
            profile,
            anonymous,
            keys,
        })
    }

    /// The store that holds an absolute path. An `Arc<dyn Store>` among the context's resources
    /// stands in for every other.
    pub fn store(&self, path: &str, cx: &ReadContext) -> Result<Arc<dyn Store>> {
        if let Some(store) = cx.resource::<Arc<dyn Store>>() {
            return Ok(Arc::clone(store));
        }
        match origin(path) {
            None => Ok(Arc::new(LocalDisk)),
            Some(("s3", bucket)) => {
                let keys = self
                    .keys
                    .clone()
                    .or_else(|| Self::new(cx.credentials()).ok()?.keys);
                Ok(Bucket::shared(
                    bucket,
                    Self {
                        keys,
                        ..self.clone()
                    },
                ))
            }
            Some((scheme, _)) => Err(Error::unsupported(format!(
                "{scheme}:// locations are not supported. Use a local path or s3://."
            ))),
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}
