//! The source: one snapshot of history, and the log from its tiered offset.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;

use async_stream::try_stream;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    DeletePartitions, Error, Estimate, Measure, Partition, PartitionFilter, PartitionPushDown,
    Partitions, Predicate, ReadContext, Result, Scan, ScanRequest, Size, Source, Splits, Support,
    TableDefinition, TableSchema, Version,
};
use lakehead_store::{Access, blocking, canonical};
use lakehead_table::{SnapshotScan, TableLocation, check_declared, estimate, load_version, sizes};
use tokio::sync::OnceCell;

use super::split::LiveSplit;
use super::{LogEnd, NAME, OPTIONS};
use crate::HistoryFormat;
use crate::history::{History, open_format};
use crate::log::Log;
use crate::log_rows::LogRows;
use crate::settings::Settings;
use crate::tiered_offset::POSITIONS;

/// A live table with its history in the format `F`, as of the moment when it was opened.
pub struct Live<F> {
    table: Arc<Opened>,
    format: PhantomData<F>,
}

struct Opened {
    history: History,
    /// The log and its end, unless history is read alone.
    log: Option<(Log, u64)>,
    /// Read when a scan first needs it.
    rows: OnceCell<LogRows>,
}

impl Opened {
    async fn rows(&self) -> Result<&LogRows> {
        let index = || async {
            match &self.log {
                Some((log, end)) => LogRows::after(&self.history, log, Some(*end)).await,
                None => Ok(LogRows::default()),
            }
        };
        self.rows.get_or_try_init(index).await
    }
}

impl<F: HistoryFormat> Source for Live<F> {
    const NAME: &str = NAME;
    const REFINES: Option<&str> = Some(F::NAME);
    const OPTIONS: &[&str] = OPTIONS;
    const SECRETS: &[&str] = &Access::SECRETS;

    type Split = LiveSplit;

    async fn recognizes(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        TableLocation::new(table, cx)?
            .has_folder(POSITIONS.folder)
            .await
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let format = open_format::<F>(table, cx).await?;
        let mut history =
            History::untiered(&format, load_version(format.as_ref(), table.version).await)?;
        check_declared(history.snapshot.as_ref(), table)?;
        let log = if table.version != Version::Latest
            || table.options.flag("history_only")? == Some(true)
        {
            history.snapshot.sync(0..0).await.map(|()| None)?
        } else {
            history = history.with_offset().await?;
            let log = history.open_log().await?;
            let looked_at = log.clone();
            let find_end = blocking(move || looked_at.end().map(|end| LogEnd(Some(end))));
            let LogEnd(end) = cx
                .snapshot(&canonical(&format.location().root), find_end)
                .await?;
            end.map(|end| history.check_end(&log, end).map(|()| (log, end)))
                .transpose()?
        };
        Ok(Self {
            table: Arc::new(Opened {
                history,
                log,
                rows: OnceCell::new(),
            }),
            format: PhantomData,
        })
    }

    fn schema(&self) -> &TableSchema {
        self.table.history.schema()
    }

    fn support(&self, _: &Predicate) -> Support {
        Support::Inexact
    }

    fn scan(&self, request: ScanRequest) -> Scan<LiveSplit> {
        let files = SnapshotScan::new(Arc::clone(&self.table.history.snapshot), request);
        Scan::Partitioned(Box::new(LiveScan {
            table: Arc::clone(&self.table),
            files,
        }))
    }

    fn details(&self) -> Vec<(String, String)> {
        let (history, location) = (&self.table.history, self.table.history.location());
        let mut details = vec![
            ("location", location.root.clone()),
            ("format", NAME.to_owned()),
            ("version", history.version().to_string()),
        ];
        if let Some((log, end)) = &self.table.log {
            details.extend([
                ("log", log.folder.path.clone()),
                ("log_start", history.tiered.offset.to_string()),
                ("log_end", end.to_string()),
            ]);
        }
        let settings = Settings::spelled(Some(history.metadata()), &location.options);
        details.extend(
            settings
                .iter()
                .map(|(name, value)| (name, value.to_owned())),
        );
        details
            .into_iter()
            .map(|(label, value)| (label.to_owned(), value))
            .collect()
    }

    async fn inspect(&self) -> Result<Vec<(String, String)>> {
        if self.table.log.is_none() {
            return Ok(Vec::new());
        }
        let (rows, mut positions) =
            futures::try_join!(self.table.rows(), self.table.history.positions())?;
        positions.extend(rows.positions.clone());
        let age = rows
            .oldest
            .map(|written| format!("{}s", written.elapsed().unwrap_or_default().as_secs()));
        let mut facts = vec![("log_rows".to_owned(), rows.rows().to_string())];
        facts.extend(age.map(|age| ("log_age".to_owned(), age)));
        facts.extend(
            positions
                .into_iter()
                .map(|(name, position)| (format!("stream {name}"), position)),
        );
        Ok(facts)
    }

    fn snapshot_id(&self) -> Option<String> {
        let end = self.table.log.as_ref().map_or(0, |(_, end)| *end);
        Some(format!("{}:{end}", self.table.history.version()))
    }

    async fn estimate(&self, _: &ReadContext) -> Result<Option<Estimate>> {
        let (tiered, rows) =
            futures::try_join!(estimate(&self.table.history.snapshot), self.table.rows())?;
        // The bounds of history need not hold for the log.
        Ok(tiered.map(|tiered| match rows.rows() {
            0 => tiered,
            more => Estimate::of_rows(tiered.rows.saturating_add(more)),
        }))
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(self.table.as_ref())
    }

    fn delete(&self) -> Option<&dyn DeletePartitions> {
        Some(&self.table.history)
    }

    fn history(&self) -> Option<&dyn lakehead_connector::History> {
        Some(&self.table.history)
    }
}

impl Measure for Opened {
    fn sizes<'a>(
        &'a self,
        partitions: &'a [Partition],
        _: &'a ReadContext,
    ) -> BoxFuture<'a, Result<Vec<Size>>> {
        sizes(&self.history.snapshot, partitions).boxed()
    }
}

struct LiveScan {
    table: Arc<Opened>,
    files: SnapshotScan,
}

impl PartitionPushDown<LiveSplit> for LiveScan {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        let (table, files) = (Arc::clone(&self.table), self.files.clone());
        let list = async move {
            Ok::<_, Error>(
                files.partitions(filter, table.rows().await?.counts.keys().cloned().collect()),
            )
        };
        Some(stream::once(list).try_flatten().boxed())
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<LiveSplit> {
        let Self { table, files } = *self;
        // The log is read once for all its partitions, so its splits come last.
        let splits = try_stream! {
            let (rows, mut wanted) = (table.rows().await?, BTreeSet::new());
            for await partitions in remaining {
                let partitions = partitions?;
                wanted.extend(partitions.iter().map(|partition| &partition.values).filter(|values| rows.counts.contains_key(*values)).cloned());
                for await file in files.splits(&partitions) {
                    yield LiveSplit::of_file(file?);
                }
            }
            if let Some(counted) = files.counted(wanted.iter().map(|values| (values.clone(), rows.counts[values]))) {
                for await split in counted {
                    yield LiveSplit::of_file(split?);
                }
                return;
            }
            let splits = table.log.as_ref().map(|(log, _)| LiveSplit::of_log(log, table.history.schema(), &rows.parts, &wanted));
            for split in splits.unwrap_or_default() {
                yield split;
            }
        };
        splits.boxed()
    }
}
