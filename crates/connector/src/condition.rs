//! An engine's conditions, as far as the planner understands them.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Schema;

use crate::{Predicate, Result};

/// A condition on rows. The planner owns AND and OR, and the engine supplies the leaves with NOT
/// pushed into them, so any expression that the engine can evaluate can prune.
#[derive(Clone)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Condition {
    /// All of these.
    And(Vec<Condition>),
    /// Any of these.
    Or(Vec<Condition>),
    /// An expression of the engine's.
    Leaf(Arc<dyn Leaf>),
}

/// A deterministic expression that is true, false or null for each row.
#[doc(hidden)]
pub trait Leaf: Send + Sync {
    /// The columns that it reads.
    fn columns(&self) -> Vec<&str>;

    /// Its truth for each row of a batch that holds those columns, by name, and perhaps others.
    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray>;

    /// A predicate that matches exactly the same rows, if there is one.
    fn predicate(&self) -> Option<Predicate>;

    /// A predicate that every matching row meets, if any says something.
    fn implied(&self) -> Option<Predicate> {
        self.predicate()
    }
}

/// An engine's way to evaluate the SQL that a table stores, such as a `CHECK` constraint. It is a
/// resource of the context, as an `Arc<dyn Expressions>`.
#[doc(hidden)]
pub trait Expressions: Send + Sync {
    /// Reads a condition on `columns`, in Spark's dialect.
    fn condition(&self, sql: &str, columns: &Schema) -> Result<Condition>;
}

impl Leaf for Predicate {
    fn columns(&self) -> Vec<&str> {
        self.columns()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        self.evaluate(batch)
    }

    fn predicate(&self) -> Option<Predicate> {
        Some(self.clone())
    }
}

impl From<Predicate> for Condition {
    fn from(predicate: Predicate) -> Self {
        let negated =
            |parts: Vec<Predicate>| parts.into_iter().map(|part| (!part).into()).collect();
        match predicate {
            Predicate::And(parts) => Self::And(parts.into_iter().map(Self::from).collect()),
            Predicate::Or(parts) => Self::Or(parts.into_iter().map(Self::from).collect()),
            Predicate::Not(inner) => match *inner {
                Predicate::And(parts) => Self::Or(negated(parts)),
                Predicate::Or(parts) => Self::And(negated(parts)),
                other => Self::Leaf(Arc::new(!other)),
            },
            other => Self::Leaf(Arc::new(other)),
        }
    }
}

/// What becomes of rows for which a leaf fails, as `10 / k` does where `k` is 0.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnError {
    /// They are kept: the condition will be evaluated again, with more known.
    Keep,
    /// This is the last word on the condition, so the failure is the query's.
    Fail,
}

impl Condition {
    /// The columns that it names. One may appear several times.
    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::columns).collect(),
            Self::Leaf(leaf) => leaf.columns(),
        }
    }

    /// The rows of `batch` that match. It must have every column that is named.
    pub fn filter(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        Ok(filter_record_batch(batch, &self.matches(batch)?)?)
    }

    /// Which rows of `batch` match.
    pub fn matches(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let all = BooleanBuffer::new_set(batch.num_rows());
        Ok(BooleanArray::new(
            self.keep(batch, all, OnError::Fail)?,
            None,
        ))
    }

    /// A predicate that matches exactly the same rows, if there is one.
    pub fn predicate(&self) -> Option<Predicate> {
        let all = |parts: &[Self]| parts.iter().map(Self::predicate).collect::<Option<_>>();
        match self {
            Self::And(parts) => all(parts).map(Predicate::And),
            Self::Or(parts) => all(parts).map(Predicate::Or),
            Self::Leaf(leaf) => leaf.predicate(),
        }
    }

    /// A predicate that every matching row meets, if any says something.
    pub(crate) fn implied(&self) -> Option<Predicate> {
        match self {
            Self::And(parts) => {
                let known: Vec<_> = parts.iter().filter_map(Self::implied).collect();
                (!known.is_empty()).then_some(Predicate::And(known))
            }
            Self::Or(parts) => parts
                .iter()
                .map(Self::implied)
                .collect::<Option<_>>()
                .map(Predicate::Or),
            Self::Leaf(leaf) => leaf.implied(),
        }
    }

    /// The rows of `batch` that it cannot rule out.
    pub(crate) fn may_match(&self, batch: &RecordBatch) -> BooleanBuffer {
        let all = BooleanBuffer::new_set(batch.num_rows());
        self.keep(batch, all.clone(), OnError::Keep).unwrap_or(all)
    }

    /// Those of the `candidates` among the rows of `batch` that may match.
    ///
    /// A leaf that names a column which the batch lacks keeps its rows. That one rule covers a
    /// prefix of the partition columns, a condition that mixes those with others, and the final choice. Each
    /// part sees only the rows that the parts before it left open, so `k <> 0 AND 10 / k > 1`
    /// never divides by zero.
    pub(crate) fn keep(
        &self,
        batch: &RecordBatch,
        candidates: BooleanBuffer,
        on_error: OnError,
    ) -> Result<BooleanBuffer> {
        match self {
            Self::And(parts) => {
                let narrow = |kept, part: &Self| part.keep(batch, kept, on_error);
                parts.iter().try_fold(candidates, narrow)
            }
            Self::Or(parts) => {
                let nothing = BooleanBuffer::new_unset(candidates.len());
                parts.iter().try_fold(nothing, |kept, part| {
                    let open = &candidates & &!&kept;
                    Ok(&kept | &part.keep(batch, open, on_error)?)
                })
            }
            Self::Leaf(leaf) => {
                let unknown = |name: &&str| batch.column_by_name(name).is_none();
                if candidates.count_set_bits() == 0 || leaf.columns().iter().any(unknown) {
                    return Ok(candidates);
                }
                match true_among(leaf.as_ref(), batch, &candidates) {
                    Err(_) if on_error == OnError::Keep => Ok(candidates),
                    outcome => outcome,
                }
            }
        }
    }
}

fn true_among(
    leaf: &dyn Leaf,
    batch: &RecordBatch,
    candidates: &BooleanBuffer,
) -> Result<BooleanBuffer> {
    let trues = |truths: BooleanArray| match truths.into_parts() {
        (values, Some(nulls)) => &values & nulls.inner(),
        (values, None) => values,
    };
    // Picking many rows out takes longer than testing the others too.
    if candidates.count_set_bits() * 2 > candidates.len()
        && let Ok(truths) = leaf.evaluate(batch)
    {
        return Ok(candidates & &trues(truths));
    }
    let rows = filter_record_batch(batch, &BooleanArray::new(candidates.clone(), None))?;
    let mut kept = BooleanBufferBuilder::new(0);
    kept.append_n(candidates.len(), false);
    for (row, is_true) in candidates.set_indices().zip(&trues(leaf.evaluate(&rows)?)) {
        kept.set_bit(row, is_true);
    }
    Ok(kept.finish())
}
