//! `COPY … TO 'out.parquet'`: one file, whose name says its format.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use async_stream::try_stream;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use lakehead_connector::{DataReader, Error, Export, ReadContext, Result, TableDefinition};
use lakehead_formats::{FileEncoder, FileOptions, Format, Naming};
use lakehead_store::{Glob, Kind, Store, absolute, if_found};

pub(crate) struct OneFile {
    path: String,
    store: Arc<dyn Store>,
    format: Format,
    options: FileOptions,
}

impl OneFile {
    /// `None` if the location is a folder, or has no format's extension.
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
        let (Naming::Says(format), None) = (Naming::of(&name), Glob::split(&table.location)) else {
            return Ok(None);
        };
        let (plain, mut options) = (Naming::uncompressed(&name), table.options.clone());
        let implied = [
            (
                "delimiter",
                plain
                    .ends_with(".tsv")
                    .then_some("tab")
                    .or(plain.ends_with(".psv").then_some("|")),
            ),
            (
                "compression",
                Some(&name[plain.len()..])
                    .filter(|codec| !codec.is_empty())
                    .map(|codec| match codec {
                        ".gz" => "gzip",
                        ".zst" => "zstd",
                        other => &other[1..],
                    }),
            ),
        ];
        for (option, value) in implied {
            if let (None, Some(value)) = (options.get(option), value) {
                options.set(option, value);
            }
        }
        let (path, options) = (absolute(&table.location)?, FileOptions::new(&options)?);
        let store = options.access.store(&path, cx)?;
        if if_found(store.kind(&path).await)? == Some(Kind::Folder) {
            return Ok(None);
        }
        match chosen.filter(|chosen| *chosen != format) {
            Some(chosen) => Err(Error::invalid(format!(
                "{} is named as {format}, and would hold {chosen}.",
                table.location
            ))
            .with_hint("Give it that format's extension.")),
            None => Ok(Some(Self {
                path,
                store,
                format,
                options,
            })),
        }
    }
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
