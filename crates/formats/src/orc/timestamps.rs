//! ORC timestamps span more years than nanoseconds can, and are finer than microseconds. They
//! are decoded as 128-bit nanoseconds, which lose nothing, and narrowed here.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Int64Type, TimeUnit};
use lakehead_connector::{Error, ReadContext, Result};
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::statistics::TypeStatistics;

use crate::fixes::calendar;
use crate::types::{map_leaf_arrays, map_leaves};

const SECOND: i128 = 1_000_000_000;
const WIDE_NANOSECONDS: DataType = DataType::Decimal128(38, 9);

/// The way from one decoded column to one whose timestamps, at any depth, are timestamps.
pub(super) struct Timestamps {
    field: FieldRef,
    /// Whether the library decodes it, and may have met a negative fraction.
    is_doubtful: bool,
    /// Whether Java wrote it, with its own calendar and zones.
    is_julian: bool,
}

impl Timestamps {
    /// For the file's column `field`, at `position`, which is read as the table's `target`.
    pub(super) fn new(
        field: &FieldRef,
        target: Option<&FieldRef>,
        file: &FileMetadata,
        position: usize,
        is_julian: bool,
    ) -> Self {
        let field = match (field.data_type(), target.map(|field| field.data_type())) {
            (
                DataType::Timestamp(..),
                Some(nanos @ DataType::Timestamp(TimeUnit::Nanosecond, _)),
            ) => Arc::new(field.as_ref().clone().with_data_type(nanos.clone())),
            _ => Arc::clone(field),
        };
        let ids = file.root_data_type().children()[position]
            .data_type()
            .all_indices();
        let known = ids
            .iter()
            .filter_map(|&id| file.column_file_statistics().get(id)?.type_statistics());
        let is_early = |statistics: &TypeStatistics| {
            matches!(statistics, TypeStatistics::Timestamp { min_utc: ..0, .. })
        };
        Self {
            is_doubtful: field.data_type().is_nested() && known.into_iter().any(is_early),
            is_julian,
            field,
        }
    }

    /// What to ask the library for.
    pub(super) fn decoded(&self) -> FieldRef {
        map_leaves(&self.field, &mut |leaf| match leaf {
            DataType::Timestamp(..) => WIDE_NANOSECONDS,
            other => other.clone(),
        })
    }

    /// `zone` is that of the stripe's writer.
    pub(super) fn restore(
        &self,
        column: &ArrayRef,
        zone: Option<Tz>,
        cx: &ReadContext,
    ) -> Result<ArrayRef> {
        if column.data_type() == self.field.data_type() {
            return Ok(Arc::clone(column));
        }
        let mut wanted = Vec::new();
        map_leaves(&self.field, &mut |leaf| {
            wanted.push(leaf.clone());
            leaf.clone()
        });
        let mut wanted = wanted.into_iter();
        map_leaf_arrays(column, &mut |leaf| match wanted.next() {
            Some(ref to @ DataType::Timestamp(unit, ref label)) => Ok(cast(
                &self.ticks(leaf, unit, zone.filter(|_| label.is_none()), cx)?,
                to,
            )?),
            _ => Ok(Arc::clone(leaf)),
        })
    }

    fn ticks(
        &self,
        column: &ArrayRef,
        unit: TimeUnit,
        zone: Option<Tz>,
        cx: &ReadContext,
    ) -> Result<ArrayRef> {
        let name = self.field.name();
        let nanos = column.as_primitive::<Decimal128Type>();
        let per_tick = if unit == TimeUnit::Nanosecond {
            1
        } else {
            1000
        };
        if nanos.iter().flatten().any(|nano| nano % per_tick != 0) {
            // Some writers store negative fractions before 1970. The library wraps those around,
            // which gives dates that are centuries off, and never whole microseconds.
            if self.is_doubtful {
                return Err(Error::unsupported(format!(
                    "column {name} has fractions of a second before 1970 that cannot be decoded. \
                     Rewrite it as Parquet."
                )));
            }
            cx.warn(format!(
                "column {name} is cut to microseconds. Declare it as TIMESTAMP(9) to keep its nanoseconds."
            ));
        }
        let out_of_range = |_| {
            Error::invalid(format!(
                "column {name} has a timestamp outside its type's years"
            ))
        };
        let ticks = nanos.try_unary::<_, Int64Type, _>(|time| {
            let stored = i64::try_from(time.div_euclid(SECOND))?;
            let mut meant = zone.map_or(stored, |zone| calendar::as_java_shows(stored, zone));
            if self.is_julian {
                meant = calendar::local_from_julian(meant);
            }
            i64::try_from(
                (time + (i128::from(meant) - i128::from(stored)) * SECOND).div_euclid(per_tick),
            )
        });
        Ok(Arc::new(ticks.map_err(out_of_range)?))
    }
}
