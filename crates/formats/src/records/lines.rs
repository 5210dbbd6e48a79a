//! Plain text, of which each line is a row.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewArray, new_null_array};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use lakehead_connector::{Result, same_name};

use crate::RawRecord;
use crate::record::Syntax;
use crate::text::{Fault, Typing, not_utf8};

/// The one column of plain text.
const LINE: &str = "line";

pub(super) struct Lines;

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
        _: bool,
    ) -> Result<(Vec<ArrayRef>, Vec<bool>), Fault> {
        let text = |record: &RawRecord| {
            record
                .bytes
                .clone()
                .map(|bytes| String::from_utf8(bytes.into()).map_err(|_| not_utf8(record.line)))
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
