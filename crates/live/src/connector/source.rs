//! The source: one snapshot of history, and the log from its tiered offset.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema};
use async_stream::try_stream;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Counter, DeletePartitions, EditRows, Error, Estimate, InlineRows, Measure, PARTITIONING,
    PRIMARY_KEY, Partition, PartitionFilter, PartitionPushDown, Partitions, Predicate, ReadContext,
    Result, Scan, ScanRequest, Size, Source, Splits, Support, TableDefinition, TableSchema,
    Version,
};
use lakehead_store::{Access, blocking, canonical};
use lakehead_table::{
    KeySet, OpenFormat, SnapshotScan, TableLocation, Values, check_declared, estimate, sizes,
};
use tokio::sync::OnceCell;

use super::split::LiveSplit;
use super::versions::LiveEditor;
use super::{NAME, OPTIONS};
use crate::HistoryFormat;
use crate::formats::find_format;
use crate::history::{AWAITS_STREAM, History};
use crate::log::Log;
use crate::log_rows::LogRows;
use crate::overlay::Overlay;
use crate::settings::Settings;
use crate::tiered_offset::{POSITIONS, TieredOffset};
use crate::write::LogEnd;

/// A live table with its history in one of the formats `F`, as of the moment when it was opened.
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
    overlay: OnceCell<Option<Overlay>>,
    editor: Option<LiveEditor>,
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

    async fn awaits_stream(&self) -> Result<bool> {
        if self.log.is_none()
            || self.history.version() > 1
            || self.history.metadata().property(AWAITS_STREAM).is_none()
        {
            return Ok(false);
        }
        let rows = self.rows().await?;
        Ok(self.history.tiered == TieredOffset::default()
            && rows.positions.is_empty()
            && rows.rows() == 0)
    }

    /// What the log does to history, if the table has a primary key and the log has rows.
    async fn overlay(&self) -> Result<Option<&Overlay>> {
        let read = || async {
            match self.log.as_ref().filter(|_| self.history.has_primary_key()) {
                Some((log, end)) => Overlay::untiered(&self.history, log, *end).await,
                None => Ok(None),
            }
        };
        Ok(self.overlay.get_or_try_init(read).await?.as_ref())
    }

    /// The partitions that have rows in the log.
    async fn partitions_in_log(&self) -> Result<BTreeSet<Values>> {
        Ok(match self.overlay().await? {
            Some(overlay) => overlay
                .rows
                .iter()
                .map(|(values, _)| values.clone())
                .collect(),
            None => self.rows().await?.counts.keys().cloned().collect(),
        })
    }
}

impl<F: HistoryFormat> Source for Live<F> {
    const NAME: &str = NAME;
    const REFINES: Option<&str> = Some(F::Usual::NAME);
    const OPTIONS: &[&str] = OPTIONS;
    const SECRETS: &[&str] = &Access::SECRETS;

    type Split = LiveSplit;

    async fn recognizes(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        let location = TableLocation::new(table, cx)?;
        location
            .has_folder(&location.own_records(POSITIONS.folder).0)
            .await
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let format = find_format::<F>(table, cx).await?;
        let mut history = History::untiered(&format, format.as_of(table.version).await)?;
        check_declared(history.snapshot.as_ref(), table)?;
        let mut editor = None;
        let log = if table.is_edited {
            let (opened, base) = LiveEditor::open(&history).await?;
            (editor, history) = (Some(opened), base);
            None
        } else if table.version != Version::Latest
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
        let table = Arc::new(Opened {
            history,
            log,
            rows: OnceCell::new(),
            overlay: OnceCell::new(),
            editor,
        });
        if table.awaits_stream().await? {
            return Err(Error::not_found(format!(
                "there is no table at {} yet.",
                format.location().root
            ))
            .with_hint("A stream is landing its first rows. If that has stopped, run it again."));
        }
        Ok(Self {
            table,
            format: PhantomData,
        })
    }

    fn schema(&self) -> &TableSchema {
        let edited = self.table.editor.as_ref().map(|live| live.editor.schema());
        edited.unwrap_or(self.table.history.schema())
    }

    fn support(&self, _: &Predicate) -> Support {
        Support::Inexact
    }

    fn scan(&self, request: ScanRequest) -> Scan<LiveSplit> {
        Scan::Partitioned(Box::new(LiveScan {
            table: Arc::clone(&self.table),
            request,
            files: Arc::default(),
        }))
    }

