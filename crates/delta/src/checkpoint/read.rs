//! Reads only what is needed of a checkpoint: its row groups are pruned by their statistics, and
//! their rows by partition, before any file's path or statistics are decoded.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use arrow::array::{Array, BooleanBufferBuilder, RecordBatch, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Fields, Schema};
use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryFutureExt, TryStreamExt, future};
use lakehead_connector::{Counter, ErrorKind, Metrics, PartitionFilter, Result, Statistics, Value};
use lakehead_formats::ParquetFile;
use lakehead_store::Stamp;
use lakehead_table::TableLocation;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::statistics::Statistics as Stored;

use super::entries::{FILE_FIELDS, PARSED_STATISTICS, file_actions, partition_texts, to_json};
use super::{GROUP_ROWS, PARSED_VALUES, SIDECARS, SORTED, TABLE_ACTIONS};
use crate::actions::{Actions, FileAction, Sidecar};
use crate::log::Log;
use crate::paths;

/// An open checkpoint. The default is that of a table which has none.
#[derive(Default)]
pub(crate) struct Checkpoint {
    /// The actions that name no data file, and any others that are not in Parquet.
    pub(crate) actions: Actions,
    parts: Vec<ParquetFile>,
}

impl Checkpoint {
    pub(crate) async fn open(log: &Log, parts: &[(String, Stamp)]) -> Result<Self> {
        let TableLocation {
            store, files, cx, ..
        } = log.location.as_ref();
        let (json, parquet): (Vec<_>, Vec<_>) = parts
            .iter()
            .cloned()
            .partition(|(path, _)| path.ends_with(".json"));
        let open = |parts: Vec<(String, Stamp)>| {
            let each = parts.into_iter().map(|(path, stamp)| async move {
                ParquetFile::open(&path, stamp, files, cx).await
            });
            future::try_join_all(each).map_err(|error| match error.kind() {
                ErrorKind::Damaged => error.with_hint("Restore it."),
                _ => error,
            })
        };
        let (mut actions, mut parts) = (Actions::default(), open(parquet).await?);
        for (path, _) in json {
            actions.read(&store.read(&path).await?, &path)?;
        }
        for part in &parts {
            read_table_actions(part, &mut actions)
                .await
                .map_err(|error| error.in_file(part.path()))?;
        }
        let folder = format!("{}{SIDECARS}", log.folder);
        let sidecar = |sidecar: &Sidecar| {
            Ok((
                paths::resolve(&sidecar.path, &folder)?,
                Stamp::of_size(sidecar.size_in_bytes),
            ))
        };
        parts.extend(
            open(
                actions
                    .sidecars
                    .iter()
                    .map(sidecar)
                    .collect::<Result<_>>()?,
            )
            .await?,
        );
        Ok(Self { actions, parts })
    }

    /// Those of its files that are Parquet, with its sidecars.
    pub(crate) fn part_paths(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().map(|part| part.path())
    }

    /// About how many files it adds.
    pub(crate) fn file_count(&self) -> u64 {
        let groups = self
            .parts
            .iter()
            .flat_map(|part| part.metadata().row_groups());
        groups
            .map(|group| count(group, ["add", "path"]))
            .sum::<u64>()
            + self.actions.added.len() as u64
    }

    /// Whether a reader can find a partition's files without going through many others.
    pub(crate) fn prunes_well(&self) -> bool {
        self.file_count() <= GROUP_ROWS as u64 || self.parts.iter().all(is_sorted)
    }

