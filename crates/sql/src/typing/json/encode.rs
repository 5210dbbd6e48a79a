//! Values become JSON. What JSON has no type for is a string, as a cast to text spells it.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;

use crate::typing::cast::convert;
use crate::typing::time::zone::Zone;

pub(super) fn values(column: &ArrayRef, zone: &Zone) -> Result<Vec<Option<String>>> {
    let nulls = column.logical_nulls();
    let rows = |write: &dyn Fn(usize) -> String| {
        let is_valid = |row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        Ok((0..column.len())
            .map(|row| is_valid(row).then(|| write(row)))
            .collect())
    };
    let inner = |column| {
        Ok::<Vec<_>, datafusion::error::DataFusionError>(
            values(column, zone)?
                .into_iter()
                .map(|value| value.unwrap_or("null".to_owned()))
                .collect(),
        )
    };
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    match column.data_type() {
        DataType::Struct(fields) => {
            let columns = column
                .as_struct()
                .columns()
                .iter()
                .map(inner)
                .collect::<Result<Vec<_>>>()?;
            rows(&|row| {
                object(
                    fields
                        .iter()
                        .zip(&columns)
                        .map(|(field, values)| (field.name().as_str(), &values[row])),
                )
            })
        }
        DataType::Map(..) => {
            let maps = column.as_map();
            let (keys, values) = (
                convert(maps.keys(), &DataType::Utf8View, zone, false)?,
                inner(maps.values())?,
            );
            rows(&|row| {
                object(
                    span(maps.value_offsets(), row)
                        .map(|entry| (keys.as_string_view().value(entry), &values[entry])),
                )
            })
        }
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            let elements = inner(lists.values())?;
            rows(&|row| format!("[{}]", elements[span(lists.value_offsets(), row)].join(",")))
        }
        DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
            values(&cast(column, &DataType::List(element.clone()))?, zone)
        }
        DataType::Dictionary(_, plain) => values(&cast(column, plain)?, zone),
        // A double holds all the digits of these.
        DataType::Float32 | DataType::Float64 | DataType::Decimal128(..=15, 1..) => {
            let numbers = convert(column, &DataType::Float64, zone, false)?;
            rows(&|row| float(numbers.as_primitive::<Float64Type>().value(row)))
        }
        other => {
            let texts = convert(column, &DataType::Utf8View, zone, false)?;
            let spell = if other.is_numeric() || *other == DataType::Boolean {
                str::to_owned
            } else {
                quoted
            };
            rows(&|row| spell(texts.as_string_view().value(row)))
        }
    }
}

fn object<'a>(members: impl Iterator<Item = (&'a str, &'a String)>) -> String {
    let members: Vec<_> = members
        .map(|(key, value)| format!("{}:{value}", quoted(key)))
        .collect();
    format!("{{{}}}", members.join(","))
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

pub(super) fn float(number: f64) -> String {
    match number.abs() {
        f64::INFINITY => number.to_string().replace("inf", "Infinity"),
        size if size == 0.0 || (1e-6..1e21).contains(&size) => {
            format!("{number}{}", if number.fract() == 0.0 { ".0" } else { "" })
        }
        _ => format!("{number:e}"),
    }
}
