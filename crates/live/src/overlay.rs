//! What a stretch of the log does to a table with a primary key.

use std::sync::Arc;

use arrow::array::RecordBatch;
use lakehead_connector::Result;
use lakehead_store::blocking;
use lakehead_table::{KeySet, Values};

use crate::history::History;
use crate::log::Log;
use crate::log_rows::LogRows;
use crate::part::{Columns, Latest};

/// The table is whatever came before without these keys, and these rows.
pub(crate) struct Overlay {
    /// Every key that was upserted or deleted.
    pub(crate) keys: Arc<KeySet>,
    /// The last row of each that was not deleted after that. Those of a batch share a partition.
    pub(crate) rows: Vec<(Values, RecordBatch)>,
}

impl Overlay {
    /// That of `rows`, in the columns of `history`.
    pub(crate) async fn read(history: &History, log: &Log, rows: &LogRows) -> Result<Self> {
        let mut keys = KeySet::new(history.metadata().key_columns()?, rows.rows() as usize)?;
        let (log, parts, columns) = (
            log.clone(),
            rows.parts.clone(),
            Columns::of(history.metadata()),
        );
        let (size, mut latest) = (history.location().cx.batch_size(), Latest::default());
        blocking(move || {
            for part in parts.iter().rev() {
                part.add_latest(&log, &columns, size, &mut keys, &mut latest)?;
            }
            Ok(Self {
                keys: Arc::new(keys),
                rows: latest.rows,
            })
        })
        .await
    }
}