    /// The actions of the kind `add` or `remove` in its Parquet. `pruner` leaves out added files.
    pub(crate) fn files(
        &self,
        kind: &'static str,
        mut pruner: Option<Pruner>,
    ) -> BoxStream<'static, Result<Vec<FileAction>>> {
        let parts = self.parts.clone();
        let files = try_stream! {
            for part in parts {
                for (index, group) in part.metadata().row_groups().iter().enumerate() {
                    if count(group, [kind, "path"]) == 0 {
                        continue;
                    }
                    let rows = match &mut pruner {
                        Some(pruner) => Some(pruner.rows(&part, index).await.map_err(|error| error.in_file(part.path()))?),
                        None => None,
                    };
                    if rows.as_ref().is_some_and(|rows| rows.count_set_bits() == 0) {
                        continue;
                    }
                    let parsed = (count(group, [kind, "stats"]) == 0).then_some(PARSED_STATISTICS);
                    let columns: Vec<_> = FILE_FIELDS.into_iter().chain(parsed).map(|field| format!("{kind}.{field}")).collect();
                    for await batch in part.read(index, &Vec::from_iter(columns.iter().map(String::as_str)), rows) {
                        yield file_actions(&batch?).map_err(|error| error.in_file(part.path()))?;
                    }
                }
            }
        };
        files.boxed()
    }
}

async fn read_table_actions(part: &ParquetFile, actions: &mut Actions) -> Result<()> {
    for (index, group) in part.metadata().row_groups().iter().enumerate() {
        let present = TABLE_ACTIONS
            .iter()
            .filter(|(kind, field)| count(group, [kind, field]) > 0);
        let (kinds, fields): (Vec<_>, Vec<_>) = present
            .map(|(kind, field)| (*kind, format!("{kind}.{field}")))
            .unzip();
        if kinds.is_empty() {
            continue;
        }
        // They are a few among many files, so one small field of each tells where.
        let mut found = BooleanBufferBuilder::new(0);
        let mut probes = part.read(
            index,
            &Vec::from_iter(fields.iter().map(String::as_str)),
            None,
        );
        while let Some(batch) = probes.try_next().await? {
            let present = batch.columns().iter().map(|column| {
                column
                    .nulls()
                    .map_or(BooleanBuffer::new_set(column.len()), |nulls| {
                        nulls.inner().clone()
                    })
            });
            found.append_buffer(
                &present.fold(BooleanBuffer::new_unset(batch.num_rows()), |any, own| {
                    &any | &own
                }),
            );
        }
        let mut batches = part.read(index, &kinds, Some(found.finish()));
        while let Some(batch) = batches.try_next().await? {
            actions.read(&to_json(&batch)?, part.path())?;
        }
    }
    Ok(())
}

/// Rules out files by their partitions, and counts those.
pub(crate) struct Pruner {
    filter: Arc<PartitionFilter>,
    /// The partition columns, under the log's names.
    stored_keys: Fields,
    metrics: Metrics,
    hasher: RandomState,
    pruned: HashSet<u64>,
}

impl Pruner {
    /// `None` if `filter` keeps every partition.
    pub(crate) fn new(filter: Arc<PartitionFilter>, stored_keys: &Fields) -> Option<Self> {
        let (stored_keys, metrics) = (stored_keys.clone(), filter.metrics().clone());
        (filter.depth() > 0).then(|| Self {
            filter,
            stored_keys,
            metrics,
            hasher: RandomState::new(),
            pruned: HashSet::new(),
        })
    }

    /// Leaves out of `files` those that cannot remain.
    pub(crate) fn retain(&mut self, files: &mut Vec<&FileAction>) -> Result<()> {
        let values: Vec<_> = files
            .iter()
            .map(|file| file.values(&self.stored_keys))
            .collect();
        let texts = |level: usize| {
            values
                .iter()
                .map(|values| values.get(level)?.as_deref())
                .collect()
        };
        let texts: Vec<_> = (0..self.stored_keys.len()).map(texts).collect();
        let kept = self.keep(&texts, &BooleanBuffer::new_set(files.len()))?;
        let mut kept = kept.iter();
        files.retain(|_| kept.next() == Some(true));
        Ok(())
    }

