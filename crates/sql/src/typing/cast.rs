//! `CAST`, `TRY_CAST`, and the casts that nobody wrote.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StringViewArray, StructArray, new_null_array,
};
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Fields, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{self, Expr};
use lakehead_connector::{find_field, type_name};

use super::kernel::{complete, over_arrays};
use super::nested::{compacted, masked_fields};
use super::numbers::exact::{decimal_behind, digits_of};
use super::operand::Operand;
use super::time::zone::{UTC, Zone};
use super::{numbers, time};
use crate::error::{TEXT_HINT, invalid};

/// Whether a cast keeps every value, and so their order. The engine does these itself.
pub(crate) fn is_lossless(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let is_utc = |zone: &Option<Arc<str>>| zone.as_deref().is_none_or(|zone| zone == UTC);
    match (from, to) {
        _ if from.is_string() && to.is_string() => true,
        _ if from.is_integer() && to.is_integer() => {
            let is_wider = from.primitive_width() < to.primitive_width();
            is_wider && (from.is_unsigned_integer() || to.is_signed_integer())
        }
        (_, Decimal128(..) | Decimal256(..)) => match digits_of(from).zip(digits_of(to)) {
            Some((from, to)) => from.0 <= to.0 && from.1 <= to.1,
            None => false,
        },
        (Int8 | Int16 | Int32 | UInt8 | UInt16 | UInt32 | Float32, Float64) => true,
        (Date32, Timestamp(unit, zone)) => *unit < TimeUnit::Nanosecond && is_utc(zone),
        (Timestamp(from_unit, from_zone), Timestamp(to_unit, to_zone)) => {
            let fits =
                from_unit == to_unit || from_unit < to_unit && *to_unit < TimeUnit::Nanosecond;
            fits && (from_zone.is_some() && to_zone.is_some()
                || is_utc(from_zone) && is_utc(to_zone))
        }
        _ => false,
    }
}

/// Refuses to take a list for its text unless a cast asks for that, since the brackets would count.
pub(super) fn check_implicit(from: &DataType, to: &DataType) -> Result<()> {
    match from.is_list() && to.is_string() {
        true => Err(invalid(format!(
            "{} is given where text is expected. Make text of it with array_to_string, or use a function of lists.",
            type_name(from)
        ))),
        false => Ok(()),
    }
}

pub(super) fn implicit(value: Operand, to: &DataType, zone: &Zone) -> Result<Expr> {
    check_implicit(&value.data_type, to)?;
    cast_expr(value, to, zone, false)
}

pub(super) fn cast(value: Operand, to: &DataType, zone: &Zone) -> Result<Operand> {
    Ok(Operand::new(implicit(value, to, zone)?, to.clone()))
}

/// If it `is_lenient`, a value that does not fit becomes null.
pub(super) fn cast_expr(
    value: Operand,
    to: &DataType,
    zone: &Zone,
    is_lenient: bool,
) -> Result<Expr> {
    use time::ticks::{is_moment, is_zoned};
    let value = match to.is_integer() || to.is_decimal() {
        true => decimal_behind(&value).unwrap_or(value),
        false => value,
    };
    let from = &value.data_type;
    let changes_clock = is_moment(from) && is_zoned(from) != is_zoned(to) && !zone.is_utc();
    if from == to {
        return Ok(value.expr);
    } else if from.is_null() || is_lossless(from, to) && !changes_clock {
        return Ok(logical_expr::cast(value.expr, to.clone()));
    }
    let is_possible = can_cast_types(from, to) && (from.is_nested() || !to.is_nested())
        || from.is_numeric() && matches!(to, DataType::Timestamp(..));
    if !is_possible {
        return Err(invalid(format!(
            "{} cannot be cast to {}",
            value.type_name(),
            type_name(to)
        )));
    }
    let is_own = match (from, to) {
        (DataType::List(_), DataType::List(_)) => true,
        (DataType::Struct(given), DataType::Struct(wanted)) => sources(given, wanted).is_some(),
        _ => !from.is_nested(),
    };
    if !is_own {
        return Ok(match is_lenient {
            true => logical_expr::try_cast(value.expr, to.clone()),
            false => logical_expr::cast(value.expr, to.clone()),
        });
    }
    // A literal stays one where it can, since some functions take nothing else.
    if let Some(literal) = value.expr.as_literal()
        && let Ok(converted) = convert(&literal.to_array()?, to, zone, is_lenient)
        && !to.is_floating()
    {
        return Ok(Expr::Literal(
            ScalarValue::try_from_array(&converted, 0)?,
            None,
        ));
    }
    let name = format!("{}{}", if is_lenient { "try_" } else { "" }, type_name(to));
    let (target, zone) = (to.clone(), zone.clone());
    Ok(over_arrays(
        name,
        [value.expr],
        to.clone(),
        move |[values]| convert(values, &target, &zone, is_lenient),
    ))
}

