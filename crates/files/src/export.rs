//! `COPY … TO 'out.parquet'`: one file, whose name says its format.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use async_stream::try_stream;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use lakehead_connector::{
    DataReader, Error, Export, Options, ReadContext, Result, TableDefinition,
};
use lakehead_formats::{FileEncoder, FileOptions, Format, Naming};
use lakehead_store::{Access, Glob, Kind, Store, absolute, if_found};
use lakehead_table::foreign::check_outside;

use crate::commit::OWN_FOLDER;

pub(crate) struct OneFile {
    path: String,
    store: Arc<dyn Store>,
    format: Format,
    options: FileOptions,
}

impl OneFile {
    /// `None` if the location is a folder, or is not named as a file of data.
    pub(crate) async fn named(
        table: &TableDefinition,
        chosen: Option<Format>,
        cx: &ReadContext,
    ) -> Result<Option<Self>> {
        let name = table
            .location
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let naming = Naming::of(&name);
        let is_file = matches!(naming, Naming::Says(_) | Naming::Text | Naming::Doubtful);
        if !is_file || Glob::split(&table.location).is_some() {
            return Ok(None);
        }
        let path = absolute(&table.location)?;
        let store = Access::new(&table.options)?.store(&path, cx)?;
        if if_found(store.kind(&path).await)? == Some(Kind::Folder) {
            return Ok(None);
        }
        let refusal = |problem: &str| Error::invalid(format!("{} {problem}.", table.location));
        let format = match (naming, chosen) {
            (Naming::Says(format), Some(chosen)) if chosen != format => {
                return Err(
                    refusal(&format!("is named as {format}, and would hold {chosen}"))
                        .with_hint("Give it that format's extension."),
                );
            }
            (Naming::Says(format), _) => format,
            (Naming::Text, Some(chosen)) if chosen.is_text() => chosen,
            (Naming::Text, None) => Format::Csv,
            _ => {
                return Err(
                    refusal("is named as a kind of file that Lakehead does not write").with_hint(
                        "End the name in .parquet, .orc, .csv or .json, or in / for a folder.",
                    ),
                );
            }
        };
        if path.split('/').any(|folder| folder == OWN_FOLDER) {
            return Err(
                refusal("would lie among the files that Lakehead keeps about a table")
                    .with_hint("Write it elsewhere."),
            );
        }
        check_outside(store.as_ref(), &path).await?;
        let options = FileOptions::new(&with_implied(table.options.clone(), &name)?)?;
        Ok(Some(Self {
            path,
            store,
            format,
            options,
        }))
    }
}

/// `options`, with those that a file's `name` implies.
fn with_implied(mut options: Options, name: &str) -> Result<Options> {
    let plain = Naming::uncompressed(name);
    let delimiter = match plain.rsplit('.').next() {
        Some("tsv") => Some("tab"),
        Some("psv") => Some("|"),
        _ => None,
    };
    let compression = match &name[plain.len()..] {
        "" => None,
        ".gz" | ".gzip" => Some("gzip"),
        ".zst" | ".zstd" => Some("zstd"),
        ".snappy" => Some("snappy"),
        other => {
            return Err(
                Error::unsupported(format!("{other} files are not written."))
                    .with_hint("End the name in .gz or .zst."),
            );
        }
    };
    for (option, value) in [("delimiter", delimiter), ("compression", compression)] {
        if let (None, Some(value)) = (options.get(option), value) {
            options.set(option, value);
        }
    }
    Ok(options)
}

impl Export for OneFile {
    fn write<'a>(
        &'a self,
        columns: &'a Fields,
        rows: DataReader<RecordBatch>,
    ) -> BoxFuture<'a, Result<()>> {
        async move {
            let encoder = FileEncoder::new(self.format, columns, &self.options)?;
            let mut file = encoder.start();
            let pieces = try_stream! {
                for await batch in rows {
                    yield Bytes::from(file.write(&batch?)?);
                }
                yield Bytes::from(file.finish()?);
            };
            self.store.put_pieces(&self.path, pieces.boxed()).await
        }
        .boxed()
    }
}
