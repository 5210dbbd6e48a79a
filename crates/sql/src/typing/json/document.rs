//! JSON that is read where it lies, with no tree.

use datafusion::error::{DataFusionError, Result};
use jiter::{Jiter, JiterError};

use super::encode::{float, quoted};
use crate::error::invalid;

/// The text of one valid value, with no space around it.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(super) fn parse(text: &'a str) -> Result<Self> {
        let (whole, mut reader) = (Self(text), Self(text).reader());
        let value = whole
            .next(&mut reader)
            .and_then(|value| reader.finish().map(|()| value));
        value.map_err(|error| whole.refusal(&error))
    }

    pub(super) fn is_null(self) -> bool {
        self.0 == "null"
    }

    /// Those of an object. Any other value has none.
    pub(super) fn members(self) -> Result<Vec<(String, Self)>> {
        let (mut reader, mut members) = (self.reader(), Vec::new());
        let mut read = || {
            let mut next = reader.next_object()?.map(str::to_owned);
            while let Some(key) = next {
                members.push((key, self.next(&mut reader)?));
                next = reader.next_key()?.map(str::to_owned);
            }
            Ok(())
        };
        if self.0.starts_with('{') {
            read().map_err(|error| self.refusal(&error))?;
        }
        Ok(members)
    }

    /// Those of an array.
    pub(super) fn elements(self) -> Result<Option<Vec<Self>>> {
        let read = || {
            let (mut reader, mut elements) = (self.reader(), Vec::new());
            let mut next = reader.next_array()?;
            while next.is_some() {
                elements.push(self.next(&mut reader)?);
                next = reader.array_step()?;
            }
            Ok(elements)
        };
        self.0
            .starts_with('[')
            .then(read)
            .transpose()
            .map_err(|error| self.refusal(&error))
    }

    /// A string with no quotes, nothing for null, and else its JSON.
    pub(super) fn text(self) -> Result<Option<String>> {
        match self.0 {
            "null" => Ok(None),
            string if string.starts_with('"') => self.string().map(Some),
            _ => self.compact().map(Some),
        }
    }

    /// With no spaces, and with one spelling for each string and each fraction.
    pub(super) fn compact(self) -> Result<String> {
        Ok(match self.0.as_bytes() {
            [b'"', ..] => quoted(&self.string()?),
            [b'{', ..] => {
                let member = |(key, value): (String, Self)| {
                    Ok(format!("{}:{}", quoted(&key), value.compact()?))
                };
                format!(
                    "{{{}}}",
                    self.members()?
                        .into_iter()
                        .map(member)
                        .collect::<Result<Vec<_>>>()?
                        .join(",")
                )
            }
            [b'[', ..] => {
                let elements = self.elements()?.into_iter().flatten().map(Self::compact);
                format!("[{}]", elements.collect::<Result<Vec<_>>>()?.join(","))
            }
            _ => self.fraction().map_or_else(|| self.0.to_owned(), float),
        })
    }

    /// A number that has a point or an exponent.
    pub(super) fn fraction(self) -> Option<f64> {
        self.0
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite() && self.0.contains(['.', 'e', 'E']))
    }

    /// The text of a number that has a point, and no exponent.
    pub(super) fn plain_fraction(self) -> Option<&'a str> {
        self.fraction()
            .and(Some(self.0))
            .filter(|text| !text.contains(['e', 'E']))
    }

    fn string(self) -> Result<String> {
        self.reader()
            .next_str()
            .map(str::to_owned)
            .map_err(|error| self.refusal(&error))
    }

    fn reader(self) -> Jiter<'a> {
        Jiter::new(self.0.as_bytes()).with_allow_inf_nan()
    }

    /// The value that its `reader` comes to next.
    fn next(self, reader: &mut Jiter<'a>) -> Result<Self, JiterError> {
        let (kind, start) = (reader.peek()?, reader.current_index());
        reader.known_skip(kind)?;
        Ok(Self(&self.0[start..reader.current_index()]))
    }

    fn refusal(self, error: &JiterError) -> DataFusionError {
        invalid(format!(
            "'{:.60}' is not JSON: {error}. To pass over such text, test it with json_valid.",
            self.0
        ))
    }
}
