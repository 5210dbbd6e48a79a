//! A share of a scan: columns from history, or packed rows from the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Counter, DataFormat, Error, InlineRows, PackedRows, ReadContext, Reader, ReaderFactory,
};
use lakehead_store::blocking;
use lakehead_table::{KeySet, Metadata, TableSplit, Values};
use serde::{Deserialize, Serialize};

use crate::log::{Folder, Identity, Log};
use crate::part::{Columns, Part};

/// A share of a live table.
#[derive(Serialize, Deserialize)]
pub enum LiveSplit {
    /// A share of one file.
    History(Arc<TableSplit>),
    /// Some partitions' rows in one segment.
    Log(Arc<LogSplit>),
    /// A share of one file, less the rows whose primary keys are in the log.
    Without(Arc<TableSplit>, Arc<KeySet>),
    /// The latest rows of some of those keys.
    Latest(Arc<InlineRows>),
}

#[derive(Serialize, Deserialize)]
pub struct LogSplit {
    folder: String,
    identity: Arc<Identity>,
    columns: Columns,
    part: Part,
}

impl LiveSplit {
    pub(super) fn of_file(split: TableSplit) -> Self {
        Self::History(Arc::new(split))
    }

    /// A split for each of `parts` that has rows of the `wanted` partitions.
    pub(super) fn of_log(
        log: &Log,
        table: &Metadata,
        parts: &[Part],
        wanted: &BTreeSet<Values>,
    ) -> Vec<Self> {
        let narrowed = parts.iter().map(|part| Part {
            offsets: part.offsets.clone(),
            partitions: &part.partitions & wanted,
        });
        let split = |part| {
            let (folder, identity) = (log.folder.path.clone(), Arc::clone(&log.identity));
            Self::Log(Arc::new(LogSplit {
                folder,
                identity,
                columns: Columns::of(table),
                part,
            }))
        };
        narrowed
            .filter(|part| !part.partitions.is_empty())
            .map(split)
            .collect()
    }
}

impl ReaderFactory for LiveSplit {
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader {
        let (split, cx) = match self.as_ref() {
            Self::History(split) => return Arc::clone(split).open(preferred, cx),
            Self::Latest(rows) => return Arc::clone(rows).open(preferred, cx),
            Self::Without(split, keys) => {
                let (rows, keys) = (Arc::clone(split).read(cx), Arc::clone(keys));
                return Reader::Columnar(rows.map(move |rows| keys.filter(&rows?, false)).boxed());
            }
            Self::Log(split) => (Arc::clone(split), cx.clone()),
        };
        let read = move || {
            let folder = Folder::new(&split.folder, &cx);
            if Log::open(&folder)?.is_none_or(|log| log.identity != split.identity) {
                return Err(Error::not_found(format!(
                    "the log {} is not here, or has been replaced. Read where the log is, or set the option history_only.",
                    split.folder
                )));
            }
            let log = Log::new(&folder, split.identity.as_ref().clone());
            let batches = split.part.read(&log, &split.columns, cx.batch_size())?;
            cx.metrics().add(Counter::SegmentsRead, 1);
            cx.metrics().add(
                Counter::LogRowsRead,
                batches.iter().map(PackedRows::len).sum(),
            );
            Ok(stream::iter(batches).map(Ok))
        };
        Reader::PackedRow(stream::once(blocking(read)).try_flatten().boxed())
    }

    fn is_remote(&self) -> bool {
        matches!(self, Self::History(split) | Self::Without(split, _) if split.is_remote())
    }

    fn file(&self) -> Option<&str> {
        match self {
            Self::History(split) | Self::Without(split, _) => split.file(),
            Self::Latest(_) | Self::Log(_) => None,
        }
    }

    fn size(&self) -> Option<u64> {
        match self {
            Self::History(split) | Self::Without(split, _) => split.size(),
            Self::Latest(_) => None,
            Self::Log(split) => Some(split.part.offsets.end - split.part.offsets.start),
        }
    }
}
