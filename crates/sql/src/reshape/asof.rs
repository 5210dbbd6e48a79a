//! `ASOF JOIN`. The rows of both sides are sorted together by their keys and their time, and each of the left takes
//! the values of the last one of the right before it. So the cost is that of a sort, however many rows share a key.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::{Field, FieldRef};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, PartitionEvaluator,
    Signature, Volatility, WindowFrame, WindowUDF, WindowUDFImpl, cast, ident, lit,
};
use datafusion::sql::sqlparser::ast::{JoinConstraint, JoinOperator};

use super::{Context, call};
use crate::error::invalid;
use crate::typing::COMPARED;

/// The columns of the rows that are sorted together, or what their names start with.
const IS_RIGHT: &str = "asof is right";
const LEFT: &str = "asof left";
const RIGHT: &str = "asof right";
const KEY: &str = "asof key";

pub(super) fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    operator: JoinOperator,
    cx: Context<'_>,
) -> Result<LogicalPlanBuilder> {
    use JoinOperator::{Inner, Join, Left, LeftOuter};
    let (condition, keeps_unmatched) = match operator {
        Join(JoinConstraint::On(on)) | Inner(JoinConstraint::On(on)) => (on, false),
        Left(JoinConstraint::On(on)) | LeftOuter(JoinConstraint::On(on)) => (on, true),
        _ => return Err(usage()),
    };
    let [left_schema, right_schema] = [&left, &right].map(|side| Arc::clone(side.schema()));
    let condition = cx.sql_to_expr(condition, &left_schema.join(&right_schema)?)?;
    let (pairs, op) = comparisons(condition, &left_schema, &right_schema).ok_or_else(usage)?;
    let (mut left_keys, mut right_keys) = (Vec::new(), Vec::new());
    for (left, right) in pairs {
        let [left_type, right_type] =
            [left.get_type(&left_schema)?, right.get_type(&right_schema)?]
                .map(|to| cast(lit(ScalarValue::Null), to));
        left_keys.push(call(COMPARED, vec![left, right_type], cx)?);
        right_keys.push(call(COMPARED, vec![right, left_type], cx)?);
    }
    let (time, name) = (left_keys.len() - 1, |kind: &str, index: usize| {
        format!("{kind} {index}")
    });

    let side = |rows: LogicalPlanBuilder, keys: Vec<Expr>, is_right: bool| {
        let mut columns = vec![lit(is_right).alias(IS_RIGHT)];
        columns.extend(
            keys.into_iter()
                .enumerate()
                .map(|(index, key)| key.alias(name(KEY, index))),
        );
        for (kind, schema) in [(LEFT, &left_schema), (RIGHT, &right_schema)] {
            for (index, column) in schema.columns().into_iter().enumerate() {
                let null = ScalarValue::try_from(schema.field(index).data_type())?;
                let value = if (kind == RIGHT) == is_right {
                    Expr::Column(column)
                } else {
                    lit(null)
                };
                columns.push(value.alias(name(kind, index)));
            }
        }
        rows.project(columns)
    };
    let can_match = right_keys
        .iter()
        .fold(lit(true), |all, key| all.and(key.clone().is_not_null()));
    let right = side(
        LogicalPlanBuilder::from(right).filter(can_match)?,
        right_keys,
        true,
    )?;
    let rows = side(left.into(), left_keys, false)?.union(right.build()?)?;

    // A row with no time comes before all of the right. One with the same time comes after it, unless that is no match.
    let order = vec![
        ident(name(KEY, time)).sort(matches!(op, Operator::Gt | Operator::GtEq), true),
        ident(IS_RIGHT).sort(matches!(op, Operator::Gt | Operator::Lt), true),
    ];
    let function = Arc::new(WindowUDF::from(Carried(Signature::any(
        2,
        Volatility::Immutable,
    ))));
    let carried = |column: String| {
        let mut call =
            WindowFunction::new(Arc::clone(&function), vec![ident(&column), ident(IS_RIGHT)]);
        call.params.partition_by = (0..time).map(|index| ident(name(KEY, index))).collect();
        (call.params.order_by, call.params.window_frame) =
            (order.clone(), WindowFrame::new(Some(true)));
        Expr::from(call).alias(format!("last {column}"))
    };
    let windows = (0..right_schema.fields().len())
        .map(|index| name(RIGHT, index))
        .chain([IS_RIGHT.to_owned()]);
    let is_matched = if keeps_unmatched {
        lit(true)
    } else {
        ident(format!("last {IS_RIGHT}")).is_not_null()
    };
    let rows = rows
        .window(windows.map(carried))?
        .filter((!ident(IS_RIGHT)).and(is_matched))?;

    let named = |kind: String, schema: &DFSchema| {
        let columns = schema.columns().into_iter().enumerate();
        Vec::from_iter(columns.map(|(index, column)| {
            ident(name(&kind, index)).alias_qualified(column.relation, column.name)
        }))
    };
    rows.project(
        [
            named(LEFT.to_owned(), &left_schema),
            named(format!("last {RIGHT}"), &right_schema),
        ]
        .concat(),
    )
}

