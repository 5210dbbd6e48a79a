//! One task: its rows become files that are staged under hidden names.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    DataFormat, DataWriter, ReadContext, Result, TableSchema, Task, Writer, WriterFactory,
};
use lakehead_formats::FileEncoder;
use lakehead_store::Access;
use serde::{Deserialize, Serialize};

use super::spread::{Filing, Place, Spreader, Written, attempt_name};
use crate::commit::STAGING;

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

impl WriterFactory for FileWriters {
    type Message = Vec<StagedFile>;

    fn create(
        self: Arc<Self>,
        task: Task,
        _: DataFormat,
        cx: &ReadContext,
    ) -> Writer<Self::Message> {
        let attempt = attempt_name();
        let files = self.access.store(&self.root, cx).map(|store| {
            Spreader::new(
                store,
                &self.root,
                &self.schema,
                self.encoder.clone(),
                Staging(attempt.clone()),
            )
        });
        Writer::Columnar(Box::new(FileWriter {
            table: self,
            task,
            attempt,
            files,
        }))
    }
}

/// The folder of one try of a task.
struct Staging(String);

impl Filing for Staging {
    type Note = ();

    fn path(&self, _: &Place, number: usize) -> String {
        format!("{STAGING}{}/{number}", self.0)
    }

    fn note(&self, _: &[RecordBatch]) -> Result<()> {
        Ok(())
    }
}

struct FileWriter {
    table: Arc<FileWriters>,
    task: Task,
    attempt: String,
    files: Result<Spreader<Staging>>,
}

impl DataWriter<RecordBatch, Vec<StagedFile>> for FileWriter {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<()>> {
        async move {
            self.files
                .as_mut()
                .map_err(|it| it.clone())?
                .write(&batch)
                .await
        }
        .boxed()
    }

    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<Vec<StagedFile>>> {
        let Self {
            table,
            task,
            attempt,
            files,
        } = *self;
        let commit = async move {
            let written = files?
                .finish_with(table.keeps_columns && task == Task::new(0))
                .await?;
            let extension = table.encoder.extension();
            let staged = |(number, file): (usize, Written<()>)| StagedFile {
                staged: file.path,
                place: file.place,
                name: format!("{:05}-{number:06}-{attempt}.{extension}", task.id),
                size: file.size,
            };
            Ok(written.into_iter().enumerate().map(staged).collect())
        };
        commit.boxed()
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        async move { self.files?.discard().await }.boxed()
    }
}
