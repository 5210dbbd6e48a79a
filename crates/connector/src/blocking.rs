//! Readers for libraries that block.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use futures::channel::mpsc;
use futures::executor::block_on;
use futures::{SinkExt, StreamExt, stream};

use crate::{Error, ErrorKind, ReadContext, Reader, Result, Row};

/// Takes the rows of a [`Reader::from_thread`].
#[derive(Debug)]
pub struct RowSender {
    rows: Vec<Row>,
    batch_size: usize,
    sender: mpsc::Sender<Result<Vec<Row>>>,
}

impl RowSender {
    /// Delivers a row, and waits if the engine is behind. It fails once no more are wanted.
    pub fn send(&mut self, row: Row) -> Result<()> {
        self.rows.push(row);
        match self.rows.len() < self.batch_size {
            true => Ok(()),
            false => self.flush(),
        }
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        block_on(self.sender.send(Ok(rows))).map_err(|_| Error::invalid("the read was cancelled"))
    }
}

impl Reader {
    /// A reader of the rows that `read` sends. That may block: it runs on a thread of its own,
    /// which starts when the reader is first polled.
    pub fn from_thread(
        cx: &ReadContext,
        read: impl FnOnce(&mut RowSender) -> Result<()> + Send + 'static,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(1);
        let mut rows = RowSender {
            rows: Vec::new(),
            batch_size: cx.batch_size(),
            sender,
        };
        let run = move || {
            // A reader that panics must not pass for one that has ended.
            let outcome = catch_unwind(AssertUnwindSafe(|| read(&mut rows)))
                .unwrap_or_else(|_| Err(Error::new(ErrorKind::Io, "a split gave up")));
            if let Err(error) = outcome.and_then(|()| rows.flush()) {
                // Nobody may be listening any more.
                let _ = block_on(rows.sender.send(Err(error)));
            }
        };
        let start = async move {
            match thread::Builder::new().spawn(run) {
                Ok(_) => receiver.boxed(),
                Err(error) => {
                    let error =
                        Error::new(ErrorKind::Io, format!("cannot start a thread: {error}"));
                    stream::iter([Err(error)]).boxed()
                }
            }
        };
        Self::Row(stream::once(start).flatten().boxed())
    }
}
