//! Rows of any partitions become whole files, encoded on every core, in bounded memory.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use lakehead_connector::{Error, ErrorKind, Result, TableSchema};
use lakehead_formats::FileEncoder;
use lakehead_store::Store;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

use super::buffer::{Buffer, Load, RUN_BYTES};
use crate::hive;

/// The most files that are open, or on their way to S3.
const FILES_AT_ONCE: usize = 32;
/// S3's limit on a key, less what a file's name takes. Disks allow more, but tables get copied.
const MAX_FOLDER_BYTES: usize = 1024 - 80;

/// A partition, and its folder below the table's.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Place {
    /// The value of each key, as text.
    pub values: Vec<Option<String>>,
    /// A `key=value/` for each.
    pub folder: String,
}

impl Place {
    /// The partition of one row of `keys`, in the table at `root`. Values that cannot name a
    /// folder are refused.
    pub fn of(root: &str, table: &TableSchema, keys: &[ArrayRef], row: usize) -> Result<Self> {
        let values = table
            .keys()
            .iter()
            .zip(keys)
            .map(|(key, column)| hive::spell(key, column, row));
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let folder = hive::folder(table.keys(), &values)?;
        if root.len() + folder.len() > MAX_FOLDER_BYTES {
            return Err(Error::invalid(format!(
                "the path of the partition {folder} is too long. Use shorter keys."
            )));
        }
        Ok(Self { values, folder })
    }
}

/// What one kind of table decides about its files.
pub trait Filing: Send + Sync + 'static {
    /// What it keeps of each file's rows.
    type Note: Send + 'static;

    /// The path of a writer's file with this number, below the table's folder.
    fn path(&self, place: &Place, number: usize) -> String;

    /// Refuses a partition that its table cannot have.
    fn check(&self, _place: &Place) -> Result<()> {
        Ok(())
    }

    /// Looks at a file's rows before they are encoded.
    fn note(&self, batches: &[RecordBatch]) -> Result<Self::Note>;
}

/// A file that a [`Spreader`] has made durable.
pub struct Written<N> {
    /// Where it is, below the table's folder.
    pub path: String,
    /// Its partition.
    pub place: Arc<Place>,
    /// Its bytes.
    pub size: u64,
    /// See [`Filing::note`].
    pub note: N,
}

/// Spreads rows over the files of their partitions. Shuffled input makes few files.
pub struct Spreader<F: Filing> {
    store: Arc<dyn Store>,
    root: String,
    schema: TableSchema,
    encoder: Arc<FileEncoder>,
    filing: Arc<F>,
    buffer: Buffer<Arc<Place>>,
    /// The path of each file that was started.
    paths: Vec<String>,
    encoding: JoinSet<Result<(usize, Written<F::Note>)>>,
    written: Vec<(usize, Written<F::Note>)>,
    /// A permit for each byte of rows that may be in encoding: a full file for each core.
    memory: Arc<Semaphore>,
    least_share: usize,
}

