//! Named windows. The engine knows them only among the selected columns, and passes over the name
//! in `OVER (w ORDER BY x)`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, Interval,
    NamedWindowDefinition, NamedWindowExpr, Query, Select, SetExpr, VisitMut, VisitorMut,
    WindowFrameBound, WindowSpec, WindowType,
};
use lakehead_connector::{Error, Result};

use super::build::number;
use super::{flow, outcome};

pub(super) fn in_order_by(query: &mut Query) -> Result<()> {
    match query.body.as_ref() {
        SetExpr::Select(select) => spell_out(&mut query.order_by, &select.named_window),
        _ => Ok(()),
    }
}

pub(super) fn in_select(select: &mut Select) -> Result<()> {
    spell_out(&mut select.projection, &select.named_window)?;
    spell_out(&mut select.distinct, &select.named_window)?;
    spell_out(&mut select.qualify, &select.named_window)
}

fn spell_out(clause: &mut impl VisitMut, windows: &[NamedWindowDefinition]) -> Result<()> {
    outcome(clause.visit(&mut Calls { windows, depth: 0 }))
}

struct Calls<'a> {
    windows: &'a [NamedWindowDefinition],
    /// A subquery has windows of its own.
    depth: usize,
}

impl VisitorMut for Calls<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Error> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        let (Expr::Function(call), 0) = (expr, self.depth) else {
            return ControlFlow::Continue(());
        };
        let whole = match &call.over {
            Some(WindowType::NamedWindow(name)) => named(name, self.windows),
            Some(WindowType::WindowSpec(window)) if window.window_name.is_some() => {
                extended(window, self.windows)
            }
            _ => return ControlFlow::Continue(()),
        };
        flow(whole.map(|window| call.over = Some(WindowType::WindowSpec(window))))
    }
}

/// A window may build only on those before it.
fn named(name: &Ident, windows: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let position = windows
        .iter()
        .position(|window| window.0.value == name.value);
    let position = position.ok_or_else(|| {
        Error::invalid(format!(
            "no window is called {name}. Define it with WINDOW."
        ))
    })?;
    match &windows[position].1 {
        NamedWindowExpr::NamedWindow(other) => named(other, &windows[..position]),
        NamedWindowExpr::WindowSpec(window) => extended(window, &windows[..position]),
    }
}

fn extended(window: &WindowSpec, windows: &[NamedWindowDefinition]) -> Result<WindowSpec> {
    let Some(name) = &window.window_name else {
        return Ok(window.clone());
    };
    let mut base = named(name, windows)?;
    let is_twice = !window.order_by.is_empty() && !base.order_by.is_empty()
        || window.window_frame.is_some() && base.window_frame.is_some();
    if is_twice || !window.partition_by.is_empty() {
        return Err(Error::invalid(format!(
            "a window that builds on {name} can add only an ORDER BY or a frame that {name} lacks"
        )));
    }
    base.order_by.extend(window.order_by.iter().cloned());
    base.window_frame = base.window_frame.or(window.window_frame.clone());
    Ok(base)
}

/// The engine reads an interval in a frame only as the text of a number, and before it is a cast.
pub(super) fn frame_offsets(expr: &mut Expr) {
    let Expr::Function(Function {
        over:
            Some(WindowType::WindowSpec(WindowSpec {
                window_frame: Some(frame),
                ..
            })),
        ..
    }) = expr
    else {
        return;
    };
    for bound in [&mut frame.start_bound]
        .into_iter()
        .chain(&mut frame.end_bound)
    {
        if let WindowFrameBound::Preceding(Some(offset)) | WindowFrameBound::Following(Some(offset)) =
            bound
            && let Expr::Interval(Interval {
                value,
                leading_field,
                last_field: None,
                ..
            }) = offset.as_ref()
            && let Expr::Value(length) = value.as_ref()
        {
            let length = length
                .clone()
                .into_string()
                .unwrap_or_else(|| length.to_string());
            let unit = leading_field.iter().map(|unit| format!(" {unit}"));
            **offset = number(length + &unit.collect::<String>());
        }
    }
}

/// In `lag(f(x) IGNORE NULLS)`, the parser gives the clause to `f`.
pub(super) fn lift_null_treatment(expr: &mut Expr) {
    let Expr::Function(Function {
        args: FunctionArguments::List(list),
        null_treatment: own @ None,
        over: Some(_),
        ..
    }) = expr
    else {
        return;
    };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(last))) = list.args.last_mut() else {
        return;
    };
    let mut last = last;
    while let Expr::BinaryOp { right: inner, .. } | Expr::UnaryOp { expr: inner, .. } = last {
        last = inner;
    }
    if let Expr::Function(Function {
        over: None,
        null_treatment,
        ..
    }) = last
    {
        *own = null_treatment.take();
    }
}
