//! The one factory that reads a share of a file, in whichever format it is.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use lakehead_connector::{
    Counter, DataFormat, DataReader, Error, PackedRows, ROW_ID, ReadContext, Reader, ReaderFactory,
    Result,
};

use super::text;
use crate::binding::Binding;
use crate::input::Input;
use crate::{FileSchema, FileSplit, Format, Naming, avro, guard, orc, parquet};

impl ReaderFactory for FileSplit {
    fn open(self: Arc<Self>, preferred: DataFormat, cx: &ReadContext) -> Reader {
        let schema = Arc::clone(&self.scan.columns);
        let packs = preferred == DataFormat::PackedRow
            && self.file.format == Some(Format::Orc)
            && PackedRows::can_hold(&schema);
        let path = self.file.path.clone();
        let batches = stream::once(self.start(cx.clone())).try_flatten();
        let columns: Reader = Reader::Columnar(guard::stream(path, batches).boxed());
        match packs {
            true => Reader::PackedRow(columns.into_packed_rows(schema)),
            false => columns,
        }
    }

    fn is_remote(&self) -> bool {
        self.counted.is_none() && lakehead_store::is_url(&self.file.path)
    }

    fn file(&self) -> Option<&str> {
        Some(self.path()).filter(|path| !path.is_empty())
    }

    fn size(&self) -> Option<u64> {
        let end = self.range.end.min(self.file.stamp.size);
        Some(end.saturating_sub(self.range.start))
    }
}

impl FileSplit {
    async fn start(self: Arc<Self>, cx: ReadContext) -> Result<DataReader<RecordBatch>> {
        // The hints may have tightened since its partition was chosen.
        let keys = |column: &str| self.key_statistics(column);
        if !self.keys.is_empty()
            && !cx
                .hints()
                .predicates()
                .iter()
                .all(|predicate| predicate.may_match(&keys))
        {
            cx.metrics()
                .add(Counter::FilesSkipped, usize::from(self.range.start == 0));
            return Ok(stream::empty().boxed());
        }
        if let Some(rows) = self.counted {
            let binding = Arc::new(Binding::new(
                &self,
                &FileSchema::new(Format::Parquet, Default::default()),
                false,
                &cx,
            )?);
            return Ok(stream::iter(binding.count(rows, self.scan.batch_size(&cx))).boxed());
        }
        let input = Input::open(&self.file, &self.scan.table.options.access, &cx).await?;
        let expected = self.scan.table.format;
        let format = input
            .format()
            .await?
            .or(expected.is_text().then_some(expected));
        let Some(format) = format.filter(|format| format.mixes_with(expected)) else {
            let name = self.file.path.rsplit('/').next().unwrap_or_default();
            if format.is_some() || Naming::is_part(name) {
                return Err(Error::invalid(format!(
                    "it is not {expected}, as the table's other files are. Move it away, or choose files with a glob."
                )));
            }
            cx.warn(format!(
                "skipped {}, which is not {expected}",
                self.file.path
            ));
            return Ok(stream::empty().boxed());
        };
        cx.metrics()
            .add(Counter::FilesRead, usize::from(self.range.start == 0));
        Ok(match format {
            other
                if other != Format::Parquet
                    && self.scan.columns.fields().find(ROW_ID).is_some() =>
            {
                return Err(Error::unsupported(format!(
                    "it is {other}, and only rows in Parquet can be changed."
                ))
                .with_hint(
                    "Copy the table to Parquet, or replace its partitions with INSERT OVERWRITE.",
                ));
            }
            Format::Parquet => parquet::read(self, input, cx).boxed(),
            Format::Orc => orc::read(self, input, cx).boxed(),
            Format::Avro => avro::read(self, input, cx).boxed(),
            Format::Csv | Format::Json => text::read(self, input, cx).await?.boxed(),
        })
    }
}
