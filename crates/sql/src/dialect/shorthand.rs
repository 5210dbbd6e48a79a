//! What is spelled out before the engine sees it.

use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use datafusion::sql::sqlparser::ast::{
    DataType, DateTimeField, ExactNumberInfo, Expr, ExtractSyntax, Function, FunctionArg,
    FunctionArgExpr, FunctionArguments, Query, SetExpr, TypedString, Value, VisitMut, VisitorMut,
};

pub(crate) fn expand(query: &mut Query) {
    let ControlFlow::Continue(()) = query.visit(&mut Expander);
}

struct Expander;

impl VisitorMut for Expander {
    type Break = Infallible;

    /// A column of `VALUES` has one type, so one long number makes decimals of them all.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        if let SetExpr::Values(values) = query.body.as_mut() {
            for column in 0..values.rows.first().map_or(0, |it| it.len()) {
                let mut cells: Vec<_> = values
                    .rows
                    .iter_mut()
                    .filter_map(|it| it.get_mut(column))
                    .map(unsigned)
                    .collect();
                if cells.iter_mut().any(|it| digits(it).is_some_and(is_long)) {
                    cells.into_iter().for_each(make_decimal);
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Function(call) if let Some(part) = date_part(call) => *expr = part,
            Expr::Cast {
                expr,
                data_type: DataType::Decimal(_) | DataType::Numeric(_),
                ..
            } => make_decimal(unsigned(expr)),
            _ if digits(expr).is_some_and(is_long) => make_decimal(expr),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// `year(d)` and its like, which Spark and DuckDB have.
fn date_part(call: &Function) -> Option<Expr> {
    let field = match call.name.to_string().to_lowercase().as_str() {
        "year" => DateTimeField::Year,
        "quarter" => DateTimeField::Quarter,
        "month" => DateTimeField::Month,
        "day" => DateTimeField::Day,
        "hour" => DateTimeField::Hour,
        "minute" => DateTimeField::Minute,
        _ => return None,
    };
    match &call.args {
        FunctionArguments::List(list)
            if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(only))] = &list.args[..] =>
        {
            Some(Expr::Extract {
                field,
                syntax: ExtractSyntax::From,
                expr: Box::new(only.clone()),
            })
        }
        _ => None,
    }
}

fn unsigned(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::UnaryOp { expr, .. } => expr,
        other => other,
    }
}

fn digits(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(it) if let Value::Number(text, _) = &it.value => Some(text),
        _ => None,
    }
}

/// Whether neither an integer nor a double would keep a number's digits.
fn is_long(number: &str) -> bool {
    let significant = |it: &str| it.replace('.', "").trim_matches('0').to_owned();
    let is_rounded = |double: f64| significant(&double.to_string()) != significant(number);
    number.parse::<u64>().is_err()
        && number.parse::<i64>().is_err()
        && number.parse().is_ok_and(is_rounded)
}

/// Makes a number a decimal of just its digits. Anything else stays as it is.
fn make_decimal(expr: &mut Expr) {
    if let Some(text) = digits(expr)
        && let Some((digits, scale)) = decimal_type(text)
    {
        *expr = Expr::TypedString(TypedString {
            data_type: DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
                digits.into(),
                scale.into(),
            )),
            value: Value::SingleQuotedString(text.to_owned()).into(),
            uses_odbc_syntax: false,
        });
    }
}

/// The precision and scale of a number that is written with no exponent.
pub(super) fn decimal_type(text: &str) -> Option<(u8, u8)> {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = u8::try_from(whole.len() + fraction.len()).ok()?;
    let is_plain = whole
        .bytes()
        .chain(fraction.bytes())
        .all(|it| it.is_ascii_digit());
    (is_plain && digits <= DECIMAL128_MAX_PRECISION).then_some((digits, fraction.len() as u8))
}
