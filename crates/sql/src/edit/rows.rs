//! The rows of [the query](super::query) become edits.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StructArray, new_null_array};
use arrow::compute::{cast, filter_record_batch, is_null, nullif};
use arrow::datatypes::{DataType, FieldRef, Fields, Int64Type, Schema, SchemaRef};
use lakehead_connector::{Error, ROW_ID, Result, RowEdit, TableSchema, find_field, same_name};

use crate::outcome::counted;
use crate::parse::edit::{Action, Assignments, Edit};
use crate::typing::Zone;
use crate::write::assigned;

/// Sorts rows by the clause that applies to them.
pub(super) struct Sorter {
    /// The table's, without the rows' ids.
    columns: SchemaRef,
    /// What each clause does, if anything.
    steps: Vec<Option<Step>>,
    /// Where the query's rows have the table's columns, if they do. The id is the last of all.
    old: usize,
    zone: Zone,
}

enum Step {
    Delete,
    Update(Vec<Assignment>),
    Insert(Vec<Assignment>),
}

struct Assignment {
    /// The position of a column, and those of any fields on the way down.
    place: Vec<usize>,
    /// Where the query's rows have the value.
    value: usize,
}

impl Sorter {
    /// That for `edit` of a `table` which goes by `alias`, if its query gives the columns `found`.
    pub(super) fn new(
        edit: &Edit,
        alias: &str,
        table: &TableSchema,
        found: &Schema,
        zone: Zone,
    ) -> Result<Self> {
        let columns: Fields = table
            .columns()
            .fields()
            .iter()
            .filter(|column| column.name() != ROW_ID)
            .cloned()
            .collect();
        let old = found.fields().len()
            - 1
            - if edit.needs_old_rows() {
                columns.len()
            } else {
                0
            };
        let first_of_source = 1 + edit
            .clauses
            .iter()
            .map(|clause| clause.values().len())
            .sum::<usize>();
        let (source, mut next) = (Fields::from(&found.fields()[first_of_source..old]), 1);
        let mut assignments = |given: &Assignments| match given {
            Assignments::All => by_name(&columns, &source, first_of_source),
            Assignments::Listed(names, values) => {
                next += values.len();
                listed(&columns, alias, names, next - values.len()..next)
            }
        };
        let mut steps = Vec::new();
        for clause in &edit.clauses {
            steps.push(match &clause.action {
                Action::Nothing => None,
                Action::Delete => Some(Step::Delete),
                Action::Update(given) => Some(Step::Update(assignments(given)?)),
                Action::Insert(given) => Some(Step::Insert(assignments(given)?)),
            });
        }
        Ok(Self {
            columns: Arc::new(Schema::new(columns)),
            steps,
            old,
            zone,
        })
    }

    pub(super) fn sort(&self, batch: &RecordBatch) -> Result<Vec<RowEdit>> {
        let (chosen, mut edits) = (cast(batch.column(0), &DataType::Int64)?, Vec::new());
        for (number, step) in (0..).zip(&self.steps) {
            let applies = BooleanArray::from_unary(chosen.as_primitive::<Int64Type>(), |chosen| {
                chosen == number
            });
            let Some(step) = step.as_ref().filter(|_| applies.true_count() > 0) else {
                continue;
            };
            let rows = filter_record_batch(batch, &applies)?;
            let (old, ids) = rows.columns()[self.old..].split_at(rows.num_columns() - self.old - 1);
            let ids = ids[0].as_primitive::<Int64Type>().clone();
            let nulls = self
                .columns
                .fields()
                .iter()
                .map(|column| new_null_array(column.data_type(), rows.num_rows()));
            edits.push(match step {
                Step::Delete => RowEdit::Delete(ids),
                Step::Update(assignments) => {
                    RowEdit::Update(ids, self.assign(old.to_vec(), assignments, &rows)?)
                }
                Step::Insert(assignments) => {
                    RowEdit::Insert(self.assign(nulls.collect(), assignments, &rows)?)
                }
            });
        }
        Ok(edits)
    }

