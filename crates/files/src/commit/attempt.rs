//! The one step that commits, and how to find out its outcome when the answer is in doubt.

use lakehead_connector::Result;
use lakehead_store::if_found;
use lakehead_table::Attempt;

use super::log::{KEPT_RECORDS, State};
use super::record::is_abandoned;
use super::{Added, Log, Record};

impl Log {
    /// Tries to make `record` the commit `number`.
    pub(crate) async fn try_commit(&self, number: u64, record: &Record) -> Attempt {
        let create = async {
            if !self.create(number, record).await? {
                return Ok(Attempt::Conflict);
            }
            let state = self.state().await?;
            let attempt = if is_recent(number, &state) {
                Attempt::Committed
            } else {
                Attempt::Conflict
            };
            // Old records do no harm, and the next commit tries again.
            let _ = self.trim(state).await;
            Ok(attempt)
        };
        create.await.unwrap_or_else(Attempt::Unknown)
    }

    /// Whether `record` is the commit `number`, which has been made.
    pub(crate) async fn holds(&self, number: u64, record: &Record) -> Result<bool> {
        let state = self.state().await?;
        match self.read(number).await? {
            Some(found) if is_recent(number, &state) && found.is_pending() => {
                Ok(found.id == record.id)
            }
            _ => self.was_published(record).await,
        }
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

/// A number far behind the latest may have been free only because it was trimmed.
fn is_recent(number: u64, state: &State) -> bool {
    state.latest < number + KEPT_RECORDS
}
