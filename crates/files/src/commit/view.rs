//! The table as of one commit, laid over whatever its folders hold at the moment.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use lakehead_connector::Result;
use lakehead_store::{Entry, Kind, Stamp};

use super::Log;
use super::head::Head;
use super::record::commit_of;

#[derive(Default)]
pub(crate) struct View {
    pub(crate) head: Arc<Head>,
    /// For each folder, the entries that the record adds to it.
    added: HashMap<String, BTreeMap<String, Kind>>,
    /// For each file that the record adds, where it was staged.
    staged: HashMap<String, String>,
    removed: HashSet<String>,
}

impl View {
    /// That of the table at `root`. Its `head` must have been read before any folder is listed.
    pub(crate) fn new(head: Arc<Head>, root: &str) -> Self {
        let (record, mut view) = (&head.record, Self::default());
        for file in &record.added {
            let (mut path, mut kind) = (
                format!("{root}{}", file.path),
                Kind::File(Stamp::of_size(file.size)),
            );
            view.staged
                .insert(path.clone(), format!("{root}{}", file.staged));
            while let Some((folder, name)) =
                path.rsplit_once('/').filter(|_| path.len() > root.len())
            {
                view.added
                    .entry(format!("{folder}/"))
                    .or_default()
                    .insert(name.to_owned(), kind);
                (path, kind) = (folder.to_owned(), Kind::Folder);
            }
        }
        view.removed = record
            .removed
            .iter()
            .map(|path| format!("{root}{path}"))
            .collect();
        Self { head, ..view }
    }

    /// A folder's entries as they will be once the record is carried out.
    pub(crate) fn lay_over(&self, folder: &str, entries: &mut Vec<Entry>) {
        if !self.head.record.is_pending() {
            return;
        }
        let added = self.added.get(folder);
        entries.retain(|entry| {
            !self.removed.contains(&format!("{folder}{}", entry.name))
                && added.is_none_or(|added| !added.contains_key(&entry.name))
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

    /// Whether a file is named as one that a later commit added.
    pub(crate) fn may_be_later(&self, name: &str) -> bool {
        commit_of(name).is_some_and(|(commit, _)| commit > self.head.number)
    }

    /// Checks that what was listed before this call lacks no file of the snapshot. Returns a test
    /// for the names of files that later commits added.
    pub(crate) async fn confirm(&self, log: &Log) -> Result<impl Fn(&str) -> bool + use<>> {
        let now = log.state().await?;
        if now.last_removal > self.head.number {
            return Err(log.changed(&now));
        }
        let later = self.head.number + 1..=now.latest;
        Ok(move |name: &str| commit_of(name).is_some_and(|(commit, _)| later.contains(&commit)))
    }
}
