//! One snapshot of history, with its tiered offset, and the commit that follows one.

use std::sync::Arc;

use futures::TryStreamExt;
use lakehead_connector::{Error, PRIMARY_KEY, Result, TableSchema};
use lakehead_store::{blocking, if_found, is_url};
use lakehead_table::{
    Attempt, Change, DataFile, Layout, Metadata, Operation, Positions, ROW_LOG, TableLocation,
    VersionedFormat, VersionedSnapshot, all_files, attempt,
};

use crate::log::Log;
use crate::tiered_offset::{POSITIONS, TieredOffset};

pub(crate) const LOG_ID: &str = "lakehead.logId";

/// The property of a table with a primary key that a stream has made. Its source never was empty, so no query may
/// see it before that stream's first commit.
pub(crate) const AWAITS_STREAM: &str = "lakehead.awaitsStream";

/// The history of one table, whatever its format.
pub(crate) type Format = Arc<dyn VersionedFormat>;

#[derive(Clone)]
pub(crate) struct History {
    pub(crate) format: Format,
    pub(crate) snapshot: Arc<dyn VersionedSnapshot>,
    pub(crate) tiered: TieredOffset,
}

impl History {
    pub(crate) async fn load(format: &Format) -> Result<Self> {
        Self::untiered(format, format.load(None).await)?
            .with_offset()
            .await
    }

    pub(crate) async fn load_at(format: &Format, version: u64) -> Result<Self> {
        Self::untiered(format, format.load(Some(version)).await)?
            .with_offset()
            .await
    }

    /// A snapshot that was `loaded`, for one who does not read the log and so has no use for the offset.
    pub(crate) fn untiered(
        format: &Format,
        loaded: Result<Arc<dyn VersionedSnapshot>>,
    ) -> Result<Self> {
        let root = &format.location().root;
        let Some(snapshot) = if_found(loaded)? else {
            let log = if is_url(root) {
                " and the option log"
            } else {
                ""
            };
            return Err(Error::not_found(format!("there is no live table at {root}."))
                .with_hint(format!("Check the path, or make one with CREATE EXTERNAL TABLE, its columns, STORED AS LIVE{log}.")));
        };
        match snapshot.metadata().property(ROW_LOG) {
            Some(_) => Ok(Self {
                format: Arc::clone(format),
                snapshot,
                tiered: TieredOffset::default(),
            }),
            None => Err(Error::invalid(format!(
                "{root} is a table with no log, not a live table."
            ))
            .with_hint("Leave STORED AS out, or copy it to a live table with COPY.")),
        }
    }

    pub(crate) async fn with_offset(self) -> Result<Self> {
        Ok(Self {
            tiered: TieredOffset::find(&self.snapshot).await?,
            ..self
        })
    }

    pub(crate) fn location(&self) -> &TableLocation {
        self.format.location()
    }

    pub(crate) fn metadata(&self) -> &Metadata {
        self.snapshot.metadata()
    }

    pub(crate) fn version(&self) -> u64 {
        self.metadata().version
    }

    pub(crate) fn schema(&self) -> &TableSchema {
        &self.metadata().schema
    }

    pub(crate) fn has_primary_key(&self) -> bool {
        !self.metadata().primary_key.is_empty()
    }

    /// Refuses an option that names another primary key than the table's.
    pub(crate) fn check_primary_key(&self) -> Result<()> {
        let (given, own) = (
            self.location().options.names(PRIMARY_KEY),
            &self.metadata().primary_key,
        );
        let is_called = |(own, given): (&String, &String)| self.metadata().is_called(own, given);
        if given.is_empty() || given.len() == own.len() && own.iter().zip(&given).all(is_called) {
            return Ok(());
        }
        let own = if own.is_empty() {
            "no primary key".to_owned()
        } else {
            format!("the primary key ({})", own.join(", "))
        };
        Err(Error::invalid(format!("{} has {own}, and cannot be given the key ({}).", self.location().root, given.join(", ")))
            .with_hint("A table keeps the one that it was made with. Copy it to a new table that has this one."))
    }

    /// How its files are written. A table that Lakehead cannot write is refused.
    pub(crate) fn layout(&self) -> Result<Layout> {
        self.snapshot.layout_of(self.schema())
    }

    /// Every file that it has.
    pub(crate) async fn files(&self) -> Result<Vec<DataFile>> {
        all_files(&self.snapshot).try_concat().await
    }

    /// Where the streams stood at the tiered offset.
    pub(crate) async fn positions(&self) -> Result<Positions> {
        POSITIONS.read(self.location(), self.tiered.record).await
    }

    /// Tries once to make `change` the next version, tiered up to `offset`, and returns whether it is.
    /// If any stream has moved, `positions` are those of all.
    pub(crate) async fn commit(
        &self,
        log: &Log,
        mut change: Change,
        offset: u64,
        positions: Option<Positions>,
    ) -> Result<bool> {
        let record = match positions {
            Some(streams) => {
                POSITIONS
                    .put(self.location(), self.tiered.record + 1, streams)
                    .await?
            }
            None => self.tiered.record,
        };
        let tiered = TieredOffset { offset, record };
        change.positions.clear();
        change.markers.extend(tiered.markers());
        let resolved = change.resolve_keys(&self.snapshot).await?;
        let outcome = attempt(self.snapshot.as_ref(), &resolved.change).await;
        if !outcome.as_ref().is_err_and(Error::is_outcome_unknown) {
            resolved
                .clean_up(self.location(), matches!(outcome, Ok(true)))
                .await;
        }
        let is_committed = outcome?;
        if is_committed && tiered != self.tiered {
            let log = log.clone();
            // The note only helps to fix an offset that another writer breaks.
            let _ = blocking(move || tiered.note(&log)).await;
        }
        Ok(is_committed)
    }

    /// Makes sure that the next version is taken, so that no request on its way can take it later.
    pub(crate) async fn fence(&self) -> Result<()> {
        let mut nothing = Change::new(Operation::Fence);
        nothing.markers.extend(self.tiered.markers());
        match self.snapshot.try_commit(&nothing).await? {
            Attempt::Committed | Attempt::Conflict => Ok(()),
            Attempt::Unknown(error) => Err(error),
        }
    }
}
