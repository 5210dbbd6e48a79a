//! A table as a REST catalog gives it, with the credentials that it vends.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lakehead_connector::{Grant, Options};
use serde::Deserialize;
use serde_json::Value as Json;

/// For how long credentials are used that do not say when they expire.
const UNKNOWN_LIFE: Duration = Duration::from_secs(600);

/// Iceberg's names of what Lakehead takes, each with its option.
const OPTIONS: [(&str, &str); 10] = [
    ("s3.access-key-id", "s3.access_key_id"),
    ("s3.secret-access-key", "s3.secret_access_key"),
    ("s3.session-token", "s3.session_token"),
    ("s3.endpoint", "s3.endpoint"),
    ("client.region", "s3.region"),
    ("s3.region", "s3.region"),
    ("gcs.oauth2.token", "gcs.token"),
    ("gcs.service.host", "gcs.endpoint"),
    ("adls.auth.shared-key.account.name", "azure.account"),
    ("adls.auth.shared-key.account.key", "azure.account_key"),
];

pub(super) type Properties = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Loaded {
    /// A staged table has none.
    pub(super) metadata_location: Option<String>,
    pub(super) metadata: Json,
    config: Option<Properties>,
    storage_credentials: Option<Vec<Credential>>,
}

#[derive(Deserialize)]
struct Credential {
    prefix: String,
    config: Properties,
}

/// A grant, and when it is of no more use.
#[derive(Clone)]
pub(super) struct Lease {
    pub(super) grant: Grant,
    pub(super) expires: SystemTime,
}

impl Loaded {
    pub(super) fn location(&self) -> Option<&str> {
        self.metadata["location"].as_str()
    }

    /// The `common` properties may name the endpoint that its keys are for.
    pub(super) fn lease(&self, common: Option<&Properties>) -> Lease {
        let folder = format!("{}/", self.location().unwrap_or_default());
        let fitting = self
            .storage_credentials
            .iter()
            .flatten()
            .filter(|credential| folder.starts_with(&credential.prefix));
        let closest = fitting
            .max_by_key(|credential| credential.prefix.len())
            .map(|credential| &credential.config);
        let properties: BTreeMap<_, _> = common
            .into_iter()
            .chain(&self.config)
            .chain(closest)
            .flatten()
            .map(|(name, value)| (name.as_str(), value))
            .collect();
        let mut options: Options = OPTIONS
            .iter()
            .filter_map(|(theirs, ours)| Some((ours, *properties.get(theirs)?)))
            .collect();
        // Azure's are named after their account's host.
        for (name, value) in &properties {
            if let Some(account) = name
                .strip_prefix("adls.sas-token.")
                .and_then(|host| host.split('.').next())
                && (folder.contains(&format!("@{account}.")) || !folder.contains('@'))
            {
                options.extend([("azure.account", account), ("azure.sas_token", value)]);
            }
        }
        let ends = properties
            .iter()
            .filter(|(name, _)| name.contains("expires-at"));
        let end = ends
            .filter_map(|(_, milliseconds)| {
                UNIX_EPOCH.checked_add(Duration::from_millis(milliseconds.parse().ok()?))
            })
            .min();
        let (now, mut grant) = (SystemTime::now(), Grant::default());
        let expires = end.unwrap_or(now + 2 * UNKNOWN_LIFE);
        (grant.options, grant.renew_at) = (
            options,
            Some(now + expires.duration_since(now).unwrap_or_default() / 2),
        );
        Lease { grant, expires }
    }
}
