//! Expressions that become calls, which [`crate::typing`] then gives their meaning.

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, CharacterLength, DataType, DateTimeField,
    ExactNumberInfo, Expr, ExtractSyntax, Function, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, Interval, Subscript, UnaryOperator, Value,
};

use super::build::{binary, call, negated_if, null, null_of, number, take, text};
use super::duplicates::unbracketed;
use crate::typing::{ANY_ELEMENT, CAST, NEGATE, TRY_CAST, decimal_type};

/// The functions that exist only here.
pub(crate) const SHORTHANDS: [&str; 8] = [
    "day", "hour", "minute", "mod", "month", "quarter", "sign", "year",
];

pub(super) fn spell_out(expr: &mut Expr) {
    *expr = match expr {
        Expr::Function(function) if let Some(part) = date_part(function) => part,
        Expr::Function(function) if let Some(plain) = by_other_name(function) => plain,
        Expr::Function(function) if let Some(each) = quantiles(function) => each,
        Expr::BinaryOp {
            left,
            op: op @ (BinaryOperator::Arrow | BinaryOperator::LongArrow),
            right,
        } => {
            let name = if *op == BinaryOperator::Arrow {
                "json_extract"
            } else {
                "json_extract_string"
            };
            call(name, [take(left), take(right)])
        }
        // A null of some type is how a call is told that type.
        Expr::Cast { expr: value, .. } if **value == null() => return,
        Expr::Cast {
            kind,
            expr: value,
            data_type,
            ..
        } => {
            let is_lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
            let mut value = take(value);
            if !is_text(data_type) {
                unquote_json(&mut value);
            }
            if !is_float(data_type) {
                keep_digits(&mut value);
            }
            cast(value, data_type, is_lenient)
        }
        Expr::TypedString(typed) => cast(Expr::Value(typed.value.clone()), &typed.data_type, false),
        Expr::Value(literal)
            if let Value::UnicodeStringLiteral(words) | Value::NationalStringLiteral(words) =
                &literal.value =>
        {
            text(words)
        }
        Expr::Value(_)
            if let Some(decimal) = digits(expr)
                .filter(|digits| is_long(digits))
                .and_then(decimal) =>
        {
            decimal
        }
        // The least BIGINT is one only with its sign.
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr: value,
        } => match digits(value) {
            Some(digits) => {
                let signed = format!("-{digits}").replace("--", "");
                decimal(&signed)
                    .filter(|_| is_long(&signed))
                    .unwrap_or(number(signed))
            }
            None => call(NEGATE, [take(value)]),
        },
        Expr::Interval(interval) if let Some(spelled) = interval_of(interval) => spelled,
        // Within brackets, the engine knows no column of an outer query.
        Expr::Array(list) if !list.elem.is_empty() => call("make_array", list.elem.drain(..)),
        Expr::AtTimeZone {
            timestamp,
            time_zone,
        } => call("timezone", [take(time_zone), take(timestamp)]),
        Expr::AnyOp {
            left,
            compare_op,
            right,
            ..
        } if !matches!(**right, Expr::Subquery(_)) => {
            any_element(take(left), compare_op, take(right))
        }
        Expr::AllOp {
            left,
            compare_op,
            right,
        } if !matches!(**right, Expr::Subquery(_)) => negated_if(
            true,
            any_element(take(left), &opposite(compare_op), take(right)),
        ),
        Expr::RLike {
            negated,
            expr: value,
            pattern,
            ..
        } => negated_if(
            *negated,
            binary(take(value), BinaryOperator::PGRegexMatch, take(pattern)),
        ),
        // The engine finds a field after a dot only straight after a column's name.
        Expr::CompoundFieldAccess { root, access_chain } => {
            // The parser takes the `user` of `t.user[1]` for a call, as if it stood alone.
            for step in access_chain.iter_mut() {
                if let AccessExpr::Dot(Expr::Function(call)) = step
                    && let (FunctionArguments::None, [part]) = (&call.args, &call.name.0[..])
                    && let Some(field) = part.as_ident()
                {
                    *step = AccessExpr::Dot(Expr::Identifier(field.clone()));
                }
            }
            let is_name = |step: &&mut AccessExpr| {
                matches!(step, AccessExpr::Dot(_)) && matches!(**root, Expr::Identifier(_))
            };
            for step in access_chain.iter_mut().skip_while(is_name) {
                match step {
                    AccessExpr::Dot(Expr::Identifier(field)) => {
                        *step = AccessExpr::Subscript(Subscript::Index {
                            index: text(&field.value),
                        });
                    }
                    AccessExpr::Subscript(Subscript::Slice {
                        lower_bound,
                        upper_bound,
                        ..
                    }) => {
                        lower_bound.get_or_insert(number(1));
                        upper_bound.get_or_insert(number(-1));
                    }
                    _ => {}
                }
            }
            return;
        }
        _ => return,
    };
}

fn cast(value: Expr, to: &DataType, is_lenient: bool) -> Expr {
    let like = null_of(to.clone());
    let length = match to {
        DataType::Varchar(Some(CharacterLength::IntegerLength { length, .. }))
        | DataType::Char(Some(CharacterLength::IntegerLength { length, .. })) => {
            Some(number(length))
        }
        _ => None,
    };
    call(
        if is_lenient { TRY_CAST } else { CAST },
        [value, like, text(to)].into_iter().chain(length),
    )
}

fn is_text(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Varchar(_) | Char(_) | Text | String(_) | JSON | JSONB
    )
}

