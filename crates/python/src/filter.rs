//! Another engine's filter, as far as it can spare reading. That engine applies it again, so a part
//! whose meaning here is in any doubt is left out.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{DataType, Field};
use lakehead::connector::{
    Comparison, Condition, Leaf, Predicate, TableSchema, Value, assign, find_field,
};
use lakehead::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::capsule::import_rows;
use crate::failure::Outcome;
use crate::rows::Batch;

/// `python/lakehead/_filters.py` has the tuples that these come from.
pub(crate) enum Filter {
    And(Vec<Filter>),
    Or(Vec<Filter>),
    Not(Box<Filter>),
    Compare(String, Comparison, ArrayRef),
    In(String, ArrayRef),
    IsNull(String),
    StartsWith(String, String),
    OnKeys(Arc<Callback>),
    Unknown,
}

impl Filter {
    pub(crate) fn extract(node: &Bound<'_, PyAny>) -> Outcome<Self> {
        let node = node.cast::<PyTuple>().map_err(PyErr::from)?;
        let (tag, part) = (node.get_item(0)?.extract::<String>()?, |index| {
            node.get_item(index)
        });
        let parts = || {
            node.iter()
                .skip(1)
                .map(|part| Self::extract(&part))
                .collect::<Outcome<_>>()
        };
        let values = || {
            let (schema, batches) = import_rows(&part(2)?)?;
            Outcome::Ok(Arc::clone(concat_batches(&schema, &batches)?.column(0)))
        };
        Ok(match tag.as_str() {
            "and" => Self::And(parts()?),
            "or" => Self::Or(parts()?),
            "not" => Self::Not(Box::new(Self::extract(&part(1)?)?)),
            "in" => Self::In(part(1)?.extract()?, values()?),
            "null" => Self::IsNull(part(1)?.extract()?),
            "prefix" => Self::StartsWith(part(1)?.extract()?, part(2)?.extract()?),
            "keys" => Self::OnKeys(Arc::new(Callback {
                keys: part(1)?.extract()?,
                evaluate: part(2)?.unbind(),
            })),
            other => match Comparison::ALL
                .iter()
                .copied()
                .find(|comparison| comparison.to_string() == other)
            {
                Some(comparison) => Self::Compare(part(1)?.extract()?, comparison, values()?),
                None => Self::Unknown,
            },
        })
    }

    /// Conditions that every matching row meets.
    pub(crate) fn conditions(&self, table: &TableSchema) -> Vec<Condition> {
        match self {
            Self::And(parts) => parts
                .iter()
                .flat_map(|part| part.conditions(table))
                .collect(),
            Self::Or(parts) => {
                let either = |part: &Self| {
                    Some(part.conditions(table))
                        .filter(|conditions| !conditions.is_empty())
                        .map(Condition::And)
                };
                Vec::from_iter(
                    parts
                        .iter()
                        .map(either)
                        .collect::<Option<_>>()
                        .map(Condition::Or),
                )
            }
            Self::OnKeys(callback) => vec![Condition::Leaf(Arc::clone(callback) as _)],
            other => Vec::from_iter(other.predicate(table).map(Condition::from)),
        }
    }

    /// A predicate that means exactly the same.
    fn predicate(&self, table: &TableSchema) -> Option<Predicate> {
        let column = |name: &str| Some(find_field(table.columns().fields(), name)?.1);
        let all = |parts: &[Self]| {
            parts
                .iter()
                .map(|part| part.predicate(table))
                .collect::<Option<_>>()
        };
        Some(match self {
            Self::And(parts) => Predicate::And(all(parts)?),
            Self::Or(parts) => Predicate::Or(all(parts)?),
            Self::Not(inner) => !inner.predicate(table)?,
            Self::Compare(name, comparison, given) => {
                let [value] = values(given, column(name)?)?.try_into().ok()?;
                Predicate::Compare(column(name)?.name().clone(), *comparison, value)
            }
            Self::In(name, given) => {
                Predicate::In(column(name)?.name().clone(), values(given, column(name)?)?)
            }
            Self::IsNull(name) => Predicate::IsNull(column(name)?.name().clone()),
            Self::StartsWith(name, prefix) => {
                let column = column(name).filter(|column| column.data_type().is_string())?;
                Predicate::StartsWith(column.name().clone(), prefix.clone())
            }
            Self::OnKeys(_) | Self::Unknown => return None,
        })
    }
}

/// The values in the type of `column`, if it holds them all exactly, and orders them alike.
fn values(given: &ArrayRef, column: &Field) -> Option<Vec<Value>> {
    let is_alike = match (given.data_type(), column.data_type()) {
        (DataType::Timestamp(_, a), DataType::Timestamp(_, b)) => a.is_some() == b.is_some(),
        (a, b) if a.is_string() || a.is_integer() || a.is_floating() || a.is_decimal() => [
            DataType::is_string,
            DataType::is_integer,
            DataType::is_floating,
            DataType::is_decimal,
        ]
        .iter()
        .all(|is| is(a) == is(b)),
        (a, b) => a == b && !a.is_nested(),
    };
    let typed = assign(given, column)
        .ok()
        .filter(|typed| is_alike && typed.logical_null_count() == 0)?;
    let back = assign(&typed, &Field::new("", given.data_type().clone(), true)).ok()?;
    Value::from_column(&typed)
        .ok()
        .filter(|_| back.as_ref() == given.as_ref())
}

/// An expression on partition columns that only its own engine can evaluate.
pub(crate) struct Callback {
    keys: Vec<String>,
    evaluate: Py<PyAny>,
}

impl Leaf for Callback {
    fn columns(&self) -> Vec<&str> {
        self.keys.iter().map(String::as_str).collect()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let call = |py: Python<'_>| {
            import_rows(self.evaluate.call1(py, (Batch(batch.clone()),))?.bind(py))
        };
        let (_, batches) = Python::attach(call)?;
        let truths = concat(
            &batches
                .iter()
                .map(|batch| batch.column(0).as_ref())
                .collect::<Vec<_>>(),
        )?;
        let truths = truths
            .as_boolean_opt()
            .filter(|truths| truths.len() == batch.num_rows());
        truths
            .cloned()
            .ok_or_else(|| Error::invalid("a filter must be true or false for each row"))
    }

    fn predicate(&self) -> Option<Predicate> {
        None
    }
}
