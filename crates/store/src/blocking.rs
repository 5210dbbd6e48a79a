//! Keeps work that waits off the runtime's own threads.

use lakehead_connector::{Error, ErrorKind, Result};

/// Runs `work` on a thread where it may wait for the disk or for a lock. It runs to its end even
/// if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::new(ErrorKind::Io, "the runtime is shutting down")),
    }
}
