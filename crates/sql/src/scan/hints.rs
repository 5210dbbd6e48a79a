//! The filters of a running query become one scan's hints.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, binary_expr, ident, lit};
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, CastExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr,
    IsNullExpr, Literal,
};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use datafusion::physical_expr::{PhysicalExprRef, ScalarFunctionExpr};
use lakehead_connector::{Condition, Hints};

use super::conditions::SqlLeaf;
use super::predicates::to_predicate;

/// A filter of some operator, on its way down to a scan.
#[derive(Clone, Debug)]
pub(crate) struct Hint {
    /// It reads the input of that operator.
    pub(super) filter: PhysicalExprRef,
    /// Each of those columns, by its position, in terms of the rows that the hint has reached.
    columns: HashMap<usize, PhysicalExprRef>,
    /// What a top-k sorts by first, in those terms, and whether it descends.
    pub(super) order: Option<(PhysicalExprRef, bool)>,
}

impl Hint {
    pub(crate) fn new(filter: PhysicalExprRef, order: Option<(PhysicalExprRef, bool)>) -> Self {
        let own = |column: Column| (column.index(), Arc::new(column) as _);
        let columns = collect_columns(&filter).into_iter().map(own).collect();
        Self {
            filter,
            columns,
            order,
        }
    }

    /// The hint one operator further down, if `origin` knows where each of its columns comes from.
    pub(crate) fn below(&self, origin: impl Fn(usize) -> Option<PhysicalExprRef>) -> Option<Self> {
        let column = |(&position, expr)| Some((position, substituted(expr, &origin)?));
        let order =
            |(expr, descending): &(_, bool)| Some((substituted(expr, &origin)?, *descending));
        Some(Self {
            filter: Arc::clone(&self.filter),
            columns: self.columns.iter().map(column).collect::<Option<_>>()?,
            order: self.order.as_ref().and_then(order),
        })
    }

    /// Whether it comes from a join or a top-k, and not from the query's own text.
    pub(crate) fn is_learned(&self) -> bool {
        self.filter.is::<DynamicFilterPhysicalExpr>()
    }

    /// The names of the columns that it reads.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let columns = self.columns.values().flat_map(collect_columns);
        columns.map(|column| column.name().to_owned())
    }

    fn condition(&self, scanned: &Schema) -> Option<Condition> {
        let now = self
            .filter
            .snapshot()
            .ok()?
            .unwrap_or_else(|| Arc::clone(&self.filter));
        let now = substituted(&now, |position| self.columns.get(&position).cloned())?;
        condition(&now, scanned).ok()
    }
}

fn substituted(
    expr: &PhysicalExprRef,
    origin: impl Fn(usize) -> Option<PhysicalExprRef>,
) -> Option<PhysicalExprRef> {
    let mut is_whole = true;
    let rewritten = Arc::clone(expr).transform_up(|node| {
        let Some(column) = node.downcast_ref::<Column>() else {
            return Ok(Transformed::no(node));
        };
        let found = origin(column.index());
        is_whole &= found.is_some();
        Ok(Transformed::yes(found.unwrap_or(node)))
    });
    rewritten.data().ok().filter(|_| is_whole)
}

/// `hints` that have reached a scan of the columns `scanned`. Each is translated when it is first
/// asked for, by when its subqueries have run, and again whenever it has changed.
pub(super) fn to_hints(hints: Vec<Hint>, scanned: SchemaRef) -> Hints {
    if hints.is_empty() {
        return Hints::default();
    }
    let last = Mutex::new((Vec::new(), Arc::<[Condition]>::default()));
    Hints::new(move || {
        let generations: Vec<_> = hints
            .iter()
            .map(|hint| hint.filter.snapshot_generation())
            .collect();
        let mut last = last.lock().unwrap_or_else(PoisonError::into_inner);
        if last.0 != generations {
            *last = (
                generations,
                hints
                    .iter()
                    .filter_map(|hint| hint.condition(&scanned))
                    .collect(),
            );
        }
        Arc::clone(&last.1)
    })
}

