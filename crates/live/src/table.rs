//! A live table as a handle.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use lakehead_connector::{
    Compacted, Error, ReadContext, Result, TableDefinition, TableSchema, Version,
};
use lakehead_table::Step;

use crate::connector::OPTIONS;
use crate::formats::open_format;
use crate::history::{Format, History};
use crate::maintenance::{Background, Goal};
use crate::write::Writer;
use crate::{Checked, Data, HistoryFormat, Tiered, check, create};

/// A live table that is open for appending. Clones share one handle, and appends that overlap
/// share one sync.
///
/// It needs a Tokio runtime, on which it tiers and compacts in the background for as long as it is
/// open. If that fails, it [warns](ReadContext::take_warnings) and tries again. Dropping it loses
/// nothing: its rows stay in the log until a writer tiers them.
pub struct LiveTable<F> {
    writer: Arc<Writer>,
    _maintenance: Arc<Background>,
    format: PhantomData<F>,
}

impl<F: HistoryFormat> LiveTable<F> {
    /// Makes the table that `table` declares, and opens it. If it exists, it must have the declared
    /// partition columns and types, and gains any declared column that it lacks.
    pub async fn create(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Ok(Self::new(
            create::declare(&checked_format::<F>(table, cx).await?, table).await?,
        ))
    }

    /// Opens a table that exists.
    pub async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Ok(Self::new(
            Writer::open(&History::load(&checked_format::<F>(table, cx).await?).await?).await?,
        ))
    }

    fn new(writer: Arc<Writer>) -> Self {
        Self {
            _maintenance: Arc::new(Background::start(&writer)),
            format: PhantomData,
            writer,
        }
    }

    /// Its columns, and the partition columns among them, as this handle last saw them.
    pub fn schema(&self) -> TableSchema {
        self.writer.shape().schema().clone()
    }

    /// Its columns as they are now.
    pub async fn latest_schema(&self) -> Result<TableSchema> {
        self.writer.catch_up().await.map(|()| self.schema())
    }

    /// Adds all the rows or none. When it returns they are durable, and every new query sees them.
    ///
    /// If it fails they are not in the table, unless the error says that this is unknown. If the
    /// future is dropped, it is unknown too.
    pub async fn append(&self, rows: impl Into<Data>) -> Result<()> {
        self.writer.append(rows.into(), None).await.map(drop)
    }

    /// Appends, unless `stream` has reached `sequence` already, and returns whether it did. With a
    /// sequence that rises from one append to the next, it is always safe to try one again.
    pub async fn append_once(
        &self,
        rows: impl Into<Data>,
        stream: &str,
        sequence: u64,
    ) -> Result<bool> {
        self.writer
            .append(
                rows.into(),
                Some(Step::Sequence(stream.to_owned(), sequence)),
            )
            .await
    }

    /// The columns of its primary key. It has none, or has had this one from the start.
    pub fn primary_key(&self) -> Vec<String> {
        self.writer.shape().layout.rules.primary_key.clone()
    }

    /// Appends to a table that has a primary key, as any append does there: each row takes the place
    /// of the one with its key, and of several the last wins. It reads nothing.
    pub async fn upsert(&self, rows: impl Into<Data>) -> Result<()> {
        self.writer.check_has_primary_key()?;
        self.append(rows).await
    }

    /// Deletes the rows that have these primary keys, with the guarantees of an append. A batch needs the
    /// key's columns, and a row has just their values. A key that the table lacks is no error.
    pub async fn delete(&self, keys: impl Into<Data>) -> Result<()> {
        self.writer.delete(keys.into()).await
    }

    /// The last sequence that was appended to `stream`, by any process.
    pub async fn sequence(&self, stream: &str) -> Result<Option<u64>> {
        Ok(self
            .writer
            .positions()
            .await?
            .get(stream)
            .and_then(|position| position.parse().ok()))
    }

    /// Moves every row of the log to history now, where other tools see it.
    pub async fn tier(&self) -> Result<Tiered> {
        Ok(self.writer.maintain(Goal::Tier).await?.0)
    }

    /// Merges each partition's small files now, and removes whatever is past its retention.
    pub async fn compact(&self) -> Result<Compacted> {
        Ok(self.writer.maintain(Goal::Compact).await?.1)
    }

    /// Reads every frame of a table's log and the footer of every file in its history. It changes
    /// nothing, and the first damage is its error.
    pub async fn check(table: &TableDefinition, cx: &ReadContext) -> Result<Checked> {
        check::check(&checked_format::<F>(table, cx).await?).await
    }

    /// Gives up the rows of a log that is lost or damaged, and starts an empty one. Streams go back
    /// to where history has them. What is left of the old log is set aside, at the path returned.
    /// A sound log is refused.
    pub async fn reset_log(table: &TableDefinition, cx: &ReadContext) -> Result<Option<String>> {
        check::reset_log(&checked_format::<F>(table, cx).await?).await
    }

    /// Goes on from history as it is, after another writer has broken the tiered offset. Returns false if
    /// nothing was broken.
    pub async fn accept_history(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        check::accept_history(&checked_format::<F>(table, cx).await?).await
    }
}

async fn checked_format<F: HistoryFormat>(
    table: &TableDefinition,
    cx: &ReadContext,
) -> Result<Format> {
    table.options.check(OPTIONS)?;
    if table.version != Version::Latest {
        return Err(
            Error::invalid("a past version can only be read.").with_hint("Leave the version out.")
        );
    }
    open_format::<F>(table, cx).await
}

impl<F> Clone for LiveTable<F> {
    fn clone(&self) -> Self {
        Self {
            writer: Arc::clone(&self.writer),
            _maintenance: Arc::clone(&self._maintenance),
            format: PhantomData,
        }
    }
}

impl<F> fmt::Debug for LiveTable<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveTable")
            .field(&self.writer.format.location().root)
            .finish()
    }
}
