//! Records of text that come a few at a time, as a stream's do. A bad one spoils no other.

mod file;
mod framing;
mod growth;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, RecordBatch, StringArray, StringViewArray, UInt32Array, new_null_array,
};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, SchemaRef};
use bytes::Bytes;
use lakehead_connector::{
    BAD_REASON, BAD_RECORD, Error, ErrorKind, ReadContext, Result, StreamRequest, TableSchema,
    find_field, same_name,
};
use serde::{Deserialize, Serialize};

pub use self::file::{Decoded, TextFile, decoded};
pub use self::framing::RecordFormat;
use self::growth::grown;
pub use self::growth::sampled_schema;
use crate::text::{Fault, Spelling, TextColumn, Typing, not_utf8};
use crate::{FileOptions, csv, json, widen_key};

/// Records that fail together are tried again in runs of this many, and then one by one.
const RUN: usize = 64;
/// The one column of plain text.
const LINE: &str = "line";

/// One record.
#[derive(Clone, Debug)]
pub struct RawRecord {
    /// `None` is a record with no value, which becomes a row of nulls.
    pub bytes: Option<Bytes>,
    /// The line that it starts on, in a file.
    pub line: u64,
}

/// What some records have in common.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// Their format.
    pub format: RecordFormat,
    /// How to read that.
    pub options: FileOptions,
    /// The columns that the user declared.
    pub declared: Fields,
    /// Their file, if they have one.
    pub path: String,
    /// The first records of that file, from which CSV learns its dialect and its names.
    #[serde(with = "serde_bytes")]
    pub head: Vec<u8>,
    /// Columns that have one value for them all, as a partition's keys do.
    pub constants: Vec<(String, Option<String>)>,
}

/// How one format's records become columns.
pub(crate) trait Syntax {
    /// The columns that the sound ones among `records` show.
    fn infer(&mut self, records: &[RawRecord]) -> Fields;

    /// The `columns` that have a typing, and whether each record gave a row. A blank one does not.
    fn decode(
        &mut self,
        records: &[RawRecord],
        columns: &Fields,
        typings: &[Option<Typing>],
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault>;
}

impl Context {
    /// The columns that `records` show.
    pub fn infer(&self, records: &[RawRecord], cx: &ReadContext) -> Result<Fields> {
        Ok(self.shown(self.syntax(cx)?.as_mut(), records))
    }

    fn shown(&self, syntax: &mut dyn Syntax, records: &[RawRecord]) -> Fields {
        let own = syntax.infer(records);
        let own = own
            .iter()
            .filter(|it| self.constant(it.name()).is_none())
            .cloned();
        let constant = |(name, value): &(String, Option<String>)| {
            Arc::new(Field::new(
                name,
                widen_key(&DataType::Null, value.as_deref().into_iter()),
                true,
            ))
        };
        crate::normalize(&own.chain(self.constants.iter().map(constant)).collect())
    }

    fn constant(&self, column: &str) -> Option<Option<&str>> {
        self.constants
            .iter()
            .find(|(name, _)| same_name(name, column))
            .map(|(_, value)| value.as_deref())
    }

    fn syntax(&self, cx: &ReadContext) -> Result<Box<dyn Syntax>> {
        Ok(match self.format {
            RecordFormat::Json => Box::new(json::JsonSyntax),
            RecordFormat::Csv => {
                Box::new(csv::CsvSyntax::new(self, cx).map_err(|error| error.at(&self.path))?)
            }
            RecordFormat::Text => Box::new(Lines),
        })
    }
}

/// Turns records into the rows that a [`StreamRequest`] asks for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordDecoder {
    schema: TableSchema,
    settled: Vec<String>,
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
    pub fn metadata() -> [Field; 2] {
        [
            Field::new(BAD_REASON, DataType::Utf8, true),
            Field::new(BAD_RECORD, DataType::Binary, true),
        ]
    }

    /// A decoder for a source whose metadata ends in [`RecordDecoder::metadata`].
    pub fn new(request: &StreamRequest) -> Self {
        Self {
            schema: request.schema.clone(),
            settled: request.settled.clone(),
            columns: Arc::clone(&request.columns),
        }
    }