/// What is cast from JSON is its value, so that `"5"` is 5, and `null` is null.
fn unquote_json(value: &mut Expr) {
    match value {
        Expr::Nested(inner) => unquote_json(inner),
        Expr::BinaryOp {
            op: op @ BinaryOperator::Arrow,
            ..
        } => *op = BinaryOperator::LongArrow,
        Expr::Function(call) if call.name.to_string().eq_ignore_ascii_case("json_extract") => {
            call.name = Ident::new("json_extract_string").into()
        }
        _ => {}
    }
}

fn is_float(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(
        data_type,
        Float(_) | Float4 | Float8 | Real | Double(_) | DoublePrecision
    )
}

fn any_element(value: Expr, op: &BinaryOperator, list: Expr) -> Expr {
    match unbracketed(&list) {
        // As `IN`, it prunes.
        Expr::Array(array) if *op == BinaryOperator::Eq && !array.elem.is_empty() => Expr::InList {
            expr: Box::new(value),
            list: array.elem.clone(),
            negated: false,
        },
        _ => call(ANY_ELEMENT, [value, text(op), list]),
    }
}

fn opposite(op: &BinaryOperator) -> BinaryOperator {
    use BinaryOperator::*;
    match op {
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        LtEq => Gt,
        Gt => LtEq,
        GtEq => Lt,
        other => other.clone(),
    }
}

/// `INTERVAL '1 day 02:00'` is a cast, and `INTERVAL (n) DAY` is `n` times one day.
fn interval_of(interval: &Interval) -> Option<Expr> {
    let Interval {
        value,
        leading_field,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    } = interval
    else {
        return None;
    };
    let of_text = |words: String| {
        cast(
            text(words),
            &DataType::Interval {
                fields: None,
                precision: None,
            },
            false,
        )
    };
    let written = match value.as_ref() {
        Expr::Value(literal) => digits(value)
            .map(str::to_owned)
            .or(literal.clone().into_string()),
        _ => None,
    };
    Some(match (written, leading_field) {
        (Some(words), None) => of_text(words),
        (Some(count), Some(unit)) => of_text(format!("{count} {unit}")),
        (None, Some(unit)) => binary(
            *value.clone(),
            BinaryOperator::Multiply,
            of_text(format!("1 {unit}")),
        ),
        (None, None) => return None,
    })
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
    let [only] = plain_arguments(call)?;
    Some(Expr::Extract {
        field,
        syntax: ExtractSyntax::From,
        expr: Box::new(only),
    })
}

/// The engine lacks `mod` and `sign`, and its `ifnull` makes a double of a decimal.
fn by_other_name(function: &Function) -> Option<Expr> {
    Some(match function.name.to_string().to_lowercase().as_str() {
        "ifnull" | "nvl" => call("coalesce", plain_arguments::<2>(function)?),
        "sign" => call("signum", plain_arguments::<1>(function)?),
        "mod" => {
            let [left, right] = plain_arguments(function)?;
            binary(left, BinaryOperator::Modulo, right)
        }
        _ => return None,
    })
}

/// A list of quantiles is a list of calls.
fn quantiles(function: &Function) -> Option<Expr> {
    let name = function.name.to_string().to_lowercase();
    let FunctionArguments::List(list) = &function.args else {
        return None;
    };
    let [
        _,
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Array(shares))),
    ] = &list.args[..]
    else {
        return None;
    };
    let each = shares.elem.iter().map(|share| {
        let mut list = list.clone();
        list.args[1] = FunctionArg::Unnamed(FunctionArgExpr::Expr(share.clone()));
        Expr::Function(Function {
            args: FunctionArguments::List(list),
            ..function.clone()
        })
    });
    (name.starts_with("quantile") || name == "percentile").then(|| call("make_array", each))
}

/// Those of a call that has no clause.
pub(super) fn plain_arguments<const N: usize>(call: &Function) -> Option<[Expr; N]> {
    let FunctionArguments::List(list) = &call.args else {
        return None;
    };
    let is_plain = call.over.is_none()
        && call.filter.is_none()
        && list.clauses.is_empty()
        && list.duplicate_treatment.is_none();
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if is_plain => Some(expr.clone()),
        _ => None,
    });
    arguments.collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn digits(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(literal) if let Value::Number(text, _) = &literal.value => Some(text),
        _ => None,
    }
}

/// Whether neither an integer nor a double would keep a number's digits.
fn is_long(number: &str) -> bool {
    let significant = |text: &str| text.replace(['.', '-'], "").trim_matches('0').to_owned();
    let is_rounded = |double: f64| {
        significant(&double.to_string()) != significant(number) || !number.contains(['.', 'e', 'E'])
    };
    number.parse::<i64>().is_err() && number.parse().is_ok_and(is_rounded)
}

/// Makes a number with a point a decimal of just its digits. Anything else stays as it is.
fn keep_digits(expr: &mut Expr) {
    match expr {
        Expr::UnaryOp { expr, .. } | Expr::Nested(expr) => keep_digits(expr),
        _ if let Some(decimal) = digits(expr)
            .filter(|digits| digits.contains('.'))
            .and_then(decimal) =>
        {
            *expr = decimal
        }
        _ => {}
    }
}

fn decimal(number: &str) -> Option<Expr> {
    let (digits, scale) = decimal_type(number)?;
    let to = DataType::Decimal(ExactNumberInfo::PrecisionAndScale(
        digits.into(),
        scale.into(),
    ));
    Some(cast(text(number), &to, false))
}
