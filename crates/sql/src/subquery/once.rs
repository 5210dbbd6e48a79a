//! Rows that are read in several places, and must be the same in all.
//!
//! The engine works a plan out anew for each use. A limit may then pick other rows, `random()` other
//! numbers, and a sum of floats another last digit.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use super::Context;

/// All nodes of one name give the rows of whichever is read first.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Once {
    pub(super) name: String,
    pub(super) input: Arc<LogicalPlan>,
}

impl Once {
    pub(crate) fn plan(name: String, input: LogicalPlan) -> LogicalPlan {
        let node = Arc::new(Self {
            name,
            input: Arc::new(input),
        });
        LogicalPlan::Extension(Extension { node })
    }

    pub(super) fn of(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }
}

/// The same plan, which gives the same rows each time that it is read.
pub(super) fn repeatable(plan: LogicalPlan, cx: &Context) -> Result<LogicalPlan> {
    let mut may_vary = false;
    plan.apply(|node| {
        may_vary |= match node {
            _ if Once::of(node).is_some() => return Ok(TreeNodeRecursion::Jump),
            LogicalPlan::Limit(_) | LogicalPlan::Window(_) => true,
            LogicalPlan::Aggregate(aggregate) => {
                let results = aggregate.schema.fields().iter().rev();
                let is_steady = |(call, result): (&Expr, &arrow::datatypes::FieldRef)| {
                    matches!(call.clone().unalias(), Expr::AggregateFunction(call)
                        if matches!(call.func.name(), "count" | "min" | "max" | "sum") && !result.data_type().is_floating())
                };
                !aggregate.aggr_expr.iter().rev().zip(results).all(is_steady)
            }
            _ => false,
        } || is_volatile(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(if may_vary {
        Once::plan(cx.new_name("rows"), plan)
    } else {
        plan
    })
}

fn is_volatile(node: &LogicalPlan) -> bool {
    node.expressions().iter().any(Expr::is_volatile)
}

/// A table of `WITH` that calls `random()` or its like has the same rows at each mention.
pub(super) fn share_volatile_tables(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut tables, mut has_volatile) = (Vec::<(LogicalPlan, usize)>::new(), false);
    plan.apply_with_subqueries(|node| {
        has_volatile |= is_volatile(node);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !has_volatile {
        return Ok(plan);
    }
    plan.apply_with_subqueries(|node| {
        if matches!(node, LogicalPlan::SubqueryAlias(_))
            && node.exists(|node| Ok(is_volatile(node)))?
        {
            if let Some((_, mentions)) = tables.iter_mut().find(|(table, _)| table == node) {
                *mentions += 1;
                return Ok(TreeNodeRecursion::Jump);
            }
            tables.push((node.clone(), 1));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    let share = |node: LogicalPlan| {
        let shared = tables
            .iter()
            .position(|(table, mentions)| *mentions > 1 && *table == node);
        Ok(match shared {
            Some(index) => Transformed::new(
                Once::plan(format!("table#{index}"), node),
                true,
                TreeNodeRecursion::Jump,
            ),
            None => Transformed::no(node),
        })
    };
    plan.transform_down_with_subqueries(share).data()
}

impl PartialOrd for Once {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (&self.name, &self.input).partial_cmp(&(&other.name, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for Once {
    fn name(&self) -> &str {
        "Once"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Once: {}", self.name)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self {
            name: self.name.clone(),
            input: Arc::new(inputs.remove(0)),
        })
    }
}
