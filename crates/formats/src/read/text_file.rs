//! One file of CSV or JSON: its inferred columns, and its records as batches.

use std::io::BufRead;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use lakehead_connector::{Error, ReadContext, Result};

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

pub(super) struct TextScan {
    pub(super) split: Arc<FileSplit>,
    pub(super) input: Input,
    pub(super) binding: Binding,
    pub(super) cx: ReadContext,
}

impl TextScan {
    /// Up to `rows_wanted` of the decoder's next records, and about how many bytes they take.
    pub(super) fn batch(
        &self,
        decoder: &mut dyn Decoder,
        rows_wanted: usize,
    ) -> Result<Option<(RecordBatch, usize)>, Fault> {
        let (mut rows, mut bytes) = (0, 0);
        let most_rows = self.cx.batch_size().min(rows_wanted);
        while rows < most_rows
            && bytes < MAX_BATCH_BYTES
            && let Some((count, size)) = decoder.push(most_rows - rows)?
        {
            rows += count;
            // A null takes room too, and a record may lack thousands of columns.
            bytes += size.max(count * self.binding.stored().len() * size_of::<u64>());
        }
        if rows == 0 {
            return Ok(None);
        }
        Ok(Some((
            self.binding.assemble(&decoder.finish()?, rows)?,
            bytes,
        )))
    }

    /// Where the columns were inferred, the whole file is inferred now, so that it will not ask
    /// for a wider schema twice. That blocks.
    pub(super) fn explain(&self, fault: Fault) -> Error {
        let Misfit {
            line,
            column,
            finding,
        } = match fault {
            Fault::Misfit(misfit) => misfit,
            Fault::Other(error) => return error,
        };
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
            true => narrow_schema(wider.with_column(&column, DataType::Utf8View), &finding),
            false => narrow_schema(wider, &finding),
        }
    }
}
