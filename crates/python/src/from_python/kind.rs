//! Which of Python's types a value has, as far as a column cares.

use std::fmt;

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{
    PyBool, PyByteArray, PyBytes, PyDate, PyDateTime, PyDelta, PyDict, PyFloat, PyInt, PyList,
    PyString, PyTime, PyTuple,
};

use crate::failure::Outcome;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bool,
    Int,
    Float,
    Decimal,
    Text,
    Bytes,
    Date,
    /// A `datetime` with a zone,
    Instant,
    /// and one without.
    Timestamp,
    Time,
    Duration,
    List,
    Dict,
}

impl Kind {
    /// `None` is null. Another library's value is replaced by Python's own for it.
    pub(super) fn of(slot: &mut Option<Bound<'_, PyAny>>, column: &str) -> Outcome<Option<Self>> {
        let Some(value) = slot.take().filter(|value| !value.is_none()) else {
            return Ok(None);
        };
        if let Some(kind) = Self::built_in(&value)? {
            *slot = Some(value);
            return Ok(Some(kind));
        }
        let (py, class) = (value.py(), value.get_type().name()?);
        let decimal = || py.import("decimal")?.getattr("Decimal");
        let own = value.get_type();
        let plain = match class.to_str()? {
            "NAType" | "NaTType" => return Ok(None),
            "UUID" => value.str()?.into_any(),
            // NumPy gives an int for a time in nanoseconds.
            "datetime64" | "timedelta64" => value
                .call_method1("astype", (format!("{class}[us]"),))?
                .call_method0("item")?,
            _ if value.is_instance_of::<PyInt>() || value.is_instance(&decimal()?)? => {
                *slot = Some(decimal()?.call1((value,))?);
                return Ok(Some(Self::Decimal));
            }
            _ if value.hasattr("dtype")? && value.hasattr("tolist")? => {
                value.call_method0("tolist")?
            }
            _ => value,
        };
        if !plain.is_none() && plain.get_type().is(&own) {
            let message = format!(
                "{column} has a value of the type {class}, which no column can hold. Convert it."
            );
            return Err(PyTypeError::new_err(message).into());
        }
        *slot = Some(plain);
        Self::of(slot, column)
    }

    fn built_in(value: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(match value {
            object if object.is_instance_of::<PyString>() => Self::Text,
            object if object.is_instance_of::<PyBool>() => Self::Bool,
            object if object.is_instance_of::<PyInt>() && object.extract::<i64>().is_ok() => {
                Self::Int
            }
            object if object.is_instance_of::<PyFloat>() => Self::Float,
            object if object.is_instance_of::<PyDict>() => Self::Dict,
            object if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() => {
                Self::List
            }
            object
                if object.is_instance_of::<PyBytes>() || object.is_instance_of::<PyByteArray>() =>
            {
                Self::Bytes
            }
            // pandas' missing time is a datetime that differs from itself.
            object if object.is_instance_of::<PyDateTime>() && object.ne(object)? => {
                return Ok(None);
            }
            object if object.is_instance_of::<PyDateTime>() => {
                match object
                    .call_method0(intern!(object.py(), "utcoffset"))?
                    .is_none()
                {
                    true => Self::Timestamp,
                    false => Self::Instant,
                }
            }
            object if object.is_instance_of::<PyDate>() => Self::Date,
            object if object.is_instance_of::<PyTime>() => Self::Time,
            object if object.is_instance_of::<PyDelta>() => Self::Duration,
            _ => return Ok(None),
        }))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "a bool",
            Self::Int => "an int",
            Self::Float => "a float",
            Self::Decimal => "a Decimal",
            Self::Text => "a str",
            Self::Bytes => "bytes",
            Self::Date => "a date",
            Self::Instant => "a datetime with a zone",
            Self::Timestamp => "a datetime with no zone",
            Self::Time => "a time",
            Self::Duration => "a timedelta",
            Self::List => "a list",
            Self::Dict => "a dict",
        })
    }
}