fn condition(expr: &PhysicalExprRef, scanned: &Schema) -> Result<Condition> {
    let all = |parts: Vec<&PhysicalExprRef>| -> Result<Vec<_>> {
        parts
            .into_iter()
            .map(|part| condition(part, scanned))
            .collect()
    };
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        match binary.op() {
            Operator::And => return all(expr.children()).map(Condition::And),
            Operator::Or => return all(expr.children()).map(Condition::Or),
            _ => {}
        }
    }
    // What the whole implies can be tested where only some of its columns are known.
    let mut parts = vec![leaf(expr, scanned)?];
    if let Some(case) = expr.downcast_ref::<CaseExpr>() {
        let outcomes = case.when_then_expr().iter().map(|(_, then)| then);
        parts.push(Condition::Or(all(outcomes
            .chain(case.else_expr())
            .collect())?));
    } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
        parts.extend(all(each_column_in(list, scanned)
            .unwrap_or_default()
            .iter()
            .collect())?);
    }
    Ok(Condition::And(parts))
}

fn leaf(expr: &PhysicalExprRef, scanned: &Schema) -> Result<Condition> {
    let positions: Vec<_> = collect_columns(expr).iter().map(Column::index).collect();
    let columns = Arc::new(scanned.project(&positions)?);
    // The engine and the predicates do not agree on the order of the two zeros.
    let has_floats = columns
        .fields()
        .iter()
        .any(|field| field.data_type().is_floating());
    Ok(Condition::Leaf(Arc::new(SqlLeaf {
        compiled: reassign_expr_columns(Arc::clone(expr), &columns)?,
        predicate: simple(expr, scanned)
            .filter(|_| !has_floats)
            .and_then(|simple| to_predicate(&simple, scanned)),
        columns,
    })))
}

/// `a IN (1, 3)` and `b IN (2, 4)`, for the `(a, b) IN ((1, 2), (3, 4))` of a join on two columns.
fn each_column_in(list: &InListExpr, scanned: &Schema) -> Option<Vec<PhysicalExprRef>> {
    let tuple = list.expr().downcast_ref::<ScalarFunctionExpr>();
    let tuple = tuple.filter(|call| call.name() == "struct" && !list.negated())?;
    let values = list
        .list()
        .iter()
        .map(constant)
        .collect::<Option<Vec<_>>>()?;
    let values = ScalarValue::iter_to_array(values).ok()?;
    let pairs = tuple.args().iter().zip(values.as_struct_opt()?.columns());
    let each = pairs
        .filter(|(_, values)| values.null_count() == 0)
        .map(|(column, values)| {
            let list = InListExpr::try_new_from_array(
                Arc::clone(column),
                Arc::clone(values),
                false,
                scanned,
            );
            Some(Arc::new(list.ok()?) as _)
        });
    each.collect()
}

/// A test of one column against constants, as the logical expression that means the same.
fn simple(expr: &PhysicalExprRef, scanned: &Schema) -> Option<Expr> {
    let column = |expr: &PhysicalExprRef| {
        let cast = expr.downcast_ref::<CastExpr>();
        let field = scanned.field(
            cast.map_or(expr, CastExpr::expr)
                .downcast_ref::<Column>()?
                .index(),
        );
        let keeps_values =
            |cast: &CastExpr| cast.cast_type().is_integer() && field.data_type().is_integer();
        cast.is_none_or(keeps_values).then_some(field)
    };
    if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
        let (field, op, value) = match column(binary.left()) {
            Some(field) => (field, *binary.op(), binary.right()),
            None => (column(binary.right())?, binary.op().swap()?, binary.left()),
        };
        let value = constant(value)?.cast_to(field.data_type()).ok()?;
        return Some(binary_expr(ident(field.name()), op, lit(value)));
    }
    if let Some(list) = expr.downcast_ref::<InListExpr>() {
        let field = column(list.expr())?;
        let value = |member| constant(member)?.cast_to(field.data_type()).ok().map(lit);
        let values = list.list().iter().map(value).collect::<Option<_>>()?;
        return Some(ident(field.name()).in_list(values, list.negated()));
    }
    let tested = ident(column(expr.children().first()?)?.name());
    match expr.is::<IsNullExpr>() {
        true => Some(tested.is_null()),
        false => expr.is::<IsNotNullExpr>().then(|| tested.is_not_null()),
    }
}

/// The value of an expression that reads no column, as a subquery that has run is.
fn constant(expr: &PhysicalExprRef) -> Option<ScalarValue> {
    if let Some(literal) = expr.downcast_ref::<Literal>() {
        return Some(literal.value().clone());
    }
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options);
    let row = row.ok().filter(|_| collect_columns(expr).is_empty())?;
    ScalarValue::try_from_array(&expr.evaluate(&row).ok()?.into_array(1).ok()?, 0).ok()
}
