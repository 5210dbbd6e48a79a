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
    pub(crate) fn new(format: Format, columns: Fields) -> Self {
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
