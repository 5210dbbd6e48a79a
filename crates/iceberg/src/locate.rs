//! Finds the metadata file that a path means.

use futures::future::try_join_all;
use lakehead_connector::{Error, Result};
use lakehead_store::if_found;
use lakehead_table::TableLocation;

pub(crate) const FOLDER: &str = "metadata";
const HINT: &str = "version-hint.text";
/// The longer first, since a name with the first ends in the second too.
const ENDINGS: [&str; 3] = [".gz.metadata.json", ".metadata.json", ".metadata.json.gz"];

/// The name of a metadata file without its ending.
pub(crate) fn stem(name: &str) -> Option<&str> {
    ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

/// That of `v7`, or of `00007-` and an id.
pub(crate) fn number(stem: &str) -> Option<u64> {
    stem.trim_start_matches('v').split('-').next()?.parse().ok()
}

/// The folder of the table whose metadata file this is.
pub(crate) fn root_of(file: &str) -> &str {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    folder
        .strip_suffix(FOLDER)
        .filter(|root| root.ends_with('/'))
        .unwrap_or(folder)
}

pub(crate) async fn is_table(location: &TableLocation) -> Result<bool> {
    Ok(location.has_folder(FOLDER).await?
        && (hint(location).await?.is_some() || !numbered(location).await?.is_empty()))
}

/// The path of the latest metadata file in a table's folder.
pub(crate) async fn latest(location: &TableLocation) -> Result<String> {
    let (folder, hint) = (format!("{}{FOLDER}/", location.root), hint(location).await?);
    let (hinted, mut found) = (hint.as_deref().and_then(number), None);
    // A writer sets the hint after its commit, so it may be behind.
    for version in hinted.into_iter().flat_map(|first| first..=u64::MAX) {
        let exists = async |path: String| {
            Ok::<_, Error>(if_found(location.store.kind(&path).await)?.map(|_| path))
        };
        let paths =
            try_join_all(ENDINGS.map(|ending| exists(format!("{folder}v{version}{ending}"))))
                .await?;
        match paths.into_iter().flatten().next() {
            Some(path) => found = Some(path),
            None => break,
        }
    }
    if let Some(path) = found {
        return Ok(path);
    }
    let mut names = numbered(location).await?;
    let highest = names.iter().map(|(number, _)| *number).max();
    if let Some(hint) = hint.as_ref().filter(|_| hinted > highest) {
        return Err(Error::damaged(format!(
            "it names {hint}, and that metadata file is missing."
        ))
        .in_file(&format!("{folder}{HINT}"))
        .with_hint("Restore it, or name an earlier one."));
    }
    names.retain(|(number, _)| Some(*number) == highest);
    let is_hinted = |name: &str| {
        hint.as_deref()
            .is_some_and(|hint| name == hint || stem(name) == Some(hint))
    };
    if let Some((_, name)) = names.iter().find(|(_, name)| is_hinted(name)) {
        return Ok(format!("{folder}{name}"));
    }
    match &names[..] {
        [] => Err(Error::not_found(format!(
            "{folder} has no metadata file, so there is no Iceberg table."
        ))
        .with_hint("Check the path.")),
        [(_, name)] => {
            location.cx.warn(format!(
                "reading {folder}{name}, which has the highest number. Only the table's catalog knows that it was committed."
            ));
            Ok(format!("{folder}{name}"))
        }
        [(_, one), (_, other), ..] => Err(Error::invalid(format!(
            "{folder} has both {one} and {other}, and only one was committed."
        ))
        .with_hint("Ask the table's catalog which, and give the path of that file.")),
    }
}

async fn hint(location: &TableLocation) -> Result<Option<String>> {
    let bytes = if_found(
        location
            .store
            .read(&format!("{}{FOLDER}/{HINT}", location.root))
            .await,
    )?;
    Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
}

/// The names of the metadata files, each with its number.
async fn numbered(location: &TableLocation) -> Result<Vec<(u64, String)>> {
    let entries = if_found(
        location
            .store
            .list_one(&format!("{}{FOLDER}/", location.root))
            .await,
    )?;
    let names = entries.into_iter().flatten().map(|entry| entry.name);
    Ok(names
        .filter_map(|name| Some((number(stem(&name)?)?, name)))
        .collect())
}
