//! A job on the sink, for as long as the source's columns stay as they are.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, RecordBatch, StructArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use lakehead_connector::{
    Cast, Error, ErrorKind, ReadContext, Result, TableSchema, WriteMode, WriteRequest, assign,
    find_field, same_name, type_name,
};
use lakehead_planner::{Connectors, Job};

use crate::plan::Plan;
use crate::target::Target;

pub(crate) struct Sinking {
    pub(crate) job: Job,
    columns: SchemaRef,
    /// The positions of the transform's columns that are written. One that has no type yet is not.
    written: Vec<usize>,
    pub(crate) novelties: Vec<Novelty>,
    has_table: bool,
}

/// A column of the source that the table lacks, or has in a narrower type.
pub(crate) struct Novelty {
    pub(crate) name: String,
    position: usize,
    stored: Option<FieldRef>,
    /// Whether it is written as the table has it, since only bad records have needed more.
    pub(crate) is_held: bool,
    is_needed: AtomicBool,
}

impl Novelty {
    pub(crate) fn is_needed(&self) -> bool {
        self.is_needed.load(Ordering::Relaxed)
    }

    fn fits(&self, rows: &RecordBatch) -> bool {
        let values = rows.column(self.position);
        match &self.stored {
            Some(stored) => narrowed(values, stored).is_some(),
            None => values.logical_null_count() == values.len(),
        }
    }
}

impl Sinking {
    /// `None` if no column has a type yet.
    pub(crate) async fn begin(
        target: &Target<'_>,
        plan: &Plan,
        connectors: &Connectors,
        cx: &ReadContext,
    ) -> Result<Option<Self>> {
        let (table, given) = (&target.table, plan.step.columns());
        let given = given.fields();
        if given.iter().all(|column| column.data_type().is_null()) {
            return Ok(None);
        }
        if let Some(key) = table
            .keys
            .iter()
            .find(|key| find_field(given, &key.name).is_none())
        {
            let names: Vec<_> = given.iter().map(|column| column.name().as_str()).collect();
            return Err(Error::invalid(format!(
                "the partition column {} is not among the columns, which are {}. Make it with --select, or declare it with --schema.",
                key.name,
                names.join(", ")
            )));
        }
        // The source declares its types, and the table is to follow them.
        let is_mirror = !target.primary_key.is_empty() && !plan.source.is_provisional();
        let (mut written, mut columns, mut novelties) = (Vec::new(), Vec::new(), Vec::new());
        for (position, column) in given.iter().enumerate() {
            let name = column.name();
            let is_key = table.keys.iter().any(|key| same_name(&key.name, name));
            if column.data_type().is_null() && !is_key {
                continue;
            }
            let stored = target.stored_column(name, given).cloned();
            // '7' and '007' would become one key, or one value.
            if let Some(stored) = stored.as_ref().filter(|stored| {
                is_mirror && column.data_type().is_string() && !stored.data_type().is_string()
            }) && plan.step.passes(name)
            {
                let own = type_name(stored.data_type());
                return Err(Error::invalid(format!("the column {name} is text in the source, and {own} in {}.", table.location))
                    .with_hint(format!("Land it in a new table. To read the text as {own}, add --schema '{name} {own}'.")));
            }
            let mut column = Some(Arc::clone(column));
            if !is_key
                && plan.is_inferred(name, target.declared)
                && stored
                    .as_ref()
                    .is_none_or(|stored| stored.data_type() != given[position].data_type())
            {
                let is_held = target.held.contains(name);
                if is_held {
                    column.clone_from(&stored);
                }
                novelties.push(Novelty {
                    name: name.clone(),
                    position,
                    stored,
                    is_held,
                    is_needed: false.into(),
                });
            }
            written.extend(column.is_some().then_some(position));
            columns.extend(column.map(|column| column.as_ref().clone().with_nullable(true)));
        }
        let schema =
            TableSchema::new(columns).partitioned_by(table.keys.iter().map(|key| &key.name))?;
        let mut request = WriteRequest::new(schema, WriteMode::Append);
        request.is_inferred = plan.source.is_provisional() || is_mirror;
        let job = connectors.write(table, &request, cx).await?;
        Ok(Some(Self {
            job,
            columns: Arc::clone(request.schema.columns()),
            written,
            novelties,
            has_table: target.stored.is_some(),
        }))
    }

