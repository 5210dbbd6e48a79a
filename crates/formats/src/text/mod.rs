//! What CSV and JSON share: their columns are inferred, and may prove too narrow.

mod column;
mod decode;
mod inflate;
mod quick;
mod scalar;

use arrow::array::ArrayRef;
use lakehead_connector::{Error, Result, same_name};

pub(crate) use self::column::{TextColumn, Typing, misfit};
pub(crate) use self::decode::{Text, not_utf8, open, transcoded};
pub(crate) use self::inflate::decompressed;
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
    /// Takes in the next record, and returns its size. `None` is the end of the file.
    fn push(&mut self) -> Result<Option<usize>, Fault>;

    /// The columns of the records since the last call.
    fn finish(&mut self) -> Result<Vec<ArrayRef>, Fault>;
}
