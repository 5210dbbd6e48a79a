//! Maintenance beside a writer.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use crate::write::Writer;

/// A task that does a writer's maintenance as it falls due. Dropping it cuts that off, which is as safe
/// as a crash.
pub(crate) struct Background(JoinHandle<()>);

impl Background {
    pub(crate) fn start(writer: &Arc<Writer>) -> Self {
        let writer = Arc::clone(writer);
        Self(tokio::spawn(async move {
            loop {
                writer.maintain_if_due().await;
                let wait = writer.backlog.wait().unwrap_or(Duration::MAX);
                // Either way, it is time to look again.
                let _ = tokio::time::timeout(wait, writer.backlog.changed.notified()).await;
            }
        }))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}
