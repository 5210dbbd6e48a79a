//! Values as text.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::array::{Array, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::error::ArrowError;
use arrow::temporal_conversions::{
    timestamp_ms_to_datetime, timestamp_ns_to_datetime, timestamp_s_to_datetime,
    timestamp_us_to_datetime,
};
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use chrono::{NaiveDateTime, Offset, TimeZone};

use crate::Result;

/// Arrow's formatter, but that the text of an instant always names that instant.
#[doc(hidden)]
pub fn formatter<'a>(values: &'a dyn Array, null: &'a str) -> Result<ArrayFormatter<'a>> {
    let options = FormatOptions::new()
        .with_null(null)
        .with_formatter_factory(Some(&ExactInstants));
    let exact = ExactInstants.create_array_formatter(values, &options, None)?;
    Ok(exact.map_or_else(|| ArrayFormatter::try_new(values, &options), Ok)?)
}

/// Many zones once had an offset with seconds, which RFC 3339 cannot spell and Arrow rounds. Such
/// an instant is written in UTC.
#[derive(Debug)]
struct ExactInstants;

impl ArrayFormatterFactory for ExactInstants {
    fn create_array_formatter<'a>(
        &self,
        values: &'a dyn Array,
        options: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let (unit, zone) = match values.data_type() {
            DataType::Timestamp(unit, Some(zone)) if !is_fixed(zone) => (unit, zone),
            _ => return Ok(None),
        };
        let instants = Instants {
            ticks: cast(values, &DataType::Int64)?.as_primitive().clone(),
            in_utc: match unit {
                TimeUnit::Second => timestamp_s_to_datetime,
                TimeUnit::Millisecond => timestamp_ms_to_datetime,
                TimeUnit::Microsecond => timestamp_us_to_datetime,
                TimeUnit::Nanosecond => timestamp_ns_to_datetime,
            },
            zone: zone.parse()?,
            usual: ArrayFormatter::try_new(values, options)?,
        };
        Ok(Some(ArrayFormatter::new(
            Box::new(instants),
            options.safe(),
        )))
    }
}

fn is_fixed(zone: &str) -> bool {
    zone == "UTC" || zone.starts_with(['+', '-'])
}

struct Instants<'a> {
    ticks: Int64Array,
    in_utc: fn(i64) -> Option<NaiveDateTime>,
    zone: Tz,
    usual: ArrayFormatter<'a>,
}

impl DisplayIndex for Instants<'_> {
    fn write(&self, row: usize, into: &mut dyn Write) -> FormatResult {
        let offset = |time| {
            self.zone
                .offset_from_utc_datetime(&time)
                .fix()
                .local_minus_utc()
        };
        match (self.in_utc)(self.ticks.value(row)) {
            Some(time) if self.ticks.is_valid(row) && offset(time) % 60 != 0 => {
                Ok(write!(into, "{time:?}Z")?)
            }
            _ => Ok(self.usual.value(row).write(into)?),
        }
    }
}
