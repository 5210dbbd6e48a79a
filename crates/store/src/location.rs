//! What a user typed becomes a path.

use std::path::{Path, PathBuf};

use lakehead_connector::{Error, Result};

use crate::settings::is_plain;

/// The path that `location` means in any working folder. It may start with `~/`, `file://`, `s3://`
/// or `s3a://`.
pub fn absolute(location: &str) -> Result<String> {
    let location = location.strip_prefix("file://").unwrap_or(location);
    if let Some((scheme, host)) = origin(location) {
        return match scheme.to_lowercase().as_str() {
            "s3" | "s3a" if host.is_empty() || !is_plain(host) => Err(Error::invalid(
                "an S3 location is s3://BUCKET/PATH. Keys and endpoints go in variables or options.",
            )),
            "s3" | "s3a" => Ok(format!("s3{}", &location[scheme.len()..])),
            _ => Ok(location.to_owned()),
        };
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
