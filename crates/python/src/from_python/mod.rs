//! Python's values become Arrow columns, each in the type that it has in Python. Whoever takes the
//! columns fits them to a table.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, DurationMicrosecondArray,
    Float64Array, Int64Array, ListArray, MapArray, NullArray, RecordBatch, StringArray,
    StringViewArray, StructArray, Time64MicrosecondArray, TimestampMicrosecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use lakehead::Error;
use lakehead::connector::{assign, find_field};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyDelta, PyDict};

use self::kind::Kind;
use crate::capsule::wrong_type;
use crate::failure::Outcome;
use crate::to_python::epoch;

mod kind;

type Object<'py> = Bound<'py, PyAny>;
type Values<'py> = Vec<Option<Object<'py>>>;

/// A list that holds itself would otherwise go on for ever.
const MAX_DEPTH: usize = 64;
/// What `date.toordinal` gives for 1970-01-01.
const EPOCH_ORDINAL: i32 = 719_163;

/// An iterable of dicts, for a table with these `columns`.
pub(crate) fn batch(rows: &Object<'_>, columns: &Fields) -> Outcome<RecordBatch> {
    let mut dicts = Vec::new();
    for row in rows
        .try_iter()
        .map_err(|_| wrong_type("dicts, Arrow data or a data frame", rows))?
    {
        match row? {
            row if row.is_instance_of::<PyDict>() => dicts.push(Some(row)),
            other => return Err(wrong_type("a dict for each row", &other)),
        }
    }
    let wanted = DataType::Struct(columns.clone());
    Ok(Column {
        name: "",
        wanted: Some(&wanted),
        depth: 0,
    }
    .structs(&dicts)?
    .into())
}

/// A column of one value.
pub(crate) fn scalar(value: Object<'_>, name: &str) -> Outcome<ArrayRef> {
    Column {
        name,
        wanted: None,
        depth: 1,
    }
    .build(vec![Some(value)])
}

#[derive(Clone, Copy)]
struct Column<'a> {
    /// That of the table's column, which this may lie within.
    name: &'a str,
    /// What tells a map from a struct, and settles values of several types.
    wanted: Option<&'a DataType>,
    depth: usize,
}

