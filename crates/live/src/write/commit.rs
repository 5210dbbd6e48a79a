//! A live table as a table format, so that the table layer's transactions work on it unchanged.
//!
//! Each commit says how far the log is tiered. One that changes rows or columns is made under the
//! log's lock, and announced there by an intent, so that no reader sees a later append without it.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::{self, BoxFuture};
use lakehead_connector::{Error, PartitionFilter, Result, Version, WriteRequest};
use lakehead_table::{
    At, Attempt, Change, Commit, Files, Layout, Operation, Positions, Snapshot, TableFormat,
    TableLocation, VersionedFormat, VersionedSnapshot, has_rows, layout_for,
};
use tokio::sync::OnceCell;

use super::view::{Exclusive, View, wait};
use super::{Pause, Writer};
use crate::history::History;
use crate::log::Body;
use crate::log_rows::LogRows;
use crate::tiered_offset::OFFSET;

/// It has the pause of a load too, which lasts for all of its tries: a statement that it has waited for makes the first fail.
pub(crate) struct LiveFormat(pub(super) Arc<Writer>, pub(super) Arc<OnceCell<Pause>>);

impl TableFormat for LiveFormat {
    fn location(&self) -> &TableLocation {
        self.0.format.location()
    }

    fn snapshot(&self, at: At) -> BoxFuture<'_, Result<Arc<dyn Snapshot>>> {
        async move {
            let history = match at {
                At::Version(None) => return self.0.format.snapshot(at).await,
                At::Version(Some(version)) => History::load_at(&self.0.format, version).await?,
                At::Statement => self.0.tiered_history().await?.1,
                At::Latest => self.0.latest().await?,
            };
            Ok(Arc::new(LiveSnapshot {
                pause: Arc::clone(&self.1),
                ..LiveSnapshot::new(&self.0, history)
            }) as _)
        }
        .boxed()
    }
}

impl VersionedFormat for LiveFormat {
    fn exists(&self) -> BoxFuture<'_, Result<bool>> {
        self.0.format.exists()
    }

    fn load(&self, version: Option<u64>) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        self.0.format.load(version)
    }

    fn as_of(&self, version: Version) -> BoxFuture<'_, Result<Arc<dyn VersionedSnapshot>>> {
        self.0.format.as_of(version)
    }

    fn vacant(&self, id: String) -> Arc<dyn Snapshot> {
        self.0.format.vacant(id)
    }
}

struct LiveSnapshot {
    writer: Arc<Writer>,
    history: History,
    /// Where it has said that the streams stand.
    positions: OnceLock<Positions>,
    pause: Arc<OnceCell<Pause>>,
}

impl Writer {
    pub(crate) fn snapshot_of(self: &Arc<Self>, history: History) -> Arc<dyn Snapshot> {
        Arc::new(LiveSnapshot::new(self, history))
    }
}

impl LiveSnapshot {
    fn new(writer: &Arc<Writer>, history: History) -> Self {
        Self {
            writer: Arc::clone(writer),
            history,
            positions: OnceLock::new(),
            pause: Arc::default(),
        }
    }

    /// Commits what no reader can tell from the version before.
    async fn commit_quietly(&self, change: &Change) -> Result<bool> {
        let offset = change
            .markers
            .get(OFFSET)
            .copied()
            .unwrap_or(self.history.tiered.offset);
        let positions = match change.positions.is_empty() {
            true => None,
            false => Some(
                self.history
                    .positions()
                    .await?
                    .into_iter()
                    .chain(change.positions.clone())
                    .collect(),
            ),
        };
        self.history
            .commit(&self.writer.log, change.clone(), offset, positions)
            .await
    }
}

impl Snapshot for LiveSnapshot {
    fn version(&self) -> Option<u64> {
        Some(self.history.version())
    }

    fn next_version(&self) -> u64 {
        self.history.snapshot.next_version()
    }

    fn files(self: Arc<Self>, filter: Arc<PartitionFilter>) -> Files {
        Arc::clone(&self.history.snapshot).files(filter)
    }

