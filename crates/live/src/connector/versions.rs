//! What a live table does when it is asked to delete, restore, compact or vacuum.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Fields;
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use lakehead_connector::{
    Compacted, DeletePartitions, Partition, PartitionFilter, Restored, Result, Vacuum, Version,
    VersionInfo,
};
use lakehead_table::{Maintenance, delete, restore};

use crate::history::History;
use crate::maintenance::Goal;
use crate::write::Writer;

impl History {
    async fn writer(&self) -> Result<Arc<Writer>> {
        Writer::open(&Self::load(&self.format).await?).await
    }
}

impl DeletePartitions for History {
    fn delete(&self, filter: Arc<PartitionFilter>) -> BoxFuture<'_, Result<Vec<Partition>>> {
        async {
            let writer = self.writer().await?;
            let (_, base) = writer.tiered_history().await?;
            let deleted = delete(&writer.table(), base.snapshot, filter).await?;
            writer.maintain_if_due().await;
            Ok(deleted)
        }
        .boxed()
    }
}

impl lakehead_connector::History for History {
    fn versions(&self) -> BoxStream<'static, Result<VersionInfo>> {
        lakehead_connector::History::versions(&Maintenance(Arc::clone(&self.format)))
    }

    fn restore(&self, to: Version) -> BoxFuture<'_, Result<Restored>> {
        async move {
            let writer = self.writer().await?;
            // The log's rows become a version first, so that a further restore can bring them back.
            let (tiered, base) = writer.tiered_history().await?;
            let mut restored = restore(&writer.table(), base.snapshot, to).await?;
            restored.tiered_rows = tiered.rows;
            writer.maintain_if_due().await;
            Ok(restored)
        }
        .boxed()
    }

    fn add_columns(&self, columns: Fields) -> BoxFuture<'_, Result<()>> {
        async move { self.writer().await?.alter(&columns, BTreeMap::new()).await }.boxed()
    }

    fn optimize(&self) -> BoxFuture<'_, Result<Compacted>> {
        async { Ok(self.writer().await?.maintain(Goal::Compact).await?.1) }.boxed()
    }

    fn vacuum(&self, request: Vacuum) -> BoxFuture<'_, Result<Vec<String>>> {
        async move {
            let writer = self.writer().await?;
            writer.vacuum(&writer.latest().await?, Some(request)).await
        }
        .boxed()
    }
}
