//! One task. A few rows travel to the job in its message, bound for the log. Many become files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    DataFormat, DataWriter, ReadContext, Result, Task, Writer, WriterFactory,
};
use lakehead_table::{TableWriter, TableWriters, Written};
use serde::{Deserialize, Serialize};

use crate::log::Group;
use crate::rows::{pack, packed_size, partitions};

/// Makes the writers of a [`LiveSink`](crate::LiveSink).
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveWriters {
    pub(super) files: TableWriters,
    /// The hash of the rows' shape.
    pub(super) shape: u64,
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
    held: Vec<RecordBatch>,
    /// How many more bytes it may hold for the log. It is `None` once its rows become files.
    room: Option<usize>,
    files: TableWriter,
}

impl LiveWriter {
    async fn take(&mut self, batch: RecordBatch) -> Result<()> {
        let batch = self.files.admit(&batch)?;
        if let Some(room) = self
            .room
            .and_then(|room| room.checked_sub(packed_size(&batch)))
        {
            // A partition that cannot be tiered is refused now, with the rows that have it.
            partitions(&batch, &self.job.files.layout)?;
            self.room = Some(room);
            self.held.push(batch);
            return Ok(());
        }
        self.room = None;
        for batch in self.held.drain(..).chain([batch]) {
            self.files.write_admitted(&batch).await?;
        }
        Ok(())
    }

    async fn finish(self) -> Result<Output> {
        if self.room.is_none() {
            return self.files.finish().await.map(Output::Files);
        }
        let mut bytes = Vec::with_capacity(self.held.iter().map(packed_size).sum());
        Group::encode_all(
            &pack(&self.held, &self.job.files.layout, self.job.shape)?,
            &mut bytes,
        );
        Ok(Output::Rows(bytes))
    }
}

impl DataWriter<RecordBatch, Output> for LiveWriter {
    fn write(&mut self, batch: RecordBatch) -> BoxFuture<'_, Result<()>> {
        self.take(batch).boxed()
    }

    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<Output>> {
        self.finish().boxed()
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        self.files.discard().boxed()
    }
}
