//! A column of numbers is text for the sake of one `n/a` or a row of totals, and then sorts and
//! compares as text. The value to blame is named.

use lakehead_connector::ReadContext;

use super::rows::Rows;
use crate::text::is_number;

/// With this many more words than numbers, a column is one of words.
const LEAD: usize = 16;

/// The values of a text column so far.
#[derive(Debug, Default)]
pub(crate) struct Strays {
    numbers: usize,
    words: usize,
    /// The first of the words, with its place.
    first: Option<String>,
    is_told: bool,
}

impl Strays {
    /// Takes in the current row's value at `position`.
    #[inline]
    pub(super) fn observe(&mut self, rows: &Rows, position: usize) {
        if self.is_told || self.words > self.numbers + LEAD {
            return;
        }
        match rows.value(position).map(str::trim_ascii) {
            None | Some("") => {}
            Some(text) if is_number(text, rows.spelling()) => self.numbers += 1,
            Some(text) => {
                self.words += 1;
                let (path, line) = (&rows.path, rows.record.line);
                self.first
                    .get_or_insert_with(|| format!("{path}, line {line} holds '{text:.60}'"));
            }
        }
    }

    /// Adds what one file has shown since the last call, and warns once most values are numbers.
    pub(super) fn absorb(&mut self, file: &mut Self, column: &str, cx: &ReadContext) {
        if file.words <= file.numbers + LEAD {
            self.numbers += std::mem::take(&mut file.numbers);
            self.words += std::mem::take(&mut file.words);
            self.first = self.first.take().or(file.first.take());
            self.tell(column, cx);
        }
        file.is_told = self.is_told;
    }

    pub(super) fn tell(&mut self, column: &str, cx: &ReadContext) {
        if let Some(first) = self
            .first
            .as_ref()
            .filter(|_| !self.is_told && self.numbers > self.words)
        {
            cx.warn(format!(
                "column {column} has mostly numbers, and is read, compared and sorted as text, since \
                 {first}. Set the option null to that value, use try_cast, or declare the column's type."
            ));
            self.is_told = true;
        }
    }
}
