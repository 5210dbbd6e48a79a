//! An Arrow column becomes owned values.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Fields, Float64Type, Int64Type, UInt64Type,
};

use crate::{Error, Result, Value};

impl Value {
    /// Every value of a column.
    pub fn from_column(column: &dyn Array) -> Result<Vec<Value>> {
        use DataType::*;
        Ok(match column.data_type() {
            Null => vec![Value::Null; column.len()],
            Boolean => column.as_boolean().iter().map(Value::from).collect(),
            Int8 | Int16 | Int32 | Int64 | Time32(_) | Time64(_) | Duration(_) => {
                widened::<Int64Type>(column, Value::Int)?
            }
            UInt8 | UInt16 | UInt32 | UInt64 => widened::<UInt64Type>(column, Value::UInt)?,
            Float16 | Float32 | Float64 => widened::<Float64Type>(column, Value::Float)?,
            Date32 => widened::<Date32Type>(column, Value::Date)?,
            Timestamp(..) => widened::<Int64Type>(column, Value::Timestamp)?,
            Decimal128(..) => each(column.as_primitive::<Decimal128Type>(), Value::Decimal),
            Utf8 | LargeUtf8 | Utf8View => {
                each(cast(column, &Utf8View)?.as_string_view(), Value::from)
            }
            Binary | LargeBinary | BinaryView => {
                let bytes = cast(column, &BinaryView)?;
                each(bytes.as_binary_view(), |bytes| Value::Bytes(bytes.to_vec()))
            }
            List(_) => {
                let list = column.as_list::<i32>();
                let elements = Value::from_column(&used(list.values(), list.offsets()))?;
                nested(column, grouped(elements, list.offsets()), Value::List)
            }
            Map(..) => {
                let map = column.as_map();
                let keys = Value::from_column(&used(map.keys(), map.offsets()))?;
                let values = Value::from_column(&used(map.values(), map.offsets()))?;
                let entries = keys.into_iter().zip(values);
                nested(column, grouped(entries, map.offsets()), Value::Map)
            }
            Struct(fields) => {
                let records = records(fields, column.as_struct().columns(), column.len())?;
                nested(column, records, Value::Struct)
            }
            other => return Err(Error::unsupported(format!("a row cannot hold {other}"))),
        })
    }
}

/// Transposes columns into `count` records.
pub(super) fn records(
    fields: &Fields,
    columns: &[ArrayRef],
    count: usize,
) -> Result<Vec<Vec<Value>>> {
    let mut records: Vec<_> = (0..count)
        .map(|_| Vec::with_capacity(columns.len()))
        .collect();
    for (field, column) in fields.iter().zip(columns) {
        let values = Value::from_column(column)
            .map_err(|error| error.at(format_args!("column {}", field.name())))?;
        for (record, value) in records.iter_mut().zip(values) {
            record.push(value);
        }
    }
    Ok(records)
}

fn each<T>(items: impl IntoIterator<Item = Option<T>>, wrap: impl Fn(T) -> Value) -> Vec<Value> {
    let value = |item: Option<T>| item.map_or(Value::Null, &wrap);
    items.into_iter().map(value).collect()
}

fn widened<T: ArrowPrimitiveType>(
    column: &dyn Array,
    wrap: fn(T::Native) -> Value,
) -> Result<Vec<Value>> {
    Ok(each(cast(column, &T::DATA_TYPE)?.as_primitive::<T>(), wrap))
}

/// The part of a list's elements that its offsets refer to. A slice leaves the rest behind.
fn used(elements: &ArrayRef, offsets: &OffsetBuffer<i32>) -> ArrayRef {
    elements.slice(offsets[0] as usize, offsets.lengths().sum())
}

fn grouped<T>(items: impl IntoIterator<Item = T>, offsets: &OffsetBuffer<i32>) -> Vec<Vec<T>> {
    let mut items = items.into_iter();
    let group = |length| items.by_ref().take(length).collect();
    offsets.lengths().map(group).collect()
}

fn nested<T>(column: &dyn Array, contents: Vec<T>, wrap: fn(T) -> Value) -> Vec<Value> {
    let present = |(row, content)| column.is_valid(row).then_some(content);
    each(contents.into_iter().enumerate().map(present), wrap)
}
