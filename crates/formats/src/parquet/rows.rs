//! The rows of a row group that are still wanted, by their positions in it.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use parquet::arrow::arrow_reader::RowSelection;

#[derive(Clone)]
pub(super) enum Rows {
    All(u32),
    /// In ascending order.
    Some(Vec<u32>),
}

/// Positions among rows, or among the values of a page.
#[derive(Clone)]
pub(super) enum Positions<L> {
    Span(Range<u32>),
    List(L),
}

/// Some of the [`Rows`], which follow one another there.
pub(super) type Window<'a> = Positions<&'a [u32]>;

impl Rows {
    pub(super) fn new(selection: Option<&RowSelection>, all: u32) -> Self {
        let Some(selection) = selection else {
            return Self::All(all);
        };
        let (mut rows, mut start) = (Vec::with_capacity(selection.row_count()), 0);
        for run in selection.iter() {
            let end = start + run.row_count as u32;
            if !run.skip {
                rows.extend(start..end);
            }
            start = end;
        }
        Self::Some(rows)
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::All(count) => *count as usize,
            Self::Some(rows) => rows.len(),
        }
    }

    /// As the library takes them, in a row group of `all` rows.
    pub(super) fn selection(&self, all: u32) -> Option<RowSelection> {
        let Self::Some(rows) = self else { return None };
        let runs = rows.chunk_by(|row, next| row + 1 == *next);
        let runs = runs.map(|run| run[0] as usize..run[0] as usize + run.len());
        Some(RowSelection::from_consecutive_ranges(runs, all as usize))
    }

    /// The `count` rows that follow the first `start`, if there are so many.
    pub(super) fn window(&self, start: usize, count: usize) -> Option<Window<'_>> {
        let end = Some(start + count).filter(|&end| end <= self.len())?;
        Some(match self {
            Self::All(_) => Window::Span(start as u32..end as u32),
            Self::Some(rows) => match &rows[start..end] {
                &[first, .., last] if (last - first) as usize == count - 1 => {
                    Window::Span(first..last + 1)
                }
                scattered => Window::List(scattered),
            },
        })
    }

    pub(super) fn windows(&self, size: usize) -> impl Iterator<Item = Window<'_>> {
        let starts = (0..self.len()).step_by(size);
        starts.filter_map(move |start| self.window(start, size.min(self.len() - start)))
    }

    /// Those that are `kept`, which has a bit for each.
    pub(super) fn filtered(&self, kept: &BooleanBuffer) -> Self {
        let mut remaining = Vec::with_capacity(kept.count_set_bits());
        match self {
            Self::All(_) => remaining.extend(kept.set_indices_u32()),
            Self::Some(rows) => remaining.extend(kept.set_indices().map(|index| rows[index])),
        }
        Self::Some(remaining)
    }
}

impl<L: AsRef<[u32]>> Positions<L> {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Span(span) => span.len(),
            Self::List(list) => list.as_ref().len(),
        }
    }
}

impl Window<'_> {
    pub(super) fn first(&self) -> Option<u32> {
        match self {
            Self::Span(span) => span.clone().next(),
            Self::List(list) => list.first().copied(),
        }
    }

    pub(super) fn last(&self) -> Option<u32> {
        match self {
            Self::Span(span) => span.clone().next_back(),
            Self::List(list) => list.last().copied(),
        }
    }

    /// Takes off the rows before `end`.
    pub(super) fn take_before(&mut self, end: u32) -> Self {
        match self {
            Self::Span(span) => {
                let middle = end.min(span.end);
                Self::Span(std::mem::replace(&mut span.start, middle)..middle)
            }
            Self::List(list) => {
                let (taken, rest) = list.split_at(list.partition_point(|&row| row < end));
                *list = rest;
                Self::List(taken)
            }
        }
    }
}
