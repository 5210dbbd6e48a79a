//! The lock that every engine takes on an Iceberg table's entry while it commits.

use std::time::{Duration, Instant};

use lakehead_connector::{Error, ErrorKind, Result};

use super::value::Struct;
use super::{Thrift, arguments, user};
use crate::remote::Effect;

const EXCLUSIVE: i32 = 3;
const OF_TABLE: i32 = 2;
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;
const PAUSE: Duration = Duration::from_millis(50);

impl Thrift {
    /// Waits for it, and gives its id.
    pub(super) async fn lock(&self, database: &str, table: &str) -> Result<i64> {
        let request = arguments![vec![arguments![EXCLUSIVE, OF_TABLE, database, table]]]
            .with(3, &user())
            .with(4, "lakehead");
        let reply = self.call("lock", arguments![request], Effect::Once, &[]).await.map_err(|error| match error.kind() {
            ErrorKind::Invalid => error.with_hint("If it has no tables for locks, and no engine takes any, set its option lock to false."),
            // No commit was sent, whatever became of the lock.
            _ => Error::new(ErrorKind::Io, error.problem()).with_hint("Nothing was written. Try again."),
        })?;
        let reply = reply.unwrap_or_default();
        let (id, mut state, started) = (
            reply.inner(0).number(1).unwrap_or_default(),
            Ok(reply.inner(0).number(2)),
            Instant::now(),
        );
        while matches!(state, Ok(Some(WAITING))) && started.elapsed() < self.connections.timeout {
            tokio::time::sleep(PAUSE).await;
            state = self
                .get("check_lock", arguments![arguments![id]])
                .await
                .map(|reply| reply.inner(0).number(2));
        }
        if matches!(state, Ok(Some(ACQUIRED))) {
            return Ok(id);
        }
        self.unlock(id).await;
        state?;
        Err(Error::new(
            ErrorKind::Io,
            format!(
                "another writer keeps {database}.{table} locked in {}.",
                self.connections.title()
            ),
        )
        .with_hint(
            "Nothing was written. The lock of one that has died ends after hive.txn.timeout.",
        ))
    }

    /// Whether the lock, if one was taken, has not run out.
    pub(super) async fn holds(&self, lock: Option<i64>) -> Result<bool> {
        match lock {
            Some(id) => Ok(self
                .call(
                    "heartbeat",
                    arguments![arguments![id]],
                    Effect::Repeatable,
                    &[1],
                )
                .await?
                .is_some()),
            None => Ok(true),
        }
    }

    /// If this fails, the server ends the lock in time.
    pub(super) async fn unlock(&self, id: i64) {
        let _ = self
            .call(
                "unlock",
                arguments![arguments![id]],
                Effect::Repeatable,
                &[],
            )
            .await;
    }
}
