//! Rows of any partitions become whole files, encoded on every core, in bounded memory.

use std::num::NonZero;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use futures::{Stream, TryFutureExt, TryStreamExt, future};
use lakehead_connector::{Error, ErrorKind, FieldIndex, ReadContext, Result};
use lakehead_formats::relabel;
use lakehead_store::Store;
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

use super::bounds::Measurer;
use super::buffer::{Buffer, Load, RUN_BYTES};
use crate::file::attempt_name;
use crate::layout::Place;
use crate::{DataFile, Layout, Placement, Purpose};

/// The most files that are open, or on their way to S3.
const FILES_AT_ONCE: usize = 32;

/// Spreads rows over the files of their partitions. Shuffled input makes few files.
pub struct PartitionedWriter {
    layout: Arc<Layout>,
    store: Arc<dyn Store>,
    /// What each file's path has between its partition's folder and its number.
    stem: String,
    /// The positions among the table's columns of the partition columns, and of the encoder's.
    keys: Vec<usize>,
    data: Vec<usize>,
    buffer: Buffer<Arc<Place>>,
    /// The path of each file that was started.
    paths: Vec<String>,
    encoding: JoinSet<Result<(usize, DataFile)>>,
    written: Vec<(usize, DataFile)>,
    /// A permit for each byte of rows that may be in encoding: a full file for each core.
    memory: Arc<Semaphore>,
    least_share: usize,
}

