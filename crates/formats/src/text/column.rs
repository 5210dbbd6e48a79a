//! Pieces of text become one typed column.

use std::borrow::Cow;
use std::mem::take;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::compute::{cast, interleave};
use arrow::datatypes::{DataType, TimeUnit};
use lakehead_connector::{Error, Result, type_name};

use super::quick::Quick;
use super::scalar::{Scalar, fraction_digits};
use super::views::Views;
use super::{Fault, Spelling};

/// How much of a value an error shows.
const SHOWN_CHARACTERS: usize = 60;

/// Where a column's type came from, which decides what text it takes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Typing {
    /// From the user. It takes any spelling of its values, such as `007` for an integer.
    Declared,
    /// From a sample. It takes only what would have been inferred as it.
    Inferred,
    /// From a stream's earlier records, or its sink. It takes no number that would change.
    Known,
}

impl Typing {
    pub(crate) fn of(inferred: bool) -> Self {
        if inferred {
            Self::Inferred
        } else {
            Self::Declared
        }
    }
}

pub(crate) struct TextColumn {
    data_type: DataType,
    spelling: Spelling,
    /// Whether values are kept as they are written.
    is_verbatim: bool,
    /// What text must pass for, if it is held to that.
    inferred_as: Option<Scalar>,
    quick: Option<Quick>,
    rows: usize,
    /// What `quick` did not read, and unless it is verbatim, the row and the line of each.
    texts: Views,
    places: Vec<(usize, u64)>,
}

impl TextColumn {
    pub(crate) fn new(data_type: &DataType, spelling: Spelling, typing: Typing) -> Self {
        let is_strict =
            typing == Typing::Inferred || typing == Typing::Known && data_type.is_numeric();
        Self {
            data_type: data_type.clone(),
            spelling,
            is_verbatim: data_type.is_string() || matches!(data_type, DataType::Binary),
            inferred_as: Scalar::of(data_type).filter(|_| is_strict),
            texts: Views::new(),
            quick: Quick::new(data_type, spelling),
            rows: 0,
            places: Vec::new(),
        }
    }

    pub(crate) fn data_type(&self) -> &DataType {
        &self.data_type
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, text: Option<&str>, line: u64) -> Result<(), Fault> {
        if self.is_verbatim {
            self.texts.push(text);
            return Ok(());
        }
        self.rows += 1;
        let plain = text.unwrap_or_default().as_bytes();
        if let Some(quick) = &mut self.quick
            && (quick.push(plain) || plain.is_empty())
        {
            return Ok(());
        }
        self.push_text(text, line)
    }

    #[inline(never)]
    fn push_text(&mut self, text: Option<&str>, line: u64) -> Result<(), Fault> {
        self.places.push((self.rows - 1, line));
        let is_value = |text: &&str| !text.is_empty() || self.data_type.is_null();
        let standard = |text| self.standard(text).ok_or_else(|| self.misfit(text, line));
        let text = text.map(str::trim_ascii).filter(is_value).map(standard);
        self.texts.push(text.transpose()?.as_deref());
        Ok(())
    }

