//! A driver plans splits, and tasks read them.

use std::sync::Arc;
use std::time::SystemTime;

use arrow::array::{Array, RecordBatch};
use arrow::datatypes::SchemaRef;
use arrow::util::display::array_value_to_string;
use futures::{StreamExt, TryStreamExt, future, stream};
use lakehead::connector::{
    BAD_REASON, BAD_RECORD, Condition, DataFormat, DataReader, ReadContext, Splits, Table,
    TableSchema,
};
use lakehead::{Error, Result, Session};
use lakehead_planner::{Query, Split, SplitReader};
use pyo3::prelude::*;

use crate::capsule::import_schema;
use crate::rows::Rows;
use crate::schema::{Schema, conformed, names, positions};

/// The schema that splits were planned in, and each split's bytes and size.
pub(crate) type Planned = (Schema, Vec<(Vec<u8>, Option<u64>)>);

/// What a read must give. The driver and each task are told the same.
#[derive(FromPyObject)]
pub(crate) struct Selection {
    /// The columns, in the engine's types.
    #[pyo3(from_py_with = columns)]
    output: SchemaRef,
    /// In SQL.
    condition: Option<String>,
    /// What its clock reads.
    now: SystemTime,
}

fn columns(schema: &Bound<'_, PyAny>) -> PyResult<SchemaRef> {
    Ok(import_schema(schema)?)
}

impl Selection {
    pub(super) fn query(&self, session: &Session, columns: &SchemaRef) -> Result<Query> {
        let mut query = Query::new(positions(columns.fields(), names(&self.output))?);
        if let Some(text) = &self.condition {
            let condition = session.condition(text, columns, self.now);
            query.conditions = conjuncts(condition.map_err(|error| error.at("the option where"))?);
        }
        Ok(query)
    }
}

fn conjuncts(condition: Condition) -> Vec<Condition> {
    match condition {
        Condition::And(parts) => parts.into_iter().flat_map(conjuncts).collect(),
        other => vec![other],
    }
}

pub(crate) async fn plan(
    session: &Session,
    table: &Table,
    selection: &Selection,
) -> Result<Planned> {
    let query = selection.query(session, table.schema().columns())?;
    gather(
        table.schema().clone(),
        table.splits(&query, session.context())?,
    )
    .await
}

pub(super) async fn gather(schema: TableSchema, splits: Splits<Split>) -> Result<Planned> {
    let portable =
        splits.and_then(|split| future::ready(split.to_bytes().map(|bytes| (bytes, split.size()))));
    Ok((Schema(schema), portable.try_collect().await?))
}

/// A task has one core, so it reads its splits in turn, unless they mostly wait for a network.
pub(crate) fn read(
    session: &Session,
    cx: &ReadContext,
    schema: &TableSchema,
    selection: &Selection,
    splits: &[Vec<u8>],
    metadata: Option<usize>,
) -> Result<Rows> {
    let (cx, columns) = (cx.clone(), Arc::clone(schema.columns()));
    let splits: Vec<_> = splits
        .iter()
        .map(|split| session.connectors().split(split))
        .collect::<Result<_>>()?;
    let (query, is_remote) = (
        selection.query(session, &columns)?,
        splits.iter().any(Split::is_remote),
    );
    let readers: Vec<DataReader<RecordBatch>> = match metadata {
        None => {
            let reader = SplitReader::filtering(schema, &query)?;
            splits
                .iter()
                .map(|split| reader.read(split, DataFormat::Columnar, &cx))
                .collect()
        }
        Some(metadata) => {
            let open = |split: &Split| {
                let (wanted, condition) = (
                    query.columns.clone(),
                    Condition::And(query.conditions.clone()),
                );
                let select = move |batch: RecordBatch| {
                    check_records(&batch, metadata)?;
                    Ok(condition.filter(&batch)?.project(&wanted)?)
                };
                let batches = split
                    .open(DataFormat::Columnar, &cx)
                    .into_columns(Arc::clone(&columns));
                batches
                    .and_then(move |batch| future::ready(select(batch)))
                    .boxed()
            };
            splits.iter().map(open).collect()
        }
    };
    let readers = stream::iter(readers);
    let batches = match is_remote && metadata.is_none() {
        true => lakehead_stream::in_order(readers.map(Ok)),
        false => readers.flatten().boxed(),
    };
    let output = Arc::clone(&selection.output);
    let batches = batches
        .and_then(move |batch| future::ready(conformed(&batch, &output)))
        .boxed();
    Ok(Rows::joined(Arc::clone(&selection.output), batches, &cx))
}

/// Names the first bad record of a stream by its `metadata`, which is the last few columns.
fn check_records(batch: &RecordBatch, metadata: usize) -> Result<()> {
    let metadata = batch.project(&Vec::from_iter(
        batch.num_columns().saturating_sub(metadata)..batch.num_columns(),
    ))?;
    let Some(reasons) = metadata.column_by_name(BAD_REASON) else {
        return Ok(());
    };
    let Some(row) = (0..reasons.len()).find(|&row| reasons.is_valid(row)) else {
        return Ok(());
    };
    let mut place = Vec::new();
    for (name, values) in names(metadata.schema_ref()).zip(metadata.columns()) {
        if ![BAD_REASON, BAD_RECORD].contains(&name.as_str()) {
            place.push(format!(
                "{name} = {:.200}",
                array_value_to_string(values, row)?
            ));
        }
    }
    Err(Error::invalid(format!(
        "the record with {}: {}. Fix it, or declare the columns with a schema that holds it.",
        place.join(", "),
        array_value_to_string(reasons, row)?.trim_end_matches('.')
    )))
}
