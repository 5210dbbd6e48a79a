//! Takes rows out of files: with deletion vectors where the table has those, and else by writing the others again.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{DataReader, ReadContext, Result, ScanRequest};
use roaring::RoaringTreemap;

use crate::split::read;
use crate::{Change, DataFile, Layout, PartitionedWriter, Pick, Purpose, VersionedSnapshot};

/// How many deletion vectors are fetched at once.
const READ_AHEAD: usize = 16;

/// The means to read a table's files again.
pub trait ReadFiles: Send + Sync {
    /// Some rows of a file, in all of the table's columns. It fails if the file has more than those can hold.
    fn read(&self, file: &DataFile, pick: Pick) -> DataReader<RecordBatch>;

    /// The snapshot, if its format keeps versions.
    fn versioned(&self) -> Option<&Arc<dyn VersionedSnapshot>> {
        None
    }
}

/// The files of a snapshot that has them in its metadata.
pub struct SnapshotFiles(pub Arc<dyn VersionedSnapshot>);

impl ReadFiles for SnapshotFiles {
    fn read(&self, file: &DataFile, pick: Pick) -> DataReader<RecordBatch> {
        let columns = Arc::clone(self.0.metadata().schema.columns());
        read(
            &self.0,
            file,
            pick,
            &ScanRequest::new(columns, &self.0.location().cx),
        )
    }

    fn versioned(&self) -> Option<&Arc<dyn VersionedSnapshot>> {
        Some(&self.0)
    }
}

/// What some files give way to, once rows are taken out of them.
#[derive(Default)]
pub(super) struct Removal {
    /// The files that have lost rows.
    pub(super) from: Vec<DataFile>,
    /// The same files with other deletion vectors, and new files.
    pub(super) to: Vec<DataFile>,
    vectors: Vec<DataFile>,
}

impl Removal {
    /// Takes the rows at these positions out of each file. If it fails, it leaves no file of rows behind.
    pub(super) async fn new(
        files: &dyn ReadFiles,
        rows: Vec<(DataFile, RoaringTreemap)>,
        layout: &Arc<Layout>,
        cx: &ReadContext,
    ) -> Result<Self> {
        let unions: Vec<_> = rows
            .into_iter()
            .map(|(file, rows)| with_deleted(files, file, rows))
            .collect();
        let mut rows: Vec<_> = stream::iter(unions)
            .buffered(READ_AHEAD)
            .try_collect()
            .await?;
        rows.retain(|(file, rows)| {
            rows.len() > file.deletes.as_ref().map_or(0, |deletes| deletes.rows)
        });
        let mut removal = Self {
            from: rows.iter().map(|(file, _)| file.clone()).collect(),
            ..Self::default()
        };
        rows.retain(|(file, rows)| file.whole().rows != Some(rows.len()));
        if let Some(ability) = files
            .versioned()
            .and_then(|snapshot| snapshot.deletion_vectors())
        {
            // A vector needs its file's count of rows beside it.
            let marked = Vec::from_iter(rows.extract_if(.., |(file, _)| file.rows.is_some()));
            for (file, deletes) in marked
                .iter()
                .map(|(file, _)| file.whole())
                .zip(ability.write(&marked).await?)
            {
                let path = deletes.path.clone();
                removal.vectors.extend(path.map(|path| DataFile {
                    path,
                    ..DataFile::default()
                }));
                removal.to.push(DataFile {
                    rows: file.rows.map(|rows| rows.saturating_sub(deletes.rows)),
                    deletes: Some(deletes),
                    ..file
                });
            }
            removal.vectors.dedup();
        }
        if !rows.is_empty() {
            let rest = |(file, rows): (DataFile, RoaringTreemap)| {
                files.read(&file, Pick::Except(rows.iter().collect()))
            };
            let writer = PartitionedWriter::new(layout, Purpose::Merge, 0, cx)?;
            removal.to.extend(
                writer
                    .write_all(stream::iter(rows).flat_map(rest).boxed())
                    .await?,
            );
        }
        Ok(removal)
    }

    /// Makes it a part of `change`. A file that this was to add is not added as it was.
    pub(super) fn join(self, change: &mut Change) {
        for file in self.from {
            match change
                .added
                .iter()
                .position(|added| added.path == file.path)
            {
                Some(position) => _ = change.added.remove(position),
                None => change.removed.push(file),
            }
        }
        change.added.extend(self.to);
        change.vectors.extend(self.vectors);
    }
}

async fn with_deleted(
    files: &dyn ReadFiles,
    file: DataFile,
    mut rows: RoaringTreemap,
) -> Result<(DataFile, RoaringTreemap)> {
    if let Some(snapshot) = files.versioned() {
        rows |= file.deleted_rows(snapshot.location()).await?;
    }
    Ok((file, rows))
}
