//! One flat listing in place of a descent, for stores where each listing is a request.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::Result;
use lakehead_store::{Entry, FlatPage, Kind, Store};

const REQUESTS: usize = 64;

/// The entries of folders that were listed ahead, or that a flat listing covered whole, until they are asked for.
#[derive(Default)]
pub(super) struct Prefetched(Mutex<HashMap<String, Vec<Entry>>>);

impl Prefetched {
    /// Takes one page under each folder, and returns how many it took. What a page does not reach
    /// is listed later, and so concurrently, where further pages would come one by one.
    pub(super) async fn fetch(&self, store: &dyn Store, folders: &[&str]) -> Result<usize> {
        let mut requests = Vec::new();
        for &folder in folders {
            if !self.has(folder)
                && let Some(page) = store.list_flat(folder)
            {
                requests.push(async move { page.await.map(|page| self.insert(folder, &page)) });
            }
        }
        let count = requests.len();
        stream::iter(requests)
            .buffer_unordered(REQUESTS)
            .try_collect()
            .await
            .map(|()| count)
    }

    pub(super) fn has(&self, folder: &str) -> bool {
        self.folders().contains_key(folder)
    }

    pub(super) fn put(&self, folder: String, entries: Vec<Entry>) {
        self.folders().insert(folder, entries);
    }

    pub(super) fn take(&self, folder: &str) -> Option<Vec<Entry>> {
        self.folders().remove(folder)
    }

    fn insert(&self, top: &str, page: &FlatPage) {
        let mut found = HashMap::from([(top.to_owned(), Vec::<Entry>::new())]);
        for (path, stamp) in &page.files {
            let mut folder = top.to_owned();
            for part in path.split_inclusive('/') {
                let (name, kind) = part
                    .strip_suffix('/')
                    .map_or((part, Kind::File(*stamp)), |folder| (folder, Kind::Folder));
                let entries = found.entry(folder.clone()).or_default();
                if !entries.last().is_some_and(|entry| {
                    entry.name == name && matches!(entry.kind, Ok(Kind::Folder))
                }) {
                    entries.push(Entry {
                        name: name.to_owned(),
                        kind: Ok(kind),
                    });
                }
                folder.push_str(part);
            }
        }
        if !page.is_whole {
            let last = format!("{top}{}", page.files.last().map_or("", |(path, _)| path));
            found.retain(|folder, _| !last.starts_with(folder));
        }
        found
            .values_mut()
            .for_each(|entries| entries.sort_by(|a, b| a.name.cmp(&b.name)));
        self.folders().extend(found);
    }

    fn folders(&self) -> MutexGuard<'_, HashMap<String, Vec<Entry>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
