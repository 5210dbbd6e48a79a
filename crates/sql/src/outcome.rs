//! What a statement gives back.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{DataReader, Metrics, Result, RowCounts};

/// What a statement gives back.
#[non_exhaustive]
pub enum Outcome {
    /// A result, which may still be on its way.
    Rows(Rows),
    /// The statement is done.
    #[non_exhaustive]
    Done {
        /// What it did, for people.
        summary: String,
        /// The rows that `UPDATE`, `DELETE`, `TRUNCATE` or `MERGE` has changed.
        counts: Option<RowCounts>,
    },
}

impl Outcome {
    pub(crate) fn done(summary: String) -> Self {
        Self::Done {
            summary,
            counts: None,
        }
    }

    pub(crate) fn edited(summary: String, counts: RowCounts) -> Self {
        let counts = Some(counts);
        Self::Done { summary, counts }
    }

    /// Waits for all the rows, of which a statement that is done has none.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        match self {
            Self::Rows(rows) => rows.batches.try_collect().await,
            Self::Done { .. } => Ok(Vec::new()),
        }
    }
}

/// The result of a query. Dropping it cancels the query.
#[non_exhaustive]
pub struct Rows {
    /// Its columns.
    pub schema: SchemaRef,
    /// Its rows, computed as they are polled.
    pub batches: DataReader<RecordBatch>,
    /// What the query has read and skipped so far.
    pub metrics: Metrics,
}

impl From<RecordBatch> for Outcome {
    fn from(batch: RecordBatch) -> Self {
        Self::Rows(Rows {
            schema: batch.schema(),
            batches: stream::iter([Ok(batch)]).boxed(),
            metrics: Metrics::default(),
        })
    }
}

/// `1 file`, `2 files`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