    fn assign(
        &self,
        mut columns: Vec<ArrayRef>,
        assignments: &[Assignment],
        rows: &RecordBatch,
    ) -> Result<RecordBatch> {
        for Assignment { place, value } in assignments {
            self.replace(
                &mut columns,
                self.columns.fields(),
                place,
                rows.column(*value),
            )?;
        }
        Ok(RecordBatch::try_new(Arc::clone(&self.columns), columns)?)
    }

    /// Puts `values` at a `place` among `arrays`. A struct that was null gets a value, whose other fields are null.
    fn replace(
        &self,
        arrays: &mut [ArrayRef],
        fields: &Fields,
        place: &[usize],
        values: &ArrayRef,
    ) -> Result<()> {
        let (position, within) = (place[0], &place[1..]);
        arrays[position] = match arrays[position]
            .as_struct_opt()
            .filter(|_| !within.is_empty())
        {
            Some(outer) => {
                let absent = is_null(outer)?;
                let mut children: Vec<_> = outer
                    .columns()
                    .iter()
                    .map(|child| nullif(child, &absent))
                    .collect::<Result<_, _>>()?;
                self.replace(&mut children, outer.fields(), within, values)?;
                Arc::new(StructArray::try_new(
                    outer.fields().clone(),
                    children,
                    None,
                )?)
            }
            None => assigned(values, &fields[position], &self.zone)?,
        };
        Ok(())
    }
}

/// Gives each column that the `source` has too the value from there, whose columns start at `first`.
fn by_name(columns: &Fields, source: &Fields, first: usize) -> Result<Vec<Assignment>> {
    let assignment = |(position, column): (usize, &FieldRef)| {
        let (value, _) = find_field(source, column.name())?;
        Some(Assignment {
            place: vec![position],
            value: first + value,
        })
    };
    let all = Vec::from_iter(columns.iter().enumerate().filter_map(assignment));
    match all.is_empty() {
        true => Err(Error::invalid(
            "* matches columns by name, and the source has none of the table's.",
        )
        .with_hint("Name its columns with AS.")),
        false => Ok(all),
    }
}

/// Gives the columns that have these `names`, or with none all the table's, the `values` at these positions.
fn listed(
    columns: &Fields,
    alias: &str,
    names: &[Vec<String>],
    values: Range<usize>,
) -> Result<Vec<Assignment>> {
    let places: Vec<_> = match names {
        [] => (0..columns.len()).map(|position| vec![position]).collect(),
        _ => names
            .iter()
            .map(|path| place_of(columns, alias, path))
            .collect::<Result<_>>()?,
    };
    if places.len() != values.len() {
        let expected = Vec::from_iter(places.iter().map(|place| columns[place[0]].name().as_str()));
        let given = counted(values.len() as u64, "value");
        return Err(Error::invalid(format!(
            "INSERT gives {given}, and takes these, in order: {}",
            expected.join(", ")
        )));
    }
    let overlaps = |&index: &usize| {
        places[..index]
            .iter()
            .any(|other| other.starts_with(&places[index]) || places[index].starts_with(other))
    };
    match (0..places.len()).find(overlaps) {
        Some(index) => Err(Error::invalid(format!(
            "the column {} is given a value twice",
            names[index].join(".")
        ))),
        None => Ok(places
            .into_iter()
            .zip(values)
            .map(|(place, value)| Assignment { place, value })
            .collect()),
    }
}

fn place_of(columns: &Fields, alias: &str, path: &[String]) -> Result<Vec<usize>> {
    let find = |path: &[String]| {
        let mut fields = Some(columns);
        let step = |name: &String| {
            let (position, field) = find_field(fields?, name)?;
            fields = match field.data_type() {
                DataType::Struct(within) => Some(within),
                _ => None,
            };
            Some(position)
        };
        path.iter().map(step).collect::<Option<Vec<_>>>()
    };
    let qualified = path
        .split_first()
        .filter(|(table, rest)| same_name(table, alias) && !rest.is_empty());
    qualified
        .and_then(|(_, rest)| find(rest))
        .or_else(|| find(path))
        .ok_or_else(|| {
            Error::invalid(format!(
                "the column {} is not in the table. DESCRIBE lists those that are.",
                path.join(".")
            ))
        })
}