impl<F: Filing> Spreader<F> {
    /// A writer below `root`. The files hold those of the table's columns that `encoder` names.
    pub fn new(
        store: Arc<dyn Store>,
        root: &str,
        schema: &TableSchema,
        encoder: FileEncoder,
        filing: F,
    ) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Self {
            store,
            root: root.to_owned(),
            schema: schema.clone(),
            encoder: Arc::new(encoder),
            filing: Arc::new(filing),
            buffer: Buffer::new(),
            paths: Vec::new(),
            encoding: JoinSet::new(),
            written: Vec::new(),
            memory: Arc::new(Semaphore::new(cores * RUN_BYTES)),
            least_share: cores * RUN_BYTES / FILES_AT_ONCE,
        }
    }

    /// Takes rows that have the table's columns. An error of the kind `Invalid` takes none.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let given = batch.schema_ref();
        let pick = |fields: &arrow::datatypes::Fields| {
            // A search for each would take the square of the columns.
            let mut next = 0;
            let positions = fields.iter().map(|field| {
                let later = given.fields()[next..]
                    .iter()
                    .position(|own| own.name() == field.name());
                let position = later.map_or_else(
                    || given.index_of(field.name()),
                    |skipped| Ok(next + skipped),
                );
                position.inspect(|position| next = position + 1)
            });
            batch.project(&positions.collect::<Result<Vec<_>, _>>()?)
        };
        let keys = pick(self.schema.keys())?;
        let stored = self
            .encoder
            .prepare(&pick(self.encoder.schema().fields())?)?;
        let place = |row| {
            let place = Place::of(&self.root, &self.schema, keys.columns(), row)?;
            self.filing.check(&place).map(|()| Arc::new(place))
        };
        for load in self.buffer.push(stored, keys.columns(), place)? {
            // By now it is earlier rows that fail, which is no refusal of these.
            self.start(load).await.map_err(|error| match error.kind() {
                ErrorKind::Invalid => Error::unsupported(error.to_string()),
                _ => error,
            })?;
        }
        Ok(())
    }

    /// Writes the rows that remain, and returns every file, in the order of their numbers. If
    /// that fails, the files are removed.
    pub async fn finish(self) -> Result<Vec<Written<F::Note>>> {
        self.finish_with(false).await
    }

    /// With `keeps_columns`, having no rows leaves a file that has only the columns.
    pub(super) async fn finish_with(
        mut self,
        keeps_columns: bool,
    ) -> Result<Vec<Written<F::Note>>> {
        if let Err(error) = self.flush(keeps_columns).await {
            // What cannot be removed now is cleared once it counts as abandoned.
            let _ = self.discard().await;
            return Err(error);
        }
        self.written.sort_unstable_by_key(|(number, _)| *number);
        Ok(self.written.into_iter().map(|(_, file)| file).collect())
    }

    /// Removes the files.
    pub async fn discard(mut self) -> Result<()> {
        // A file that is still on its way would appear after its removal.
        while self.encoding.join_next().await.is_some() {}
        self.store.remove(&self.paths, &self.root).await
    }

    async fn flush(&mut self, keeps_columns: bool) -> Result<()> {
        for load in self.buffer.finish()? {
            self.start(load).await?;
        }
        if self.paths.is_empty() && keeps_columns {
            self.start(Load::empty(Arc::default())).await?;
        }
        while let Some(outcome) = self.encoding.join_next().await {
            self.written.push(outcome.map_err(gave_up)??);
        }
        Ok(())
    }

    /// Starts a file, once there is memory for it.
    async fn start(&mut self, load: Load<Arc<Place>>) -> Result<()> {
        let share = load.bytes.max(self.least_share).min(RUN_BYTES) as u32;
        let permit = Arc::clone(&self.memory).acquire_many_owned(share).await;
        while let Some(outcome) = self.encoding.try_join_next() {
            self.written.push(outcome.map_err(gave_up)??);
        }
        let (number, place) = (self.paths.len(), Arc::clone(&load.label));
        let path = self.filing.path(&place, number);
        let absolute = format!("{}{path}", self.root);
        self.paths.push(absolute.clone());
        let (encoder, filing, store) = (
            Arc::clone(&self.encoder),
            Arc::clone(&self.filing),
            Arc::clone(&self.store),
        );
        self.encoding.spawn(async move {
            let encode = move || -> Result<_> {
                let batches = load.into_batches()?;
                Ok((filing.note(&batches)?, encoder.encode(batches)?))
            };
            let (note, bytes) = tokio::task::spawn_blocking(encode)
                .await
                .map_err(gave_up)??;
            let size = bytes.len() as u64;
            store.put_new(&absolute, bytes.into()).await?;
            drop(permit);
            Ok((
                number,
                Written {
                    path,
                    place,
                    size,
                    note,
                },
            ))
        });
        Ok(())
    }
}

/// A name for one try of a task, unique to it. It starts with the time, in seconds.
pub fn attempt_name() -> String {
    let started = std::time::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .as_secs();
    let id = lakehead_store::unique_id();
    format!("{started}-{}", id.rsplit('-').next().unwrap_or(&id))
}

fn gave_up(error: JoinError) -> Error {
    Error::invalid(format!("the encoder gave up: {error}"))
}
