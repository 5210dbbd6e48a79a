//! Rows that wait on the local disk, because memory has no room for them.

use std::fs::File;
use std::io::{self, Cursor};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use lakehead_connector::{Error, ErrorKind, Result};

/// A file with no name, which is gone once nothing refers to it. Threads may write it at once.
#[derive(Debug)]
pub struct Spill {
    file: Arc<File>,
    end: AtomicU64,
}

/// Some batches in a [`Spill`].
#[derive(Clone, Debug)]
pub struct Spilled {
    file: Arc<File>,
    range: Range<u64>,
}

impl Spill {
    /// Makes one in the folder that `TMPDIR` names.
    pub fn new() -> Result<Self> {
        Ok(Self {
            file: Arc::new(tempfile::tempfile().map_err(no_room)?),
            end: 0.into(),
        })
    }

    /// Adds batches that have one schema. There must be at least one.
    pub fn write(&self, batches: &[RecordBatch]) -> Result<Spilled> {
        let mut writer = StreamWriter::try_new(Vec::new(), batches[0].schema_ref())?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        let bytes = writer.into_inner()?;
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(&bytes, start).map_err(no_room)?;
        Ok(Spilled {
            file: Arc::clone(&self.file),
            range: start..start + bytes.len() as u64,
        })
    }
}

impl Spilled {
    /// Reads them back.
    pub fn read(&self) -> Result<Vec<RecordBatch>> {
        let bytes = crate::local::read_range(&self.file, &self.range).map_err(no_room)?;
        Ok(StreamReader::try_new(Cursor::new(bytes), None)?.collect::<Result<_, _>>()?)
    }
}

fn no_room(error: io::Error) -> Error {
    let folder = std::env::temp_dir();
    let message = format!(
        "cannot keep rows in {}: {error}. Free some space there, or set TMPDIR.",
        folder.display()
    );
    Error::new(ErrorKind::Io, message)
}
