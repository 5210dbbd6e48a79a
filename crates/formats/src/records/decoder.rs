//! Records become rows. Those that fail together are tried apart, until the bad ones stand alone.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, BinaryBuilder, RecordBatch, StringBuilder, UInt32Array,
    new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use bytes::Bytes;
use lakehead_connector::{
    BAD_FORMAT, BAD_REASON, BAD_RECORD, Error, ErrorKind, ReadContext, Result, StreamRequest,
    TableSchema, find_field, same_name,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::growth::grown;
use crate::record::Syntax;
use crate::split::rows_per_batch;
use crate::text::{Fault, Spelling, TextColumn, Typing};
use crate::{Context, RawRecord, RecordFormat};

/// Records that fail together are tried again in runs of this many, and then one by one.
const RUN: usize = 64;
/// Turns records into the rows that a [`StreamRequest`] asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordDecoder {
    schema: TableSchema,
    settled: Vec<String>,
    refused: Vec<(String, String)>,
    columns: SchemaRef,
}

/// Decoded records, as a few runs of rows.
#[derive(Default)]
struct Rows {
    runs: Vec<Vec<ArrayRef>>,
    /// The position of each row's record.
    sources: Vec<usize>,
    /// The position and the fault of each bad row.
    faults: Vec<(usize, String)>,
}

impl RecordDecoder {
    /// The last of the metadata, which a decoder fills in.
    pub fn metadata() -> [Field; 3] {
        [
            Field::new(BAD_REASON, DataType::Utf8, true),
            Field::new(BAD_RECORD, DataType::Binary, true),
            Field::new(BAD_FORMAT, DataType::Utf8, true),
        ]
    }

    /// A decoder for a source whose metadata ends in [`RecordDecoder::metadata`].
    pub fn new(request: &StreamRequest) -> Self {
        Self {
            schema: request.schema.clone(),
            settled: request.settled.clone(),
            refused: request.refused.clone(),
            columns: Arc::clone(&request.columns),
        }
    }

    /// The most records to decode at once. Every row takes room in every column, even as a null.
    pub fn max_records(&self) -> usize {
        rows_per_batch(1, (self.fields().len() * size_of::<u128>()) as u64)
    }

    /// A row for each record that is not blank. `metadata` gives the source's own columns, for the
    /// records at some positions. A new field widens a provisional schema, and is otherwise
    /// passed over.
    pub fn decode(
        &self,
        records: &[RawRecord],
        context: &Context,
        metadata: impl FnOnce(&[usize]) -> Result<Vec<ArrayRef>>,
        cx: &ReadContext,
    ) -> Result<RecordBatch> {
        let format = OnceCell::new();
        let original = |position: usize| {
            let format = format.get_or_init(|| json!({"file": context.recipe()}));
            (
                records[position].bytes.clone().unwrap_or_default(),
                format.clone(),
            )
        };
        self.decode_parts(records, context, metadata, &original, cx)
    }

    /// The same, for records that are parts of others. `original` gives the whole of a bad one, and its [`BAD_FORMAT`].
    pub fn decode_parts(
        &self,
        records: &[RawRecord],
        context: &Context,
        metadata: impl FnOnce(&[usize]) -> Result<Vec<ArrayRef>>,
        original: &dyn Fn(usize) -> (Bytes, Json),
        cx: &ReadContext,
    ) -> Result<RecordBatch> {
        let mut attempt = Attempt {
            decoder: self,
            context,
            syntax: context.syntax(false, cx)?,
            records,
            rows: Rows::default(),
        };
        // A header can show a new column before any record does, and a schema a wider one whose values would be rounded.
        let has_schemas = records.iter().any(|record| record.schema.is_some());
        let told = if has_schemas { records.len() } else { 0 };
        if attempt.check_width(0..told).is_err() || attempt.run(0..records.len()).is_err() {
            attempt.check_width(0..records.len())?;
            for start in (0..records.len()).step_by(RUN) {
                let run = start..records.len().min(start + RUN);
                if attempt.run(run.clone()).is_err() {
                    run.into_iter()
                        .try_for_each(|record| attempt.alone(record))?;
                }
            }
        }
        let Rows {
            runs,
            sources,
            faults,
        } = attempt.rows;
        let column = |position: usize| match &runs[..] {
            [only] => Ok(Arc::clone(&only[position])),
            _ => concat(
                &runs
                    .iter()
                    .map(|run| run[position].as_ref())
                    .collect::<Vec<_>>(),
            ),
        };
        let mut columns: Vec<_> = (0..self.fields().len())
            .map(column)
            .collect::<Result<_, _>>()?;
        // Where each record has few of many fields, most columns are empty, and can be one array.
        let mut empties = HashMap::new();
        for column in columns
            .iter_mut()
            .filter(|column| column.null_count() == column.len())
        {
            let shared = empties.entry(column.data_type().clone());
            *column = Arc::clone(shared.or_insert_with(|| Arc::clone(column)));
        }
        columns.extend(metadata(&sources)?);
        let (mut reasons, mut originals, mut formats) = (
            StringBuilder::new(),
            BinaryBuilder::new(),
            StringBuilder::new(),
        );
        for (row, reason) in faults
            .into_iter()
            .map(|(row, reason)| (row, Some(reason)))
            .chain([(sources.len(), None)])
        {
            let sound = row - reasons.len();
            reasons.append_nulls(sound);
            originals.append_nulls(sound);
            formats.append_nulls(sound);
            if let Some(reason) = reason {
                let (bytes, format) = original(sources[row]);
                reasons.append_value(reason);
                originals.append_value(bytes);
                formats.append_value(format.to_string());
            }
        }
        columns.extend([
            Arc::new(reasons.finish()) as ArrayRef,
            Arc::new(originals.finish()),
            Arc::new(formats.finish()),
        ]);
        Ok(RecordBatch::try_new(Arc::clone(&self.columns), columns)?)
    }