/// The two sides of each comparison, those of the time last, and the operator from the left's time to the right's.
fn comparisons(
    condition: Expr,
    left: &DFSchema,
    right: &DFSchema,
) -> Option<(Vec<(Expr, Expr)>, Operator)> {
    let is_of = |expr: &Expr, side: &DFSchema| {
        expr.any_column_refs()
            && expr
                .column_refs()
                .iter()
                .all(|column| side.has_column(column))
    };
    let (mut pairs, mut times) = (Vec::new(), Vec::new());
    for part in split_conjunction_owned(condition) {
        let Expr::BinaryExpr(BinaryExpr {
            left: first,
            op,
            right: second,
        }) = part
        else {
            return None;
        };
        let (pair, op) = match is_of(&first, left) {
            true => ((*first, *second), op),
            false => ((*second, *first), op.swap()?),
        };
        match op {
            _ if !is_of(&pair.0, left) || !is_of(&pair.1, right) => return None,
            Operator::Eq => pairs.push(pair),
            Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq => times.push((pair, op)),
            _ => return None,
        }
    }
    let [(time, op)] = <[_; 1]>::try_from(times).ok()?;
    pairs.push(time);
    Some((pairs, op))
}

fn usage() -> datafusion::error::DataFusionError {
    invalid(
        "an ASOF JOIN compares its two tables by one of <, <=, > and >=, and otherwise only by =, as in \
         ON a.symbol = b.symbol AND a.time >= b.time. Put any other condition in WHERE, or in a subquery.",
    )
}

/// If `input` is the window of such a join and `condition` is on its left side alone, the condition for the rows that go into it.
pub(crate) fn below_asof(condition: &Expr, input: &LogicalPlan) -> Option<Expr> {
    let is_on_left = condition.any_column_refs()
        && condition
            .column_refs()
            .iter()
            .all(|column| column.name.starts_with(LEFT));
    (matches!(input, LogicalPlan::Window(_)) && is_on_left && !condition.is_volatile())
        .then(|| ident(IS_RIGHT).or(condition.clone()))
}

/// The value of its first argument in the last row for which its second is true.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Carried(Signature);

impl WindowUDFImpl for Carried {
    fn name(&self) -> &str {
        "carried"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn field(&self, call: WindowUDFFieldArgs<'_>) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(
            call.name(),
            call.input_fields()[0].data_type().clone(),
            true,
        )))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs<'_>,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Carrier))
    }
}

#[derive(Debug)]
struct Carrier;

impl PartitionEvaluator for Carrier {
    fn evaluate_all(&mut self, arguments: &[ArrayRef], _: usize) -> Result<ArrayRef> {
        let mut last = None;
        let sources = arguments[1]
            .as_boolean()
            .values()
            .iter()
            .zip(0..)
            .map(|(is_source, row)| {
                last = is_source.then_some(row).or(last);
                last
            });
        Ok(take(
            &arguments[0],
            &sources.collect::<UInt64Array>(),
            None,
        )?)
    }
}
