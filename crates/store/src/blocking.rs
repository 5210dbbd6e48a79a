//! Keeps work that waits off the runtime's own threads.

use std::num::NonZero;

use futures::FutureExt;
use lakehead_connector::{Error, ErrorKind, Result};

/// Runs `work` on a thread where it may wait for the disk or for a lock. It runs to its end even
/// if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    start_blocking(work).await
}

/// The same, but `work` starts now, and not when the future is first polled.
pub fn start_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    tokio::task::spawn_blocking(work).map(|joined| match joined {
        Ok(outcome) => outcome,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        Err(_) => Err(Error::new(ErrorKind::Io, "the runtime is shutting down")),
    })
}

/// Runs `work` on all the `shares` at once, and waits for them. The first is done on this thread.
pub fn each_on_a_thread<T: Send, E: Send>(
    shares: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let mut shares = shares.into_iter();
    let first = shares.next();
    std::thread::scope(|scope| {
        let others: Vec<_> = shares.map(|share| scope.spawn(|| work(share))).collect();
        let own = first.map_or(Ok(()), &work);
        let others = others.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        own.and_then(|()| others.collect())
    })
}

/// How many threads can run at once.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