    fn details(&self) -> Vec<(String, String)> {
        let (history, location) = (&self.table.history, self.table.history.location());
        let mut details = vec![
            ("location", location.root.clone()),
            ("format", NAME.to_owned()),
            ("version", history.metadata().label.to_string()),
        ];
        let key = TableDefinition::default().with_primary_key(&history.metadata().primary_key);
        details.extend(
            key.options
                .get(PRIMARY_KEY)
                .map(|names| (PRIMARY_KEY, names.to_owned())),
        );
        details.extend(
            history
                .metadata()
                .transforms()
                .map(|terms| (PARTITIONING, terms)),
        );
        if let Some((log, end)) = &self.table.log {
            details.extend([
                ("log", log.folder.path.clone()),
                ("log_start", history.tiered.offset.to_string()),
                ("log_end", end.to_string()),
            ]);
        }
        let settings = Settings::shown(history.metadata(), &location.options);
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
        let in_log = async {
            Ok(match self.table.overlay().await? {
                Some(overlay) => overlay.keys.len() as u64,
                None => self.table.rows().await?.rows(),
            })
        };
        let (tiered, in_log) = futures::try_join!(estimate(&self.table.history.snapshot), in_log)?;
        // The bounds of history need not hold for the log.
        Ok(tiered.map(|tiered| match in_log {
            0 => tiered,
            more => Estimate::of_rows(tiered.rows.saturating_add(more)),
        }))
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(self.table.as_ref())
    }

    fn delete(&self) -> Option<&dyn DeletePartitions> {
        let (history, key) = (
            &self.table.history,
            &self.table.history.metadata().primary_key,
        );
        // Where a partition is one row, to delete it is no retention, and followers must hear of it.
        let has_many_rows = key.is_empty() || !key.iter().all(|name| history.schema().is_key(name));
        has_many_rows.then_some(history)
    }

    fn edit(&self) -> Option<&dyn EditRows> {
        Some(self.table.editor.as_ref()?)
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
    request: ScanRequest,
    files: Arc<OnceCell<SnapshotScan>>,
}

impl LiveScan {
    /// The scan of history. Where the log hides rows by their primary keys, it reads those too.
    fn files(&self) -> impl Future<Output = Result<SnapshotScan>> + use<> {
        let (table, files, mut request) = (
            Arc::clone(&self.table),
            Arc::clone(&self.files),
            self.request.clone(),
        );
        let start = move || async move {
            if let Some(overlay) = table.overlay().await? {
                request = with_keys(request, table.history.schema(), &overlay.keys);
            }
            let scan = SnapshotScan::new(Arc::clone(&table.history.snapshot), request);
            Ok(scan.with_ids(table.editor.as_ref().map(|live| live.editor.ids())))
        };
        async move { files.get_or_try_init(start).await.cloned() }
    }
}

fn with_keys(mut request: ScanRequest, table: &TableSchema, keys: &KeySet) -> ScanRequest {
    let is_needed = |column: &&FieldRef| {
        [&request.columns, keys.columns()]
            .iter()
            .any(|own| own.index_of(column.name()).is_ok())
    };
    let columns: Fields = table
        .columns()
        .fields()
        .iter()
        .filter(is_needed)
        .cloned()
        .collect();
    request.columns = Arc::new(Schema::new(columns));
    request
}

impl PartitionPushDown<LiveSplit> for LiveScan {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        let (table, files) = (Arc::clone(&self.table), self.files());
        let list = async move {
            let in_log = table.partitions_in_log().await?.into_iter().collect();
            Ok::<_, Error>(files.await?.partitions(filter, in_log))
        };
        Some(stream::once(list).try_flatten().boxed())
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<LiveSplit> {
        let (files, Self { table, request, .. }) = (self.files(), *self);
        // The log is read once for all its partitions, so its splits come last.
        let splits = try_stream! {
            let (files, overlay) = (files.await?, table.overlay().await?);
            let (in_log, mut wanted) = (table.partitions_in_log().await?, BTreeSet::new());
            for await partitions in remaining {
                let partitions = partitions?;
                for Partition { values, .. } in &partitions {
                    // The log has any hidden partitions within it apart.
                    wanted.extend(in_log.range::<Values, _>(values..).take_while(|own| own.starts_with(values)).cloned());
                }
                for await file in files.splits(&partitions) {
                    // Neither the filter nor the partitions have a say in which keys hide a row.
                    yield match overlay {
                        Some(overlay) => LiveSplit::Without(Arc::new(file?), Arc::clone(&overlay.keys)),
                        None => LiveSplit::of_file(file?),
                    };
                }
            }
            if let Some(overlay) = overlay {
                for (_, rows) in overlay.rows.iter().filter(|(values, _)| wanted.contains(values)) {
                    request.context.metrics().add(Counter::LogRowsRead, rows.num_rows());
                    yield LiveSplit::Latest(Arc::new(InlineRows(rows.clone())));
                }
                return;
            }
            let rows = table.rows().await?;
            if let Some(counted) = files.counted(wanted.iter().map(|values| (values.clone(), rows.counts[values]))) {
                for await split in counted {
                    yield LiveSplit::of_file(split?);
                }
                return;
            }
            let splits = table.log.as_ref().map(|(log, _)| LiveSplit::of_log(log, table.history.metadata(), &rows.parts, &wanted));
            for split in splits.unwrap_or_default() {
                yield split;
            }
        };
        splits.boxed()
    }
}
