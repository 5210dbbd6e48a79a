//! What it takes to reach a store.

use std::collections::BTreeMap;
use std::fmt;

use lakehead_connector::{CatalogEntry, Error, Options, Result};
use serde::{Deserialize, Serialize};

use crate::settings::check_endpoint;

/// A table's `s3.*`, `azure.*` and `gcs.*` options. What they leave open comes from each cloud's own
/// variables and files.
///
/// Secrets are left out when this is serialized. Another process takes them from its context's
/// credentials, or else from its own environment.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub(crate) settings: BTreeMap<String, String>,
    #[serde(skip)]
    pub(crate) secrets: BTreeMap<String, String>,
    /// Whether it has a vendor, or had one in the process that it came from.
    pub(crate) is_vended: bool,
    #[serde(skip)]
    pub(crate) vendor: Option<CatalogEntry>,
}

impl Access {
    /// The names of the options that [`Access::new`] reads.
    pub const OPTIONS: [&str; 16] = crate::joined(&[&Self::SETTINGS, &Self::SECRETS]);

    /// Those of them whose values are secrets.
    pub const SECRETS: [&str; 6] = [
        "s3.access_key_id",
        "s3.secret_access_key",
        "s3.session_token",
        "azure.account_key",
        "azure.sas_token",
        "gcs.token",
    ];

    const SETTINGS: [&str; 10] = [
        "s3.endpoint",
        "s3.region",
        "s3.profile",
        "s3.anonymous",
        "azure.account",
        "azure.endpoint",
        "azure.anonymous",
        "gcs.credentials",
        "gcs.endpoint",
        "gcs.anonymous",
    ];

    /// Reads a table's options.
    pub fn new(options: &Options) -> Result<Self> {
        for (cloud, title) in [("s3", "S3"), ("azure", "Azure"), ("gcs", "GCS")] {
            // It travels in splits, even those of a table that never connects.
            if let Some(endpoint) = options.get(&format!("{cloud}.endpoint")) {
                check_endpoint(endpoint, title)?;
            }
            options.flag(&format!("{cloud}.anonymous"))?;
        }
        if options.get("s3.access_key_id").is_some()
            != options.get("s3.secret_access_key").is_some()
        {
            return Err(Error::invalid(
                "set both s3.access_key_id and s3.secret_access_key, or neither",
            ));
        }
        let among = |names: &[&str]| {
            names
                .iter()
                .filter_map(|&name| Some((name.to_owned(), options.get(name)?.to_owned())))
                .collect()
        };
        Ok(Self {
            settings: among(&Self::SETTINGS),
            secrets: among(&Self::SECRETS),
            ..Self::default()
        })
    }

    /// Asks a table's catalog for credentials, which outrank its own. A process that is sent this
    /// asks the [`CatalogEntry`] among its context's resources.
    #[must_use]
    pub fn vended_by(self, entry: CatalogEntry) -> Self {
        Self {
            is_vended: true,
            vendor: Some(entry),
            ..self
        }
    }
}

impl fmt::Debug for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Access")
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
