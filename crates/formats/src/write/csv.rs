//! Rows become CSV.

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::Schema;
use lakehead_connector::{Error, Result, formatter};

use super::json::JsonEncoder;
use crate::FileOptions;

/// Writes CSV that reads back as it was: a null is an empty field, and empty text is `""`. A
/// nested value is JSON.
#[derive(Clone, Debug)]
pub struct CsvEncoder {
    delimiter: char,
    quote: Option<char>,
    null: String,
}

impl CsvEncoder {
    /// Follows the options `delimiter`, `quote` and `null`.
    pub fn new(options: &FileOptions) -> Self {
        Self {
            delimiter: options.delimiter.unwrap_or(b',').into(),
            quote: options.quote.unwrap_or(Some(b'"')).map(char::from),
            null: options.null.clone().unwrap_or_default(),
        }
    }

    /// Appends the line that names the columns.
    pub fn header(&self, schema: &Schema, into: &mut String) -> Result<()> {
        for (index, field) in schema.fields().iter().enumerate() {
            let start = into.len();
            into.push_str(field.name());
            if self.enclose(start, into) == Enclosed::Impossible {
                return Err(Error::invalid(format!(
                    "the name {:?} needs quotes, and the option quote allows none. Rename it with AS.",
                    field.name()
                )));
            }
            into.push(self.separator(index, schema.fields().len()));
        }
        Ok(())
    }

    /// Appends a line for each row.
    pub fn encode(&self, batch: &RecordBatch, into: &mut String) -> Result<()> {
        let columns = batch
            .columns()
            .iter()
            .map(|column| Ok((cells(column)?, column.logical_nulls())));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            for (index, (cells, nulls)) in columns.iter().enumerate() {
                let start = into.len();
                if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    into.push_str(&self.null);
                } else if cells(row, into).map(|()| self.enclose(start, into))?
                    == Enclosed::Impossible
                {
                    return Err(Error::invalid(format!(
                        "column {} holds {:?}, which needs quotes, and the option quote allows none",
                        batch.schema_ref().field(index).name(),
                        &into[start..]
                    )));
                }
                into.push(self.separator(index, columns.len()));
            }
        }
        Ok(())
    }

    fn separator(&self, index: usize, width: usize) -> char {
        if index + 1 == width {
            '\n'
        } else {
            self.delimiter
        }
    }

    /// Quotes the field from `start` on, if it could be taken for anything else.
    fn enclose(&self, start: usize, into: &mut String) -> Enclosed {
        let text = &into[start..];
        let is_ambiguous = text == self.null || text.is_empty() && self.quote.is_some();
        let breaks_the_line = is_ambiguous || text.contains([self.delimiter, '\r', '\n']);
        match self.quote {
            // A reader that guesses the delimiter must not find another, nor a spaced one.
            Some(quote)
                if breaks_the_line
                    || text.contains([quote, ',', ';', '\t', '|'])
                    || text.starts_with(' ') =>
            {
                let quoted = format!(
                    "{quote}{}{quote}",
                    text.replace(quote, &format!("{quote}{quote}"))
                );
                into.replace_range(start.., &quoted);
                Enclosed::Safe
            }
            None if breaks_the_line => Enclosed::Impossible,
            _ => Enclosed::Safe,
        }
    }
}

#[derive(PartialEq)]
enum Enclosed {
    Safe,
    Impossible,
}

type Cells<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

fn cells(column: &ArrayRef) -> Result<Cells<'_>> {
    if column.data_type().is_nested() {
        let values = JsonEncoder::STRICT.values(column)?;
        return Ok(Box::new(move |row, into| values.write(row, into)));
    }
    let formatter = formatter(column, "")?;
    if column.data_type().is_floating() {
        return Ok(Box::new(move |row, into| {
            let start = into.len();
            formatter.value(row).write(into)?;
            // These are the spellings that Spark's inference, and ours, take for numbers.
            match into[start..].split_once('e') {
                Some((mantissa, _)) if !mantissa.contains('.') => {
                    into.insert_str(start + mantissa.len(), ".0")
                }
                _ if into[start..].ends_with("inf") => {
                    into.replace_range(into.len() - 3.., "Infinity")
                }
                _ => {}
            }
            Ok(())
        }));
    }
    Ok(Box::new(move |row, into| {
        Ok(formatter.value(row).write(into)?)
    }))
}
