//! One factory for each job, and one writer for each task, in any of the three formats.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::{self, BoxFuture};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{DataFormat, Error, PackedRows, ReadContext, Result, Row};

/// One share of a job's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Task {
    /// Its number within the job, or within the epoch. A task that is tried again keeps its
    /// number, and the two tries may run at once.
    pub id: u32,
    /// In a stream, the epoch that it belongs to.
    pub epoch: Option<u64>,
}

impl Task {
    /// A task of a batch job.
    pub fn new(id: u32) -> Self {
        Self { id, epoch: None }
    }

    /// A task of a stream.
    pub fn in_epoch(id: u32, epoch: u64) -> Self {
        Self {
            id,
            epoch: Some(epoch),
        }
    }
}

/// All that a job's tasks need. It may be sent to another process, so it holds no credentials.
pub trait WriterFactory: Send + Sync + Serialize + DeserializeOwned + 'static {
    /// What a task tells its job when it commits.
    type Message: Send + Serialize + DeserializeOwned + 'static;

    /// Starts a task, with no I/O. `preferred` is the format that the engine has its rows in, and
    /// the answer is the writer's choice.
    fn create(
        self: Arc<Self>,
        task: Task,
        preferred: DataFormat,
        cx: &ReadContext,
    ) -> Writer<Self::Message>;
}

/// A task's writer, in the format that it chose. It commits with a message of type `M`.
pub enum Writer<M> {
    /// It takes owned values.
    Row(Box<dyn DataWriter<Vec<Row>, M>>),
    /// It takes packed rows.
    PackedRow(Box<dyn DataWriter<PackedRows, M>>),
    /// It takes Arrow batches.
    Columnar(Box<dyn DataWriter<RecordBatch, M>>),
}

/// Writes the data of one task, which has the columns of the job's request. None of it can be
/// read before the job commits.
pub trait DataWriter<T, M>: Send {
    /// Takes some rows. An error of the kind `Invalid` refuses these rows, all of them, and the task
    /// may go on. After any other it can only abort.
    fn write(&mut self, data: T) -> BoxFuture<'_, Result<()>>;

    /// Removes the rows that have the primary keys of these, after any that it has taken so far. It is
    /// called only if its sink [has such a key](crate::Sink::has_primary_key), and fails as `write` does.
    fn delete(&mut self, _keys: T) -> BoxFuture<'_, Result<()>> {
        Box::pin(future::err(Error::unsupported(
            "the table has no primary key",
        )))
    }

    /// Makes the task's rows durable, and says where they are. If that fails, it aborts.
    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<M>>;

    /// Removes what the task wrote.
    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>>;
}
