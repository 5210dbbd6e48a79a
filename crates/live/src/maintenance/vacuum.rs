//! Removes history's old files, and the segments whose rows history has had for a while.

use std::sync::Arc;
use std::time::Duration;

use lakehead_connector::{Result, Vacuum};
use lakehead_store::blocking;
use lakehead_table::{VacuumPlan, ago, purge, version_at};

use crate::history::History;
use crate::settings::{Settings, log_retention};
use crate::tiered_offset::POSITIONS;
use crate::write::{Tiering, Writer};

/// The notes that hold the first version which each of the two has not dealt with.
const FILES_NOTE: &str = "swept.json";
const LOG_NOTE: &str = "trimmed.json";

impl Writer {
    /// Does what a user asks for. With no retention, it first frees the files and segments that have deleted rows.
    pub(crate) async fn vacuum_as_asked(self: &Arc<Self>, request: Vacuum) -> Result<Vec<String>> {
        let history = self.latest().await?;
        let own = Settings::of(Some(history.metadata()), &history.location().options)?;
        if request.is_dry_run || !request.retention.unwrap_or(own.retention).is_zero() {
            return self.vacuum(&history, Some(request), false).await;
        }
        let _pause = self.pause().await?;
        // A follower that has read all rows passes over the commit that follows, which has none.
        self.tier(Tiering::All).await?;
        self.roll().await?;
        let (_, history) = self.tiered_history().await?;
        purge(&self.table(), history.snapshot).await?;
        self.vacuum(&self.latest().await?, Some(request), true)
            .await
    }

    /// Does what is asked for, in the whole table, or else what is overdue. Returns the paths.
    pub(crate) async fn vacuum(
        self: &Arc<Self>,
        history: &History,
        request: Option<Vacuum>,
        erases: bool,
    ) -> Result<Vec<String>> {
        let (own, metadata) = (
            Settings::of(Some(history.metadata()), &history.location().options)?,
            history.metadata(),
        );
        let Vacuum {
            retention,
            is_dry_run,
            ..
        } = request.unwrap_or_default();
        let (retention, mut paths) = (retention.unwrap_or(own.retention), Vec::new());

        let mut vacuumed = None;
        let since = self.overdue_since(history, FILES_NOTE, retention).await?;
        if request.is_some() || since.is_some() {
            let plan = VacuumPlan::new(
                Arc::clone(&history.snapshot),
                retention,
                since.filter(|_| request.is_none()),
            )
            .await?;
            if !is_dry_run {
                plan.carry_out(
                    &self.table(),
                    metadata
                        .commit_retention
                        .unwrap_or_default()
                        .max(own.retention),
                )
                .await?;
                self.note_done(FILES_NOTE, plan.horizon).await?;
                // The earlier snapshot may name versions that are gone now.
                vacuumed = Some(self.latest().await?);
            }
            if erases {
                plan.erase().await?;
            }
            paths = plan.into_paths(is_dry_run).await?;
        }

        let (history, retention) = (
            vacuumed.as_ref().unwrap_or(history),
            log_retention(metadata, retention),
        );
        if (request.is_some()
            || self
                .overdue_since(history, LOG_NOTE, retention)
                .await?
                .is_some())
            && let Some(version) = version_at(history.snapshot.as_ref(), ago(retention)).await?
        {
            let then = match version == history.version() {
                true => history.tiered,
                false => History::load_at(&self.format, version).await?.tiered,
            };
            let log = self.log.clone();
            paths.extend(blocking(move || log.remove_below(then.offset, is_dry_run)).await?);
            if !is_dry_run {
                POSITIONS
                    .remove_before(history.location(), then.record)
                    .await?;
                self.note_done(LOG_NOTE, Some(version)).await?;
            }
        }
        Ok(paths)
    }

    /// The version in a note, if it is older than `retention` by enough to be worth the reading.
    async fn overdue_since(
        &self,
        history: &History,
        note: &'static str,
        retention: Duration,
    ) -> Result<Option<u64>> {
        let log = self.log.clone();
        let first = match blocking(move || log.note(note)).await? {
            Some(version) => version,
            None => history.snapshot.first_version().await?,
        };
        if first > history.version() {
            return Ok(None);
        }
        let time = history
            .snapshot
            .summary(first)
            .await?
            .and_then(|commit| commit.info.time);
        let is_early = time.is_some_and(|time| time > ago(retention.saturating_add(retention / 4)));
        Ok((!is_early).then_some(first))
    }

    async fn note_done(&self, note: &'static str, version: Option<u64>) -> Result<()> {
        let log = self.log.clone();
        blocking(move || version.map_or(Ok(()), |version| log.put_note(note, &(version + 1)))).await
    }
}