    /// A row for each record that is not blank. `metadata` gives the source's own columns, for the
    /// records at some positions. A record that shows a new field asks for a wider schema.
    pub fn decode(
        &self,
        records: &[RawRecord],
        context: &Context,
        metadata: impl FnOnce(&[usize]) -> Result<Vec<ArrayRef>>,
        cx: &ReadContext,
    ) -> Result<RecordBatch> {
        let mut attempt = Attempt {
            decoder: self,
            context,
            syntax: context.syntax(cx)?,
            records,
            rows: Rows::default(),
        };
        // A header can show a new column before any record does.
        if attempt.check_width(0..0).is_err() || attempt.run(0..records.len()).is_err() {
            attempt.check_width(0..records.len())?;
            for start in (0..records.len()).step_by(RUN) {
                let run = start..records.len().min(start + RUN);
                if attempt.run(run.clone()).is_err() {
                    run.into_iter().try_for_each(|it| attempt.alone(it))?;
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
                    .map(|it| it[position].as_ref())
                    .collect::<Vec<_>>(),
            ),
        };
        let mut columns: Vec<_> = (0..self.fields().len())
            .map(column)
            .collect::<Result<_, _>>()?;
        columns.extend(metadata(&sources)?);
        let mut reasons = vec![None; sources.len()];
        faults
            .iter()
            .for_each(|(row, reason)| reasons[*row] = Some(reason.as_str()));
        let bytes = reasons
            .iter()
            .zip(&sources)
            .map(|(reason, &it)| reason.and(records[it].bytes.as_deref()));
        let bytes = Arc::new(bytes.collect::<BinaryArray>());
        columns.extend([Arc::new(StringArray::from(reasons)) as ArrayRef, bytes]);
        Ok(RecordBatch::try_new(Arc::clone(&self.columns), columns)?)
    }

    fn fields(&self) -> &Fields {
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
        let typing = |it: &FieldRef| match find_field(&context.declared, it.name()) {
            _ if context.constant(it.name()).is_some() => None,
            Some(_) => Some(Typing::Declared),
            None => Some(Typing::Known),
        };
        let typings: Vec<_> = fields.iter().map(typing).collect();
        let (own, gave_row) =
            self.syntax
                .decode(&self.records[positions.clone()], fields, &typings)?;
        let sources: Vec<_> = positions
            .zip(gave_row)
            .filter_map(|(position, gave)| gave.then_some(position))
            .collect();
        let mut own = own.into_iter();
        let column = |field: &FieldRef| match context.constant(field.name()) {
            Some(_) if sources.is_empty() => Ok(new_null_array(field.data_type(), 0)),
            Some(value) => {
                constant(value, field, sources.len()).map_err(|it| it.within(field.name()))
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
            .map(|it| new_null_array(it.data_type(), 1));
        self.rows.runs.push(nulls.collect());
        self.rows
            .faults
            .push((self.rows.sources.len(), fault.into_reason()));
        self.rows.sources.push(position);
        Ok(())
    }

    /// Fails if these records show what the schema lacks, and may gain.
    fn check_width(&mut self, positions: std::ops::Range<usize>) -> Result<()> {
        let RecordDecoder {
            schema, settled, ..
        } = self.decoder;
        let shown = self
            .context
            .shown(self.syntax.as_mut(), &self.records[positions]);
        let wider = grown(
            self.decoder.fields(),
            &shown,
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

/// Plain text, of which each line is a row.
struct Lines;

impl Syntax for Lines {
    fn infer(&mut self, _: &[RawRecord]) -> Fields {
        [Field::new(LINE, DataType::Utf8, true)]
            .into_iter()
            .collect()
    }

    fn decode(
        &mut self,
        records: &[RawRecord],
        columns: &Fields,
        typings: &[Option<Typing>],
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault> {
        let text = |it: &RawRecord| {
            it.bytes
                .clone()
                .map(|bytes| String::from_utf8(bytes.into()).map_err(|_| not_utf8(it.line)))
                .transpose()
        };
        let lines: ArrayRef = Arc::new(
            records
                .iter()
                .map(text)
                .collect::<Result<StringViewArray>>()?,
        );
        let column = |field: &FieldRef| match same_name(field.name(), LINE) {
            true => lakehead_connector::assign(&lines, field),
            false => Ok(new_null_array(field.data_type(), records.len())),
        };
        let read = columns
            .iter()
            .zip(typings)
            .filter(|(_, typing)| typing.is_some());
        Ok((
            read.map(|(field, _)| column(field))
                .collect::<Result<_>>()?,
            vec![true; records.len()],
        ))
    }
}
