//! One record of CSV.

/// It is reused from line to line.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) line: u64,
    pub(super) text: String,
    /// Where each field ends in `text`, and whether it was quoted.
    pub(super) ends: Vec<(usize, bool)>,
}

impl Record {
    /// The record of a blank line, in a file of one column.
    pub(super) fn null(line: u64) -> Self {
        Self {
            line,
            text: String::new(),
            ends: vec![(0, false)],
        }
    }

    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn size(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    pub(super) fn field(&self, index: usize) -> &str {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before].0);
        &self.text[start..self.ends[index].0]
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|index| self.field(index))
    }

    /// Whether it has the fields of `header`. Where files were joined, a byte-order mark may come
    /// first, and then the first field keeps its quotes.
    pub(super) fn repeats(&self, header: &Self) -> bool {
        self.width() == header.width()
            && (1..self.width()).all(|position| self.field(position) == header.field(position))
            && self
                .field(0)
                .trim_start_matches('\u{feff}')
                .trim_matches('"')
                == header.field(0)
    }

    /// A lone `""` is a value.
    pub(super) fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty() && !matches!(self.ends[..], [(_, true)])
    }

    pub(super) fn is_quoted(&self, index: usize) -> bool {
        self.ends[index].1
    }
}
