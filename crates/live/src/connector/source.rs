//! The source: one snapshot of history, and the log from its seam.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_stream::try_stream;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use lakehead_connector::{
    DeletePartitions, Estimate, Measure, Partition, PartitionFilter, PartitionPushDown, Partitions,
    Predicate, ReadContext, Result, Scan, ScanRequest, Source, Splits, Support, TableDefinition,
    TableSchema,
};
use lakehead_delta::Delta;
use lakehead_store::{Access, option_names};

use super::split::LiveSplit;
use crate::fresh::Fresh;
use crate::history::History;
use crate::log::Log;
use crate::positions::Positions;
use crate::settings::Settings;
use crate::site::{POSITIONS, Site};
use crate::write::{Change, Dropping, Writer};

/// A live table, as of the moment when it was opened.
#[derive(Clone)]
pub struct Live {
    pub(super) history: History,
    /// `None` under the option `history_only`.
    pub(super) log: Option<Log>,
    pub(super) fresh: Arc<Fresh>,
    positions: Arc<Positions>,
}

impl Source for Live {
    const NAME: &str = "live";
    const REFINES: Option<&str> = Some(Delta::NAME);
    const OPTIONS: &[&str] = option_names![
        [
            "log",
            "history_only",
            "tier_size",
            "tier_age",
            "retention",
            "compression"
        ],
        Access::OPTIONS
    ];

    type Split = LiveSplit;

    async fn recognizes(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        Site::new(table, cx)?.has(POSITIONS).await
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let site = Site::new(table, cx)?;
        let (history, log) = match table.options.flag("history_only")? {
            Some(true) => (History::without_seam(&site).await?, None),
            _ => {
                let history = History::load(&site).await?;
                let log = history.open_log().await?;
                (history, Some(log))
            }
        };
        history.delta.check_declared(table)?;
        let (fresh, mut positions) = match &log {
            Some(log) => futures::try_join!(Fresh::after(&history, log), history.positions())?,
            None => Default::default(),
        };
        positions.extend(fresh.positions.clone());
        Ok(Self {
            history,
            log,
            fresh: Arc::new(fresh),
            positions: Arc::new(positions),
        })
    }

    fn schema(&self) -> &TableSchema {
        self.history.schema()
    }

    fn support(&self, _: &Predicate) -> Support {
        Support::Inexact
    }

    fn scan(&self, request: ScanRequest) -> Scan<LiveSplit> {
        Scan::Partitioned(Box::new(LiveScan {
            table: self.clone(),
            request,
        }))
    }

    fn details(&self) -> Vec<(String, String)> {
        let (History { site, seam, .. }, fresh) = (&self.history, &self.fresh);
        let mut details = vec![
            ("location", site.root.clone()),
            ("format", "live".to_owned()),
            ("version", self.history.version().to_string()),
        ];
        if let Some(log) = &self.log {
            details.extend([
                ("log", log.folder.path.clone()),
                ("seam", seam.offset.to_string()),
                ("log_end", fresh.end.to_string()),
                ("log_rows", fresh.rows.to_string()),
            ]);
            let age = fresh
                .oldest
                .map(|it| it.elapsed().unwrap_or_default().as_secs());
            details.extend(age.map(|it| ("log_age", format!("{it}s"))));
        }
        let settings = Settings::spelled(Some(&self.history.delta), &site.options);
        details.extend(
            settings
                .iter()
                .map(|(name, value)| (name, value.to_owned())),
        );
        let streams = self
            .positions
            .iter()
            .map(|(name, position)| (format!("stream {name}"), position.clone()));
        details
            .into_iter()
            .map(|(label, value)| (label.to_owned(), value))
            .chain(streams)
            .collect()
    }

    async fn estimate(&self, cx: &ReadContext) -> Result<Option<Estimate>> {
        let history = self.history.delta.estimate(cx).await?;
        Ok(history.map(|it| Estimate::of_rows(it.rows.saturating_add(self.fresh.rows))))
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(&self.history.delta)
    }

    fn delete(&self) -> Option<&dyn DeletePartitions> {
        Some(self)
    }
}

impl DeletePartitions for Live {
    fn delete(&self, filter: Arc<PartitionFilter>) -> BoxFuture<'_, Result<Vec<Partition>>> {
        let delete = async move {
            let writer = Writer::open(&History::load(&self.history.site).await?).await?;
            let change = Change {
                shape: writer.shape(),
                added: Vec::new(),
                dropping: Dropping::Where(filter),
                step: None,
            };
            let dropped = writer.change(change).await?;
            writer.keep_up().await;
            Ok(dropped.unwrap_or_default())
        };
        delete.boxed()
    }
}

struct LiveScan {
    table: Live,
    request: ScanRequest,
}

impl PartitionPushDown<LiveSplit> for LiveScan {
    fn list_partitions(&self, _: Arc<PartitionFilter>) -> Option<Partitions> {
        let Live { history, fresh, .. } = self.table.clone();
        let list = async move {
            let all: BTreeSet<_> = history
                .delta
                .files()
                .await?
                .keys()
                .chain(fresh.partitions())
                .collect();
            Ok(all
                .into_iter()
                .map(|it| Partition::new(it.clone()))
                .collect())
        };
        Some(stream::once(list).boxed())
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<LiveSplit> {
        let Self {
            table:
                Live {
                    history,
                    log,
                    fresh,
                    ..
                },
            request,
        } = *self;
        // The log is read once for all its partitions, so its splits come last.
        let splits = try_stream! {
            let mut wanted = BTreeSet::new();
            for await partitions in remaining {
                let partitions = partitions?;
                wanted.extend(partitions.iter().map(|it| it.values.clone()));
                for await file in history.delta.splits_in(partitions, &request) {
                    yield LiveSplit::of_file(file?);
                }
            }
            let rows = log.map(|log| LiveSplit::of_log(&log, history.schema(), &fresh.parts, &wanted));
            for split in rows.unwrap_or_default() {
                yield split;
            }
        };
        splits.boxed()
    }
}
