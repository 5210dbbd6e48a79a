//! Finds a data file that is not the one that the log describes.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::TryStreamExt;
use lakehead_connector::{
    DataFormat, Error, ErrorKind, ReadContext, ReaderFactory, Result, ScanRequest,
};

use crate::{Delta, FileAction};

impl Delta {
    /// The rows of a file by its own footer, if its size and its count are those in the log.
    pub async fn check_file(&self, file: &FileAction, cx: &ReadContext) -> Result<u64> {
        let nothing = Arc::new(Schema::empty());
        // With its statistics, it would not be opened.
        let bare = FileAction {
            stats: None,
            ..file.clone()
        };
        let splits = self.splits_of(vec![bare], &ScanRequest::new(Arc::clone(&nothing), cx));
        let batches = splits.map_ok(|split| {
            Arc::new(split)
                .open(DataFormat::Columnar, cx)
                .into_columns(Arc::clone(&nothing))
        });
        let rows = batches
            .try_flatten()
            .try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64));
        let path = file.path(self.root())?;
        let replaced = || {
            Error::damaged(format!(
                "{path} is gone, or is not the file that the table's log describes. Restore it."
            ))
        };
        match rows.await {
            Ok(rows) if file.rows().is_none_or(|noted| noted == rows) => Ok(rows),
            Err(error) if *error.kind() != ErrorKind::Conflict => Err(error),
            _ => Err(replaced()),
        }
    }

    /// Refuses a log in which two commits have added rows under one path, so that one file has
    /// replaced the other. It sees the commits that have not been cleaned up.
    pub async fn check_paths(&self) -> Result<()> {
        let mut current = HashSet::new();
        for version in self.commits().first().await?.unwrap_or(0)..=self.version() {
            let Some(commit) = self.commits().read(version).await? else {
                continue;
            };
            for file in &commit.removed {
                current.remove(&file.uri);
            }
            let is_ours =
                |file: &&FileAction| file.data_change && file.name().starts_with("lakehead-");
            if let Some(twice) = commit
                .added
                .iter()
                .filter(is_ours)
                .find(|file| !current.insert(file.uri.clone()))
            {
                return Err(Error::damaged(format!(
                    "version {version} wrote {} a second time, and the rows that it had are lost. Land them again.",
                    twice.path(self.root())?
                )));
            }
        }
        Ok(())
    }
}
