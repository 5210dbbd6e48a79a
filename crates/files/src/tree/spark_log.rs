//! The log of Spark's streaming file sink. Files that it does not list are leftovers of failed
//! batches, and would repeat rows.

use std::collections::{BTreeSet, HashMap};

use lakehead_connector::{Error, Result};
use lakehead_store::{Entry, Store};
use lakehead_table::hive::{Segment, unescape};
use serde::Deserialize;

const FOLDER: &str = "_spark_metadata";

#[derive(Deserialize)]
struct Line {
    path: String,
    action: Option<String>,
}

/// For each folder of the table, the names in it that lead to committed files.
pub(super) struct SparkLog(HashMap<String, BTreeSet<String>>);

impl SparkLog {
    /// Reads the log of the table at `root`, if its `entries` show one.
    pub(super) async fn read(
        store: &dyn Store,
        root: &str,
        entries: &[Entry],
    ) -> Result<Option<Self>> {
        if !entries.iter().any(|entry| entry.name == FOLDER) {
            return Ok(None);
        }
        let log = format!("{root}{FOLDER}/");
        let mut paths = BTreeSet::new();
        for name in batches(&log, &store.list_one(&log).await?)? {
            for line in lines(store, &format!("{log}{name}")).await? {
                match line.action.as_deref() {
                    Some("delete") => paths.remove(&line.path),
                    _ => paths.insert(line.path),
                };
            }
        }
        let paths: Vec<_> = paths.iter().map(|uri| unescape(uri)).collect();
        let mut folders = HashMap::<_, BTreeSet<_>>::new();
        for names in relative(&paths, entries) {
            let mut folder = root.to_owned();
            for name in names {
                folders
                    .entry(folder.clone())
                    .or_default()
                    .insert(name.to_owned());
                folder = format!("{folder}{name}/");
            }
        }
        Ok(Some(Self(folders)))
    }

    /// Those of a folder's entries that the log lists. One that is gone becomes an error.
    pub(super) fn committed(&self, folder: &str, entries: Vec<Entry>) -> Vec<Entry> {
        let entry = |name: &String| match entries.binary_search_by(|entry| entry.name.cmp(name)) {
            Ok(found) => entries[found].clone(),
            Err(_) => Entry {
                name: name.clone(),
                kind: Err(Error::not_found(format!(
                    "{folder}{name} is listed in {FOLDER} and does not exist. Restore it, or \
                     remove {FOLDER} to read the files that are there."
                ))),
            },
        };
        self.0
            .get(folder)
            .into_iter()
            .flatten()
            .map(entry)
            .collect()
    }
}

/// The files of the log that count: the last compacted batch, and all after it.
fn batches<'a>(log: &str, entries: &'a [Entry]) -> Result<Vec<&'a str>> {
    let number = |entry: &'a Entry| {
        Some((
            entry
                .name
                .trim_end_matches(".compact")
                .parse::<u64>()
                .ok()?,
            &*entry.name,
        ))
    };
    let mut batches: Vec<_> = entries.iter().filter_map(number).collect();
    batches.sort_unstable();
    let compacted = batches
        .iter()
        .rposition(|(_, name)| name.ends_with(".compact"));
    let batches = &batches[compacted.unwrap_or(0)..];
    match batches.windows(2).find(|pair| pair[0].0 + 1 != pair[1].0) {
        Some(gap) => Err(Error::damaged(format!(
            "{log} lacks the batch after {}. Restore it, or remove {FOLDER} to read the files \
             that are there.",
            gap[0].0
        ))),
        None => Ok(batches.iter().map(|(_, name)| *name).collect()),
    }
}

async fn lines(store: &dyn Store, path: &str) -> Result<Vec<Line>> {
    let bytes = store.read(path).await?;
    let damaged = |why: String| {
        Error::damaged(format!(
            "{path} is not a log of Spark's: {why}. Restore it."
        ))
    };
    let body = bytes
        .strip_prefix(b"v1")
        .ok_or_else(|| damaged("it does not start with v1".to_owned()))?;
    let lines = serde_json::Deserializer::from_slice(body).into_iter();
    lines
        .collect::<Result<_, _>>()
        .map_err(|error| damaged(error.to_string()))
}

/// Each path below the table's root. The log names the place where the table was written, which
/// may not be where it is now, so only the partition folders and the file's name are kept.
fn relative<'a>(paths: &'a [impl AsRef<str>], root: &[Entry]) -> Vec<Vec<&'a str>> {
    let root_key = root
        .iter()
        .find_map(|entry| Segment::parse(&entry.name))
        .map(|segment| segment.key);
    let below_root = |path: &'a str| {
        let names: Vec<_> = path.split('/').collect();
        let file = names.len() - 1;
        let keys = names[..file]
            .iter()
            .rev()
            .map_while(|name| Segment::parse(name));
        let depth = keys
            .into_iter()
            .position(|segment| Some(segment.key) == root_key)
            .map_or(0, |depth| depth + 1);
        names[file - depth..].to_vec()
    };
    paths.iter().map(|path| below_root(path.as_ref())).collect()
}
