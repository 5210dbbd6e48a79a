//! The engine's joins, as the query has written them.

use std::sync::Arc;

use datafusion::common::{JoinType, NullEquality, internal_err};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use recursive::recursive;

use crate::join::{Keep, Kind};
use crate::optimize::Plan;
use crate::typing::fails_on_some_value;

/// Its left side stands where a build side would.
pub(super) struct Written<'a> {
    pub(super) inputs: [&'a Plan; 2],
    pub(super) kind: Kind,
    pub(super) keys: &'a [(PhysicalExprRef, PhysicalExprRef)],
    pub(super) nulls_match: bool,
    pub(super) filter: Option<&'a JoinFilter>,
    pub(super) projection: Option<&'a [usize]>,
}

impl<'a> Written<'a> {
    pub(super) fn of(plan: &'a Plan) -> Result<Option<Self>> {
        let [left, right] = plan.children()[..] else {
            return Ok(None);
        };
        let cross = Self {
            inputs: [left, right],
            kind: Kind::INNER,
            keys: &[],
            nulls_match: false,
            filter: None,
            projection: None,
        };
        Ok(if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            if join.null_aware {
                return internal_err!("NOT IN has reached the engine");
            }
            Some(Self {
                kind: kind(join.join_type)?,
                keys: join.on(),
                nulls_match: join.null_equality == NullEquality::NullEqualsNull,
                filter: join.filter(),
                projection: join.projection.as_deref(),
                ..cross
            })
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            Some(Self {
                kind: kind(*join.join_type())?,
                filter: join.filter(),
                projection: join.projection().as_deref(),
                ..cross
            })
        } else {
            plan.is::<CrossJoinExec>().then_some(cross)
        })
    }

    /// Whether it may change places with other joins. A full join has rows that come from neither side alone.
    fn can_move(&self) -> bool {
        let keys = self.keys.iter().flat_map(|(left, right)| [left, right]);
        let is_full = self.kind.build != Keep::None && self.kind.probe != Keep::None;
        !is_full
            && !keys
                .chain(self.filter.map(JoinFilter::expression))
                .any(is_volatile)
    }
}

fn kind(written: JoinType) -> Result<Kind> {
    let (pairs, build, probe) = match written {
        JoinType::Inner => (true, Keep::None, Keep::None),
        JoinType::Left => (true, Keep::Unmatched, Keep::None),
        JoinType::Right => (true, Keep::None, Keep::Unmatched),
        JoinType::Full => (true, Keep::Unmatched, Keep::Unmatched),
        JoinType::LeftSemi => (false, Keep::Matched, Keep::None),
        JoinType::RightSemi => (false, Keep::None, Keep::Matched),
        JoinType::LeftAnti => (false, Keep::Unmatched, Keep::None),
        JoinType::RightAnti => (false, Keep::None, Keep::Unmatched),
        JoinType::LeftMark | JoinType::RightMark => {
            return internal_err!("a subquery has reached the engine");
        }
    };
    Ok(Kind {
        pairs,
        build,
        probe,
    })
}

/// Whether `plan` is a join that may move, under nothing but what can as well be done later.
#[recursive]
pub(super) fn is_open(plan: &Plan) -> bool {
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let is_plain = filter.fetch().is_none()
            && filter.projection().is_none()
            && !is_volatile(filter.predicate());
        is_plain && is_open(filter.input())
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        let is_cheap = |ProjectionExpr { expr, .. }: &ProjectionExpr| {
            expr.is::<Column>() || is_arithmetic(expr, projection.input())
        };
        projection.expr().iter().all(is_cheap) && is_open(projection.input())
    } else {
        Written::of(plan).is_ok_and(|join| join.is_some_and(|join| join.can_move()))
    }
}

/// Such as the cast of a key. It is worked out again wherever it is used, so it names one column once.
/// That may be on rows that the joins below it remove, so it cannot fail.
fn is_arithmetic(expr: &PhysicalExprRef, input: &Arc<dyn ExecutionPlan>) -> bool {
    let is_operand = |part: &&PhysicalExprRef| !collect_columns(part).is_empty();
    let operands: Vec<_> = expr.children().into_iter().filter(is_operand).collect();
    let is_number = expr
        .data_type(&input.schema())
        .is_ok_and(|of| of.is_primitive());
    is_number
        && !is_volatile(expr)
        && !fails_on_some_value(expr)
        && operands.len() <= 1
        && operands.iter().all(|part| is_arithmetic(part, input))
}
