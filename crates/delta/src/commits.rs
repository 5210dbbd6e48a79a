//! The files in `_delta_log/`, one at a time. Writing them through the store makes them durable.

use std::sync::Arc;
use std::time::SystemTime;

use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::{Store, if_found};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::Commit;

/// The numbered commits of one table.
#[derive(Clone)]
pub struct Commits {
    pub(crate) folder: String,
    pub(crate) store: Arc<dyn Store>,
}

impl Commits {
    /// Those of the table whose folder is `root`, which need not exist.
    pub fn new(root: &str, store: Arc<dyn Store>) -> Self {
        Self {
            folder: format!("{root}_delta_log/"),
            store,
        }
    }

    /// A commit, unless it has not been made yet or has been cleaned up.
    pub async fn read(&self, version: u64) -> Result<Option<Commit>> {
        let path = self.path(version);
        let bytes = if_found(self.store.read(&path).await)?;
        bytes
            .map(|it| Commit::from_bytes(&it).map_err(|error| error.at(&path)))
            .transpose()
    }

    /// Makes `commit` this version, unless another is, and returns whether it is. After an error
    /// it may be all the same, or may yet become so.
    pub async fn write(&self, version: u64, commit: &Commit) -> Result<bool> {
        if self
            .store
            .put_if_absent(&self.path(version), commit.to_text().into())
            .await?
        {
            return Ok(true);
        }
        // A request that was repeated may have met its own first try.
        self.holds(version, commit).await
    }

    /// Whether `commit` is this version, for good.
    pub async fn holds(&self, version: u64, commit: &Commit) -> Result<bool> {
        let is_ours = self
            .read(version)
            .await?
            .is_some_and(|it| it.id == commit.id);
        self.sync([]).await.map(|()| is_ours)
    }

    /// Makes sure that no power cut takes back a commit that has been seen. Lakehead syncs what it
    /// writes before it names it, so only the `foreign` versions need their content synced.
    pub async fn sync(&self, foreign: impl IntoIterator<Item = u64>) -> Result<()> {
        let paths: Vec<_> = foreign
            .into_iter()
            .map(|it| self.path(it))
            .chain([self.folder.clone()])
            .collect();
        self.store.sync(&paths).await
    }

    /// The oldest version whose commit is still there.
    pub async fn first(&self) -> Result<Option<u64>> {
        let files = self.numbered().await?;
        Ok(files
            .iter()
            .find(|(_, kind)| kind == "json")
            .map(|(version, _)| *version))
    }

    /// Removes what lies before the newest checkpoint that is older than `cutoff`, and no newer
    /// than the version `limit`.
    pub async fn trim(&self, cutoff: SystemTime, limit: u64) -> Result<()> {
        let (files, mut kept) = (self.numbered().await?, 0);
        for (version, _) in files
            .iter()
            .filter(|(it, kind)| *it <= limit && kind == "checkpoint.parquet")
        {
            match self.read(*version).await?.and_then(|it| it.time) {
                Some(time) if time > cutoff => break,
                Some(_) => kept = *version,
                None => {}
            }
        }
        let old = files.iter().filter(|(version, _)| *version < kept);
        let old: Vec<_> = old
            .map(|(version, kind)| format!("{}{version:020}.{kind}", self.folder))
            .collect();
        self.store.remove(&old, &self.folder).await
    }

    /// The kernel's `error` names no file. This looks for one that cannot be read, from `version`
    /// back to the checkpoint before it, and gives that file's error instead.
    pub(crate) async fn blame(&self, error: Error, version: Option<u64>) -> Error {
        if *error.kind() != ErrorKind::Damaged {
            return error;
        }
        let (mut files, mut checkpoint) = (self.numbered().await.unwrap_or_default(), 0);
        while let Some((number, kind)) = files.pop() {
            if !(checkpoint..=version.unwrap_or(u64::MAX)).contains(&number) {
                continue;
            }
            let outcome = if kind == "json" {
                self.read(number).await.map(drop)
            } else if kind.starts_with("checkpoint.") && kind.ends_with(".parquet") {
                checkpoint = number;
                let path = format!("{}{number:020}.{kind}", self.folder);
                self.try_checkpoint(&path).await
            } else {
                continue;
            };
            match outcome {
                Ok(()) => {}
                Err(found) if *found.kind() == ErrorKind::Damaged => return found,
                Err(_) => break,
            }
        }
        error
    }

    async fn try_checkpoint(&self, path: &str) -> Result<()> {
        let bytes = self.store.read(path).await?;
        let decode = move || -> parquet::errors::Result<()> {
            for batch in ParquetRecordBatchReaderBuilder::try_new(bytes)?.build()? {
                batch?;
            }
            Ok(())
        };
        let cause = match tokio::task::spawn_blocking(decode).await {
            Ok(Err(error)) => error.to_string(),
            Err(error) if error.is_panic() => "the decoder gave up".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::damaged(format!(
            "{path}: it cannot be read ({cause}). Restore it."
        )))
    }

    /// Each file's version and the rest of its name, in order.
    async fn numbered(&self) -> Result<Vec<(u64, String)>> {
        let entries = if_found(self.store.list_one(&self.folder).await)?.unwrap_or_default();
        let parse = |name: &str| {
            let (version, kind) = name.split_once('.')?;
            Some((version.parse().ok()?, kind.to_owned()))
        };
        Ok(entries.iter().filter_map(|it| parse(&it.name)).collect())
    }

    fn path(&self, version: u64) -> String {
        format!("{}{version:020}.json", self.folder)
    }
}
