//! What CSV and JSON share: their columns are inferred, and may prove too narrow.

mod blocks;
mod column;
mod decode;
mod inflate;
mod quick;
mod scalar;
mod slots;
mod views;

use arrow::array::ArrayRef;
use lakehead_connector::{Error, ReadContext, Result, same_name};

pub(crate) use self::blocks::{BLOCK_BYTES, Block, Blocks, Manner, Place};
pub(crate) use self::column::{TextColumn, Typing, misfit};
pub(crate) use self::decode::{Text, not_utf8, open, transcoded};
pub(crate) use self::inflate::{MAX_WINDOW_KIB, decompressed};
pub use self::scalar::widen_key;
pub(crate) use self::scalar::{Fits, Spelling, is_number};

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// The longest record. A quote or a bracket that never closes must not take all memory.
pub(crate) const MAX_RECORD_BYTES: usize = 256 << 20;

/// The error for a record that starts on `line`.
pub(crate) fn bad_line(line: u64, problem: impl Into<String>) -> Error {
    Error::invalid(problem).at(format_args!("line {line}"))
}

/// Why a record could not be decoded.
pub(crate) enum Fault {
    /// The text is sound, and the table's columns cannot hold it.
    Misfit(Misfit),
    /// Anything else.
    Other(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub(crate) struct Misfit {
    pub(crate) line: u64,
    /// The table's column, or the name of one that it lacks.
    pub(crate) column: String,
    /// What the column holds, and why that does not fit.
    pub(crate) finding: String,
}

impl Fault {
    pub(crate) fn misfit(line: u64, finding: String) -> Self {
        Self::Misfit(Misfit {
            line,
            column: String::new(),
            finding,
        })
    }

    /// What is wrong with a record whose place is said elsewhere.
    pub(crate) fn into_reason(self) -> String {
        match self {
            Self::Misfit(Misfit {
                column, finding, ..
            }) => format!("column {column} {finding}."),
            Self::Other(error) => error.problem().to_owned(),
        }
    }

    /// All the values, or the fault on the first line that has one.
    pub(crate) fn earliest<T>(
        outcomes: impl Iterator<Item = Result<T, Self>>,
    ) -> Result<Vec<T>, Self> {
        let (mut values, mut faults) = (Vec::new(), Vec::new());
        for outcome in outcomes {
            match outcome {
                Ok(value) => values.push(value),
                Err(fault) => faults.push(fault),
            }
        }
        let line = |fault: &Self| match fault {
            Self::Misfit(misfit) => misfit.line,
            Self::Other(_) => 0,
        };
        faults.into_iter().min_by_key(line).map_or(Ok(values), Err)
    }

    pub(crate) fn is_in(&self, column: &str) -> bool {
        matches!(self, Self::Misfit(misfit) if same_name(&misfit.column, column))
    }

    /// Says in which column a misfit lies. The outermost name is given last, and stays.
    pub(crate) fn within(mut self, column: &str) -> Self {
        if let Self::Misfit(misfit) = &mut self {
            column.clone_into(&mut misfit.column);
        }
        self
    }
}

/// Turns the records of one file into the stored columns of a [`Binding`].
pub(crate) trait Decoder: Send {
    /// Takes in the next record, or up to `most` that are short. Returns their number and their size.
    /// `None` is the end of the file.
    fn push(&mut self, most: usize) -> Result<Option<(usize, usize)>, Fault>;

    /// The columns of the records since the last call.
    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault>;

    /// Warns of what the finished records have shown, now that they are known to count.
    fn report(&mut self, _cx: &ReadContext) {}

    /// Where the next record starts, and what it will be read by.
    fn place(&self) -> Place;

    /// Gives up the text after the last record, to be cut into blocks.
    fn take_rest(&mut self) -> Blocks;

    /// A decoder that goes on as this one would, in a block that it has yet to enter.
    fn fork(&self, cx: &ReadContext) -> Box<dyn Decoder>;

    /// Gives a fork its text. It stops before a record that the block does not hold whole.
    fn enter(&mut self, block: &Block);

    /// How many bytes of its block lie before the next record.
    fn consumed(&self) -> usize;
}
