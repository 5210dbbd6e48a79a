//! A file of any size, whose bytes are handed over as they are made.

use arrow::array::RecordBatch;
use lakehead_connector::Result;

use super::{FileEncoder, ParquetEncoder};
use crate::Format;

/// A file in the making. Its bytes are those that its methods give, in their order.
pub struct GrowingFile<'a> {
    encoder: &'a FileEncoder,
    state: State,
}

enum State {
    /// Rows that wait for the end. ORC is encoded whole.
    Held(Vec<RecordBatch>),
    Parquet(Box<ParquetEncoder>),
    /// Its header is out.
    Text,
}

impl FileEncoder {
    /// Starts a file.
    pub fn start(&self) -> GrowingFile<'_> {
        let state = match self.format {
            Format::Parquet => State::Parquet(Box::new(self.start_parquet())),
            _ => State::Held(Vec::new()),
        };
        GrowingFile {
            encoder: self,
            state,
        }
    }
}

impl GrowingFile<'_> {
    /// Adds rows.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<Vec<u8>> {
        let batch = self.encoder.prepare(batch)?;
        match &mut self.state {
            State::Parquet(file) => file.write(&batch).map(|()| file.take_encoded()),
            State::Held(batches) if !self.encoder.format.is_text() => {
                batches.push(batch);
                Ok(Vec::new())
            }
            state => {
                let is_first = !matches!(std::mem::replace(state, State::Text), State::Text);
                self.encoder.text(vec![batch], is_first)
            }
        }
    }

    /// Ends it.
    pub fn finish(self) -> Result<Vec<u8>> {
        match self.state {
            State::Held(batches) => self.encoder.encode(batches),
            State::Parquet(file) => file.finish(),
            State::Text => Ok(Vec::new()),
        }
    }
}
