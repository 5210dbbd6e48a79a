//! A column of numbers is text for the sake of one `n/a` or a row of totals, and then sorts and
//! compares as text. The value to blame is named.

use lakehead_connector::ReadContext;

use crate::text::{Spelling, is_number};

/// With this many more words than numbers, a column is one of words. Repeats of the first do not
/// count, since a file may start with any number of `n/a`.
const LEAD: usize = 16;

/// The values of a text column so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Strays {
    numbers: usize,
    words: usize,
    repeats: usize,
    /// The first of the words, and its place.
    first: Option<(String, String)>,
    is_told: bool,
}

impl Strays {
    /// Takes in a value, which is on `line` of the file at `path`.
    #[inline]
    pub(crate) fn observe(
        &mut self,
        value: Option<&str>,
        spelling: Spelling,
        path: &str,
        line: u64,
    ) {
        match value.map(str::trim_ascii) {
            None | Some("") => {}
            Some(text) if self.first.as_ref().is_some_and(|(word, _)| word == text) => {
                self.repeats += 1
            }
            Some(text) if is_number(text, spelling) => self.numbers += 1,
            Some(text) => {
                self.words += 1;
                self.first
                    .get_or_insert_with(|| (text.to_owned(), format!("{path}, line {line}")));
            }
        }
    }

    /// Whether no further value can change what it says.
    #[inline]
    pub(crate) fn is_decided(&self) -> bool {
        self.is_told || self.is_of_words()
    }

    fn is_of_words(&self) -> bool {
        self.words > self.numbers + LEAD
    }

    /// Adds what one file has shown since the last call, and warns once most values are numbers.
    pub(crate) fn absorb(&mut self, file: &mut Self, column: &str, cx: &ReadContext) {
        if !file.is_of_words() {
            self.numbers += std::mem::take(&mut file.numbers);
            self.words += std::mem::take(&mut file.words);
            self.repeats += std::mem::take(&mut file.repeats);
            self.first = self.first.take().or(file.first.clone());
            self.tell(column, cx);
        }
        file.is_told = self.is_told;
    }

    pub(crate) fn tell(&mut self, column: &str, cx: &ReadContext) {
        if let Some((word, place)) = self
            .first
            .as_ref()
            .filter(|_| !self.is_told && self.numbers > self.words + self.repeats)
        {
            cx.warn(format!(
                "column {column} has mostly numbers, and is read, compared and sorted as text, since \
                 {place} holds '{word:.60}'. Set the option null to that value, use try_cast, or declare the column's type."
            ));
            self.is_told = true;
        }
    }
}
