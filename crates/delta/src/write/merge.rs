//! Several files of a partition become one.

use std::sync::Arc;

use arrow::datatypes::Schema;
use futures::TryStreamExt;
use lakehead_connector::{
    DataFormat, Error, Partition, ReadContext, ReaderFactory, Result, ScanRequest, Source,
    TableSchema,
};
use lakehead_files::{Filing, Place, Written};
use lakehead_formats::{FileEncoder, Format};

use super::bounds::Bounds;
use super::files::{Naming, action};
use super::retype::converted;
use crate::{Delta, FileAction};

impl Delta {
    /// Writes the rows of `files`, which share a partition, as one file whose name starts with
    /// `prefix`. It has the columns of `schema`, which are the table's or [retyped](crate::retyped)
    /// ones. It holds that file in memory, and none of the rows.
    pub async fn merge(
        &self,
        files: &[FileAction],
        schema: &TableSchema,
        prefix: &str,
        cx: &ReadContext,
    ) -> Result<FileAction> {
        let columns = schema.data_columns();
        let stored = Arc::new(Schema::new(self.schema().data_columns()));
        let encoder = FileEncoder::new(Format::Parquet, &columns, self.options())?;
        let (mut merged, mut bounds) = (encoder.start_parquet(), Bounds::new(&columns));
        let mut splits = self.splits_of(files.to_vec(), &ScanRequest::new(Arc::clone(&stored), cx));
        while let Some(split) = splits.try_next().await? {
            let mut batches = Arc::new(split)
                .open(DataFormat::Columnar, cx)
                .into_columns(Arc::clone(&stored));
            while let Some(batch) = batches.try_next().await? {
                let batch = converted(&batch, &columns)?;
                let encode = move || {
                    bounds.observe(&batch);
                    merged.write(&batch).map(|()| (merged, bounds))
                };
                let encoded = tokio::task::spawn_blocking(encode).await;
                (merged, bounds) = encoded
                    .map_err(|error| Error::invalid(format!("the encoder gave up: {error}")))??;
            }
        }
        let values = files
            .first()
            .map(|it| it.values(schema.keys()))
            .unwrap_or_default();
        let keys = Partition::to_columns(&[Partition::new(values)], schema.keys())?;
        let place = Arc::new(Place::of(self.root(), schema, keys.columns(), 0)?);
        let (path, bytes) = (
            Naming::new(prefix, schema).path(&place, 0),
            merged.finish()?,
        );
        let size = bytes.len() as u64;
        self.commits()
            .store
            .put_new(&format!("{}{path}", self.root()), bytes.into())
            .await?;
        action(
            Written {
                path,
                place,
                size,
                note: bounds.to_json()?,
            },
            schema.keys(),
        )
    }
}
