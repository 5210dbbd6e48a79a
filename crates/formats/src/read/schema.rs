//! Reads a file's columns, in whichever format it is.

use arrow::datatypes::Fields;
use lakehead_connector::{Estimate, ReadContext, Result};
use lakehead_store::blocking;

use super::text_file;
use crate::input::Input;
use crate::{FileOptions, FileSchema, Format, ListedFile, avro, csv, guard, orc, parquet};

impl ListedFile {
    /// Reads the file's footer, or infers its columns from at least `text_bytes` of its text.
    /// `text_format` is what to take it for if it is text and its name does not say which.
    pub async fn schema(
        &self,
        text_format: Option<Format>,
        options: &FileOptions,
        text_bytes: u64,
        cx: &ReadContext,
    ) -> Result<FileSchema> {
        let read = async {
            let input = Input::open(self, &options.access, cx).await?;
            match input.format().await? {
                Some(Format::Parquet) => parquet::schema(&input, options).await,
                Some(Format::Avro) => blocking(move || avro::schema(&input)).await,
                Some(Format::Orc) => blocking(move || orc::schema(&input)).await,
                format => {
                    let (format, options, cx) =
                        (format.or(text_format), options.clone(), cx.clone());
                    blocking(move || text_file::infer(&input, format, &options, text_bytes, &cx))
                        .await
                }
            }
        };
        guard::future(&self.path, read).await
    }

    /// A Parquet file's columns as its writer declared them. It fails if Lakehead could not write one so.
    pub async fn written_columns(&self, options: &FileOptions, cx: &ReadContext) -> Result<Fields> {
        let read = async {
            parquet::written_columns(&Input::open(self, &options.access, cx).await?).await
        };
        guard::future(&self.path, read).await
    }

    /// The binary format that the file's name or its first bytes show.
    pub async fn sniff(&self, options: &FileOptions, cx: &ReadContext) -> Result<Option<Format>> {
        Input::open(self, &options.access, cx).await?.format().await
    }

    /// What the footer of a Parquet file tells of its rows.
    pub async fn estimate(&self, options: &FileOptions, cx: &ReadContext) -> Result<Estimate> {
        let read =
            async { parquet::estimate(&Input::open(self, &options.access, cx).await?).await };
        guard::future(&self.path, read).await
    }
}

impl FileSchema {
    /// Refuses a CSV file whose first line names none of the `known` columns. It is most likely a
    /// row, which would be lost as a header.
    pub fn check_header(&self, known: &Fields, options: &FileOptions) -> Result<()> {
        match self.format {
            Format::Csv => csv::check_names(&self.columns, known, options),
            _ => Ok(()),
        }
    }
}
