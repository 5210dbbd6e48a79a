//! The log's rows become Parquet files, and the tiered offset moves past them in the same commit.

use std::sync::Arc;

use futures::TryStreamExt;
use lakehead_connector::{Error, Result};
use lakehead_table::{Operation, Purpose, Transaction, commits, rerun};

use super::Writer;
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

    /// The version that has just the rows which a query saw, in `version` and in the log up to `end`.
    pub(crate) async fn history_as_read(
        self: &Arc<Self>,
        version: u64,
        end: u64,
    ) -> Result<History> {
        let read = History::load_at(&self.format, version).await?;
        let mut untiered = LogRows::after(&read, &self.log, Some(end)).await?.rows();
        if untiered == 0 {
            return Ok(read);
        }
        self.tier(Tiering::Until(end)).await?;
        let latest = self.latest().await?;
        let mut later = commits(Arc::clone(&latest.snapshot), version + 1..=latest.version());
        while let Some((version, Some(commit))) = later.try_next().await? {
            let rows = commit
                .added
                .iter()
                .map(|file| file.rows.filter(|_| file.purpose() == Some(Purpose::Tier)));
            match rows
                .sum::<Option<u64>>()
                .filter(|_| commit.removed.is_empty())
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
        let tiered = Tiered {
            rows: rows.rows(),
            files: files.len() as u64,
            is_committed: true,
        };
        let transaction =
            Transaction::new(&table, history.snapshot, Operation::Append).adding(layout, files);
        let mut transaction = transaction.guarding(OFFSET, Some(history.tiered.offset));
        transaction
            .change
            .markers
            .insert(OFFSET.to_owned(), rows.end);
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
