//! The deleted rows of a data file become a file of position deletes, which is for that file alone.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Fields};
use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakehead_connector::Result;
use lakehead_formats::{FileEncoder, Format, with_field_id};
use lakehead_store::blocking;
use lakehead_table::partitioning::DATA_FOLDER;
use lakehead_table::{DataFile, DeletedRows, Deletes, Purpose, TableLocation};
use roaring::RoaringTreemap;

use crate::paths::Paths;
use crate::schema::{FILE_PATH, POSITION};

const FILES_AT_ONCE: usize = 16;
const BATCH_ROWS: usize = 8192;

/// Positions that are still at hand.
struct Written(RoaringTreemap);

impl DeletedRows for Written {
    fn positions<'a>(&'a self, _: &'a TableLocation) -> BoxFuture<'a, Result<RoaringTreemap>> {
        future::ok(self.0.clone()).boxed()
    }
}

/// Stores a delete file for each data file, with these positions.
pub(crate) async fn write(
    paths: &Paths,
    rows: &[(DataFile, RoaringTreemap)],
) -> Result<Vec<Deletes>> {
    let files = Vec::from_iter(
        rows.iter()
            .map(|(file, rows)| write_file(paths, file, rows)),
    );
    stream::iter(files)
        .buffered(FILES_AT_ONCE)
        .try_collect()
        .await
}

async fn write_file(paths: &Paths, data: &DataFile, rows: &RoaringTreemap) -> Result<Deletes> {
    let (location, source) = (&paths.location, Arc::new(Written(rows.clone())));
    let columns = [
        ("file_path", DataType::Utf8, FILE_PATH),
        ("pos", DataType::Int64, POSITION),
    ];
    let columns = Fields::from_iter(
        columns.map(|(name, data_type, id)| with_field_id(Field::new(name, data_type, false), id)),
    );
    let encoder =
        FileEncoder::new(Format::Parquet, &columns, &location.files)?.with_field_ids(&columns);
    let (spelling, positions) = (paths.spelling_of(data), Arc::clone(&source));
    let encode = move || {
        let (mut file, mut rest) = (
            encoder.start_parquet(),
            positions.0.iter().map(u64::cast_signed),
        );
        let spellings =
            StringArray::new_repeated(&spelling, BATCH_ROWS.min(positions.0.len() as usize));
        while let some = Int64Array::from_iter_values(rest.by_ref().take(BATCH_ROWS))
            && !some.is_empty()
        {
            let columns: [ArrayRef; 2] = [Arc::new(spellings.slice(0, some.len())), Arc::new(some)];
            file.write(&RecordBatch::try_new(
                Arc::clone(encoder.schema()),
                columns.into(),
            )?)?;
        }
        file.finish()
    };
    let bytes = blocking(encode).await?;
    let (path, size) = (
        format!(
            "{}{DATA_FOLDER}{}",
            location.root,
            Purpose::Deletes.new_name("parquet")
        ),
        bytes.len() as u64,
    );
    location.store.put_new(&path, bytes.into()).await?;
    Ok(Deletes {
        descriptor: path.clone(),
        rows: rows.len(),
        path: Some(path),
        size,
        source,
    })
}
