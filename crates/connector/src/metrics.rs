//! Counts of what a scan read and what it skipped.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

macro_rules! counters {
    ($($(#[$doc:meta])+ $variant:ident = $name:literal,)+) => {
        /// Something that a scan counts.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Counter {
            $($(#[$doc])+ $variant,)+
        }

        impl Counter {
            /// Every counter, in the order of reports.
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            /// The counter's name in `EXPLAIN ANALYZE`.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }
    };
}

counters! {
    /// Folders whose entries were listed.
    FoldersListed = "folders_listed",
    /// Partitions that the planner handed to the source.
    PartitionsRead = "partitions_read",
    /// Partitions that were ruled out. A whole branch that was never listed counts once.
    PartitionsPruned = "partitions_pruned",
    /// Data files that the scan opened.
    FilesRead = "files_read",
    /// Data files that statistics in a table's log ruled out.
    FilesSkipped = "files_skipped",
    /// Bytes fetched from data files.
    BytesRead = "bytes_read",
    /// Parquet row groups that were decoded.
    RowGroupsRead = "row_groups_read",
    /// Parquet row groups ruled out by statistics, page index or bloom filter.
    RowGroupsSkipped = "row_groups_skipped",
    /// Rows in Parquet pages that the page index ruled out.
    PageRowsSkipped = "page_rows_skipped",
    /// Rows that hints ruled out before their other columns were decoded.
    RowsSieved = "rows_sieved",
    /// ORC stripes that were decoded.
    StripesRead = "stripes_read",
    /// ORC stripes ruled out by statistics.
    StripesSkipped = "stripes_skipped",
    /// Segments of a log that were read.
    SegmentsRead = "segments_read",
    /// Rows that came from those.
    LogRowsRead = "log_rows_read",
    /// Splits that delivered owned values.
    RowSplits = "row_splits",
    /// Splits that delivered packed rows.
    PackedRowSplits = "packed_row_splits",
    /// Splits that delivered columns.
    ColumnarSplits = "columnar_splits",
    /// Rows that the splits delivered.
    RowsRead = "rows_read",
}

/// A value for each [`Counter`], which any thread may add to. Clones share their values.
#[derive(Clone, Debug, Default)]
pub struct Metrics(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    values: [AtomicU64; Counter::ALL.len()],
    parent: Option<Metrics>,
}

impl Metrics {
    /// Fresh counts for a part of the work. What is added to them is added to these too.
    #[must_use]
    pub fn child(&self) -> Self {
        Self(Arc::new(Counts {
            parent: Some(self.clone()),
            ..Counts::default()
        }))
    }

    /// Adds to a counter.
    pub fn add(&self, counter: Counter, amount: usize) {
        self.0.values[counter as usize].fetch_add(amount as u64, Ordering::Relaxed);
        if let Some(parent) = &self.0.parent {
            parent.add(counter, amount);
        }
    }

    /// The value of a counter so far.
    pub fn get(&self, counter: Counter) -> u64 {
        self.0.values[counter as usize].load(Ordering::Relaxed)
    }
}
