//! Owned values become an Arrow column.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryViewArray, BooleanArray, Date32Array, Decimal128Array, Float64Array,
    Int64Array, ListArray, MapArray, NullArray, StringViewArray, StructArray, UInt64Array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal128Type, DecimalType};

use crate::{Error, Result, Value};

impl Value {
    /// A column of `data_type` that holds `values`. One that does not fit is an error.
    pub fn to_column<'a>(
        values: impl IntoIterator<Item = &'a Value>,
        data_type: &DataType,
    ) -> Result<ArrayRef> {
        let values = values.into_iter().collect();
        let widest = Column { values, data_type }.build()?;
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        Ok(cast_with_options(&widest, data_type, &strict)?)
    }
}

struct Column<'a> {
    values: Vec<&'a Value>,
    data_type: &'a DataType,
}

/// Collects the content of one variant of [`Value`], and refuses the others.
macro_rules! pick {
    ($column:expr, $($pattern:pat $(if $guard:expr)? => $content:expr),+) => {
        $column.pick(|value| match value {
            $($pattern $(if $guard)? => $content,)+
            _ => None,
        })
    };
}

impl<'a> Column<'a> {
    /// The values in the widest type of their family.
    fn build(&self) -> Result<ArrayRef> {
        use DataType::*;
        Ok(match self.data_type {
            Null => Arc::new(NullArray::new(self.pick::<(), Vec<_>>(|_| None)?.len())),
            Boolean => shared::<BooleanArray>(pick!(self, Value::Bool(value) => Some(*value))?),
            Int8 | Int16 | Int32 | Int64 | Time64(_) | Duration(_) => self.integers()?,
            Time32(_) => Value::to_column(self.values.iter().copied(), &Int32)?,
            UInt8 | UInt16 | UInt32 | UInt64 => shared::<UInt64Array>(pick!(self,
                Value::UInt(value) => Some(*value),
                Value::Int(value) => u64::try_from(*value).ok()
            )?),
            Float16 | Float32 | Float64 => {
                shared::<Float64Array>(pick!(self, Value::Float(value) => Some(*value))?)
            }
            Date32 => shared::<Date32Array>(pick!(self, Value::Date(value) => Some(*value))?),
            Timestamp(..) => {
                shared::<Int64Array>(pick!(self, Value::Timestamp(value) => Some(*value))?)
            }
            &Decimal128(precision, scale) => {
                let fits = |digits| Decimal128Type::is_valid_decimal_precision(digits, precision);
                let digits: Decimal128Array =
                    pick!(self, &Value::Decimal(value) if fits(value) => Some(value))?;
                Arc::new(digits.with_precision_and_scale(precision, scale)?)
            }
            Utf8 | LargeUtf8 | Utf8View => {
                shared::<StringViewArray>(pick!(self, Value::Text(value) => Some(value.as_str()))?)
            }
            Binary | LargeBinary | BinaryView => shared::<BinaryViewArray>(
                pick!(self, Value::Bytes(value) => Some(value.as_slice()))?,
            ),
            List(element) => {
                let lists: Vec<_> = pick!(self, Value::List(value) => Some(value))?;
                let elements = lists.iter().flatten().copied().flatten();
                let elements = Value::to_column(elements, element.data_type())?;
                let (element, offsets) = (Arc::clone(element), offsets(&lists));
                Arc::new(ListArray::try_new(
                    element,
                    offsets,
                    elements,
                    self.nulls(),
                )?)
            }
            Map(entry, sorted) => {
                let Struct(fields) = entry.data_type() else {
                    return Err(self.unsupported());
                };
                let maps: Vec<_> = pick!(self, Value::Map(value) => Some(value))?;
                let entries = || maps.iter().flatten().copied().flatten();
                let keys =
                    Value::to_column(entries().map(|entry| &entry.0), fields[0].data_type())?;
                let values =
                    Value::to_column(entries().map(|entry| &entry.1), fields[1].data_type())?;
                let entries = StructArray::try_new(fields.clone(), vec![keys, values], None)?;
                let (entry, offsets) = (Arc::clone(entry), offsets(&maps));
                Arc::new(MapArray::try_new(
                    entry,
                    offsets,
                    entries,
                    self.nulls(),
                    *sorted,
                )?)
            }
            Struct(fields) => {
                let records: Vec<_> = pick!(self, Value::Struct(value) if value.len() == fields.len() => Some(value))?;
                let children = fields.iter().enumerate().map(|(index, field)| {
                    let values = records
                        .iter()
                        .map(|record| record.map_or(&Value::Null, |values| &values[index]));
                    Value::to_column(values, field.data_type())
                });
                Arc::new(StructArray::try_new_with_length(
                    fields.clone(),
                    children.collect::<Result<_>>()?,
                    self.nulls(),
                    records.len(),
                )?)
            }
            _ => return Err(self.unsupported()),
        })
    }

    fn integers(&self) -> Result<ArrayRef> {
        Ok(shared::<Int64Array>(pick!(self,
            Value::Int(value) => Some(*value),
            Value::UInt(value) => i64::try_from(*value).ok()
        )?))
    }

    fn pick<T, C: FromIterator<Option<T>>>(
        &self,
        content: impl Fn(&'a Value) -> Option<T>,
    ) -> Result<C> {
        let misfit = |value| Error::invalid(format!("{value:?} does not fit {}", self.data_type));
        let one = |&value: &&'a Value| match value {
            Value::Null => Ok(None),
            _ => content(value).map(Some).ok_or_else(|| misfit(value)),
        };
        self.values.iter().map(one).collect()
    }

    fn nulls(&self) -> Option<NullBuffer> {
        Some(self.values.iter().map(|value| !value.is_null()).collect())
    }

    fn unsupported(&self) -> Error {
        Error::unsupported(format!("a row cannot hold {}", self.data_type))
    }
}

fn shared<A: arrow::array::Array + 'static>(array: A) -> ArrayRef {
    Arc::new(array)
}

fn offsets<T>(groups: &[Option<&Vec<T>>]) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths(groups.iter().map(|group| group.map_or(0, Vec::len)))
}
