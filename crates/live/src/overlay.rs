//! What a stretch of the log does to a table with a primary key.

use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use lakehead_connector::Result;
use lakehead_store::blocking;
use lakehead_table::{KeySet, Values};
use quick_cache::Weighter;
use quick_cache::sync::Cache;

use crate::history::History;
use crate::log::{Log, Seal};
use crate::log_rows::LogRows;
use crate::part::{Columns, Latest};

/// The overlays that are kept stand for this many bytes of logs.
const CACHE_BYTES: u64 = 128 << 20;
/// Each extension leaves small batches, so after this many the log is read afresh.
const MAX_EXTENSIONS: usize = 64;

/// The last overlay that a query read of each log, by its folder. Expecting few keeps them in one shard.
static CACHE: LazyLock<Cache<String, Known, ByLength>> =
    LazyLock::new(|| Cache::with_weighter(32, CACHE_BYTES, ByLength));

/// The table is whatever came before without these keys, and these rows.
#[derive(Clone)]
pub(crate) struct Overlay {
    /// Every key that was upserted or deleted.
    pub(crate) keys: Arc<KeySet>,
    /// The last row of each that was not deleted after that. Those of a batch share a partition.
    pub(crate) rows: Vec<(Values, RecordBatch)>,
}

/// An overlay, and what it was read from.
#[derive(Clone)]
struct Known {
    overlay: Overlay,
    /// The version of history, its tiered offset and its columns.
    base: (u64, u64, Columns),
    end: u64,
    /// A log that was restored or repaired since may have other frames at the same offsets.
    last: Seal,
    extensions: usize,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<String, Known> for ByLength {
    fn weight(&self, _: &String, known: &Known) -> u64 {
        // Short ones must not pile up.
        (known.end - known.base.1).max(CACHE_BYTES / 256)
    }
}

impl Overlay {
    /// That of `rows`, in the columns of `history`.
    pub(crate) async fn read(history: &History, log: &Log, rows: LogRows) -> Result<Self> {
        let (history, log) = (history.clone(), log.clone());
        blocking(move || Self::upon(None, &history, &log, &rows)).await
    }

    /// That of the log from the tiered offset to `end`, if it has rows. Of the frames that an earlier
    /// query in this process has read, none is read again.
    pub(crate) async fn untiered(history: &History, log: &Log, end: u64) -> Result<Option<Self>> {
        let (history, log) = (history.clone(), log.clone());
        blocking(move || {
            let (version, start) = (history.version(), history.tiered.offset);
            let base = (version, start, Columns::of(history.metadata()));
            let known = CACHE.get(&log.folder.path).filter(|known| {
                known.base == base
                    && known.end <= end
                    && known.extensions < MAX_EXTENSIONS
                    && log.has(known.last)
            });
            let rows = LogRows::index(
                &log,
                known.as_ref().map_or(start, |known| known.end)..end,
                version,
            )?;
            let Some(last) = rows.last.filter(|_| rows.rows() > 0) else {
                if known.is_none() {
                    CACHE.remove(&log.folder.path);
                }
                return Ok(known.map(|known| known.overlay));
            };
            let overlay = Self::upon(
                known.as_ref().map(|known| &known.overlay),
                &history,
                &log,
                &rows,
            )?;
            let extensions = known.map_or(0, |known| known.extensions + 1);
            CACHE.insert(
                log.folder.path.clone(),
                Known {
                    overlay: overlay.clone(),
                    base,
                    end: rows.end,
                    last,
                    extensions,
                },
            );
            Ok(Some(overlay))
        })
        .await
    }

    /// That of `rows` and of the stretch before them, whose overlay is `earlier`.
    fn upon(earlier: Option<&Self>, history: &History, log: &Log, rows: &LogRows) -> Result<Self> {
        let count = rows.rows() as usize + earlier.map_or(0, |earlier| earlier.keys.len());
        let mut keys = KeySet::new(history.metadata().key_columns()?, count)?;
        let (columns, size) = (
            Columns::of(history.metadata()),
            history.location().cx.batch_size(),
        );
        let mut latest = Latest::default();
        for part in rows.parts.iter().rev() {
            part.add_latest(log, &columns, size, &mut keys, &mut latest)?;
        }
        if let Some(earlier) = earlier {
            for (values, rows) in &earlier.rows {
                let kept = Some(keys.filter(rows, false)?).filter(|kept| kept.num_rows() > 0);
                latest.rows.extend(kept.map(|kept| (values.clone(), kept)));
            }
            keys.extend(&earlier.keys)?;
        }
        Ok(Self {
            keys: Arc::new(keys),
            rows: latest.rows,
        })
    }
}