impl PartitionedWriter {
    /// A writer for one try of the task with this number.
    pub fn new(
        layout: &Arc<Layout>,
        purpose: Purpose,
        task: u32,
        cx: &ReadContext,
    ) -> Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let columns = FieldIndex::new(layout.stored.columns().fields());
        let positions = |fields: &Fields| {
            fields
                .iter()
                .filter_map(|field| Some(columns.find(field.name())?.0))
                .collect()
        };
        Ok(Self {
            layout: Arc::clone(layout),
            store: layout.access.store(&layout.root, cx)?,
            stem: match &layout.placement {
                Placement::InPlace { .. } => format!("{}{}", purpose.prefix(), attempt_name()),
                Placement::Staged { folder, .. } => format!("{folder}{}/{task:05}", attempt_name()),
            },
            keys: positions(layout.stored.keys()),
            data: positions(layout.encoder.schema().fields()),
            buffer: Buffer::new(),
            paths: Vec::new(),
            encoding: JoinSet::new(),
            written: Vec::new(),
            memory: Arc::new(Semaphore::new(cores * RUN_BYTES)),
            least_share: cores * RUN_BYTES / FILES_AT_ONCE,
        })
    }

    /// Takes rows that [fit](Layout::fit). An error of the kind `Invalid` takes none.
    pub async fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        let rows = in_stored_names(rows, &self.layout)?;
        let keys = rows.project(&self.keys)?;
        let stored = self.layout.encoder.prepare(&rows.project(&self.data)?)?;
        let place = |row| self.layout.place_of(keys.columns(), row).map(Arc::new);
        for load in self.buffer.push(stored, keys.columns(), place)? {
            // By now it is earlier rows that fail, which is no refusal of these.
            self.start(load).await.map_err(|error| match error.kind() {
                ErrorKind::Invalid => error.with_kind(ErrorKind::Unsupported),
                _ => error,
            })?;
        }
        Ok(())
    }

    /// Writes all of `batches`, and then does what [`PartitionedWriter::finish`] does.
    pub async fn write_all(
        mut self,
        batches: impl Stream<Item = Result<RecordBatch>>,
    ) -> Result<Vec<DataFile>> {
        let mut batches = std::pin::pin!(batches);
        let pour = async {
            while let Some(rows) = batches.try_next().await? {
                self.write(&rows).await?;
            }
            Ok(())
        };
        let poured = pour.await;
        self.finish_after(poured, false).await
    }

    /// Writes the rows that remain, and returns every file, in the order of their numbers. If that
    /// fails, the files are removed. With `keeps_columns`, no rows make a file that has only the columns.
    pub async fn finish(self, keeps_columns: bool) -> Result<Vec<DataFile>> {
        self.finish_after(Ok(()), keeps_columns).await
    }

    /// Removes the files.
    pub async fn discard(mut self) -> Result<()> {
        // A file that is still on its way would appear after its removal.
        while self.encoding.join_next().await.is_some() {}
        self.store.remove(&self.paths, &self.layout.root).await
    }

    async fn finish_after(
        mut self,
        poured: Result<()>,
        keeps_columns: bool,
    ) -> Result<Vec<DataFile>> {
        if let Err(error) = future::ready(poured)
            .and_then(|()| self.flush(keeps_columns))
            .await
        {
            // What cannot be removed now goes once it is an orphan.
            let _ = self.discard().await;
            return Err(error);
        }
        self.written.sort_unstable_by_key(|(number, _)| *number);
        Ok(self.written.into_iter().map(|(_, file)| file).collect())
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
        match (
            &self.layout.placement,
            self.paths.first().and_then(|path| path.rsplit_once('/')),
        ) {
            (Placement::Staged { .. }, Some((folder, _))) => {
                self.store.sync(&[format!("{folder}/")]).await
            }
            _ => Ok(()),
        }
    }

    /// Starts a file, once there is memory for it.
    async fn start(&mut self, load: Load<Arc<Place>>) -> Result<()> {
        let share = load.bytes.max(self.least_share).min(RUN_BYTES) as u32;
        let permit = Arc::clone(&self.memory).acquire_many_owned(share).await;
        while let Some(outcome) = self.encoding.try_join_next() {
            self.written.push(outcome.map_err(gave_up)??);
        }
        let (number, layout, store) = (
            self.paths.len(),
            Arc::clone(&self.layout),
            Arc::clone(&self.store),
        );
        let mut file = DataFile {
            path: path_of(&layout, &load.label, &self.stem, number),
            partition: load.label.values.clone(),
            ..DataFile::default()
        };
        self.paths.push(file.path.clone());
        let is_staged = matches!(layout.placement, Placement::Staged { .. });
        let encode = move || -> Result<_> {
            let batches = load.into_batches()?;
            file.rows = Some(batches.iter().map(|batch| batch.num_rows() as u64).sum());
            if !is_staged {
                let mut measurer = Measurer::new(layout.encoder.schema().fields());
                batches.iter().for_each(|batch| measurer.observe(batch));
                file.statistics = measurer.finish()?;
            }
            let bytes = layout.encoder.encode(batches)?;
            file.size = bytes.len() as u64;
            Ok((file, bytes))
        };
        self.encoding.spawn(async move {
            let (file, bytes) = tokio::task::spawn_blocking(encode)
                .await
                .map_err(gave_up)??;
            match is_staged {
                true => store.put_staged(&file.path, bytes.into()).await?,
                false => store.put_new(&file.path, bytes.into()).await?,
            }
            drop(permit);
            Ok((number, file))
        });
        Ok(())
    }
}

pub(super) fn path_of(layout: &Layout, place: &Place, stem: &str, number: usize) -> String {
    match layout.placement {
        Placement::InPlace { .. } => {
            format!("{}{}{stem}-{number:06}.parquet", layout.root, place.folder)
        }
        // With no extension, it escapes the globs of other tools.
        Placement::Staged { .. } => format!("{}{stem}-{number:06}", layout.root),
    }
}

fn in_stored_names(rows: &RecordBatch, layout: &Layout) -> Result<RecordBatch> {
    match layout.stored == layout.schema {
        true => Ok(rows.clone()),
        false => relabel(rows, layout.stored.columns()),
    }
}

pub(super) fn gave_up(error: JoinError) -> Error {
    Error::invalid(format!("the encoder gave up: {error}"))
}
