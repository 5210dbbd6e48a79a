//! The log's rows become Parquet files, and the tiered offset moves past them in the same commit.

use std::sync::Arc;

use futures::TryStreamExt;
use lakehead_connector::{Error, Result};
use lakehead_store::canonical;
use lakehead_table::{Operation, Purpose, TableLocation, Transaction, commits, pinned, rerun};

use super::{Pause, Writer};
use crate::history::History;
use crate::log_rows::LogRows;
use crate::tiered_offset::OFFSET;

/// What tiering moved.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tiered {
    /// The rows that history gained.
    pub rows: u64,
    /// The files that hold them.
    pub files: u64,
    pub(crate) is_committed: bool,
}

/// Where the log ends for one statement. One that changes its rows has tiered it, and reads none.
#[derive(Clone, Copy)]
pub(crate) struct LogEnd(pub(crate) Option<u64>);

/// Which rows to tier.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tiering {
    IfOverdue,
    All,
    /// Those before this offset.
    Until(u64),
}

impl Writer {
    pub(crate) async fn tier(self: &Arc<Self>, which: Tiering) -> Result<Tiered> {
        rerun(|| self.tier_once(which)).await
    }

    /// History alone, once it has every row that was acknowledged before this call.
    pub(crate) async fn tiered_history(self: &Arc<Self>) -> Result<(Tiered, History)> {
        Ok((self.tier(Tiering::All).await?, self.latest().await?))
    }

    /// History alone, with just the rows that the statement reads, or that another process has `read`.
    pub(crate) async fn base_of_statement(
        self: &Arc<Self>,
        read: Option<&str>,
    ) -> Result<(History, Pause)> {
        let parse = |id: &str| {
            id.split_once(':')
                .and_then(|(version, end)| Some((version.parse().ok()?, end.parse().ok()?)))
        };
        let pause = self.pause_for_statement().await?;
        let (version, end) = match read.and_then(parse) {
            Some(read) => read,
            None => {
                let TableLocation { root, cx, .. } = self.format.location();
                let tier = async { self.tier(Tiering::All).await.map(|_| LogEnd(None)) };
                let LogEnd(end) = cx.snapshot(&canonical(root), tier).await?;
                (
                    pinned(self.format.as_ref()).await?.metadata().version,
                    end.unwrap_or(0),
                )
            }
        };
        Ok((self.history_as_read(version, end).await?, pause))
    }

    /// The version that has just the rows which a query saw, in `version` and in the log up to `end`.
    async fn history_as_read(self: &Arc<Self>, version: u64, end: u64) -> Result<History> {
        let read = History::load_at(&self.format, version).await?;
        let mut untiered = LogRows::after(&read, &self.log, Some(end)).await?.rows();
        if untiered == 0 {
            return Ok(read);
        }
        self.tier(Tiering::Until(end)).await?;
        let latest = self.latest().await?;
        let mut later = commits(Arc::clone(&latest.snapshot), version + 1..=latest.version());
        while let Some((version, Some(commit))) = later.try_next().await?
            && !commit.is_forgotten
        {
            if commit.operation == Operation::Tier && commit.markers.get(OFFSET) == Some(&end) {
                return History::load_at(&self.format, version).await;
            }
            let rows = commit
                .added
                .iter()
                .map(|file| file.rows.filter(|_| file.purpose() == Some(Purpose::Tier)));
            match rows
                .sum::<Option<u64>>()
                .filter(|_| commit.removed.is_empty() && !read.has_primary_key())
                .and_then(|rows| untiered.checked_sub(rows))
            {
                Some(0) => return History::load_at(&self.format, version).await,
                Some(left) => untiered = left,
                None => break,
            }
        }
        Err(Error::conflict(format!(
            "{} has changed since the rows were read from it.",
            read.location().root
        ))
        .with_hint("Nothing was written. Read it again."))
    }

    /// It is a conflict for another to tier first.
    async fn tier_once(self: &Arc<Self>, which: Tiering) -> Result<Tiered> {
        let (history, until) = (
            self.latest().await?,
            if let Tiering::Until(end) = which {
                Some(end)
            } else {
                None
            },
        );
        let rows = LogRows::after(&history, &self.log, until).await?;
        self.backlog.learn(history.tiered.offset, &rows);
        if rows.oldest.is_none() || which == Tiering::IfOverdue && !self.backlog.is_overdue() {
            return Ok(Tiered::default());
        }
        let (table, layout) = (self.table(), Arc::new(history.layout()?));
        let files = rows.write_files(&history, &self.log, &layout).await?;
        let kept = files
            .iter()
            .filter(|file| file.purpose() == Some(Purpose::Tier));
        let tiered = Tiered {
            rows: kept.clone().filter_map(|file| file.rows).sum(),
            files: kept.count() as u64,
            is_committed: true,
        };
        let operation = if layout.has_primary_key() {
            Operation::Tier
        } else {
            Operation::Append
        };
        let transaction =
            Transaction::new(&table, history.snapshot, operation).adding(layout, files);
        let mut transaction = transaction.guarding(OFFSET, Some(history.tiered.offset));
        transaction
            .change
            .markers
            .insert(OFFSET.to_owned(), rows.end);
        transaction.change.markers.extend(rows.last_row());
        transaction.change.positions = rows.positions;
        transaction.commit().await?;
        self.backlog.learn(
            rows.end,
            &LogRows {
                end: rows.end,
                ..LogRows::default()
            },
        );
        Ok(tiered)
    }
}
