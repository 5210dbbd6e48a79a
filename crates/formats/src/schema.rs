//! What a data file says about its columns.

use arrow::datatypes::{DataType, FieldRef, Fields};
use lakehead_connector::TableSchema;

use crate::Format;
use crate::fixes::Fixes;
use crate::types::{counterpart, counterparts, normalize, widen};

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
    /// That of a file with these columns, of which nothing else is known.
    pub fn new(format: Format, columns: Fields) -> Self {
        Self {
            format,
            columns,
            rows: 0,
            text_bytes: 0,
            fixes: Fixes::default(),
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

    /// A column of this file that would lose something if its rows were written again in the columns of `table`.
    pub fn lost_in(&self, table: &TableSchema) -> Option<&str> {
        let known = table.columns().fields();
        let is_lost = |(column, index): &(&FieldRef, Option<usize>)| {
            index
                .map(|index| &known[index])
                .is_none_or(|kept| match table.is_key(kept.name()) {
                    true => is_finer(column.data_type(), kept.data_type()),
                    false => {
                        widen(kept.data_type(), column.data_type(), false).is_none_or(|wider| {
                            wider != *kept.data_type()
                                && !(wider.is_string() && kept.data_type().is_string())
                        })
                    }
                })
        };
        let mut columns = self.columns.iter().zip(counterparts(&self.columns, known));
        columns
            .find(is_lost)
            .map(|(column, _)| column.name().as_str())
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

/// Whether a file's column tells more than the partition column that has its name, and hides it.
pub(crate) fn is_finer(hidden: &DataType, shown: &DataType) -> bool {
    match hidden {
        DataType::Timestamp(..) => !matches!(shown, DataType::Timestamp(..)),
        DataType::Date32 => !shown.is_temporal(),
        _ => hidden.is_numeric() && !hidden.is_integer() && shown.is_integer(),
    }
}
