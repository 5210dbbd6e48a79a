//! Runs decoders so that they neither stall the runtime nor take the process down.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;

use async_stream::try_stream;
use futures::{FutureExt, Stream, StreamExt};
use lakehead_connector::{Error, Result, panic_message};
use lakehead_store::blocking;

/// The error for bytes that a decoder refused.
pub(crate) fn unreadable(cause: impl fmt::Display) -> Error {
    Error::damaged(format!(
        "it cannot be read ({cause}). Rewrite it, or filter out its partition."
    ))
}

/// The error for a library that pulled its bytes: the store's own, if that is what failed.
pub(crate) fn failed(error: impl std::error::Error + 'static) -> Error {
    let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
        cause.source()
    });
    let stored = causes.find_map(|cause| {
        cause
            .downcast_ref::<std::io::Error>()?
            .get_ref()?
            .downcast_ref::<Error>()
    });
    stored.cloned().unwrap_or_else(|| unreadable(&error))
}

/// Makes every failure of `work` name the file, a library's panic included.
pub(crate) async fn future<T>(path: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    named(path, AssertUnwindSafe(work).catch_unwind().await)
}

/// Does for a stream what [`future`] does.
pub(crate) fn stream<T>(
    path: String,
    items: impl Stream<Item = Result<T>>,
) -> impl Stream<Item = Result<T>> {
    AssertUnwindSafe(items)
        .catch_unwind()
        .map(move |item| named(&path, item))
}

fn named<T>(path: &str, outcome: Result<Result<T>, Box<dyn Any + Send>>) -> Result<T> {
    let outcome = outcome.unwrap_or_else(|panic| {
        let cause = panic_message(&*panic);
        Err(unreadable(format_args!("the decoder gave up: {cause}")))
    });
    outcome.map_err(|error| error.in_file(path))
}

/// The items of an iterator, each made by [`blocking`] once it is asked for.
pub(crate) fn pull<T: Send + 'static>(
    mut items: impl Iterator<Item = Result<T>> + Send + 'static,
) -> impl Stream<Item = Result<T>> {
    try_stream! {
        while let Some((item, rest)) =
            blocking(move || Ok(items.next().transpose()?.map(|item| (item, items)))).await?
        {
            items = rest;
            yield item;
        }
    }
}

/// The error for rows that an encoder refused.
pub(crate) fn refused(cause: impl fmt::Display) -> Error {
    Error::invalid(format!("the rows cannot be encoded: {cause}"))
}
