//! The latest commit at some moment.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use lakehead_connector::Result;

use super::log::Log;
use super::record::Record;

/// What one look at a table's log showed. A statement shares one among all that name the table.
#[derive(Default)]
pub(crate) struct Head {
    /// Zero if nothing was ever committed.
    pub(crate) number: u64,
    pub(crate) record: Record,
    /// The last commit that was an overwrite, and the last of those that may have emptied a partition.
    pub(crate) last_overwrite: u64,
    pub(crate) last_clear: u64,
    /// In a statement that overwrites the table, the names in each folder that it has listed. The
    /// files of other tools have no commit's number, so only this tells that one came later.
    listed: OnceLock<Mutex<HashMap<String, HashSet<String>>>>,
}

impl Head {
    pub(crate) async fn read(log: &Log) -> Result<Arc<Self>> {
        let state = log.state().await?;
        let record = log.latest(&state).await?;
        // A pending record may not have written its markers yet.
        let last = |marked: u64, is_pending: bool| if is_pending { state.latest } else { marked };
        Ok(Arc::new(Self {
            number: state.latest,
            last_overwrite: last(state.last_overwrite, record.overwrites),
            last_clear: last(state.last_clear, record.clears),
            record,
            listed: OnceLock::new(),
        }))
    }

    pub(crate) fn remember_listings(&self) {
        self.listed.get_or_init(Mutex::default);
    }

    /// Notes the entries of a folder, whose path is given below the table's.
    pub(crate) fn note_listing(&self, folder: &str, entries: &[lakehead_store::Entry]) {
        if let Some(mut listed) = self.listed() {
            listed
                .entry(folder.to_owned())
                .or_default()
                .extend(entries.iter().map(|entry| entry.name.clone()));
        }
    }

    /// Whether the statement has listed a folder on the way to this file, and not found it there.
    pub(crate) fn was_missed(&self, path: &str) -> bool {
        let starts = [0]
            .into_iter()
            .chain(path.match_indices('/').map(|(slash, _)| slash + 1));
        self.listed().is_some_and(|listed| {
            starts.zip(path.split('/')).any(|(start, name)| {
                listed
                    .get(&path[..start])
                    .is_some_and(|names| !names.contains(name))
            })
        })
    }

    fn listed(&self) -> Option<MutexGuard<'_, HashMap<String, HashSet<String>>>> {
        Some(
            self.listed
                .get()?
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }
}
