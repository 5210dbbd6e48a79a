//! JSON objects that come as records of their own.

use std::borrow::Cow;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use jiter::{Jiter, Peek};
use lakehead_connector::{Error, ReadContext, Result};
use memchr::memmem;

use super::build::ObjectBuilder;
use super::records::Record;
use super::shape::ObjectShape;
use super::surrogates::without_halves;
use crate::RawRecord;
use crate::record::Syntax;
use crate::text::{BYTE_ORDER_MARK, Fault, Typing};

pub(crate) struct JsonSyntax {
    /// The path of the records, if they are a sample that sets types, and whom to warn.
    pub(crate) sample: Option<(String, ReadContext)>,
}

impl Syntax for JsonSyntax {
    fn infer(&mut self, records: &[RawRecord]) -> Fields {
        let mut shape = ObjectShape::default();
        for text in records.iter().map(text).filter(|text| is_object(text)) {
            // What a record shows before a stray byte stops it is as good as any.
            let _ = shape.observe(&mut Record::new(&text, 1), 0);
        }
        if let Some((path, cx)) = &self.sample {
            shape.warn_of_strays(path, cx);
        }
        shape.fields(&DataType::Null)
    }

    fn decode(
        &mut self,
        records: &[RawRecord],
        columns: &Fields,
        typings: &[Option<Typing>],
        is_closed: bool,
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault> {
        let mut rows = ObjectBuilder::new(columns, |position| typings[position], is_closed);
        let mut push = |raw: &RawRecord| -> Result<bool, Fault> {
            if rows.push_alike(raw.bytes.as_deref().unwrap_or_default(), raw.line)? {
                return Ok(true);
            }
            let text = text(raw);
            if text.trim_ascii().is_empty() {
                return Ok(false);
            }
            let mut record = Record::new(&text, raw.line);
            if record.peek()? != Peek::Object {
                let problem = "it is not a JSON object, one to a line. If the source is not JSON, say what it is with --from.";
                return Err(Error::invalid(problem).into());
            }
            if let Err(fault) = rows.push(&mut record) {
                // A broken record's fields were not inferred, and being new is not their fault.
                let mut again = Record::new(&text, raw.line);
                again.skip()?;
                again.finish()?;
                return Err(fault);
            }
            record.finish()?;
            rows.learn(&text);
            Ok(true)
        };
        let gave_row = records
            .iter()
            .map(&mut push)
            .collect::<Result<_, Fault>>()?;
        Ok((rows.finish()?, gave_row))
    }
}

/// Files that were joined keep their byte-order marks.
fn text(record: &RawRecord) -> Cow<'_, [u8]> {
    let text = record.bytes.as_deref().unwrap_or(b"{}");
    without_halves(text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text))
}

fn is_object(text: &[u8]) -> bool {
    matches!(objects(text)[..], [end] if text[end..].trim_ascii().is_empty())
}

/// Whether an object may follow another in one line of `text`.
pub(crate) fn has_joint(text: &[u8]) -> bool {
    memmem::find(text, b"}{").is_some() || memmem::find(text, b"} {").is_some()
}

/// Where each of the whole objects ends that `text` starts with.
pub(crate) fn objects(text: &[u8]) -> Vec<usize> {
    let text = without_halves(text);
    let mut parser = Jiter::new(&text).with_allow_inf_nan();
    let next = || {
        (parser.peek().ok()? == Peek::Object).then_some(())?;
        parser.next_skip().ok().map(|()| parser.current_index())
    };
    std::iter::from_fn(next).collect()
}
