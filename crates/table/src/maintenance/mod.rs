//! What can be done to any table that keeps versions, apart from writing rows.

mod alter;
mod compact;
mod purge;
mod restore;
mod vacuum;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use lakehead_connector::{
    Alteration, ChangeFeed, Compacted, DeletePartitions, History, Partition, PartitionFilter,
    Restored, Result, Vacuum, Version, VersionInfo,
};

pub(crate) use self::alter::widen_columns;
pub use self::alter::{alter, delete};
pub use self::compact::{Effort, compact, keep_alike};
pub use self::purge::purge;
pub use self::restore::restore;
pub use self::vacuum::{DEFAULT_RETENTION, VACUUMED, VacuumPlan};
use crate::feed::change_feed;
use crate::versions::check_has_no_log;
use crate::{Metadata, VersionedFormat, VersionedSnapshot, commits, pinned};

/// How long a commit stays where the table's properties do not say, as other engines assume.
const DEFAULT_COMMIT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// A table's [`History`], and its ability to delete.
pub struct Maintenance(pub Arc<dyn VersionedFormat>);

impl Maintenance {
    async fn base(&self) -> Result<Arc<dyn VersionedSnapshot>> {
        let base = pinned(self.0.as_ref()).await?;
        check_has_no_log(base.as_ref()).map(|()| base)
    }

    /// The table may have been opened long ago, and a vacuum must know every file that it has gained.
    async fn latest(&self) -> Result<Arc<dyn VersionedSnapshot>> {
        let latest = self.0.load(None).await?;
        check_has_no_log(latest.as_ref()).map(|()| latest)
    }
}

impl History for Maintenance {
    fn versions(&self) -> BoxStream<'static, Result<VersionInfo>> {
        let table = Arc::clone(&self.0);
        let versions = try_stream! {
            let latest = table.load(None).await?;
            if let Some(lineage) = latest.lineage() {
                for await version in lineage {
                    yield version?;
                }
                return;
            }
            let mut newest_first = commits(Arc::clone(&latest), (0..=latest.metadata().version).rev());
            while let Some((_, Some(commit))) = newest_first.try_next().await? {
                yield commit.info;
            }
        };
        versions.boxed()
    }

    fn restore(&self, to: Version) -> BoxFuture<'_, Result<Restored>> {
        async move { restore(self.0.as_ref(), self.base().await?, to).await }.boxed()
    }

    fn alter(&self, alteration: Alteration) -> BoxFuture<'_, Result<()>> {
        async {
            alter(
                self.0.as_ref(),
                self.base().await?,
                alteration,
                BTreeMap::new(),
            )
            .await
        }
        .boxed()
    }

    fn changes(&self, from: Version, to: Version) -> BoxFuture<'_, Result<ChangeFeed>> {
        change_feed(self.0.as_ref(), from, to).boxed()
    }

    fn optimize(&self) -> BoxFuture<'_, Result<Compacted>> {
        async move {
            let (compacted, _) =
                compact(self.0.as_ref(), self.latest().await?, Effort::Thorough).await?;
            self.0
                .load(None)
                .await?
                .checkpoint(true)
                .await
                .map(|()| compacted)
        }
        .boxed()
    }

    fn vacuum(&self, request: Vacuum) -> BoxFuture<'_, Result<Vec<String>>> {
        async move {
            let mut latest = self.latest().await?;
            let Metadata {
                file_retention,
                commit_retention,
                ..
            } = *latest.metadata();
            let retention = request
                .retention
                .or(file_retention)
                .unwrap_or(DEFAULT_RETENTION);
            let erases = retention.is_zero() && !request.is_dry_run;
            if erases {
                latest = purge(self.0.as_ref(), latest).await?;
            }
            let plan = VacuumPlan::new(latest, retention, None).await?;
            if !request.is_dry_run {
                plan.carry_out(
                    self.0.as_ref(),
                    commit_retention.unwrap_or(DEFAULT_COMMIT_RETENTION),
                )
                .await?;
            }
            if erases {
                plan.erase().await?;
            }
            plan.into_paths(request.is_dry_run).await
        }
        .boxed()
    }
}

impl DeletePartitions for Maintenance {
    fn delete(&self, filter: Arc<PartitionFilter>) -> BoxFuture<'_, Result<Vec<Partition>>> {
        async { delete(self.0.as_ref(), self.base().await?, filter).await }.boxed()
    }
}
