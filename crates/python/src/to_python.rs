//! An Arrow column becomes Python's values.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit, UInt64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use lakehead::Error;
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyDate, PyDateTime, PyDelta, PyDict, PyList, PyTzInfo};
use pyo3::{IntoPyObjectExt, intern};

use crate::failure::{Failure, Outcome};

type Object<'py> = Bound<'py, PyAny>;

const MICROS_PER_DAY: i128 = 86_400_000_000;

/// A time with a zone is in UTC, and is cut to microseconds. What Python has no type for is text.
pub(crate) fn objects<'py>(
    py: Python<'py>,
    values: &ArrayRef,
    name: &str,
) -> Outcome<Vec<Object<'py>>> {
    use DataType::*;
    let each = |make: &dyn Fn(usize) -> PyResult<Object<'py>>| {
        let nulls = values.logical_nulls();
        let one = |row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            true => Ok(py.None().into_bound(py)),
            false => make(row).map_err(|error| out_of_range(py, error, name)),
        };
        (0..values.len()).map(one).collect()
    };
    let since = |start: Option<Object<'py>>, micros: i128, divisor: i128| {
        let ticks = cast(values, &Int64)?;
        let ticks = ticks.as_primitive::<Int64Type>();
        each(&|row| {
            let span = delta(
                py,
                (i128::from(ticks.value(row)) * micros).div_euclid(divisor),
            )?;
            start
                .as_ref()
                .map_or(Ok(span.clone()), |start| start.add(&span))
        })
    };
    let in_unit = |start, unit: &TimeUnit| match unit {
        TimeUnit::Second => since(start, 1_000_000, 1),
        TimeUnit::Millisecond => since(start, 1000, 1),
        TimeUnit::Microsecond => since(start, 1, 1),
        TimeUnit::Nanosecond => since(start, 1, 1000),
    };
    let again = |wider: &DataType| objects(py, &cast(values, wider)?, name);
    match values.data_type() {
        Boolean => each(&|row| values.as_boolean().value(row).into_bound_py_any(py)),
        Int64 => each(&|row| {
            values
                .as_primitive::<Int64Type>()
                .value(row)
                .into_bound_py_any(py)
        }),
        UInt64 => each(&|row| {
            values
                .as_primitive::<UInt64Type>()
                .value(row)
                .into_bound_py_any(py)
        }),
        Float64 => each(&|row| {
            values
                .as_primitive::<Float64Type>()
                .value(row)
                .into_bound_py_any(py)
        }),
        Utf8View => each(&|row| values.as_string_view().value(row).into_bound_py_any(py)),
        BinaryView => each(&|row| values.as_binary_view().value(row).into_bound_py_any(py)),
        other if other.is_integer() => again(&Int64),
        other if other.is_floating() => again(&Float64),
        Utf8 | LargeUtf8 => again(&Utf8View),
        Binary | LargeBinary | FixedSizeBinary(_) => again(&BinaryView),
        Dictionary(_, plain) => again(plain),
        Date64 => again(&Date32),
        Date32 => since(
            Some(PyDate::new(py, 1970, 1, 1)?.into_any()),
            MICROS_PER_DAY,
            1,
        ),
        Timestamp(unit, zone) => in_unit(Some(epoch(py, zone.is_some())?), unit),
        Duration(unit) => in_unit(None, unit),
        Time32(unit) | Time64(unit) => {
            let instants = in_unit(Some(epoch(py, false)?), unit)?;
            each(&|row| instants[row].call_method0(intern!(py, "time")))
        }
        List(element) | FixedSizeList(element, _) | ListView(element) | LargeListView(element) => {
            again(&LargeList(element.clone()))
        }
        LargeList(_) => {
            let lists = values.as_list::<i64>();
            let (first, offsets) = (lists.offsets()[0], lists.offsets());
            let elements = lists
                .values()
                .slice(first as usize, (offsets[lists.len()] - first) as usize);
            let elements = objects(py, &elements, name)?;
            let place = |row: usize| (offsets[row] - first) as usize;
            each(&|row| Ok(PyList::new(py, &elements[place(row)..place(row + 1)])?.into_any()))
        }
        Struct(fields) => {
            let children = values
                .as_struct()
                .columns()
                .iter()
                .map(|column| objects(py, column, name));
            let children: Vec<_> = children.collect::<Outcome<_>>()?;
            each(&|row| {
                dict(
                    py,
                    fields
                        .iter()
                        .zip(&children)
                        .map(|(field, child)| (field.name(), &child[row])),
                )
            })
        }
        Map(..) => {
            let maps = values.as_map();
            let (keys, items) = (
                objects(py, maps.keys(), name)?,
                objects(py, maps.values(), name)?,
            );
            let place = |row: usize| maps.offsets()[row] as usize;
            each(&|row| {
                dict(
                    py,
                    (place(row)..place(row + 1)).map(|entry| (&keys[entry], &items[entry])),
                )
            })
        }
        other => {
            let options = FormatOptions::new();
            let formatter = ArrayFormatter::try_new(values, &options)?;
            let class = match other.is_decimal() {
                true => py.import("decimal")?.getattr("Decimal")?,
                false => py.get_type::<pyo3::types::PyString>().into_any(),
            };
            each(&|row| class.call1((formatter.value(row).to_string(),)))
        }
    }
}

pub(crate) fn epoch(py: Python<'_>, has_zone: bool) -> PyResult<Object<'_>> {
    let utc = PyTzInfo::utc(py)?;
    Ok(PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, has_zone.then_some(&*utc))?.into_any())
}

fn delta(py: Python<'_>, micros: i128) -> PyResult<Object<'_>> {
    let (days, rest) = (
        micros.div_euclid(MICROS_PER_DAY),
        micros.rem_euclid(MICROS_PER_DAY),
    );
    let (seconds, micros) = ((rest / 1_000_000) as i32, (rest % 1_000_000) as i32);
    Ok(PyDelta::new(py, days.try_into()?, seconds, micros, false)?.into_any())
}

fn dict<'py>(
    py: Python<'py>,
    mut items: impl Iterator<Item = (impl IntoPyObject<'py>, impl IntoPyObject<'py>)>,
) -> PyResult<Object<'py>> {
    let dict = PyDict::new(py);
    items.try_for_each(|(key, value)| dict.set_item(key, value))?;
    Ok(dict.into_any())
}

fn out_of_range(py: Python<'_>, error: PyErr, name: &str) -> Failure {
    match error.is_instance_of::<PyOverflowError>(py) {
        true => Error::invalid(format!(
            "the column {name} has a time that Python cannot hold. Cast it to VARCHAR, or use to_arrow()."
        ))
        .into(),
        false => error.into(),
    }
}
