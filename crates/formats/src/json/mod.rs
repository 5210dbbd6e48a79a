//! JSON objects: one to a line, one after another, or in one array.

mod build;
mod records;
mod shape;
mod surrogates;
mod syntax;
mod template;

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use lakehead_connector::{ReadContext, Result};

use self::build::ObjectBuilder;
use self::records::Records;
pub(crate) use self::shape::MAX_COLUMNS;
use self::shape::ObjectShape;
pub(crate) use self::syntax::{JsonSyntax, has_joint, objects};
use crate::binding::Binding;
use crate::text::{Decoder, Fault, Text, Typing};
use crate::types::normalize;
use crate::{FileOptions, FileSchema, FileSplit, Format};

pub(crate) fn infer(
    text: Text,
    options: &FileOptions,
    budget: u64,
    path: &str,
    cx: &ReadContext,
) -> Result<FileSchema> {
    let mut records = Records::new(text, options.skip_rows as u64 + 1)?;
    let mut shape = ObjectShape::default();
    let (mut rows, mut text_bytes) = (0, 0);
    while text_bytes < budget
        && let Some(mut record) = records.next()?
    {
        shape.observe(&mut record, 0)?;
        record.finish()?;
        shape.check_width(record.line)?;
        rows += 1;
        text_bytes += record.bytes.len() as u64;
    }
    shape.warn_of_strays(path, cx);
    let columns = normalize(&shape.fields(&DataType::Utf8));
    Ok(FileSchema {
        rows,
        text_bytes,
        ..FileSchema::new(Format::Json, columns)
    })
}

pub(crate) fn decoder(
    text: Text,
    split: &Arc<FileSplit>,
    cx: &ReadContext,
) -> Result<(Binding, Box<dyn Decoder>)> {
    let (scan, table) = (&split.scan, &split.scan.table);
    // Each record names its own fields, so any file may hold any of the table's columns.
    let columns: Fields = table.schema.columns().fields().clone();
    let file = FileSchema::new(Format::Json, columns);
    let binding = Binding::new(split, &file, false, cx)?;
    let typing = |position| binding.target(position).map(|_| Typing::of(table.inferred));
    let rows = ObjectBuilder::new(&file.columns, typing, scan.every_column);
    let records = Records::new(text, table.options.skip_rows as u64 + 1)?;
    Ok((binding, Box::new(JsonDecoder { records, rows })))
}

struct JsonDecoder {
    records: Records,
    rows: ObjectBuilder,
}

impl Decoder for JsonDecoder {
    fn push(&mut self) -> Result<Option<usize>, Fault> {
        let Some(mut record) = self.records.next()? else {
            return Ok(None);
        };
        if !self.rows.push_alike(record.bytes, record.line)? {
            self.rows.push(&mut record)?;
            record.finish()?;
            self.rows.learn(record.bytes);
        }
        Ok(Some(record.bytes.len()))
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        self.rows.finish()
    }
}
