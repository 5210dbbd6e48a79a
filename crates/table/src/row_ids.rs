//! Tells the rows of a statement's table apart: by their file, and their position in it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lakehead_connector::{Error, Result};

use crate::DataFile;

/// An id has a row's position in these low bits, and its file's number above them.
const POSITION_BITS: u32 = 36;

/// The files that a statement's scans have come by. Clones are the same.
#[derive(Clone, Default)]
pub struct RowIds(Arc<Mutex<Files>>);

#[derive(Default)]
struct Files {
    all: Vec<DataFile>,
    numbers: HashMap<String, usize>,
}

impl RowIds {
    /// The id of a file's first row. Those of the others follow it.
    pub fn first_of(&self, file: &DataFile) -> Result<i64> {
        let Files { all, numbers } = &mut *self.files();
        let number = *numbers.entry(file.path.clone()).or_insert_with(|| {
            all.push(file.clone());
            all.len() - 1
        });
        (number as i64)
            .checked_mul(1 << POSITION_BITS)
            .ok_or_else(|| {
                Error::unsupported("the statement reads too many files.")
                    .with_hint("Change fewer partitions at a time.")
            })
    }

    /// The number of a row's file, and its position there.
    pub(crate) fn place(id: i64) -> (usize, u64) {
        (
            (id >> POSITION_BITS) as usize,
            (id & ((1 << POSITION_BITS) - 1)) as u64,
        )
    }

    pub(crate) fn file(&self, number: usize) -> Result<DataFile> {
        let file = self.files().all.get(number).cloned();
        file.ok_or_else(|| Error::invalid("a row's id is not from a scan of this table"))
    }

    fn files(&self) -> MutexGuard<'_, Files> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
