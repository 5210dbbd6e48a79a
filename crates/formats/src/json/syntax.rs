//! JSON objects that come as records of their own.

use arrow::array::ArrayRef;
use arrow::datatypes::Fields;
use jiter::Peek;
use lakehead_connector::Error;

use super::build::ObjectBuilder;
use super::records::Record;
use super::shape::ObjectShape;
use crate::records::{RawRecord, Syntax};
use crate::text::{BYTE_ORDER_MARK, Fault, Typing};

pub(crate) struct JsonSyntax;

impl Syntax for JsonSyntax {
    fn infer(&mut self, records: &[RawRecord]) -> Fields {
        let mut shape = ObjectShape::default();
        for text in records.iter().map(text).filter(|it| is_object(it)) {
            // What a record shows before a stray byte stops it is as good as any.
            let _ = shape.observe(&mut Record::new(text, 1), 0);
        }
        shape.fields()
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
            if rows.push_alike(text(raw), raw.line)? {
                return Ok(true);
            } else if text(raw).trim_ascii().is_empty() {
                return Ok(false);
            }
            let mut record = Record::new(text(raw), raw.line);
            if record.peek()? != Peek::Object {
                let problem = "it is not a JSON object, one to a line. If the source is not JSON, say what it is with --from.";
                return Err(Error::invalid(problem).into());
            }
            if let Err(fault) = rows.push(&mut record) {
                // A broken record's fields were not inferred, and being new is not their fault.
                let mut again = Record::new(text(raw), raw.line);
                again.skip()?;
                again.finish()?;
                return Err(fault);
            }
            record.finish()?;
            rows.learn(text(raw));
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
fn text(record: &RawRecord) -> &[u8] {
    let text = record.bytes.as_deref().unwrap_or(b"{}");
    text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text)
}

pub(crate) fn is_object(text: &[u8]) -> bool {
    let mut record = Record::new(text, 1);
    record.peek().is_ok_and(|it| it == Peek::Object)
        && record.skip().is_ok()
        && record.finish().is_ok()
}