    /// The transform's `rows` as the job takes them. If they need a column that is held, it asks for
    /// `source` to be planned again.
    pub(crate) fn fit(&self, rows: &RecordBatch, source: &TableSchema) -> Result<RecordBatch> {
        let mut values = rows.columns().to_vec();
        for novelty in self.novelties.iter().filter(|novelty| novelty.is_held) {
            if !novelty.fits(rows) {
                novelty.is_needed.store(true, Ordering::Relaxed);
                return Err(plan_again(source));
            }
            let narrow = novelty
                .stored
                .as_ref()
                .and_then(|stored| narrowed(&values[novelty.position], stored));
            values[novelty.position] =
                narrow.unwrap_or_else(|| Arc::clone(&values[novelty.position]));
        }
        let written = self
            .written
            .iter()
            .map(|&position| Arc::clone(&values[position]));
        Ok(RecordBatch::try_new(
            Arc::clone(&self.columns),
            written.collect(),
        )?)
    }

    /// `keys` as the job takes them to delete their rows.
    pub(crate) fn padded(&self, keys: &RecordBatch) -> Result<RecordBatch> {
        let column = |field: &FieldRef| match find_field(keys.schema_ref().fields(), field.name()) {
            Some((position, _)) => assign(keys.column(position), field),
            None => Ok(new_null_array(field.data_type(), keys.num_rows())),
        };
        let columns = self
            .columns
            .fields()
            .iter()
            .map(column)
            .collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(Arc::clone(&self.columns), columns)?)
    }

    /// Notes what the transform's `rows` need, once the sink has taken them.
    pub(crate) fn note(&self, rows: &RecordBatch) {
        for novelty in self
            .novelties
            .iter()
            .filter(|novelty| !novelty.is_needed() && !novelty.fits(rows))
        {
            novelty.is_needed.store(true, Ordering::Relaxed);
        }
    }

    /// The novelties that are written, and that no row has needed. A new table needs some column.
    pub(crate) fn idle(&self) -> Vec<&String> {
        let idle = self
            .novelties
            .iter()
            .filter(|novelty| !novelty.is_held && !novelty.is_needed());
        let has_other = self.has_table || self.novelties.iter().any(Novelty::is_needed);
        idle.filter(|_| has_other)
            .map(|novelty| &novelty.name)
            .collect()
    }

    /// The columns of `source`, without what is held.
    pub(crate) fn accepted(&self, source: &TableSchema) -> TableSchema {
        let column = |column: &FieldRef| match self
            .novelties
            .iter()
            .find(|novelty| novelty.is_held && novelty.name == *column.name())
        {
            Some(held) => held.stored.clone(),
            None => Some(Arc::clone(column)),
        };
        match self.novelties.iter().any(|novelty| novelty.is_held) {
            true => TableSchema::new(
                source
                    .columns()
                    .fields()
                    .iter()
                    .filter_map(column)
                    .collect::<Fields>(),
            )
            .provisional(true),
            false => source.clone(),
        }
    }
}

pub(crate) fn plan_again(source: &TableSchema) -> Error {
    Error::new(
        ErrorKind::NarrowSchema(Arc::new(source.clone())),
        "the columns that are written have changed",
    )
}

/// `values` in the type of `column`, unless that would lose something.
fn narrowed(values: &ArrayRef, column: &FieldRef) -> Option<ArrayRef> {
    Narrowing.apply(values, column.data_type()).ok()
}

struct Narrowing;

impl Cast for Narrowing {
    fn leaf(&self, values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        match to.is_string() && !values.data_type().is_string() && has_value(values) {
            true => Err(Error::invalid("a value would become text")),
            false => assign(values, &Field::new("", to.clone(), true)),
        }
    }

    fn sources(&self, given: &StructArray, wanted: &Fields) -> Result<Vec<Option<usize>>> {
        let mut children = given.fields().iter().zip(given.columns());
        match children.any(|(field, child)| wanted.find(field.name()).is_none() && has_value(child))
        {
            true => Err(Error::invalid("a field would be lost")),
            false => Ok(wanted
                .iter()
                .map(|field| Some(given.fields().find(field.name())?.0))
                .collect()),
        }
    }
}

fn has_value(values: &ArrayRef) -> bool {
    values.logical_null_count() < values.len()
}
