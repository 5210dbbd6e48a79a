//! Rows on their way into the log.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use lakehead_connector::{PackedRows, Result, Row, TableSchema};
use lakehead_formats::normalize;
use lakehead_table::{Layout, Values, spark_schema};
use serde_json::{Value as Json, json};
use twox_hash::XxHash64;

use crate::log::Group;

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

/// A table's columns at some time, as a frame names them.
pub(crate) struct Shape {
    pub(crate) layout: Arc<Layout>,
    pub(crate) hash: u64,
    pub(crate) json: String,
}

impl Shape {
    pub(crate) fn new(layout: Arc<Layout>) -> Arc<Self> {
        let keys: Vec<_> = layout.schema.keys().iter().map(|key| key.name()).collect();
        let columns = spark_schema::spell(
            &DataType::Struct(layout.schema.columns().fields().clone()),
            &Json::Null,
        );
        let json = json!({"keys": keys, "columns": columns}).to_string();
        Arc::new(Self {
            hash: XxHash64::oneshot(0, json.as_bytes()),
            json,
            layout,
        })
    }

    /// The schema that is stored under `hash`.
    pub(crate) fn parse(json: &[u8], hash: u64) -> Option<TableSchema> {
        let stored: Json = serde_json::from_slice(json)
            .ok()
            .filter(|_| XxHash64::oneshot(0, json) == hash)?;
        let columns = spark_schema::read(&stored["columns"], &spark_schema::own_name).ok()?;
        let keys = stored["keys"].as_array()?.iter().filter_map(Json::as_str);
        TableSchema::new(normalize(&columns))
            .partitioned_by(keys)
            .ok()
    }

    pub(crate) fn schema(&self) -> &TableSchema {
        &self.layout.schema
    }
}

/// Batches that fit `layout`, whose shape has this `hash`, as a group for each partition.
pub(crate) fn pack(batches: &[RecordBatch], layout: &Layout, hash: u64) -> Result<Vec<Group>> {
    let batch = &match batches {
        [only] => only.clone(),
        _ => concat_batches(layout.schema.columns(), batches)?,
    };
    let packed = PackedRows::from_columns(batch)?;
    let rows: Vec<_> = packed.iter().collect();
    let group = |(values, members): (Values, Vec<usize>)| {
        Group::new(hash, values, members.iter().map(|&row| rows[row]))
    };
    Ok(partitions(batch, layout)?.into_iter().map(group).collect())
}

/// The partitions of a batch that fits `layout`, each with its rows. One that could not be tiered is refused.
pub(crate) fn partitions(
    batch: &RecordBatch,
    layout: &Layout,
) -> Result<Vec<(Values, Vec<usize>)>> {
    let keys: Vec<_> = layout
        .schema
        .keys()
        .iter()
        .filter_map(|key| batch.column_by_name(key.name()).cloned())
        .collect();
    let spell = |members: Vec<usize>| Ok((layout.partition_of(&keys, members[0])?, members));
    partition(&keys, batch.num_rows())?
        .into_iter()
        .map(spell)
        .collect()
}

/// The rows that share each value of `keys`, in the order of their first.
fn partition(keys: &[ArrayRef], rows: usize) -> Result<Vec<Vec<usize>>> {
    if keys.is_empty() {
        return Ok((rows > 0)
            .then(|| (0..rows).collect())
            .into_iter()
            .collect());
    }
    let fields = keys
        .iter()
        .map(|key| SortField::new(key.data_type().clone()));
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
            .map(|length| (length as usize).next_multiple_of(8))
            .sum(),
        None if column.data_type().is_primitive() => 0,
        None => column.to_data().get_slice_memory_size().unwrap_or(0),
    };
    batch.num_rows() * (12 + 8 * batch.num_columns())
        + batch.columns().iter().map(variable).sum::<usize>()
}
