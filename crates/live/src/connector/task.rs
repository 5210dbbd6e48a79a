//! One task. A few rows travel to the job in its message, bound for the log. Many become files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    DataFormat, DataWriter, ReadContext, Result, Task, Writer, WriterFactory,
};
use lakehead_table::{TableWriter, TableWriters, Upsert, Written, approximate_size};
use serde::{Deserialize, Serialize};

use crate::log::Group;
use crate::rows::{Hashes, pack};

/// Makes the writers of a [`LiveSink`](crate::LiveSink).
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveWriters {
    pub(super) files: TableWriters,
    pub(super) shape: Hashes,
    /// Up to this many bytes of rows go to the log, if any may.
    pub(super) log_bytes: Option<usize>,
}

/// What a task has for its job.
#[derive(Serialize, Deserialize)]
pub enum Output {
    /// Groups of packed rows, as a frame holds them.
    Rows(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Durable files that no commit names yet.
    Files(Written),
}

impl WriterFactory for LiveWriters {
    type Message = Output;

    fn create(self: Arc<Self>, task: Task, _: DataFormat, cx: &ReadContext) -> Writer<Output> {
        let files = TableWriter::new(&self.files, task, cx);
        Writer::Columnar(Box::new(LiveWriter {
            room: self.log_bytes,
            job: self,
            held: Vec::new(),
            files,
        }))
    }
}

struct LiveWriter {
    job: Arc<LiveWriters>,
    held: Vec<Upsert>,
    /// How many more bytes it may hold for the log. It is `None` once its rows become files.
    room: Option<usize>,
    files: TableWriter,
}

impl LiveWriter {
    async fn take(&mut self, rows: RecordBatch, deletes: bool) -> Result<()> {
        let rows = if deletes {
            self.files.admit_keys(&rows)
        } else {
            self.files.admit(&rows)
        }?;
        if let Some(room) = self
            .room
            .and_then(|room| room.checked_sub(approximate_size(&rows)))
        {
            // A partition that cannot be tiered is refused now, with the rows that have it.
            self.job.files.layout.partitions(&rows)?;
            self.room = Some(room);
            self.held.push(Upsert { rows, deletes });
            return Ok(());
        }
        self.room = None;
        for upsert in self.held.drain(..).chain([Upsert { rows, deletes }]) {
            self.files.write_admitted(upsert).await?;
        }
        Ok(())
    }

    async fn finish(self) -> Result<Output> {
        if self.room.is_none() {
            return self.files.finish().await.map(Output::Files);
        }
        let mut bytes = Vec::with_capacity(
            self.held
                .iter()
                .map(|upsert| approximate_size(&upsert.rows))
                .sum(),
        );
        Group::encode_all(
            &pack(self.held, &self.job.files.layout, self.job.shape)?,
            &mut bytes,
        );
        Ok(Output::Rows(bytes))
    }
}

impl DataWriter<RecordBatch, Output> for LiveWriter {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<()>> {
        self.take(batch, false).boxed()
    }

    fn delete(&mut self, keys: RecordBatch) -> BoxFuture<'_, Result<()>> {
        self.take(keys, true).boxed()
    }

    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<Output>> {
        self.finish().boxed()
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        self.files.discard().boxed()
    }
}