impl Column<'_> {
    fn build(self, mut values: Values<'_>) -> Outcome<ArrayRef> {
        if self.depth > MAX_DEPTH {
            return Err(self
                .refusal(&format!("is nested over {MAX_DEPTH} deep"))
                .into());
        }
        let kinds = values.iter_mut().map(|value| self.kind_of(value));
        let kinds: Vec<_> = kinds.collect::<Outcome<_>>()?;
        let mut distinct = Vec::new();
        for kind in kinds.iter().flatten() {
            distinct.extend((!distinct.contains(kind)).then_some(*kind));
        }
        match distinct[..] {
            [] => return Ok(Arc::new(NullArray::new(values.len()))),
            [only] => return self.of_kind(only, &values),
            _ => {}
        }
        let part = |kind: &Kind| {
            let own = values
                .iter()
                .zip(&kinds)
                .map(|(value, own)| value.clone().filter(|_| *own == Some(*kind)));
            self.of_kind(*kind, &own.collect())
        };
        let parts: Vec<_> = distinct.iter().map(part).collect::<Outcome<_>>()?;
        let field = Field::new(self.name, self.common_type(&distinct, &parts)?, true);
        let parts: Vec<_> = parts
            .iter()
            .map(|part| assign(part, &field))
            .collect::<Result<_, _>>()?;
        let source = |(row, kind): (usize, &Option<Kind>)| {
            (
                distinct
                    .iter()
                    .position(|known| Some(*known) == *kind)
                    .unwrap_or(0),
                row,
            )
        };
        let sources: Vec<_> = kinds.iter().enumerate().map(source).collect();
        Ok(interleave(
            &parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            &sources,
        )?)
    }

    /// pandas gives NaN for whatever is missing, so that is null where it can be nothing else.
    fn kind_of(self, slot: &mut Option<Object<'_>>) -> Outcome<Option<Kind>> {
        let kind = Kind::of(slot, self.name)?;
        let is_missing = |value: &mut Object<'_>| {
            kind == Some(Kind::Float)
                && self
                    .wanted
                    .is_some_and(|wanted| !wanted.is_floating() && !wanted.is_null())
                && value.extract().is_ok_and(f64::is_nan)
        };
        Ok(kind.filter(|_| slot.take_if(is_missing).is_none()))
    }

    fn common_type(self, kinds: &[Kind], parts: &[ArrayRef]) -> Result<DataType, Error> {
        match (self.wanted, kinds) {
            (Some(wanted), _) if !wanted.is_null() => Ok(wanted.clone()),
            (_, [Kind::Int, Kind::Float | Kind::Decimal]) => Ok(parts[1].data_type().clone()),
            (_, [Kind::Float | Kind::Decimal, Kind::Int]) => Ok(parts[0].data_type().clone()),
            _ => Err(self.refusal(&format!(
                "has both {} and {}. Give it one type",
                kinds[0], kinds[1]
            ))),
        }
    }

    fn of_kind(self, kind: Kind, values: &Values<'_>) -> Outcome<ArrayRef> {
        Ok(match kind {
            Kind::Bool => Arc::new(each::<_, BooleanArray>(values, |value| value.is_truthy())?),
            Kind::Int => Arc::new(each::<_, Int64Array>(values, |value| {
                value.extract::<i64>()
            })?),
            Kind::Float => Arc::new(each::<_, Float64Array>(values, |value| {
                value.extract::<f64>()
            })?),
            Kind::Text => {
                let texts =
                    each::<_, StringViewArray>(values, |value| value.extract::<PyBackedStr>());
                Arc::new(texts.map_err(|error| {
                    self.refusal(&format!("has text that is not Unicode ({error})"))
                })?)
            }
            Kind::Bytes => Arc::new(each::<_, BinaryArray>(values, |value| {
                value
                    .extract::<pyo3::pybacked::PyBackedBytes>()
                    .map_err(Into::into)
            })?),
            Kind::Decimal => self.decimals(values)?,
            Kind::Date => {
                let days = |value: &Object<'_>| {
                    Ok(value
                        .call_method0(intern!(value.py(), "toordinal"))?
                        .extract::<i32>()?
                        - EPOCH_ORDINAL)
                };
                Arc::new(each::<_, Date32Array>(values, days)?)
            }
            Kind::Instant | Kind::Timestamp => {
                let has_zone = kind == Kind::Instant;
                let stamps: TimestampMicrosecondArray = each(values, |value| {
                    micros(&value.sub(epoch(value.py(), has_zone)?)?)
                })?;
                Arc::new(stamps.with_timezone_opt(has_zone.then_some("UTC")))
            }
            Kind::Time => {
                let since_midnight = |value: &Object<'_>| {
                    let midnight = epoch(value.py(), false)?;
                    micros(
                        &midnight
                            .call_method1("combine", (&midnight, value))?
                            .sub(&midnight)?,
                    )
                };
                Arc::new(each::<_, Time64MicrosecondArray>(values, since_midnight)?)
            }
            Kind::Duration => Arc::new(each::<_, DurationMicrosecondArray>(values, micros)?),
            Kind::List => Arc::new(self.lists(values)?),
            Kind::Dict => match self.wanted {
                Some(DataType::Map(entry, _)) => Arc::new(self.maps(values, entry.data_type())?),
                _ => Arc::new(self.structs(values)?),
            },
        })
    }

    fn decimals(self, values: &Values<'_>) -> Outcome<ArrayRef> {
        let texts: StringArray = each(values, |value| {
            value
                .call_method1("__format__", ("f",))?
                .extract::<String>()
        })?;
        let places = texts
            .iter()
            .flatten()
            .filter_map(|text| Some(text.split_once('.')?.1.len()))
            .max();
        // By way of one scale for all, a value would depend on its neighbours.
        let data_type = match self.wanted {
            Some(wanted) if wanted.is_floating() => DataType::Float64,
            Some(wanted) if wanted.is_string() || wanted.is_decimal() => wanted.clone(),
            _ => DataType::Decimal128(38, places.unwrap_or(0).min(38) as i8),
        };
        Ok(assign(
            &(Arc::new(texts) as _),
            &Field::new(self.name, data_type, true),
        )?)
    }

    fn lists(self, values: &Values<'_>) -> Outcome<ListArray> {
        let wanted = match self.wanted {
            Some(DataType::List(element)) => Some(element.data_type()),
            _ => None,
        };
        let (offsets, elements) = flattened(values, |value| Ok(value.clone()))?;
        let elements = self.within(wanted).build(elements)?;
        let field = Field::new_list_field(elements.data_type().clone(), true);
        Ok(ListArray::try_new(
            field.into(),
            offsets,
            elements,
            nulls(values),
        )?)
    }

    fn maps(self, values: &Values<'_>, entry: &DataType) -> Outcome<MapArray> {
        let part = |index: usize, method| {
            let wanted = match entry {
                DataType::Struct(parts) => parts.get(index).map(|part| part.data_type()),
                _ => None,
            };
            let (offsets, items) = flattened(values, |value| value.call_method0(method))?;
            let items = self.within(wanted).build(items)?;
            let field = Field::new(
                method,
                wanted.unwrap_or(items.data_type()).clone(),
                index > 0,
            );
            Outcome::Ok((
                offsets,
                assign(&items, &field.clone().with_name(self.name))?,
                field,
            ))
        };
        let ((offsets, keys, key), (_, items, item)) = (part(0, "keys")?, part(1, "values")?);
        let entries = StructArray::try_new(vec![key, item].into(), vec![keys, items], None)
            .map_err(|_| self.refusal("has None as a map's key"))?;
        let field = Field::new("entries", entries.data_type().clone(), false);
        Ok(MapArray::try_new(
            field.into(),
            offsets,
            entries,
            nulls(values),
            false,
        )?)
    }

    fn structs<'py>(self, values: &Values<'py>) -> Outcome<StructArray> {
        let mut children = IndexMap::<String, Values<'py>>::new();
        for (row, dict) in values.iter().enumerate() {
            let Some(dict) = dict else { continue };
            for (key, value) in dict.cast::<PyDict>().map_err(PyErr::from)? {
                let name: &str = key
                    .extract()
                    .map_err(|_| wrong_type("text for the name of a field", &key))?;
                match children.get_mut(name) {
                    Some(child) => child[row] = Some(value),
                    None => {
                        children
                            .entry(name.to_owned())
                            .or_insert(vec![None; values.len()])[row] = Some(value)
                    }
                }
            }
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (name, values) in children {
            let wanted = match self.wanted {
                Some(DataType::Struct(known)) => {
                    find_field(known, &name).map(|found| found.1.data_type())
                }
                _ => None,
            };
            let child = self.within(wanted);
            let column = Column {
                name: if self.depth == 0 { &name } else { self.name },
                ..child
            }
            .build(values)?;
            fields.push(Field::new(name, column.data_type().clone(), true));
            columns.push(column);
        }
        Ok(StructArray::try_new_with_length(
            fields.into(),
            columns,
            nulls(values),
            values.len(),
        )?)
    }

    fn within<'b>(&'b self, wanted: Option<&'b DataType>) -> Column<'b> {
        Column {
            name: self.name,
            wanted,
            depth: self.depth + 1,
        }
    }

    fn refusal(self, problem: &str) -> Error {
        Error::invalid(format!("{} {problem}.", self.name))
    }
}

