//! Some joins, taken apart: their inputs, and what ties those together.
//!
//! Expressions here name a column by its position among those of all the inputs.

use std::sync::Arc;

use datafusion::common::{JoinSide, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use recursive::recursive;

use super::written::{Written, is_open};
use crate::expressions::substituted;
use crate::join::{Keep, Kind};
use crate::optimize::Plan;
use crate::optimize::cardinality::Cardinality;
use crate::typing::fails_on_some_value;

/// Some of the inputs, with a bit for each.
pub(super) type Set = u64;

/// Plans an input that is not taken apart.
type Planner<'a> = dyn Fn(&Plan) -> Result<(Plan, Cardinality)> + 'a;

pub(super) struct Graph {
    pub(super) inputs: Vec<Input>,
    /// The columns of all inputs.
    pub(super) known: Cardinality,
    /// The input of each.
    owners: Vec<usize>,
    /// The keys of inner joins.
    pub(super) equalities: Vec<[PhysicalExprRef; 2]>,
    /// In the order in which they were to be applied, since one may keep a later one from failing.
    pub(super) conditions: Vec<Condition>,
    joins: usize,
}

pub(super) struct Input {
    pub(super) plan: Plan,
    pub(super) rows: f64,
    /// The position of its first column.
    pub(super) first: usize,
    pub(super) attachment: Option<Attachment>,
}

/// How an input is joined that is not free to move, such as the right side of a left join. It is
/// joined alone, to any rows that have what it needs.
pub(super) struct Attachment {
    /// With those rows as the build side.
    pub(super) kind: Kind,
    pub(super) needs: Set,
    /// Each on those rows, and then on the input.
    pub(super) keys: Vec<[PhysicalExprRef; 2]>,
    pub(super) nulls_match: bool,
    pub(super) condition: Option<PhysicalExprRef>,
}

pub(super) struct Condition {
    pub(super) expr: PhysicalExprRef,
    pub(super) needs: Set,
    /// Those that were one expression have the same number.
    pub(super) group: usize,
}

/// A plan that has been taken apart.
struct Part {
    set: Set,
    columns: Vec<PhysicalExprRef>,
}

impl Graph {
    /// Takes `top` apart, and if it `opens`, the joins below it too. Gives its columns.
    pub(super) fn new(
        top: &Plan,
        opens: bool,
        planner: &Planner<'_>,
    ) -> Result<(Self, Vec<PhysicalExprRef>)> {
        let mut graph = Self {
            inputs: Vec::new(),
            known: Cardinality {
                rows: f64::MAX,
                columns: Vec::new(),
            },
            owners: Vec::new(),
            equalities: Vec::new(),
            conditions: Vec::new(),
            joins: 0,
        };
        let part = match Written::of(top)? {
            Some(join) if !opens => graph.add_attached(&join, false, planner)?,
            _ => graph.add(top, planner)?,
        };
        Ok((graph, part.columns))
    }

    pub(super) fn needs(&self, expr: &PhysicalExprRef) -> Set {
        collect_columns(expr)
            .iter()
            .fold(0, |set, column| set | 1 << self.owners[column.index()])
    }

    #[recursive]
    fn add(&mut self, plan: &Plan, planner: &Planner<'_>) -> Result<Part> {
        if self.joins + 1 >= Set::BITS as usize || !is_open(plan) {
            return self.add_whole(plan, planner);
        }
        if let Some(filter) = plan.downcast_ref::<FilterExec>() {
            let part = self.add(filter.input(), planner)?;
            self.add_condition(&part.resolve(filter.predicate())?, part.set);
            return Ok(part);
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let part = self.add(projection.input(), planner)?;
            let columns = projection
                .expr()
                .iter()
                .map(|output| part.resolve(&output.expr));
            return Ok(Part {
                columns: columns.collect::<Result<_>>()?,
                ..part
            });
        }
        self.joins += 1;
        match Written::of(plan)? {
            Some(join) if join.kind == Kind::INNER && !join.nulls_match => {
                self.add_inner(&join, planner)
            }
            Some(join) => self.add_attached(&join, true, planner),
            None => self.add_whole(plan, planner),
        }
    }

    fn add_whole(&mut self, plan: &Plan, planner: &Planner<'_>) -> Result<Part> {
        let ((plan, estimate), number, first) =
            (planner(plan)?, self.inputs.len(), self.owners.len());
        let schema = plan.schema();
        let columns = schema
            .fields()
            .iter()
            .zip(first..)
            .map(|(field, position)| Arc::new(Column::new(field.name(), position)) as _);
        self.owners.resize(first + schema.fields().len(), number);
        self.known.columns.extend(estimate.columns);
        self.inputs.push(Input {
            plan,
            rows: estimate.rows,
            first,
            attachment: None,
        });
        Ok(Part {
            set: 1 << number,
            columns: columns.collect(),
        })
    }

    fn add_inner(&mut self, join: &Written<'_>, planner: &Planner<'_>) -> Result<Part> {
        let parts = [
            self.add(join.inputs[0], planner)?,
            self.add(join.inputs[1], planner)?,
        ];
        let set = parts[0].set | parts[1].set;
        for sides in keys(join, &parts)? {
            match sides.each_ref().map(|side| self.needs(side)) {
                [0, _] | [_, 0] => self.add_condition(&equal(&sides), set),
                _ => self.equalities.push(sides),
            }
        }
        if let Some(condition) = condition(join, &parts)? {
            self.add_condition(&condition, set);
        }
        Ok(joined(join, parts))
    }

    /// If it `opens`, the side whose rows stay is taken apart too.
    fn add_attached(
        &mut self,
        join: &Written<'_>,
        opens: bool,
        planner: &Planner<'_>,
    ) -> Result<Part> {
        let is_mirrored = join.kind.build == Keep::None && join.kind.probe != Keep::None;
        let [staying, attached] =
            [is_mirrored, !is_mirrored].map(|side| join.inputs[usize::from(side)]);
        let staying = if opens {
            self.add(staying, planner)?
        } else {
            self.add_whole(staying, planner)?
        };
        let (stays, mut parts) = (staying.set, [staying, self.add_whole(attached, planner)?]);
        if is_mirrored {
            parts.reverse();
        }
        let (mut keys, condition) = (keys(join, &parts)?, condition(join, &parts)?);
        if is_mirrored {
            keys.iter_mut().for_each(|sides| sides.reverse());
        }
        let read = keys
            .iter()
            .flatten()
            .chain(&condition)
            .fold(0, |set, expr| set | self.needs(expr));
        let attachment = Attachment {
            kind: if is_mirrored {
                join.kind.swapped()
            } else {
                join.kind
            },
            needs: Some(read & stays)
                .filter(|&needs| needs != 0)
                .unwrap_or(stays),
            keys,
            nulls_match: join.nulls_match,
            condition,
        };
        let last = self.inputs.len() - 1;
        self.inputs[last].attachment = Some(attachment);
        Ok(joined(join, parts))
    }

    /// A part that reads no column is applied where it was, to the rows of `set`. So is one that can fail,
    /// if it compares inputs that no key ties: joined first, those make pairs that the query never does.
    fn add_condition(&mut self, condition: &PhysicalExprRef, set: Set) {
        let group = self.conditions.len();
        for part in split_conjunction(condition) {
            let needs = self.needs(part);
            let is_keyed = |[first, second]: &[PhysicalExprRef; 2]| {
                self.needs(first) | self.needs(second) == needs
            };
            let stays = needs == 0
                || needs.count_ones() > 1
                    && fails_on_some_value(part)
                    && !self.equalities.iter().any(is_keyed);
            let needs = if stays { set } else { needs };
            self.conditions.push(Condition {
                expr: Arc::clone(part),
                needs,
                group,
            });
        }
    }
}

impl Part {
    fn resolve(&self, expr: &PhysicalExprRef) -> Result<PhysicalExprRef> {
        resolved(expr, |position| self.columns.get(position).cloned())
    }
}

pub(super) fn resolved(
    expr: &PhysicalExprRef,
    origin: impl Fn(usize) -> Option<PhysicalExprRef>,
) -> Result<PhysicalExprRef> {
    substituted(expr, origin)
        .ok_or_else(|| internal_datafusion_err!("a join lacks a column of {expr}"))
}

pub(super) fn equal([left, right]: &[PhysicalExprRef; 2]) -> PhysicalExprRef {
    Arc::new(BinaryExpr::new(
        Arc::clone(left),
        Operator::Eq,
        Arc::clone(right),
    ))
}

fn keys(join: &Written<'_>, [left, right]: &[Part; 2]) -> Result<Vec<[PhysicalExprRef; 2]>> {
    join.keys
        .iter()
        .map(|key| Ok([left.resolve(&key.0)?, right.resolve(&key.1)?]))
        .collect()
}

fn condition(join: &Written<'_>, parts: &[Part; 2]) -> Result<Option<PhysicalExprRef>> {
    let Some(filter) = join.filter else {
        return Ok(None);
    };
    let origin = |position: usize| {
        let source = filter.column_indices().get(position)?;
        parts[usize::from(source.side == JoinSide::Right)]
            .columns
            .get(source.index)
            .cloned()
    };
    resolved(filter.expression(), origin).map(Some)
}

fn joined(join: &Written<'_>, [left, right]: [Part; 2]) -> Part {
    let Kind {
        pairs,
        build,
        probe,
    } = join.kind;
    let shown = [(left.columns, build), (right.columns, probe)]
        .into_iter()
        .filter(|&(_, keep)| pairs || keep != Keep::None);
    let all: Vec<_> = shown.flat_map(|(columns, _)| columns).collect();
    let columns = match join.projection {
        Some(positions) => positions
            .iter()
            .map(|&position| Arc::clone(&all[position]))
            .collect(),
        None => all,
    };
    Part {
        set: left.set | right.set,
        columns,
    }
}
