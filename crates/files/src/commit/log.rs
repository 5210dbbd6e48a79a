//! The folder of records: which is the latest, how the next is made, and how one is carried out.

use std::sync::Arc;

use bytes::Bytes;
use lakehead_connector::{Error, Result};
use lakehead_store::{Entry, Kind, Store, if_found};

use super::Record;

const FOLDER: &str = "_lakehead/commits/";
/// How many records stay behind the latest, so that a writer that was overtaken can tell.
pub(super) const KEPT_RECORDS: u64 = 64;

#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) store: Arc<dyn Store>,
    /// The table's folder.
    pub(crate) root: String,
}

/// What one listing of the log shows.
#[derive(Default)]
pub(super) struct State {
    /// Zero if nothing was ever committed.
    pub(super) latest: u64,
    latest_size: u64,
    /// The last commit that has begun to remove files.
    pub(super) last_removal: u64,
    /// The last that was an overwrite, and the last of those that may have emptied a partition.
    pub(super) last_overwrite: u64,
    pub(super) last_clear: u64,
    /// Every file of the log, with its commit's number.
    files: Vec<(u64, String)>,
}

impl Log {
    /// The entries of one of Lakehead's own folders, which may not exist.
    pub(crate) async fn entries(&self, folder: &str) -> Result<Vec<Entry>> {
        let entries = self.store.list_one(&format!("{}{folder}", self.root)).await;
        Ok(if_found(entries)?.unwrap_or_default())
    }

    pub(super) async fn state(&self) -> Result<State> {
        let folder = format!("{}{FOLDER}", self.root);
        let entries = self.entries(FOLDER).await?;
        let mut state = State::default();
        for entry in entries {
            let numbered = entry
                .name
                .split_once('.')
                .and_then(|(number, kind)| Some((number.parse().ok()?, kind)));
            match (numbered, &entry.kind) {
                (Some((number, "json")), Ok(Kind::File(stamp))) => {
                    (state.latest, state.latest_size) = (number, stamp.size)
                }
                (Some((number, "removes")), _) => state.last_removal = number,
                (Some((number, "overwrites")), _) => state.last_overwrite = number,
                (Some((number, "clears")), _) => state.last_clear = number,
                _ => {}
            }
            state
                .files
                .extend(numbered.map(|(number, _)| (number, format!("{folder}{}", entry.name))));
        }
        Ok(state)
    }

    pub(super) async fn latest(&self, state: &State) -> Result<Record> {
        match state.latest_size {
            0 => Ok(Record::default()),
            _ => self
                .read(state.latest)
                .await?
                .ok_or_else(|| self.changed(state)),
        }
    }

    pub(super) async fn read(&self, number: u64) -> Result<Option<Record>> {
        let path = self.path(number, "json");
        let bytes = if_found(self.store.read(&path).await)?;
        let record = bytes.map(|bytes| Record::from_bytes(&bytes)).transpose();
        record.map_err(|error| error.at(path))
    }

    /// Returns false if the number is taken.
    pub(super) async fn create(&self, number: u64, record: &Record) -> Result<bool> {
        self.store
            .put_if_absent(&self.path(number, "json"), record.to_bytes()?.into())
            .await
    }

    /// Takes a record's steps. Any writer may, at any time and more than once. The last is to `announce` its partitions, if the writer knows their catalog.
    pub(crate) async fn finish(
        &self,
        number: u64,
        record: &Record,
        announce: Option<impl Future<Output = Result<()>>>,
    ) -> Result<()> {
        let (store, root) = (&self.store, &self.root);
        let absolute = |path: &String| format!("{root}{path}");
        let moves: Vec<_> = record
            .added
            .iter()
            .map(|file| (absolute(&file.staged), absolute(&file.path)))
            .collect();
        store.rename(&moves).await?;
        let markers = [
            ("overwrites", record.overwrites),
            ("clears", record.clears),
            ("removes", !record.removed.is_empty()),
        ];
        for (marker, _) in markers.iter().filter(|(_, is_due)| *is_due) {
            store.put(&self.path(number, marker), Bytes::new()).await?;
        }
        // One path in each staging folder is enough to have the emptied folder removed.
        let mut emptied: Vec<_> = record.added.iter().map(|file| &file.staged).collect();
        emptied.dedup_by_key(|path| path.rsplit_once('/').map(|(folder, _)| folder));
        let gone: Vec<_> = record
            .removed
            .iter()
            .chain(&record.aborted)
            .chain(emptied)
            .map(absolute)
            .collect();
        store.remove(&gone, root).await?;
        if !record.added.is_empty() || !record.removed.is_empty() {
            store.put(&format!("{root}_SUCCESS"), Bytes::new()).await?;
        }
        let mut left = record.finished();
        if let Some(announce) = announce {
            announce.await?;
            left.unlisted.clear();
        }
        store
            .put(&self.path(number, "json"), left.to_bytes()?.into())
            .await
    }

    /// Removes the records that lie far enough behind the latest. The last marker of each kind
    /// stays, for statements of any length.
    pub(super) async fn trim(&self, state: State) -> Result<()> {
        let last = [
            (state.last_removal, "removes"),
            (state.last_overwrite, "overwrites"),
            (state.last_clear, "clears"),
        ];
        let last = last.map(|(number, marker)| self.path(number, marker));
        let old = state.files.into_iter();
        let old = old
            .filter(|(number, path)| number + KEPT_RECORDS <= state.latest && !last.contains(path));
        self.store
            .remove(&old.map(|(_, path)| path).collect::<Vec<_>>(), &self.root)
            .await
    }

    pub(super) fn changed(&self, now: &State) -> Error {
        Error::conflict(format!(
            "{} was overwritten during the query, and is now at commit {}. Run the query again.",
            self.root, now.latest
        ))
    }

    fn path(&self, number: u64, extension: &str) -> String {
        format!("{}{FOLDER}{number:020}.{extension}", self.root)
    }
}
