//! What a live table does when it is asked to edit, delete, alter, restore, compact or vacuum.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use lakehead_connector::{
    Alteration, ChangeFeed, Compacted, DataReader, DeletePartitions, EditRows, Partition,
    PartitionFilter, Restored, Result, RowCounts, RowEdit, RowStatement, Vacuum, Version,
    VersionInfo,
};
use lakehead_table::{Editor, Maintenance, SnapshotFiles, alter, delete, restore};

use crate::history::History;
use crate::maintenance::Goal;
use crate::settings::Settings;
use crate::write::{Pause, Writer};

impl History {
    async fn writer(&self) -> Result<Arc<Writer>> {
        Writer::open(&Self::load(&self.format).await?).await
    }
}

impl DeletePartitions for History {
    fn delete(&self, filter: Arc<PartitionFilter>) -> BoxFuture<'_, Result<Vec<Partition>>> {
        async {
            let writer = self.writer().await?;
            let (base, pause) = writer.base_of_statement(None).await?;
            let deleted = delete(&writer.table(), base.snapshot, filter).await?;
            pause.end();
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
            let pause = writer.pause().await?;
            // The log's rows become a version first, so that a further restore can bring them back.
            let (tiered, base) = writer.tiered_history().await?;
            let mut restored = restore(&writer.table(), base.snapshot, to).await?;
            restored.tiered_rows = tiered.rows;
            pause.end();
            writer.maintain_if_due().await;
            Ok(restored)
        }
        .boxed()
    }

    fn alter(&self, mut alteration: Alteration) -> BoxFuture<'_, Result<()>> {
        async move {
            let (writer, mut settings) = (self.writer().await?, BTreeMap::new());
            match &mut alteration {
                Alteration::AddColumns(columns) => return writer.alter(columns, settings).await,
                Alteration::SetProperties(given) => settings = Settings::take_from(given)?,
                _ => {}
            }
            alter(
                &writer.table(),
                writer.latest().await?.snapshot,
                alteration,
                settings,
            )
            .await
        }
        .boxed()
    }

    fn changes(&self, from: Version, to: Version) -> BoxFuture<'_, Result<ChangeFeed>> {
        async move {
            lakehead_connector::History::changes(&Maintenance(Arc::clone(&self.format)), from, to)
                .await
        }
        .boxed()
    }

    fn optimize(&self) -> BoxFuture<'_, Result<Compacted>> {
        async { Ok(self.writer().await?.maintain(Goal::Compact).await?.1) }.boxed()
    }

    fn vacuum(&self, request: Vacuum) -> BoxFuture<'_, Result<Vec<String>>> {
        async move { self.writer().await?.vacuum_as_asked(request).await }.boxed()
    }
}

/// Edits history, once that has all the rows that the statement reads.
pub(super) struct LiveEditor {
    pub(super) editor: Editor,
    writer: Arc<Writer>,
    pause: Pause,
}

impl LiveEditor {
    /// Returns the history that it edits too.
    pub(super) async fn open(history: &History) -> Result<(Self, History)> {
        let writer = history.writer().await?;
        let (base, pause) = writer.base_of_statement(None).await?;
        let (files, layout) = (SnapshotFiles(Arc::clone(&base.snapshot)), base.layout()?);
        let editor = Editor::new(
            Arc::new(writer.table()),
            writer.snapshot_of(base.clone()),
            files,
            layout,
        );
        Ok((
            Self {
                editor,
                writer,
                pause,
            },
            base,
        ))
    }
}

impl EditRows for LiveEditor {
    fn edit(
        &self,
        statement: RowStatement,
        edits: DataReader<RowEdit>,
    ) -> BoxFuture<'_, Result<RowCounts>> {
        async move {
            let counts = self.editor.edit(statement, edits).await?;
            self.pause.end();
            self.writer.maintain_if_due().await;
            Ok(counts)
        }
        .boxed()
    }
}
