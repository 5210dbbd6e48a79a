//! Rows packed into one buffer, each laid out as Spark's `UnsafeRow`.

mod layout;
mod pack;
mod unpack;

use std::sync::Arc;

use arrow::array::{Array, BinaryArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};

use crate::{Error, Result, Row};

/// A buffer of rows, each laid out byte for byte as Spark's `UnsafeRow`.
///
/// All numbers are little-endian, and every part is padded with zeros to a multiple of 8 bytes.
///
/// | value | layout |
/// |---|---|
/// | row, struct | A bit for each field that is set if it is null, an 8-byte slot for each field, then the variable data. |
/// | slot | A value of fixed width, not sign-extended. Otherwise `offset << 32 \| size`, counted from the start of the row, struct or list that holds the slot. |
/// | list | An 8-byte count, the null bits, a slot for each element at the element's own width, then the variable data. |
/// | map | The size of the keys in 8 bytes, the keys as a list, the values as a list. |
/// | decimal | Up to 18 digits, a 64-bit integer. Beyond, variable data in the fewest big-endian bytes, for which a row or struct reserves 16 bytes even when it is null. |
///
/// Types that Spark lacks, such as unsigned integers and timestamps in other units than
/// microseconds, are stored at their own width.
#[derive(Clone, Debug, PartialEq)]
pub struct PackedRows {
    schema: SchemaRef,
    rows: BinaryArray,
}

impl PackedRows {
    /// Takes rows that are already packed, one in each element, without copying them. They are
    /// checked when they are read.
    pub fn new(schema: SchemaRef, rows: BinaryArray) -> Self {
        Self { schema, rows }
    }

    /// Whether every column of `schema` has a packed layout.
    pub fn can_hold(schema: &Schema) -> bool {
        schema
            .fields()
            .iter()
            .all(|field| layout::holds(field.data_type()))
    }

    /// Packs a batch, a column at a time.
    pub fn from_columns(batch: &RecordBatch) -> Result<Self> {
        let schema = batch.schema();
        if let Some(field) = schema
            .fields()
            .iter()
            .find(|field| !layout::holds(field.data_type()))
        {
            return Err(Error::unsupported(format!(
                "column {} is {}, which a packed row cannot hold",
                field.name(),
                field.data_type()
            )));
        }
        let rows = pack::records(batch.columns(), batch.num_rows())?;
        Ok(Self { schema, rows })
    }

    /// Packs owned values.
    pub fn from_rows(rows: &[Row], schema: &SchemaRef) -> Result<Self> {
        Self::from_columns(&Row::to_columns(rows, schema)?)
    }

    /// Unpacks the rows, a column at a time. Columns of view types point into the packed buffer.
    /// Bytes that break the layout are an error, never a panic.
    pub fn to_columns(&self) -> Result<RecordBatch> {
        self.unpack(|_| true)
    }

    /// Unpacks only the columns whose names are `wanted`.
    pub fn unpack(&self, wanted: impl Fn(&str) -> bool) -> Result<RecordBatch> {
        let fields = self.schema.fields();
        let wanted: Vec<_> = (0..fields.len())
            .filter(|&position| wanted(fields[position].name()))
            .collect();
        Ok(RecordBatch::try_new_with_options(
            Arc::new(self.schema.project(&wanted)?),
            unpack::rows(fields, &wanted, &self.rows)?,
            &RecordBatchOptions::new().with_row_count(Some(self.len())),
        )?)
    }

    /// Unpacks the rows into owned values.
    pub fn to_rows(&self) -> Result<Vec<Row>> {
        Row::from_columns(&self.to_columns()?)
    }

    /// The columns of each row.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The bytes of each row.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|row| self.rows.value(row))
    }
}
