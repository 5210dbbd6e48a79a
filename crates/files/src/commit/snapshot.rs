//! The table as of one commit, laid over whatever its folders hold at the moment.

use std::collections::{BTreeMap, HashMap, HashSet};

use lakehead_connector::Result;
use lakehead_store::{Entry, Kind, Stamp};

use super::record::commit_of;
use super::{KEPT_RECORDS, Log, Record};

#[derive(Default)]
pub(crate) struct Snapshot {
    pub(crate) number: u64,
    pub(crate) record: Record,
    /// For each folder, the entries that the record adds to it.
    added: HashMap<String, BTreeMap<String, Kind>>,
    /// For each file that the record adds, where it was staged.
    staged: HashMap<String, String>,
    removed: HashSet<String>,
}

impl Snapshot {
    /// It must be taken before any folder is listed.
    pub(crate) async fn take(log: &Log) -> Result<Self> {
        let state = log.state().await?;
        let (record, root) = (log.latest(&state).await?, &log.root);
        let mut snapshot = Self {
            number: state.latest,
            ..Self::default()
        };
        for file in &record.added {
            let (mut path, mut kind) = (
                format!("{root}{}", file.path),
                Kind::File(Stamp::of_size(file.size)),
            );
            snapshot
                .staged
                .insert(path.clone(), format!("{root}{}", file.staged));
            while let Some((folder, name)) =
                path.rsplit_once('/').filter(|_| path.len() > root.len())
            {
                snapshot
                    .added
                    .entry(format!("{folder}/"))
                    .or_default()
                    .insert(name.to_owned(), kind);
                (path, kind) = (folder.to_owned(), Kind::Folder);
            }
        }
        snapshot.removed = record
            .removed
            .iter()
            .map(|it| format!("{root}{it}"))
            .collect();
        Ok(Self { record, ..snapshot })
    }

    /// A folder's entries as they will be once the record is carried out.
    pub(crate) fn lay_over(&self, folder: &str, entries: &mut Vec<Entry>) {
        if !self.record.is_pending() {
            return;
        }
        let added = self.added.get(folder);
        entries.retain(|it| {
            !self.removed.contains(&format!("{folder}{}", it.name))
                && added.is_none_or(|added| !added.contains_key(&it.name))
        });
        entries.extend(added.into_iter().flatten().map(|(name, kind)| Entry {
            name: name.clone(),
            kind: Ok(*kind),
        }));
        entries.sort_by(|a, b| a.name.cmp(&b.name));
    }

    /// Where a file of the table may still lie, if it is being published.
    pub(crate) fn staged(&self, path: &str) -> Option<&String> {
        self.staged.get(path)
    }

    /// Checks that what was listed before this call lacks no file of the snapshot. Returns a test
    /// for the names of files that later commits added.
    pub(crate) async fn confirm(&self, log: &Log) -> Result<impl Fn(&str) -> bool + use<>> {
        let now = log.state().await?;
        if now.last_removal > self.number || now.latest >= self.number + KEPT_RECORDS {
            return Err(log.changed(&now));
        }
        let later = self.number + 1..=now.latest;
        Ok(move |name: &str| commit_of(name).is_some_and(|it| later.contains(&it)))
    }
}
