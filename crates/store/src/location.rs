//! What a user typed becomes a path.

use std::path::{Path, PathBuf};

use lakehead_connector::{Error, Result};

use crate::settings::is_plain;

/// A kind of object store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cloud {
    S3,
    Azure,
    Gcs,
}

impl Cloud {
    pub(crate) fn of(location: &str) -> Option<Self> {
        match origin(location)?.0.to_lowercase().as_str() {
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "az" | "abfs" | "abfss" | "wasb" | "wasbs" => Some(Self::Azure),
            "gs" => Some(Self::Gcs),
            _ => None,
        }
    }

    /// Its name in messages. In lower case, it starts the names of its options, and is its cargo feature.
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::S3 => "S3",
            Self::Azure => "Azure",
            Self::Gcs => "GCS",
        }
    }

    #[cfg(not(all(feature = "azure", feature = "gcs")))]
    pub(crate) fn not_built(self) -> Error {
        let title = self.title();
        Error::unsupported(format!("this Lakehead was built without {title}.")).with_hint(format!(
            "Turn the cargo feature {} on.",
            title.to_lowercase()
        ))
    }

    fn check_bucket(self, bucket: &str) -> Result<()> {
        let form = match self {
            Self::Azure
                if let Some((container, host)) = bucket.split_once('@')
                    && !container.is_empty()
                    && is_plain(container)
                    && azure_account(host).is_some() =>
            {
                return Ok(());
            }
            _ if !bucket.is_empty() && is_plain(bucket) => return Ok(()),
            Self::S3 => "an S3 location is s3://BUCKET/PATH",
            Self::Azure => {
                "an Azure location is az://CONTAINER/PATH or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
            }
            Self::Gcs => "a GCS location is gs://BUCKET/PATH",
        };
        Err(Error::invalid(format!(
            "{form}. Keys and endpoints go in variables or options."
        )))
    }
}

/// The storage account with this host, if that is one of Azure's.
pub(crate) fn azure_account(host: &str) -> Option<&str> {
    let (account, domain) = host
        .split_once('.')
        .filter(|(account, _)| !account.is_empty() && is_plain(account))?;
    ["dfs.core.windows.net", "blob.core.windows.net"]
        .contains(&domain)
        .then_some(account)
}

/// The path that `location` means in any working folder. It may start with `~/`, `file://`, or a
/// cloud's scheme.
pub fn absolute(location: &str) -> Result<String> {
    let location = location.strip_prefix("file://").unwrap_or(location);
    if let Some((scheme, host)) = origin(location) {
        let Some(cloud) = Cloud::of(location) else {
            return Ok(location.to_owned());
        };
        cloud.check_bucket(host)?;
        let own = if cloud == Cloud::S3 {
            "s3".to_owned()
        } else {
            scheme.to_lowercase()
        };
        return Ok(own + &location[scheme.len()..]);
    }
    let path = match (Path::new(location).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(location),
    };
    let unusable =
        |why: String| Error::invalid(format!("'{location}' is not a usable path: {why}"));
    let path = std::path::absolute(path).map_err(|error| unusable(error.to_string()))?;
    let path = path.into_os_string().into_string();
    path.map_err(|_| unusable("the working folder's name is not UTF-8".to_owned()))
}

/// A location as [`absolute`] gives it, with one slash at its end.
pub fn folder(location: &str) -> Result<String> {
    Ok(format!("{}/", absolute(location)?.trim_end_matches('/')))
}

/// One spelling for the several that Hadoop has of a disk and of S3.
pub fn from_hadoop(path: &str) -> String {
    match path.split_once(':') {
        Some(("file", local)) => format!("/{}", local.trim_start_matches('/')),
        Some(("s3a" | "s3n", rest)) => format!("s3:{rest}"),
        _ => path.to_owned(),
    }
}

/// Whether a location is on a disk or in a cloud, and not another connector's URL.
pub fn is_in_a_store(location: &str) -> bool {
    !is_url(location) || Cloud::of(location).is_some()
}

/// Whether a location starts with a scheme, and so is not on the local disk.
pub fn is_url(location: &str) -> bool {
    origin(location).is_some()
}

/// The scheme and bucket of a URL. Paths with the same origin are in the same store.
pub fn origin(path: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = path
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains('/'))?;
    Some((scheme, rest.split('/').next().unwrap_or(rest)))
}

/// Markers, checksums and the staging folders of writers have such names.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

/// The path of a folder, the same whatever links lead there or to the folders above it.
pub fn canonical(folder: &str) -> String {
    let resolved = |there: &Path| {
        let below = Path::new(folder).strip_prefix(there).ok()?;
        Some(there.canonicalize().ok()?.join(below))
    };
    let local = (!is_url(folder)).then(|| Path::new(folder).ancestors().find_map(resolved));
    match local.flatten() {
        Some(path) => format!("{}/", path.to_string_lossy().trim_end_matches('/')),
        None => folder.to_owned(),
    }
}
