//! A tree of joins becomes operators, each of which gives only the columns that are needed above it.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::{ProjectionExec, ProjectionExpr};
use recursive::recursive;

use super::graph::resolved;
use super::search::Tree;
use super::step::{Steps, Tests};
use crate::join::{Join, JoinExec, Kind, Pairing, Side, Source};
use crate::optimize::Plan;

/// Columns, by their positions in the graph.
type Wanted = BTreeSet<usize>;

/// A plan, and which of the graph's columns each of its own is.
struct Assembled {
    plan: Plan,
    columns: Vec<usize>,
}

/// The plan that gives `outputs`, which are expressions of the graph's.
pub(super) fn assemble(
    steps: &Steps<'_>,
    tree: &Tree,
    outputs: Vec<ProjectionExpr>,
) -> Result<Plan> {
    let wanted = columns_of(outputs.iter().map(|output| &output.expr)).collect();
    let joined = node(steps, tree, &wanted)?;
    let outputs = outputs
        .into_iter()
        .map(|output| Ok(ProjectionExpr::new(joined.own(&output.expr)?, output.alias)));
    let outputs = outputs.collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(ProjectionExec::try_new(outputs, joined.plan)?))
}

#[recursive]
fn node(steps: &Steps<'_>, tree: &Tree, wanted: &Wanted) -> Result<Assembled> {
    let Some(parts) = &tree.parts else {
        let input = &steps.graph.inputs[tree.set.trailing_zeros() as usize];
        let columns = (input.first..)
            .take(input.plan.schema().fields().len())
            .collect();
        return Assembled {
            plan: Arc::clone(&input.plan),
            columns,
        }
        .filtered(&steps.own_conditions(tree.set));
    };
    let Tests {
        mut kind,
        mut keys,
        nulls_match,
        within,
        after,
    } = steps.tests(parts.each_ref().map(|part| part.set));
    let given: Wanted = wanted.iter().copied().chain(columns_of(&after)).collect();
    let read = given
        .iter()
        .copied()
        .chain(columns_of(keys.iter().flatten().chain(&within)))
        .collect();
    let mut sides = [
        node(steps, &parts[0], &read)?,
        node(steps, &parts[1], &read)?,
    ];
    if Tree::builds_second(parts) {
        sides.reverse();
        keys.iter_mut().for_each(|key| key.reverse());
        kind = kind.swapped();
    }
    let own_key =
        |[build, probe]: &[PhysicalExprRef; 2]| Ok([sides[0].own(build)?, sides[1].own(probe)?]);
    let pairing = |condition: PhysicalExprRef| -> Result<_> {
        let (columns, sources, schema) =
            picked(&sides, &columns_of([&condition]).collect(), Kind::INNER);
        Ok(Pairing {
            condition: placed(&condition, &columns, &schema)?,
            sources,
            schema,
        })
    };
    let (columns, sources, schema) = picked(&sides, &given, kind);
    let join = Join {
        kind,
        keys: keys.iter().map(own_key).collect::<Result<_>>()?,
        nulls_match,
        pairing: within.map(pairing).transpose()?,
        sources,
        schema,
    };
    let plan = Arc::new(JoinExec::new(Arc::new(join), sides.map(|side| side.plan)));
    Assembled { plan, columns }.filtered(&after)
}

/// Those of the `wanted` columns that the two sides have: which they are, where, and their schema.
fn picked(
    sides: &[Assembled; 2],
    wanted: &Wanted,
    kind: Kind,
) -> (Vec<usize>, Vec<Source>, SchemaRef) {
    let (mut columns, mut sources, mut fields) = (Vec::new(), Vec::new(), Vec::new());
    for side in [Side::Build, Side::Probe] {
        let Assembled { plan, columns: own } = &sides[side as usize];
        for (position, &column) in own
            .iter()
            .enumerate()
            .filter(|(_, column)| wanted.contains(column))
        {
            let field = plan.schema().field(position).clone();
            fields.push(if kind.pads(side) {
                field.with_nullable(true)
            } else {
                field
            });
            columns.push(column);
            sources.push((side, position));
        }
    }
    (
        columns,
        sources,
        Arc::new(Schema::new(Fields::from(fields))),
    )
}

fn columns_of<'a>(
    exprs: impl IntoIterator<Item = &'a PhysicalExprRef>,
) -> impl Iterator<Item = usize> {
    exprs
        .into_iter()
        .flat_map(collect_columns)
        .map(|column| column.index())
}

/// An expression of the graph's, on rows that have these of its `columns`.
fn placed(expr: &PhysicalExprRef, columns: &[usize], schema: &Schema) -> Result<PhysicalExprRef> {
    resolved(expr, |wanted| {
        let position = columns.iter().position(|&column| column == wanted)?;
        Some(Arc::new(Column::new(
            schema.field(position).name(),
            position,
        )))
    })
}

impl Assembled {
    fn own(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        placed(expr, &self.columns, &self.plan.schema())
    }

    fn filtered(mut self, conditions: &[PhysicalExprRef]) -> Result<Self> {
        for condition in conditions {
            self.plan = Arc::new(FilterExec::try_new(self.own(condition)?, self.plan)?);
        }
        Ok(self)
    }
}
