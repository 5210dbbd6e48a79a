//! The bounds of a window's frame.

use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits};

use crate::error::invalid;
use crate::typing::cast::implicit;
use crate::typing::kernel::over_arrays;
use crate::typing::numbers::exact::{decimal_type, digits_of};
use crate::typing::operand::Operand;
use crate::typing::time::span::{self, Span, in_days};
use crate::typing::time::text::parse_interval;
use crate::typing::time::ticks::{is_moment, is_zoned, unit_of};
use crate::typing::time::zone::{UTC, Zone};

/// More rows than any partition has. The engine adds an offset to a position without a check.
const MAX_OFFSET: u64 = 1 << 48;

/// The engine brings the offsets of `RANGE` to the column's type, where they round or overflow. This
/// gives the key in a type that holds them.
pub(super) fn range_key(
    key: Operand,
    is_ascending: bool,
    frame: &mut WindowFrame,
    zone: &Zone,
) -> Result<Expr> {
    use WindowFrameBound::{Following, Preceding};
    let is_range = frame.units == WindowFrameUnits::Range;
    // Each as it was written, and whether it is added to the key.
    let offsets: Vec<_> = [&mut frame.start_bound, &mut frame.end_bound]
        .into_iter()
        .filter_map(|bound| match bound {
            Preceding(ScalarValue::Utf8(Some(text))) if is_range => Some((text, !is_ascending)),
            Following(ScalarValue::Utf8(Some(text))) if is_range => Some((text, is_ascending)),
            _ => None,
        })
        .collect();
    if offsets.is_empty() {
        return Ok(key.expr);
    }
    if is_moment(&key.data_type) {
        return moment_key(key, offsets, zone);
    }
    let to = match digits_of(&key.data_type) {
        Some((whole, scale)) => {
            let scales = offsets.iter().filter_map(|(text, _)| decimal_type(text));
            let scale = scales.fold(scale as i8, |all, (_, own)| all.max(own));
            match whole + i16::from(scale) < 38 {
                true => DataType::Decimal128(38, scale),
                false => DataType::Decimal256(76, scale),
            }
        }
        None if key.data_type.is_floating() => DataType::Float64,
        None => return Ok(key.expr),
    };
    implicit(key, &to, zone)
}

fn moment_key(key: Operand, offsets: Vec<(&mut String, bool)>, zone: &Zone) -> Result<Expr> {
    let has_even_days = !is_zoned(&key.data_type) || zone.is_utc();
    let mut by_calendar = Vec::new();
    for (text, is_added) in offsets {
        if key.data_type == DataType::Date32 && text.parse::<u32>().is_ok() {
            *text += " days";
        }
        let span = parse_interval(text).filter(|_| text.parse::<f64>().is_err());
        let span = span.ok_or_else(|| {
            invalid(format!(
                "RANGE over times takes an interval, such as INTERVAL '1 day', and not {text}"
            ))
        })?;
        // The engine compares two offsets field by field.
        let span = in_days(span::nanoseconds(span))
            .filter(|_| span.months == 0 && has_even_days)
            .unwrap_or(span);
        let Span {
            months,
            days,
            nanoseconds,
        } = span;
        *text = format!("{months} months {days} days {nanoseconds} nanoseconds");
        by_calendar.extend((months != 0 || days != 0).then_some((span, is_added)));
    }
    let unit = unit_of(&key.data_type);
    if has_even_days || by_calendar.is_empty() {
        let label = is_zoned(&key.data_type).then(|| UTC.into());
        return implicit(key, &DataType::Timestamp(unit, label), zone);
    }
    // Where the clocks change, the engine finds no bound, and would take in all rows.
    let (to, place) = (zone.timestamp(unit), zone.name().to_string());
    let name = format!("range_key {by_calendar:?}");
    let key = implicit(key, &to, zone)?;
    Ok(over_arrays(name, [key], to, move |[keys]| {
        for &(span, is_added) in &by_calendar {
            let step = if is_added { numeric::add } else { numeric::sub };
            let span = ScalarValue::IntervalMonthDayNano(Some(span)).to_scalar()?;
            step(keys, &span).map_err(|_| {
                invalid(format!(
                    "a bound of RANGE falls in an hour that {place} skips or repeats. Give the offset \
                     in hours, or sort by the time AT TIME ZONE '{place}'."
                ))
            })?;
        }
        Ok(keys.clone())
    }))
}

/// The engine has `RANGE` only for keys that it can add to. With no offset, `GROUPS` is the same.
pub(super) fn by_peers(frame: &mut WindowFrame, key: &DataType) {
    let has_no_offset =
        |bound: &WindowFrameBound| bound.is_unbounded() || *bound == WindowFrameBound::CurrentRow;
    let is_known = key.is_numeric() || key.is_string() || is_moment(key) || key.is_null();
    if frame.units == WindowFrameUnits::Range
        && !is_known
        && [&frame.start_bound, &frame.end_bound]
            .into_iter()
            .all(has_no_offset)
    {
        *frame = WindowFrame::new_bounds(
            WindowFrameUnits::Groups,
            frame.start_bound.clone(),
            frame.end_bound.clone(),
        );
    }
}

pub(super) fn bound_offsets(frame: &mut WindowFrame) {
    use WindowFrameBound::{Following, Preceding};
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        if let Preceding(ScalarValue::UInt64(Some(offset)))
        | Following(ScalarValue::UInt64(Some(offset))) = bound
            && frame.units != WindowFrameUnits::Range
        {
            *offset = MAX_OFFSET.min(*offset);
        }
    }
    // The engine refuses a frame that ends before it starts, where SQL has an empty one.
    let is_empty = match (&frame.start_bound, &frame.end_bound) {
        (Preceding(near), Preceding(far)) | (Following(far), Following(near)) => {
            !near.is_null() && near < far
        }
        _ => false,
    };
    if is_empty && frame.units != WindowFrameUnits::Range {
        let far = Preceding(MAX_OFFSET.into());
        *frame = WindowFrame::new_bounds(WindowFrameUnits::Rows, far.clone(), far);
    }
}
