//! Pieces of syntax trees.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr,
    FunctionArgumentList, FunctionArguments, Ident, JoinConstraint, JoinOperator, Query, Select,
    SetExpr, TableAlias, TableFactor, UnaryOperator, Value,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use lakehead_connector::Result;

use crate::error::from_engine;

pub(super) fn name(name: impl Into<String>) -> Ident {
    Ident::with_quote('"', name)
}

pub(super) fn text(text: impl ToString) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_string()))
}

pub(super) fn number(number: impl ToString) -> Expr {
    Expr::value(Value::Number(number.to_string(), false))
}

pub(super) fn null() -> Expr {
    Expr::value(Value::Null)
}

/// A null of some type, which is how a call is told that type.
pub(super) fn null_of(data_type: DataType) -> Expr {
    Expr::Cast {
        kind: CastKind::Cast,
        expr: Box::new(null()),
        data_type,
        array: false,
        format: None,
    }
}

/// Takes an expression out of its place.
pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, null())
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp {
        left: Box::new(left),
        op,
        right: Box::new(right),
    }
}

pub(super) fn negated_if(is_negated: bool, condition: Expr) -> Expr {
    match is_negated {
        true => Expr::UnaryOp {
            op: UnaryOperator::Not,
            expr: Box::new(condition),
        },
        false => condition,
    }
}

/// The `parts` joined by `AND` or `OR`, in a tree that stays shallow however many they are.
pub(super) fn joined(mut parts: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if parts.len() < 2 {
        return parts
            .pop()
            .unwrap_or(Expr::value(Value::Boolean(*op == BinaryOperator::And)));
    }
    let rest = parts.split_off(parts.len() / 2);
    binary(joined(parts, op), op.clone(), joined(rest, op))
}

pub(super) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let arguments = arguments
        .into_iter()
        .map(|argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)));
    Expr::Function(Function {
        name: Ident::new(function).into(),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args: arguments.collect(),
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}

pub(super) fn alias(table: Ident) -> TableAlias {
    TableAlias {
        explicit: true,
        name: table,
        columns: Vec::new(),
        at: None,
    }
}

pub(super) fn derived(subquery: Box<Query>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::Derived {
        lateral: false,
        subquery,
        alias,
        sample: None,
    }
}

/// `SELECT * FROM table`, after `change` has had its say.
pub(super) fn select_from(
    table: TableFactor,
    change: impl FnOnce(&mut Select),
) -> Result<Box<Query>> {
    let parser = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t");
    let mut query = parser
        .and_then(|mut parser| parser.parse_query())
        .map_err(from_engine)?;
    if let SetExpr::Select(select) = query.body.as_mut() {
        select.from[0].relation = table;
        change(select);
    }
    Ok(query)
}

/// The condition of a join that Lakehead has.
pub(super) fn constraint(join: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on)
        | FullOuter(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) | RightSemi(on) | Anti(on)
        | LeftAnti(on) | RightAnti(on) => Some(on),
        CrossApply
        | OuterApply
        | AsOf { .. }
        | StraightJoin(_)
        | ArrayJoin
        | LeftArrayJoin
        | InnerArrayJoin => None,
    }
}
