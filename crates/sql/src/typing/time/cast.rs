//! Casts to and from dates, times and intervals. Each leaves a null where it fails.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, IntervalMonthDayNanoArray, StringViewArray,
    Time64NanosecondArray,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Time64NanosecondType, TimeUnit};
use datafusion::error::Result;

use super::span::{self, is_span, spans};
use super::text;
use super::ticks::{
    SECOND, after_epoch, from_times, is_moment, is_zoned, length, map_times, ticks, times,
};
use super::zone::Zone;
use crate::typing::numbers;

/// Seconds, to the nanosecond.
const SECONDS: DataType = DataType::Decimal128(38, 9);

/// `None` if Arrow's own cast is right.
pub(crate) fn convert(values: &ArrayRef, to: &DataType, zone: &Zone) -> Result<Option<ArrayRef>> {
    let from = values.data_type();
    let local = |time| match is_zoned(from) {
        true => zone.local(time),
        false => Some(time),
    };
    let placed = |time| match is_zoned(to) {
        true => zone.instant(time),
        false => Some(time),
    };
    let texts = || cast(values, &DataType::Utf8View);
    Ok(Some(match (from, to) {
        _ if is_zoned(from) && is_zoned(to) => map_times(values, to, Some)?,
        _ if is_moment(from) && is_moment(to) => {
            map_times(values, to, |time| placed(local(time)?))?
        }
        _ if from.is_string() && is_moment(to) => {
            let read = |text| text::parse(text, is_zoned(to).then_some(zone));
            let texts = texts()?;
            from_times(texts.as_string_view().iter().map(|text| read(text?)), to)?
        }
        (_, DataType::Interval(_)) if from.is_string() => {
            let texts = texts()?;
            let read = texts.as_string_view().iter();
            let read = read.map(|text| text::parse_interval(text?));
            cast(&read.collect::<IntervalMonthDayNanoArray>(), to)?
        }
        (DataType::Duration(_), DataType::Interval(_)) => cast(&spans(values)?, to)?,
        (DataType::Timestamp(..), DataType::Time32(_) | DataType::Time64(_)) => {
            let clocks = times(values)?.into_iter();
            let clocks = clocks.map(|time| Some(text::since_midnight(local(time?)?)));
            cast(&clocks.collect::<Time64NanosecondArray>(), to)?
        }
        (_, DataType::Timestamp(..)) if from.is_numeric() => {
            let seconds = numbers::convert(values, &SECONDS)?;
            let seconds = seconds.as_primitive::<Decimal128Type>().iter();
            from_times(seconds.map(|nanoseconds| after_epoch(nanoseconds?)), to)?
        }
        (DataType::Timestamp(unit, _) | DataType::Duration(unit), _) if to.is_numeric() => {
            let cut = i128::from(if to.is_integer() { SECOND } else { 1 });
            let seconds: Decimal128Array = ticks(values)?.unary(|ticks| {
                (i128::from(ticks) * i128::from(length(*unit))).div_euclid(cut) * cut
            });
            numbers::convert(&(Arc::new(seconds.with_data_type(SECONDS)) as _), to)?
        }
        _ if to.is_string() && from.is_temporal() && *from != DataType::Date32 => {
            cast(&to_text(values, zone)?, to)?
        }
        _ => return Ok(None),
    }))
}

fn to_text(values: &ArrayRef, zone: &Zone) -> Result<StringViewArray> {
    let from = values.data_type();
    Ok(if is_span(from) {
        let spans = spans(values)?;
        spans.iter().map(|span| span.map(span::to_text)).collect()
    } else if is_moment(from) {
        let write = |time| match is_zoned(from) {
            true => text::of_instant(time, zone),
            false => Some(text::of_local(time)),
        };
        times(values)?
            .into_iter()
            .map(|time| write(time?))
            .collect()
    } else {
        let clocks = cast(values, &DataType::Time64(TimeUnit::Nanosecond))?;
        let clocks = clocks.as_primitive::<Time64NanosecondType>().iter();
        clocks.map(|time| Some(span::clock(time? as u64))).collect()
    })
}
