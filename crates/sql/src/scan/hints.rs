//! The filters of a running query become one scan's hints.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Operator, binary_expr, ident, lit};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CaseExpr, Column, DynamicFilterPhysicalExpr, InListExpr, IsNotNullExpr, IsNullExpr,
    Literal,
};
use datafusion::physical_expr::utils::{collect_columns, reassign_expr_columns};
use lakehead_connector::{Condition, Hints};

use super::conditions::SqlLeaf;
use super::keys::{Keys, bare_column};
use super::predicates::to_predicate;
use crate::expressions::{evaluated, substituted};
use crate::join::Learned;

/// A filter of some operator, on its way down to a scan.
#[derive(Clone, Debug)]
pub(crate) struct Hint {
    /// It reads the input of that operator.
    test: Test,
    /// Each of those columns, by its position, in terms of the rows that the hint has reached.
    columns: HashMap<usize, PhysicalExprRef>,
    /// What a top-k sorts by first, in those terms, and whether it descends.
    pub(super) order: Option<(PhysicalExprRef, bool)>,
}

#[derive(Clone, Debug)]
enum Test {
    Filter(PhysicalExprRef),
    /// That the values of some expressions are among a join's keys.
    Keys(Vec<PhysicalExprRef>, Keys),
}

impl Hint {
    pub(crate) fn new(filter: PhysicalExprRef, order: Option<(PhysicalExprRef, bool)>) -> Self {
        Self {
            columns: own_columns([&filter]),
            test: Test::Filter(filter),
            order,
        }
    }

    /// The hints for a join's probe side, whose `keys` must be among those that it has `learned`.
    /// Each of several keys has a hint of its own too, which may reach another scan.
    pub(crate) fn of_keys(keys: &[PhysicalExprRef], learned: &Learned) -> Vec<Self> {
        let hint = |keys: &[PhysicalExprRef], column| Self {
            columns: own_columns(keys),
            test: Test::Keys(
                keys.to_vec(),
                Keys {
                    learned: Arc::clone(learned),
                    column,
                },
            ),
            order: None,
        };
        let each = (0..keys.len())
            .filter(|_| keys.len() > 1)
            .map(|column| hint(&keys[column..=column], Some(column)));
        each.chain((!keys.is_empty()).then(|| hint(keys, None)))
            .collect()
    }

    pub(super) fn filter(&self) -> Option<&PhysicalExprRef> {
        match &self.test {
            Test::Filter(filter) => Some(filter),
            Test::Keys(..) => None,
        }
    }

    /// The hint one operator further down, if `origin` knows where each of its columns comes from.
    pub(crate) fn below(&self, origin: impl Fn(usize) -> Option<PhysicalExprRef>) -> Option<Self> {
        let column = |(&position, expr)| Some((position, substituted(expr, &origin)?));
        let order =
            |(expr, descending): &(_, bool)| Some((substituted(expr, &origin)?, *descending));
        Some(Self {
            test: self.test.clone(),
            columns: self.columns.iter().map(column).collect::<Option<_>>()?,
            order: self.order.as_ref().and_then(order),
        })
    }

    /// Whether it comes from a join or a top-k, and not from the query's own text.
    pub(crate) fn is_learned(&self) -> bool {
        self.filter()
            .is_none_or(|filter| filter.is::<DynamicFilterPhysicalExpr>())
    }

    /// The names of the columns that it reads.
    pub(super) fn names(&self) -> impl Iterator<Item = String> {
        let columns = self.columns.values().flat_map(collect_columns);
        columns.map(|column| column.name().to_owned())
    }

    /// It changes whenever the hint does.
    fn generation(&self) -> u64 {
        match &self.test {
            Test::Filter(filter) => filter.snapshot_generation(),
            Test::Keys(_, keys) => keys.learned.get().is_some().into(),
        }
    }

    fn condition(&self, scanned: &Schema) -> Option<Condition> {
        let here = |expr: &PhysicalExprRef| {
            substituted(expr, |position| self.columns.get(&position).cloned())
        };
        match &self.test {
            Test::Filter(filter) => {
                let now = filter
                    .snapshot()
                    .ok()?
                    .unwrap_or_else(|| Arc::clone(filter));
                condition(&here(&now)?, scanned).ok()
            }
            Test::Keys(exprs, keys) => keys.condition(
                &exprs.iter().map(here).collect::<Option<Vec<_>>>()?,
                scanned,
            ),
        }
    }
}

fn own_columns<'a>(
    exprs: impl IntoIterator<Item = &'a PhysicalExprRef>,
) -> HashMap<usize, PhysicalExprRef> {
    let own = |column: Column| (column.index(), Arc::new(column) as _);
    exprs
        .into_iter()
        .flat_map(collect_columns)
        .map(own)
        .collect()
}

/// `hints` that have reached a scan of the columns `scanned`. Each is translated when it is first
/// asked for, by when its subqueries have run, and again whenever it has changed.
pub(super) fn to_hints(hints: Vec<Hint>, scanned: SchemaRef) -> Hints {
    if hints.is_empty() {
        return Hints::default();
    }
    let last = Mutex::new((Vec::new(), Arc::<[Condition]>::default()));
    Hints::new(move || {
        let generations: Vec<_> = hints.iter().map(|hint| hint.generation()).collect();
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

/// A test of one column against constants, as the logical expression that means the same.
fn simple(expr: &PhysicalExprRef, scanned: &Schema) -> Option<Expr> {
    let column = |expr| bare_column(expr, scanned);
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
    collect_columns(expr).is_empty().then(|| evaluated(expr))?
}
