//! Arrow's C interfaces, in the capsules by which Python's libraries share data without a copy.
#![allow(
    unsafe_code,
    reason = "a capsule holds a bare pointer, whose type its name promises"
)]

use std::ffi::{CStr, c_int};

use arrow::array::{
    Array, ArrayData, RecordBatch, RecordBatchOptions, RecordBatchReader, StructArray,
};
use arrow::datatypes::{DataType, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type, to_ffi};
use arrow::ffi_stream::FFI_ArrowArrayStream;
use lakehead::Error;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::failure::Outcome;

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";
const STREAM: &CStr = c"arrow_array_stream";

pub(crate) type Capsule<'py> = Bound<'py, PyCapsule>;

pub(crate) fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> Outcome<Capsule<'py>> {
    Ok(PyCapsule::new_with_value(
        py,
        FFI_ArrowSchema::try_from(schema)?,
        SCHEMA,
    )?)
}

pub(crate) fn export_batch<'py>(
    py: Python<'py>,
    batch: &RecordBatch,
) -> Outcome<(Capsule<'py>, Capsule<'py>)> {
    let (array, _) = to_ffi(&StructArray::from(batch.clone()).into_data())?;
    Ok((
        export_schema(py, batch.schema_ref())?,
        PyCapsule::new_with_value(py, array, ARRAY)?,
    ))
}

pub(crate) fn export_stream(
    py: Python<'_>,
    reader: impl RecordBatchReader + Send + 'static,
) -> Outcome<Capsule<'_>> {
    Ok(PyCapsule::new_with_value(
        py,
        FFI_ArrowArrayStream::new(Box::new(reader)),
        STREAM,
    )?)
}

pub(crate) fn import_schema(schema: &Bound<'_, PyAny>) -> Outcome<SchemaRef> {
    let Some(export) = schema.getattr_opt(intern!(schema.py(), "__arrow_c_schema__"))? else {
        return Err(wrong_type("an Arrow schema", schema));
    };
    let capsule = export.call0()?;
    // SAFETY: a capsule of this name points to a schema, and it outlives the borrow.
    let foreign = unsafe { &*pointer::<FFI_ArrowSchema>(&capsule, SCHEMA)? };
    Ok(Schema::try_from(foreign)?.into())
}

/// All the rows of a table, a batch, a data frame or a stream. `None` if `data` is none of those.
pub(crate) fn import(data: &Bound<'_, PyAny>) -> Outcome<Option<(SchemaRef, Vec<RecordBatch>)>> {
    let py = data.py();
    if let Some(export) = data.getattr_opt(intern!(py, "__arrow_c_stream__"))? {
        let capsule = export.call0()?;
        // SAFETY: a capsule of this name points to a stream, which its reader may move out.
        let mut stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer(&capsule, STREAM)?) };
        let columns = py.detach(|| stream_schema(&mut stream))?;
        let mut batches = Vec::new();
        while let Some(array) = py.detach(|| stream_next(&mut stream))? {
            // SAFETY: a stream's arrays have its schema.
            batches.push(unsafe { batch(array, &columns) }?);
            py.check_signals()?;
        }
        return Ok(Some((columns, batches)));
    }
    let Some(export) = data.getattr_opt(intern!(py, "__arrow_c_array__"))? else {
        return Ok(None);
    };
    let (schema, array): (Bound<'_, PyAny>, Bound<'_, PyAny>) = export.call0()?.extract()?;
    // SAFETY: as above, and the protocol says that the schema is the array's.
    let (foreign, array) = unsafe {
        (
            &*pointer::<FFI_ArrowSchema>(&schema, SCHEMA)?,
            FFI_ArrowArray::from_raw(pointer(&array, ARRAY)?),
        )
    };
    let Ok(columns) = Schema::try_from(foreign).map(SchemaRef::from) else {
        return Ok(None);
    };
    // SAFETY: the array is the one that came with this schema.
    let batch = unsafe { batch(array, &columns) }?;
    Ok(Some((columns, vec![batch])))
}

fn stream_schema(stream: &mut FFI_ArrowArrayStream) -> Outcome<SchemaRef> {
    let mut schema = FFI_ArrowSchema::empty();
    // SAFETY: a stream that is not released may be asked for its schema.
    let status = stream
        .release
        .and(stream.get_schema)
        .map(|get| unsafe { get(stream, &mut schema) });
    check(stream, status)?;
    Ok(Schema::try_from(&schema)?.into())
}

