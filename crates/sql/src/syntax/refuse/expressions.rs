//! Expressions and calls.

use datafusion::execution::SessionState;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, DataType, ExactNumberInfo, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, OrderByExpr, UnaryOperator, WindowType,
};
use lakehead_connector::{Error, Result};

use super::none_of;
use crate::error::refusal;
use crate::parse::NO_LAMBDA;

/// The engine refuses these too, but shows its syntax tree to say so.
pub(super) fn check_expr(expr: &Expr, engine: &SessionState) -> Result<()> {
    let name = match expr {
        Expr::Function(call) => return check_call(call, engine),
        Expr::BinaryOp {
            op: BinaryOperator::DuckIntegerDivide | BinaryOperator::MyIntegerDivide,
            ..
        } => "// or DIV. With two integers, / cuts the fraction off.",
        Expr::Cast { array: true, .. } => "CAST(… AS type ARRAY). Write type[].",
        Expr::Cast {
            format: Some(_), ..
        } => "FORMAT in a cast. Use to_char or to_timestamp.",
        Expr::Cast {
            data_type: DataType::Float(ExactNumberInfo::PrecisionAndScale(..)),
            ..
        } => "FLOAT with a scale",
        Expr::Collate { .. } => "COLLATE. Text is compared by its bytes.",
        Expr::Convert { .. } => "CONVERT. Use CAST.",
        Expr::InUnnest { .. } => "IN UNNEST. Use = ANY (list).",
        Expr::Interval(interval) if interval.last_field.is_some() => {
            "an interval from one unit TO another. Write INTERVAL '1 year 2 months'."
        }
        Expr::IsNormalized { .. } => "IS NORMALIZED",
        Expr::JsonAccess { .. } => "a JSON path with a colon",
        Expr::Lambda(_) => "a lambda",
        Expr::MatchAgainst { .. } => "MATCH … AGAINST",
        Expr::MemberOf(_) => "MEMBER OF",
        Expr::OuterJoin(_) => "(+). Use LEFT JOIN.",
        Expr::Prefixed { .. } => "a character set before a text",
        Expr::Prior(_) => "PRIOR",
        Expr::Trim {
            trim_characters: Some(sets),
            ..
        } if sets.len() > 1 => "trim with over two arguments",
        Expr::UnaryOp { op, .. }
            if !matches!(
                op,
                UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not
            ) =>
        {
            return Err(refusal(format_args!("the operator {op} before a value")));
        }
        _ => return Ok(()),
    };
    Err(refusal(name))
}

fn check_call(call: &Function, engine: &SessionState) -> Result<()> {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        filter,
        null_treatment,
        over,
        within_group,
    } = call;
    let list = match args {
        FunctionArguments::List(list) => Some(list),
        FunctionArguments::None => None,
        FunctionArguments::Subquery(_) => {
            return Err(refusal(format_args!(
                "{name}(SELECT …). Use (SELECT array_agg(…) …)."
            )));
        }
    };
    let clauses = list.map_or(&[][..], |list| &list.clauses);
    let order = clauses.iter().find_map(|clause| match clause {
        FunctionArgumentClause::OrderBy(keys) => Some(keys),
        _ => None,
    });
    let window_order = over.iter().filter_map(|window| match window {
        WindowType::WindowSpec(window) => Some(&window.order_by),
        WindowType::NamedWindow(_) => None,
    });
    window_order
        .chain(order)
        .chain([within_group])
        .try_for_each(|keys| check_order(keys))?;

    let lower = name.to_string().to_lowercase();
    if engine.higher_order_functions().contains_key(&lower) {
        return Err(refusal(format_args!(
            "{name}, which takes a lambda. {NO_LAMBDA}"
        )));
    }
    if lower == "columns" {
        return Err(refusal(
            "COLUMNS(…). Name the columns, or write * EXCLUDE (…).",
        ));
    }
    let is_positional =
        ["first_value", "last_value", "nth_value", "lag", "lead"].contains(&lower.as_str());
    let is_scalar = engine.scalar_functions().contains_key(&lower) || lower.starts_with("unnest");
    let is_window_only = over.is_some() && engine.window_functions().contains_key(&lower);
    let treats_nulls = null_treatment.is_some()
        || clauses
            .iter()
            .any(|clause| matches!(clause, FunctionArgumentClause::IgnoreOrRespectNulls(_)));
    let is_distinct = list.is_some_and(|list| list.duplicate_treatment.is_some());
    let takes_no_rows = is_scalar || is_window_only;
    let keeps_repeats = ["approx_percentile", "corr", "covar", "nth_value", "regr_"]
        .iter()
        .any(|start| lower.starts_with(start));
    let takes_row = list.iter().flat_map(|list| &list.args).any(|argument| {
        matches!(
            argument,
            FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(_))
        )
    });
    if over.is_none()
        && engine.window_functions().contains_key(&lower)
        && !engine.aggregate_functions().contains_key(&lower)
    {
        return Err(Error::invalid(format!(
            "{name} needs a window. Add OVER (…)."
        )));
    }
    let refused = [
        (
            *parameters != FunctionArguments::None,
            "two lists of arguments",
        ),
        ((takes_no_rows || keeps_repeats) && is_distinct, "DISTINCT"),
        (takes_row, "table.* in place of a column"),
        (takes_no_rows && filter.is_some(), "FILTER"),
        (
            takes_no_rows && (order.is_some() || !within_group.is_empty()),
            "ORDER BY",
        ),
        (is_scalar && over.is_some(), "OVER"),
        (
            treats_nulls && (is_scalar || over.is_some() && !is_positional),
            "IGNORE NULLS or RESPECT NULLS",
        ),
    ];
    none_of(refused).map_err(|error| Error::unsupported(format!("{error} in a call of {name}")))
}

pub(super) fn check_order(keys: &[OrderByExpr]) -> Result<()> {
    let is_filled = |OrderByExpr {
                         expr: _,
                         options: _,
                         with_fill,
                     }: &OrderByExpr| with_fill.is_some();
    none_of([(keys.iter().any(is_filled), "WITH FILL")])
}
