//! One scan of a table: partitions become files, and files become splits.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use async_stream::try_stream;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use lakehead_connector::{
    Partition, PartitionFilter, PartitionPushDown, Partitions, ReadContext, Result, Row,
    ScanRequest, Splits, Storage, Value,
};
use lakehead_formats::{FileScan, FileSchema, FileSplit, ListedFile, narrow_schema};
use lakehead_table::Values;

use crate::contents::{self, Tagged};
use crate::edit::Edited;
use crate::layout::Layout;
use crate::listed::Registration;
use crate::partitions;
use crate::sample::MIN_TEXT_BYTES;

/// How many footers are read at once while a schema is resolved.
const SETTLING_FILES: usize = 16;
/// How much text is inferred before the first row. All of it would take as long as the scan.
const SETTLING_TEXT_BYTES: u64 = 16 << 20;

/// What the files of one partition share.
#[derive(Clone)]
struct Shared {
    /// The values of the partition columns.
    keys: Arc<[Value]>,
    /// How they are spelled, if its rows are to be edited.
    spelled: Option<Arc<Values>>,
    scan: Arc<FileScan>,
}

pub(crate) struct FolderScan {
    pub(crate) layout: Arc<Layout>,
    pub(crate) edited: Option<Arc<Edited>>,
    pub(crate) request: ScanRequest,
}

impl PartitionPushDown<FileSplit> for FolderScan {
    fn list_partitions(&self, filter: Arc<PartitionFilter>) -> Option<Partitions> {
        let Layout {
            tree, definition, ..
        } = self.layout.as_ref();
        if let Ok(Some(entry)) = definition.partition_list()
            && !tree.view.head.record.unlisted.is_empty()
        {
            return Some(
                Registration::new(
                    entry,
                    &tree.root.folder,
                    self.layout.schema().keys(),
                    &tree.view.head.record,
                )
                .laid_over(filter),
            );
        }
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
        let mut scans = Scans {
            layout: Arc::clone(&layout),
            request: request.clone(),
            by_storage: HashMap::from([(None, Arc::clone(&scan))]),
        };
        let is_edited = edited.is_some();
        let tagged = remaining.and_then(move |chosen| future::ready(scans.tag(chosen, is_edited)));
        let files = contents::files(Arc::clone(&layout), tagged, request.context.clone());
        // Where commits are made, a listing that runs ahead of the rows cannot be overtaken late.
        let may_change = layout.schema().is_provisional() || layout.tree.view.head.number > 0;
        let files = match request.settle_first && may_change {
            true => resolve_schema(files, layout, scan, request).boxed(),
            false => files.boxed(),
        };
        let splits = move |(
            file,
            Shared {
                keys,
                spelled,
                scan,
            },
        ): (ListedFile, Shared)| {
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

/// A scan for each way in which partitions are stored.
struct Scans {
    layout: Arc<Layout>,
    request: ScanRequest,
    by_storage: HashMap<Option<Arc<Storage>>, Arc<FileScan>>,
}

impl Scans {
    fn tag(&mut self, partitions: Vec<Partition>, is_edited: bool) -> Result<Tagged<Shared>> {
        let keys = Row::from_columns(&Partition::to_columns(
            &partitions,
            self.layout.schema().keys(),
        )?)?;
        let tag = |(partition, Row(keys)): (Partition, Row)| {
            if let Some(storage) = partition
                .storage
                .as_ref()
                .filter(|_| !self.by_storage.contains_key(&partition.storage))
            {
                let table = self.layout.stored_as(storage).map_err(|error| {
                    error.at(partition.location.as_deref().unwrap_or("a partition"))
                })?;
                self.by_storage.insert(
                    partition.storage.clone(),
                    FileScan::new(table, &self.request),
                );
            }
            let shared = Shared {
                keys: keys.into(),
                spelled: is_edited.then(|| Arc::new(partition.values.clone())),
                scan: Arc::clone(&self.by_storage[&partition.storage]),
            };
            Ok((partition, shared))
        };
        partitions.into_iter().zip(keys).map(tag).collect()
    }
}

/// Holds the files back until they are known to fit the schema: all of them, or under a limit
/// enough to reach it. One error then carries everything that the schema lacks.
fn resolve_schema(
    files: impl Stream<Item = Result<(ListedFile, Shared)>>,
    layout: Arc<Layout>,
    scan: Arc<FileScan>,
    request: ScanRequest,
) -> impl Stream<Item = Result<(ListedFile, Shared)>> {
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
                let look = |(file, _): &(ListedFile, Shared)| inspect(file, &layout, text_budget, &request.context);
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
