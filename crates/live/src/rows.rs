//! Rows on their way into the log.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::DataType;
use lakehead_connector::{PackedRows, Result, Row, TableSchema};
use lakehead_formats::normalize;
use lakehead_table::{Layout, Upsert, Values, latest, spark_schema};
use serde::{Deserialize, Serialize};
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

/// A table's columns at some time, as frames name them.
pub(crate) struct Shape {
    pub(crate) layout: Arc<Layout>,
    pub(crate) hashes: Hashes,
    /// The text that each of those stands for.
    pub(crate) schemas: Vec<(u64, String)>,
    /// Whether its rows follow their columns through a later rename. Those of a job do, since it
    /// began before that. Those of a handle go by the names that the table has as they are appended.
    pub(crate) follows_columns: bool,
}

/// The names of a shape's schemas.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Hashes {
    pub(crate) rows: u64,
    /// That of the keys which are deleted, in a table that has a primary key.
    pub(crate) deletes: u64,
}

/// The columns of a group, under the names that files have for them.
pub(crate) struct GroupSchema {
    pub(crate) columns: TableSchema,
    /// Whether they are those of a primary key, and the rows with those keys are deleted.
    pub(crate) deletes: bool,
}

impl Shape {
    pub(crate) fn new(layout: Arc<Layout>) -> Self {
        let (stored, key) = (layout.stored.columns().fields(), layout.key_positions());
        let spell = |columns| spark_schema::spell(&DataType::Struct(columns), &Json::Null);
        let partitions: Vec<_> = layout.stored.keys().iter().map(|key| key.name()).collect();
        let deletes = || json!({"keys": [], "columns": spell(key.iter().map(|&position| stored[position].clone()).collect()), "deletes": true});
        let schemas = [json!({"keys": partitions, "columns": spell(stored.clone())})]
            .into_iter()
            .chain(layout.has_primary_key().then(deletes));
        let schemas = Vec::from_iter(
            schemas
                .map(|json| json.to_string())
                .map(|text| (XxHash64::oneshot(0, text.as_bytes()), text)),
        );
        Self {
            hashes: Hashes {
                rows: schemas[0].0,
                deletes: schemas[schemas.len() - 1].0,
            },
            schemas,
            layout,
            follows_columns: false,
        }
    }

    pub(crate) fn schema(&self) -> &TableSchema {
        &self.layout.schema
    }
}

impl GroupSchema {
    /// The one that is stored under `hash`.
    pub(crate) fn parse(json: &[u8], hash: u64) -> Option<Self> {
        let stored: Json = serde_json::from_slice(json)
            .ok()
            .filter(|_| XxHash64::oneshot(0, json) == hash)?;
        let columns = spark_schema::read(&stored["columns"], &spark_schema::own_name).ok()?;
        let keys = stored["keys"].as_array()?.iter().filter_map(Json::as_str);
        Some(Self {
            columns: TableSchema::new(normalize(&columns))
                .partitioned_by(keys)
                .ok()?,
            deletes: stored["deletes"] == true,
        })
    }
}

/// Rows that fit `layout`, whose shape has these `hashes`, as a group for each partition and one for deletes.
pub(crate) fn pack(
    mut upserts: Vec<Upsert>,
    layout: &Layout,
    hashes: Hashes,
) -> Result<Vec<Group>> {
    let key = layout.key_positions();
    if layout.has_primary_key() {
        // Rows lose their order among groups.
        upserts = latest(upserts, &key)?;
    }
    let joined = |deletes| {
        let chosen = upserts.iter().filter(|upsert| upsert.deletes == deletes);
        match &Vec::from_iter(chosen.map(|upsert| &upsert.rows))[..] {
            [] => Ok(None),
            [only] => Ok(Some(RecordBatch::clone(only))),
            all => concat_batches(layout.schema.columns(), all.iter().copied()).map(Some),
        }
    };
    let mut groups = Vec::new();
    if let Some(batch) = joined(false)? {
        let packed = PackedRows::from_columns(&batch)?;
        let rows: Vec<_> = packed.iter().collect();
        let group = |(values, members): (Values, Vec<usize>)| {
            Group::new(hashes.rows, values, members.iter().map(|&row| rows[row]))
        };
        groups.extend(layout.partitions(&batch)?.into_iter().map(group));
    }
    if let Some(batch) = joined(true)? {
        let keys = PackedRows::from_columns(&batch.project(&key)?)?;
        groups.push(Group::new(hashes.deletes, Values::new(), keys.iter()));
    }
    Ok(groups)
}
