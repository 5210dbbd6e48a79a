//! The keys that a join has learned become a condition on a scan.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::{MaxAccumulator, MinAccumulator};
use datafusion::logical_expr::{Accumulator, Expr, ident, lit};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use lakehead_connector::{Condition, Leaf, Predicate, Result};

use super::conditions::input_of;
use super::predicates::to_predicate;
use crate::error::from_engine;
use crate::join::{KeyIndex, Learned};

/// Up to this many keys are each tested against statistics. More are known by their bounds.
const LISTED_KEYS: usize = 150;

/// A join's keys, or one column of them.
#[derive(Clone, Debug)]
pub(super) struct Keys {
    pub(super) learned: Learned,
    pub(super) column: Option<usize>,
}

struct Among {
    keys: Keys,
    /// The columns that `exprs` refer to, in the order that they expect them.
    columns: SchemaRef,
    exprs: Vec<PhysicalExprRef>,
    implied: Option<Predicate>,
}

impl Keys {
    /// That `exprs` are among them, once they are known.
    pub(super) fn condition(
        &self,
        exprs: &[PhysicalExprRef],
        scanned: &Schema,
    ) -> Option<Condition> {
        let index = self.learned.get()?.upgrade()?;
        let positions: Vec<_> = HashSet::<_>::from_iter(exprs.iter().flat_map(collect_columns))
            .iter()
            .map(Column::index)
            .collect();
        let columns = Arc::new(scanned.project(&positions).ok()?);
        let compiled = exprs
            .iter()
            .map(|expr| reassign_expr_columns(Arc::clone(expr), &columns).ok());
        let implied = match exprs {
            [lone] => implied(&index.keys()[self.column.unwrap_or(0)], lone, scanned),
            _ => None,
        };
        let exprs = compiled.collect::<Option<_>>()?;
        Some(Condition::Leaf(Arc::new(Among {
            keys: self.clone(),
            columns,
            exprs,
            implied,
        })))
    }

    fn within<'a>(&self, index: &'a KeyIndex) -> Option<&'a KeyIndex> {
        self.column
            .map_or(Some(index), |column| index.of_column(column))
    }
}

impl Leaf for Among {
    fn columns(&self) -> Vec<&str> {
        self.columns
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let (rows, index) = (
            batch.num_rows(),
            self.keys.learned.get().and_then(std::sync::Weak::upgrade),
        );
        let Some(index) = index.as_deref().and_then(|index| self.keys.within(index)) else {
            return Ok(vec![true; rows].into());
        };
        let input = input_of(&self.columns, batch)?;
        let keys = self
            .exprs
            .iter()
            .map(|expr| expr.evaluate(&input)?.into_array(rows));
        let found = keys
            .collect::<Result<Vec<_>, _>>()
            .and_then(|keys| index.contains(&keys, rows));
        Ok(BooleanArray::new(found.map_err(from_engine)?, None))
    }

    fn predicate(&self) -> Option<Predicate> {
        None
    }

    fn implied(&self) -> Option<Predicate> {
        self.implied.clone()
    }
}

/// The column that `expr` is, but for a cast that keeps its values.
pub(super) fn bare_column<'a>(expr: &PhysicalExprRef, scanned: &'a Schema) -> Option<&'a Field> {
    let cast = expr.downcast_ref::<CastExpr>();
    let field = scanned.field(
        cast.map_or(expr, CastExpr::expr)
            .downcast_ref::<Column>()?
            .index(),
    );
    let keeps_values =
        |cast: &CastExpr| cast.cast_type().is_integer() && field.data_type().is_integer();
    cast.is_none_or(keeps_values).then_some(field)
}

fn implied(keys: &ArrayRef, expr: &PhysicalExprRef, scanned: &Schema) -> Option<Predicate> {
    let field = bare_column(expr, scanned)?;
    // The engine and the predicates do not agree on the order of the two zeros.
    if field.data_type().is_floating() || field.data_type().is_nested() {
        return None;
    }
    let literal = |value: ScalarValue| {
        value
            .cast_to(field.data_type())
            .ok()
            .filter(|value| !value.is_null())
            .map(lit)
    };
    let extreme = |mut accumulator: Box<dyn Accumulator>| {
        accumulator.update_batch(std::slice::from_ref(keys)).ok()?;
        literal(accumulator.evaluate().ok()?)
    };
    let column = ident(field.name());
    let least = extreme(Box::new(MinAccumulator::try_new(keys.data_type()).ok()?));
    let greatest = extreme(Box::new(MaxAccumulator::try_new(keys.data_type()).ok()?));
    let listed = (keys.len() <= LISTED_KEYS).then(|| {
        let present = (0..keys.len()).filter(|&row| keys.is_valid(row));
        present
            .map(|row| literal(ScalarValue::try_from_array(keys, row).ok()?))
            .collect::<Option<Vec<_>>>()
    });
    let parts: [Option<Expr>; 3] = [
        least.map(|least| column.clone().gt_eq(least)),
        greatest.map(|greatest| column.clone().lt_eq(greatest)),
        listed.flatten().map(|values| column.in_list(values, false)),
    ];
    let parts: Vec<_> = parts
        .iter()
        .flatten()
        .filter_map(|part| to_predicate(part, scanned))
        .collect();
    (!parts.is_empty()).then_some(Predicate::And(parts))
}
