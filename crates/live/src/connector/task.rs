//! One task. A few rows travel to the job in its message, bound for the log. Many become files.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    DataFormat, DataWriter, ReadContext, Result, Task, Writer, WriterFactory, check_not_null,
};
use lakehead_delta::{DataFiles, FileAction};
use lakehead_formats::FileOptions;
use lakehead_store::{Store, unique_id};
use serde::{Deserialize, Serialize};

use crate::log::Group;
use crate::rows::{Shape, packed_size};
use crate::site::POSITIONS;
use crate::upkeep::LOADED;

/// Makes the writers of a [`LiveSink`](crate::LiveSink).
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveWriters {
    pub(super) root: String,
    pub(super) options: FileOptions,
    pub(super) shape: Arc<Shape>,
    /// The columns that are `NOT NULL`.
    pub(super) required: Vec<String>,
    /// More bytes of rows than this become files.
    pub(super) bulk_size: usize,
    /// Whether the table is yet to be made.
    pub(super) is_new: bool,
}

/// What a task has for its job.
#[derive(Serialize, Deserialize)]
pub enum Output {
    /// Groups of packed rows, as a frame holds them.
    Rows(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Durable files that no commit names yet, and the paths of what marks a new table as live.
    Files(Vec<FileAction>, Vec<String>),
}

impl WriterFactory for LiveWriters {
    type Message = Output;

    fn create(self: Arc<Self>, _: Task, _: DataFormat, cx: &ReadContext) -> Writer<Output> {
        Writer::Columnar(Box::new(LiveWriter {
            table: self,
            cx: cx.clone(),
            held: Vec::new(),
            bytes: 0,
            files: None,
            stake: None,
        }))
    }
}

struct LiveWriter {
    table: Arc<LiveWriters>,
    cx: ReadContext,
    held: Vec<RecordBatch>,
    bytes: usize,
    files: Option<DataFiles>,
    stake: Option<Stake>,
}

/// Marks the folder of a table that is yet to be made as a live table's, while a task has files in
/// it. They would else be read as a plain folder of Parquet.
struct Stake {
    store: Arc<dyn Store>,
    paths: Vec<String>,
}

impl Stake {
    async fn put(root: &str, options: &FileOptions, cx: &ReadContext) -> Result<Self> {
        let store = options.access.store(root, cx)?;
        // A live table is known by both folders. With the second alone, it would pass for Delta.
        let id = unique_id();
        let paths = [POSITIONS, "_delta_log/"].map(|folder| format!("{root}{folder}.{id}.load"));
        for path in &paths {
            store.put(path, Bytes::new()).await?;
        }
        let paths = paths.into_iter().rev().collect();
        Ok(Self { store, paths })
    }
}

impl LiveWriter {
    async fn take(&mut self, batch: RecordBatch) -> Result<()> {
        let LiveWriters {
            root,
            options,
            shape,
            required,
            bulk_size,
            is_new,
        } = self.table.as_ref();
        let batch = shape.fit(&batch)?;
        check_not_null(&batch, required)?;
        let files = match &mut self.files {
            Some(files) => files,
            none => {
                let bytes = self.bytes + packed_size(&batch);
                if bytes <= *bulk_size {
                    // A key that cannot be tiered is refused now, with the rows that have it.
                    shape.partitions(&batch, root)?;
                    self.bytes = bytes;
                    self.held.push(batch);
                    return Ok(());
                }
                if *is_new {
                    self.stake = Some(Stake::put(root, options, &self.cx).await?);
                }
                none.insert(DataFiles::new(
                    root,
                    &shape.schema,
                    LOADED,
                    options,
                    &self.cx,
                )?)
            }
        };
        for batch in self.held.drain(..).chain([batch]) {
            files.write(&batch).await?;
        }
        Ok(())
    }

    async fn finish(self) -> Result<Output> {
        if let Some(files) = self.files {
            return Ok(Output::Files(
                files.finish().await?,
                self.stake.map(|stake| stake.paths).unwrap_or_default(),
            ));
        }
        let mut bytes = Vec::with_capacity(self.bytes);
        Group::encode_all(
            &self.table.shape.pack(&self.held, &self.table.root)?,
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
        async move {
            if let Some(files) = self.files {
                files.discard().await?;
            }
            match self.stake {
                Some(Stake { store, paths }) => store.remove(&paths, &self.table.root).await,
                None => Ok(()),
            }
        }
        .boxed()
    }
}
