//! Reads a file of CSV or JSON, and infers its columns.

use std::io::BufRead;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use futures::Stream;
use lakehead_connector::{Error, ReadContext, Result};
use lakehead_store::blocking;

use crate::binding::Binding;
use crate::input::Input;
use crate::split::MAX_BATCH_BYTES;
use crate::text::{Decoder, Fault, Misfit, open};
use crate::{FileOptions, FileSchema, FileSplit, Format, csv, guard, json, narrow_schema};

/// Infers a file's columns from its first `budget` bytes of text, and the record that they end in.
pub(super) fn infer(
    input: &Input,
    format: Option<Format>,
    options: &FileOptions,
    budget: u64,
    cx: &ReadContext,
) -> Result<FileSchema> {
    let mut text = open(input, options)?;
    let head = text.fill_buf().map_err(guard::failed)?.trim_ascii_start();
    let looks_like_json = head.starts_with(b"{") || head.starts_with(b"[");
    match format == Some(Format::Json) || format.is_none() && looks_like_json {
        true => json::infer(text, options, budget, &input.file().path, cx),
        false => csv::infer(text, options, budget, &input.file().path, cx),
    }
}

pub(super) async fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let start = move || {
        let table = &split.scan.table;
        let text = open(&input, &table.options)?;
        let (binding, decoder) = match table.format {
            Format::Json => json::decoder(text, &split, &cx)?,
            _ => csv::decoder(text, &split, &cx)?,
        };
        let rows_wanted = split.scan.limit.unwrap_or(usize::MAX);
        Ok(Batches {
            split,
            input,
            binding,
            decoder,
            rows_wanted,
            cx,
        })
    };
    Ok(guard::pull(blocking(start).await?))
}

struct Batches {
    split: Arc<FileSplit>,
    input: Input,
    binding: Binding,
    decoder: Box<dyn Decoder>,
    rows_wanted: usize,
    cx: ReadContext,
}

impl Iterator for Batches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = self.decode().map_err(|fault| match fault {
            Fault::Misfit(misfit) => self.explain(&misfit),
            Fault::Other(error) => error,
        });
        batch.transpose()
    }
}

impl Batches {
    fn decode(&mut self) -> Result<Option<RecordBatch>, Fault> {
        let (mut rows, mut bytes) = (0, 0);
        while rows < self.cx.batch_size().min(self.rows_wanted)
            && bytes < MAX_BATCH_BYTES
            && let Some(size) = self.decoder.push()?
        {
            rows += 1;
            // A null takes room too, and a record may lack thousands of columns.
            bytes += size.max(self.binding.stored().len() * size_of::<u64>());
        }
        if rows == 0 {
            return Ok(None);
        }
        self.rows_wanted -= rows;
        Ok(Some(self.binding.assemble(&self.decoder.finish()?, rows)?))
    }

    /// Where the columns were inferred, the whole file is inferred now, so that it will not ask
    /// for a wider schema twice.
    fn explain(&self, misfit: &Misfit) -> Error {
        let Misfit {
            line,
            column,
            finding,
        } = misfit;
        let finding = format!("line {line}: column {column} {finding}");
        let (scan, table) = (&self.split.scan, &self.split.scan.table);
        if !table.inferred {
            let hint = match table.format {
                Format::Csv => {
                    "Fix the value, declare the column as VARCHAR, or set the option null, \
                     decimal, thousands or date_format."
                }
                _ => "Fix the value, or declare the column as VARCHAR.",
            };
            return Error::invalid(format!("{finding}. {hint}"));
        }
        let whole = match infer(
            &self.input,
            Some(table.format),
            &table.options,
            u64::MAX,
            &self.cx,
        ) {
            Ok(whole) => whole,
            Err(error) => return error,
        };
        let wider = scan.widen(table.schema.clone(), &whole);
        match wider == table.schema {
            true => narrow_schema(wider.with_column(column, DataType::Utf8View), &finding),
            false => narrow_schema(wider, &finding),
        }
    }
}