fn each<T, C: FromIterator<Option<T>>>(
    values: &Values<'_>,
    get: impl Fn(&Object<'_>) -> PyResult<T>,
) -> PyResult<C> {
    values
        .iter()
        .map(|value| value.as_ref().map(&get).transpose())
        .collect()
}

/// The items of what `items` gives for each value, and where each value's start.
fn flattened<'py>(
    values: &Values<'py>,
    items: impl Fn(&Object<'py>) -> PyResult<Object<'py>>,
) -> PyResult<(OffsetBuffer<i32>, Values<'py>)> {
    let (mut all, mut lengths) = (Vec::new(), Vec::new());
    for value in values {
        let before = all.len();
        if let Some(value) = value {
            for item in items(value)?.try_iter()? {
                all.push(Some(item?));
            }
        }
        lengths.push(all.len() - before);
    }
    Ok((OffsetBuffer::from_lengths(lengths), all))
}

fn nulls(values: &Values<'_>) -> Option<NullBuffer> {
    Some(values.iter().map(Option::is_some).collect::<NullBuffer>())
        .filter(|nulls| nulls.null_count() > 0)
}

fn micros(span: &Object<'_>) -> PyResult<i64> {
    span.floor_div(PyDelta::new(span.py(), 0, 0, 1, false)?)?
        .extract()
}
