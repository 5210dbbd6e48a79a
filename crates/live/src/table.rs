//! A live table as a handle.

use std::fmt;
use std::sync::Arc;

use lakehead_connector::{ReadContext, Result, Source, TableDefinition, TableSchema};

use crate::history::History;
use crate::site::Site;
use crate::upkeep::{Effort, Keeper};
use crate::write::{Step, Writer};
use crate::{Checked, Compacted, Data, Live, Tiered, check, create};

/// A live table that is open for appending. Clones share one handle, and appends that overlap
/// share one sync.
///
/// It needs a Tokio runtime, on which it tiers and compacts in the background for as long as it is
/// open. If that fails, it [warns](ReadContext::take_warnings) and tries again. Dropping it loses
/// nothing: fresh rows stay in the log until a writer tiers them.
#[derive(Clone)]
pub struct LiveTable {
    writer: Arc<Writer>,
    _keeper: Arc<Keeper>,
}

impl LiveTable {
    /// Makes the table that `table` declares, and opens it. If it exists, it must have the declared
    /// keys and types, and gains any declared column that it lacks.
    pub async fn create(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Ok(Self::new(create::declare(&site(table, cx)?, table).await?))
    }

    /// Opens a table that exists.
    pub async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        Ok(Self::new(
            Writer::open(&History::load(&site(table, cx)?).await?).await?,
        ))
    }

    fn new(writer: Arc<Writer>) -> Self {
        Self {
            _keeper: Arc::new(Keeper::start(&writer)),
            writer,
        }
    }

    /// Its columns and keys, as this handle last saw them.
    pub fn schema(&self) -> TableSchema {
        self.writer.shape().schema.clone()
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

    /// The last sequence that was appended to `stream`, by any process.
    pub async fn sequence(&self, stream: &str) -> Result<Option<u64>> {
        Ok(self
            .writer
            .position(stream)
            .await?
            .and_then(|it| it.parse().ok()))
    }

    /// Moves every row of the log to history now, where other tools see it.
    pub async fn tier(&self) -> Result<Tiered> {
        Ok(self.writer.upkeep(Effort::Tier).await?.0)
    }

    /// Merges each partition's small files now, and removes whatever is past its retention.
    pub async fn compact(&self) -> Result<Compacted> {
        Ok(self.writer.upkeep(Effort::Compact).await?.1)
    }

    /// Reads every frame of a table's log and the footer of every file in its history. It changes
    /// nothing, and the first damage is its error.
    pub async fn check(table: &TableDefinition, cx: &ReadContext) -> Result<Checked> {
        check::check(&site(table, cx)?).await
    }

    /// Gives up the rows of a log that is lost or damaged, and starts an empty one. Streams go back
    /// to where history has them. What is left of the old log is set aside, at the path returned.
    /// A sound log is refused.
    pub async fn reset_log(table: &TableDefinition, cx: &ReadContext) -> Result<Option<String>> {
        check::reset_log(&site(table, cx)?).await
    }

    /// Goes on from history as it is, after another writer has broken the seam. Returns false if
    /// nothing was broken.
    pub async fn accept_history(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        check::accept_history(&site(table, cx)?).await
    }
}

fn site(table: &TableDefinition, cx: &ReadContext) -> Result<Arc<Site>> {
    table.options.check(Live::OPTIONS)?;
    Site::new(table, cx)
}

impl fmt::Debug for LiveTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveTable")
            .field(&self.writer.site.root)
            .finish()
    }
}
