//! ORC timestamps span more years than nanoseconds can, and are finer than microseconds. They
//! are decoded as 128-bit nanoseconds, which lose nothing, and narrowed here.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, FieldRef, Int64Type, TimeUnit};
use lakehead_connector::{Error, ReadContext, Result};
use orc_rust::reader::metadata::FileMetadata;
use orc_rust::statistics::TypeStatistics;

use crate::types::map_leaves;

const WIDE_NANOSECONDS: DataType = DataType::Decimal128(38, 9);

/// The way from one decoded column to one whose timestamps, at any depth, are timestamps.
pub(super) struct Timestamps {
    field: FieldRef,
    starts_before_1970: bool,
}

impl Timestamps {
    /// For the file's column `field`, at `position`, which is read as the table's `target`.
    pub(super) fn new(
        field: &FieldRef,
        target: Option<&FieldRef>,
        file: &FileMetadata,
        position: usize,
    ) -> Self {
        let field = match (field.data_type(), target.map(|it| it.data_type())) {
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
        let is_early =
            |it: &TypeStatistics| matches!(it, TypeStatistics::Timestamp { min_utc: ..0, .. });
        Self {
            starts_before_1970: known.into_iter().any(is_early),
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

    pub(super) fn restore(&self, column: &ArrayRef, cx: &ReadContext) -> Result<ArrayRef> {
        self.restore_as(column, self.field.data_type(), cx)
    }

    fn restore_as(&self, column: &ArrayRef, to: &DataType, cx: &ReadContext) -> Result<ArrayRef> {
        let children = match to {
            _ if column.data_type() == to => return Ok(Arc::clone(column)),
            DataType::Timestamp(unit, _) => return Ok(cast(&self.ticks(column, *unit, cx)?, to)?),
            DataType::List(child) | DataType::Map(child, _) => std::slice::from_ref(child),
            DataType::Struct(children) => children,
            _ => return Ok(Arc::clone(column)),
        };
        let data = column.to_data();
        let restored = data.child_data().iter().zip(children).map(|(data, child)| {
            Ok(self
                .restore_as(&make_array(data.clone()), child.data_type(), cx)?
                .into_data())
        });
        let restored = restored.collect::<Result<_>>()?;
        Ok(make_array(
            data.into_builder()
                .data_type(to.clone())
                .child_data(restored)
                .build()?,
        ))
    }

    fn ticks(&self, column: &ArrayRef, unit: TimeUnit, cx: &ReadContext) -> Result<ArrayRef> {
        let name = self.field.name();
        let nanos = column.as_primitive::<Decimal128Type>();
        let per_tick = if unit == TimeUnit::Nanosecond {
            1
        } else {
            1000
        };
        if nanos.iter().flatten().any(|it| it % per_tick != 0) {
            // Some writers store negative fractions before 1970. The library wraps those around,
            // which gives dates that are centuries off, and never whole microseconds.
            if self.starts_before_1970 {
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
        let ticks = nanos.try_unary::<_, Int64Type, _>(|it| i64::try_from(it.div_euclid(per_tick)));
        Ok(Arc::new(ticks.map_err(out_of_range)?))
    }
}