    /// The records' own columns.
    pub fn fields(&self) -> &Fields {
        self.schema.columns().fields()
    }
}

struct Attempt<'a> {
    decoder: &'a RecordDecoder,
    context: &'a Context,
    syntax: Box<dyn Syntax>,
    records: &'a [RawRecord],
    rows: Rows,
}

impl Attempt<'_> {
    /// Decodes all of these records, or none.
    fn run(&mut self, positions: std::ops::Range<usize>) -> Result<(), Fault> {
        let (fields, context) = (self.decoder.fields(), self.context);
        let typing = |field: &FieldRef| match find_field(&context.declared, field.name()) {
            _ if context.constant(field.name()).is_some() => None,
            Some(_) => Some(Typing::Declared),
            None => Some(Typing::Known),
        };
        let typings: Vec<_> = fields.iter().map(typing).collect();
        let (own, gave_row) = self.syntax.decode(
            &self.records[positions.clone()],
            fields,
            &typings,
            self.decoder.schema.is_provisional(),
        )?;
        let sources: Vec<_> = positions
            .zip(gave_row)
            .filter_map(|(position, gave)| gave.then_some(position))
            .collect();
        let mut own = own.into_iter();
        let column = |field: &FieldRef| match context.constant(field.name()) {
            Some(_) if sources.is_empty() => Ok(new_null_array(field.data_type(), 0)),
            Some(value) => {
                constant(value, field, sources.len()).map_err(|fault| fault.within(field.name()))
            }
            None => Ok(own
                .next()
                .unwrap_or_else(|| new_null_array(field.data_type(), sources.len()))),
        };
        self.rows
            .runs
            .push(fields.iter().map(column).collect::<Result<_, Fault>>()?);
        self.rows.sources.extend(sources);
        Ok(())
    }

    fn alone(&mut self, position: usize) -> Result<()> {
        let Err(fault) = self.run(position..position + 1) else {
            return Ok(());
        };
        self.check_width(position..position + 1)?;
        let nulls = self
            .decoder
            .fields()
            .iter()
            .map(|field| new_null_array(field.data_type(), 1));
        self.rows.runs.push(nulls.collect());
        let hint = match (&fault, self.context.format) {
            (Fault::Misfit(_), RecordFormat::Csv) => {
                " If it is only spelled another way, set the option null, decimal, thousands or \
                 date_format."
            }
            _ => "",
        };
        let refusal = self
            .decoder
            .refused
            .iter()
            .find(|(name, _)| fault.is_in(name));
        let mut reason = match refusal {
            Some((name, reason)) => format!("its field {name} cannot be taken: {reason}"),
            None => fault.into_reason() + hint,
        };
        // A stray quote takes in sound rows, and they are set aside with it.
        let bytes = self.records[position].bytes.as_deref().unwrap_or_default();
        let lines = bytes.trim_ascii().split(|&byte| byte == b'\n').count();
        if lines > 1 && self.context.format == RecordFormat::Csv {
            reason += &format!(" The record takes in {lines} lines.");
        }
        self.rows.faults.push((self.rows.sources.len(), reason));
        self.rows.sources.push(position);
        Ok(())
    }

    /// Fails if these records show what the schema lacks, and may gain.
    fn check_width(&mut self, positions: std::ops::Range<usize>) -> Result<()> {
        let RecordDecoder {
            schema,
            settled,
            refused,
            ..
        } = self.decoder;
        if !schema.is_provisional() {
            return Ok(());
        }
        let shown = self
            .context
            .shown(self.syntax.as_mut(), &self.records[positions]);
        self.context.check_header(&shown, self.decoder.fields())?;
        let is_taken = |field: &&FieldRef| {
            !refused
                .iter()
                .any(|(name, _)| same_name(name, field.name()))
        };
        let wider = grown(
            self.decoder.fields(),
            &shown.iter().filter(is_taken).cloned().collect(),
            &self.context.declared,
            settled,
        )?;
        if wider == *schema.columns().fields() {
            return Ok(());
        }
        let kind = ErrorKind::NarrowSchema(Arc::new(TableSchema::new(wider).provisional(true)));
        Err(Error::new(
            kind,
            "a record has a field that is new or wider",
        ))
    }
}

fn constant(value: Option<&str>, column: &Field, rows: usize) -> Result<ArrayRef, Fault> {
    let mut one = TextColumn::new(column.data_type(), Spelling::Key, Typing::Declared);
    one.push(value, 0)?;
    Ok(take(&one.finish()?, &UInt32Array::from_value(0, rows), None).map_err(Error::from)?)
}
