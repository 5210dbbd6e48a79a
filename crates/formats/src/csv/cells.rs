//! How the text of one file's fields becomes values.

use arrow::datatypes::DataType;
use lakehead_connector::ReadContext;

use super::decimal::{Decimal, doubt};
use crate::notation::Notation;
use crate::strays::Strays;
use crate::text::{Fault, Spelling, TextColumn};

#[derive(Clone)]
pub(super) struct Cells {
    pub(super) decimal: Decimal,
    pub(super) notation: Notation,
    pub(super) null: Option<String>,
    pub(super) keeps_empty_text: bool,
    pub(super) path: String,
    pub(super) cx: ReadContext,
}

impl Cells {
    pub(super) fn spelling(&self) -> Spelling {
        Spelling::Csv(self.decimal.mark())
    }

    /// A field's text, unless it stands for null.
    #[inline(always)]
    pub(super) fn value<'a>(&self, (text, is_quoted): (&'a str, bool)) -> Option<&'a str> {
        let is_null =
            text.is_empty() && !self.keeps_empty_text || Some(text) == self.null.as_deref();
        (!is_null || is_quoted).then_some(text)
    }

    /// Adds `values`, each with its line, to `column`.
    #[inline]
    pub(super) fn give<'a>(
        &self,
        values: impl IntoIterator<Item = (Option<&'a str>, u64)>,
        column: &mut TextColumn,
    ) -> Result<(), Fault> {
        let is_standard = self.decimal != Decimal::Either && self.notation == Notation::default();
        let mut values = values.into_iter();
        // A `for` loop would make a call for each value.
        if is_standard {
            return values.try_for_each(|(text, line)| column.push(text, line));
        }
        values.try_for_each(|(text, line)| {
            let standard = text.and_then(|text| self.standard(text, column.data_type()));
            column.push(standard.as_deref().or(text), line)
        })
    }

    /// Shows `strays` as many of `values` as it has use for.
    pub(super) fn show<'a>(
        &self,
        values: impl IntoIterator<Item = (Option<&'a str>, u64)>,
        strays: &mut Strays,
    ) {
        let mut values = values.into_iter();
        while !strays.is_decided()
            && let Some((text, line)) = values.next()
        {
            strays.observe(text, self.spelling(), &self.path, line);
        }
    }

    /// The spelling in which a column of this type takes `text`, if that is another.
    fn standard(&self, text: &str, data_type: &DataType) -> Option<String> {
        let standard = self.notation.standard(text, data_type);
        if self.decimal != Decimal::Either || !data_type.is_numeric() {
            return standard;
        }
        let text = standard.as_deref().unwrap_or(text);
        if let Some(mark) = self.decimal.doubtful_mark(text) {
            self.cx.warn(format!("{}: {}", self.path, doubt(mark)));
        }
        self.decimal.respelled(text).or(standard)
    }
}
