//! What a user typed becomes a path and a store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use lakehead_connector::{Error, ReadContext, Result};

use crate::{LocalDisk, Store};

/// The path that `location` means in any working folder. It may start with `~/` or `file://`.
pub fn absolute(location: &str) -> Result<String> {
    let location = location.strip_prefix("file://").unwrap_or(location);
    if is_url(location) {
        return Ok(location.to_owned());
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

/// The store that holds an absolute path. An `Arc<dyn Store>` among the context's resources
/// stands in for every other.
pub fn for_path(path: &str, cx: &ReadContext) -> Result<Arc<dyn Store>> {
    if let Some(store) = cx.resource::<Arc<dyn Store>>() {
        return Ok(Arc::clone(store));
    }
    match path.split_once("://") {
        Some((scheme, _)) if is_url(path) => Err(Error::unsupported(format!(
            "{scheme}:// locations are not supported. Copy the table to a local disk."
        ))),
        _ => Ok(Arc::new(LocalDisk)),
    }
}

fn is_url(location: &str) -> bool {
    location
        .split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains('/'))
}