pub(crate) fn convert(
    values: &ArrayRef,
    to: &DataType,
    zone: &Zone,
    is_lenient: bool,
) -> Result<ArrayRef> {
    let from = values.data_type();
    let converted = match (from, to) {
        _ if from == to => return Ok(Arc::clone(values)),
        (DataType::Null, _) => new_null_array(to, values.len()),
        (DataType::Dictionary(_, plain), _) => {
            return convert(&arrow::compute::cast(values, plain)?, to, zone, is_lenient);
        }
        (DataType::List(_), DataType::List(element)) => {
            let lists = compacted(values.as_list())?;
            let elements = convert(lists.values(), element.data_type(), zone, is_lenient)?;
            let (offsets, nulls) = (lists.offsets().clone(), lists.nulls().cloned());
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                offsets,
                elements,
                nulls,
            )?)
        }
        (DataType::Struct(given), DataType::Struct(wanted))
            if let Some(sources) = sources(given, wanted) =>
        {
            let (structs, fields) = (values.as_struct(), masked_fields(values)?);
            let columns = sources.into_iter().zip(wanted).map(|(source, field)| {
                convert(&fields[source], field.data_type(), zone, is_lenient)
            });
            let (columns, nulls) = (columns.collect::<Result<_>>()?, structs.nulls().cloned());
            Arc::new(StructArray::try_new_with_length(
                wanted.clone(),
                columns,
                nulls,
                structs.len(),
            )?)
        }
        _ if let Some(converted) = time::cast::convert(values, to, zone)? => converted,
        _ if from.is_floating() && to.is_string() => {
            arrow::compute::cast(&numbers::float_to_text(values)?, to)?
        }
        _ if to.is_numeric() => numbers::convert(values, to)?,
        _ => arrow::compute::cast(values, to)?,
    };
    if is_lenient {
        return Ok(converted);
    }
    complete(&[Arc::clone(values)], converted, |[value]| {
        let name = type_name(to);
        let is_number = value.trim_matches(['\'', ' ']).parse::<i128>().is_ok();
        match from.is_string() && !(is_number && to.is_numeric()) {
            true if to.is_numeric() => format!("{value} cannot be read as {name}. {TEXT_HINT}"),
            true => format!("{value} cannot be read as {name}. To get null for it, use try_cast."),
            false => format!(
                "overflow: {value} does not fit in {name}. To get null for it, use try_cast."
            ),
        }
    })
}

/// Where each wanted field is among those given: by name, or by position if they share no name.
fn sources(given: &Fields, wanted: &Fields) -> Option<Vec<usize>> {
    let named = wanted
        .iter()
        .filter_map(|field| find_field(given, field.name()));
    let named: Vec<_> = named.map(|(position, _)| position).collect();
    match named.len() {
        found if found == wanted.len() => Some(named),
        0 if given.len() == wanted.len() => Some((0..given.len()).collect()),
        _ => None,
    }
}

/// A cast to `VARCHAR(n)` keeps the first `n` characters.
pub(super) fn cut_to(text: Expr, characters: usize) -> Expr {
    let name = format!("VARCHAR({characters})");
    over_arrays(name, [text], DataType::Utf8View, move |[texts]| {
        let cut = texts.as_string_view().iter().map(|text| {
            let text = text?;
            Some(
                text.char_indices()
                    .nth(characters)
                    .map_or(text, |(end, _)| &text[..end]),
            )
        });
        Ok(Arc::new(cut.collect::<StringViewArray>()))
    })
}
