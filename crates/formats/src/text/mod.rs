//! What CSV and JSON share: their columns are inferred, and may prove too narrow.

mod column;
mod decode;
mod inflate;
mod notation;
mod quick;
mod scalar;

use std::io::BufRead;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::DataType;
use futures::Stream;
use lakehead_connector::{Error, ReadContext, Result, same_name};
use lakehead_store::blocking;

pub(crate) use self::column::{TextColumn, Typing, misfit};
pub(crate) use self::decode::{Text, not_utf8, transcoded};
pub(crate) use self::inflate::decompressed;
pub(crate) use self::notation::Notation;
pub use self::scalar::widen_key;
pub(crate) use self::scalar::{Fits, Spelling, is_number};
use crate::binding::Binding;
use crate::input::Input;
use crate::split::{MAX_BATCH_BYTES, narrow_schema};
use crate::{FileOptions, FileSchema, FileSplit, Format, csv, guard, json};

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The longest record. A quote or a bracket that never closes must not take all memory.
pub(crate) const MAX_RECORD_BYTES: usize = 256 << 20;

/// Why a record could not be decoded.
pub(crate) enum Fault {
    /// The text is sound, and the table's columns cannot hold it.
    Misfit(Misfit),
    /// Anything else.
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(crate) struct Misfit {
    line: u64,
    /// The table's column, or the name of one that it lacks.
    column: String,
    /// What the column holds, and why that does not fit.
    finding: String,
}

impl Fault {
    pub(crate) fn misfit(line: u64, finding: String) -> Self {
        Self::Misfit(Misfit {
            line,
            column: String::new(),
            finding,
        })
    }

    /// What is wrong with a record whose place is said elsewhere.
    pub(crate) fn into_reason(self) -> String {
        let message = match self {
            Self::Misfit(Misfit {
                column, finding, ..
            }) => return format!("column {column} {finding}."),
            Self::Other(error) => error.to_string(),
        };
        match message
            .strip_prefix("line ")
            .map(|it| it.trim_start_matches(|it: char| it.is_ascii_digit()))
        {
            Some(rest) => rest
                .strip_prefix(": ")
                .map_or_else(|| format!("it{rest}"), str::to_owned),
            None => message,
        }
    }

    pub(crate) fn is_in(&self, column: &str) -> bool {
        matches!(self, Self::Misfit(misfit) if same_name(&misfit.column, column))
    }

    /// Says in which column a misfit lies. The outermost name is given last, and stays.
    pub(crate) fn within(mut self, column: &str) -> Self {
        if let Self::Misfit(misfit) = &mut self {
            column.clone_into(&mut misfit.column);
        }
        self
    }
}

/// Turns the records of one file into the stored columns of a [`Binding`].
pub(crate) trait Decoder: Send {
    /// Takes in the next record, and returns its size. `None` is the end of the file.
    fn push(&mut self) -> Result<Option<usize>, Fault>;

    /// The columns of the records since the last call.
    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault>;
}

/// Infers a file's columns from its first `budget` bytes of text, and the record that they end in.
pub(crate) fn infer(
    input: &Input,
    format: Option<Format>,
    options: &FileOptions,
    budget: u64,
    cx: &ReadContext,
) -> Result<FileSchema> {
    let mut text = decode::open(input, options)?;
    let head = text.fill_buf().map_err(guard::failed)?.trim_ascii_start();
    let looks_like_json = head.starts_with(b"{") || head.starts_with(b"[");
    match format == Some(Format::Json) || format.is_none() && looks_like_json {
        true => json::infer(text, options, budget, &input.file().path, cx),
        false => csv::infer(text, options, budget, &input.file().path, cx),
    }
}

pub(crate) async fn read(
    split: Arc<FileSplit>,
    input: Input,
    cx: ReadContext,
) -> Result<impl Stream<Item = Result<RecordBatch>>> {
    let start = move || {
        let table = &split.scan.table;
        let text = decode::open(&input, &table.options)?;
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
            let cure = match table.format {
                Format::Csv => {
                    "Mend the value, declare the column as VARCHAR, or set the option null, \
                     decimal, thousands or date_format."
                }
                _ => "Mend the value, or declare the column as VARCHAR.",
            };
            return Error::invalid(format!("{finding}. {cure}"));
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
