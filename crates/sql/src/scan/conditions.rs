//! The engine's filters become the planner's conditions.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::{DFSchema, not_impl_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use lakehead_connector::{Condition, Error, Leaf, Predicate, Result};

use super::predicates::to_predicate;
use crate::batches::batch_of;
use crate::error::from_engine;
use crate::typing::with_one_nan;

/// Fails for a filter that cannot be evaluated apart from its query, such as `random() < 0.5`.
pub(crate) fn to_condition(
    filter: &Expr,
    table: &Schema,
    props: &ExecutionProps,
) -> datafusion::error::Result<Condition> {
    if filter.is_volatile() {
        return not_impl_err!("choosing partitions by {filter}, whose value changes");
    }
    Translator { table, props }.condition(&unnormalize_col(filter.clone()), false)
}

struct Translator<'a> {
    table: &'a Schema,
    props: &'a ExecutionProps,
}

impl Translator<'_> {
    fn condition(&self, expr: &Expr, negated: bool) -> datafusion::error::Result<Condition> {
        match expr {
            Expr::Alias(alias) => self.condition(&alias.expr, negated),
            Expr::Not(inner) => self.condition(inner, !negated),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::And | Operator::Or),
                right,
            }) => {
                let parts = vec![
                    self.condition(left, negated)?,
                    self.condition(right, negated)?,
                ];
                Ok(match (*op == Operator::And) != negated {
                    true => Condition::And(parts),
                    false => Condition::Or(parts),
                })
            }
            _ if negated => self.leaf(&Expr::Not(Box::new(expr.clone()))),
            _ => self.leaf(expr),
        }
    }

    fn leaf(&self, expr: &Expr) -> datafusion::error::Result<Condition> {
        let positions = expr
            .column_refs()
            .into_iter()
            .map(|column| self.table.index_of(&column.name));
        let columns = Arc::new(
            self.table
                .project(&positions.collect::<Result<Vec<_>, _>>()?)?,
        );
        let schema = DFSchema::try_from(Arc::clone(&columns))?;
        Ok(Condition::Leaf(Arc::new(SqlLeaf {
            compiled: create_physical_expr(
                expr,
                &schema,
                self.props,
                &PhysicalPlanningContext::default(),
            )?,
            predicate: to_predicate(expr, self.table),
            columns,
        })))
    }
}

pub(super) struct SqlLeaf {
    /// The columns that `compiled` refers to, in the order that it expects them.
    pub(super) columns: SchemaRef,
    pub(super) compiled: Arc<dyn PhysicalExpr>,
    pub(super) predicate: Option<Predicate>,
}

impl Leaf for SqlLeaf {
    fn columns(&self) -> Vec<&str> {
        self.columns
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .collect()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        let input = input_of(&self.columns, batch)?;
        let truths = self
            .compiled
            .evaluate(&input)
            .and_then(|value| value.into_array(batch.num_rows()));
        Ok(cast(&truths.map_err(from_engine)?, &DataType::Boolean)?
            .as_boolean()
            .clone())
    }

    fn predicate(&self) -> Option<Predicate> {
        self.predicate.clone()
    }
}

/// The `columns` of a batch that has them by name, as the engine takes them.
pub(super) fn input_of(columns: &SchemaRef, batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |field: &FieldRef| {
        let column = batch.column_by_name(field.name()).map(with_one_nan);
        column
            .ok_or_else(|| Error::invalid(format!("a condition lacks its column {}", field.name())))
    };
    let values = columns.fields().iter().map(column).collect::<Result<_>>()?;
    batch_of(columns, values, batch.num_rows()).map_err(from_engine)
}
