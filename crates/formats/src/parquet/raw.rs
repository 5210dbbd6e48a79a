//! A Parquet file that holds a table's metadata, and is read as it stands.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Fields;
use futures::StreamExt;
use lakehead_connector::{DataReader, Metrics, ReadContext, Result};
use lakehead_store::Stamp;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::RowSelection;
use parquet::arrow::push_decoder::ParquetPushDecoderBuilder;
use parquet::file::metadata::ParquetMetaData;

use super::fetch::fetch;
use super::footer::Footer;
use crate::input::Input;
use crate::{FileOptions, Format, ListedFile, guard, normalize};

const BATCH_ROWS: usize = 8192;

/// An open Parquet file, whose reader chooses its row groups and its nested columns. Damage is an
/// error that names the file, as with a data file.
#[derive(Clone)]
pub struct ParquetFile {
    input: Input,
    footer: Arc<Footer>,
}

impl ParquetFile {
    /// Reads the footer of the file at `path`.
    pub async fn open(
        path: &str,
        stamp: Stamp,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> Result<Self> {
        let file = ListedFile {
            path: path.to_owned(),
            stamp,
            format: Some(Format::Parquet),
            staged: None,
        };
        // What it reads is no part of a query's data.
        let cx = cx.clone().with_metrics(Metrics::default());
        let open = async {
            let input = Input::open(&file, &options.access, &cx).await?;
            Ok(Self {
                footer: Footer::load(&input).await?,
                input,
            })
        };
        guard::future(path, open).await
    }

    /// Its path.
    pub fn path(&self) -> &str {
        &self.input.file().path
    }

    /// Its footer.
    pub fn metadata(&self) -> &ParquetMetaData {
        self.footer.arrow.metadata()
    }

    /// Its columns.
    pub fn columns(&self) -> Fields {
        normalize(self.footer.arrow.schema().fields())
    }

    /// Reads some `rows` of one row group, or all. Each of `columns` is a path with dots, and
    /// stands for all below it. One that the file lacks is left out.
    pub fn read(
        &self,
        row_group: usize,
        columns: &[&str],
        rows: Option<BooleanBuffer>,
    ) -> DataReader<RecordBatch> {
        let mask =
            ProjectionMask::columns(self.footer.arrow.parquet_schema(), columns.iter().copied());
        let mut builder = ParquetPushDecoderBuilder::new_with_metadata(self.footer.arrow.clone())
            .with_projection(mask)
            .with_row_groups(vec![row_group])
            .with_batch_size(BATCH_ROWS);
        if let Some(rows) = rows {
            builder = builder.with_row_selection(RowSelection::from_filters(&[rows.into()]));
        }
        let batches = fetch(
            builder,
            self.input.clone(),
            Arc::clone(&self.footer),
            row_group,
        );
        guard::stream(self.path().to_owned(), batches).boxed()
    }
}
