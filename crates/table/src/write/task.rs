//! One task of a write job.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    DataFormat, DataWriter, Error, ReadContext, Result, Task, Writer, WriterFactory,
};
use lakehead_store::unique_id;
use serde::{Deserialize, Serialize};

use super::partitioned::PartitionedWriter;
use crate::{Checker, DataFile, Layout, Placement, Purpose, Upsert};

/// Makes the writers of a job's tasks.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableWriters {
    /// How they write.
    pub layout: Arc<Layout>,
    /// The version that the job started from.
    pub(crate) base: Option<u64>,
}

/// What a task has made durable, and no reader sees yet.
#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    /// It tells a process that only commits the job where that started from.
    pub(crate) base: Option<u64>,
    pub(crate) files: Vec<DataFile>,
    /// The hidden files that mark the folder as a table's.
    pub(crate) marks: Vec<String>,
}

impl WriterFactory for TableWriters {
    type Message = Written;

    fn create(self: Arc<Self>, task: Task, _: DataFormat, cx: &ReadContext) -> Writer<Written> {
        Writer::Columnar(Box::new(TableWriter::new(&self, task, cx)))
    }
}

/// Writes one task's rows to files.
pub struct TableWriter {
    job: TableWriters,
    task: Task,
    cx: ReadContext,
    checker: Result<Checker>,
    /// Started by the first rows.
    files: Option<PartitionedWriter>,
    marks: Vec<String>,
}

impl TableWriter {
    /// Starts a task, with no I/O.
    pub fn new(job: &TableWriters, task: Task, cx: &ReadContext) -> Self {
        let checker = job.layout.rules.checker(job.layout.schema.columns(), cx);
        Self {
            job: job.clone(),
            task,
            cx: cx.clone(),
            checker,
            files: None,
            marks: Vec::new(),
        }
    }

    /// See [`Layout::admit`].
    pub fn admit(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.job
            .layout
            .admit(rows, self.checker.as_ref().map_err(Error::clone)?)
    }

    /// See [`Layout::admit_keys`].
    pub fn admit_keys(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        self.job
            .layout
            .admit_keys(rows, self.checker.as_ref().map_err(Error::clone)?)
    }

    /// Takes rows that it has admitted.
    pub async fn write_admitted(&mut self, upsert: Upsert) -> Result<()> {
        self.files().await?.upsert(upsert).await
    }

    /// Makes the files durable. If that fails, they are removed.
    pub async fn finish(mut self) -> Result<Written> {
        let keeps_columns = matches!(
            self.job.layout.placement,
            Placement::Staged {
                keeps_columns: true,
                ..
            }
        ) && self.task == Task::new(0);
        if keeps_columns {
            self.files().await?;
        }
        let files = match self.files {
            Some(files) => files.finish(keeps_columns.then_some(&Vec::new())).await?,
            None => Vec::new(),
        };
        Ok(Written {
            base: self.job.base,
            files,
            marks: self.marks,
        })
    }

    /// Removes what it wrote.
    pub async fn discard(self) -> Result<()> {
        let Some(files) = self.files else {
            return Ok(());
        };
        files.discard().await?;
        let Layout { access, root, .. } = self.job.layout.as_ref();
        access
            .store(root, &self.cx)?
            .remove(&self.marks, root)
            .await
    }

    async fn files(&mut self) -> Result<&mut PartitionedWriter> {
        let layout = &self.job.layout;
        let none = match &mut self.files {
            Some(files) => return Ok(files),
            none => none,
        };
        if let Placement::InPlace { marks } = &layout.placement {
            for folder in marks {
                let path = format!("{}{folder}.{}.load", layout.root, unique_id());
                layout
                    .access
                    .store(&layout.root, &self.cx)?
                    .put(&path, Bytes::new())
                    .await?;
                // They go in the opposite order.
                self.marks.insert(0, path);
            }
        }
        Ok(none.insert(PartitionedWriter::new(
            layout,
            Purpose::Load,
            self.task.id,
            &self.cx,
        )?))
    }
}

impl DataWriter<RecordBatch, Written> for TableWriter {
    fn write(&mut self, rows: RecordBatch) -> BoxFuture<'_, Result<()>> {
        async move { self.write_admitted(Upsert::of(self.admit(&rows)?)).await }.boxed()
    }

    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<Written>> {
        self.finish().boxed()
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        self.discard().boxed()
    }
}
