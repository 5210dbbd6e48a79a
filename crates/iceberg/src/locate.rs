//! Finds the metadata file that a path means.
//!
//! A table at a path commits `v7.metadata.json`, if that is absent. A catalog's writers each make a file such as
//! `00007-` and an id, and the catalog knows which of them counts.

use lakehead_connector::{Error, Result};
use lakehead_store::{Entry, Kind, Stamp, if_found};
use lakehead_table::TableLocation;
use lakehead_table::foreign::is_mark;

pub(crate) const FOLDER: &str = "metadata";
pub(crate) const HINT: &str = "version-hint.text";
/// The longer first, since a name with the first ends in the second too.
const ENDINGS: [&str; 3] = [".gz.metadata.json", ".metadata.json", ".metadata.json.gz"];
const ASK_CATALOG: &str =
    "Ask the table's catalog for its metadata file, and give the path of that.";

/// A metadata file that may be the table's latest.
pub(crate) struct Candidate {
    pub(crate) path: String,
    pub(crate) stamp: Stamp,
    /// Its number, if it was committed by its path.
    pub(crate) number: Option<u64>,
    /// Whether the hint names it, or one that it follows for certain.
    pub(crate) is_hinted: bool,
}

/// The name of a metadata file without its ending.
pub(crate) fn stem(name: &str) -> Option<&str> {
    ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))
}

pub(crate) fn number(stem: &str) -> Option<u64> {
    stem.trim_start_matches('v').split('-').next()?.parse().ok()
}

/// Whether a path with one of the endings is Iceberg's. Any JSON may end so.
pub(crate) fn is_metadata(file: &str) -> bool {
    let (folder, name) = file.rsplit_once('/').unwrap_or_default();
    folder.rsplit('/').next() == Some(FOLDER) || stem(name).and_then(number).is_some()
}

/// The folder of the table whose metadata file this is, as far as its path tells.
pub(crate) fn root_of(file: &str) -> &str {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    folder
        .strip_suffix(FOLDER)
        .filter(|root| root.ends_with('/'))
        .unwrap_or(folder)
}

/// Whether the folder has a table, or a load that is about to make one.
pub(crate) async fn is_table(location: &TableLocation) -> Result<bool> {
    let is_own = |Entry { name, .. }: &Entry| {
        name == HINT || is_mark(name) || stem(name).and_then(number).is_some()
    };
    Ok(location.has_folder(&format!("{FOLDER}/")).await?
        && entries(location).await?.iter().any(is_own))
}

/// Whether some table has committed in the folder.
pub(crate) async fn has_snapshots(location: &TableLocation) -> Result<bool> {
    let is_of_snapshot = |Entry { name, .. }: &Entry| name.starts_with("snap-") || name == HINT;
    Ok(entries(location).await?.iter().any(is_of_snapshot))
}

/// The last file of each kind in a table's folder. One that has entered or left a catalog has both, which are numbered apart.
pub(crate) async fn candidates(location: &TableLocation) -> Result<Vec<Candidate>> {
    let folder = format!("{}{FOLDER}/", location.root);
    // The hint is set after its commit, and so is read first.
    let (hint, names) = (hint(location).await?, numbered(location).await?);
    if let Some(hint) = &hint
        && let Some(hinted) = number(hint)
        && names.iter().all(|(number, ..)| *number < hinted)
    {
        return Err(Error::damaged(format!(
            "it names {hint}, and that metadata file is missing."
        ))
        .in_file(&format!("{folder}{HINT}"))
        .with_hint("Restore it, or name an earlier one."));
    }
    let is_named = |name: &str| {
        hint.as_deref()
            .is_some_and(|hint| name == hint || stem(name) == Some(hint))
    };
    let (at_path, in_catalog): (Vec<_>, Vec<_>) = names
        .into_iter()
        .partition(|(_, name, _)| name.starts_with('v'));
    let (mut candidates, candidate) =
        (Vec::new(), |(number, name, stamp): &Numbered, is_hinted| {
            Candidate {
                path: format!("{folder}{name}"),
                stamp: *stamp,
                number: name.starts_with('v').then_some(*number),
                is_hinted,
            }
        });
    let highest = in_catalog.iter().map(|(number, ..)| *number).max();
    let with = |wanted| {
        Vec::from_iter(
            in_catalog
                .iter()
                .filter(|(number, ..)| Some(*number) == wanted),
        )
    };
    match (&with(highest)[..], &with(Some(0))[..]) {
        (last, _) if let Some(file) = last.iter().find(|(_, name, _)| is_named(name)) => {
            candidates.push(candidate(file, true))
        }
        ([(_, one, _), (_, other, _), ..], _) => {
            return Err(Error::invalid(format!(
                "{folder} has both {one} and {other}, and only one was committed."
            ))
            .with_hint(ASK_CATALOG));
        }
        (_, [(_, one, _), (_, other, _), ..]) => {
            return Err(Error::invalid(format!(
                "{folder} has both {one} and {other}, so more than one table was made there."
            ))
            .with_hint(ASK_CATALOG));
        }
        (last, _) => candidates.extend(last.iter().map(|file| candidate(file, false))),
    }
    candidates.extend(
        at_path
            .iter()
            .max_by_key(|(number, name, _)| (number, name))
            .map(|file| candidate(file, hint.is_some())),
    );
    Ok(candidates)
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

/// A metadata file's number, name and stamp.
pub(crate) type Numbered = (u64, String, Stamp);

pub(crate) async fn numbered(location: &TableLocation) -> Result<Vec<Numbered>> {
    let file = |Entry { name, kind }| match kind {
        Ok(Kind::File(stamp)) => Some((number(stem(&name)?)?, name, stamp)),
        _ => None,
    };
    Ok(entries(location)
        .await?
        .into_iter()
        .filter_map(file)
        .collect())
}

async fn entries(location: &TableLocation) -> Result<Vec<Entry>> {
    let entries = location
        .store
        .list_one(&format!("{}{FOLDER}/", location.root))
        .await;
    Ok(if_found(entries)?.unwrap_or_default())
}
