//! What is checked and spelled out in a query's syntax tree, before the engine plans it.

mod build;
mod clauses;
mod draws;
mod duplicates;
mod refuse;
mod rows;
mod scope;
mod shorthand;
mod star;
mod structure;
mod using;
mod windows;

use std::ops::ControlFlow;

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Query, Select, TableFactor, VisitMut, VisitorMut,
    visit_expressions_mut,
};
use lakehead_connector::{Error, Result};

pub(crate) use self::draws::is_volatile;
pub(crate) use self::scope::{Columns, Tables};
pub(crate) use self::shorthand::SHORTHANDS;
use crate::names::name_outputs;
use crate::parse::SUMMARY;

/// `node` is a query, or an expression that stands alone.
pub(crate) fn prepare(
    node: &mut impl VisitMut,
    tables: &Tables,
    engine: &SessionState,
) -> Result<()> {
    outcome(visit_expressions_mut(node, |expr| {
        windows::lift_null_treatment(expr);
        ControlFlow::Continue(())
    }))?;
    outcome(node.visit(&mut refuse::Refuser(engine)))?;
    using::resolve(node, tables)?;
    outcome(node.visit(&mut Speller::default()))
}

fn outcome(flow: ControlFlow<Error>) -> Result<()> {
    flow.break_value().map_or(Ok(()), Err)
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// Writes what the engine lacks or misreads in terms that it gets right.
#[derive(Default)]
struct Speller {
    /// How many it has seen.
    subqueries: usize,
}

impl Speller {
    fn set_apart(&mut self, subquery: &mut Box<Query>) -> ControlFlow<Error> {
        self.subqueries += 1;
        flow(draws::set_apart(subquery, self.subqueries))
    }
}

impl VisitorMut for Speller {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(
            clauses::fetch_as_limit(query)
                .and_then(|()| clauses::order_by_all(query))
                .and_then(|()| windows::in_order_by(query)),
        )
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        clauses::semi_joins(&mut select.from);
        select.from.iter_mut().for_each(clauses::nest_asof_joins);
        duplicates::number(select);
        flow(clauses::grouping_sets(select).and_then(|()| windows::in_select(select)))
    }

    /// The names of a summary's columns are its values, so they are spelled as they were written.
    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table {
            name,
            args: Some(call),
            ..
        } = factor
            && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Subquery(query)))] =
                &mut call.args[..]
            && name.to_string() == SUMMARY
        {
            let mut typed = query.clone();
            name_outputs(query, &mut typed);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::NestedJoin {
            table_with_joins, ..
        } = factor
        {
            clauses::nest_asof_joins(table_with_joins);
        }
        if let TableFactor::Derived {
            subquery,
            alias: Some(_),
            lateral: false,
            ..
        } = factor
        {
            self.set_apart(subquery)?;
        }
        flow(clauses::sample(factor))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Subquery(subquery)
            | Expr::InSubquery { subquery, .. }
            | Expr::Exists { subquery, .. } => self.set_apart(subquery),
            _ => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        windows::frame_offsets(expr);
        flow(
            rows::spell_out(expr)
                .and_then(|()| structure::spell_out(expr))
                .map(|()| shorthand::spell_out(expr)),
        )
    }
}
