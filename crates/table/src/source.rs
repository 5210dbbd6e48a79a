//! A source for any table format that keeps versions.

use std::marker::PhantomData;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    CatalogRole, DeletePartitions, EditRows, Error, Estimate, History, Inference, Measure,
    PARTITIONING, Partition, Predicate, ReadContext, Result, Scan, ScanRequest, Size, Source,
    Support, TableDefinition, TableSchema,
};
use lakehead_store::Access;

use crate::versions::check_has_no_log;
use crate::{
    Editor, Maintenance, OpenFormat, ROW_LOG, SnapshotFiles, SnapshotScan, TableSplit,
    VersionedFormat, VersionedSnapshot, check_declared, estimate, sizes,
};

/// A table in the format `F`, as of the version that was opened.
pub struct VersionedSource<F> {
    maintenance: Maintenance,
    snapshot: Arc<dyn VersionedSnapshot>,
    editor: Option<Editor>,
    format: PhantomData<F>,
}

impl<F: OpenFormat + VersionedFormat> Source for VersionedSource<F> {
    const NAME: &str = F::NAME;
    const OPTIONS: &[&str] = F::OPTIONS;
    const SECRETS: &[&str] = &Access::SECRETS;

    type Split = TableSplit;

    async fn recognizes(table: &TableDefinition, cx: &ReadContext) -> Result<bool> {
        let format = F::open(table, cx).await?;
        let will_be_listed = table.inference == Inference::Sample && table.columns.is_empty();
        Ok(!(will_be_listed && format.is_found_by_listing()) && format.exists().await?)
    }

    async fn open(table: &TableDefinition, cx: &ReadContext) -> Result<Self> {
        let format = F::open(table, cx).await?;
        let snapshot = format.as_of(table.version).await?;
        if (table.format.is_none() || table.role != CatalogRole::Names)
            && snapshot.metadata().property(ROW_LOG).is_some()
        {
            let root = &format.location().root;
            return Err(Error::not_found(format!(
                "{root} is the history of a live table, whose log is not at hand."
            ))
            .with_hint(format!(
                "Restore its folder _lakehead, or read the history alone with STORED AS {}.",
                F::NAME.to_uppercase()
            )));
        }
        check_declared(snapshot.as_ref(), table)?;
        let format = Arc::new(format);
        let editor = || {
            check_has_no_log(snapshot.as_ref())?;
            let (files, layout) = (
                SnapshotFiles(Arc::clone(&snapshot)),
                snapshot.layout_of(&snapshot.metadata().schema)?,
            );
            Ok::<_, Error>(Editor::new(
                Arc::clone(&format) as _,
                Arc::clone(&snapshot) as _,
                files,
                layout,
            ))
        };
        Ok(Self {
            editor: table.is_edited.then(editor).transpose()?,
            maintenance: Maintenance(format),
            snapshot,
            format: PhantomData,
        })
    }

    fn schema(&self) -> &TableSchema {
        self.editor
            .as_ref()
            .map_or(&self.snapshot.metadata().schema, Editor::schema)
    }

    fn support(&self, _: &Predicate) -> Support {
        Support::Inexact
    }

    fn scan(&self, request: ScanRequest) -> Scan<TableSplit> {
        let scan = SnapshotScan::new(Arc::clone(&self.snapshot), request);
        Scan::Partitioned(Box::new(
            scan.with_ids(self.editor.as_ref().map(Editor::ids)),
        ))
    }

    fn details(&self) -> Vec<(String, String)> {
        let details = [
            ("location", self.snapshot.location().root.clone()),
            ("format", F::NAME[..1].to_uppercase() + &F::NAME[1..]),
            ("version", self.snapshot.metadata().label.to_string()),
        ];
        let details = details.into_iter().chain(
            self.snapshot
                .metadata()
                .transforms()
                .map(|terms| (PARTITIONING, terms)),
        );
        details
            .map(|(label, value)| (label.to_owned(), value))
            .collect()
    }

    fn snapshot_id(&self) -> Option<String> {
        Some(self.snapshot.metadata().version.to_string())
    }

    async fn estimate(&self, _: &ReadContext) -> Result<Option<Estimate>> {
        estimate(&self.snapshot).await
    }

    fn measure(&self) -> Option<&dyn Measure> {
        Some(self)
    }

    fn delete(&self) -> Option<&dyn DeletePartitions> {
        Some(&self.maintenance)
    }

    fn edit(&self) -> Option<&dyn EditRows> {
        Some(self.editor.as_ref()?)
    }

    fn history(&self) -> Option<&dyn History> {
        Some(&self.maintenance)
    }
}

impl<F: Send + Sync> Measure for VersionedSource<F> {
    fn sizes<'a>(
        &'a self,
        partitions: &'a [Partition],
        _: &'a ReadContext,
    ) -> BoxFuture<'a, Result<Vec<Size>>> {
        sizes(&self.snapshot, partitions).boxed()
    }
}