    /// The rows of a row group that add a file which may remain.
    async fn rows(&mut self, part: &ParquetFile, index: usize) -> Result<BooleanBuffer> {
        let (group, mut kept) = (
            part.metadata().row_group(index),
            BooleanBufferBuilder::new(0),
        );
        if is_sorted(part)
            && !self
                .filter
                .may_match(&|name: &str| self.bounds(group, name).unwrap_or_default())
        {
            self.metrics.add(Counter::PartitionsPruned, 1);
            return Ok(kept.finish());
        }
        let mut batches = part.read(index, &["add.partitionValues"], None);
        while let Some(batch) = batches.try_next().await? {
            let (files, texts) = partition_texts(&batch, &self.stored_keys)?;
            kept.append_buffer(&self.keep(&texts, &files)?);
        }
        Ok(kept.finish())
    }

    /// Those of the `candidates` that may remain, given the text of each partition column.
    fn keep(&mut self, texts: &[StringArray], candidates: &BooleanBuffer) -> Result<BooleanBuffer> {
        let keys = self.filter.keys();
        let typed = texts
            .iter()
            .zip(keys)
            .map(|(texts, key)| cast(texts, key.data_type()));
        let typed = RecordBatch::try_new(
            Arc::new(Schema::new(keys.clone())),
            typed.collect::<Result<_, _>>()?,
        )?;
        // The planner has the error for a value that does not fit its type.
        if typed
            .columns()
            .iter()
            .zip(texts)
            .any(|(typed, texts)| typed.null_count() > texts.null_count())
        {
            return Ok(candidates.clone());
        }
        let (kept, before) = (
            candidates & &self.filter.may_keep(&typed),
            self.pruned.len(),
        );
        let hash = |row| {
            texts.iter().fold(0, |hash: u64, texts| {
                self.hasher.hash_one((hash, texts.value(row)))
            })
        };
        self.pruned
            .extend((candidates & &!&kept).set_indices().map(hash));
        self.metrics
            .add(Counter::PartitionsPruned, self.pruned.len() - before);
        Ok(kept)
    }

    fn bounds(&self, group: &RowGroupMetaData, name: &str) -> Option<Statistics> {
        let (level, key) = self.filter.keys().find(name)?;
        let stored = leaf(
            group,
            &["add", PARSED_VALUES, self.stored_keys[level].name()],
        )?
        .statistics()?;
        let [min, max] = match (stored, key.data_type()) {
            (Stored::Int32(days), DataType::Date32) => {
                [days.min_opt()?, days.max_opt()?].map(|&day| Value::Date(day))
            }
            (Stored::Int64(times), DataType::Timestamp(..)) => {
                [times.min_opt()?, times.max_opt()?].map(|&time| Value::Timestamp(time))
            }
            (Stored::Int32(small), integer) if integer.is_integer() => {
                [small.min_opt()?, small.max_opt()?].map(|&number| Value::Int(number.into()))
            }
            (Stored::Int64(large), DataType::Int64) => {
                [large.min_opt()?, large.max_opt()?].map(|&number| Value::Int(number))
            }
            (Stored::ByteArray(texts), DataType::Utf8View) => [
                texts.min_opt()?.as_utf8().ok()?,
                texts.max_opt()?.as_utf8().ok()?,
            ]
            .map(Value::from),
            _ => return None,
        };
        let mut bounds = Statistics::between(min, max);
        bounds.may_hold_null = stored.null_count_opt() != Some(0);
        Some(bounds)
    }
}

fn is_sorted(part: &ParquetFile) -> bool {
    part.metadata()
        .file_metadata()
        .key_value_metadata()
        .is_some_and(|pairs| pairs.iter().any(|pair| pair.key == SORTED))
}

fn leaf<'a>(group: &'a RowGroupMetaData, path: &[&str]) -> Option<&'a ColumnChunkMetaData> {
    group
        .columns()
        .iter()
        .find(|column| column.column_path().parts() == path)
}

/// At most how many rows have a value in the field at `path`.
fn count(group: &RowGroupMetaData, path: [&str; 2]) -> u64 {
    leaf(group, &path).map_or(0, |column| {
        let nulls = column
            .statistics()
            .and_then(Stored::null_count_opt)
            .unwrap_or(0);
        group.num_rows().unsigned_abs().saturating_sub(nulls)
    })
}
