//! Several files of a partition become one.

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{Result, ScanRequest, TableSchema};
use lakehead_formats::relabel;

use super::partitioned::{gave_up, path_of, sort_key};
use crate::bounds::Measurer;
use crate::file::attempt_name;
use crate::keys::merge_sorted;
use crate::split::{Pick, read};
use crate::{DataFile, Layout, Purpose, TableLocation, VersionedSnapshot, converted};

/// Up to this many files that are sorted by a primary key stay so when they are merged.
const SORTED_AT_ONCE: usize = 32;

/// Writes the rows of `files`, which share a partition, as one file in `layout`. Its columns are the
/// snapshot's, or wider. It holds that file in memory, and none of the rows.
pub(crate) async fn merge_files(
    snapshot: &Arc<dyn VersionedSnapshot>,
    files: &[DataFile],
    layout: &Layout,
) -> Result<DataFile> {
    let TableLocation { store, cx, .. } = snapshot.location();
    let columns_of = |schema: &TableSchema| match layout.partitioning {
        Some(_) => Arc::clone(schema.columns()),
        None => Arc::new(Schema::new(schema.data_columns())),
    };
    let [own, wider, stored] =
        [&snapshot.metadata().schema, &layout.schema, &layout.stored].map(columns_of);
    let (mut encoder, mut measurer, mut rows) = (
        layout.encoder.start_parquet(),
        Measurer::new(stored.fields()),
        0,
    );
    let (request, key) = (ScanRequest::new(own, cx), sort_key(layout));
    let at_once = if key.is_empty() { 1 } else { SORTED_AT_ONCE };
    for files in files.chunks(at_once) {
        let readers = files
            .iter()
            .map(|file| read(snapshot, file, Pick::Live, &request));
        let mut batches = match key.is_empty() {
            true => stream::iter(Vec::from_iter(readers)).flatten().boxed(),
            false => merge_sorted(readers.collect(), key.clone()).boxed(),
        };
        while let Some(batch) = batches.try_next().await? {
            let batch = relabel(&converted(&batch, &wider)?, &stored)?;
            rows += batch.num_rows() as u64;
            let encode = move || {
                measurer.observe(&batch);
                encoder.write(&batch).map(|()| (encoder, measurer))
            };
            (encoder, measurer) = tokio::task::spawn_blocking(encode)
                .await
                .map_err(gave_up)??;
        }
    }
    let values = files
        .first()
        .map(|file| file.partition.clone())
        .unwrap_or_default();
    let (place, bytes) = (layout.place_named(&values)?, encoder.finish()?);
    let file = DataFile {
        path: path_of(layout, &place, Purpose::Merge, &attempt_name(), 0),
        size: bytes.len() as u64,
        partition: place.values,
        rows: Some(rows),
        statistics: measurer.finish()?,
        ..DataFile::default()
    };
    store.put_new(&file.path, bytes.into()).await.map(|()| file)
}