    fn positions(&self) -> BoxFuture<'_, Result<Positions>> {
        async {
            let positions = self.writer.positions().await?;
            Ok(self.positions.get_or_init(|| positions).clone())
        }
        .boxed()
    }

    fn layout(self: Arc<Self>, request: &WriteRequest) -> BoxFuture<'_, Result<Layout>> {
        layout_for(Arc::clone(&self.history.snapshot), request).boxed()
    }

    fn commits_since<'a>(
        &'a self,
        version: Option<u64>,
        scope: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>> {
        self.history.snapshot.commits_since(version, scope)
    }

    fn try_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<Attempt>> {
        async {
            let is_quiet = matches!(change.operation, Operation::Optimize | Operation::Vacuum)
                || change.markers.contains_key(OFFSET);
            let is_committed = if is_quiet {
                self.commit_quietly(change).await?
            } else {
                if matches!(change.operation, Operation::Append | Operation::Create) {
                    self.pause.get_or_try_init(|| self.writer.pause()).await?;
                }
                // Appends must not wait for this.
                change.search_keys(&self.history.snapshot).await?;
                let (change, version, seen) = (
                    change.clone(),
                    self.history.version(),
                    self.positions.get().cloned(),
                );
                self.writer
                    .exclusively(move |exclusive| {
                        exclusive.commit(change, version, &seen.unwrap_or_default())
                    })
                    .await?
            };
            Ok(if is_committed {
                Attempt::Committed
            } else {
                Attempt::Conflict
            })
        }
        .boxed()
    }

    /// History has found that out by the time that an attempt ends.
    fn is_followed_by<'a>(&'a self, _: &'a Change) -> BoxFuture<'a, Result<bool>> {
        future::ok(false).boxed()
    }

    fn marker(&self, name: &str) -> Option<u64> {
        match name {
            OFFSET => Some(self.history.tiered.offset),
            _ => self.history.snapshot.marker(name),
        }
    }

    fn versioned(self: Arc<Self>) -> Option<Arc<dyn VersionedSnapshot>> {
        Some(Arc::clone(&self.history.snapshot))
    }
}

impl Exclusive<'_> {
    /// Tries once to tier `rows`, which are all that the log has beyond the view's history.
    fn tier(&mut self, rows: LogRows) -> Result<bool> {
        let (
            View {
                history, positions, ..
            },
            log,
        ) = (&self.view, &self.writer.log);
        let mut change = Change::new(Operation::Tier);
        change.markers.extend(rows.last_row());
        change.added = wait(rows.write_files(history, log, &Arc::new(history.layout()?)))?;
        let (files, moved) = (
            change.added.clone(),
            (!rows.positions.is_empty()).then(|| positions.clone()),
        );
        let outcome = wait(history.commit(log, change, rows.end, moved));
        if !outcome
            .as_ref()
            .map_or_else(Error::is_outcome_unknown, |&is_committed| is_committed)
        {
            wait(history.location().discard(&files));
        }
        // Whatever has become of it, the change that was to follow it is not made by this.
        outcome.map_err(|error| Error::new(error.kind().clone(), error.to_string()))
    }

    /// Tries once to make `change` follow `version`, at which the streams were `seen`.
    fn commit(&mut self, mut change: Change, version: u64, seen: &Positions) -> Result<bool> {
        let (rows, log) = (self.reload()?, &self.writer.log);
        let View {
            history, positions, ..
        } = &self.view;
        if history.version() != version
            || change
                .positions
                .keys()
                .any(|stream| positions.get(stream) != seen.get(stream))
        {
            return Ok(false);
        }
        let (location, root) = (history.location(), &history.location().root);
        match change.operation {
            _ if rows.rows() == 0 => {}
            Operation::Create => return Err(has_rows(root)),
            Operation::Replace | Operation::Restore(_) if change.redefines => {
                return Err(Error::conflict(format!(
                    "rows were appended to {root} meanwhile, in columns that are to go."
                ))
                .with_hint("Nothing was written. Stop its writers, and run it again."));
            }
            _ => {}
        }
        // New rows must not overtake those in the log, nor a position an earlier one. An overwrite
        // counts as earlier than the rows that have come since its snapshot, so it leaves them there.
        let tiers = matches!(
            change.operation,
            Operation::Append | Operation::Create | Operation::Retype
        ) || !change.positions.is_empty();
        if tiers && history.has_primary_key() && rows.rows() > 0 {
            let next = history.snapshot.next_version();
            // A follower has had the log's rows, and could not tell them from these in one commit.
            return match self.tier(rows)? && change.operation == Operation::Append {
                true => self.commit(change, next, seen),
                false => Ok(false),
            };
        }
        let tiered = match &change.layout {
            // The change's own encoder lacks any column that the log's rows have brought since it began.
            Some(layout) if tiers => wait(rows.write_files(
                history,
                log,
                &Arc::new(history.snapshot.layout_of(&layout.schema)?),
            ))?,
            _ => Vec::new(),
        };
        change.added.splice(0..0, tiered.iter().cloned());
        change.markers.extend(rows.last_row().filter(|_| tiers));
        let has_moved = tiers && rows.positions.len() + change.positions.len() > 0;
        let moved = has_moved.then(|| {
            positions
                .clone()
                .into_iter()
                .chain(change.positions.clone())
                .collect()
        });
        let outcome = self.turn.append(&Body::Intent(version + 1)).and_then(|()| {
            let offset = if tiers {
                self.turn.end()
            } else {
                history.tiered.offset
            };
            wait(history.commit(log, change, offset, moved))
        });
        match outcome
            .as_ref()
            .map_or_else(Error::is_outcome_unknown, |&is_committed| is_committed)
        {
            true => self.writer.backlog.note_commit(),
            false => wait(location.discard(&tiered)),
        }
        outcome
    }
}
