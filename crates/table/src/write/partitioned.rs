//! Rows of any partitions become whole files, encoded on every core, in bounded memory.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{Stream, TryFutureExt, TryStreamExt, future};
use lakehead_connector::{Error, ErrorKind, FieldIndex, ReadContext, Result};
use lakehead_formats::relabel;
use lakehead_store::{Store, cores};
use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinSet};

use super::buffer::{Buffer, Load, RUN_BYTES};
use crate::bounds::Measurer;
use crate::file::attempt_name;
use crate::keys::{Upsert, approximate_size, latest, sorted};
use crate::layout::Place;
use crate::{DataFile, Layout, Placement, Purpose, Values};

/// The most files that are open, or on their way to S3.
const FILES_AT_ONCE: usize = 32;
/// In a table with a primary key, rows of this size make one round of files.
const ROUND_BYTES: usize = 64 << 20;

/// Spreads rows over the files of their partitions. Shuffled input makes few files.
///
/// In a table with a primary key it writes in rounds. The files of one have each key once, and are sorted by it.
/// A key in a later file outranks that in an earlier one.
pub struct PartitionedWriter {
    layout: Arc<Layout>,
    store: Arc<dyn Store>,
    purpose: Purpose,
    /// What each file's path has between its partition's folder and its number, but for its purpose.
    stem: String,
    /// The rows of this round, and their size.
    round: Vec<Upsert>,
    round_bytes: usize,
    /// The positions among the table's columns of the encoder's.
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
        let cores = cores();
        let columns = FieldIndex::new(layout.stored.columns().fields());
        let encoded = layout.encoder.schema().fields().iter();
        Ok(Self {
            layout: Arc::clone(layout),
            store: layout.access.store(&layout.root, cx)?,
            purpose,
            round: Vec::new(),
            round_bytes: 0,
            stem: match &layout.placement {
                Placement::InPlace { .. } => attempt_name(),
                Placement::Staged { folder, .. } => format!("{folder}{}/{task:05}", attempt_name()),
            },
            data: encoded
                .filter_map(|field| Some(columns.find(field.name())?.0))
                .collect(),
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
        self.upsert(Upsert::of(rows.clone())).await
    }

    /// The same, or in a table with a primary key the keys that go. Those become files of their [own](Purpose::Keys).
    pub async fn upsert(&mut self, upsert: Upsert) -> Result<()> {
        if !self.layout.has_primary_key() {
            let loads = self.push(&upsert.rows)?;
            return self
                .start_all(loads, self.purpose)
                .await
                .map_err(of_earlier_rows);
        }
        self.layout.partitions(&upsert.rows)?;
        self.round_bytes += approximate_size(&upsert.rows);
        self.round.push(upsert);
        match self.round_bytes < ROUND_BYTES {
            true => Ok(()),
            false => self.end_round().await.map_err(of_earlier_rows),
        }
    }

    /// Writes all of `batches`, and then does what [`PartitionedWriter::finish`] does.
    pub async fn write_all(
        self,
        batches: impl Stream<Item = Result<RecordBatch>>,
    ) -> Result<Vec<DataFile>> {
        self.upsert_all(batches.map_ok(Upsert::of)).await
    }

    /// The same for `upserts`.
    pub async fn upsert_all(
        mut self,
        upserts: impl Stream<Item = Result<Upsert>>,
    ) -> Result<Vec<DataFile>> {
        let mut upserts = std::pin::pin!(upserts);
        let pour = async {
            while let Some(upsert) = upserts.try_next().await? {
                self.upsert(upsert).await?;
            }
            Ok(())
        };
        let poured = pour.await;
        self.finish_after(poured, None).await
    }

    /// Writes the rows that remain, and returns every file, in the order of their numbers. If that
    /// fails, the files are removed. No rows make a file with only the columns in the partition `empty`, if one is given.
    pub async fn finish(self, empty: Option<&Values>) -> Result<Vec<DataFile>> {
        self.finish_after(Ok(()), empty).await
    }

    /// Removes the files.
    pub async fn discard(mut self) -> Result<()> {
        // A file that is still on its way would appear after its removal.
        while self.encoding.join_next().await.is_some() {}
        self.store.remove(&self.paths, &self.layout.root).await
    }

    pub(crate) async fn finish_after(
        mut self,
        poured: Result<()>,
        empty: Option<&Values>,
    ) -> Result<Vec<DataFile>> {
        if let Err(error) = future::ready(poured).and_then(|()| self.flush(empty)).await {
            // What cannot be removed now goes once it is an orphan.
            let _ = self.discard().await;
            return Err(error);
        }
        self.written.sort_unstable_by_key(|(number, _)| *number);
        Ok(self.written.into_iter().map(|(_, file)| file).collect())
    }

    async fn flush(&mut self, empty: Option<&Values>) -> Result<()> {
        self.end_round().await?;
        let loads = self.buffer.finish()?;
        self.start_all(loads, self.purpose).await?;
        if let Some(values) = empty.filter(|_| self.paths.is_empty()) {
            let place = Arc::new(self.layout.place_named(values)?);
            self.start(Load::empty(place), self.purpose).await?;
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

    async fn end_round(&mut self) -> Result<()> {
        self.round_bytes = 0;
        let round = latest(
            std::mem::take(&mut self.round),
            &self.layout.key_positions(),
        )?;
        let (gone, kept): (Vec<_>, Vec<_>) = round.into_iter().partition(|upsert| upsert.deletes);
        for (upserts, purpose) in [(gone, Purpose::Keys), (kept, self.purpose)] {
            if upserts.is_empty() {
                continue;
            }
            let mut loads = Vec::new();
            for upsert in upserts {
                loads.extend(self.push(&upsert.rows)?);
            }
            loads.extend(self.buffer.finish()?);
            self.start_all(loads, purpose).await?;
        }
        Ok(())
    }

    /// Buffers rows, and returns the files that are ready.
    fn push(&mut self, rows: &RecordBatch) -> Result<Vec<Load<Arc<Place>>>> {
        let rows = in_stored_names(rows, &self.layout)?;
        let keys = self.layout.partition_columns(&rows)?;
        let stored = self.layout.encoder.prepare(&rows.project(&self.data)?)?;
        let place = |row| self.layout.place_of(&keys, row).map(Arc::new);
        self.buffer.push(stored, &keys, place)
    }

    async fn start_all(&mut self, loads: Vec<Load<Arc<Place>>>, purpose: Purpose) -> Result<()> {
        for load in loads {
            self.start(load, purpose).await?;
        }
        Ok(())
    }

    /// Starts a file, once there is memory for it.
    async fn start(&mut self, load: Load<Arc<Place>>, purpose: Purpose) -> Result<()> {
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
            path: path_of(&layout, &load.label, purpose, &self.stem, number),
            partition: load.label.values.clone(),
            ..DataFile::default()
        };
        self.paths.push(file.path.clone());
        let is_staged = matches!(layout.placement, Placement::Staged { .. });
        let encode = move || -> Result<_> {
            let batches = sorted(load.into_batches()?, &sort_key(&layout))?;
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

pub(super) fn path_of(
    layout: &Layout,
    place: &Place,
    purpose: Purpose,
    stem: &str,
    number: usize,
) -> String {
    match layout.placement {
        Placement::InPlace { .. } => {
            format!(
                "{}{}{}{stem}-{number:06}.parquet",
                layout.root,
                place.folder,
                purpose.prefix()
            )
        }
        // With no extension, it escapes the globs of other tools.
        Placement::Staged { .. } => format!("{}{stem}-{number:06}", layout.root),
    }
}

/// The positions among a file's columns of those of the primary key.
pub(super) fn sort_key(layout: &Layout) -> Vec<usize> {
    let in_file = |position| {
        layout
            .encoder
            .schema()
            .index_of(layout.stored.columns().field(position).name())
            .ok()
    };
    layout
        .key_positions()
        .into_iter()
        .filter_map(in_file)
        .collect()
}

/// By the time that a file is written, a failure is no refusal of the rows at hand.
fn of_earlier_rows(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Invalid => error.with_kind(ErrorKind::Unsupported),
        _ => error,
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
