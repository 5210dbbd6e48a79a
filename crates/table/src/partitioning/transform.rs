//! The functions that make a partition's value of a column's. They are defined as Iceberg defines them.

use std::fmt;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int32Array, StringArray};
use arrow::compute::{DatePart, cast, date_part};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type, TimeUnit};
use arrow::temporal_conversions::{MICROSECONDS_IN_DAY, date32_to_datetime};
use lakehead_connector::{Error, Result};
use serde::{Deserialize, Serialize};

/// What a partition's value is, given a column's. Null stays null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Transform {
    /// The same.
    Identity,
    /// One of so many numbers, by its hash.
    Bucket(u32),
    /// Its first so many characters or bytes, or a number rounded down to a multiple of so much.
    Truncate(u32),
    /// The whole years since 1970 began, in UTC.
    Year,
    /// The months since then.
    Month,
    /// The days.
    Day,
    /// The hours.
    Hour,
}

impl Transform {
    /// Its name in SQL.
    pub fn name(self) -> &'static str {
        match self {
            Self::Identity => "identity",
            Self::Bucket(_) => "bucket",
            Self::Truncate(_) => "truncate",
            Self::Year => "year",
            Self::Month => "month",
            Self::Day => "day",
            Self::Hour => "hour",
        }
    }

    /// Whether it can be applied to a column of this type.
    pub fn takes(self, source: &DataType) -> bool {
        use DataType::*;
        let is_time = matches!(source, Timestamp(TimeUnit::Microsecond, _));
        match self {
            Self::Identity => !source.is_nested(),
            Self::Bucket(_) => !(source.is_nested() || source.is_floating() || *source == Boolean),
            Self::Truncate(_) => matches!(
                source,
                Int32 | Int64 | Decimal128(..) | Utf8 | Utf8View | Binary
            ),
            Self::Year | Self::Month | Self::Day => is_time || *source == Date32,
            Self::Hour => is_time,
        }
    }

    /// Its results for `values`, which are in a type that it takes, as a file holds them.
    pub(crate) fn apply(self, values: &ArrayRef) -> Result<ArrayRef> {
        let out_of_range = || {
            Error::invalid(format!(
                "a time is too far from today for the transform {}.",
                self.name()
            ))
            .with_hint("Fix the value.")
        };
        let periods = |per_day: i64| {
            let length = if *values.data_type() == DataType::Date32 {
                1
            } else {
                MICROSECONDS_IN_DAY / per_day
            };
            let period =
                |time: i64| i32::try_from(time.div_euclid(length)).map_err(|_| out_of_range());
            cast(values, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .try_unary::<_, Int32Type, _>(period)
        };
        let of_date = |part| {
            let parts = date_part(&cast(&periods(1)?, &DataType::Date32)?, part)?;
            (parts.null_count() == values.null_count())
                .then(|| parts.as_primitive::<Int32Type>().clone())
                .ok_or_else(out_of_range)
        };
        let numbers: Int32Array = match self {
            Self::Identity => return Ok(Arc::clone(values)),
            Self::Truncate(width) => return truncated(values, width),
            Self::Bucket(count) => buckets(values, count)?,
            Self::Hour => periods(24)?,
            Self::Day => periods(1)?,
            Self::Month => arrow::compute::binary(
                &of_date(DatePart::Year)?,
                &of_date(DatePart::Month)?,
                |year, month| (year - 1970) * 12 + month - 1,
            )?,
            Self::Year => of_date(DatePart::Year)?.unary(|year| year - 1970),
        };
        Ok(Arc::new(numbers))
    }

    /// The period with this number as people write it, if its results are periods.
    pub(crate) fn period(self, number: i32) -> Option<impl fmt::Display> {
        let day = |day| Some(date32_to_datetime(day)?.date());
        Some(match self {
            Self::Year => (1970 + i64::from(number)).to_string(),
            Self::Month => format!(
                "{}-{:02}",
                1970 + number.div_euclid(12),
                number.rem_euclid(12) + 1
            ),
            Self::Day => day(number)?.to_string(),
            Self::Hour => format!(
                "{}-{:02}",
                day(number.div_euclid(24))?,
                number.rem_euclid(24)
            ),
            _ => return None,
        })
    }
}

/// Which of `count` buckets has the value with these bytes. A whole number or a time has eight, the lowest first.
pub fn bucket(bytes: &[u8], count: u32) -> i32 {
    ((murmur3::murmur3_32_of_slice(bytes, 0) & i32::MAX as u32) % count) as i32
}

/// The bytes of a decimal: the fewest that hold its digits and their sign, the highest first.
pub fn decimal_bytes(digits: i128) -> Vec<u8> {
    let spare_bits = digits.leading_zeros().max(digits.leading_ones()) - 1;
    digits.to_be_bytes()[spare_bits as usize / 8..].into()
}

fn buckets(values: &ArrayRef, count: u32) -> Result<Int32Array> {
    Ok(match values.data_type() {
        DataType::Decimal128(..) => values
            .as_primitive::<Decimal128Type>()
            .unary(|digits| bucket(&decimal_bytes(digits), count)),
        whole if whole.is_primitive() => cast(values, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .unary(|number| bucket(&number.to_le_bytes(), count)),
        _ => cast(values, &DataType::Binary)?
            .as_binary::<i32>()
            .iter()
            .map(|bytes| Some(bucket(bytes?, count)))
            .collect(),
    })
}

fn truncated(values: &ArrayRef, width: u32) -> Result<ArrayRef> {
    let length = width as usize;
    Ok(match values.data_type() {
        DataType::Int32 => Arc::new(
            values
                .as_primitive::<Int32Type>()
                .unary::<_, Int32Type>(|number| {
                    number.wrapping_sub(number.rem_euclid(width as i32))
                }),
        ),
        DataType::Int64 => Arc::new(
            values
                .as_primitive::<Int64Type>()
                .unary::<_, Int64Type>(|number| {
                    number.wrapping_sub(number.rem_euclid(width.into()))
                }),
        ),
        decimal @ DataType::Decimal128(..) => {
            let rounded = values
                .as_primitive::<Decimal128Type>()
                .unary::<_, Decimal128Type>(|digits| {
                    digits.wrapping_sub(digits.rem_euclid(width.into()))
                });
            Arc::new(rounded.with_data_type(decimal.clone()))
        }
        DataType::Binary => Arc::new(BinaryArray::from_iter(
            values
                .as_binary::<i32>()
                .iter()
                .map(|bytes| bytes.map(|bytes| bytes.get(..length).unwrap_or(bytes))),
        )),
        _ => {
            let texts = cast(values, &DataType::Utf8)?;
            let starts = texts.as_string::<i32>().iter().map(|text| {
                text.map(|text| {
                    text.char_indices()
                        .nth(length)
                        .map_or(text, |(end, _)| &text[..end])
                })
            });
            Arc::new(StringArray::from_iter(starts))
        }
    })
}
