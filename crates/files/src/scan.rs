//! One scan of a table: partitions become files, and files become splits.

use std::pin::pin;
use std::sync::Arc;

use async_stream::try_stream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{
    Partition, PartitionFilter, PartitionPushDown, Partitions, ReadContext, Result, Row,
    ScanRequest, Splits, Value,
};
use lakehead_formats::{FileScan, FileSchema, FileSplit, ListedFile, narrow_schema};
use lakehead_table::Values;

use crate::contents::{self, Tagged};
use crate::edit::Edited;
use crate::layout::Layout;
use crate::partitions;
use crate::sample::MIN_TEXT_BYTES;

/// How many footers are read at once while a schema is resolved.
const SETTLING_FILES: usize = 16;
/// How much text is inferred before the first row. All of it would take as long as the scan.
const SETTLING_TEXT_BYTES: u64 = 16 << 20;

/// The values of the partition columns in one partition, and how they are spelled if its rows are to be edited.
type Keys = (Arc<[Value]>, Option<Arc<Values>>);

pub(crate) struct FolderScan {
    pub(crate) layout: Arc<Layout>,
    pub(crate) edited: Option<Arc<Edited>>,
    pub(crate) request: ScanRequest,
}

impl PartitionPushDown<FileSplit> for FolderScan {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        let list = || {
            partitions::list(
                Arc::clone(&self.layout),
                filter,
                self.request.context.clone(),
            )
            .boxed()
        };
        (!self.layout.tree.root.in_catalog).then(list)
    }

    fn apply_partitions(self: Box<Self>, remaining: Partitions) -> Splits<FileSplit> {
        let Self {
            layout,
            edited,
            request,
        } = *self;
        let scan = FileScan::new(layout.table.clone(), &request);
        let (typing, is_edited) = (Arc::clone(&layout), edited.is_some());
        let tagged =
            remaining.and_then(move |chosen| future::ready(with_keys(chosen, &typing, is_edited)));
        let files = contents::files(Arc::clone(&layout), tagged, request.context.clone());
        // Where commits are made, a listing that runs ahead of the rows cannot be overtaken late.
        let may_change = layout.schema().is_provisional() || layout.tree.view.head.number > 0;
        let files = match request.settle_first && may_change {
            true => resolve_schema(files, layout, Arc::clone(&scan), request).boxed(),
            false => files.boxed(),
        };
        let splits = move |(file, (keys, spelled)): (ListedFile, Keys)| {
            let first_id = edited
                .as_ref()
                .zip(spelled)
                .map(|(edited, spelled)| edited.first_id(&file, &spelled, &keys));
            let first_id = first_id.unwrap_or(Ok(0));
            stream::iter(scan.splits(file, &keys))
                .map(move |split| Ok(split.numbered_from(first_id.clone()?)))
        };
        files.map_ok(splits).try_flatten().boxed()
    }
}

fn with_keys(partitions: Vec<Partition>, layout: &Layout, is_edited: bool) -> Result<Tagged<Keys>> {
    let keys = Row::from_columns(&Partition::to_columns(&partitions, layout.schema().keys())?)?;
    let tag = |(partition, Row(keys)): (Partition, Row)| {
        let spelled = is_edited.then(|| Arc::new(partition.values.clone()));
        (partition, (keys.into(), spelled))
    };
    Ok(partitions.into_iter().zip(keys).map(tag).collect())
}

/// Holds the files back until they are known to fit the schema: all of them, or under a limit
/// enough to reach it. One error then carries everything that the schema lacks.
fn resolve_schema(
    files: impl Stream<Item = Result<(ListedFile, Keys)>>,
    layout: Arc<Layout>,
    scan: Arc<FileScan>,
    request: ScanRequest,
) -> impl Stream<Item = Result<(ListedFile, Keys)>> {
    try_stream! {
        let mut files = pin!(files.fuse());
        let (mut held, mut wider, mut culprit) = (Vec::new(), layout.schema().clone(), None);
        let mut rows_wanted = request.limit.map_or(u64::MAX, |limit| limit as u64);
        let mut text_budget = request.limit.map_or(SETTLING_TEXT_BYTES, |_| MIN_TEXT_BYTES);
        let one_by_one = request.limit.is_some() || layout.table.format.is_text();
        while rows_wanted > 0 {
            let round = files.as_mut().take(if one_by_one { 1 } else { SETTLING_FILES });
            let round: Vec<_> = round.try_collect().await?;
            if round.is_empty() {
                break;
            }
            if layout.table.inferred && text_budget > 0 {
                let look = |(file, _): &(ListedFile, Keys)| inspect(file, &layout, text_budget, &request.context);
                let schemas = future::join_all(round.iter().map(look)).await;
                for ((file, _), schema) in round.iter().zip(schemas) {
                    let Some(schema) = schema else { continue };
                    rows_wanted = rows_wanted.saturating_sub(schema.rows);
                    text_budget = text_budget.saturating_sub(schema.text_bytes);
                    wider = scan.widen(wider, &schema);
                    if culprit.is_none() && wider != *layout.schema() {
                        culprit = Some(file.path.clone());
                    }
                }
            } else if request.limit.is_some() {
                rows_wanted = 0;
            }
            held.extend(round);
        }
        if let Some(path) = culprit {
            Err(narrow_schema(wider, &format!("{path} has a column that is new or wider")))?;
        }
        for await file in stream::iter(held).map(Ok).chain(files) {
            yield file?;
        }
    }
}

/// A file's schema, read on any core. What is wrong with a file is left for its reader to say.
fn inspect(
    file: &ListedFile,
    layout: &Arc<Layout>,
    text_bytes: u64,
    cx: &ReadContext,
) -> impl Future<Output = Option<FileSchema>> + use<> {
    let (file, layout, cx) = (file.clone(), Arc::clone(layout), cx.clone());
    let task = tokio::spawn(async move {
        let (format, options) = (layout.table.format, &layout.table.options);
        let schema = file
            .schema(Some(format), options, text_bytes, &cx)
            .await
            .ok()?;
        schema
            .check_header(&layout.schema().data_columns(), options)
            .ok()?;
        schema.format.mixes_with(format).then_some(schema)
    });
    async { task.await.ok()? }
}
