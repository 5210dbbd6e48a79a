//! Erases the types of a connector's sink, factory and messages.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use lakehead_connector::{
    Advance, CatalogEntry, Committed, DataFormat, DataWriter, Maintenance, PackedRows, ReadContext,
    Result, Row, Sink, Source, TableDefinition, Task, WriteMode, WriteRequest, Writer,
    WriterFactory, check_not_null,
};
use serde::Serialize;

use crate::wire;

/// A task's commit message, of any connector. It is bytes, so that it can leave its process.
#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub struct Message(pub Vec<u8>);

/// A write job of any connector. Its methods are those of [`Sink`].
#[doc(hidden)]
pub struct Job {
    sink: Box<dyn AnySink>,
    interval: Duration,
    widens_columns: bool,
    has_primary_key: bool,
    writers: Writers,
    /// The catalog that is to learn of each commit's partitions, and what the job writes.
    listed: Option<(CatalogEntry, WriteRequest)>,
}

impl Job {
    pub(crate) fn new<K: Sink>(
        sink: K,
        table: &TableDefinition,
        request: &WriteRequest,
    ) -> Result<Self> {
        let required = table.columns.iter().filter(|column| !column.is_nullable());
        let required = required.map(|column| column.name().clone()).collect();
        let writers = Writers::new::<K>(
            sink.factory(),
            (Arc::clone(request.schema.columns()), required),
        );
        let entry = table.partition_list()?.filter(|_| !K::REGISTERS_PARTITIONS);
        Ok(Self {
            listed: entry.map(|entry| (entry.clone(), request.clone())),
            widens_columns: sink.widens_columns(),
            has_primary_key: sink.has_primary_key(),
            sink: Box::new(sink),
            interval: K::INTERVAL,
            writers,
        })
    }

    /// The factory for the job's tasks.
    pub fn writers(&self) -> &Writers {
        &self.writers
    }

    /// See [`Sink::INTERVAL`].
    pub fn interval(&self) -> Duration {
        self.interval
    }

    /// See [`Sink::widens_columns`].
    pub fn widens_columns(&self) -> bool {
        self.widens_columns
    }

    /// See [`Sink::has_primary_key`].
    pub fn has_primary_key(&self) -> bool {
        self.has_primary_key
    }

    /// See [`Sink::commit`].
    pub async fn commit(
        &self,
        messages: &[Message],
        advance: Option<&Advance>,
    ) -> Result<Committed> {
        let committed = self.sink.commit(messages, advance).await?;
        if let Some((entry, request)) = &self.listed {
            let registered = entry
                .register(
                    request.schema.keys(),
                    &committed.partitions,
                    request.mode != WriteMode::Append,
                )
                .await;
            registered.map_err(|error| {
                error.at("the rows are written, and MSCK REPAIR TABLE must list their partitions")
            })?;
        }
        Ok(committed)
    }

    /// See [`Sink::abort`].
    pub async fn abort(&self, messages: &[Message]) -> Result<()> {
        self.sink.abort(messages).await
    }

    /// See [`Sink::maintenance`].
    pub fn maintenance(&self) -> Option<Maintenance> {
        self.sink.maintenance()
    }

    /// See [`Sink::close`].
    pub async fn close(&self) -> Result<()> {
        self.sink.close().await
    }
}

trait AnySink: Send + Sync {
    fn commit<'a>(
        &'a self,
        messages: &'a [Message],
        advance: Option<&'a Advance>,
    ) -> BoxFuture<'a, Result<Committed>>;
    fn abort<'a>(&'a self, messages: &'a [Message]) -> BoxFuture<'a, Result<()>>;
    fn maintenance(&self) -> Option<Maintenance>;
    fn close(&self) -> BoxFuture<'_, Result<()>>;
}

impl<K: Sink> AnySink for K {
    fn commit<'a>(
        &'a self,
        messages: &'a [Message],
        advance: Option<&'a Advance>,
    ) -> BoxFuture<'a, Result<Committed>> {
        async move { Sink::commit(self, typed::<K::Factory>(messages)?, advance).await }.boxed()
    }

    fn abort<'a>(&'a self, messages: &'a [Message]) -> BoxFuture<'a, Result<()>> {
        async move { Sink::abort(self, typed::<K::Factory>(messages)?).await }.boxed()
    }

    fn maintenance(&self) -> Option<Maintenance> {
        Sink::maintenance(self)
    }

    fn close(&self) -> BoxFuture<'_, Result<()>> {
        Sink::close(self).boxed()
    }
}

fn typed<F: WriterFactory>(messages: &[Message]) -> Result<Vec<F::Message>> {
    messages
        .iter()
        .map(|message| wire::decode(wire::open(&message.0)?.1))
        .collect()
}

/// Those of the rows, and the names of those that are declared `NOT NULL`.
type Columns = (SchemaRef, Vec<String>);

/// The [`WriterFactory`] of any connector.
#[derive(Clone)]
#[doc(hidden)]
pub struct Writers {
    connector: &'static str,
    columns: Columns,
    factory: Arc<dyn AnyFactory>,
}

impl Writers {
    fn new<K: Sink>(factory: K::Factory, columns: Columns) -> Self {
        Self {
            connector: <K::Source as Source>::NAME,
            columns,
            factory: Arc::new(factory),
        }
    }

    pub(crate) fn decode<K: Sink>(body: &[u8]) -> Result<Self> {
        let (factory, columns) = wire::decode(body)?;
        Ok(Self::new::<K>(factory, columns))
    }

