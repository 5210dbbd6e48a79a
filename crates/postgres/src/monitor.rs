//! Watches what the log does not tell: where it ends, and whether the table and its publication are as they were.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use arrow::datatypes::Fields;
use lakehead_connector::{ErrorKind, Result};
use tokio::time::{sleep, timeout};

use crate::catalog::Table;
use crate::connection::Connection;
use crate::feedback::Feedback;
use crate::login::{Purpose, connect};
use crate::offset::Lsn;
use crate::settings::Settings;
use crate::slot::Slot;

const LOOK: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(15);

/// What a source and its split share.
pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) declared: Fields,
    /// The position that the sink has.
    pub(crate) landed: tokio::sync::watch::Sender<Lsn>,
    /// Says that the job has taken every row of a copy.
    pub(crate) taken: tokio::sync::Notify,
    pub(crate) seen: Mutex<Seen>,
}

pub(crate) struct Seen {
    pub(crate) table: Arc<Table>,
    /// The end of the log, and when the server said so.
    pub(crate) end: (Lsn, Instant),
    /// How far the log has been read, and where the last transaction ends that had rows of the table.
    pub(crate) read: Lsn,
    pub(crate) last_rows: Lsn,
    pub(crate) feedback: Option<Feedback>,
}

impl Shared {
    pub(crate) fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) async fn describe(&self, connection: &mut Connection) -> Result<Table> {
        Table::describe(connection, &self.settings, &self.declared).await
    }

    /// Whether the server has answered lately.
    pub(crate) fn is_in_touch(&self) -> bool {
        self.seen().end.1.elapsed() < LOOK * 3
    }

    /// Returns when the stream must be planned again. A server that is out of reach is left for the split to report.
    pub(crate) async fn watch(&self, table: &Table, slot: &Slot, entry: u32) {
        let mut kept = None;
        loop {
            sleep(LOOK).await;
            let look = async {
                let mut connection = match kept.take() {
                    Some(connection) => connection,
                    None => connect(&self.settings, Purpose::Queries).await?,
                };
                let end = end_of_log(&mut connection).await?;
                self.seen().end = (end, Instant::now());
                let is_same = self.describe(&mut connection).await?.is_like(table)
                    && slot.entry(&mut connection, table).await? == Some(entry);
                Result::Ok(is_same.then_some(connection))
            };
            match timeout(PATIENCE, look).await {
                Ok(Ok(Some(connection))) => kept = Some(connection),
                Ok(Err::<_, lakehead_connector::Error>(error))
                    if *error.kind() == ErrorKind::Interrupted => {}
                Ok(_) => return,
                Err(_) => {}
            }
        }
    }
}

pub(crate) async fn end_of_log(connection: &mut Connection) -> Result<Lsn> {
    let sql = "SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END";
    connection.query_one(sql).await?.parse(0)
}
