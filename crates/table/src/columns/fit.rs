//! Rows on their way into a table are made what the table will give back, or are refused.

use std::cell::LazyCell;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray, new_null_array,
};
use arrow::compute::nullif;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Fields, SchemaRef};
use lakehead_connector::{Cast, Error, FieldIndex, Result, assign, find_field};
use lakehead_formats::conform;

use super::twins;
use crate::{Layout, Placement};

impl Layout {
    /// `rows` in the table's columns, which they match by name. One that they lack is null.
    pub fn fit(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        if matches!(self.placement, Placement::Staged { .. }) {
            return Ok(rows.clone());
        }
        let columns = self.schema.columns().fields();
        let (rows, index) = (
            twins::rows_apart(rows, columns)?,
            LazyCell::new(|| FieldIndex::new(columns)),
        );
        let mut fitted: Vec<Option<ArrayRef>> = vec![None; columns.len()];
        for (position, (given, values)) in rows
            .schema_ref()
            .fields()
            .iter()
            .zip(rows.columns())
            .enumerate()
        {
            let in_place = columns
                .get(position)
                .filter(|column| column.name() == given.name());
            // A column that the layout lacks has held only nulls.
            let Some((position, column)) = in_place
                .map(|column| (position, column))
                .or_else(|| index.find(given.name()))
            else {
                continue;
            };
            if fitted[position]
                .replace(self.fit_column(values, column)?)
                .is_some()
            {
                return Err(Error::invalid(format!(
                    "the rows have the column {} twice.",
                    column.name()
                ))
                .with_hint("Rename one."));
            }
        }
        let or_null = |(values, column): (Option<ArrayRef>, &FieldRef)| {
            values.unwrap_or_else(|| new_null_array(column.data_type(), rows.num_rows()))
        };
        let values = fitted.into_iter().zip(columns).map(or_null).collect();
        Ok(RecordBatch::try_new(
            Arc::clone(self.schema.columns()),
            values,
        )?)
    }

    /// The primary keys of `rows` in the table's columns, with nulls in all the others.
    pub fn fit_keys(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let position = |name: &String| {
            let lacking = || {
                Error::invalid(format!(
                    "the rows to delete lack the column {name}, which is in the primary key."
                ))
                .with_hint(format!(
                    "Give each its {}.",
                    self.rules.primary_key.join(" and ")
                ))
            };
            find_field(rows.schema_ref().fields(), name)
                .map(|(position, _)| position)
                .ok_or_else(lacking)
        };
        let positions: Vec<_> = self
            .rules
            .primary_key
            .iter()
            .map(position)
            .collect::<Result<_>>()?;
        self.fit(&rows.project(&positions)?)
    }

    fn fit_column(&self, values: &ArrayRef, column: &FieldRef) -> Result<ArrayRef> {
        let values = conform(&assign(values, column)?, column.data_type())?;
        match column.data_type() {
            &DataType::Decimal128(digits, _) => {
                let fits = values
                    .as_primitive::<Decimal128Type>()
                    .validate_decimal_precision(digits);
                fits.map_err(|error| {
                    Error::from(error).at(format_args!("column {}", column.name()))
                })?;
                Ok(values)
            }
            // Readers of folders and of Delta take an empty partition value for null.
            DataType::Utf8View
                if self.partitioning.is_none() && self.schema.is_key(column.name()) =>
            {
                Ok(nullif(
                    &values,
                    &BooleanArray::from_unary(values.as_string_view(), str::is_empty),
                )?)
            }
            _ => Ok(values),
        }
    }
}

/// A table's rows in `columns`, which are wider than their own. A value that would change is an error.
pub fn converted(rows: &RecordBatch, columns: &SchemaRef) -> Result<RecordBatch> {
    if rows.schema_ref() == columns {
        return Ok(rows.clone());
    }
    let own = FieldIndex::new(rows.schema_ref().fields());
    let convert = |column: &FieldRef| match own.find(column.name()) {
        Some((position, _)) => Widening
            .apply(rows.column(position), column.data_type())
            .map_err(|error| error.at(format_args!("column {}", column.name()))),
        None => Ok(new_null_array(column.data_type(), rows.num_rows())),
    };
    let values = columns
        .fields()
        .iter()
        .map(convert)
        .collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(Arc::clone(columns), values)?)
}

struct Widening;

impl Cast for Widening {
    fn leaf(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match values.data_type().is_string()
            && !to.is_string()
            && values.null_count() < values.len()
        {
            true => Err(Error::invalid("its lists hold text")),
            false => conform(values, to),
        }
    }

    fn sources(&self, given: &StructArray, wanted: &Fields) -> Result<Vec<Option<usize>>> {
        let own = FieldIndex::new(given.fields());
        Ok(wanted
            .iter()
            .map(|field| Some(own.find(field.name())?.0))
            .collect())
    }
}
