//! Chooses a path's store, and holds what it takes to reach that.

use std::fmt;

use lakehead_connector::{Error, Options, Result};
use serde::{Deserialize, Serialize};

use crate::settings::check_endpoint;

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

    /// Those of them whose values are secrets.
    pub const SECRETS: [&str; 3] = [
        "s3.access_key_id",
        "s3.secret_access_key",
        "s3.session_token",
    ];

    /// Reads a table's options.
    pub fn new(options: &Options) -> Result<Self> {
        let [endpoint, region, profile, _, id, secret, token] =
            Self::OPTIONS.map(|name| options.get(name).map(str::to_owned));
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
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("endpoint", &self.endpoint)
            .finish_non_exhaustive()
    }
}
