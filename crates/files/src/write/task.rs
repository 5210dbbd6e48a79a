//! One task: its rows become whole files, encoded on every core and staged under hidden names.

use std::num::NonZero;
use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    DataFormat, DataWriter, Error, ReadContext, Result, TableSchema, Task, Writer, WriterFactory,
};
use lakehead_formats::FileEncoder;
use lakehead_store::{Access, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

use super::buffer::{Buffer, Load, RUN_BYTES};
use crate::commit::STAGING;
use crate::hive;

/// The most files that a task has open, or on their way to S3.
const FILES_AT_ONCE: usize = 32;
/// S3's limit on a key, less what a file's name takes. Disks allow more, but tables get copied.
const MAX_FOLDER_BYTES: usize = 1024 - 80;

/// Makes the writers of a [`FileSink`](crate::FileSink).
#[derive(Clone, Serialize, Deserialize)]
pub struct FileWriters {
    pub(super) root: String,
    pub(super) access: Access,
    pub(super) schema: TableSchema,
    pub(super) encoder: FileEncoder,
    /// Whether a task with no rows leaves a file that has only the columns.
    pub(super) keeps_columns: bool,
}

/// A file that a task has made durable, and that no reader sees yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    /// Where it is, below the table's folder.
    pub(super) staged: String,
    pub(super) place: Arc<Place>,
    /// What its published name ends in.
    pub(super) name: String,
    pub(super) size: u64,
}

/// A partition, and its folder below the table's.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) values: Vec<Option<String>>,
    pub(super) folder: String,
}

impl WriterFactory for FileWriters {
    type Message = Vec<StagedFile>;

    fn create(
        self: Arc<Self>,
        task: Task,
        _: DataFormat,
        cx: &ReadContext,
    ) -> Writer<Self::Message> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let started = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        Writer::Columnar(Box::new(FileWriter {
            store: self.access.store(&self.root, cx),
            table: self,
            task,
            attempt: format!(
                "{started}-{}",
                &uuid::Uuid::new_v4().simple().to_string()[..12]
            ),
            buffer: Buffer::new(),
            files: Vec::new(),
            encoding: JoinSet::new(),
            memory: Arc::new(Semaphore::new(cores * RUN_BYTES)),
            least_share: cores * RUN_BYTES / FILES_AT_ONCE,
        }))
    }
}

struct FileWriter {
    table: Arc<FileWriters>,
    store: Result<Arc<dyn Store>>,
    task: Task,
    /// Unique to this try of the task. It starts with the time.
    attempt: String,
    buffer: Buffer<Arc<Place>>,
    files: Vec<StagedFile>,
    /// Each gives a file's position in `files`, and its size.
    encoding: JoinSet<Result<(usize, u64)>>,
    /// A permit for each byte of rows that may be in encoding: a full file for each core.
    memory: Arc<Semaphore>,
    least_share: usize,
}

impl FileWriter {
    async fn take(&mut self, batch: RecordBatch) -> Result<()> {
        let FileWriters {
            schema,
            encoder,
            root,
            ..
        } = self.table.as_ref();
        let position = |name: &String| batch.schema_ref().index_of(name);
        let keys = schema
            .keys()
            .iter()
            .map(|it| Ok(Arc::clone(batch.column(position(it.name())?))));
        let keys: Vec<_> = keys.collect::<Result<_>>()?;
        let stored = encoder
            .schema()
            .fields()
            .iter()
            .map(|it| position(it.name()));
        let stored = encoder.prepare(&batch.project(&stored.collect::<Result<Vec<_>, _>>()?)?)?;
        let place = |row| {
            let values = schema
                .keys()
                .iter()
                .zip(&keys)
                .map(|(key, column)| hive::spell(key, column, row));
            let values: Vec<_> = values.collect::<Result<_>>()?;
            let folder = hive::folder(schema.keys(), &values)?;
            if root.len() + folder.len() > MAX_FOLDER_BYTES {
                return Err(Error::invalid(format!(
                    "the path of the partition {folder} is too long. Use shorter keys."
                )));
            }
            Ok(Arc::new(Place { values, folder }))
        };
        for load in self.buffer.push(stored, &keys, place)? {
            self.stage(load).await?;
        }
        Ok(())
    }

    /// Starts a file, once there is memory for it.
    async fn stage(&mut self, load: Load<Arc<Place>>) -> Result<()> {
        let share = load.bytes.max(self.least_share).min(RUN_BYTES) as u32;
        let permit = Arc::clone(&self.memory).acquire_many_owned(share).await;
        while let Some(outcome) = self.encoding.try_join_next() {
            self.note(outcome)?;
        }
        let (index, attempt, extension) = (
            self.files.len(),
            &self.attempt,
            self.table.encoder.extension(),
        );
        let file = StagedFile {
            staged: format!("{STAGING}{attempt}/{index}"),
            place: Arc::clone(&load.label),
            name: format!("{:05}-{index:06}-{attempt}.{extension}", self.task.id),
            size: 0,
        };
        let (table, store, path) = (
            Arc::clone(&self.table),
            self.store.clone()?,
            self.path(&file),
        );
        self.files.push(file);
        self.encoding.spawn(async move {
            let encode = move || table.encoder.encode(load.into_batches()?);
            let bytes = tokio::task::spawn_blocking(encode)
                .await
                .map_err(gave_up)??;
            let size = bytes.len() as u64;
            store.put(&path, bytes.into()).await?;
            drop(permit);
            Ok((index, size))
        });
        Ok(())
    }

    fn note(&mut self, outcome: Result<Result<(usize, u64)>, JoinError>) -> Result<()> {
        let (index, size) = outcome.map_err(gave_up)??;
        self.files[index].size = size;
        Ok(())
    }

    async fn finish(&mut self) -> Result<()> {
        for load in self.buffer.finish()? {
            self.stage(load).await?;
        }
        if self.files.is_empty() && self.table.keeps_columns && self.task == Task::new(0) {
            self.stage(Load::empty(Arc::default())).await?;
        }
        while let Some(outcome) = self.encoding.join_next().await {
            self.note(outcome)?;
        }
        Ok(())
    }

    async fn discard(&mut self) -> Result<()> {
        // A file that is still on its way would appear after its removal.
        while self.encoding.join_next().await.is_some() {}
        let paths: Vec<_> = self.files.iter().map(|it| self.path(it)).collect();
        self.store.clone()?.remove(&paths, &self.table.root).await
    }

    fn path(&self, file: &StagedFile) -> String {
        format!("{}{}", self.table.root, file.staged)
    }
}

impl DataWriter<RecordBatch, Vec<StagedFile>> for FileWriter {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<()>> {
        self.take(batch).boxed()
    }

    fn commit(mut self: Box<Self>) -> BoxFuture<'static, Result<Vec<StagedFile>>> {
        let commit = async move {
            let outcome = self.finish().await;
            if outcome.is_err() {
                // What cannot be removed now is cleared once it counts as abandoned.
                let _ = self.discard().await;
            }
            outcome.map(|()| self.files)
        };
        commit.boxed()
    }

    fn abort(mut self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        async move { self.discard().await }.boxed()
    }
}

fn gave_up(error: JoinError) -> Error {
    Error::invalid(format!("the encoder gave up: {error}"))
}
