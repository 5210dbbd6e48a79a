//! A data file, and what it says about its columns.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use arrow::datatypes::{DataType, FieldRef, Fields};
use lakehead_connector::{ReadContext, Result, TableSchema, Value};
use lakehead_store::{Stamp, blocking};
use serde::{Deserialize, Serialize};

use crate::fixes::Fixes;
use crate::input::Input;
use crate::types::{counterpart, counterparts, normalize, widen};
use crate::{FileOptions, Format, csv, guard, orc, parquet, text};

/// A file of a table, as a listing found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataFile {
    /// Its absolute path.
    pub path: String,
    /// Its size and version.
    pub stamp: Stamp,
    /// Its format, or `None` if only its content can tell.
    pub format: Option<Format>,
    /// Where it lies until a commit moves it to `path`, if one is about to.
    pub staged: Option<String>,
}

impl DataFile {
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
                Some(Format::Orc) => blocking(move || orc::schema(&input)).await,
                format => {
                    let (format, options, cx) =
                        (format.or(text_format), options.clone(), cx.clone());
                    blocking(move || text::infer(&input, format, &options, text_bytes, &cx)).await
                }
            }
        };
        guard::future(&self.path, read).await
    }

    /// The binary format that the file's name or its first bytes show.
    pub async fn sniff(&self, options: &FileOptions, cx: &ReadContext) -> Result<Option<Format>> {
        Input::open(self, &options.access, cx).await?.format().await
    }

    /// The least and the greatest value of each column of a Parquet file whose footer tells them.
    pub async fn bounds(
        &self,
        options: &FileOptions,
        cx: &ReadContext,
    ) -> Result<BTreeMap<String, RangeInclusive<Value>>> {
        let read = async { parquet::bounds(&Input::open(self, &options.access, cx).await?).await };
        guard::future(&self.path, read).await
    }
}

/// What one file showed of itself.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileSchema {
    /// Its format.
    pub format: Format,
    /// Its columns, in the types that a table would give them.
    pub columns: Fields,
    /// Its rows. For text, those in the sample.
    pub rows: u64,
    /// The bytes of text that were read, after decompression.
    pub text_bytes: u64,
    pub(crate) fixes: Fixes,
}

impl FileSchema {
    pub(crate) fn new(format: Format, columns: Fields) -> Self {
        Self {
            format,
            columns,
            rows: 0,
            text_bytes: 0,
            fixes: Fixes::default(),
        }
    }

    /// Refuses a CSV file whose first line names none of the `known` columns. It is most likely a
    /// row, which would be lost as a header.
    pub fn check_header(&self, known: &Fields, options: &FileOptions) -> Result<()> {
        match self.format {
            Format::Csv => csv::check_names(&self.columns, known, options),
            _ => Ok(()),
        }
    }

    /// About how many rows there are in `bytes` of files like this one, which has `size` bytes.
    pub fn rows_in(&self, bytes: u64, size: u64) -> u64 {
        let seen = if self.format.is_text() {
            self.text_bytes.min(size)
        } else {
            size
        };
        (self.rows as f64 * bytes as f64 / seen.max(1) as f64) as u64
    }

    /// A column that this file and `columns` both have, in types that clash.
    pub fn clash<'a>(&self, columns: &'a Fields) -> Option<(&'a FieldRef, &DataType)> {
        let normalized = normalize(columns);
        columns.iter().zip(&normalized).find_map(|(column, plain)| {
            let stored =
                self.columns[counterpart(column.name(), columns, &self.columns)?].data_type();
            widen(stored, plain.data_type(), self.format.is_text())
                .is_none()
                .then_some((column, stored))
        })
    }

    /// `table`, widened to hold those of this file's columns that are `wanted`. A column whose
    /// types clash stays as it is: that is an error only for a query that reads it.
    pub fn widen(&self, mut table: TableSchema, wanted: impl Fn(&str) -> bool) -> TableSchema {
        let known = table.columns().fields().clone();
        let mut added = Vec::new();
        for (column, index) in self.columns.iter().zip(counterparts(&self.columns, &known)) {
            let Some(index) = index else {
                added.extend(wanted(column.name()).then(|| FieldRef::clone(column)));
                continue;
            };
            let (name, current) = (known[index].name(), known[index].data_type());
            if current == column.data_type() || table.is_key(name) || !wanted(name) {
                continue;
            }
            table = match widen(current, column.data_type(), self.format.is_text()) {
                Some(DataType::Utf8) => table.with_column(name, DataType::Utf8View),
                Some(wider) if wider != *current => table.with_column(name, wider),
                _ => table,
            };
        }
        added.iter().fold(table, |table, new| {
            table.with_column(new.name(), new.data_type().clone())
        })
    }
}
