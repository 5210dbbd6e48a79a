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
use crate::text::{Block, Blocks, Decoder, Fault, Place, Text, Typing};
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
    let typings: Vec<_> = (0..file.columns.len())
        .map(|position| binding.target(position).map(|_| Typing::of(table.inferred)))
        .collect();
    let is_closed = scan.every_column;
    let builder: Arc<NewBuilder> = Arc::new(move || {
        ObjectBuilder::new(&file.columns, |position| typings[position], is_closed)
    });
    let records = Records::new(text, table.options.skip_rows as u64 + 1)?;
    Ok((
        binding,
        Box::new(JsonDecoder {
            records,
            rows: builder(),
            builder,
        }),
    ))
}

type NewBuilder = dyn Fn() -> ObjectBuilder + Send + Sync;

struct JsonDecoder {
    records: Records,
    rows: ObjectBuilder,
    builder: Arc<NewBuilder>,
}

impl Decoder for JsonDecoder {
    fn push(&mut self, _: usize) -> Result<Option<(usize, usize)>, Fault> {
        let Some(mut record) = self.records.next()? else {
            return Ok(None);
        };
        if !self.rows.push_alike(record.bytes, record.line)? {
            self.rows.push(&mut record)?;
            record.finish()?;
            self.rows.learn(record.bytes);
        }
        Ok(Some((1, record.bytes.len())))
    }

    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault> {
        self.rows.finish()
    }

    fn place(&self) -> Place {
        self.records.place()
    }

    fn take_rest(&mut self) -> Blocks {
        self.records.take_rest()
    }

    fn fork(&self, _: &ReadContext) -> Box<dyn Decoder> {
        Box::new(Self {
            records: self.records.fork(),
            rows: (self.builder)(),
            builder: Arc::clone(&self.builder),
        })
    }

    fn enter(&mut self, block: &Block) {
        self.records.enter(block);
    }

    fn consumed(&self) -> usize {
        self.records.consumed()
    }
}