    /// The spelling that Arrow parses, unless parsing would change the value.
    fn standard<'a>(&self, text: &'a str) -> Option<Cow<'a, str>> {
        if self
            .inferred_as
            .is_some_and(|scalar| !scalar.holds(text, self.spelling))
        {
            return None;
        }
        let text = match &self.data_type {
            // Beside decimal commas, a point separates thousands. Neither reading is safe.
            number if number.is_numeric() && self.spelling == Spelling::Csv(b',') => {
                (!text.contains('.')).then(|| text.replace(',', ".").into())?
            }
            DataType::Timestamp(..) if text.len() == "2000-01-01 00:00".len() => {
                format!("{text}:00").into()
            }
            _ => Cow::from(text),
        };
        let text = match self.without_zeros(&text) {
            Some(short) => Cow::Owned(short.to_owned()),
            None => text,
        };
        let is_kept = match self.data_type {
            DataType::Null => false,
            DataType::Date32 => text.len() <= "2000-01-01".len(),
            // Arrow would take a bare number for a count since midnight.
            DataType::Time32(_) | DataType::Time64(_) => text.contains(':'),
            DataType::Decimal128(_, scale) => fraction_digits(&text) <= scale.max(0) as usize,
            DataType::Timestamp(TimeUnit::Second, _) => fraction_digits(&text) == 0,
            DataType::Timestamp(TimeUnit::Millisecond, _) => fraction_digits(&text) <= 3,
            DataType::Timestamp(TimeUnit::Microsecond, _) => fraction_digits(&text) <= 6,
            _ => !self.data_type.is_nested(),
        };
        is_kept.then_some(text)
    }

    /// Spreadsheets and pandas write `12.0` for an integer, and midnight after a date.
    fn without_zeros<'a>(&self, text: &'a str) -> Option<&'a str> {
        let (value, rest) = match &self.data_type {
            DataType::Date32 => text.split_once([' ', 'T'])?,
            // Three zeros may be thousands.
            number if number.is_integer() => {
                text.split_once('.').filter(|parts| parts.1.len() != 3)?
            }
            _ => return None,
        };
        let is_zero = |letter: char| {
            letter == '0' || self.data_type == DataType::Date32 && ":.".contains(letter)
        };
        (!rest.is_empty() && rest.chars().all(is_zero)).then_some(value)
    }

    pub(crate) fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let (places, rows) = (take(&mut self.places), take(&mut self.rows));
        let quick = self
            .quick
            .as_mut()
            .map(|quick| quick.finish(&self.data_type));
        let typed = self.cast_texts(&places)?;
        let Some(quick) = quick.filter(|_| places.len() < rows) else {
            return Ok(typed);
        };
        if places.is_empty() {
            return Ok(quick);
        }
        let mut sources: Vec<_> = (0..rows).map(|row| (0, row)).collect();
        for (index, &(row, _)) in places.iter().enumerate() {
            sources[row] = (1, index);
        }
        Ok(interleave(&[&quick, &typed], &sources).map_err(Error::from)?)
    }

    fn cast_texts(&mut self, places: &[(usize, u64)]) -> Result<ArrayRef, Fault> {
        let texts = self.texts.finish();
        if texts.null_count() == texts.len() {
            return Ok(new_null_array(&self.data_type, texts.len()));
        }
        let typed = cast(&texts, &self.data_type).map_err(Error::from)?;
        match (0..places.len()).find(|&row| typed.is_null(row) && texts.is_valid(row)) {
            Some(index) => Err(self.misfit(texts.value(index), places[index].1)),
            None => Ok(typed),
        }
    }

    fn misfit(&self, text: &str, line: u64) -> Fault {
        misfit(text, &self.data_type, self.spelling, line)
    }
}

pub(crate) fn misfit(text: &str, data_type: &DataType, spelling: Spelling, line: u64) -> Fault {
    let shown: String = text.chars().take(SHOWN_CHARACTERS).collect();
    let more = if shown.len() < text.len() { "…" } else { "" };
    let hint = match data_type {
        number if number.is_numeric() && spelling == Spelling::Csv(b',') && text.contains('.') => {
            " (this file's decimal mark is the comma)"
        }
        DataType::Date32 | DataType::Timestamp(..) if matches!(spelling, Spelling::Csv(_)) => {
            " (a date like 31/12/2024 needs a date_format like %d/%m/%Y)"
        }
        DataType::Date32 => {
            " (write it as 2024-12-31, or read it as VARCHAR and give its format to to_date)"
        }
        DataType::Timestamp(..) => {
            " (write it as 2024-12-31 23:59:00, or read it as VARCHAR and give its format to \
             to_timestamp)"
        }
        _ => "",
    };
    Fault::misfit(
        line,
        format!(
            "holds '{shown}{more}', which does not fit {}{hint}",
            type_name(data_type)
        ),
    )
}
