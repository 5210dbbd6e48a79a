//! Tells the server how far the sink has got. It is a task of its own, so the server hears from the job however slow the sink is.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use postgres_protocol::message::frontend::{self, CopyData};
use tokio::sync::{Mutex, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::connection::{Connection, Input};
use crate::offset::Lsn;

/// How long a job's end waits for the server to have heard.
const PATIENCE: Duration = Duration::from_secs(3);

/// A replication that is under way. Dropping it and its input closes the connection.
pub(crate) struct Feedback {
    pub(crate) input: Arc<Mutex<Input>>,
    is_ending: watch::Sender<bool>,
    _task: JoinSet<()>,
}

impl Feedback {
    /// Reports what has `landed` when that changes, and `every` so often. Each report asks how far the server has read.
    pub(crate) fn start(
        connection: Connection,
        mut landed: watch::Receiver<Lsn>,
        every: Duration,
    ) -> Self {
        let Connection { input, mut output } = connection;
        let ((is_ending, mut ending), mut task) = (watch::channel(false), JoinSet::new());
        task.spawn(async move {
            loop {
                let (is_last, lsn) = (
                    *ending.borrow_and_update(),
                    landed.borrow_and_update().0.to_be_bytes(),
                );
                let report = |out: &mut BytesMut| {
                    // Written, flushed and applied. The server needs no clock of ours.
                    CopyData::new(&[&b"r"[..], &lsn, &lsn, &lsn, &[0; 8], &[1]].concat()[..])?
                        .write(out);
                    if is_last {
                        frontend::terminate(out);
                    }
                    Ok(())
                };
                // Whoever reads will meet the same failure.
                if output.send(report).await.is_err() || is_last {
                    return;
                }
                tokio::select! {
                    Ok(()) = landed.changed() => {}
                    Ok(()) = ending.changed() => {}
                    () = tokio::time::sleep(every) => {}
                }
            }
        });
        Self {
            input: Arc::new(Mutex::new(input)),
            is_ending,
            _task: task,
        }
    }

    /// Makes a last report, and waits for the server to hang up.
    pub(crate) async fn end(self) {
        self.is_ending.send_replace(true);
        let drain = async {
            let mut input = self.input.lock().await;
            while input.next().await.is_ok() {}
        };
        // If it has not heard, it only keeps some of its log until the next run.
        let _ = timeout(PATIENCE, drain).await;
    }
}