    /// Starts a task, as [`WriterFactory::create`] does.
    pub fn create(&self, task: Task, preferred: DataFormat, cx: &ReadContext) -> TaskWriter {
        TaskWriter {
            writer: Arc::clone(&self.factory).create(self.connector, task, preferred, cx),
            schema: Arc::clone(&self.columns.0),
            required: self.columns.1.clone(),
        }
    }

    /// The factory as bytes, which [`Connectors::writers`](crate::Connectors::writers) turns back.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.factory.to_bytes(self.connector, &self.columns)
    }
}

impl fmt::Debug for Writers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Writers").field(&self.connector).finish()
    }
}

trait AnyFactory: Send + Sync {
    fn create(
        self: Arc<Self>,
        connector: &'static str,
        task: Task,
        preferred: DataFormat,
        cx: &ReadContext,
    ) -> Writer<Message>;
    fn to_bytes(&self, connector: &str, columns: &Columns) -> Result<Vec<u8>>;
}

impl<F: WriterFactory> AnyFactory for F {
    fn create(
        self: Arc<Self>,
        connector: &'static str,
        task: Task,
        preferred: DataFormat,
        cx: &ReadContext,
    ) -> Writer<Message> {
        match WriterFactory::create(self, task, preferred, cx) {
            Writer::Row(typed) => Writer::Row(Box::new(AnyWriter { connector, typed })),
            Writer::PackedRow(typed) => Writer::PackedRow(Box::new(AnyWriter { connector, typed })),
            Writer::Columnar(typed) => Writer::Columnar(Box::new(AnyWriter { connector, typed })),
        }
    }

    fn to_bytes(&self, connector: &str, columns: &Columns) -> Result<Vec<u8>> {
        wire::encode(connector, &(self, columns))
    }
}

struct AnyWriter<T, M> {
    connector: &'static str,
    typed: Box<dyn DataWriter<T, M>>,
}

impl<T, M: Serialize + 'static> DataWriter<T, Message> for AnyWriter<T, M> {
    fn write(&mut self, data: T) -> BoxFuture<'_, Result<()>> {
        self.typed.write(data)
    }

    fn delete(&mut self, keys: T) -> BoxFuture<'_, Result<()>> {
        self.typed.delete(keys)
    }

    fn commit(self: Box<Self>) -> BoxFuture<'static, Result<Message>> {
        let connector = self.connector;
        self.typed
            .commit()
            .map(move |message| wire::encode(connector, &message?).map(Message))
            .boxed()
    }

    fn abort(self: Box<Self>) -> BoxFuture<'static, Result<()>> {
        self.typed.abort()
    }
}

/// A task's writer, of any connector. It takes rows in any format, and is the one place where they
/// are converted to the writer's.
#[doc(hidden)]
pub struct TaskWriter {
    writer: Writer<Message>,
    schema: SchemaRef,
    required: Vec<String>,
}

impl TaskWriter {
    /// Writes owned values.
    pub async fn write_rows(&mut self, rows: Vec<Row>) -> Result<()> {
        match &mut self.writer {
            Writer::Row(writer) if self.required.is_empty() => writer.write(rows).await,
            _ => {
                self.write_columns(Row::to_columns(&rows, &self.schema)?)
                    .await
            }
        }
    }

    /// Writes packed rows.
    pub async fn write_packed_rows(&mut self, rows: PackedRows) -> Result<()> {
        match &mut self.writer {
            Writer::PackedRow(writer)
                if *rows.schema() == self.schema && self.required.is_empty() =>
            {
                writer.write(rows).await
            }
            _ => self.write_columns(rows.to_columns()?).await,
        }
    }

    /// Writes a batch, whose columns must have the types of the job's request.
    pub async fn write_columns(&mut self, batch: RecordBatch) -> Result<()> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), batch.columns().to_vec())?;
        check_not_null(&batch, &self.required)?;
        match &mut self.writer {
            Writer::Row(writer) => writer.write(Row::from_columns(&batch)?).await,
            Writer::PackedRow(writer) => writer.write(PackedRows::from_columns(&batch)?).await,
            Writer::Columnar(writer) => writer.write(batch).await,
        }
    }

    /// See [`DataWriter::delete`]. The batch has the columns of the job's request.
    pub async fn delete(&mut self, batch: RecordBatch) -> Result<()> {
        let batch = RecordBatch::try_new(Arc::clone(&self.schema), batch.columns().to_vec())?;
        match &mut self.writer {
            Writer::Row(writer) => writer.delete(Row::from_columns(&batch)?).await,
            Writer::PackedRow(writer) => writer.delete(PackedRows::from_columns(&batch)?).await,
            Writer::Columnar(writer) => writer.delete(batch).await,
        }
    }

    /// See [`DataWriter::commit`].
    pub fn commit(self) -> BoxFuture<'static, Result<Message>> {
        match self.writer {
            Writer::Row(writer) => writer.commit(),
            Writer::PackedRow(writer) => writer.commit(),
            Writer::Columnar(writer) => writer.commit(),
        }
    }

    /// See [`DataWriter::abort`].
    pub fn abort(self) -> BoxFuture<'static, Result<()>> {
        match self.writer {
            Writer::Row(writer) => writer.abort(),
            Writer::PackedRow(writer) => writer.abort(),
            Writer::Columnar(writer) => writer.abort(),
        }
    }
}
