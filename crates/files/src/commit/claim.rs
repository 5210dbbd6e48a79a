//! The one step that commits, and how its outcome is settled when the answer is in doubt.

use lakehead_connector::{Error, ErrorKind, Result};
use lakehead_store::if_found;

use super::record::is_abandoned;
use super::{Added, KEPT_RECORDS, Log, Record};

/// What came of a try to commit.
pub(crate) enum Claim {
    /// The record is the commit.
    Won,
    /// Another writer has the number.
    Lost,
    /// The record is not the commit, and never will be.
    Failed(Error),
    /// The record may be the commit, so its files must stay.
    Unknown(Error),
}

impl Log {
    /// Tries to make `record` the commit `number`. `last` is the one before it.
    pub(crate) async fn claim(&self, number: u64, record: &Record, last: &Record) -> Claim {
        let created = self.create(number, record).await;
        match (self.settle(number, record, last, &created).await, created) {
            (Ok(true), _) => Claim::Won,
            (Ok(false), Ok(_)) => Claim::Lost,
            (Ok(false), Err(error)) => Claim::Failed(error),
            (Err(error), _) => Claim::Unknown(Error::new(
                ErrorKind::Io,
                format!(
                    "{error} Whether the write was committed is unknown: query the table to see. \
                     It has all of the new rows or none."
                ),
            )),
        }
    }

    /// Whether `record` is the commit, given what the request that `created` it said.
    async fn settle(
        &self,
        number: u64,
        record: &Record,
        last: &Record,
        created: &Result<bool>,
    ) -> Result<bool> {
        if created.is_err() {
            // The request may yet land. Taking its number with an empty commit rules that out.
            self.create(number, &last.finished()).await?;
        }
        let state = self.state().await?;
        // A number far behind the latest may have been free only because it was trimmed.
        let is_recent = state.latest < number + KEPT_RECORDS;
        let is_ours = match created {
            Ok(true) if is_recent => true,
            _ => match self.read(number).await? {
                Some(found) if is_recent && found.is_pending() => found.id == record.id,
                _ => self.was_published(record).await?,
            },
        };
        // Old records do no harm, and the next commit tries again.
        let _ = self.trim(state).await;
        Ok(is_ours)
    }

    /// Whether another writer has finished `record`, which leaves no trace of whose it was. Only
    /// that, or the clearing of a dead task, takes a staged file away.
    async fn was_published(&self, record: &Record) -> Result<bool> {
        let Some(Added { staged, path, .. }) = record.added.first() else {
            return Ok(false);
        };
        Ok(!self.exists(staged).await? && (!is_abandoned(staged) || self.exists(path).await?))
    }

    async fn exists(&self, path: &str) -> Result<bool> {
        let kind = self.store.kind(&format!("{}{path}", self.root)).await;
        Ok(if_found(kind)?.is_some())
    }
}
