//! Rows on their way into the log. They are made what history will give back, or refused.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::compute::{concat_batches, nullif};
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Fields};
use arrow::row::{RowConverter, SortField};
use lakehead_connector::{Error, PackedRows, Result, Row, TableSchema, assign, find_field};
use lakehead_delta::{
    columns_from_json, columns_to_json, partition_of, retyped, storable, widened,
};
use lakehead_formats::conform;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::fresh::Values;
use crate::log::Group;
use crate::twins;

/// What can be appended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Data {
    /// Batches, whose columns match the table's by name. One that is missing is null, and one
    /// that is new is added to the table.
    Columns(Vec<RecordBatch>),
    /// Rows with values for the table's columns, in order. Those that a row ends before are null, so
    /// it stays right when a column is added.
    Rows(Vec<Row>),
}

impl From<RecordBatch> for Data {
    fn from(batch: RecordBatch) -> Self {
        Self::Columns(vec![batch])
    }
}

impl From<Vec<RecordBatch>> for Data {
    fn from(batches: Vec<RecordBatch>) -> Self {
        Self::Columns(batches)
    }
}

impl From<Vec<Row>> for Data {
    fn from(rows: Vec<Row>) -> Self {
        Self::Rows(rows)
    }
}

/// A table's columns and keys at some time, as a frame names them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) schema: TableSchema,
    pub(crate) hash: u64,
    pub(crate) json: String,
}

impl Shape {
    pub(crate) fn new(schema: TableSchema) -> Arc<Self> {
        let keys: Vec<_> = schema.keys().iter().map(|it| it.name()).collect();
        let columns = columns_to_json(schema.columns().fields());
        let json = format!(
            r#"{{"keys":{},"columns":{columns}}}"#,
            serde_json::json!(keys)
        );
        Arc::new(Self {
            hash: XxHash64::oneshot(0, json.as_bytes()),
            json,
            schema,
        })
    }

    /// The schema that is stored under `hash`.
    pub(crate) fn parse(json: &[u8], hash: u64) -> Option<TableSchema> {
        let stored: serde_json::Value = serde_json::from_slice(json).ok()?;
        let columns = columns_from_json(stored["columns"].to_string().as_bytes()).ok()?;
        let keys = stored["keys"]
            .as_array()?
            .iter()
            .filter_map(|it| it.as_str());
        TableSchema::new(columns)
            .partitioned_by(keys)
            .ok()
            .filter(|_| XxHash64::oneshot(0, json) == hash)
    }

    /// This shape, or a wider one if `given` has columns or fields that it lacks.
    pub(crate) fn holding(self: &Arc<Self>, given: &Fields) -> Result<Arc<Self>> {
        let known = self.schema.columns().fields();
        let given = twins::apart(given, known);
        let may_add = |it: &&FieldRef| match find_field(known, it.name()) {
            Some((_, column)) => it.data_type().is_nested() && column.data_type() != it.data_type(),
            None => true,
        };
        let candidates: Fields = given.iter().filter(may_add).cloned().collect();
        if candidates.is_empty() {
            return Ok(Arc::clone(self));
        }
        Ok(match widened(known, &storable(&candidates)?) {
            same if same == *known => Arc::clone(self),
            wider => Self::new(
                TableSchema::new(wider)
                    .partitioned_by(self.schema.keys().iter().map(|it| it.name()))?,
            ),
        })
    }

    /// This shape, with the wider types that `given` has for its columns.
    pub(crate) fn retyped(self: &Arc<Self>, given: &Fields) -> Result<Arc<Self>> {
        let known = self.schema.columns().fields();
        let given = twins::apart(given, known);
        let given: Fields = given
            .iter()
            .filter(|column| find_field(self.schema.keys(), column.name()).is_none())
            .cloned()
            .collect();
        Ok(match retyped(known, &storable(&given)?) {
            same if same == *known => Arc::clone(self),
            wider => Self::new(
                TableSchema::new(wider)
                    .partitioned_by(self.schema.keys().iter().map(|key| key.name()))?,
            ),
        })
    }

