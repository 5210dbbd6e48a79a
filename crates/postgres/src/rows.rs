//! Rows of the table, each with what has become of it, until they are a batch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, ListBuilder, RecordBatch, StringArray, StringBuilder, StringViewArray,
    new_null_array,
};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use lakehead_connector::{
    BAD_FORMAT, BAD_REASON, BAD_RECORD, ChangeType, Result, assign, row_as_record, type_name,
};

use crate::catalog::Table;
use crate::column::Column;
use crate::connection::{take, take_value};

/// A batch ends once its rows came in this many bytes.
const BATCH_BYTES: usize = 4 << 20;

/// A value of a row in the log.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cell<'a> {
    Null,
    /// It is large, and as it was.
    Unchanged,
    Text(&'a [u8]),
}

pub(crate) struct Rows {
    table: Arc<Table>,
    schema: SchemaRef,
    batch_size: usize,
    columns: Vec<Column>,
    count: usize,
    bytes: usize,
    /// Those of each row, unless they are all of a copy.
    changes: Vec<ChangeType>,
    unchanged: ListBuilder<StringBuilder>,
    /// For each row that has any, the values that their columns cannot hold.
    faults: BTreeMap<usize, Vec<(usize, String)>>,
}

impl Rows {
    /// The columns that follow the table's.
    pub(crate) fn metadata() -> Fields {
        let bad = [
            (BAD_REASON, DataType::Utf8),
            (BAD_RECORD, DataType::Binary),
            (BAD_FORMAT, DataType::Utf8),
        ];
        [ChangeType::field(), ChangeType::unchanged_field()]
            .into_iter()
            .chain(bad.map(|(name, data_type)| Field::new(name, data_type, true)))
            .collect()
    }

    pub(crate) fn new(table: &Arc<Table>, schema: &SchemaRef, batch_size: usize) -> Self {
        Self {
            columns: table
                .columns
                .iter()
                .map(|column| Column::new(column.scalar, column.is_array))
                .collect(),
            table: Arc::clone(table),
            schema: Arc::clone(schema),
            batch_size,
            count: 0,
            bytes: 0,
            changes: Vec::new(),
            unchanged: ListBuilder::new(StringBuilder::new()),
            faults: BTreeMap::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Whether the last row has a value that its column cannot hold.
    pub(crate) fn is_last_bad(&self) -> bool {
        self.faults
            .last_key_value()
            .is_some_and(|(row, _)| row + 1 == self.count)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.count >= self.batch_size || self.bytes >= BATCH_BYTES
    }

    /// Takes a row of a binary `COPY`, or the mark of its end. `None` is one that makes no sense.
    pub(crate) fn push_copied(&mut self, mut row: &[u8]) -> Option<()> {
        self.bytes += row.len();
        match usize::try_from(i16::from_be_bytes(take(&mut row)?)) {
            Ok(count) if count == self.columns.len() => {}
            outcome => return outcome.err().map(drop),
        }
        for (position, column) in self.columns.iter_mut().enumerate() {
            match take_value(&mut row)?.map(|bytes| column.push_copied(bytes)) {
                None => column.push_null(),
                Some(Ok(())) => {}
                Some(Err(text)) => self
                    .faults
                    .entry(self.count)
                    .or_default()
                    .push((position, Cow::into_owned(text))),
            }
        }
        self.count += 1;
        row.is_empty().then_some(())
    }

    /// Takes a row of the log, which has a `cell` at each position.
    pub(crate) fn push<'a>(&mut self, change: ChangeType, cell: impl Fn(usize) -> Cell<'a>) {
        for (position, column) in self.columns.iter_mut().enumerate() {
            match cell(position) {
                Cell::Null => column.push_null(),
                Cell::Unchanged => {
                    column.push_null();
                    self.unchanged
                        .values()
                        .append_value(&self.table.columns[position].name);
                }
                Cell::Text(text) => {
                    self.bytes += text.len();
                    if let Err(text) = column.push_text(text) {
                        self.faults
                            .entry(self.count)
                            .or_default()
                            .push((position, text.into_owned()));
                    }
                }
            }
        }
        self.unchanged.append(true);
        self.changes.push(change);
        self.count += 1;
    }

    /// The rows so far. It starts again with none.
    pub(crate) fn finish(&mut self) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for position in 0..self.columns.len() {
            let values = self.columns[position].finish()?;
            columns.push(self.as_declared(&values, position)?);
        }
        let (count, changes) = (
            std::mem::take(&mut self.count),
            std::mem::take(&mut self.changes),
        );
        columns.extend(match changes.is_empty() {
            // The copy is an epoch of its own, so no update needs its rows.
            true => [
                ChangeType::Insert.column(count),
                new_null_array(ChangeType::unchanged_field().data_type(), count),
            ],
            false => [
                Arc::new(StringViewArray::from_iter_values(
                    changes.iter().map(|change| change.name()),
                )) as ArrayRef,
                Arc::new(self.unchanged.finish()),
            ],
        });
        columns.extend(self.bad_records(&columns, count)?);
        (self.bytes, self.faults) = Default::default();
        Ok(RecordBatch::try_new(Arc::clone(&self.schema), columns)?)
    }

    fn as_declared(&mut self, values: &ArrayRef, position: usize) -> Result<ArrayRef> {
        let field = self.schema.field(position);
        if let Ok(assigned) = assign(values, field) {
            return Ok(assigned);
        }
        let mut each = Vec::new();
        for row in 0..values.len() {
            let assigned = assign(&values.slice(row, 1), field);
            if assigned.is_err() {
                self.faults.entry(row).or_default().push((
                    position,
                    arrow::util::display::array_value_to_string(values, row)?,
                ));
            }
            each.push(assigned.unwrap_or_else(|_| new_null_array(field.data_type(), 1)));
        }
        Ok(concat(&Vec::from_iter(each.iter().map(AsRef::as_ref)))?)
    }

    /// The last of the metadata. A bad record is its row in JSON, with text for each value that did not fit.
    fn bad_records(&self, columns: &[ArrayRef], count: usize) -> Result<[ArrayRef; 3]> {
        if self.faults.is_empty() {
            return Ok([DataType::Utf8, DataType::Binary, DataType::Utf8]
                .map(|data_type| new_null_array(&data_type, count)));
        }
        let (mut reasons, mut records, mut formats) =
            (vec![None; count], vec![None; count], vec![None; count]);
        for (&row, faults) in &self.faults {
            let own = self.table.columns.iter().zip(columns);
            let mut cells =
                Vec::from_iter(own.map(|(column, values)| (&column.name, values.slice(row, 1))));
            for (position, text) in faults {
                let column = &self.table.columns[*position];
                cells[*position].1 = Arc::new(StringArray::from(vec![text.as_str()]));
                reasons[row] = Some(format!(
                    "the column {0} holds {text:.60}, which {1} cannot. To keep it as text, land the table anew with --schema '{0} VARCHAR'",
                    column.name,
                    type_name(&column.data_type)
                ));
            }
            let (record, format) = row_as_record(&RecordBatch::try_from_iter(cells)?)?;
            (records[row], formats[row]) = (Some(record), Some(format.to_string()));
        }
        Ok([
            Arc::new(StringArray::from(reasons)),
            Arc::new(BinaryArray::from_iter(records)),
            Arc::new(StringArray::from(formats)),
        ])
    }
}
