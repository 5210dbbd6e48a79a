//! Values that a decoder gives otherwise than their writer meant them.

pub(crate) mod calendar;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, Date32Array, IntervalMonthDayNanoArray, StringViewArray,
};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, FieldRef, Fields, Int64Type, IntervalMonthDayNano, IntervalUnit, TimeUnit,
};
use lakehead_connector::Result;

use crate::types::{map_leaf_arrays, map_leaves, normalize};

/// What one leaf of a column needs.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fix {
    /// Sixteen bytes become the usual text.
    Uuid,
    /// Twelve bytes hold months, days and milliseconds.
    Interval,
    /// An integer counts the microseconds of a timestamp.
    Microseconds,
    /// Before 1582, days are counted in the Julian calendar.
    JulianDate,
    /// So are those of an instant, on the clock of this zone.
    JulianTime(Tz),
}

/// By the position of a column that needs any, the fix of each of its leaves in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fixes(BTreeMap<usize, Vec<Option<Fix>>>);

impl Fixes {
    /// `choose` is asked of every leaf in order. Also gives the columns as they will be.
    pub(crate) fn choose(
        decoded: &Fields,
        mut choose: impl FnMut(&DataType) -> Option<Fix>,
    ) -> (Self, Fields) {
        let mut fixes = Self::default();
        let fixed = |(position, column): (usize, &FieldRef)| {
            let mut own = Vec::new();
            let fixed = map_leaves(column, &mut |leaf| {
                own.push(choose(leaf));
                match own.last() {
                    Some(Some(Fix::Uuid)) => DataType::Utf8,
                    Some(Some(Fix::Interval)) => DataType::Interval(IntervalUnit::MonthDayNano),
                    Some(Some(Fix::Microseconds)) => {
                        DataType::Timestamp(TimeUnit::Microsecond, None)
                    }
                    _ => leaf.clone(),
                }
            });
            if own.iter().any(Option::is_some) {
                fixes.0.insert(position, own);
            }
            fixed
        };
        let columns = normalize(&decoded.iter().enumerate().map(fixed).collect());
        (fixes, columns)
    }

    pub(crate) fn changes(&self, position: usize) -> bool {
        self.0.contains_key(&position)
    }

    /// Fixes the values of the column at `position`, or their bounds.
    pub(crate) fn apply(&self, position: usize, column: &ArrayRef) -> Result<ArrayRef> {
        let Some(mut fixes) = self.0.get(&position).map(|fixes| fixes.iter()) else {
            return Ok(Arc::clone(column));
        };
        map_leaf_arrays(column, &mut |leaf| match fixes.next() {
            Some(Some(fix)) => fix.apply(leaf),
            _ => Ok(Arc::clone(leaf)),
        })
    }
}

impl Fix {
    fn apply(self, values: &ArrayRef) -> Result<ArrayRef> {
        let bytes = |width| cast(values, &DataType::FixedSizeBinary(width));
        Ok(match self {
            Self::Uuid => {
                let uuids = bytes(16)?;
                let texts = uuids
                    .as_fixed_size_binary()
                    .iter()
                    .map(|uuid| uuid_text(uuid?));
                Arc::new(texts.collect::<StringViewArray>())
            }
            Self::Interval => {
                let spans = bytes(12)?;
                let spans = spans
                    .as_fixed_size_binary()
                    .iter()
                    .map(|span| interval(span?));
                Arc::new(spans.collect::<IntervalMonthDayNanoArray>())
            }
            Self::Microseconds => cast(values, &DataType::Timestamp(TimeUnit::Microsecond, None))?,
            Self::JulianDate => {
                let days = cast(values, &DataType::Date32)?;
                let days = days.as_primitive::<Date32Type>();
                let days: Date32Array = days.unary(|day| calendar::from_julian(day.into()) as i32);
                Arc::new(days)
            }
            Self::JulianTime(zone) => {
                let per_second = match values.data_type() {
                    DataType::Timestamp(TimeUnit::Millisecond, _) => 1_000,
                    _ => 1_000_000,
                };
                let ticks = cast(values, &DataType::Int64)?;
                let ticks = ticks
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(|tick| {
                        let second = tick.div_euclid(per_second);
                        let shift = calendar::instant_from_julian(second, zone) - second;
                        tick.saturating_add(shift * per_second)
                    });
                cast(&ticks, values.data_type())?
            }
        })
    }
}

fn uuid_text(bytes: &[u8]) -> Option<String> {
    Some(uuid::Uuid::from_slice(bytes).ok()?.to_string())
}

fn interval(bytes: &[u8]) -> Option<IntervalMonthDayNano> {
    let &[months, days, milliseconds] = bytes.as_chunks().0 else {
        return None;
    };
    let nanoseconds = i64::from(u32::from_le_bytes(milliseconds)) * 1_000_000;
    Some(IntervalMonthDayNano::new(
        i32::from_le_bytes(months),
        i32::from_le_bytes(days),
        nanoseconds,
    ))
}
