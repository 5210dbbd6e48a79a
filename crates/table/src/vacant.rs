//! A table before its first commit.

use std::sync::Arc;

use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, stream};
use lakehead_connector::{Error, PartitionFilter, Result, WriteRequest};

use crate::{Attempt, Change, Commit, Files, Layout, Positions, Snapshot};

/// How a format makes a table.
pub trait NewTable: Send + Sync {
    /// The number of a table's first commit.
    const FIRST_VERSION: u64;

    /// See [`Snapshot::layout`].
    fn layout(&self, request: &WriteRequest) -> impl Future<Output = Result<Layout>> + Send;

    /// See [`Snapshot::try_commit`]. The table gets the columns of `layout`.
    fn try_commit(
        &self,
        change: &Change,
        layout: &Layout,
    ) -> impl Future<Output = Result<Attempt>> + Send;

    /// Whether the first commit, which exists, is `change` for good.
    fn began_with(
        &self,
        change: &Change,
        layout: &Layout,
    ) -> impl Future<Output = Result<bool>> + Send;
}

/// The snapshot that a first commit follows. It has no files and no past.
pub struct Vacant<T>(pub T);

impl<T: NewTable + 'static> Snapshot for Vacant<T> {
    fn version(&self) -> Option<u64> {
        None
    }

    fn next_version(&self) -> u64 {
        T::FIRST_VERSION
    }

    fn files(self: Arc<Self>, _: Arc<PartitionFilter>) -> Files {
        stream::empty().boxed()
    }

    fn positions(&self) -> BoxFuture<'_, Result<Positions>> {
        future::ok(Positions::new()).boxed()
    }

    fn layout(self: Arc<Self>, request: &WriteRequest) -> BoxFuture<'_, Result<Layout>> {
        async move { self.0.layout(request).await }.boxed()
    }

    fn commits_since<'a>(
        &'a self,
        _: Option<u64>,
        _: &'a Arc<PartitionFilter>,
    ) -> BoxFuture<'a, Result<Vec<Commit>>> {
        future::ok(Vec::new()).boxed()
    }

    fn try_commit<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<Attempt>> {
        async { self.0.try_commit(change, layout_in(change)?).await }.boxed()
    }

    fn is_followed_by<'a>(&'a self, change: &'a Change) -> BoxFuture<'a, Result<bool>> {
        async { self.0.began_with(change, layout_in(change)?).await }.boxed()
    }
}

/// A table cannot start with an empty commit, so nothing can fence its first.
fn layout_in(change: &Change) -> Result<&Layout> {
    let missing = || Error::invalid("a table's first commit needs its columns");
    change.layout.as_deref().ok_or_else(missing)
}