    /// A batch with these columns, holding exactly what history will give back.
    pub(crate) fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.schema.columns();
        let batch = &twins::rows_apart(batch, columns.fields())?;
        let mut fitted: Vec<Option<ArrayRef>> = vec![None; columns.fields().len()];
        for (index, (given, values)) in batch
            .schema_ref()
            .fields()
            .iter()
            .zip(batch.columns())
            .enumerate()
        {
            let in_place = columns
                .fields()
                .get(index)
                .filter(|column| column.name() == given.name());
            // A column that the shape was not widened for has held only nulls.
            let Some((position, column)) = in_place
                .map(|column| (index, column))
                .or_else(|| find_field(columns.fields(), given.name()))
            else {
                continue;
            };
            if fitted[position]
                .replace(self.settle(values, column)?)
                .is_some()
            {
                return Err(Error::invalid(format!(
                    "the rows have the column {} twice. Rename one.",
                    column.name()
                )));
            }
        }
        let or_null = |(values, column): (Option<ArrayRef>, &FieldRef)| {
            values.unwrap_or_else(|| new_null_array(column.data_type(), batch.num_rows()))
        };
        Ok(RecordBatch::try_new(
            Arc::clone(columns),
            fitted
                .into_iter()
                .zip(columns.fields())
                .map(or_null)
                .collect(),
        )?)
    }

    fn settle(&self, values: &ArrayRef, column: &FieldRef) -> Result<ArrayRef> {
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
            // Delta reads an empty key as null.
            DataType::Utf8View if self.schema.is_key(column.name()) => Ok(nullif(
                &values,
                &BooleanArray::from_unary(values.as_string_view(), str::is_empty),
            )?),
            _ => Ok(values),
        }
    }

    /// Fitted batches as a group for each partition. A key that the table at `root` could not
    /// tier is refused.
    pub(crate) fn pack(&self, batches: &[RecordBatch], root: &str) -> Result<Vec<Group>> {
        let batch = &match batches {
            [only] => only.clone(),
            _ => concat_batches(self.schema.columns(), batches)?,
        };
        let packed = PackedRows::from_columns(batch)?;
        let rows: Vec<_> = packed.iter().collect();
        let group = |(values, members): (Values, Vec<usize>)| {
            Group::new(self.hash, values, members.iter().map(|&it| rows[it]))
        };
        Ok(self
            .partitions(batch, root)?
            .into_iter()
            .map(group)
            .collect())
    }

    /// The partitions of a fitted batch, each with its rows.
    pub(crate) fn partitions(
        &self,
        batch: &RecordBatch,
        root: &str,
    ) -> Result<Vec<(Values, Vec<usize>)>> {
        let keys = self
            .schema
            .keys()
            .iter()
            .filter_map(|it| batch.column_by_name(it.name()).cloned());
        let keys: Vec<_> = keys.collect();
        let spell = |members: Vec<usize>| {
            Ok((
                partition_of(root, &self.schema, &keys, members[0])?,
                members,
            ))
        };
        partition(&keys, batch.num_rows())?
            .into_iter()
            .map(spell)
            .collect()
    }
}

/// The rows that share each value of `keys`, in the order of their first.
fn partition(keys: &[ArrayRef], rows: usize) -> Result<Vec<Vec<usize>>> {
    if keys.is_empty() {
        return Ok((rows > 0)
            .then(|| (0..rows).collect())
            .into_iter()
            .collect());
    }
    let fields = keys.iter().map(|it| SortField::new(it.data_type().clone()));
    let encoded = RowConverter::new(fields.collect())?.convert_columns(keys)?;
    let (mut positions, mut members) = (HashMap::new(), Vec::<Vec<usize>>::new());
    for (row, key) in encoded.iter().enumerate() {
        let position = *positions.entry(key).or_insert(members.len());
        members.resize_with(members.len().max(position + 1), Vec::new);
        members[position].push(row);
    }
    Ok(members)
}

/// About how many bytes a batch takes in the log.
pub(crate) fn packed_size(batch: &RecordBatch) -> usize {
    let variable = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(texts) => texts
            .lengths()
            .map(|it| (it as usize).next_multiple_of(8))
            .sum(),
        None if column.data_type().is_primitive() => 0,
        None => column.to_data().get_slice_memory_size().unwrap_or(0),
    };
    batch.num_rows() * (12 + 8 * batch.num_columns())
        + batch.columns().iter().map(variable).sum::<usize>()
}