fn stream_next(stream: &mut FFI_ArrowArrayStream) -> Outcome<Option<FFI_ArrowArray>> {
    let mut array = FFI_ArrowArray::empty();
    // SAFETY: the stream has given its schema, and has not failed or ended.
    let status = stream
        .get_next
        .map(|get| unsafe { get(stream, &mut array) });
    check(stream, status)?;
    Ok((!array.is_released()).then_some(array))
}

fn check(stream: &mut FFI_ArrowArrayStream, status: Option<c_int>) -> Result<(), Error> {
    if status == Some(0) {
        return Ok(());
    }
    // SAFETY: after a failure a stream gives null, or text that lasts until its next call.
    let reason = status.and(stream.get_last_error).and_then(|get| unsafe {
        get(stream)
            .as_ref()
            .map(|message| CStr::from_ptr(message).to_string_lossy().into_owned())
    });
    Err(Error::invalid(format!(
        "the Arrow stream failed: {}",
        reason.as_deref().unwrap_or("it gave no reason")
    )))
}

/// # Safety
///
/// `array` must be a struct of `columns`.
unsafe fn batch(mut array: FFI_ArrowArray, columns: &SchemaRef) -> Outcome<RecordBatch> {
    let data_type = DataType::Struct(columns.fields().clone());
    // SAFETY: the caller vouches for the type.
    let data = unsafe {
        drop_spare_buffers(&mut array, &data_type);
        from_ffi_and_data_type(array, data_type)
    }?;
    let rows = StructArray::from(rebased(&data, 0, data.len())?);
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    Ok(RecordBatch::try_new_with_options(
        columns.clone(),
        rows.into_parts().1,
        &options,
    )?)
}

/// A slice of `data` in which no struct has an offset. The Arrow library would apply that twice to
/// a struct within.
fn rebased(data: &ArrayData, skip: usize, length: usize) -> Result<ArrayData, ArrowError> {
    let width = match data.data_type() {
        DataType::Struct(_) => 1,
        DataType::FixedSizeList(_, width) => width.unsigned_abs() as usize,
        _ if data.child_data().is_empty() => return Ok(data.slice(skip, length)),
        _ => {
            let children = data
                .child_data()
                .iter()
                .map(|child| rebased(child, 0, child.len()));
            let builder = data.slice(skip, length).into_builder();
            return builder
                .child_data(children.collect::<Result<_, _>>()?)
                .build();
        }
    };
    let start = data.offset() + skip;
    let children = data.child_data().iter();
    let children = children.map(|child| rebased(child, start * width, length * width));
    ArrayData::builder(data.data_type().clone())
        .len(length)
        .nulls(data.nulls().map(|nulls| nulls.slice(skip, length)))
        .child_data(children.collect::<Result<_, _>>()?)
        .build()
}

/// Polars counts a buffer in a column of nulls, which has none, and the Arrow library refuses that.
///
/// # Safety
///
/// `array` must have this type.
unsafe fn drop_spare_buffers(array: &mut FFI_ArrowArray, data_type: &DataType) {
    use DataType::*;
    let fields = match data_type {
        Null => return array.n_buffers = 0,
        Struct(fields) => fields,
        List(inner) | LargeList(inner) | FixedSizeList(inner, _) | Map(inner, _) => {
            std::slice::from_ref(inner)
        }
        _ => return,
    };
    for (index, field) in fields.iter().enumerate().take(array.num_children()) {
        // SAFETY: the child is within the array's count, and has its field's type.
        unsafe { drop_spare_buffers(&mut **array.children.add(index), field.data_type()) }
    }
}

/// Does what [`import`] does, for data that can only be Arrow's.
pub(crate) fn import_rows(data: &Bound<'_, PyAny>) -> Outcome<(SchemaRef, Vec<RecordBatch>)> {
    import(data)?.ok_or_else(|| wrong_type("Arrow data or a data frame", data))
}

pub(crate) fn wrong_type(expected: &str, found: &Bound<'_, PyAny>) -> crate::failure::Failure {
    let name = found
        .get_type()
        .name()
        .map(|name| name.to_string())
        .unwrap_or_default();
    PyTypeError::new_err(format!("expected {expected}, and got {name}")).into()
}

fn pointer<T>(capsule: &Bound<'_, PyAny>, name: &CStr) -> PyResult<*mut T> {
    Ok(capsule
        .cast::<PyCapsule>()?
        .pointer_checked(Some(name))?
        .cast()
        .as_ptr())
}
